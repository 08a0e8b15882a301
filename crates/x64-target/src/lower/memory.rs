//! Slots. A `ref` is an address that is only computed where it is used.

use xir_core::{Op, Scalar, Shape, ShapeData, TrapKind, Value, limits};

use super::emit::cmp;
use super::function::{Form, Lowering, Result, Unsupported, size};
use crate::Width::{W32, W64};
use crate::{Addr, AluOp, Bank, Base, Cond, Hook, Size, Word, abi};

/// Up to this many bytes are filled or copied in line, without calling the host.
const MAX_FILLED: u32 = 256;
pub(super) const MAX_COPIED: u32 = 64;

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
            Op::Arena { dst, offset } => return self.arena(offset, self.bytes(dst)?).map(Form::Ref),
            Op::Gep { base, index, .. } => return self.gep(base, index).map(Form::Ref),
            Op::RefCast { base, .. } => return self.addr(base).map(Form::Ref),
            Op::View { offset, base, .. } => return Ok(Form::Ref(self.addr(base)?.plus(offset))),
            Op::Load { dst, ptr } => return Ok(self.load(self.scalar(dst)?, self.addr(ptr)?)),
            Op::Store { ptr, value } => self.store(self.addr(ptr)?, value)?,
            Op::Assign { ptr, src } => self.assign(self.addr(ptr)?, self.addr(src)?, self.bytes(ptr)?),
            Op::Splat { ptr, byte } => {
                let byte = self.word(byte)?;
                self.splat(self.addr(ptr)?, byte, self.bytes(ptr)?);
            }
            _ => return self.buffer_op(op),
        }
        Ok(Form::Pending)
    }

    /// The checked address of `bytes` of the arena.
    fn arena(&mut self, offset: Value, bytes: u32) -> Result<Addr> {
        let start = Addr::new(Base::Word(self.out.arena), 0);
        let room = limits::ARENA_MIN_BYTES.checked_sub(bytes);
        let surely_fits = room.is_some_and(|room| self.upper_bound(offset) <= room.into());
        if let Some(offset) = self.literal(offset).filter(|_| surely_fits) {
            return Ok(start.plus(offset as u32));
        }
        let offset = self.word(offset)?;
        if !surely_fits {
            let len = self.out.load_env(abi::ENV_ARENA_LEN);
            if room.is_none() {
                let too_short = self.out.cmp_imm(Cond::B, W64, len, bytes.into());
                self.out.guard(too_short, TrapKind::Stack);
            }
            let last = self.out.alu_imm(AluOp::Add, W64, len, u64::from(bytes).wrapping_neg());
            self.out.guard(cmp(Cond::B, W64, last, offset), TrapKind::Stack);
        }
        Ok(Addr { index: Some((offset, Size::B1)), ..start })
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

    pub(super) fn load(&mut self, ty: Scalar, addr: Addr) -> Form {
        let word = self.out.load(ty.into(), size(ty), addr);
        self.loaded(ty, word)
    }

    /// A `bool` in memory is any byte.
    pub(super) fn loaded(&mut self, ty: Scalar, word: Word) -> Form {
        if ty != Scalar::Bool {
            return Form::Word(word);
        }
        let test = self.out.cmp_imm(Cond::Ne, W32, word, 0);
        self.tested(test)
    }

    /// A word whose low bytes are `value`. A store truncates by itself.
    pub(super) fn stored(&mut self, value: Value) -> Result<Word> {
        match self.sole_def(value) {
            Some(&Op::Cast { op: xir_core::CastOp::Trunc, a, .. }) => self.word(a),
            _ => self.word(value),
        }
    }

    pub(super) fn store(&mut self, addr: Addr, value: Value) -> Result<()> {
        let word = self.stored(value)?;
        self.out.store(size(self.scalar(value)?), addr, word);
        Ok(())
    }

    /// Traps unless `index < len`.
    pub(super) fn check(&mut self, index: Value, len: Word) -> Result<()> {
        if self.out.routine.imm(len).is_none_or(|len| self.upper_bound(index) >= len) {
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

    fn splat(&mut self, addr: Addr, byte: Word, bytes: u32) {
        const EACH_BYTE: u64 = u64::MAX / 0xff;
        if bytes > MAX_FILLED {
            let args = [self.out.lea(addr), byte, self.out.imm(bytes.into())];
            return self.hook(Hook::Fill, &args);
        }
        let pattern = match self.out.routine.imm(byte) {
            Some(byte) => self.out.imm(byte * EACH_BYTE),
            None => self.out.alu_imm(AluOp::Mul, W64, byte, EACH_BYTE),
        };
        pieces(bytes).for_each(|(at, size)| self.out.store(size, addr.plus(at), pattern));
    }

    pub(super) fn assign(&mut self, to: Addr, from: Addr, bytes: u32) {
        if bytes > MAX_COPIED {
            let args = [self.out.lea(to), self.out.lea(from), self.out.imm(bytes.into())];
            return self.hook(Hook::Copy, &args);
        }
        // All loads come first, since the places may overlap.
        let words: Vec<_> =
            pieces(bytes).map(|(at, size)| self.out.load(Bank::Int, size, from.plus(at))).collect();
        pieces(bytes).zip(words).for_each(|((at, size), word)| self.out.store(size, to.plus(at), word));
    }
}
