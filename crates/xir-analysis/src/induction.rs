//! Induction variables: block parameters that start at a literal and change by a literal in each iteration.

use hashbrown::HashMap;
use xir_core::cfg::{Cfg, Dominators};
use xir_core::entity::SecondaryMap;
use xir_core::{BinOp, Block, CastOp, CmpOp, Const, Function, Op, Term, UnOp, Value};

/// How many instructions may lie between a counter and a value that follows it.
const REACH: usize = 8;

/// A `switch` with more edges is not searched for the edge into a loop, which keeps the analysis linear.
const MAX_EDGES: usize = 64;

/// Each value at which a counter can land past its limit is tried, so longer strides are not followed.
const MAX_STRIDE: i128 = 64;

/// `base + delta` in the type of `base`, which may then be extended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Offset {
    pub(crate) base: Value,
    pub(crate) delta: i128,
    pub(crate) extended: bool,
}

/// The instruction that defines each value.
pub(crate) struct Definitions<'a> {
    func: &'a Function,
    ops: SecondaryMap<Value, Option<&'a Op>>,
}

impl<'a> Definitions<'a> {
    pub(crate) fn new(func: &'a Function) -> Self {
        let mut ops = SecondaryMap::new();
        ops.resize(func.values.len());
        for inst in func.blocks.values().flat_map(|block| &block.insts) {
            inst.op.defs().iter().for_each(|&def| ops[def] = Some(&inst.op));
        }
        Self { func, ops }
    }

    pub(crate) fn offset(&self, value: Value) -> Offset {
        let literal = |value| self.func.values.constant(value).map(|literal| i128::from(literal.signed()));
        let mut offset = Offset { base: value, delta: 0, extended: false };
        for _ in 0..REACH {
            let (base, delta) = match self.ops[offset.base] {
                Some(&Op::Unary { op: UnOp::Copy, a, .. }) => (a, 0),
                Some(&Op::Cast { op: CastOp::Sext | CastOp::Zext, a, .. }) if offset.delta == 0 => {
                    offset.extended = true;
                    (a, 0)
                }
                Some(&Op::Binary { op, a, b, .. }) => match (op, literal(a), literal(b)) {
                    (BinOp::Add, _, Some(delta)) => (a, delta),
                    (BinOp::Add, Some(delta), _) => (b, delta),
                    (BinOp::Sub, _, Some(delta)) => (a, -delta),
                    _ => break,
                },
                _ => break,
            };
            (offset.base, offset.delta) = (base, offset.delta + delta);
        }
        offset
    }

    /// The parameters of `header` that are literals from `entry` and change by literals from `latch`, each with
    /// its stride.
    pub(crate) fn counters(
        &self,
        header: Block,
        entry: Block,
        latch: Block,
    ) -> impl Iterator<Item = (Value, Counter, i128)> {
        let args = |from: Block| {
            let edges = Some(self.func.blocks[from].term.edges()).filter(|edges| edges.len() <= MAX_EDGES);
            let mut ways = edges.into_iter().flatten().filter(|edge| edge.to == header);
            ways.next().filter(|_| ways.next().is_none()).map_or(&[][..], |edge| &edge.args)
        };
        let params = self.func.blocks[header].params.iter().zip(args(entry)).zip(args(latch));
        params.filter_map(|((&param, &first), &next)| {
            let next = Some(self.offset(next)).filter(|next| next.base == param)?;
            Some((
                param,
                Counter::new(self.func.values.constant(first)?, next.delta.signum())?,
                next.delta.abs(),
            ))
        })
    }

    /// `cond` as a comparison of a value with a literal integer.
    pub(crate) fn comparison(&self, cond: Value) -> Option<(CmpOp, Offset, Const)> {
        let &Op::Compare { op, a, b, .. } = self.ops[cond]? else { return None };
        let literal = |value| self.func.values.constant(value).filter(|literal| literal.ty().is_int());
        match literal(b) {
            Some(limit) => Some((op, self.offset(a), limit)),
            None => Some((op.swapped(), self.offset(b), literal(a)?)),
        }
    }
}

