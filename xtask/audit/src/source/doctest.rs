//! Finds the code that rustdoc would compile in documentation.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// How the words start that mark a fenced block as Rust.
const RUST_TAGS: &[&str] = &[
    "rust",
    "ignore",
    "no_run",
    "should_panic",
    "compile_fail",
    "edition",
    "test_harness",
    "standalone",
    "{",
];

/// The documentation of one item: each line, with its number in the file.
#[derive(Default)]
pub(super) struct Docs(Vec<(usize, String)>);

#[derive(Default)]
pub(super) struct Test {
    pub(super) code: String,
    /// The number in the file of each line of `code`.
    pub(super) lines: Vec<usize>,
}

impl Docs {
    pub(super) fn of_file(text: &str) -> Self {
        Self((1..).zip(text.lines().map(str::to_owned)).collect())
    }

    /// Adds a doc comment that starts on line `first`, without the margin of stars that a block may have.
    pub(super) fn push(&mut self, first: usize, text: &str) {
        let mut later = text.lines().skip(1).map(str::trim).filter(|line| !line.is_empty());
        let has_stars = text.contains('\n') && later.all(|line| line.starts_with('*'));
        for (number, line) in (first..).zip(text.split('\n')) {
            let bare = line.trim_start().strip_prefix('*').filter(|_| has_stars);
            self.0.push((number, bare.unwrap_or(line).to_owned()));
        }
    }

    pub(super) fn tests(&self) -> Vec<Test> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let markdown = self.markdown();
        let mut tests = Vec::new();
        let mut open = None;
        for (event, range) in Parser::new_ext(&markdown, Options::ENABLE_FOOTNOTES).into_offset_iter() {
            match (event, &mut open) {
                (Event::Start(Tag::CodeBlock(kind)), _) => open = is_rust(&kind).then(Test::default),
                (Event::End(TagEnd::CodeBlock), _) => tests.extend(open.take()),
                (Event::Text(text), Some(test)) => {
                    let first = markdown[..range.start].matches('\n').count();
                    for (line, (number, _)) in text.lines().zip(&self.0[first..]) {
                        test.code.extend([line.trim_start().strip_prefix("# ").unwrap_or(line), "\n"]);
                        test.lines.push(*number);
                    }
                }
                _ => {}
            }
        }
        tests
    }

    /// The text without its common indentation.
    fn markdown(&self) -> String {
        let lines = || self.0.iter().map(|(_, line)| line.as_str());
        let indent = |line: &str| line.find(|c| c != ' ' && c != '\t');
        let margin = lines().filter_map(indent).min().unwrap_or(0);
        lines().flat_map(|line| [line.get(margin..).unwrap_or(""), "\n"]).collect()
    }
}

fn is_rust(kind: &CodeBlockKind<'_>) -> bool {
    let CodeBlockKind::Fenced(info) = kind else { return true };
    let mut words = info.split([',', ' ', '\t']).filter(|word| !word.is_empty()).peekable();
    words.peek().is_none() || words.any(|word| RUST_TAGS.iter().any(|tag| word.starts_with(tag)))
}
