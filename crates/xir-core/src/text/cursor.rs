//! Lines, and the words, types and literals within one.

use std::fmt::Display;
use std::ops::Range;

use super::outline::Globals;
use super::{Diagnostic, is_bare_name, is_name_byte};
use crate::{Const, Scalar, Shape, ShapeError, Shapes, Type, limits};

/// A message about a range of the whole text.
pub(super) struct Fault(Range<usize>, String);

pub(super) type Result<T> = std::result::Result<T, Fault>;

impl Fault {
    pub(super) fn locate(self, text: &str) -> Diagnostic {
        Diagnostic::new(text, self.0, self.1)
    }
}

/// A piece of the text that knows where it stands: a word, or what is left of a line.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor<'a> {
    pub(super) text: &'a str,
    start: usize,
}

/// The lines of a piece that hold an item, without comments and outer blanks.
#[derive(Clone)]
pub(super) struct Lines<'a>(pub(super) Cursor<'a>);

impl<'a> Iterator for Lines<'a> {
    type Item = Cursor<'a>;

    fn next(&mut self) -> Option<Cursor<'a>> {
        let is_break = |byte| byte == b'\n' || byte == b'\r';
        loop {
            self.0.take_while(is_break);
            if self.0.text.is_empty() {
                return None;
            }
            let mut quoted = false;
            let mut line = self.0.take_while(|byte| {
                quoted ^= byte == b'"';
                !is_break(byte) && (quoted || byte != b';')
            });
            self.0.take_while(|byte| !is_break(byte));
            line.text = line.text.trim_end_matches(is_blank);
            line.skip_blanks();
            if !line.text.is_empty() {
                return Some(line);
            }
        }
    }
}

