//! Linear memory and globals, which are both bytes of the instance.
//!
//! A memory that cannot grow ends where the buffer does, so its accesses need no limit.

use wasmparser::Operator;
use xir_core::Scalar::{F32, F64, I8, I16, I32, I64};
use xir_core::build::{Operand, Val};
use xir_core::{BinOp, CastOp, CmpOp, Const, Scalar, TrapKind};

use super::body::{Body, Slot};
use crate::PAGE_BYTES;
use crate::error::Result;
use crate::layout::LIMIT;

/// The limit of an access that only the buffer's length bounds.
pub(super) const NO_LIMIT: i64 = -1;

/// A load or a store.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    stores: bool,
    offset: u64,
    /// The type in memory.
    stored: Scalar,
    /// How the value that is loaded, or is to be stored, is converted.
    cast: Option<(CastOp, Scalar)>,
}

/// The access that `op` is, if it is one.
#[inline]
pub(crate) fn access(op: &Operator<'_>) -> Option<Access> {
    use CastOp::{Sext, Trunc, Zext};
    use Operator::*;
    let (stores, memarg, stored, cast) = match op {
        I32Load { memarg } => (false, memarg, I32, None),
        I64Load { memarg } => (false, memarg, I64, None),
        F32Load { memarg } => (false, memarg, F32, None),
        F64Load { memarg } => (false, memarg, F64, None),
        I32Load8S { memarg } => (false, memarg, I8, Some((Sext, I32))),
        I32Load8U { memarg } => (false, memarg, I8, Some((Zext, I32))),
        I32Load16S { memarg } => (false, memarg, I16, Some((Sext, I32))),
        I32Load16U { memarg } => (false, memarg, I16, Some((Zext, I32))),
        I64Load8S { memarg } => (false, memarg, I8, Some((Sext, I64))),
        I64Load8U { memarg } => (false, memarg, I8, Some((Zext, I64))),
        I64Load16S { memarg } => (false, memarg, I16, Some((Sext, I64))),
        I64Load16U { memarg } => (false, memarg, I16, Some((Zext, I64))),
        I64Load32S { memarg } => (false, memarg, I32, Some((Sext, I64))),
        I64Load32U { memarg } => (false, memarg, I32, Some((Zext, I64))),
        I32Store { memarg } => (true, memarg, I32, None),
        I64Store { memarg } => (true, memarg, I64, None),
        F32Store { memarg } => (true, memarg, F32, None),
        F64Store { memarg } => (true, memarg, F64, None),
        I32Store8 { memarg } | I64Store8 { memarg } => (true, memarg, I8, Some((Trunc, I8))),
        I32Store16 { memarg } | I64Store16 { memarg } => (true, memarg, I16, Some((Trunc, I16))),
        I64Store32 { memarg } => (true, memarg, I32, Some((Trunc, I32))),
        _ => return None,
    };
    Some(Access { stores, offset: memarg.offset, stored, cast })
}

