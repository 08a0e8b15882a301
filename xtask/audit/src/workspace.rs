//! The packages under audit, their files and their dependencies.
//!
//! The edges of a local package are those its manifest declares, so optional and target-specific ones
//! count, under their real names. Only the edges of outside libraries come from Cargo's resolution.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use cargo_metadata::{Dependency, DependencyKind, Metadata, MetadataCommand, Package};

use crate::files::{Files, MANIFEST};
use crate::{Error, Report, Rule};

/// A package whose source is on a local path: a member, a path dependency, or one found below the root.
pub(crate) struct Local {
    pub(crate) package: Package,
    pub(crate) dir: PathBuf,
    pub(crate) is_member: bool,
}

impl Local {
    pub(crate) fn name(&self) -> &str {
        &self.package.name
    }

    /// Whether this is the project's crate `name`, and not a namesake outside the workspace.
    pub(crate) fn is(&self, name: &str) -> bool {
        self.is_member && self.name() == name
    }

    pub(crate) fn manifest(&self) -> PathBuf {
        self.dir.join(MANIFEST)
    }

    pub(crate) fn dependencies(&self) -> impl Iterator<Item = &Dependency> {
        self.package.dependencies.iter()
    }

    /// The normal and build dependencies.
    pub(crate) fn linked(&self) -> impl Iterator<Item = &Dependency> {
        self.dependencies().filter(|dependency| dependency.kind != DependencyKind::Development)
    }

    pub(crate) fn library(&self) -> Option<&cargo_metadata::Target> {
        let mut targets = self.package.targets.iter();
        targets.find(|it| it.is_lib() || it.is_rlib() || it.is_dylib() || it.is_proc_macro())
    }
}

pub(crate) struct Workspace {
    pub(crate) root: PathBuf,
    pub(crate) packages: Vec<Local>,
    /// Every Rust file and every target's root file.
    pub(crate) sources: BTreeSet<PathBuf>,
    files: Files,
    /// Normal and build dependencies by package name, all versions merged.
    edges: BTreeMap<String, BTreeSet<String>>,
}

impl Workspace {
    pub(crate) fn load(root: PathBuf, report: &mut Report) -> Result<Self, Error> {
        let manifest = root.join(MANIFEST);
        let mut this = Self {
            root,
            packages: Vec::new(),
            sources: BTreeSet::new(),
            files: Files::default(),
            edges: BTreeMap::new(),
        };
        this.files.walk(&this.root, report);
        for package in metadata(&manifest, &["--no-deps"])?.packages {
            this.add_package(package, true, report);
        }
        let resolved = metadata(&manifest, &["--all-features", "--offline"])
            .or_else(|_| metadata(&manifest, &["--all-features"]));
        match resolved {
            Ok(resolved) => this.add_resolved(resolved, report),
            Err(error) => report.add(Rule::Opaque, &manifest, 1, error.to_string()),
        }
        this.add_other_packages(report);
        this.add_sources(report);
        Ok(this)
    }

    fn add_package(&mut self, package: Package, is_member: bool, report: &mut Report) {
        let dir = real(package.manifest_path.parent().unwrap_or(&package.manifest_path).as_ref());
        if self.packages.iter().any(|known| known.dir == dir) {
            return;
        }
        self.files.walk(&dir, report);
        let local = Local { package, dir, is_member };
        let paths = local.dependencies().filter_map(|dependency| dependency.path.as_ref());
        self.files.manifests.extend(paths.map(|dir| real(dir.as_ref()).join(MANIFEST)));
        let edges = self.edges.entry(local.name().to_owned()).or_default();
        edges.extend(local.linked().map(|dependency| dependency.name.clone()));
        self.packages.push(local);
    }

    /// Adds the edges of outside libraries, and the local packages that a `[patch]` brings in.
    fn add_resolved(&mut self, resolved: Metadata, report: &mut Report) {
        for node in resolved.resolve.iter().flat_map(|resolve| &resolve.nodes) {
            let package = &resolved[&node.id];
            if package.source.is_none() {
                self.add_package(package.clone(), false, report);
            } else {
                let edges = self.edges.entry(package.name.to_string()).or_default();
                edges.extend(node.dependencies.iter().map(|id| resolved[id].name.to_string()));
            }
        }
    }

