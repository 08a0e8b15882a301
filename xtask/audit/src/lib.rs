//! Holds a workspace to the authority rule, the table of crates and the bounds on `unsafe`.
//!
//! The audit reads manifests and source text. It compiles nothing and links none of the crates that it
//! judges, so it sees the code behind every feature and `cfg`. What it cannot follow, it refuses.
//!
//! Two checks keep the realization in the proof crate: `api` shows that one module is the only way to
//! it, and `source` that no other package names that module. `rules` holds every list that they apply.
//!
//! ```no_run
//! let report = xtask_audit::audit(".".as_ref())?;
//! assert!(report.violations().is_empty(), "{report}");
//! # Ok::<(), xtask_audit::Error>(())
//! ```

mod api;
mod files;
mod graph;
mod policy;
mod report;
mod rules;
mod source;
mod syntax;
mod workspace;

use std::path::{Path, PathBuf};

pub use report::{Report, Rule, Violation};
use workspace::Workspace;

/// Why there is no workspace to audit.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The directory cannot be opened.
    #[error("cannot open {}", .0.display())]
    Root(PathBuf, #[source] std::io::Error),
    /// Cargo cannot read the workspace's manifests.
    #[error(transparent)]
    Manifest(#[from] cargo_metadata::Error),
}

/// Audits the workspace whose manifest is in `root`, and every other package below it.
pub fn audit(root: &Path) -> Result<Report, Error> {
    let root = root.canonicalize().map_err(|error| Error::Root(root.to_owned(), error))?;
    let mut report = Report::new(&root);
    let workspace = Workspace::load(root, &mut report)?;
    graph::check(&workspace, &mut report);
    source::check(&workspace, &mut report);
    api::check(&workspace, &mut report);
    policy::check(&workspace, &mut report);
    Ok(report.finish(workspace.packages.len(), workspace.sources.len()))
}