/// An upper bound on each value that follows a counter with a literal limit, and is never negative.
pub fn upper_bounds(func: &Function, cfg: &Cfg) -> SecondaryMap<Value, Option<u64>> {
    // A counter needs a loop with one way in and one back.
    let is_header =
        |&header: &Block| matches!(*cfg.preds(header), [_, latch] if cfg.rank(latch) >= cfg.rank(header));
    if !cfg.rpo().iter().any(is_header) {
        return SecondaryMap::new();
    }
    let (definitions, dominators) = (Definitions::new(func), Dominators::new(cfg));
    // For each counter: its stride, its header and latch, and the last iteration that it can reach.
    let mut counters = HashMap::new();
    for &header in cfg.rpo() {
        if let &[entry, latch] = cfg.preds(header)
            && dominators.dominates(header, latch)
        {
            let found = definitions.counters(header, entry, latch);
            counters.extend(
                found.map(|(param, counter, stride)| (param, (counter, stride, header, latch, None))),
            );
        }
    }
    for &block in cfg.rpo() {
        let Term::Br(cond, ways) = &func.blocks[block].term else { continue };
        let Some((op, tested, limit)) = definitions.comparison(*cond) else { continue };
        let Some((counter, stride, header, latch, last)) = counters.get_mut(&tested.base) else { continue };
        for (way, outcome) in ways.iter().zip([true, false]) {
            // Each iteration must take this edge.
            let is_only_way = cfg.preds(way.to).len() == 1 && dominators.dominates(way.to, *latch);
            if is_only_way || (block, way.to) == (*latch, *header) {
                *last = counter
                    .at(tested)
                    .last_iteration(op, limit, outcome, *stride)
                    .into_iter()
                    .chain(*last)
                    .min();
            }
        }
    }
    let mut bounds = SecondaryMap::new();
    for value in func.values.keys().filter(|_| !counters.is_empty()) {
        let offset = definitions.offset(value);
        if let Some(&(counter, .., Some(last))) = counters.get(&offset.base) {
            let (counter, ends) = (counter.at(offset), [0, last]);
            let max = ends.map(|iteration| counter.first + iteration * counter.step).into_iter().max();
            bounds[value] =
                max.filter(|_| last < counter.iterations_within(0, i128::MAX)).map(|max| max as u64);
        }
    }
    bounds
}

/// A number that is `first + k * step` at iteration `k`, for as long as that stays within `min..=max`.
#[derive(Clone, Copy)]
pub(crate) struct Counter {
    pub(crate) first: i128,
    /// 1 or -1.
    pub(crate) step: i128,
    min: i128,
    max: i128,
}

impl Counter {
    pub(crate) fn new(first: Const, step: i128) -> Option<Self> {
        let max = i128::from(first.ty().mask() >> 1);
        let counter = Self { first: first.signed().into(), step, min: -max - 1, max };
        (first.ty().is_int() && step.abs() == 1).then_some(counter)
    }

    /// `offset`, whose base this is. Both kinds of extension keep a number that is not negative.
    pub(crate) fn at(self, offset: Offset) -> Self {
        Self { first: self.first + offset.delta, min: if offset.extended { 0 } else { self.min }, ..self }
    }

    /// For how many iterations from the first it is known to be within `min..=max`.
    pub(crate) fn iterations_within(self, min: i128, max: i128) -> i128 {
        let (min, max) = (min.max(self.min), max.min(self.max));
        match (min..=max).contains(&self.first) {
            true if self.step > 0 => max - self.first + 1,
            true => self.first - min + 1,
            false => 0,
        }
    }

    /// For how many iterations from the first comparing it with `limit` is known to give `outcome`.
    pub(crate) fn iterations_while(self, op: CmpOp, limit: Const, outcome: bool) -> i128 {
        let (ty, near) = (limit.ty(), i128::from(limit.signed()));
        // The outcome can change only next to the limit, or with the sign.
        let changes = [self.first, near - 1, near, near + 1, -1, 0].into_iter();
        let ends = changes.filter(|&number| op.eval(ty, number as u64 & ty.mask(), limit.bits()) != outcome);
        let iterations =
            ends.map(|number| (number - self.first) * self.step).filter(|&iteration| iteration >= 0);
        iterations.fold(self.iterations_within(self.min, self.max), i128::min)
    }

    /// An iteration that it cannot pass, if it takes `stride` iterations at a time for as long as it gives `outcome`.
    fn last_iteration(self, op: CmpOp, limit: Const, outcome: bool, stride: i128) -> Option<i128> {
        let (ty, first) = (limit.ty(), self.iterations_while(op, limit, outcome));
        let stops = |iteration| {
            op.eval(ty, (self.first + iteration * self.step) as u64 & ty.mask(), limit.bits()) != outcome
        };
        let mut landings = first..first + stride;
        let is_known = stride <= MAX_STRIDE && landings.end <= self.iterations_within(self.min, self.max);
        (is_known && landings.all(stops)).then_some(first + stride - 1)
    }
}

#[cfg(test)]
mod tests {
    use xir_core::Scalar::I8;

    use super::*;

    #[test]
    fn iterations_are_counted_as_a_loop_runs_them() {
        let numbers = [-128i8, -127, -2, -1, 0, 1, 2, 50, 126, 127];
        for &op in CmpOp::ALL.iter().filter(|op| op.accepts(I8)) {
            for (first, limit) in numbers.into_iter().flat_map(|first| numbers.map(|limit| (first, limit))) {
                for (step, outcome) in [(1, true), (1, false), (-1, true), (-1, false)] {
                    let run = std::iter::successors(Some(first), |number| number.checked_add(step));
                    let stays =
                        |&number: &i8| op.eval(I8, number as u8 as u64, limit as u8 as u64) == outcome;
                    let counter = Counter::new(first.into(), step.into()).unwrap();
                    assert_eq!(
                        counter.iterations_while(op, limit.into(), outcome),
                        run.take_while(stays).count() as i128
                    );
                }
            }
        }
    }
}
