//! `xirc capture` and `xirc print`.

use std::path::PathBuf;

use super::input::Input;
use super::{Console, Failure, files};

#[derive(clap::Args)]
pub(super) struct PrintArgs {
    /// The module, or `-` for standard input.
    file: PathBuf,
    /// Accepted, as by every command; the whole module is converted.
    #[arg(long, hide = true)]
    entry: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct CaptureArgs {
    #[command(flatten)]
    input: PrintArgs,
    /// Where to write the capture, or `-` for standard output.
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

pub(super) fn capture(args: &CaptureArgs, console: &Console<'_>) -> Result<(), Failure> {
    files::write(&args.output, &Input::load(&args.input.file)?.module.capture(), console)
}

pub(super) fn print(args: &PrintArgs, console: &Console<'_>) -> Result<(), Failure> {
    Ok(console.print(Input::load(&args.file)?.module)?)
}
