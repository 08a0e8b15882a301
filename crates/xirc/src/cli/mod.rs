//! The `xirc` command line, which `cargo xtask replay` and the file tests also run.

// Each command is a module with an `Args` type and a `run` function.

mod blame;
mod compile;
mod console;
mod convert;
mod emit;
#[cfg(unix)]
mod exec;
mod explain;
mod failure;
mod files;
mod gpu;
mod input;
mod llvm;
mod perf_map;
mod replay;
mod run;
mod verify;
mod wasm;

use std::ffi::OsString;
use std::io::Write;
use std::{iter, panic, thread};

use clap::{CommandFactory, Parser};

use console::Console;
use failure::Failure;

/// The stack that programs run on, and so what bounds their recursion in machine code.
const STACK_BYTES: usize = 256 << 20;

/// The status with which `exec` fails or refuses, since 1 and 2 may be the program's. `env` has the same.
const EXEC_FAILED: u8 = 125;

const AFTER_HELP: &str = "\
FILE is XIR text, a binary capture or WebAssembly (binary or text), told apart by content;
`-` is standard input.

Exit status: 0 done, 1 input refused, 2 wrong usage, 3 the program trapped or threw. `exec` has its own.";

/// Compiles XIR coroutines to exact transitions, small frames and checked x86-64 code.
#[derive(Parser)]
#[command(name = "xirc", version, args_override_self = true, after_help = AFTER_HELP)]
enum Command {
    /// Run a program, and print its events, its outcome and its buffers.
    Run(Box<run::Args>),
    /// Run a WASI command, which can be saved at a read and continued in another process.
    #[cfg(unix)]
    Exec(Box<exec::Args>),
    /// Run and check every stage without executing the program, and report on each.
    Replay(replay::Args),
    /// Verify the evidence that `replay --evidence` wrote.
    Verify(verify::Args),
    /// Show what waits in the frame at each token, where, and why.
    Explain(explain::Args),
    /// Write checked machine code as an object with a C header or as a listing, or write LLVM IR or SPIR-V.
    Emit(emit::Args),
    /// List the Vulkan devices, and what each cannot do or promise.
    Devices,
    /// Write a module as a binary capture.
    Capture(convert::CaptureArgs),
    /// Print a module as text.
    Print(convert::PrintArgs),
    /// Print a shell's completion script.
    Completions {
        /// The shell.
        shell: clap_complete::Shell,
    },
}

/// Runs the command that `args` spell, without the program's name, and gives its exit status.
///
/// It writes to `out` and `err`, and reads this process's standard input for the path `-`. A program under `exec`
/// has this process's own three streams.
pub fn run(
    args: impl IntoIterator<Item = impl Into<OsString>>,
    out: &mut (dyn Write + Send),
    err: &mut (dyn Write + Send),
) -> u8 {
    let console = Console::new(out, err);
    let args: Vec<OsString> = iter::once("xirc".into()).chain(args.into_iter().map(Into::into)).collect();
    let outcome = match Command::try_parse_from(&args) {
        Ok(command) => with_large_stack(|| dispatch(&command, &console)),
        Err(help) if !help.use_stderr() => console.print(help).map_err(Failure::from),
        Err(error) => Err(Failure::Usage(error.to_string().trim_end().into())),
    };
    let flushed = console.flush().map_err(Failure::from);
    match outcome.and(flushed) {
        Ok(()) => 0,
        Err(failure @ (Failure::Refused(_) | Failure::Usage(_)))
            if args.get(1).is_some_and(|it| it == "exec") =>
        {
            console.note(failure);
            EXEC_FAILED
        }
        Err(failure) => failure.report(&console),
    }
}

fn dispatch(command: &Command, console: &Console<'_>) -> Result<(), Failure> {
    match command {
        Command::Run(args) => run::run(args, console),
        #[cfg(unix)]
        Command::Exec(args) => exec::run(args, console),
        Command::Replay(args) => replay::run(args, console),
        Command::Verify(args) => verify::run(args, console),
        Command::Explain(args) => explain::run(args, console),
        Command::Emit(args) => emit::run(args, console),
        Command::Devices => gpu::devices(console),
        Command::Capture(args) => convert::capture(args, console),
        Command::Print(args) => convert::print(args, console),
        Command::Completions { shell } => {
            // The generator panics if a write fails, so it gets memory to write to.
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Command::command(), "xirc", &mut script);
            Ok(console.out().write_all(&script)?)
        }
    }
}

/// Runs `work` on a stack of [`STACK_BYTES`], or on this one where the system refuses that.
fn with_large_stack<T: Send>(work: impl Fn() -> T + Sync) -> T {
    thread::scope(|scope| match thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, &work) {
        Ok(thread) => thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload)),
        Err(_) => work(),
    })
}
