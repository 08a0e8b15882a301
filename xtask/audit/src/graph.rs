//! Holds the dependencies to the table of crates, and keeps the encoder and the proof apart.

use cargo_metadata::{Dependency, DependencyKind};

use crate::rules::{self, CORE, DRIVER, ENCODER, Edges, PROOF};
use crate::workspace::{Local, Workspace};
use crate::{Report, Rule};

pub(crate) fn check(workspace: &Workspace, report: &mut Report) {
    for local in &workspace.packages {
        if !local.is_member && rules::edges(local.name()).is_some() {
            let message = format!("`{}` is a project crate's name, but this is no member", local.name());
            report.add(Rule::Graph, &local.manifest(), 1, message);
        }
        for dependency in local.dependencies() {
            let edge = Edge { workspace, from: local, to: dependency };
            if let Some(message) = edge.fault() {
                let text = report.read(&local.manifest()).unwrap_or_default();
                report.add(Rule::Graph, &local.manifest(), line_of(dependency, &text), message);
            }
        }
    }
    if let (Some(_), Some(driver), None) =
        (workspace.member(ENCODER), workspace.member(DRIVER), workspace.member(PROOF))
    {
        report.add(Rule::Graph, &driver.manifest(), 1, format!("there is an encoder, but no `{PROOF}`"));
    }
}

/// One declared dependency. Each of its rules returns what is wrong with it, if anything.
struct Edge<'a> {
    workspace: &'a Workspace,
    from: &'a Local,
    to: &'a Dependency,
}

impl Edge<'_> {
    fn fault(&self) -> Option<String> {
        let any_kind = self
            .encoder_reaches_proof()
            .or_else(|| self.must_stay_apart())
            .or_else(|| self.renames_proof())
            .or_else(|| self.pastes());
        any_kind.or_else(|| match self.to.kind {
            DependencyKind::Development => self.forbidden_for_tests(),
            _ => self.proof_reaches_bytes().or_else(|| self.outside_table()),
        })
    }

    /// A chain of dependencies that starts with this edge and ends in a `wanted` package.
    fn reaches(&self, wanted: impl Fn(&str) -> bool) -> Option<String> {
        let chain = self.workspace.chain(&self.to.name, None, wanted)?;
        Some(format!("{} -> {}", self.from.name(), chain.join(" -> ")))
    }

    fn encoder_reaches_proof(&self) -> Option<String> {
        let chain = self.from.is(ENCODER).then(|| self.reaches(|name| name == PROOF))??;
        Some(format!("the encoder reaches the proof: {chain}"))
    }

    fn must_stay_apart(&self) -> Option<String> {
        let mut rules = rules::APART.iter().filter(|(from, _)| self.from.name().starts_with(from));
        let chain = rules.find_map(|(_, to)| self.reaches(|name| name.starts_with(to)))?;
        Some(format!("vector code reaches what it must not know: {chain}"))
    }

    fn renames_proof(&self) -> Option<String> {
        (self.to.name == PROOF && self.to.rename.is_some()).then(|| format!("`{PROOF}` may not be renamed"))
    }

    /// Where the proof is in scope, a pasted name could spell its sealed module unseen.
    fn pastes(&self) -> Option<String> {
        let sees_proof = self.from.is(PROOF) || self.from.dependencies().any(|it| it.name == PROOF);
        let is_local_macro = |name: &str| {
            self.workspace.local(name).and_then(Local::library).is_some_and(|it| it.is_proc_macro())
        };
        let chain = sees_proof.then(|| {
            self.reaches(is_local_macro).or_else(|| self.reaches_from_local(rules::PASTING_LIBRARIES))
        })??;
        Some(format!("a macro that can make up names meets the proof: {chain}"))
    }

    /// Like `reaches`, but blind to what outside libraries use for themselves.
    fn reaches_from_local(&self, libraries: &[&str]) -> Option<String> {
        let listed = |dependency: &&Dependency| libraries.contains(&dependency.name.as_str());
        if listed(&self.to) {
            return self.reaches(|_| true);
        }
        self.workspace.packages.iter().find_map(|local| {
            let library = local.linked().find(listed)?;
            Some(format!("{} -> {}", self.reaches(|name| name == local.name())?, library.name))
        })
    }

    fn forbidden_for_tests(&self) -> Option<String> {
        let (from, to) = (self.from.name(), self.to.name.as_str());
        rules::FORBIDDEN_DEV_EDGES
            .contains(&(from, to))
            .then(|| format!("`{from}` may not use `{to}` in tests"))
    }

    fn proof_reaches_bytes(&self) -> Option<String> {
        if !self.from.is(PROOF) {
            return None;
        }
        let handles_code = |name: &str| {
            name == ENCODER || rules::MACHINE_CODE_LIBRARIES.iter().any(|start| name.starts_with(start))
        };
        if let Some(chain) =
            self.reaches(handles_code).or_else(|| self.reaches_from_local(rules::SYSTEM_LIBRARIES))
        {
            return Some(format!("the proof reaches an encoder, assembler or mapper: {chain}"));
        }
        let name = self.to.name.as_str();
        (!self.is_to_project() && !rules::PROOF_LIBRARIES.contains(&name))
            .then(|| format!("`{name}` is not among the proof's audited libraries"))
    }

    fn is_to_project(&self) -> bool {
        self.workspace.local(&self.to.name).is_some() || rules::edges(&self.to.name).is_some()
    }

    fn outside_table(&self) -> Option<String> {
        let (from, to) = (self.from.name(), self.to.name.as_str());
        match rules::edges(from) {
            Some(Edges::All) => None,
            Some(Edges::Only(allowed)) => (self.is_to_project() && to != CORE && !allowed.contains(&to))
                .then(|| format!("the table of crates does not let `{from}` depend on `{to}`")),
            None => {
                let links = |dependency: &Dependency, goal: &str| {
                    self.workspace.chain(&dependency.name, Some(DRIVER), |name| name == goal).is_some()
                };
                (links(self.to, PROOF) && self.from.linked().any(|other| links(other, ENCODER)))
                    .then(|| format!("`{from}` links the proof with the encoder; only `{DRIVER}` may"))
            }
        }
    }
}

/// The line of `manifest` that declares `dependency`. Cargo reports no positions.
fn line_of(dependency: &Dependency, manifest: &str) -> usize {
    let key = dependency.rename.as_ref().unwrap_or(&dependency.name);
    let table = match dependency.kind {
        DependencyKind::Development => "dev-dependencies",
        DependencyKind::Build => "build-dependencies",
        _ => "dependencies",
    };
    let has = |line: &str, word: &str| {
        let code = line.split('#').next().unwrap_or(line);
        code.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c)).any(|it| it == word)
    };
    let mut header = "";
    let in_table = manifest.lines().position(|line| {
        if line.trim_start().starts_with('[') {
            header = line;
        }
        (has(header, table) || has(line, table)) && has(line, key)
    });
    in_table.unwrap_or(0) + 1
}
