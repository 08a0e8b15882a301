//! Runs the audit on this project, and on small workspaces that each break one rule.

mod api;
mod graph;
mod sample;
mod source;

#[test]
fn the_project_passes() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let report = xtask_audit::audit(&root).unwrap();
    assert!(report.violations().is_empty(), "\n{report}");
}

#[test]
fn a_directory_without_a_workspace_is_an_error() {
    let dir = tempfile::tempdir().unwrap();
    assert!(matches!(xtask_audit::audit(dir.path()), Err(xtask_audit::Error::Manifest(_))));
    assert!(matches!(xtask_audit::audit(&dir.path().join("none")), Err(xtask_audit::Error::Root(..))));
}