impl Body<'_> {
    fn instance(&self) -> Val {
        self.instance.expect("a function that uses the instance is given it")
    }

    fn limit(&self) -> Operand {
        self.limit.map_or(NO_LIMIT.into(), Operand::from)
    }

    pub(super) fn reload_limit(&mut self) -> Result {
        let Some(var) = self.limit else { return Ok(()) };
        let limit = self.b.peek(I64, self.instance(), LIMIT, NO_LIMIT)?;
        Ok(self.b.write(var, limit)?)
    }

    /// Pops an address, and gives its place in the instance.
    fn pop_address(&mut self, offset: u64) -> Result<Operand> {
        self.pop_wide(self.cx.layout.header + offset)
    }

    pub(super) fn access(&mut self, Access { stores, offset, stored, cast }: Access) -> Result {
        // Memory never shrinks, so a literal address within its first pages needs no limit, nor its reload after a call.
        let is_initial = matches!(self.stack[self.stack.len() - 1 - usize::from(stores)], Slot::Literal(address)
            if address.bits() + offset + u64::from(stored.size()) <= self.cx.memory().min * PAGE_BYTES);
        let (instance, limit) = (self.instance(), if is_initial { NO_LIMIT.into() } else { self.limit() });
        if stores {
            let mut value = self.pop()?;
            if let Some((op, to)) = cast {
                value = self.b.cast(op, value, to)?.into();
            }
            let at = self.pop_address(offset)?;
            return self.located(|b| b.poke(stored, instance, at, value, limit));
        }
        let at = self.pop_address(offset)?;
        let loaded = self.located(|b| b.peek(stored, instance, at, limit))?;
        let value = cast.map_or(Ok(loaded), |(op, to)| self.b.cast(op, loaded, to))?;
        self.push(value);
        Ok(())
    }

    pub(super) fn global_get(&mut self, index: u32) -> Result {
        let global = &self.cx.wasm.globals[index as usize];
        match (self.cx.layout.globals[index as usize], global.init.value()) {
            (Some(slot), _) => self.push_words(self.cx.wasm.types.scalars(global.ty), slot)?,
            (None, Some(value)) => self.stack.push(Slot::Literal(value)),
            (None, None) => self.ref_null(),
        }
        Ok(())
    }

    pub(super) fn global_set(&mut self, index: u32) -> Result {
        let slot = self.cx.layout.globals[index as usize].expect("a mutable global has a slot");
        self.pop_words(self.cx.wasm.types.scalars(self.cx.wasm.globals[index as usize].ty), slot)
    }

    /// Pops values of these `types` into the transfer area.
    pub(super) fn transfer(&mut self, types: &[Scalar]) -> Result {
        self.pop_words(types, self.cx.layout.transfer)
    }

    /// Pushes values of these `types` from the transfer area.
    pub(super) fn push_transferred(&mut self, types: &[Scalar]) -> Result {
        self.push_words(types, self.cx.layout.transfer)
    }

    /// Pushes values from the words of the header that begin at `start`.
    fn push_words(&mut self, types: &[Scalar], start: u64) -> Result {
        for (&ty, at) in types.iter().zip((start..).step_by(8)) {
            let value = self.b.peek(ty, self.instance(), at, NO_LIMIT)?;
            self.push(value);
        }
        Ok(())
    }

    fn pop_words(&mut self, types: &[Scalar], start: u64) -> Result {
        for ((value, &ty), at) in self.take(types.len())?.into_iter().zip(types).zip((start..).step_by(8)) {
            self.b.poke(ty, self.instance(), at, value, NO_LIMIT)?;
        }
        Ok(())
    }

    /// The size of memory.
    pub(super) fn pages(&mut self) -> Result<Slot> {
        let Some(limit) = self.limit else { return Ok(Slot::Literal(Const::new(I32, self.cx.memory().min))) };
        let bytes = self.b.binary(BinOp::Sub, limit, self.cx.layout.header)?;
        let pages = self.b.binary(BinOp::Lshr, bytes, PAGE_BYTES.ilog2())?;
        Ok(Slot::Value(self.b.cast(CastOp::Trunc, pages, I32)?))
    }

    /// The new pages are already in the buffer, and zero, so only the limit moves.
    pub(super) fn memory_grow(&mut self) -> Result {
        let (instance, limit, more) = (self.instance(), self.limit(), self.pop_wide(0)?);
        let old = self.pages().and_then(|pages| self.operand(pages))?;
        let bytes = self.b.binary(BinOp::Shl, more, PAGE_BYTES.ilog2())?;
        let wanted = self.b.binary(BinOp::Add, bytes, limit)?;
        let reserved = self.b.len(instance)?;
        let most = self.b.binary(BinOp::Umin, reserved, self.cx.end_of(self.cx.memory().max_pages()))?;
        let fits = self.b.compare(CmpOp::Ule, wanted, most)?;
        let new = self.b.select(fits, wanted, limit)?;
        self.b.poke(I64, instance, LIMIT, new, NO_LIMIT)?;
        let result = self.b.select(fits, old, -1)?;
        self.push(result);
        self.reload_limit()
    }

    /// Traps unless `count` bytes from `at` end within `end`.
    fn check_range(&mut self, at: Operand, count: Operand, end: Operand) -> Result {
        let past = self.b.binary(BinOp::Add, at, count)?;
        let fits = self.b.compare(CmpOp::Ule, past, end)?;
        self.require(fits, |b| b.trap(TrapKind::Bounds, 0))
    }

    /// Pops the address of `count` bytes. A bulk instruction knows the buffer's end, but not the limit.
    fn pop_range(&mut self, count: Operand) -> Result<Operand> {
        let at = self.pop_address(0)?;
        self.limit.map_or(Ok(()), |limit| self.check_range(at, count, limit.into())).map(|()| at)
    }

    pub(super) fn memory_copy(&mut self) -> Result {
        let (instance, count) = (self.instance(), self.pop_wide(0)?);
        let (from, at) = (self.pop_range(count)?, self.pop_range(count)?);
        self.located(|b| b.blit(instance, at, instance, from, count))
    }

    pub(super) fn memory_fill(&mut self) -> Result {
        let (instance, count, value) = (self.instance(), self.pop_wide(0)?, self.pop()?);
        let (byte, at) = (self.b.cast(CastOp::Trunc, value, I8)?, self.pop_range(count)?);
        self.located(|b| b.fill(instance, at, byte, count))
    }

    pub(super) fn memory_init(&mut self, segment: u32) -> Result {
        let (cx, instance, segment) = (self.cx, self.instance(), segment as usize);
        let (count, from) = (self.pop_wide(0)?, self.pop_wide(0)?);
        let at = self.pop_range(count)?;
        let mut size = Operand::from(0);
        if let Some(flag) = cx.layout.dropped[segment] {
            let dropped = self.b.peek(I8, instance, flag, NO_LIMIT)?;
            let kept = self.b.compare(CmpOp::Eq, dropped, 0)?;
            size = self.b.select(kept, cx.wasm.data[segment].bytes.len() as u64, 0)?.into();
        }
        self.check_range(from, count, size)?;
        self.located(|b| b.init(instance, at, cx.data[segment], from, count))
    }

    pub(super) fn data_drop(&mut self, segment: u32) -> Result {
        let Some(flag) = self.cx.layout.dropped[segment as usize] else { return Ok(()) };
        Ok(self.b.poke(I8, self.instance(), flag, 1, NO_LIMIT)?)
    }
}
