//! `xirc capture` and `xirc print`.

use std::path::PathBuf;

use super::input::Input;
use super::wasm::WasmArgs;
use super::{Console, Failure, files};

#[derive(clap::Args)]
pub(super) struct PrintArgs {
    /// The module, or `-` for standard input.
    file: PathBuf,
    /// Accepted, as by every command; the whole module is converted.
    #[arg(long, hide = true)]
    entry: Option<String>,
    #[command(flatten)]
    wasm: WasmArgs,
}

impl PrintArgs {
    fn load(&self) -> Result<Input, Failure> {
        Input::load(&self.file, None, &self.wasm.suspend)
    }
}

#[derive(clap::Args)]
pub(super) struct CaptureArgs {
    /// Where to write the capture, or `-` for standard output.
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    input: PrintArgs,
}

pub(super) fn capture(args: &CaptureArgs, console: &Console<'_>) -> Result<(), Failure> {
    files::write(&args.output, &args.input.load()?.module.capture(), console)
}

pub(super) fn print(args: &PrintArgs, console: &Console<'_>) -> Result<(), Failure> {
    Ok(console.print(args.load()?.module)?)
}
