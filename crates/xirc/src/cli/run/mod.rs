//! `xirc run`.

mod args;
mod frames;
mod host;
mod instance;
mod lanes;
mod outcome;
mod program;
mod saving;
mod scripts;
mod shared;
mod single;
mod source;
mod values;
mod vulkan;

use std::cell::OnceCell;
use std::fs;
use std::time::Instant;

use xir_core::host::{Buffer, Fault};
use xir_core::{Term, Verified};

pub(super) use args::{Args, Engine};

use super::compile::{stages, warn_of_missing_dumps};
use super::input::Input;
use super::{Console, Failure, wasm};
use crate::Pipeline;
use frames::Job;
use outcome::{Ending, Outcome};
use program::Program;
use saving::{Restored, Saver};
use shared::Shared;
use values::{Param, Values};

pub(super) fn run(args: &Args, console: &Console<'_>) -> Result<(), Failure> {
    let start = Instant::now();
    if args.save.is_some() || !args.outputs.is_empty() {
        console.outlive_reader();
    }
    let mut shared = Shared::new(args, console)?;
    let restored = args.restore.as_deref().map(Restored::load).transpose()?;
    let given = &args.compile.wasm.suspend;
    let suspend = restored.as_ref().filter(|_| given.is_empty()).map_or(given, Restored::suspend);
    let input = Input::load(&args.file, args.compile.entry.as_deref(), suspend)?;
    shared.imports =
        wasm::imports(input.manifest.as_ref()).map(|(path, symbol)| (symbol.into(), path)).collect();
    let (source, mut options) = (&input.module, args.options(&input));
    match (&restored, &input.manifest, &input.root) {
        (Some(restored), ..) => options.entry = restored.root(&input, args.compile.entry.is_some())?.into(),
        (None, Some(manifest), None) => return Err(wasm::no_export(&input.name, manifest, "main")),
        _ => {}
    }
    let (mut pipeline, device) = (Pipeline::new(options), OnceCell::new());
    let (program, split) =
        Program::compile(args, &input, restored.as_ref(), &mut pipeline, &device, console)?;
    let root = stages(&mut pipeline, &input, console, |pipeline| pipeline.root(source))?;
    let compile_time = start.elapsed();

    let mut params = Param::all(&source.funcs[root]);
    let mut instance = instance::take(&mut params, args, &input, restored.as_ref())?;
    let Values { scalars, buffers: mut named } = arguments(args, &input, &params, restored.as_ref())?;
    warn_of_missing_dumps(&pipeline, console);
    warn_of_unused_scripts(&shared, source);
    if args.send.is_some() && source.funcs[root].takes.is_empty() {
        console.note("warning: --send: the root takes nothing");
    }
    let origins = named.iter().map(|it| it.origin).collect();
    let saver = split.as_ref().map(|split| Saver { input: &input, split, origins, suspend });
    let buffers: Vec<_> =
        named.iter_mut().map(|it| &mut it.buffer).chain(&mut instance).map(Buffer::share).collect();
    let in_turn = instance::must_take_turns(args, &input, console);
    let job = Job {
        shared: &shared,
        instances: args.instances,
        in_turn,
        source: &input.module,
        scalars: &scalars,
        buffers: &buffers,
        restored: restored.as_ref(),
        saver,
    };

    let start = Instant::now();
    let (mut outcome, used) = program.run(&job, root)?;
    let run_time = start.elapsed();

    let overruns = matches!(program, Program::Vulkan(_)) || used.as_ref().is_some_and(|it| it.isa.is_ok());
    if let Some(count) = to_repeat(args, &outcome).filter(|_| overruns && input.manifest.is_none()) {
        let mut silent = Shared::new(args, console)?;
        silent.is_repeated = true;
        let mut fresh = arguments(args, &input, &params, None)?.buffers;
        let buffers: Vec<_> = fresh.iter_mut().map(|it| it.buffer.share()).collect();
        let job = Job { shared: &silent, instances: Some(count), buffers: &buffers, ..job };
        outcome.suspensions = program.run(&job, root)?.0.suspensions;
        named = fresh;
    }

    let printed = outcome.print(args, &input, &mut named, instance, console);
    if args.time {
        let (compile, run) = (compile_time.as_secs_f64(), run_time.as_secs_f64());
        console.note(format_args!("compile {compile:.6} s\nrun {run:.6} s"));
    }
    used.inspect(|used| lanes::report(used, args, console));
    printed
}

/// How many instances to run again, from fresh buffers, to leave what `serial` would: on lanes or on a device, those
/// above a trap or a throw have left their marks too. A buffer that came from a pipe cannot be read again.
fn to_repeat(args: &Args, outcome: &Outcome) -> Option<u32> {
    let Ending::Faulted(Some(instance), Fault::Trap(_) | Fault::Throw(_)) = outcome.ending else {
        return None;
    };
    let mut files = args.args.iter().filter_map(|arg| arg.strip_prefix('@'));
    let is_fresh = files.all(|path| fs::metadata(path).is_ok_and(|file| file.is_file()));
    Some(instance + 1).filter(|&count| is_fresh && Some(count) < args.instances)
}

fn arguments(
    args: &Args,
    input: &Input,
    params: &[Param],
    restored: Option<&Restored>,
) -> Result<Values, Failure> {
    let is_buffer = |name| {
        params.iter().any(|param| param.ty.element().is_some() && param.name == name)
            || input.manifest.is_some() && name == instance::MEMORY
    };
    if let Some((name, _)) = args.outputs.iter().find(|(name, _)| !is_buffer(name.as_str())) {
        return Err(Failure::usage(format_args!("--out: the root has no buffer `%{name}`")));
    }
    match (restored, args.instances) {
        (Some(restored), _) => restored.values(params, &args.args),
        (None, Some(count)) => Values::parse_numbered(params, &args.args, count),
        (None, None) => Values::parse(params, &args.args),
    }
}

fn warn_of_unused_scripts(shared: &Shared<'_, '_>, source: &Verified) {
    for (at, (name, _)) in shared.scripts.iter().enumerate() {
        let names = |term: &Term| matches!(term, Term::Suspend(it) if it.extensions.iter().any(|ext| shared.script_for(&ext.name) == Some(at)));
        if !source.funcs.values().flat_map(|func| func.blocks.values()).any(|block| names(&block.term)) {
            shared.console.note(format_args!("warning: --ext: the module has no Extension `{name}`"));
        }
    }
}
