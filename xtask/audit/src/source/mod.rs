//! Scans all Rust code, token by token, for the realization and for `unsafe`.
//!
//! Tokens include macro bodies and code behind a `cfg`, and exclude comments and strings. Doc tests and
//! included files are scanned as code of the package that compiles them.

mod doctest;
mod place;
mod words;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};

use crate::rules::{PROOF, RUNTIME, VULKAN};
use crate::syntax::{self, is_punct, is_word};
use crate::workspace::{Local, Workspace};
use crate::{Report, Rule};
use doctest::Docs;
use place::Place;

pub(crate) fn check(workspace: &Workspace, report: &mut Report) {
    let mut pending: Vec<_> = workspace.sources.iter().cloned().collect();
    let mut seen = BTreeSet::new();
    while let Some(file) = pending.pop() {
        if seen.insert(file.clone())
            && let Some(text) = report.read(&file)
        {
            let owner = &Owner::of(&file, workspace);
            Scan { workspace, owner, file: &file, lines: None, pending: &mut pending, report }.file(&text);
        }
    }
}

/// What the package that compiles a file may do, and what it can see.
struct Owner<'a> {
    package: Option<&'a Local>,
    is_proof: bool,
    is_runtime: bool,
    /// Whether the proof crate is among its dependencies, at any depth.
    reaches_proof: bool,
    /// The names under which the proof crate could be in scope.
    proof_names: Vec<String>,
}

impl<'a> Owner<'a> {
    fn of(file: &Path, workspace: &'a Workspace) -> Self {
        let package = workspace.owner(file);
        let dependencies = || package.into_iter().flat_map(Local::dependencies);
        let library = workspace.member(PROOF).and_then(Local::library).map(|it| it.name.as_str());
        let renames = dependencies().filter(|it| it.name == PROOF).filter_map(|it| it.rename.as_deref());
        Self {
            package,
            is_proof: package.is_some_and(|it| it.is(PROOF)),
            is_runtime: package.is_some_and(|it| it.is(RUNTIME) || it.is(VULKAN)),
            reaches_proof: dependencies().any(|it| workspace.chain(&it.name, None, |n| n == PROOF).is_some()),
            proof_names: renames.chain(library).chain([PROOF]).map(|it| it.replace('-', "_")).collect(),
        }
    }
}

/// The scan of one file, or of one doc test in it.
struct Scan<'a> {
    workspace: &'a Workspace,
    owner: &'a Owner<'a>,
    file: &'a Path,
    /// For a doc test, the line of the file on which each of its lines stands.
    lines: Option<&'a [usize]>,
    /// Files still to scan.
    pending: &'a mut Vec<PathBuf>,
    report: &'a mut Report,
}

