//! The top level of a text: its version, sources, tables and function headers.

use cranelift_entity::{EntityRef, PrimaryMap};
use hashbrown::HashMap;

use super::cursor::{Cursor, Fault, Lines, Result};
use crate::{
    Func, FuncKind, FuncTable, FuncTableData, Function, Module, Place, Protocol, Scalar, Table, TableData,
    version,
};

/// What an `@name` stands for.
#[derive(Clone, Copy)]
pub(super) enum Global {
    Func(Func),
    Table(Table),
    FuncTable(FuncTable),
}

/// Every `@name`.
#[derive(Default)]
pub(super) struct Globals<'a>(HashMap<&'a str, Global>);

impl Globals<'_> {
    pub(super) fn get(&self, name: &str) -> Option<&Global> {
        self.0.get(name)
    }

    pub(super) fn func(&self, name: Cursor) -> Result<Func> {
        match self.get(name.text) {
            Some(&Global::Func(func)) => Ok(func),
            _ => Err(name.fault(format_args!("function {} is neither defined nor declared", name.text))),
        }
    }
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
    pub(super) version: u32,
    pub(super) globals: Globals<'a>,
    pub(super) funcs: PrimaryMap<Func, Extent<'a>>,
    /// What follows the name of each table of functions.
    func_tables: PrimaryMap<FuncTable, Cursor<'a>>,
}

pub(super) fn is_label(line: Cursor) -> bool {
    line.text.ends_with(':')
}

/// The module without its functions' bodies, and where those are.
pub(super) fn read(text: &str) -> Result<(Module, Outline<'_>)> {
    let (mut module, mut outline) = (Module::default(), Outline::default());
    let mut lines = Lines(Cursor::new(text));
    outline.version = version(lines.next().unwrap_or_default())?;
    let mut signatures = Vec::new();
    while let Some(mut line) = lines.next() {
        let whole = line;
        let (name, global) = match line.word().text {
            "source" => {
                source(&mut module, line)?;
                continue;
            }
            "table" => {
                let name = line.name('@')?;
                line.expect(":")?;
                if { line }.word().text == "func" {
                    outline.func_tables.push(line);
                    (
                        name,
                        Global::FuncTable(
                            module.func_tables.push(FuncTableData::new(&name.text[1..], Vec::new())),
                        ),
                    )
                } else {
                    (name, Global::Table(module.tables.push(table(&name.text[1..], line)?)))
                }
            }
            word => {
                let kind = FuncKind::from_name(word);
                let kind =
                    kind.ok_or_else(|| whole.expected("`fn`, `coro`, `extern`, `table` or `source`"))?;
                let name = line.name('@')?;
                signatures.push(line);
                let (body, close) = match kind {
                    FuncKind::Extern => (Lines(Cursor::default()), whole),
                    _ => body(&mut lines, name)?,
                };
                outline.funcs.push(Extent { header: whole, params: Vec::new(), body, close });
                (name, Global::Func(module.funcs.push(Function::new(&name.text[1..], kind, &[], &[]))))
            }
        };
        if outline.globals.0.insert(name.text, global).is_some() {
            return Err(name.fault(format_args!("{} is defined twice", name.text)));
        }
    }
    // Types and tables may name functions that come later.
    for ((id, extent), line) in outline.funcs.iter_mut().zip(signatures) {
        extent.params = header(&mut module, id, &outline.globals, line)?;
    }
    for (id, &line) in &outline.func_tables {
        module.func_tables[id].entries = entries(&outline.globals, line)?;
    }
    Ok((module, outline))
}

fn version(mut line: Cursor) -> Result<u32> {
    let whole = line;
    line.expect_word("xir").map_err(|_| whole.expected("the version line `xir 1` or `xir 2`"))?;
    let number = line.literal_text().map_err(|_| line.expected("a version"))?;
    let known = (1..=version::LATEST).find(|known| known.to_string() == number.text);
    let unknown = || {
        number.fault(format_args!("unknown XIR version {}: this release reads versions 1 and 2", number.text))
    };
    line.end().and(known.ok_or_else(unknown))
}

fn entries(globals: &Globals, mut line: Cursor) -> Result<Vec<Func>> {
    line.expect_word("func")?;
    line.expect("=")?;
    line.expect("[")?;
    if line.text.starts_with(']') {
        return Err(line.expected("a function, as a table has at least one"));
    }
    let entries = line.list("]", |line| globals.func(line.name('@')?))?;
    line.end().map(|()| entries)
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

/// Reads the signature of the function `id`, and gives its parameters' names.
fn header<'a>(
    module: &mut Module,
    id: Func,
    globals: &Globals,
    mut line: Cursor<'a>,
) -> Result<Vec<Cursor<'a>>> {
    let func = &mut module.funcs[id];
    let has_body = func.kind != FuncKind::Extern;
    let mut names = Vec::new();
    line.expect("(")?;
    func.params = line.list(")", |line| {
        if has_body {
            names.push(line.name('%')?);
            line.expect(":")?;
        }
        Ok(func.values.var(line.ty(&mut module.shapes, globals)?))
    })?;
    Protocol { yields: func.yields, takes: func.takes, results: func.results } = protocol(&mut line)?;
    if has_body {
        line.expect("{")?;
    }
    line.end().map(|()| names)
}

/// `yields S, … takes S, … -> S, …`, each part optional.
pub(super) fn protocol(line: &mut Cursor) -> Result<Protocol> {
    let mut part = |mark: &str| {
        let mut types = Vec::new();
        let mut more = if mark == "->" { line.eat(mark) } else { line.eat_word(mark) };
        while more {
            types.push(line.scalar()?);
            more = line.eat(",");
        }
        Ok(types)
    };
    Ok(Protocol { yields: part("yields")?, takes: part("takes")?, results: part("->")? })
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
            Place::Table(table) => return self.func_tables.get(table).copied(),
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
