//! Integer division, for which x86 has no vector instruction. It is done in `f64`.

use xir_core::{BinOp, CmpOp, Const, Scalar, TrapKind};

use super::{Halves, Lowering, Val};
use crate::build::ZERO;
use crate::table::Op;
use crate::{Class, Condition, Operand};

/// Just below 1. The four roundings in an estimate of a quotient add at most 2^-51 of it, so this keeps it too low.
const SHORT: f64 = 1.0 - 1.0 / (1u64 << 50) as f64;

impl Lowering<'_, '_> {
    /// Lowers a division or a remainder, with its traps.
    pub(super) fn divide(&mut self, op: BinOp, ty: Scalar, left: Val, right: Val) -> Val {
        let b = self.b;
        let is =
            |this: &Self, val, bits| this.int_compare(CmpOp::Eq, ty, val, this.literal(Const::new(ty, bits)));
        self.trap_if(is(self, right, 0), TrapKind::DivZero);
        if op == BinOp::Sdiv {
            let overflows = b.both(is(self, left, 1 << (ty.bits() - 1)), is(self, right, ty.mask()));
            self.trap_if(overflows, TrapKind::Overflow);
        }
        let (is_signed, wanted) =
            (matches!(op, BinOp::Sdiv | BinOp::Srem), usize::from(matches!(op, BinOp::Srem | BinOp::Urem)));
        if ty != Scalar::I64 {
            let [x, y] = [left, right].map(|it| if is_signed { self.signed(ty, it.low()) } else { it.low() });
            return Val::word(self.wrap(ty, self.divide_words(x, y, is_signed)[wanted]));
        }

        let (x, y, result) = (left.words, right.words, [(); 2].map(|()| b.undefined(Class::Vector)));
        let set = |words: Halves| (0..2).for_each(|half| b.assign(result[half], words[half]));
        let is_large = b.compare(CmpOp::Ne, b.op(Op::Or, [x[1], y[1]]), ZERO);
        b.when(Condition::None, self.mask, is_large, || {
            set([self.divide_words(x[0], y[0], false)[wanted], ZERO])
        });
        b.when(Condition::Any, self.mask, is_large, || {
            let [of_x, of_y] = [x, y].map(|it| if is_signed { self.sign(it[1]) } else { ZERO });
            let magnitudes = self.divide_wide(self.negate_where(of_x, x), self.negate_where(of_y, y));
            set(self.negate_where([b.op(Op::Xor, [of_x, of_y]), of_x][wanted], magnitudes[wanted]));
        });
        Val::of(result.map(Operand::Reg))
    }

    /// `x`, negated in the lanes where `sign` is all ones.
    fn negate_where(&self, sign: Operand, x: Halves) -> Halves {
        self.wide_sub(self.each(Op::Xor, x, [sign; 2]), [sign; 2])
    }

    /// The quotient and the remainder of words. Rounded to an `f64`, their quotient has the right integer part.
    fn divide_words(&self, x: Operand, y: Operand, is_signed: bool) -> [Operand; 2] {
        let [dividend, divisor] = [x, y].map(|it| self.word_to_f64(it, is_signed));
        let quotient = self.integer_word(self.whole(self.each(Op::DivF64, dividend, divisor)));
        [quotient, self.b.op(Op::Sub, [x, self.b.times(quotient, y)])]
    }

    /// The quotient and the remainder of unsigned `i64`s.
    ///
    /// An estimate is too low by less than 2^-49 of the quotient, and then by its fraction. So what the first leaves
    /// has a quotient below 2^16, and what the second leaves is below twice the divisor.
    fn divide_wide(&self, x: Halves, y: Halves) -> [Halves; 2] {
        let (b, short) = (self.b, [self.float(SHORT); 2]);
        let inverse = self.each(Op::DivF64, short, self.wide_to_f64(y, false));
        let estimate = |x| self.whole(self.each(Op::MulF64, self.wide_to_f64(x, false), inverse));
        let first = self.integer_words(estimate(x));
        let rest = self.wide_sub(x, self.wide_mul(first, y));
        let second = self.integer_word(estimate(rest));
        let rest = self.wide_sub(rest, self.wide_mul([second, ZERO], y));
        let once_more = b.words_of(self.wide_compare(CmpOp::Uge, rest, y));
        let quotient = self.wide_add(first, [b.op(Op::Sub, [second, once_more]), ZERO]);
        [quotient, self.wide_sub(rest, self.each(Op::And, y, [once_more; 2]))]
    }
}
