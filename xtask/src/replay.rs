//! `cargo xtask replay`, which is `xirc replay`.

use std::ffi::OsString;
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Args {
    /// The file and options of `xirc replay`.
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

pub(crate) fn run(args: Args) -> ExitCode {
    xirc::cli::main(std::iter::once("replay".into()).chain(args.args))
}
