//! Slots, buffers and tables. A `ref` is an address that is only computed where it is used.

use xir_core::{BinOp, Op, Scalar, Shape, ShapeData, Table, TrapKind, Value};

use super::emit::cmp;
use super::function::{Form, Lowering, Result, Unsupported, size};
use crate::Width::{W32, W64};
use crate::{Addr, AluOp, Bank, Base, Cond, Edge, Hook, Inst, Size, Term, Word};

/// Up to this many bytes are filled or copied in line, without calling the host.
const MOST_FILLED: u32 = 256;
const MOST_COPIED: u32 = 64;

/// The largest literal index that is folded into a displacement.
const MOST_FOLDED: u64 = 1 << 27;

/// A buffer or a table.
#[derive(Clone, Copy)]
struct Array {
    base: Base,
    len: Word,
    element: Scalar,
}

impl Addr {
    pub(super) fn plus(self, bytes: u32) -> Self {
        Self { disp: self.disp.wrapping_add(bytes as i32), ..self }
    }
}

/// Accesses that cover `bytes`, the last perhaps overlapping the one before it.
fn pieces(bytes: u32) -> impl Iterator<Item = (u32, Size)> {
    let step = 1 << bytes.ilog2().min(3);
    let size = Size::of(step).unwrap_or(Size::B1);
    (0..bytes).step_by(step as usize).map(move |at| (at.min(bytes - step), size))
}

