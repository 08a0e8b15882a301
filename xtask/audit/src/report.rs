//! What the audit found.

use std::fmt;
use std::path::{Path, PathBuf};

/// The rule that a violation breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// Code outside the proof crate consumes the realization.
    Authority,
    /// The proof crate exports more than its audited API.
    Api,
    /// A dependency is forbidden.
    Graph,
    /// Unsafe code stands outside the runtime.
    Unsafe,
    /// The encoder's policy is not the one in its ADR.
    Policy,
    /// The audit cannot tell what code would be compiled.
    Opaque,
}

/// One place where a rule is broken.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Violation {
    /// The file, relative to the workspace if it lies inside.
    pub file: PathBuf,
    /// The line, counted from 1.
    pub line: usize,
    /// The rule.
    pub rule: Rule,
    /// What is wrong there.
    pub message: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rule = format!("{:?}", self.rule).to_lowercase();
        write!(f, "{}:{}: {rule}: {}", self.file.display(), self.line, self.message)
    }
}

/// The outcome of an audit. It displays as one line per violation and a summary.
#[derive(Debug, Default)]
pub struct Report {
    root: PathBuf,
    violations: Vec<Violation>,
    packages: usize,
    files: usize,
}

impl Report {
    /// The violations by file and line, at most one of each rule on a line.
    pub fn violations(&self) -> &[Violation] {
        &self.violations
    }

    pub(crate) fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), ..Self::default() }
    }

    pub(crate) fn add(&mut self, rule: Rule, file: &Path, line: usize, message: impl Into<String>) {
        let file = file.strip_prefix(&self.root).unwrap_or(file).to_owned();
        self.violations.push(Violation { file, line, rule, message: message.into() });
    }

    /// The text of `file`. A file that cannot be read is a violation.
    pub(crate) fn read(&mut self, file: &Path) -> Option<String> {
        let text = std::fs::read_to_string(file);
        text.map_err(|error| self.add(Rule::Opaque, file, 1, format!("cannot read the file: {error}"))).ok()
    }

    pub(crate) fn finish(mut self, packages: usize, files: usize) -> Self {
        self.violations.sort();
        self.violations.dedup_by(|a, b| (&a.file, a.line, a.rule) == (&b.file, b.line, b.rule));
        Self { packages, files, ..self }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for violation in &self.violations {
            writeln!(f, "{violation}")?;
        }
        write!(f, "packages: {}, files: {}, violations: {}", self.packages, self.files, self.violations.len())
    }
}
