//! WebAssembly as input: translating it, and choosing its root.

use xir_core::{FuncKind, Trap, Verified};
use xir_wasm::{ANY_EXPORT, Item, Manifest};

use super::Failure;

/// The exports that are the root if `--entry` names none.
const DEFAULT_ENTRIES: [&str; 2] = ["main", "_start"];

#[derive(clap::Args)]
#[command(next_help_heading = "WebAssembly")]
pub(super) struct WasmArgs {
    /// Suspend at an imported function. The token MODULE.NAME exports its arguments as arg0, arg1, ..., and the
    /// Extension MODULE.NAME writes its results. Repeat it for several.
    #[arg(long, value_name = "MODULE.NAME")]
    pub(super) suspend: Vec<String>,
}

pub(super) fn translate(
    name: &str,
    bytes: &[u8],
    options: &xir_wasm::Options,
) -> Result<(Verified, Manifest), Failure> {
    xir_wasm::translate(bytes, options).map_err(|error| match error {
        xir_wasm::Error::Text { place: Some((line, column)), .. } => {
            Failure::refused(format_args!("{name}:{line}:{column}"), error)
        }
        _ => Failure::refused(name, error),
    })
}

/// Refuses `--suspend` for a module that is XIR already, unless it was translated with the same.
pub(super) fn check_translated(
    module: &Verified,
    manifest: Option<&Manifest>,
    options: &xir_wasm::Options,
) -> Result<(), Failure> {
    let is_extern = |symbol| module.func(symbol).is_some_and(|it| module.funcs[it].kind == FuncKind::Extern);
    let suspends = |path: &str| imports(manifest).any(|(known, symbol)| known == path && !is_extern(symbol));
    let imported = |path: &&String| imports(manifest).any(|(known, _)| known == **path);
    let mut wanted = options.suspend.iter().chain(options.suspend_if_imported.iter().filter(imported));
    match wanted.find(|path| !suspends(path)) {
        Some(path) => {
            Err(Failure::usage(format_args!("--suspend {path} applies to WebAssembly, not to XIR")))
        }
        None => Ok(()),
    }
}

/// Each imported function as `MODULE.NAME`, with its name in XIR.
pub(super) fn imports(manifest: Option<&Manifest>) -> impl Iterator<Item = (String, &str)> {
    manifest.into_iter().flat_map(Manifest::imports).filter_map(|import| match &import.item {
        Item::Function(function) => Some((format!("{}.{}", import.module, import.name), &*function.symbol)),
        _ => None,
    })
}

/// The XIR function for the export `entry`, or else for a default one, if there is any.
pub(super) fn root(name: &str, manifest: &Manifest, entry: Option<&str>) -> Result<Option<String>, Failure> {
    let symbol = |export| manifest.function(export).map(|function| function.symbol.clone());
    let Some(entry) = entry else { return Ok(DEFAULT_ENTRIES.into_iter().find_map(symbol)) };
    let root = symbol(entry).or_else(|| (entry == ANY_EXPORT).then(|| entry.into()));
    root.map(Some).ok_or_else(|| no_export(name, manifest, entry))
}

/// What a C host must know of an instance, to follow an object's header.
pub(super) fn c_definitions(manifest: &Manifest, prefix: &str) -> String {
    let ((least, most), offset) = (manifest.instance_bytes().into_inner(), manifest.memory_offset());
    format!(
        "
/* The buffer `instance` starts as zeros, and its length is in this range. Linear memory lies in it from the
 * offset on, and can grow to its end. The first start sets it up. */
#define {prefix}_INSTANCE_MIN_BYTES {least}
#define {prefix}_INSTANCE_MAX_BYTES {most}
#define {prefix}_MEMORY_OFFSET {offset}
"
    )
}

/// The refusal of a root that is not exported.
pub(super) fn no_export(name: &str, manifest: &Manifest, entry: &str) -> Failure {
    const SHOWN: usize = 12;
    let mut functions = manifest.exports().iter().filter(|export| matches!(export.item, Item::Function(_)));
    let mut choices: Vec<_> = functions.by_ref().take(SHOWN).map(|export| export.name.as_str()).collect();
    choices.extend(functions.next().map(|_| "..."));
    let hint = if choices.is_empty() { "it exports none" } else { "--entry can name " };
    Failure::refused(name, format_args!("it exports no function `{entry}`; {hint}{}", choices.join(", ")))
}

/// Reads a number of bytes, such as `65536`, `64K`, `16MiB` or `1G`.
pub(super) fn size(text: &str) -> Result<u64, &'static str> {
    let (digits, unit) = text.split_at(text.find(|it: char| !it.is_ascii_digit()).unwrap_or(text.len()));
    let units = [["", "B"], ["K", "KiB"], ["M", "MiB"], ["G", "GiB"]];
    let power = units.iter().position(|names| names.iter().any(|name| name.eq_ignore_ascii_case(unit)));
    let bytes = || digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power?));
    bytes().ok_or("a size is a number of bytes, perhaps followed by K, M or G")
}

/// What the code of a trap in a translated module means, to follow the trap in a message.
pub(super) fn cause(trap: Trap) -> String {
    xir_wasm::trap::describe(trap).map(|cause| format!(": {cause}")).unwrap_or_default()
}
