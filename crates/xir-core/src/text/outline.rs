//! The top level of a text: its version, sources, tables and function headers.

use cranelift_entity::{EntityRef, PrimaryMap};
use hashbrown::HashMap;

use super::cursor::{Cursor, Fault, Lines, Result};
use crate::{Func, FuncKind, Function, Module, Place, Scalar, Table, TableData};

/// What an `@name` stands for.
#[derive(Clone, Copy)]
pub(super) enum Global {
    Func(Func),
    Table(Table),
}

/// Where a function stands in the text.
pub(super) struct Extent<'a> {
    header: Cursor<'a>,
    pub(super) params: Vec<Cursor<'a>>,
    pub(super) body: Lines<'a>,
    pub(super) close: Cursor<'a>,
}

#[derive(Default)]
pub(super) struct Outline<'a> {
    pub(super) globals: HashMap<&'a str, Global>,
    pub(super) funcs: PrimaryMap<Func, Extent<'a>>,
}

pub(super) fn is_label(line: Cursor) -> bool {
    line.text.ends_with(':')
}

/// The module without its functions' bodies, and where those are.
pub(super) fn read(text: &str) -> Result<(Module, Outline<'_>)> {
    let (mut module, mut outline) = (Module::default(), Outline::default());
    let mut lines = Lines(Cursor::new(text));
    version(lines.next().unwrap_or_default())?;
    while let Some(mut line) = lines.next() {
        let whole = line;
        let (name, global) = match line.word().text {
            "source" => {
                source(&mut module, line)?;
                continue;
            }
            "table" => {
                let name = line.name('@')?;
                (name, Global::Table(module.tables.push(table(&name.text[1..], line)?)))
            }
            word => {
                let kind = FuncKind::from_name(word);
                let kind =
                    kind.ok_or_else(|| whole.expected("`fn`, `coro`, `extern`, `table` or `source`"))?;
                let name = line.name('@')?;
                let mut func = Function::new(&name.text[1..], kind, &[], &[]);
                let params = header(&mut module, &mut func, line)?;
                let (body, close) = match kind {
                    FuncKind::Extern => (Lines(Cursor::default()), whole),
                    _ => body(&mut lines, name)?,
                };
                outline.funcs.push(Extent { header: whole, params, body, close });
                (name, Global::Func(module.funcs.push(func)))
            }
        };
        if outline.globals.insert(name.text, global).is_some() {
            return Err(name.fault(format_args!("{} is defined twice", name.text)));
        }
    }
    Ok((module, outline))
}

fn version(mut line: Cursor) -> Result<()> {
    let whole = line;
    line.expect_word("xir").map_err(|_| whole.expected("the version line `xir 1`"))?;
    let number = line.literal_text().map_err(|_| line.expected("a version"))?;
    if number.text != "1" {
        return Err(
            number.fault(format_args!("unknown XIR version {}: this release reads version 1", number.text))
        );
    }
    line.end()
}

fn source(module: &mut Module, mut line: Cursor) -> Result<()> {
    let (before, next) = (line, module.sources.len() + 1);
    if line.number::<usize>("the source's number")? != next {
        return Err(before.expected(format_args!("{next}, as sources are numbered in order")));
    }
    let name =
        String::from_utf8(line.string()?).map_err(|_| before.fault("a source's name must be UTF-8"))?;
    module.sources.push(name);
    line.end()
}

fn table(name: &str, mut line: Cursor) -> Result<TableData> {
    line.expect(":")?;
    let element = line.scalar()?;
    line.expect("=")?;
    let bytes = if element == Scalar::I8 && line.text.starts_with('"') {
        line.string()?
    } else {
        line.expect("[")?;
        let items = line.list("]", |line| line.literal(element))?;
        items
            .iter()
            .flat_map(|item| item.bits().to_le_bytes().into_iter().take(element.size() as usize))
            .collect()
    };
    line.end().map(|()| TableData::new(name, element, bytes))
}

/// Reads the signature into `func`, and gives its parameters' names.
fn header<'a>(module: &mut Module, func: &mut Function, mut line: Cursor<'a>) -> Result<Vec<Cursor<'a>>> {
    let has_body = func.kind != FuncKind::Extern;
    let mut names = Vec::new();
    line.expect("(")?;
    func.params = line.list(")", |line| {
        if has_body {
            names.push(line.name('%')?);
            line.expect(":")?;
        }
        Ok(func.values.var(line.ty(&mut module.shapes)?))
    })?;
    let mut more = line.eat("->");
    while more {
        func.results.push(line.scalar()?);
        more = line.eat(",");
    }
    if has_body {
        line.expect("{")?;
    }
    line.end().map(|()| names)
}

/// The lines up to the closing brace, and that brace.
fn body<'a>(lines: &mut Lines<'a>, name: Cursor) -> Result<(Lines<'a>, Cursor<'a>)> {
    let start = lines.0;
    let opens_another = |mut line: Cursor| FuncKind::from_name(line.word().text).is_some() && line.eat("@");
    match lines.find(|&line| line.text == "}" || opens_another(line)) {
        Some(close) if close.text == "}" => Ok((Lines(start.until(close)), close)),
        _ => Err(name.fault(format_args!("{} has no closing `}}` on a line of its own", name.text))),
    }
}

impl Outline<'_> {
    /// `message` about the word `subject` on the line of `place`.
    pub(super) fn point(&self, place: Place, subject: &str, message: &str) -> Fault {
        self.line(place).unwrap_or_default().find(subject).fault(message)
    }

    fn line(&self, place: Place) -> Option<Cursor<'_>> {
        let (func, block) = match place {
            Place::Module => return None,
            Place::Header(func) => return Some(self.funcs.get(func)?.header),
            Place::Label(func, block)
            | Place::Resume(func, block)
            | Place::Inst(func, block, _)
            | Place::Term(func, block) => (func, block),
        };
        let mut lines = self.funcs.get(func)?.body.clone();
        let label = lines.by_ref().filter(|&line| is_label(line)).nth(block.index());
        let mut items = lines.take_while(|&line| !is_label(line));
        match place {
            Place::Resume(..) => items.next(),
            Place::Inst(_, _, at) => items.filter(|&(mut line)| line.word().text != "resume").nth(at),
            Place::Term(..) => items.last(),
            _ => label,
        }
    }
}
