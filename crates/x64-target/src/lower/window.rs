//! `peek` and `poke`, and their bounds checks.

use xir_core::{BinOp, Op, Scalar, TrapKind, Value};

use super::bounds::Question;
use super::buffer::MAX_FOLDED;
use super::emit::cmp;
use super::ends::End;
use super::function::{Form, Lowering, Result, size};
use crate::Width::W64;
use crate::{Addr, AluOp, Bank, Base, Cond, Inst, Size, Window, Word};

/// The most bounds that are hoisted out of one loop. More would only be spilled.
const MAX_HOISTED: usize = 3;

/// `end - count`, as a signed number: the greatest index from which `count` bytes lie before `end`.
#[derive(Clone)]
pub(super) struct HoistedBound {
    end: Word,
    count: u64,
    word: Word,
}

enum Access {
    /// An address that has passed its check.
    Checked(Addr),
    /// One whose check is left to the instruction itself.
    Fused(Window),
}

impl Lowering<'_> {
    pub(super) fn peek(&mut self, dst: Value, buf: Value, at: Value, limit: Value) -> Result<Form> {
        let ty = self.scalar(dst)?;
        Ok(match self.access(buf, at, limit, ty)? {
            Access::Checked(addr) => self.load(ty, addr),
            Access::Fused(at) => {
                Form::Word(self.out.define(ty.into(), |dst| Inst::Peek { size: size(ty), dst, at }))
            }
        })
    }

    pub(super) fn poke(&mut self, buf: Value, at: Value, value: Value, limit: Value) -> Result<()> {
        let (ty, src) = (self.scalar(value)?, self.stored(value)?);
        match self.access(buf, at, limit, ty)? {
            Access::Checked(addr) => self.out.store(size(ty), addr, src),
            Access::Fused(at) => self.out.push(Inst::Poke { size: size(ty), at, src }),
        }
        Ok(())
    }

    fn access(&mut self, buf: Value, at: Value, limit: Value, ty: Scalar) -> Result<Access> {
        let small = |value| self.literal(value).filter(|&offset| offset < MAX_FOLDED);
        let cannot_wrap = |value| self.upper_bound(value) < 1 << 63;
        let (start, offset) = match (small(at), self.def(at)) {
            (Some(offset), _) => (None, offset),
            (_, Some(&Op::Binary { op: BinOp::Add, a, b, .. })) if cannot_wrap(a) => {
                small(b).map_or((Some(at), 0), |offset| (Some(a), offset))
            }
            _ => (Some(at), 0),
        };
        let (may_wrap, count) =
            (start.is_some_and(|start| !cannot_wrap(start)), offset + u64::from(ty.size()));
        let question = Question { buf, start, limit: self.limit(limit) };
        let (base, start) = (self.buffer(buf)?.base, start.map(|start| self.word(start)).transpose()?);
        let checked =
            Access::Checked(Addr { base, index: start.map(|start| (start, Size::B1)), disp: offset as i32 });
        if !self.bounds.must_check(self.block, question, count) {
            return Ok(checked);
        }
        let end = self.end(buf, question.limit)?;
        let (Base::Word(base), Some(start)) = (base, start) else {
            let outside = self.out.cmp_imm(Cond::B, W64, end.word, count);
            self.out.guard(outside, TrapKind::Bounds);
            return Ok(checked);
        };
        // No buffer is so long that a start within it could wrap.
        if may_wrap || count == 1 {
            self.out.guard(cmp(Cond::Ae, W64, start, end.word), TrapKind::Bounds);
        }
        if count == 1 {
            return Ok(checked);
        }
        if let Some(last) = self.hoisted_bound(end, count) {
            self.out.guard(cmp(Cond::G, W64, start, last), TrapKind::Bounds);
            return Ok(checked);
        }
        let trap = self.out.trap(TrapKind::Bounds, 0);
        Ok(Access::Fused(Window { base, start, disp: offset as u32, end: end.word, trap }))
    }

    /// In a tight loop, `end - count` from before it, which spares the check its addition.
    fn hoisted_bound(&mut self, end: End, count: u64) -> Option<Word> {
        let before = self.bounds.before_tight_loop(self.block, end.home)?;
        let known = &mut self.hoisted_bounds[before];
        if let Some(bound) = known.iter().find(|bound| (bound.end, bound.count) == (end.word, count)) {
            return Some(bound.word);
        }
        let label = self.last_labels[before].filter(|_| known.len() < MAX_HOISTED)?;
        let (dst, b) = (self.out.var(Bank::Int), self.out.imm(count.wrapping_neg()));
        self.out.routine.blocks[label].insts.push(Inst::Alu {
            op: AluOp::Add,
            width: W64,
            dst,
            a: end.word,
            b,
        });
        known.push(HoistedBound { end: end.word, count, word: dst });
        Some(dst)
    }
}