    /// Adds the packages that are no part of the workspace's build.
    fn add_other_packages(&mut self, report: &mut Report) {
        let mut seen: BTreeSet<_> = self.packages.iter().map(Local::manifest).collect();
        seen.insert(self.root.join(MANIFEST));
        while let Some(manifest) = self.files.manifests.pop() {
            if !seen.insert(manifest.clone()) {
                continue;
            }
            match metadata(&manifest, &["--no-deps"]) {
                Ok(found) => found.packages.into_iter().for_each(|it| self.add_package(it, false, report)),
                Err(error) => report.add(Rule::Opaque, &manifest, 1, error.to_string()),
            }
        }
    }

    fn add_sources(&mut self, report: &mut Report) {
        let mut sources = std::mem::take(&mut self.files.sources);
        for local in &self.packages {
            for target in &local.package.targets {
                if let Some(file) = self.own_file(Some(local), target.src_path.as_ref()) {
                    sources.insert(file);
                } else {
                    let message = format!("the target `{}` is not a file of this package", target.name);
                    let name = target.src_path.file_name().unwrap_or_default();
                    let text = report.read(&local.manifest()).unwrap_or_default();
                    let line = text.lines().position(|line| line.contains(name)).unwrap_or(0) + 1;
                    report.add(Rule::Opaque, &local.manifest(), line, message);
                }
            }
        }
        for link in self.files.links.iter().filter(|link| self.owner(link).is_some()) {
            report.add(Rule::Opaque, link, 1, "a symbolic link can bring in another package's code");
        }
        self.sources = sources;
    }

    /// The project's crate `name`.
    pub(crate) fn member(&self, name: &str) -> Option<&Local> {
        self.packages.iter().find(|local| local.is(name))
    }

    pub(crate) fn local(&self, name: &str) -> Option<&Local> {
        self.packages.iter().find(|local| local.name() == name)
    }

    /// The innermost package around `file`.
    pub(crate) fn owner(&self, file: &Path) -> Option<&Local> {
        self.packages.iter().filter(|local| file.starts_with(&local.dir)).max_by_key(|local| &local.dir)
    }

    /// The real path of `file`, if it belongs to `package` and so do the modules that it could declare.
    pub(crate) fn own_file(&self, package: Option<&Local>, file: &Path) -> Option<PathBuf> {
        // Modules are found beside a link, not beside the file that it points to.
        let real = file.canonicalize().ok().filter(|real| real.is_file() && !file.is_symlink())?;
        let is_own = self.owner(&real).map(|owner| &owner.dir) == package.map(|package| &package.dir);
        (is_own && self.files.covers(&real)).then_some(real)
    }

    /// A shortest chain of normal and build dependencies from `start` to a package that is `wanted`.
    /// It does not lead through `avoid`.
    pub(crate) fn chain<'a>(
        &'a self,
        start: &'a str,
        avoid: Option<&str>,
        wanted: impl Fn(&str) -> bool,
    ) -> Option<Vec<&'a str>> {
        let mut seen = BTreeSet::new();
        let mut pending = VecDeque::from([(start, Vec::new())]);
        while let Some((name, mut chain)) = pending.pop_front() {
            if Some(name) == avoid || !seen.insert(name) {
                continue;
            }
            chain.push(name);
            if wanted(name) {
                return Some(chain);
            }
            let next = self.edges.get(name).into_iter().flatten();
            pending.extend(next.map(|next| (next.as_str(), chain.clone())));
        }
        None
    }
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn metadata(manifest: &Path, options: &[&str]) -> cargo_metadata::Result<Metadata> {
    MetadataCommand::new()
        .manifest_path(manifest)
        .current_dir(manifest.parent().unwrap_or(manifest))
        .other_options(options.iter().map(ToString::to_string).collect::<Vec<_>>())
        .exec()
}
