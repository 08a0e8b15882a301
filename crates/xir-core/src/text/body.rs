//! A function's body: its blocks, and the names and types of its values.

use cranelift_entity::{EntityRef, SecondaryMap};
use hashbrown::HashMap;

use super::control::Named;
use super::cursor::{Cursor, Result};
use super::outline::{Extent, Global, Globals, Outline, is_label};
use crate::{Block, Function, Inst, Module, Op, Pos, Scalar, ShapeData, Token, Type, Value};

/// What is known of a named value.
#[derive(Clone, Copy, Default)]
enum Known<'a> {
    /// Only used so far, first here.
    Used(Cursor<'a>),
    /// Defined here by a `gep`, whose type follows from its base's.
    Part { name: Cursor<'a>, base: Value, index: Value },
    /// Defined, with its type.
    #[default]
    Typed,
}

pub(super) struct Body<'a, 'm> {
    pub(super) module: &'m mut Module,
    pub(super) func: Function,
    pub(super) globals: &'m Globals<'a>,
    tokens: &'m mut HashMap<&'a str, Token>,
    pub(super) labels: HashMap<&'a str, Block>,
    values: HashMap<&'a str, Value>,
    known: SecondaryMap<Value, Known<'a>>,
    /// Operands whose written type could not be checked when they were read.
    claims: Vec<(Cursor<'a>, Value, Type)>,
    resumes: HashMap<Token, Block>,
    pub(super) suspends: Vec<(Cursor<'a>, Block)>,
    /// Each `start` with its place. It is read once its slot's type is known.
    starts: Vec<(Cursor<'a>, Block, usize)>,
}

pub(super) fn read_all<'a>(module: &mut Module, outline: &Outline<'a>) -> Result<()> {
    let mut tokens = HashMap::new();
    for (id, extent) in &outline.funcs {
        let body = Body {
            func: module.funcs[id].clone(),
            module,
            globals: &outline.globals,
            tokens: &mut tokens,
            labels: HashMap::new(),
            values: HashMap::new(),
            known: SecondaryMap::new(),
            claims: Vec::new(),
            resumes: HashMap::new(),
            suspends: Vec::new(),
            starts: Vec::new(),
        };
        module.funcs[id] = body.read(extent)?;
    }
    Ok(())
}

impl<'a> Body<'a, '_> {
    fn read(mut self, extent: &Extent<'a>) -> Result<Function> {
        for (&name, &param) in extent.params.iter().zip(&self.func.params) {
            self.func.values.names.set(param, &name.text[1..]);
            if self.values.insert(name.text, param).is_some() {
                return Err(name.fault(format_args!("{} is defined twice", name.text)));
            }
        }
        for line in extent.body.clone().filter(|&line| is_label(line)) {
            self.label(line)?;
        }
        let (mut blocks, mut open) = (self.func.blocks.keys(), None);
        for line in extent.body.clone() {
            open = match open {
                None if is_label(line) => blocks.next(),
                None => {
                    return Err(
                        line.expected("a label, as a block starts with one and ends at its terminator")
                    );
                }
                Some(block) if is_label(line) => return Err(self.unterminated(block, line)),
                Some(block) => (!self.item(block, line)?).then_some(block),
            };
        }
        if let Some(block) = open {
            return Err(self.unterminated(block, extent.close));
        }
        self.link_suspends()?;
        self.settle_types()?;
        if !self.starts.is_empty() {
            for (line, block, at) in std::mem::take(&mut self.starts) {
                let (op, rest) = self.start(line)?;
                self.func.blocks[block].insts[at] = Inst::new(op, self.position(rest)?);
            }
            self.settle_types()?;
        }
        Ok(self.func)
    }

    fn unterminated(&self, block: Block, at: Cursor) -> super::cursor::Fault {
        at.fault(format_args!("block {} ends here without a terminator", self.func.show_block(block)))
    }

    fn label(&mut self, mut line: Cursor<'a>) -> Result<()> {
        let (name, block) = (line.bare_name("a label")?, self.func.add_block());
        self.func.labels.set(block, name.text);
        if self.labels.insert(name.text, block).is_some() {
            return Err(name.fault(format_args!("label {} is defined twice", name.text)));
        }
        if line.eat("(") {
            self.func.blocks[block].params = line.list(")", |line| {
                let name = line.name('%')?;
                line.expect(":")?;
                let ty = line.ty(&mut self.module.shapes, self.globals)?;
                if ty.scalar().is_none() {
                    return Err(
                        name.fault(format_args!("{}: a ref or buf is never passed to a block", name.text))
                    );
                }
                self.define(name, ty)
            })?;
        }
        line.expect(":").and_then(|()| line.end())
    }

    /// Adds a line to `block`, and says whether it was the terminator.
    fn item(&mut self, block: Block, mut line: Cursor<'a>) -> Result<bool> {
        let mut results = smallvec::SmallVec::<[Cursor; 2]>::new();
        while line.text.starts_with('%') {
            results.push(line.name('%')?);
            if !line.eat(",") {
                line.expect("=")?;
                break;
            }
        }
        let named = Named { names: &results, catches: line.eat_word("try") };
        let opcode = line.bare_name("an opcode")?;
        if named.catches && !["call", "step", "raise", "resume"].contains(&opcode.text) {
            return Err(opcode.expected("`call`, `step`, `raise` or `resume` after `try`"));
        }
        if opcode.text == "resume" {
            return self.resume(block, named, opcode, line).map(|()| false);
        }
        if opcode.text == "start" && results.is_empty() {
            let slot = self.variable(&mut { line })?;
            let insts = &mut self.func.blocks[block].insts;
            self.starts.push((line, block, insts.len()));
            insts.push(Op::start(slot, Vec::new()).into());
            return Ok(false);
        }
        if results.is_empty()
            && let Some(term) = self.term(block, opcode, &mut line)?
        {
            self.func.blocks[block].term = term;
            self.func.blocks[block].term_pos = self.position(line)?;
            return Ok(true);
        }
        let op = self.op(named, opcode, &mut line)?;
        if op.defs().len() != results.len() {
            return Err(opcode.fault(format_args!("`{}` gives no result", opcode.text)));
        }
        let inst = Inst::new(op, self.position(line)?);
        self.func.blocks[block].insts.push(inst);
        Ok(false)
    }

    fn resume(
        &mut self,
        block: Block,
        named: Named<'a, '_>,
        opcode: Cursor<'a>,
        mut line: Cursor<'a>,
    ) -> Result<()> {
        let token = self.token(line.bare_name("a token")?);
        let data = &mut self.func.blocks[block];
        if data.resume.replace(token).is_some() || !data.insts.is_empty() {
            return Err(opcode.fault("`resume` must come first in its block"));
        }
        self.resumes.insert(token, block);
        if named.names.is_empty() && !named.catches {
            return line.end();
        }
        let inst = Inst::new(self.receive(named, opcode)?, self.position(line)?);
        self.func.blocks[block].insts.push(inst);
        Ok(())
    }

    /// The optional `!SOURCE:LINE:COLUMN` that ends a line.
    fn position(&self, mut line: Cursor) -> Result<Option<Pos>> {
        if !line.eat("!") {
            return line.end().map(|()| None);
        }
        let before = line;
        let declared = |&source: &u16| usize::from(source) <= self.module.sources.len();
        let source =
            Some(line.number("a source's number")?).filter(declared).and_then(std::num::NonZeroU16::new);
        let source = source.ok_or_else(|| before.expected("the number of a declared source"))?;
        line.expect(":")?;
        let number = line.number("a line number")?;
        let column = if line.eat(":") { line.number("a column below 65536")? } else { 0 };
        line.end().map(|()| Some(Pos::new(source, number, column)))
    }

    pub(super) fn token(&mut self, name: Cursor<'a>) -> Token {
        *self.tokens.entry(name.text).or_insert_with(|| self.module.tokens.push(name.text.to_owned()))
    }

    pub(super) fn table(&self, line: &mut Cursor<'a>) -> Result<crate::Table> {
        let name = line.name('@')?;
        match self.globals.get(name.text) {
            Some(&Global::Table(table)) => Ok(table),
            _ => Err(name.fault(format_args!("table {} is not defined", name.text))),
        }
    }

    pub(super) fn mention(&mut self, name: Cursor<'a>) -> Value {
        *self.values.entry(name.text).or_insert_with(|| {
            let value = self.func.values.var(Scalar::I64);
            self.func.values.names.set(value, &name.text[1..]);
            self.known[value] = Known::Used(name);
            value
        })
    }

    pub(super) fn define(&mut self, name: Cursor<'a>, ty: impl Into<Type>) -> Result<Value> {
        let value = self.mention(name);
        if !matches!(std::mem::take(&mut self.known[value]), Known::Used(_)) {
            return Err(name.fault(format_args!("{} is defined twice", name.text)));
        }
        self.func.values.set_type(value, ty.into());
        Ok(value)
    }

    pub(super) fn define_part(&mut self, name: Cursor<'a>, base: Value, index: Value) -> Result<Op> {
        let dst = self.define(name, Scalar::I64)?;
        self.known[dst] = Known::Part { name, base, index };
        Ok(Op::Gep { dst, base, index })
    }

    /// A `%value` of any type.
    pub(super) fn variable(&mut self, line: &mut Cursor<'a>) -> Result<Value> {
        line.name('%').map(|name| self.mention(name))
    }

    /// A `%value` or literal of type `ty`.
    pub(super) fn operand(&mut self, line: &mut Cursor<'a>, ty: impl Into<Type>) -> Result<Value> {
        let ty = ty.into();
        if let Some(scalar) = ty.scalar().filter(|_| !line.text.starts_with('%')) {
            return Ok(self.func.values.literal(line.literal(scalar)?));
        }
        let name = line.name('%')?;
        let value = self.mention(name);
        if !matches!(self.known[value], Known::Typed) || self.func.values.ty(value) != ty {
            self.claims.push((name, value, ty));
        }
        Ok(value)
    }

    /// Operands between commas, one for each of `types`. `taker` is whose types they are.
    pub(super) fn operands(
        &mut self,
        line: &mut Cursor<'a>,
        types: &[Type],
        taker: Cursor,
    ) -> Result<Vec<Value>> {
        let mut values = Vec::with_capacity(types.len());
        let mut more = !line.text.is_empty() && !line.text.starts_with([')', '!']);
        while more && let Some(&ty) = types.get(values.len()) {
            values.push(self.operand(line, ty)?);
            more = line.eat(",");
        }
        if more || values.len() < types.len() {
            let (name, count, given) = (taker.text, types.len(), if more { "more" } else { "fewer" });
            return Err(
                taker.fault(format_args!("`{name}` takes {count} argument(s) here, but is given {given}"))
            );
        }
        Ok(values)
    }

    fn link_suspends(&mut self) -> Result<()> {
        for &(name, block) in &self.suspends {
            let term = &mut self.func.blocks[block].term;
            let missing = || name.fault(format_args!("token {} has no `resume` in this function", name.text));
            let resume = term.token().and_then(|token| self.resumes.get(&token));
            term.edges_mut()[0].to = *resume.ok_or_else(missing)?;
        }
        Ok(())
    }

    fn settle_types(&mut self) -> Result<()> {
        let mut waiting = Vec::new();
        let mut visited = vec![false; self.func.values.len()];
        for mut value in self.func.values.keys() {
            while let Known::Part { name, base, index } = self.known[value] {
                if std::mem::replace(&mut visited[value.index()], true) {
                    return Err(name.fault(format_args!("the type of {} depends on itself", name.text)));
                }
                waiting.push((name, value, base, index));
                value = base;
            }
            if let Known::Used(name) = self.known[value] {
                return Err(name.fault(format_args!("{} is never defined", name.text)));
            }
            while let Some((name, value, base, index)) = waiting.pop() {
                let ty = self.part_type(name, base, index)?;
                self.func.values.set_type(value, ty);
                self.known[value] = Known::Typed;
            }
        }
        let (values, shapes) = (&self.func.values, &self.module.shapes);
        self.claims.iter().find(|&&(_, value, ty)| values.ty(value) != ty).map_or(
            Ok(()),
            |&(name, value, ty)| {
                let (has, needs) = (shapes.show(values.ty(value)), shapes.show(ty));
                Err(name.fault(format_args!("{} has type {has}, but {needs} is needed here", name.text)))
            },
        )
    }

    fn part_type(&self, name: Cursor, base: Value, index: Value) -> Result<Type> {
        let (ty, shapes) = (self.func.values.ty(base), &self.module.shapes);
        let (whole, shown) = (shapes.show(ty), self.func.show(index));
        let part = match ty.pointee().map(|shape| (shape, shapes.data(shape))) {
            Some((_, ShapeData::Array(_, element))) => Ok(*element),
            Some((shape, ShapeData::Struct(_))) => match self.func.values.constant(index) {
                Some(number) => shapes
                    .part(shape, number.bits())
                    .map(|part| part.1)
                    .ok_or_else(|| format!("{whole} has no field {shown}")),
                None => Err(format!("a struct takes a literal field number, not {shown}")),
            },
            _ => Err(format!(
                "`gep` needs a ref to an array or struct, but {} has type {whole}",
                self.func.show(base)
            )),
        };
        part.map(Type::Ref).map_err(|message| name.fault(message))
    }
}
