//! A small workspace that keeps every rule, for tests to break.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use xtask_audit::Rule;

/// Marks each line, of Rust or of a manifest, that the audit must name.
const MARK: &str = "REFUSED";

pub(crate) const PROOF: &str = "crates/x64-template-proof/src/lib.rs";
pub(crate) const DRIVER: &str = "crates/xirc/src/lib.rs";

const CRATES: &[(&str, &[&str])] = &[
    ("xir-core", &[]),
    ("xir-wasm", &["xir-core"]),
    ("x64-target", &["xir-core"]),
    ("x64-template-proof", &["x64-target"]),
    ("x64-encoder", &["x64-target"]),
    ("coro-runtime", &["xir-core"]),
    ("xirc", &["x64-template-proof", "x64-encoder", "coro-runtime"]),
];

const FILES: &[(&str, &str)] = &[
    ("Cargo.toml", "[workspace]\nresolver = '3'\nmembers = ['crates/*']\nexclude = ['outside', 'fuzz']"),
    ("adr/0002-encoder-policy.md", "Encoder policy: 1.4.0"),
    ("crates/x64-encoder/src/lib.rs", "pub const POLICY: &str = \"1.4.0\";"),
    ("crates/coro-runtime/src/lib.rs", "pub unsafe fn map() {}"),
    (DRIVER, "use x64_template_proof::{Verdict, prove};"),
    (PROOF, "pub mod realization;\nmod prove;\npub use prove::{Verdict, prove};"),
    (
        "crates/x64-template-proof/src/prove.rs",
        "use crate::realization::*;
         pub struct Verdict { sites: u32 }
         pub fn prove() -> Verdict { Verdict { sites: build().0.0 } }",
    ),
    (
        "crates/x64-template-proof/src/realization/mod.rs",
        "pub struct X64TailTemplateRealization(pub u32);
         pub struct VerifiedRealization(pub X64TailTemplateRealization);
         pub struct Atom;
         pub struct Holder(Vec<VerifiedRealization>);
         pub fn build() -> VerifiedRealization { VerifiedRealization(X64TailTemplateRealization(0)) }",
    ),
];

pub(crate) struct Sample {
    files: BTreeMap<String, String>,
    links: Vec<(&'static str, &'static str)>,
}

pub(crate) fn sample() -> Sample {
    let mut sample = Sample { files: BTreeMap::new(), links: Vec::new() };
    for (name, dependencies) in CRATES {
        sample = sample.package(&format!("crates/{name}"), dependencies);
    }
    FILES.iter().fold(sample, |sample, (file, text)| sample.add(file, text))
}

impl Sample {
    /// Appends lines to `file`, which need not exist.
    pub(crate) fn add(mut self, file: &str, text: &str) -> Self {
        self.files.entry(file.to_owned()).or_default().extend([text, "\n"]);
        self
    }

    pub(crate) fn replace(self, file: &str, text: &str) -> Self {
        self.remove(file).add(file, text)
    }

    /// Removes a file or a directory.
    pub(crate) fn remove(mut self, path: &str) -> Self {
        self.files.retain(|file, _| !Path::new(file).starts_with(path));
        self
    }

    pub(crate) fn link(mut self, link: &'static str, target: &'static str) -> Self {
        self.links.push((link, target));
        self
    }

    /// Adds an empty library in `dir`. Its manifest ends in its table of dependencies.
    pub(crate) fn package(self, dir: &str, dependencies: &[&str]) -> Self {
        let (name, manifest) = (dir.rsplit('/').next().unwrap(), format!("{dir}/Cargo.toml"));
        let up = "../".repeat(dir.split('/').count());
        let head = format!("[package]\nname = '{name}'\nversion = '0.1.0'\nedition = '2024'\n[dependencies]");
        let sample = self.add(&manifest, &head).add(&format!("{dir}/src/lib.rs"), "");
        dependencies
            .iter()
            .fold(sample, |it, to| it.add(&manifest, &format!("{to}.path = '{up}crates/{to}'")))
    }

    /// Appends lines to the manifest of the member `name`.
    pub(crate) fn manifest(self, name: &str, text: &str) -> Self {
        self.add(&format!("crates/{name}/Cargo.toml"), text)
    }

    fn audit(&self) -> xtask_audit::Report {
        let dir = tempfile::tempdir().unwrap();
        for (file, text) in &self.files {
            let path = dir.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        for (link, target) in &self.links {
            std::os::unix::fs::symlink(dir.path().join(target), dir.path().join(link)).unwrap();
        }
        xtask_audit::audit(dir.path()).unwrap()
    }

    #[track_caller]
    pub(crate) fn passes(&self) {
        let report = self.audit();
        assert!(report.violations().is_empty(), "\n{report}");
    }

    /// The marked lines break `rule`, and no other line does.
    #[track_caller]
    pub(crate) fn breaks(&self, rule: Rule) {
        let mut marked = Vec::new();
        for (file, text) in &self.files {
            let lines = (1..).zip(text.lines()).filter(|(_, line)| line.contains(MARK));
            marked.extend(lines.map(|(number, _)| (file.as_str(), number)));
        }
        assert!(!marked.is_empty());
        self.breaks_at(rule, &marked);
    }

    #[track_caller]
    pub(crate) fn breaks_at(&self, rule: Rule, places: &[(&str, usize)]) {
        let report = self.audit();
        let of_rule = report.violations().iter().filter(|it| it.rule == rule);
        let found: Vec<_> = of_rule.map(|it| (it.file.clone(), it.line)).collect();
        let mut expected: Vec<_> = places.iter().map(|&(file, line)| (PathBuf::from(file), line)).collect();
        expected.sort();
        assert_eq!(found, expected, "\n{report}");
    }
}
