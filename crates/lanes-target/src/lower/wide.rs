//! `i64` as two vectors of words. It costs about what two vectors of 64-bit lanes would, needs no other masks, and
//! leaves nothing to do for a high word that is zero or unused.

use xir_core::{BinOp, CmpOp, Scalar, UnOp};

use super::{Halves, Lowering};
use crate::Operand;
use crate::build::{ONES, ZERO, word};
use crate::table::Op;

impl Lowering<'_, '_> {
    pub(super) fn each(&self, op: Op, x: Halves, y: Halves) -> Halves {
        [0, 1].map(|at| self.b.op(op, [x[at], y[at]]))
    }

    pub(super) fn wide_add(&self, x: Halves, y: Halves) -> Halves {
        let (b, [low, high]) = (self.b, self.each(Op::Add, x, y));
        if b.most(x[0]).checked_add(b.most(y[0])).is_some() {
            return [low, high];
        }
        let addend = if matches!(x[0], Operand::Imm(_)) { x[0] } else { y[0] };
        [low, b.op(Op::Sub, [high, b.words_of(b.compare(CmpOp::Ult, low, addend))])]
    }

    pub(super) fn wide_sub(&self, x: Halves, y: Halves) -> Halves {
        let (b, [low, high]) = (self.b, self.each(Op::Sub, x, y));
        [low, b.op(Op::Add, [high, b.words_of(b.compare(CmpOp::Ult, x[0], y[0]))])]
    }

    pub(super) fn wide_mul(&self, x: Halves, y: Halves) -> Halves {
        let (b, cross) = (self.b, [self.b.times(x[0], y[1]), self.b.times(x[1], y[0])]);
        [b.times(x[0], y[0]), b.op(Op::Add, [self.mul_high(x[0], y[0]), b.op(Op::Add, cross)])]
    }

    /// Schoolbook multiplication, in 64-bit sums: for the even lanes, and then for the odd ones. No sum of a product and
    /// one or two words can overflow.
    fn wide_mul_high(&self, x: Halves, y: Halves) -> Halves {
        let b = self.b;
        let (mul, add) = (|x, y| b.op(Op::MulEven, [x, y]), |x, y| b.op(Op::AddPairs, [x, y]));
        let high = |a| b.op_with(Op::LshrPairsBy, [a], 32);
        let low = |a| b.op(Op::And, [a, b.lanes(|at| if at % 2 == 0 { u32::MAX } else { 0 })]);
        let even = |x: Halves, y: Halves| {
            let first = add(mul(x[1], y[0]), high(mul(x[0], y[0])));
            let second = add(mul(x[0], y[1]), low(first));
            add(add(mul(x[1], y[1]), high(first)), high(second))
        };
        let results = [even(x, y), even(x.map(|it| self.odd(it)), y.map(|it| self.odd(it)))];
        [0, 1].map(|half| self.interleave(results, half))
    }

    /// A shift by `count`, from 0 to 64. A word that is shifted by 32 or more, read as unsigned, becomes 0.
    fn wide_shift(&self, op: Op, x: Halves, count: Operand) -> Halves {
        let b = self.b;
        let (back, [from, to]) = if op == Op::Shl { (Op::Lshr, x) } else { (Op::Shl, [x[1], x[0]]) };
        let carried = b.op(back, [from, b.op(Op::Sub, [word(32), count])]);
        let moved = b.op(op, [from, b.op(Op::Sub, [count, word(32)])]);
        let mixed = if carried == moved { moved } else { b.op(Op::Or, [carried, moved]) };
        let (from, to) = (b.op(op, [from, count]), b.op(Op::Or, [b.op(op, [to, count]), mixed]));
        if op == Op::Shl { [from, to] } else { [to, from] }
    }

