//! The instance of a WebAssembly module: a last buffer that the command supplies and never prints.

use xir_core::host::{Buffer, Fault};
use xir_core::{Scalar, Type};
use xir_wasm::Manifest;

use super::args::{Args, Engine, Scheduler};
use super::saving::Restored;
use super::values::Param;
use crate::cli::input::Input;
use crate::cli::{Console, Failure, wasm};

/// What `--out` calls linear memory.
pub(super) const MEMORY: &str = "memory";

/// Takes the instance off `params`, and gives the saved one or a new one.
pub(super) fn take(
    params: &mut Vec<Param>,
    args: &Args,
    input: &Input,
    restored: Option<&Restored>,
) -> Result<Option<Buffer>, Failure> {
    let Some(manifest) = &input.manifest else { return Ok(None) };
    if params.pop().is_none_or(|last| last.ty != Type::Buf(Scalar::I8)) {
        return Err(Failure::refused(&input.name, "the root's last parameter is not an instance"));
    }
    let new = || manifest.instance(args.max_memory).map_err(|why| Failure::refused(&input.name, why));
    restored.map_or_else(new, Restored::last_buffer).map(Some)
}

/// Whether `--instances` would share C's stack under an engine or scheduler that interleaves them. If so, tells the user.
pub(super) fn must_take_turns(args: &Args, input: &Input, console: &Console<'_>) -> bool {
    let is_serial = matches!(args.scheduler, Scheduler::Serial | Scheduler::Fused);
    let interleaves = (!is_serial || args.engine == Engine::Vulkan) && args.instances > Some(1);
    let must = interleaves && input.manifest.as_ref().and_then(Manifest::stack_pointer).is_some();
    if must {
        console
            .note("warning: the instances share one C stack in linear memory, so they run one after another");
    }
    must
}

/// The bytes of linear memory.
pub(super) fn memory<'a>(manifest: &Manifest, instance: &'a mut Buffer) -> &'a [u8] {
    let (end, len) = (manifest.used(instance.share()), manifest.memory(instance.share()).len());
    &instance.bytes()[(end - len) as usize..end as usize]
}

/// Whether the extern is an import `print_T` of one `T`, from any module.
pub(super) fn prints(name: &str, params: &[Type]) -> bool {
    let [Type::Buf(Scalar::I8), Type::Scalar(ty)] = params else { return false };
    name.ends_with(&format!(".print_{ty}"))
}

/// The failure for `fault`, in WebAssembly's terms if an import was missing.
pub(super) fn explain(fault: Fault, input: &Input) -> Failure {
    let mut imports = wasm::imports(input.manifest.as_ref());
    match imports.find(|(_, symbol)| matches!(&fault, Fault::NoExtern(name) if **name == **symbol)) {
        Some((path, _)) if path.starts_with("wasi_snapshot_preview1.") => {
            Failure::refused(&input.name, format_args!("it called `{path}`; only `xirc exec` supplies WASI"))
        }
        Some((path, _)) => Failure::refused(
            &input.name,
            format_args!("it called the import `{path}`, which nothing supplies; try --suspend {path}"),
        ),
        None => match &fault {
            Fault::NoExtern(name) => missing_extern(name, input).unwrap_or_else(|| fault.into()),
            _ => fault.into(),
        },
    }
}

/// The failure for a call of the extern `name`, with its signature.
fn missing_extern(name: &str, input: &Input) -> Option<Failure> {
    let (module, func) = (&input.module, &input.module.funcs[input.module.func(name)?]);
    let params: Vec<_> = func.param_types().map(|ty| module.shapes.show(ty).to_string()).collect();
    let results: Vec<_> = func.results.iter().map(Scalar::to_string).collect();
    let (params, arrow, results) =
        (params.join(", "), if results.is_empty() { "" } else { " -> " }, results.join(", "));
    Some(Failure::Refused(format!(
        "error: the host supplies no extern `@{name}({params}){arrow}{results}`; \
         `xirc run` has only `@print_i64(i64)` and `@print_f64(f64)`"
    )))
}
