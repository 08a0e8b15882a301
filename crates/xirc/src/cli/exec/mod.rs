//! `xirc exec`: runs a WASI command.

mod args;
mod load;
mod stdio;

use std::time::Instant;

use coro_runtime::{Engine, Pool, Saved, Session, State};
use xir_core::host::{Buf, Fault};
use xir_core::{Func, Module, Seal, Verified};
use xir_interp::{Event, Interpreter};
use xir_wasi::{Linker, Process, Stop};

pub(super) use args::Args;

use super::run::Engine as EngineKind;
use super::{Console, Failure, files, perf_map, wasm};
use crate::Interpreted;
use load::{Form, Program};
use stdio::Streams;

/// The exit statuses that are not the program's own: that of `abort`, and `EX_TEMPFAIL`.
const TRAPPED: u8 = 134;
const SAVED: u8 = 75;

pub(super) fn run(args: &Args, console: &Console<'_>) -> Result<(), Failure> {
    let (start, name) = (Instant::now(), files::name(args.file()));
    args.check_destination()?;
    let Program { seal, module, form, mut pipeline, manifest, mut instance, mut wasi, saved } =
        match &args.restore {
            Some(path) => Program::restored(args, path, console)?,
            None => Program::new(args, console)?,
        };
    // A trap's position needs only these, so the module itself can be freed as it is compiled.
    let mut positions = Module::default();
    positions.sources = module.sources.clone();

    let (linker, instance) =
        (Linker::new(&manifest).map_err(|why| Failure::refused(&name, why))?, instance.share());
    let host = linker.host(instance, &mut wasi, Streams::new(args.save.is_some()));
    let job = Job { instance, restored: saved, keep: args.save.as_ref().map(|_| (seal, module.clone())) };
    let (compiled, ending) = match form {
        Form::Source(root) => (Instant::now(), job.interpret(&module, root, host)),
        Form::Split(interface) if args.engine == EngineKind::Native => {
            let native = pipeline.native(module, *interface);
            super::compile::print_dumps(&mut pipeline, console);
            let native = native.map_err(|why| Failure::refused(&name, why))?;
            if args.perf_map {
                perf_map::write(|file| native.executable().write_perf_map(file))?;
            }
            (Instant::now(), job.run(&native, host))
        }
        Form::Split(interface) => (Instant::now(), job.run(&Interpreted::new(module, *interface)?, host)),
    };
    if args.time {
        let (compile, run) = ((compiled - start).as_secs_f64(), compiled.elapsed().as_secs_f64());
        console.note(format_args!("compile {compile:.6} s\nrun {run:.6} s"));
    }

    let status = match (ending, &args.save) {
        (Ok(Some(mut saved)), Some(path)) => {
            saved.add_buffer(instance, manifest.used(instance));
            saved.set_note(wasi.save().map_err(|why| Failure::refused("cannot save", why))?);
            files::write(path, &saved.to_bytes(), console)?;
            SAVED
        }
        (Ok(_), _) => 0,
        (Err(fault), _) => status(fault, &name, &positions, console)?,
    };
    if status == 0 { Ok(()) } else { Err(Failure::Exit(status)) }
}

/// The exit status of a program that ended in `fault`.
fn status(fault: Fault, name: &str, positions: &Module, console: &Console<'_>) -> Result<u8, Failure> {
    match (Stop::of(&fault), fault) {
        // As on Unix, only the low byte counts.
        (Some(Stop::Exit(status)), _) => Ok(status as u8),
        (_, Fault::Trap(trap)) => {
            let place = trap.pos.map_or_else(|| name.into(), |pos| positions.show_pos(pos).to_string());
            console.note(format_args!("{place}: {trap}{}", wasm::cause(trap)));
            Ok(TRAPPED)
        }
        (_, Fault::Throw(_)) => {
            console.note(format_args!("{name}: uncaught exception"));
            Ok(TRAPPED)
        }
        (_, fault) => Err(fault.into()),
    }
}

/// What to run.
struct Job<'a> {
    instance: Buf<'a>,
    restored: Option<Saved>,
    /// With `--save`, the seal of FILE and the split module.
    keep: Option<(Seal, Verified)>,
}

/// A program returns, or waits for more input and is to be saved.
type Ending = Result<Option<Saved>, Fault>;

impl<'a> Job<'a> {
    fn interpret(self, module: &Verified, root: Func, host: Process<'a, Streams>) -> Ending {
        let mut interpreter = Interpreter::new(module, host);
        let mut program = interpreter.start(root, &[self.instance.into()])?;
        loop {
            match interpreter.step(&mut program)? {
                Event::Suspended { token, .. } => {
                    interpreter.host().serve(&module.tokens[token], program.exports())?;
                }
                Event::Returned => return Ok(None),
                _ => {}
            }
        }
    }

    fn run(self, engine: &impl Engine, host: Process<'a, Streams>) -> Ending {
        let mut session = Session::new(engine, &[self.instance], host)?;
        let mut pool = Pool::new(engine.interface(), 1)?;
        let mut frame = pool.frame(0);
        let returned = match self.restored {
            Some(saved) => saved.restore(&mut frame).map(|()| false).map_err(Fault::host)?,
            None => session.start(&mut frame, &[])? == State::Returned,
        };
        if returned {
            return Ok(None);
        }
        loop {
            let token = frame.token().ok_or_else(|| Fault::host("the saved instance waits at no call"))?;
            match (session.host().serve(token.name(), frame.exports()), &self.keep) {
                (Err(fault), Some((seal, split))) if matches!(Stop::of(&fault), Some(Stop::Blocked(_))) => {
                    return Saved::new(*seal, split, &frame).map(Some).map_err(Fault::host);
                }
                (served, _) => served?,
            }
            if session.resume(&mut frame)? == State::Returned {
                return Ok(None);
            }
        }
    }
}
