//! How a run ended, and printing that.

use xir_core::host::{Buffer, Fault};
use xir_core::{Const, Trap};

use super::values::Named;
use super::{Args, instance};
use crate::cli::input::Input;
use crate::cli::{Console, Failure, files, wasm};

pub(super) enum Ending {
    Returned(Vec<Const>),
    /// All of many instances returned.
    Completed,
    /// At `--stop-after`, with the file for `--save`.
    Stopped(Option<Vec<u8>>),
    /// With the instance's number, if there are many.
    Faulted(Option<u32>, Fault),
}

impl Ending {
    pub(super) fn of_batch(fault: Option<(u32, Fault)>) -> Self {
        fault.map_or(Self::Completed, |(instance, fault)| Self::Faulted(Some(instance), fault))
    }

    /// How a scheduler's run ended. `results` are given for a run without `--instances`, whose instance has no number.
    pub(super) fn of_scheduler(
        fault: Option<(u32, Fault)>,
        results: Option<Vec<Const>>,
    ) -> Result<Self, Failure> {
        match (fault, results) {
            (Some((_, Fault::Mismatch(why))), _) => Err(Failure::usage(why)),
            (fault, None) => Ok(Self::of_batch(fault)),
            (Some((_, fault)), Some(_)) => Ok(Self::Faulted(None, fault)),
            (None, Some(results)) => Ok(Self::Returned(results)),
        }
    }
}

pub(super) struct Outcome {
    pub(super) suspensions: u64,
    pub(super) ending: Ending,
}

impl Outcome {
    /// Writes the files that `args` ask for, then prints the count, the outcome and the buffers.
    pub(super) fn print(
        self,
        args: &Args,
        input: &Input,
        buffers: &mut [Named],
        mut instance: Option<Buffer>,
        console: &Console<'_>,
    ) -> Result<(), Failure> {
        let ending = match self.ending {
            Ending::Faulted(_, fault) if !matches!(fault, Fault::Trap(_) | Fault::Throw(_)) => {
                return Err(instance::explain(fault, input));
            }
            ending => ending,
        };
        match (&args.save, &ending) {
            (Some(path), Ending::Stopped(Some(file))) => files::write(path, file, console)?,
            (Some(path), _) => console
                .note(format_args!("warning: the program ended first, so {} was not saved", path.display())),
            (None, _) => {}
        }
        for (name, path) in &args.outputs {
            let mut named = buffers.iter().filter(|it| it.name == *name);
            named.try_for_each(|it| files::write(path, it.buffer.bytes(), console))?;
            if let (instance::MEMORY, Some(manifest), Some(instance)) =
                (&**name, &input.manifest, &mut instance)
            {
                files::write(path, instance::memory(manifest, instance), console)?;
            }
        }

        if args.quiet() {
            console.line("suspends", [self.suspensions])?;
        }
        match ending {
            Ending::Returned(ref results) => console.line("return", results)?,
            Ending::Faulted(instance, Fault::Trap(trap)) => {
                console.line("trap", [trap.kind])?;
                locate(trap, instance, input, console);
            }
            Ending::Faulted(instance, Fault::Throw(value)) => {
                console.line("throw", [value])?;
                if let Some(number) = instance {
                    console.note(format_args!("{}: throw {value} in instance {number}", input.name));
                }
            }
            _ => {}
        }
        for Named { name, buffer, .. } in buffers {
            if args.outputs.iter().all(|(output, _)| output != name) {
                console.line(format_args!("buf {name}"), buffer.share().iter())?;
            }
        }
        if matches!(ending, Ending::Faulted(..)) { Err(Failure::Trapped) } else { Ok(()) }
    }
}

/// Tells on standard error what the `trap` line leaves out: the position, the code and the instance.
fn locate(trap: Trap, instance: Option<u32>, input: &Input, console: &Console<'_>) {
    if trap.pos.is_some() || trap.code != 0 || instance.is_some() {
        let place = trap.pos.map_or_else(|| input.name.clone(), |pos| input.module.show_pos(pos).to_string());
        let instance = instance.map(|number| format!(" in instance {number}")).unwrap_or_default();
        let cause = input.manifest.as_ref().map(|_| wasm::cause(trap)).unwrap_or_default();
        console.note(format_args!("{place}: {trap}{instance}{cause}"));
    }
}