    pub(super) fn wide_unary(&self, op: UnOp, x: Halves) -> Option<Halves> {
        let b = self.b;
        // The count goes on into the second word where the first is all zeros.
        let count = |first, second, zeros: &dyn Fn(Operand) -> Operand| {
            [
                b.op(
                    Op::Add,
                    [zeros(first), b.choose(b.compare(CmpOp::Eq, first, ZERO), zeros(second), ZERO)],
                ),
                ZERO,
            ]
        };
        Some(match op {
            UnOp::Not => self.each(Op::Xor, x, [ONES; 2]),
            UnOp::Neg => self.wide_sub([ZERO; 2], x),
            UnOp::Popcnt => [b.op(Op::Add, x.map(|half| self.popcnt(half))), ZERO],
            UnOp::Clz => count(x[1], x[0], &|half| self.clz(Scalar::I32, half)),
            UnOp::Ctz => count(x[0], x[1], &|half| self.ctz(Scalar::I32, half)),
            _ => return None,
        })
    }

    pub(super) fn wide_binary(&self, op: BinOp, x: Halves, y: Halves) -> Option<Halves> {
        let b = self.b;
        let count = || b.op(Op::And, [y[0], word(63)]);
        let rotate = |first, second| {
            let rest = b.op(Op::Sub, [word(64), count()]);
            self.each(Op::Or, self.wide_shift(first, x, count()), self.wide_shift(second, x, rest))
        };
        let choose = |op| {
            let mask = self.wide_compare(op, x, y);
            [0, 1].map(|at| b.choose(mask, x[at], y[at]))
        };
        Some(match op {
            BinOp::And => self.each(Op::And, x, y),
            BinOp::Or => self.each(Op::Or, x, y),
            BinOp::Xor => self.each(Op::Xor, x, y),
            BinOp::Add => self.wide_add(x, y),
            BinOp::Sub => self.wide_sub(x, y),
            BinOp::Mul => self.wide_mul(x, y),
            BinOp::Shl => self.wide_shift(Op::Shl, x, count()),
            BinOp::Lshr => self.wide_shift(Op::Lshr, x, count()),
            BinOp::Ashr => match count() {
                Operand::Imm(count @ 32..) => {
                    [b.op(Op::Ashr, [x[1], word(count as u32 - 32)]), self.sign(x[1])]
                }
                count @ Operand::Imm(_) => {
                    [self.wide_shift(Op::Lshr, x, count)[0], b.op(Op::Ashr, [x[1], count])]
                }
                count => {
                    let flip = |x: Halves, sign| self.each(Op::Xor, x, [sign; 2]);
                    flip(self.wide_shift(Op::Lshr, flip(x, self.sign(x[1])), count), self.sign(x[1]))
                }
            },
            BinOp::Rotl => rotate(Op::Shl, Op::Lshr),
            BinOp::Rotr => rotate(Op::Lshr, Op::Shl),
            BinOp::Umulh => self.wide_mul_high(x, y),
            BinOp::Smulh => {
                // A negative factor was read as 2^64 too large.
                let excess = |one: Halves, other| self.each(Op::And, [self.sign(one[1]); 2], other);
                self.wide_sub(self.wide_mul_high(x, y), self.wide_add(excess(x, y), excess(y, x)))
            }
            BinOp::Smin => choose(CmpOp::Slt),
            BinOp::Smax => choose(CmpOp::Sgt),
            BinOp::Umin => choose(CmpOp::Ult),
            BinOp::Umax => choose(CmpOp::Ugt),
            _ => return None,
        })
    }

    pub(super) fn wide_compare(&self, op: CmpOp, x: Halves, y: Halves) -> Operand {
        use CmpOp::*;
        let (b, same_high) = (self.b, self.b.compare(Eq, x[1], y[1]));
        let (high, low) = match op {
            Eq => return b.both(same_high, b.compare(Eq, x[0], y[0])),
            Ne => return b.not(self.wide_compare(Eq, x, y)),
            Slt => (Slt, Ult),
            Sle => (Slt, Ule),
            Ult => (Ult, Ult),
            Ule => (Ult, Ule),
            _ => return self.wide_compare(op.swapped(), y, x),
        };
        b.either(b.compare(high, x[1], y[1]), b.both(same_high, b.compare(low, x[0], y[0])))
    }
}
