//! Bounds the counter of a loop that tests it at the top, so that it is known not to be negative.

use xir_analysis::bits::up_to;
use xir_core::entity::EntityRef;
use xir_core::{BinOp, CmpOp, Op, Term, Value};

use super::Simplifier;

/// How far from the end of a block the step is looked for, and how many blocks may repeat the loop.
const LOOKBACK: usize = 16;
const LATCHES: usize = 4;

impl Simplifier<'_> {
    /// Revises the bits of the current block's parameters, which so far cover only the ways into the cycle.
    pub(super) fn bound_parameters(&mut self) {
        let counter = self.counter();
        for &param in &self.func.blocks[self.block].params {
            let bits =
                counter.filter(|&(counter, _)| counter == param).map_or(u64::MAX, |(_, max)| up_to(max));
            self.infos[param.index()].bits = bits;
        }
    }

    /// The parameter that starts non-negative, and only steps up after it was found below a bound; and its upper bound.
    fn counter(&self) -> Option<(Value, u64)> {
        let header = &self.func.blocks[self.block];
        let (Term::Br(cond, edges), &Op::Compare { op, dst, a: counter, b: bound }) =
            (&header.term, &header.insts.last()?.op)
        else {
            return None;
        };
        let (body, excess) = match op {
            CmpOp::Slt | CmpOp::Ult => (edges[0].to, 0),
            CmpOp::Sle | CmpOp::Ule => (edges[0].to, 1),
            CmpOp::Sge | CmpOp::Uge => (edges[1].to, 0),
            CmpOp::Sgt | CmpOp::Ugt => (edges[1].to, 1),
            _ => return None,
        };
        let at = header.params.iter().position(|&param| param == counter)?;
        let rank = |block| self.cfg.rank(block);
        let latches =
            self.cfg.preds(self.block).iter().rev().take_while(|&&pred| rank(pred) >= rank(self.block));
        let ways_in = self.cfg.preds(body).iter().filter(|&&pred| !self.dominators.dominates(body, pred));
        if dst != *cond
            || body == self.block
            || ways_in.count() != 1
            || latches.clone().nth(LATCHES).is_some()
        {
            return None;
        }
        let mut step = 1;
        for &latch in latches {
            let block = self.dominators.dominates(body, latch).then(|| &self.func.blocks[latch])?;
            for edge in block.term.edges().iter().filter(|edge| edge.to == self.block) {
                step = step.max(block.insts.iter().rev().take(LOOKBACK).find_map(|inst| match inst.op {
                    Op::Binary { op: BinOp::Add, dst, a, b } if (dst, a) == (edge.args[at], counter) => {
                        self.constant(b)
                    }
                    _ => None,
                })?);
            }
        }
        let greatest = self.ty(counter).mask() >> 1;
        let is_signed = matches!(op, CmpOp::Slt | CmpOp::Sle | CmpOp::Sge | CmpOp::Sgt);
        // The bits of another parameter do not cover the later iterations yet.
        let bound = self.renames.get(bound);
        let bound = if header.params.contains(&bound) { u64::MAX } else { self.bits(bound) };
        let bound = bound & if is_signed { greatest } else { u64::MAX };
        let max = bound.checked_add(excess)?.checked_add(step - 1)?.max(self.bits(counter));
        (max <= greatest).then_some((counter, max))
    }
}
