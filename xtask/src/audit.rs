//! `cargo xtask audit`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The workspace to audit [default: this one]
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let root = args.root.as_deref().unwrap_or(crate::workspace_root());
    let report = xtask_audit::audit(root)?;
    ensure!(report.violations().is_empty(), "the audit failed\n{report}");
    println!("{report}");
    Ok(())
}
