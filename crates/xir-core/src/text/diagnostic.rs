//! A fault in text, with its place.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use super::outline;
use crate::Place;

/// A message about a span of one line of text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    message: String,
    line: usize,
    source: String,
    span: Range<usize>,
}

impl Diagnostic {
    pub(crate) fn new(text: &str, span: Range<usize>, message: String) -> Self {
        let (before, after) = text.split_at(span.start);
        let line = 1 + before.matches(['\n', '\r']).count() - before.matches("\r\n").count();
        let head = before.rsplit(['\n', '\r']).next().unwrap_or("").trim_start_matches('\u{feff}');
        let tail = after.split(['\n', '\r']).next().unwrap_or("");
        let span = head.len()..head.len() + span.len().min(tail.len());
        Self { message, line, source: [head, tail].concat(), span }
    }

    /// `message` about the word `subject` at `place` in the module read from `input`, so that a later
    /// stage can point into the text. There is none if `input` is a capture.
    pub fn at(input: &[u8], place: Place, subject: &str, message: &str) -> Option<Self> {
        let text = crate::read::decode(input).ok()?;
        Some(outline::read(&text).ok()?.1.point(place, subject, message).locate(&text))
    }

    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The line, from 1.
    pub fn line(&self) -> usize {
        self.line
    }

    /// The column in characters, from 1.
    pub fn column(&self) -> usize {
        self.source[..self.span.start].chars().count() + 1
    }

    /// The message, `PATH:LINE:COLUMN`, and the source line with the span marked.
    pub fn render(&self, path: &str) -> String {
        let mark = AnnotationKind::Primary.span(self.span.clone());
        let snippet =
            Snippet::source(format!("{}\n", self.source)).path(path).line_start(self.line).annotation(mark);
        Renderer::plain().render(&[Level::ERROR.primary_title(&self.message).element(snippet)])
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.line, self.column(), self.message)
    }
}

impl std::error::Error for Diagnostic {}