impl Scan<'_> {
    fn file(&mut self, text: &str) {
        // The compiler drops a shebang line, where the lexer could see a comment open.
        let text = text.trim_start_matches('\u{feff}');
        if text.starts_with("#!") && !text.starts_with("#![") {
            self.report.add(Rule::Opaque, self.file, 1, "a shebang line is not audited");
        }
        match text.parse() {
            Ok(tokens) => self.tokens(tokens, Place::FILE),
            Err(error) => self.refuse(Rule::Opaque, error.span(), "this is not made of Rust tokens"),
        }
    }

    fn line(&self, span: Span) -> usize {
        let line = syntax::line(span);
        self.lines.and_then(|lines| lines.get(line - 1).copied()).unwrap_or(line)
    }

    fn refuse(&mut self, rule: Rule, span: Span, message: impl Into<String>) {
        self.report.add(rule, self.file, self.line(span), message);
    }

    fn tokens(&mut self, tokens: TokenStream, outer: Place) {
        let tokens = syntax::list(tokens);
        let mut place = outer;
        let mut docs = Docs::default();
        for (index, token) in tokens.iter().enumerate() {
            let (before, after) = (&tokens[..index], &tokens[index + 1..]);
            match token {
                TokenTree::Group(group) => {
                    if group.delimiter() == Delimiter::Bracket && opens_attribute(before) {
                        for attribute in syntax::attributes(&syntax::list(group.stream())) {
                            self.attribute(&attribute, &mut place, &mut docs);
                        }
                        self.tokens(group.stream(), place.inside(before));
                        if ends_inner_attributes(before, after) {
                            self.doc_tests(self.file, &std::mem::take(&mut docs));
                        }
                    } else {
                        self.tokens(group.stream(), place.inside(before));
                        place.exported = outer.exported;
                    }
                }
                TokenTree::Ident(ident) => {
                    self.doc_tests(self.file, &std::mem::take(&mut docs));
                    // `use<'a>` lists captured lifetimes.
                    place.in_use |= ident == "use" && !after.first().is_some_and(|it| is_punct(it, '<'));
                    self.word(ident, before, after, place);
                }
                _ if is_punct(token, ';') => place.in_use = outer.in_use,
                _ => {}
            }
        }
        self.doc_tests(self.file, &docs);
    }

    fn attribute(&mut self, attribute: &[TokenTree], place: &mut Place, docs: &mut Docs) {
        let Some(head) = attribute.first() else { return };
        let value = attribute.get(1).filter(|it| is_punct(it, '=')).map(|_| &attribute[2..]);
        match (syntax::word(head).as_deref(), value) {
            (Some("path"), Some(value)) => self.load(head.span(), value, place.at_top),
            (Some("doc"), Some(value)) => self.doc(head.span(), value, docs),
            (Some("macro_export"), _) => place.exported = true,
            // Before edition 2024 these need no `unsafe(...)` around them.
            (Some("no_mangle" | "export_name" | "link_section"), _) => self.unsafe_code(head.span(), *place),
            _ => {}
        }
    }

    /// Follows a `#[path]` or an `include!`. Its path must be known to be relative to this file.
    fn load(&mut self, span: Span, path: &[TokenTree], is_relative_to_file: bool) {
        let Some(path) = syntax::string(path).filter(|_| is_relative_to_file && self.lines.is_none()) else {
            let message = "cannot tell which file is loaded: use a literal path, outside macros and modules";
            return self.refuse(Rule::Opaque, span, message);
        };
        match self.workspace.own_file(self.owner.package, &self.file.with_file_name(&path)) {
            Some(file) => self.pending.push(file),
            None => self.refuse(Rule::Opaque, span, format!("{path:?} is not a source file of this package")),
        }
    }

    fn doc(&mut self, span: Span, value: &[TokenTree], docs: &mut Docs) {
        if let Some(text) = syntax::string(value) {
            docs.push(self.line(span), &text);
        } else if let [name, _, TokenTree::Group(argument)] = value
            && is_word(name, "include_str")
            && let Some(path) = syntax::string(&syntax::list(argument.stream()))
            && let Ok(file) = self.file.with_file_name(path).canonicalize()
        {
            let text = self.report.read(&file).unwrap_or_default();
            self.doc_tests(&file, &Docs::of_file(&text));
        } else if self.owner.reaches_proof && !self.owner.is_proof {
            self.refuse(Rule::Opaque, span, "computed documentation could hold a doc test");
        }
    }

    fn doc_tests(&mut self, file: &Path, docs: &Docs) {
        for test in docs.tests() {
            // What does not lex does not compile.
            let Ok(tokens) = test.code.parse() else { continue };
            let Self { workspace, owner, .. } = *self;
            Scan {
                workspace,
                owner,
                file,
                lines: Some(&test.lines),
                pending: self.pending,
                report: self.report,
            }
            .tokens(tokens, Place::FILE);
        }
    }
}

fn opens_attribute(before: &[TokenTree]) -> bool {
    matches!(before, [.., hash] if is_punct(hash, '#'))
        || matches!(before, [.., hash, bang] if is_punct(hash, '#') && is_punct(bang, '!'))
}

/// Whether the attribute between `before` and `after` is the last `#![...]` of a run.
fn ends_inner_attributes(before: &[TokenTree], after: &[TokenTree]) -> bool {
    let is_bang = |token: Option<&TokenTree>| token.is_some_and(|it| is_punct(it, '!'));
    is_bang(before.last()) && !is_bang(after.get(1))
}
