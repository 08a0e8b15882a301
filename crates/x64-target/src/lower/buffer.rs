//! Buffers and tables, and their bounds checks.

use xir_core::{Op, Scalar, Table, TrapKind, Value};

use super::bounds::{Limit, Question};
use super::emit::cmp;
use super::function::{Form, Lowering, Result, Unsupported, size};
use super::memory::MAX_COPIED;
use crate::Width::W64;
use crate::{Addr, AluOp, Bank, Base, Cond, Edge, Hook, Inst, Size, Term, Word};

/// The largest literal index that is folded into a displacement.
pub(super) const MAX_FOLDED: u64 = 1 << 27;

/// A buffer or a table.
#[derive(Clone, Copy)]
pub(super) struct Array {
    pub(super) base: Base,
    pub(super) len: Word,
    element: Scalar,
}

impl Lowering<'_> {
    pub(super) fn buffer_op(&mut self, op: &Op) -> Result<Form> {
        match *op {
            Op::Len { buf, .. } => return Ok(Form::Word(self.buffer(buf)?.len)),
            Op::Get { buf, index, .. } => return self.get(buf, index),
            Op::Lookup { table, index, .. } => {
                let table = self.table(table)?;
                self.check(index, table.len)?;
                return self.indexed(table, index).map(|addr| self.load(table.element, addr));
            }
            Op::Peek { dst, buf, at, limit } => return self.peek(dst, buf, at, limit),
            Op::Set { buf, index, value } => {
                let array = self.buffer(buf)?;
                if self.must_check(buf, index) {
                    self.check(index, array.len)?;
                }
                self.indexed(array, index).and_then(|addr| self.store(addr, value))?;
            }
            Op::Poke { buf, at, value, limit } => self.poke(buf, at, value, limit)?,
            Op::Blit { buf, at, src, from, count } => self.blit(buf, at, self.buffer(src)?, from, count)?,
            Op::Init { table, buf, at, from, count } => {
                self.table(table).and_then(|table| self.blit(buf, at, table, from, count))?;
            }
            Op::Fill { buf, at, value, count } => self.fill(self.buffer(buf)?, at, value, count)?,
            _ => return Err(Unsupported),
        }
        Ok(Form::Pending)
    }

    pub(super) fn buffer(&self, value: Value) -> Result<Array> {
        match (self.form(value), self.func.values.ty(value).element()) {
            (Form::Buf { ptr, len }, Some(element)) => Ok(Array { base: Base::Word(ptr), len, element }),
            _ => Err(Unsupported),
        }
    }

    fn table(&mut self, table: Table) -> Result<Array> {
        let (id, data) = (self.links.table_ids[table].ok_or(Unsupported)?, &self.module.tables[table]);
        Ok(Array { base: Base::Table(id), len: self.out.imm(data.count()), element: data.element })
    }

    /// The address of `array[index]`, which is not checked here.
    fn indexed(&mut self, array: Array, index: Value) -> Result<Addr> {
        let start = Addr::new(array.base, 0);
        Ok(match self.literal(index).filter(|&index| index < MAX_FOLDED) {
            Some(index) => start.plus(index as u32 * array.element.size()),
            None => Addr { index: Some((self.word(index)?, size(array.element))), ..start },
        })
    }

    /// Whether `buf[index]` has yet to be checked.
    fn must_check(&mut self, buf: Value, index: Value) -> bool {
        let (start, count) = self
            .literal(index)
            .and_then(|index| index.checked_add(1))
            .map_or((Some(index), 1), |count| (None, count));
        self.bounds.must_check(self.block, Question { buf, start, limit: Limit::NONE }, count)
    }

    fn get(&mut self, buf: Value, index: Value) -> Result<Form> {
        let array = self.buffer(buf)?;
        let (Base::Word(base), true) = (array.base, self.must_check(buf, index)) else {
            return self.indexed(array, index).map(|addr| self.load(array.element, addr));
        };
        let (index, trap) = (self.word(index)?, self.out.trap(TrapKind::Bounds, 0));
        let (size, len) = (size(array.element), array.len);
        let word =
            self.out.define(array.element.into(), |dst| Inst::Get { size, dst, base, index, len, trap });
        Ok(self.loaded(array.element, word))
    }

    /// The checked start of `count` elements from `at`.
    fn range(&mut self, array: Array, at: Value, count: Word) -> Result<Addr> {
        self.out.guard(cmp(Cond::B, W64, array.len, count), TrapKind::Bounds);
        let (room, start) = (self.out.alu(AluOp::Sub, W64, array.len, count), self.word(at)?);
        self.out.guard(cmp(Cond::B, W64, room, start), TrapKind::Bounds);
        self.indexed(array, at)
    }

    fn blit(&mut self, buf: Value, at: Value, src: Array, from: Value, count: Value) -> Result<()> {
        let few = self
            .literal(count)
            .filter(|count| (1..=u64::from(MAX_COPIED / src.element.size())).contains(count));
        let count = self.word(count)?;
        let (to, from) = (self.range(self.buffer(buf)?, at, count)?, self.range(src, from, count)?);
        if let Some(count) = few {
            self.assign(to, from, count as u32 * src.element.size());
            return Ok(());
        }
        let bytes = self.out.alu_imm(AluOp::Shl, W64, count, size(src.element) as u64);
        let args = [self.out.lea(to), self.out.lea(from), bytes];
        self.hook(Hook::Copy, &args);
        Ok(())
    }

    fn fill(&mut self, array: Array, at: Value, value: Value, count: Value) -> Result<()> {
        let (value, count, size) = (self.word(value)?, self.word(count)?, size(array.element));
        let start = self.range(array, at, count)?;
        let start = self.out.lea(start);
        if size == Size::B1 {
            self.hook(Hook::Fill, &[start, value, count]);
            return Ok(());
        }
        let (index, zero) = (self.out.var(Bank::Int), self.out.imm(0));
        let (body, done) = (self.out.block(vec![index]), self.out.block(Vec::new()));
        let repeat = |next| {
            Term::Branch(
                cmp(Cond::A, W64, count, next),
                [Edge { to: body, args: [next][..].into() }, done.into()],
            )
        };
        self.out.finish(repeat(zero));
        self.out.enter(body);
        self.out.store(size, Addr { base: Base::Word(start), index: Some((index, size)), disp: 0 }, value);
        let next = self.out.alu_imm(AluOp::Add, W64, index, 1);
        self.out.finish(repeat(next));
        self.out.enter(done);
        Ok(())
    }
}
