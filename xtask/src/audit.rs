//! `cargo xtask audit`.

use std::path::PathBuf;

use anyhow::{Result, bail};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The workspace to audit [default: this one]
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let root = args.root.as_deref().unwrap_or(crate::workspace_root());
    bail!("no rules to hold {} to", root.display())
}
