//! Upper bounds on unsigned integers, by which bounds checks and truncations are left out.

use xir_core::cfg::Cfg;
use xir_core::{BinOp, Block, CastOp, CmpOp, Op, Scalar, Term, Value};

use super::function::Lowering;

/// How many instructions back a bound is looked for.
const DEPTH: u32 = 4;

/// The most edges into a block whose parameters are bounded.
const MAX_EDGES: usize = 4;

impl Lowering<'_> {
    /// An upper bound on `value`, from the few instructions nearest to it.
    pub(super) fn upper_bound(&self, value: Value) -> u64 {
        self.bound_within(value, DEPTH)
    }

    fn bound_within(&self, value: Value, depth: u32) -> u64 {
        let any = self.func.values.scalar(value).map_or(u64::MAX, Scalar::mask);
        let of = |value| self.bound_within(value, depth - 1);
        match self.def(value).filter(|_| depth > 0) {
            Some(&Op::Cast { op: CastOp::Zext, a, .. }) => of(a),
            Some(&Op::Cast { op: CastOp::Sext, a, .. }) => {
                let positive = self.func.values.scalar(a).map_or(0, Scalar::mask) >> 1;
                Some(of(a)).filter(|&max| max <= positive).unwrap_or(any)
            }
            Some(&Op::Select { a, b, .. }) => of(a).max(of(b)),
            Some(&Op::Binary { op, a, b, .. }) => {
                let count = |count: u64| count % u64::from(any.count_ones());
                match (op, self.literal(b)) {
                    (BinOp::And | BinOp::Umin, _) => of(a).min(of(b)),
                    (BinOp::Urem, _) => of(b).saturating_sub(1),
                    (BinOp::Lshr, Some(bits)) => of(a) >> count(bits),
                    (BinOp::Shl, Some(bits)) => of(a).saturating_mul(1 << count(bits)).min(any),
                    (BinOp::Mul, Some(factor)) => of(a).saturating_mul(factor).min(any),
                    (BinOp::Add, _) => of(a).saturating_add(of(b)).min(any),
                    _ => any,
                }
            }
            _ => self.literal(value).or_else(|| self.counters.get(&value).copied()).unwrap_or(any),
        }
    }

    /// Notes the parameters of `block` that every edge gives a literal, or a number that it has just found to be
    /// below one.
    pub(super) fn bound_counters(&mut self, cfg: &Cfg, block: Block) {
        let preds = cfg.preds(block);
        if preds.len() > MAX_EDGES {
            return;
        }
        for (at, &param) in self.func.blocks[block].params.iter().enumerate() {
            if let Some(max) = self.counter(preds, block, at) {
                self.counters.insert(param, max);
            }
        }
    }

    fn counter(&self, preds: &[Block], block: Block, at: usize) -> Option<u64> {
        let param = self.func.blocks[block].params[at];
        let positive = self.func.values.scalar(param).filter(|ty| ty.is_int())?.mask() >> 1;
        let (mut max, mut step) = (0, 0);
        for &pred in preds {
            let term = Some(&self.func.blocks[pred].term).filter(|term| term.edges().len() <= 2)?;
            for (arm, edge) in term.edges().iter().enumerate().filter(|(_, edge)| edge.to == block) {
                let arg = edge.args[at];
                if let Some(literal) = self.literal(arg) {
                    max = max.max(literal);
                    continue;
                }
                let (op, bound) = self.compared(term, arm, arg)?;
                // A signed test bounds only what cannot be negative: the parameter itself, a small step further.
                if matches!(op, CmpOp::Slt | CmpOp::Sle) {
                    let &Op::Binary { op: BinOp::Add, a, b, .. } = self.def(arg)? else { return None };
                    step = step.max(self.literal(b).filter(|_| a == param)?);
                }
                max = max.max(match op {
                    CmpOp::Slt | CmpOp::Ult => bound.checked_sub(1)?,
                    CmpOp::Sle | CmpOp::Ule => bound,
                    _ => return None,
                });
            }
        }
        (max.checked_add(step)? <= positive).then_some(max)
    }

    /// How `value` compares with a literal, if `term` takes `arm`.
    fn compared(&self, term: &Term, arm: usize, value: Value) -> Option<(CmpOp, u64)> {
        let &Term::Br(cond, _) = term else { return None };
        let &Op::Compare { op, a, b, .. } = self.def(cond)? else { return None };
        Some((if arm == 0 { op } else { op.negated()? }, self.literal(b).filter(|_| a == value)?))
    }
}
