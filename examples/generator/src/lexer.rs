//! Words, and where they stand.

use crate::Error;

/// A fault in the source.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {message}")]
struct SourceError {
    line: u32,
    message: String,
}

/// The words that are left, last first, each with its line.
pub(crate) struct Words<'a> {
    rest: Vec<(&'a str, u32)>,
    line: u32,
}

impl<'a> Words<'a> {
    pub(crate) fn new(source: &'a str) -> Self {
        let mut rest = Vec::new();
        for (text, line) in source.trim_start_matches('\u{feff}').lines().zip(1..) {
            let mut text = text.split_once('#').map_or(text, |(code, _)| code).trim_start();
            while let Some(first) = text.chars().next() {
                let len = match text.find(|it: char| !it.is_alphanumeric() && it != '_') {
                    Some(0) if "=!<>".contains(first) && text[1..].starts_with('=') => 2,
                    Some(0) => first.len_utf8(),
                    end => end.unwrap_or(text.len()),
                };
                rest.push((&text[..len], line));
                text = text[len..].trim_start();
            }
        }
        rest.reverse();
        Self { rest, line: 1 }
    }

    /// The line of the last word taken.
    pub(crate) fn line(&self) -> u32 {
        self.line
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// The word after `skipped` others, which is empty past the end.
    pub(crate) fn peek(&self, skipped: usize) -> &'a str {
        self.rest.iter().rev().nth(skipped).map_or("", |word| word.0)
    }

    /// How many words the next block has, with its braces.
    fn block_len(&self) -> usize {
        let mut depth = 0;
        let closes = |(word, _): &(&str, u32)| {
            depth += i64::from(*word == "{") - i64::from(*word == "}");
            depth <= 0
        };
        self.rest.iter().rev().position(closes).map_or(self.rest.len(), |last| last + 1)
    }

    pub(crate) fn after_block(&self) -> &'a str {
        self.peek(self.block_len())
    }

    /// Takes the next block's words.
    pub(crate) fn block(&mut self) -> Self {
        Self { rest: self.rest.split_off(self.rest.len() - self.block_len()), line: self.line }
    }

    /// Within parentheses, takes what comes before an item or ends the list, and says whether an item follows.
    pub(crate) fn has_item(&mut self, is_first: bool) -> Result<bool, Error> {
        if self.eat(")") {
            return Ok(false);
        }
        if is_first { Ok(true) } else { self.expect(",").map(|()| true) }
    }

    /// Names in parentheses.
    pub(crate) fn names(&mut self) -> Result<Vec<&'a str>, Error> {
        let mut names = Vec::new();
        self.expect("(")?;
        while self.has_item(names.is_empty())? {
            names.push(self.name()?);
        }
        Ok(names)
    }

    /// Takes a word, which is empty at the end.
    pub(crate) fn take(&mut self) -> &'a str {
        let (word, line) = self.rest.pop().unwrap_or(("", self.line));
        self.line = line;
        word
    }

    /// Takes a word if `table` has it, and gives its meaning.
    pub(crate) fn choose<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        let (next, _) = self.rest.last()?;
        let &(_, meaning) = table.iter().find(|(word, _)| word == next)?;
        self.take();
        Some(meaning)
    }

    pub(crate) fn eat(&mut self, word: &str) -> bool {
        self.choose(&[(word, ())]).is_some()
    }

    pub(crate) fn expect(&mut self, word: &str) -> Result<(), Error> {
        if self.take() == word { Ok(()) } else { Err(self.error(format!("expected `{word}`"))) }
    }

    pub(crate) fn name(&mut self) -> Result<&'a str, Error> {
        let word = self.take();
        if word.starts_with(char::is_alphabetic) { Ok(word) } else { Err(self.error("expected a name")) }
    }

    pub(crate) fn error(&self, message: impl Into<String>) -> Error {
        SourceError { line: self.line, message: message.into() }.into()
    }
}
