//! `cargo xtask semver`: `cargo-semver-checks` on each crate of an earlier release.
//!
//! That tool reads one crate at a time, so an item that has moved to another crate behind a re-export looks removed.
//! Such items are therefore taken out of the release's API, and held against the crate that now defines them.

mod api;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use api::Api;

/// The commit of release 0.1.0.
const FIRST_RELEASE: &str = "31a9eed";

/// What `cargo-semver-checks` itself gives rustdoc.
const RUSTDOC_FLAGS: &str = "-Z unstable-options --output-format=json --document-private-items --document-hidden-items --cap-lints=allow";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only these crates [default: all that the release has in `crates/`]
    crates: Vec<String>,
    /// The commit of the release
    #[arg(long, value_name = "COMMIT", default_value = FIRST_RELEASE)]
    baseline: String,
}

pub(crate) fn run(args: Args) -> Result<()> {
    succeed(semver_checks().arg("--version")).context("run `cargo install --locked cargo-semver-checks`")?;
    let scratch = crate::target_dir().join("semver");
    let source = tempfile::tempdir()?;
    export(&args.baseline, source.path())?;
    let mut crates = args.crates;
    if crates.is_empty() {
        for entry in fs::read_dir(source.path().join("crates"))? {
            crates.push(entry?.file_name().to_string_lossy().into());
        }
        crates.sort();
    }

    // Cargo tells crates apart by their paths within a workspace, so the two need target folders of their own.
    let (released, current) = (scratch.join("released"), scratch.join("current"));
    document(source.path(), &released)?;
    document(crate::workspace_root(), &current)?;

    let mut broken = Vec::new();
    for name in &crates {
        println!("{name}");
        if !is_compatible(Api::load(&released, name)?, &Api::load(&current, name)?, &current)? {
            broken.push(name.as_str());
        }
    }
    ensure!(broken.is_empty(), "not compatible with {}: {}", args.baseline, broken.join(", "));
    println!("{} crate(s) are compatible with {}", crates.len(), args.baseline);
    Ok(())
}

/// Whether `new` keeps all of `old`. The crates that it re-exports from are documented in `target`.
fn is_compatible(old: Api, new: &Api, target: &Path) -> Result<bool> {
    let (borrowed_before, borrowed_now) = (old.re_exports(), new.re_exports());
    let (old_names, new_names) = (old.names(), new.names());
    let mut is_kept = true;
    for name in borrowed_before.keys().filter(|&name| !new_names.contains(name)) {
        println!("  the re-export of `{name}` is gone");
        is_kept = false;
    }

    let mut moved = BTreeMap::<_, BTreeSet<_>>::new();
    for (name, home) in &borrowed_now {
        if old_names.contains(name) && !borrowed_before.contains_key(name) {
            moved.entry(home).or_default().insert(name.as_str());
        }
    }
    for (home, names) in &moved {
        println!("  now in {home}: {}", Vec::from_iter(names.iter().copied()).join(", "));
        let those = old.clone().retain(|name| names.contains(name)).rename(home);
        is_kept &= check(&those, &Api::load(target, home)?)?;
    }
    let rest = old.retain(|name| !moved.values().any(|names| names.contains(name)));
    Ok(check(&rest, new)? && is_kept)
}

/// Whether `new` could follow `old` in a minor release. The tool prints what it finds.
fn check(old: &Api, new: &Api) -> Result<bool> {
    let (old, new) = (old.to_file()?, new.to_file()?);
    let mut command = semver_checks();
    command.args(["--release-type", "minor", "--baseline-rustdoc"]).arg(old.path());
    Ok(command.arg("--current-rustdoc").arg(new.path()).status()?.success())
}

fn semver_checks() -> Command {
    let mut command = crate::cargo(crate::workspace_root());
    command.arg("semver-checks");
    command
}

/// Writes the files of `commit` into `folder`.
fn export(commit: &str, folder: &Path) -> Result<()> {
    let (archive, mut git) = (folder.join("release.tar"), Command::new("git"));
    succeed(git.current_dir(crate::workspace_root()).args(["archive", commit, "--output"]).arg(&archive))?;
    // With new times on the files, cargo cannot take one commit's results for another's.
    succeed(Command::new("tar").current_dir(folder).arg("-xmf").arg(archive))
}

/// Has rustdoc write the API of each library in the `crates/` of `workspace` as JSON.
fn document(workspace: &Path, target: &Path) -> Result<()> {
    let mut cargo = crate::cargo(workspace);
    cargo.args(["doc", "--quiet", "--locked", "--workspace", "--exclude", "xtask*"]);
    cargo.args(["--lib", "--no-deps", "--all-features", "--target-dir"]).arg(target);
    // JSON is an unstable output of rustdoc.
    succeed(cargo.env("RUSTC_BOOTSTRAP", "1").env("RUSTDOCFLAGS", RUSTDOC_FLAGS))
}

fn succeed(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(status.success(), "{command:?} failed ({status})");
    Ok(())
}
