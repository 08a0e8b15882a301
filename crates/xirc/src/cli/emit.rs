//! `xirc emit`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use frame_layout::Interface;
use x64_object::{Lines, Writer};
use xir_core::{FuncKind, Verified};

use super::compile::{CompileArgs, Layout, stages};
use super::gpu::SpirvArgs;
use super::input::Input;
use super::llvm::LlvmArgs;
use super::{Console, Failure, files, wasm};
use crate::pipeline::entries_of;
use crate::{Error, Pipeline};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("form").required(true))]
pub(super) struct Args {
    /// The module, or `-` for standard input.
    file: PathBuf,
    /// Write an ELF object to NAME.o, and its C header to NAME.h.
    #[arg(long, group = "form", requires = "output")]
    object: bool,
    /// Write the disassembly, with the plan's instruction above each site.
    #[arg(long, group = "form")]
    asm: bool,
    /// Write the split module as LLVM IR text, and its C header.
    #[arg(long, group = "form")]
    llvm: bool,
    /// Write the split module as SPIR-V kernels for Vulkan, and their C header.
    #[arg(long, group = "form")]
    spirv: bool,
    /// Where to write [default: standard output, but an object needs a file].
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Where to write the C header [default: NAME.h, if OUT is a regular file].
    #[arg(long, value_name = "FILE", conflicts_with = "asm")]
    header: Option<PathBuf>,
    /// What the symbols start with [default: NAME for an object, xir otherwise].
    #[arg(long, value_name = "WORD", conflicts_with = "asm")]
    prefix: Option<String>,
    /// Compile these roots together, in place of --entry. They share their functions, and each has its own frame.
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', conflicts_with_all = ["entry", "llvm", "spirv"])]
    roots: Vec<String>,
    /// Leave the source lines and function names of DWARF out of the object.
    #[arg(long, requires = "object")]
    strip: bool,
    /// Give the header the tables and the function that read the trace of a waiting instance.
    #[arg(long, requires = "object")]
    trace: bool,
    /// Call these externs, or with no list all of them, as the C functions of their names, with no context.
    #[arg(long, value_name = "NAME,...", num_args = 0..=1, require_equals = true, value_delimiter = ',', requires = "object")]
    c_externs: Option<Vec<String>>,
    #[command(flatten)]
    for_llvm: LlvmArgs,
    #[command(flatten)]
    for_spirv: SpirvArgs,
    #[command(flatten)]
    compile: CompileArgs,
}

pub(super) fn run(args: &Args, console: &Console<'_>) -> Result<(), Failure> {
    let output = args.output.as_deref().unwrap_or("-".as_ref());
    if args.object {
        return object(args, output, console);
    }
    if args.spirv {
        let kernels = args.for_spirv.compile(&args.compile.load(&args.file)?, &args.compile, console)?;
        let bytes: Vec<u8> = kernels.words().iter().flat_map(|word| word.to_le_bytes()).collect();
        return write_with_header(
            args,
            output,
            &bytes,
            Some(kernels.header(args.prefix.as_deref().unwrap_or("xir"))),
            console,
        );
    }
    if args.llvm {
        let input = args.compile.load(&args.file)?;
        let written = args.for_llvm.compile(&input, &args.compile, args.prefix.as_deref(), console)?;
        return write_with_header(args, output, written.text.as_bytes(), written.header, console);
    }
    let (code, _) = compile(args, &args.compile.load(&args.file)?, console, Pipeline::roots_code)?;
    files::write(output, x64_object::listing(&code.plan, &code.checked).to_string().as_bytes(), console)
}

/// Writes `code`, and its header if it has one. A host can do without that, so one that cannot go beside the code is
/// no failure.
fn write_with_header(
    args: &Args,
    output: &Path,
    code: &[u8],
    header: Option<String>,
    console: &Console<'_>,
) -> Result<(), Failure> {
    files::write(output, code, console)?;
    let Some(header) = header else { return Ok(()) };
    match args.header.clone().map_or_else(|| files::header_beside(output), |path| Ok(Some(path))) {
        Ok(Some(path)) if path != output => files::write(&path, header.as_bytes(), console)?,
        Ok(_) => {}
        Err(why) => console.note(why.to_string().replacen("error", "warning", 1)),
    }
    Ok(())
}

