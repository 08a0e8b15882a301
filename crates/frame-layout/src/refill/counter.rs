//! Values that go up or down by one at each turn of a loop.

use xir_core::entity::SecondaryMap;
use xir_core::{BinOp, CastOp, CmpOp, Const, Function, Op, UnOp, Value};

/// How many instructions may lie between a counter and a value that follows it.
const REACH: usize = 8;

/// `base + delta` in the type of `base`, which may then be extended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Offset {
    pub(super) base: Value,
    pub(super) delta: i128,
    pub(super) extended: bool,
}

/// The instruction that defines each value.
pub(super) struct Definitions<'a> {
    func: &'a Function,
    ops: SecondaryMap<Value, Option<&'a Op>>,
}

impl<'a> Definitions<'a> {
    pub(super) fn new(func: &'a Function) -> Self {
        let mut ops = SecondaryMap::new();
        for inst in func.blocks.values().flat_map(|block| &block.insts) {
            inst.op.defs().iter().for_each(|&def| ops[def] = Some(&inst.op));
        }
        Self { func, ops }
    }

    pub(super) fn offset(&self, value: Value) -> Offset {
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
                    (BinOp::Add, _, Some(delta)) | (BinOp::Or, _, Some(delta @ 0)) => (a, delta),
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

    /// `cond` as a comparison of a value with a literal integer.
    pub(super) fn comparison(&self, cond: Value) -> Option<(CmpOp, Offset, Const)> {
        let &Op::Compare { op, a, b, .. } = self.ops[cond]? else { return None };
        let literal = |value| self.func.values.constant(value).filter(|literal| literal.ty().is_int());
        match literal(b) {
            Some(limit) => Some((op, self.offset(a), limit)),
            None => Some((op.swapped(), self.offset(b), literal(a)?)),
        }
    }
}

/// A number that is `first + k * step` at turn `k`, for as long as that stays within `least..=most`.
#[derive(Clone, Copy)]
pub(super) struct Counter {
    pub(super) first: i128,
    /// 1 or -1.
    pub(super) step: i128,
    least: i128,
    most: i128,
}

impl Counter {
    pub(super) fn new(first: Const, step: i128) -> Option<Self> {
        let most = i128::from(first.ty().mask() >> 1);
        let counter = Self { first: first.signed().into(), step, least: -most - 1, most };
        (first.ty().is_int() && step.abs() == 1).then_some(counter)
    }

    /// `offset`, whose base this is. Both kinds of extension keep a number that is not negative.
    pub(super) fn at(self, offset: Offset) -> Self {
        Self { first: self.first + offset.delta, least: if offset.extended { 0 } else { self.least }, ..self }
    }

    /// For how many turns from the first it is known to be within `least..=most`.
    pub(super) fn turns_within(self, least: i128, most: i128) -> i128 {
        let (least, most) = (least.max(self.least), most.min(self.most));
        match (least..=most).contains(&self.first) {
            true if self.step > 0 => most - self.first + 1,
            true => self.first - least + 1,
            false => 0,
        }
    }

    /// For how many turns from the first comparing it with `limit` is known to give `outcome`.
    pub(super) fn turns_while(self, op: CmpOp, limit: Const, outcome: bool) -> i128 {
        let (ty, near) = (limit.ty(), i128::from(limit.signed()));
        // The outcome can change only next to the limit, or with the sign.
        let changes = [self.first, near - 1, near, near + 1, -1, 0].into_iter();
        let ends = changes.filter(|&number| op.eval(ty, number as u64 & ty.mask(), limit.bits()) != outcome);
        let turns = ends.map(|number| (number - self.first) * self.step).filter(|&turn| turn >= 0);
        turns.fold(self.turns_within(self.least, self.most), i128::min)
    }
}

#[cfg(test)]
mod tests {
    use xir_core::Scalar::I8;

    use super::*;

    #[test]
    fn turns_are_counted_as_a_loop_runs_them() {
        let numbers = [-128i8, -127, -2, -1, 0, 1, 2, 50, 126, 127];
        for &op in CmpOp::ALL.iter().filter(|op| op.accepts(I8)) {
            for (first, limit) in numbers.into_iter().flat_map(|first| numbers.map(|limit| (first, limit))) {
                for (step, outcome) in [(1, true), (1, false), (-1, true), (-1, false)] {
                    let run = std::iter::successors(Some(first), |number| number.checked_add(step));
                    let stays =
                        |&number: &i8| op.eval(I8, number as u8 as u64, limit as u8 as u64) == outcome;
                    let counter = Counter::new(first.into(), step.into()).unwrap();
                    assert_eq!(
                        counter.turns_while(op, limit.into(), outcome),
                        run.take_while(stays).count() as i128
                    );
                }
            }
        }
    }
}
