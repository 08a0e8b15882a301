//! `cargo xtask replay`, which is `xirc replay`.

use std::ffi::OsString;
use std::process::ExitCode;
use std::{io, iter};

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Args {
    /// The file and options of `xirc replay`.
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

pub(crate) fn run(args: Args) -> ExitCode {
    let args = iter::once("replay".into()).chain(args.args);
    xirc::cli::run(args, &mut io::stdout(), &mut io::stderr()).into()
}