fn object(args: &Args, output: &Path, console: &Console<'_>) -> Result<(), Failure> {
    let named = args.header.clone().unwrap_or_else(|| output.with_extension("h"));
    let stem = output.file_stem().filter(|_| output != "-" && output != named);
    let stem =
        stem.ok_or_else(|| Failure::usage("--object needs `-o NAME.o`, and writes NAME.h beside it"))?;
    let header = if args.header.is_some() { Some(named) } else { files::header_beside(output)? };
    let prefix = args.prefix.clone().unwrap_or_else(|| stem.to_string_lossy().into());
    let input = args.compile.load(&args.file)?;
    let has_lines = !args.strip && !input.module.sources.is_empty();
    let ((_, code, lines), roots) = compile(args, &input, console, |pipeline, split, roots| {
        let lines = |routine: &_, sites: &_| has_lines.then(|| Lines::of(routine, sites));
        pipeline.checked_code_keeping(split, &entries_of(roots), lines)
    })?;
    let lines: Option<Vec<_>> = lines.into_iter().collect();
    let writer =
        if args.roots.is_empty() { Writer::new(&code, &roots[0]) } else { Writer::of_roots(&code, &roots) };
    let writer = writer.with_source(&input.module).with_c_externs(c_externs(args, &input)?);
    let writer = if let Some(lines) = &lines { writer.with_lines(lines) } else { writer };
    let object = writer.write(&prefix).map_err(|why| Failure::refused(&input.name, why))?;
    files::write(output, object.elf(), console)?;
    let Some(header) = header else { return Ok(()) };
    let instance = input.manifest.map(|manifest| wasm::c_definitions(&manifest, object.prefix()));
    files::write(&header, [object.header(), &instance.unwrap_or_default()].concat().as_bytes(), console)
}

/// The externs that `--c-externs` selects.
fn c_externs<'a>(args: &'a Args, input: &'a Input) -> Result<Vec<&'a str>, Failure> {
    let Some(named) = &args.c_externs else { return Ok(Vec::new()) };
    let externs = input.module.funcs.values().filter(|func| func.kind == FuncKind::Extern);
    let all: BTreeSet<_> = externs.map(|func| func.name.as_str()).collect();
    let find = |name: &'a String| {
        let name = name.strip_prefix('@').unwrap_or(name);
        let unknown = || Failure::usage(format_args!("--c-externs: the module has no extern `@{name}`"));
        all.get(name).copied().ok_or_else(unknown)
    };
    if named.is_empty() { Ok(all.into_iter().collect()) } else { named.iter().map(find).collect() }
}

/// What `back_end` makes of the split module, and the interface of each root.
fn compile<T>(
    args: &Args,
    input: &Input,
    console: &Console<'_>,
    back_end: impl FnOnce(&mut Pipeline, Verified, &[Interface]) -> Result<T, Error>,
) -> Result<(T, Vec<Interface>), Failure> {
    let (mut roots, mut seen) = (Vec::new(), BTreeSet::new());
    for name in &args.roots {
        let root = input.root_named(name)?;
        if !seen.insert(root.clone()) {
            return Err(Failure::usage(format_args!("--roots names `{name}` twice")));
        }
        roots.push(root);
    }
    let mut options = args.compile.options(input, Layout::Aos);
    options.trace = args.trace;
    if args.trace && options.split.storage != crate::Storage::Aos {
        return Err(Failure::usage("--trace needs one instance to a frame, so not --layout soa"));
    }
    stages(&mut Pipeline::new(options), input, console, |pipeline| {
        let (split, roots) = if roots.is_empty() {
            let (split, interface) = pipeline.split(&input.module)?.split.into_parts();
            (split, vec![interface])
        } else {
            pipeline.split_roots(&input.module, &roots.iter().map(String::as_str).collect::<Vec<_>>())?
        };
        Ok((back_end(pipeline, split, &roots)?, roots))
    })
}
