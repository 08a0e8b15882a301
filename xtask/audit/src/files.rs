//! Finds manifests and Rust files.
//!
//! Module trees are not followed. A plain `mod` can only load a `.rs` file below the one that declares
//! it, so listing every such file also covers modules behind a `cfg`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::{Report, Rule};

pub(crate) const MANIFEST: &str = "Cargo.toml";

#[derive(Default)]
pub(crate) struct Files {
    visited: BTreeSet<PathBuf>,
    /// Build directories that were left out.
    skipped: Vec<PathBuf>,
    /// Manifests that the caller has not taken yet.
    pub(crate) manifests: Vec<PathBuf>,
    pub(crate) sources: BTreeSet<PathBuf>,
    /// Symbolic links that a `mod` could follow.
    pub(crate) links: Vec<PathBuf>,
}

impl Files {
    /// Adds what lies below `top`.
    pub(crate) fn walk(&mut self, top: &Path, report: &mut Report) {
        let mut pending = vec![top.to_owned()];
        while let Some(dir) = pending.pop() {
            if self.visited.insert(dir.clone())
                && let Err(error) = self.list(&dir, &mut pending)
            {
                report.add(Rule::Opaque, &dir, 1, format!("cannot list the directory: {error}"));
            }
        }
    }

    /// Whether the modules that `file` could declare were listed.
    pub(crate) fn covers(&self, file: &Path) -> bool {
        let is_complete = |dir: &Path| !self.skipped.iter().any(|it| it.starts_with(dir));
        file.parent().is_some_and(|dir| self.visited.contains(dir) && is_complete(dir))
    }

    fn list(&mut self, dir: &Path, pending: &mut Vec<PathBuf>) -> io::Result<()> {
        let mut entries =
            fs::read_dir(dir)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        entries.sort();
        // A Rust file beside or above a build directory could declare it as a module.
        let may_skip_builds = dir.join(MANIFEST).is_file()
            && !entries.iter().any(|path| is_rust(path))
            && !self.sources.iter().filter_map(|file| file.parent()).any(|above| dir.starts_with(above));
        for path in entries {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if path.is_dir() {
                let is_build = name == "target" || path.join("CACHEDIR.TAG").is_file();
                if name.starts_with('.') {
                    continue;
                }
                if is_build && may_skip_builds {
                    self.skipped.push(path)
                } else if path.is_symlink() {
                    self.links.push(path)
                } else {
                    pending.push(path)
                }
            } else if name == MANIFEST {
                self.manifests.push(path);
            } else if is_rust(&path) && path.is_symlink() {
                self.links.push(path);
            } else if is_rust(&path) {
                self.sources.insert(path);
            }
        }
        Ok(())
    }
}

fn is_rust(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "rs")
}