impl Lowering<'_> {
    pub(super) fn memory(&mut self, op: &Op) -> Result<Form> {
        match *op {
            Op::Alloca { dst } => {
                let bytes = self.bytes(dst)?;
                let (slot, zero) = (self.out.local(bytes), self.out.imm(0));
                self.splat(slot, zero, bytes);
                return Ok(Form::Ref(slot));
            }
            Op::Gep { base, index, .. } => return self.gep(base, index).map(Form::Ref),
            Op::RefCast { base, .. } => return self.addr(base).map(Form::Ref),
            Op::View { offset, base, .. } => return Ok(Form::Ref(self.addr(base)?.plus(offset))),
            Op::Len { buf, .. } => return Ok(Form::Word(self.buffer(buf)?.len)),
            Op::Load { dst, ptr } => return Ok(self.load(self.scalar(dst)?, self.addr(ptr)?)),
            Op::Get { buf, index, .. } => return self.get(self.buffer(buf)?, index),
            Op::Lookup { table, index, .. } => {
                return self.table(table).and_then(|table| self.get(table, index));
            }
            Op::Peek { dst, buf, at, limit } => {
                let addr = self.window(buf, at, limit, dst)?;
                return Ok(self.load(self.scalar(dst)?, addr));
            }
            Op::Store { ptr, value } => self.store(self.addr(ptr)?, value)?,
            Op::Set { buf, index, value } => {
                self.element(self.buffer(buf)?, index).and_then(|addr| self.store(addr, value))?;
            }
            Op::Poke { buf, at, value, limit } => {
                self.window(buf, at, limit, value).and_then(|addr| self.store(addr, value))?;
            }
            Op::Assign { ptr, src } => self.assign(self.addr(ptr)?, self.addr(src)?, self.bytes(ptr)?),
            Op::Splat { ptr, byte } => {
                let byte = self.word(byte)?;
                self.splat(self.addr(ptr)?, byte, self.bytes(ptr)?);
            }
            Op::Blit { buf, at, src, from, count } => self.blit(buf, at, self.buffer(src)?, from, count)?,
            Op::Init { table, buf, at, from, count } => {
                self.table(table).and_then(|table| self.blit(buf, at, table, from, count))?;
            }
            Op::Fill { buf, at, value, count } => self.fill(self.buffer(buf)?, at, value, count)?,
            _ => return Err(Unsupported),
        }
        Ok(Form::Pending)
    }

    fn addr(&self, value: Value) -> Result<Addr> {
        if let Form::Ref(addr) = self.form(value) { Ok(addr) } else { Err(Unsupported) }
    }

    fn pointee(&self, value: Value) -> Result<Shape> {
        self.func.values.ty(value).pointee().ok_or(Unsupported)
    }

    fn bytes(&self, value: Value) -> Result<u32> {
        Ok(self.module.shapes.size(self.pointee(value)?))
    }

    fn buffer(&self, value: Value) -> Result<Array> {
        match (self.form(value), self.func.values.ty(value).element()) {
            (Form::Buf { ptr, len }, Some(element)) => Ok(Array { base: Base::Word(ptr), len, element }),
            _ => Err(Unsupported),
        }
    }

    fn table(&mut self, table: Table) -> Result<Array> {
        let (id, data) = (self.links.table_ids[table].ok_or(Unsupported)?, &self.module.tables[table]);
        Ok(Array { base: Base::Table(id), len: self.out.imm(data.count()), element: data.element })
    }

    pub(super) fn load(&mut self, ty: Scalar, addr: Addr) -> Form {
        let word = self.out.load(ty.into(), size(ty), addr);
        self.loaded(ty, word)
    }

    /// A `bool` in memory is any byte.
    fn loaded(&mut self, ty: Scalar, word: Word) -> Form {
        if ty != Scalar::Bool {
            return Form::Word(word);
        }
        let test = self.out.cmp_imm(Cond::Ne, W32, word, 0);
        self.tested(test)
    }

    fn store(&mut self, addr: Addr, value: Value) -> Result<()> {
        let stored = match self.def(value) {
            // The store truncates by itself.
            Some(&Op::Cast { op: xir_core::CastOp::Trunc, a, .. }) if self.sole_def(value).is_some() => a,
            _ => value,
        };
        let word = self.word(stored)?;
        self.out.store(size(self.scalar(value)?), addr, word);
        Ok(())
    }

    /// Traps unless `index < len`.
    fn check(&mut self, index: Value, len: Word) -> Result<()> {
        if self.out.routine.imm(len).is_none_or(|len| self.most(index) >= len) {
            let word = self.word(index)?;
            let outside = if self.literal(index).is_some() {
                cmp(Cond::Be, W64, len, word)
            } else {
                cmp(Cond::Ae, W64, word, len)
            };
            self.out.guard(outside, TrapKind::Bounds);
        }
        Ok(())
    }

    fn gep(&mut self, base: Value, index: Value) -> Result<Addr> {
        let (addr, whole, shapes) = (self.addr(base)?, self.pointee(base)?, &self.module.shapes);
        if let Some((offset, _)) = self.literal(index).and_then(|index| shapes.part(whole, index)) {
            return Ok(addr.plus(offset));
        }
        let &ShapeData::Array(len, element) = shapes.data(whole) else { return Err(Unsupported) };
        let len = self.out.imm(len.into());
        self.check(index, len)?;
        let (mut index, stride) = (self.word(index)?, shapes.size(element));
        let scale = Size::of(1 << stride.trailing_zeros().min(3)).ok_or(Unsupported)?;
        index = match u64::from(stride / scale.bytes()) {
            1 => index,
            factor if factor.is_power_of_two() => {
                self.out.alu_imm(AluOp::Shl, W64, index, factor.ilog2().into())
            }
            factor => self.out.alu_imm(AluOp::Mul, W64, index, factor),
        };
        let start = if addr.index.is_some() { Addr::new(Base::Word(self.out.lea(addr)), 0) } else { addr };
        Ok(Addr { index: Some((index, scale)), ..start })
    }

    /// The address of `array[index]`, which is not checked here.
    fn indexed(&mut self, array: Array, index: Value) -> Result<Addr> {
        let start = Addr::new(array.base, 0);
        Ok(match self.literal(index).filter(|&index| index < MOST_FOLDED) {
            Some(index) => start.plus(index as u32 * array.element.size()),
            None => Addr { index: Some((self.word(index)?, size(array.element))), ..start },
        })
    }

    fn element(&mut self, array: Array, index: Value) -> Result<Addr> {
        self.check(index, array.len)?;
        self.indexed(array, index)
    }

    fn get(&mut self, array: Array, index: Value) -> Result<Form> {
        let Array { base: Base::Word(base), len, element } = array else {
            return self.element(array, index).map(|addr| self.load(array.element, addr));
        };
        let (index, trap) = (self.word(index)?, self.out.trap(TrapKind::Bounds, 0));
        let word = self.out.define(element.into(), |dst| Inst::Get {
            size: size(element),
            dst,
            base,
            index,
            len,
            trap,
        });
        Ok(self.loaded(element, word))
    }

    fn end(&mut self, buf: Value, limit: Value) -> Result<Word> {
        let len = self.buffer(buf)?.len;
        if self.literal(limit) == Some(u64::MAX) {
            return Ok(len);
        }
        let limit = self.word(limit)?;
        Ok(self.out.select(cmp(Cond::B, W64, len, limit), len, limit))
    }

    /// Where a limit is defined, takes the lesser of it and the length once, for all its accesses.
    pub(super) fn clamp_limits(&mut self, defined: &[Value]) -> Result<()> {
        for &limit in if self.limits.is_empty() { &[] } else { defined } {
            if let Some(mut bufs) = self.limits.remove(&limit) {
                for (buf, end) in &mut bufs {
                    *end = Some(self.end(*buf, limit)?);
                }
                self.limits.insert(limit, bufs);
            }
        }
        Ok(())
    }

    /// The checked address of a `peek` or `poke` of `value`.
    fn window(&mut self, buf: Value, at: Value, limit: Value, value: Value) -> Result<Addr> {
        let clamped =
            self.limits.get(&limit).and_then(|bufs| bufs.iter().find(|(known, _)| *known == buf)?.1);
        let end = clamped.map_or_else(|| self.end(buf, limit), Ok)?;
        let (array, bytes) = (self.buffer(buf)?, self.scalar(value)?.size());
        if let Some(at) = self.literal(at).filter(|&at| at < MOST_FOLDED) {
            let short = self.out.cmp_imm(Cond::B, W64, end, at + u64::from(bytes));
            self.out.guard(short, TrapKind::Bounds);
            return Ok(Addr::new(array.base, at as i32));
        }
        let cannot_wrap = |value| self.most(value) < 1 << 63;
        let (start, offset) = match self.def(at) {
            Some(&Op::Binary { op: BinOp::Add, a, b, .. }) if cannot_wrap(a) => self
                .literal(b)
                .filter(|&offset| offset < MOST_FOLDED)
                .map_or((at, 0), |offset| (a, offset as u32)),
            _ => (at, 0),
        };
        let (may_wrap, start) = (!cannot_wrap(start), self.word(start)?);
        let first_only = offset == 0 && bytes == 1;
        if may_wrap || first_only {
            self.out.guard(cmp(Cond::Ae, W64, start, end), TrapKind::Bounds);
        }
        if !first_only {
            let past = self.out.alu_imm(AluOp::Add, W64, start, (offset + bytes).into());
            self.out.guard(cmp(Cond::A, W64, past, end), TrapKind::Bounds);
        }
        Ok(Addr { base: array.base, index: Some((start, Size::B1)), disp: offset as i32 })
    }

    fn splat(&mut self, addr: Addr, byte: Word, bytes: u32) {
        const EACH_BYTE: u64 = u64::MAX / 0xff;
        if bytes > MOST_FILLED {
            let args = [self.out.lea(addr), byte, self.out.imm(bytes.into())];
            return self.hook(Hook::Fill, &args);
        }
        let pattern = match self.out.routine.imm(byte) {
            Some(byte) => self.out.imm(byte * EACH_BYTE),
            None => self.out.alu_imm(AluOp::Mul, W64, byte, EACH_BYTE),
        };
        pieces(bytes).for_each(|(at, size)| self.out.store(size, addr.plus(at), pattern));
    }

    fn assign(&mut self, to: Addr, from: Addr, bytes: u32) {
        if bytes > MOST_COPIED {
            let args = [self.out.lea(to), self.out.lea(from), self.out.imm(bytes.into())];
            return self.hook(Hook::Copy, &args);
        }
        // All loads come first, since the places may overlap.
        let words: Vec<_> =
            pieces(bytes).map(|(at, size)| self.out.load(Bank::Int, size, from.plus(at))).collect();
        pieces(bytes).zip(words).for_each(|((at, size), word)| self.out.store(size, to.plus(at), word));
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
            .filter(|count| (1..=u64::from(MOST_COPIED / src.element.size())).contains(count));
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