fn is_blank(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

impl<'a> Cursor<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, start: 0 }
    }

    /// The part of this piece that comes before `later`.
    pub(super) fn until(mut self, later: Self) -> Self {
        self.take(later.start - self.start)
    }

    /// The first whole-word `word` in this piece, or all of it.
    pub(super) fn find(mut self, word: &str) -> Self {
        let joins =
            |at: usize| self.text.as_bytes().get(at).is_some_and(|&byte| is_name_byte(byte) || byte == b'%');
        let alone = |&(at, _): &(usize, &str)| !joins(at.wrapping_sub(1)) && !joins(at + word.len());
        let Some((at, _)) = self.text.match_indices(word).find(alone).filter(|_| !word.is_empty()) else {
            return self;
        };
        self.take(at);
        self.take(word.len())
    }

    pub(super) fn fault(self, message: impl Display) -> Fault {
        Fault(self.start..self.start + self.text.len(), message.to_string())
    }

    fn take(&mut self, len: usize) -> Self {
        let (text, rest) = self.text.split_at(len);
        let start = self.start;
        *self = Self { text: rest, start: start + len };
        Self { text, start }
    }

    #[inline]
    fn take_while(&mut self, mut keep: impl FnMut(u8) -> bool) -> Self {
        self.take(self.text.bytes().position(|byte| !keep(byte)).unwrap_or(self.text.len()))
    }

    #[inline]
    fn skip_blanks(&mut self) {
        self.take(self.text.len() - self.text.trim_start_matches(is_blank).len());
    }

    /// The next run of name characters, which may be empty.
    pub(super) fn word(&mut self) -> Self {
        let word = self.take_while(is_name_byte);
        self.skip_blanks();
        word
    }

    pub(super) fn expected(mut self, what: impl Display) -> Fault {
        let Some(first) = self.text.chars().next() else {
            return self.fault(format_args!("expected {what}, but the line ends"));
        };
        let word = self.text[first.len_utf8()..].bytes().take_while(|&byte| is_name_byte(byte)).count();
        let found = self.take(first.len_utf8() + word);
        found.fault(format_args!("expected {what}, found `{}`", found.text.escape_debug()))
    }

    #[inline]
    pub(super) fn eat(&mut self, mark: &str) -> bool {
        let found = self.text.starts_with(mark);
        if found {
            self.take(mark.len());
            self.skip_blanks();
        }
        found
    }

    /// Takes the next word if it is `word`.
    pub(super) fn eat_word(&mut self, word: &str) -> bool {
        ({ *self }).word().text == word && self.eat(word)
    }

    /// Goes on after the next `mark`.
    pub(super) fn skip_past(&mut self, mark: char) -> Result<()> {
        self.take(self.text.find(mark).unwrap_or(self.text.len()));
        self.expect(mark.encode_utf8(&mut [0; 4]))
    }

    pub(super) fn expect(&mut self, mark: &str) -> Result<()> {
        if self.eat(mark) { Ok(()) } else { Err(self.expected(format_args!("`{mark}`"))) }
    }

    pub(super) fn end(self) -> Result<()> {
        if self.text.is_empty() { Ok(()) } else { Err(self.expected("the end of the line")) }
    }

    /// The next word, as `read` understands it.
    pub(super) fn keyword<T>(&mut self, what: &str, read: impl Fn(&str) -> Option<T>) -> Result<T> {
        let before = *self;
        read(self.word().text).ok_or_else(|| before.expected(what))
    }

    pub(super) fn expect_word(&mut self, word: &str) -> Result<()> {
        let before = *self;
        if self.word().text == word { Ok(()) } else { Err(before.expected(format_args!("`{word}`"))) }
    }

    pub(super) fn bare_name(&mut self, what: &str) -> Result<Self> {
        let before = *self;
        Some(self.word()).filter(|word| is_bare_name(word.text)).ok_or_else(|| before.expected(what))
    }

    /// A name with its `%` or `@`.
    pub(super) fn name(&mut self, sigil: char) -> Result<Self> {
        let rest = self.text.strip_prefix(sigil).unwrap_or("");
        let len = rest.bytes().take_while(|&byte| is_name_byte(byte)).count();
        if len == 0 {
            return Err(self.expected(format_args!("a {sigil}name")));
        }
        let name = self.take(1 + len);
        self.skip_blanks();
        Ok(name)
    }

    /// The spelling of a literal.
    pub(super) fn literal_text(&mut self) -> Result<Self> {
        let nan = self.text.starts_with("nan:");
        let word = self.take_while(|byte| is_name_byte(byte) || b"+-".contains(&byte) || nan && byte == b':');
        self.skip_blanks();
        if word.text.is_empty() { Err(self.expected("a value or a literal")) } else { Ok(word) }
    }

    pub(super) fn literal(&mut self, ty: Scalar) -> Result<Const> {
        let word = self.literal_text()?;
        Const::parse(ty, word.text).map_err(|error| word.fault(error))
    }

    /// An unsigned number that is no operand.
    pub(super) fn number<T: TryFrom<u64>>(&mut self, what: &str) -> Result<T> {
        let before = *self;
        let number = self.literal(Scalar::I64).ok().filter(|_| !before.text.starts_with('-'));
        number.and_then(|number| T::try_from(number.bits()).ok()).ok_or_else(|| before.expected(what))
    }

    /// The bytes between quotes, where `\HH` stands for any byte.
    pub(super) fn string(&mut self) -> Result<Vec<u8>> {
        if !self.text.starts_with('"') {
            return Err(self.expected("a string"));
        }
        self.take(1);
        let mut bytes = Vec::new();
        loop {
            bytes.extend(self.take_while(|byte| byte != b'"' && byte != b'\\').text.bytes());
            if !self.text.starts_with('\\') {
                return self.expect("\"").map(|()| bytes);
            }
            let digits = self.text.get(1..3).filter(|digits| !digits.starts_with('+'));
            let byte = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok());
            bytes.push(byte.ok_or_else(|| self.expected("`\\` and two hexadecimal digits"))?);
            self.take(3);
        }
    }

    /// Items between commas, up to and including `close`.
    pub(super) fn list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.expected(format_args!("`,` or `{close}`")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub(super) fn scalar(&mut self) -> Result<Scalar> {
        self.keyword("a scalar type (bool, i8, i16, i32, i64, f32 or f64)", Scalar::from_name)
    }

    pub(super) fn ty(&mut self, shapes: &mut Shapes, globals: &Globals) -> Result<Type> {
        let mut after = *self;
        let word = after.word().text;
        if word != "ref" && word != "buf" {
            return self.scalar().map(Type::Scalar);
        }
        after.expect("<")?;
        let ty = if word == "ref" {
            Type::Ref(after.shape(shapes, globals, 0)?)
        } else {
            Type::Buf(after.scalar()?)
        };
        *self = after;
        self.expect(">").map(|()| ty)
    }

    /// A shape inside `depth` aggregates.
    pub(super) fn shape(&mut self, shapes: &mut Shapes, globals: &Globals, depth: u32) -> Result<Shape> {
        let before = *self;
        let shape = if depth > limits::TYPE_NESTING {
            Err(ShapeError::TooDeep)
        } else if self.eat("[") {
            let len = self.number("an array length")?;
            self.expect("x")?;
            let element = self.shape(shapes, globals, depth + 1)?;
            self.expect("]")?;
            shapes.array(len, element)
        } else if self.eat("{") {
            let fields = self.list("}", |line| line.shape(shapes, globals, depth + 1))?;
            shapes.record(fields)
        } else if self.eat_word("frame") {
            let name = self.expect("<").and_then(|()| self.name('@'))?;
            self.expect(">")?;
            Ok(shapes.frame(globals.func(name)?, &name.text[1..]))
        } else {
            Ok(self.scalar()?.into())
        };
        shape.map_err(|error| before.until(*self).fault(error))
    }
}
