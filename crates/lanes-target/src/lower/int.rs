//! Integers of up to 32 bits, and `bool`s.

use xir_core::{BinOp, CmpOp, Scalar, UnOp};

use super::{Lowering, Val};
use crate::Operand;
use crate::build::{ONES, ZERO, word};
use crate::table::Op;

impl Lowering<'_, '_> {
    /// Clears the bits of a word that `ty` does not have.
    pub(super) fn wrap(&self, ty: Scalar, a: Operand) -> Operand {
        self.b.op(Op::And, [a, word(ty.mask() as u32)])
    }

    /// Sign-extends a `ty` to a word.
    pub(super) fn signed(&self, ty: Scalar, a: Operand) -> Operand {
        let unused = word(32u32.saturating_sub(ty.bits()));
        if u64::from(self.b.most(a)) <= ty.mask() >> 1 {
            return a;
        }
        self.b.op(Op::Ashr, [self.b.op(Op::Shl, [a, unused]), unused])
    }

    /// All ones where `a` is negative.
    pub(super) fn sign(&self, a: Operand) -> Operand {
        self.b.op(Op::Ashr, [a, word(31)])
    }

    /// Adds neighbouring fields of 1, 2 and 4 bits, and then the bytes by a multiplication.
    pub(super) fn popcnt(&self, a: Operand) -> Operand {
        let b = self.b;
        let field = |a, shift, mask| b.op(Op::And, [b.op(Op::Lshr, [a, word(shift)]), word(mask)]);
        let a = b.op(Op::Sub, [a, field(a, 1, 0x5555_5555)]);
        let a = b.op(Op::Add, [field(a, 0, 0x3333_3333), field(a, 2, 0x3333_3333)]);
        let a = field(b.op(Op::Add, [a, b.op(Op::Lshr, [a, word(4)])]), 0, 0x0f0f_0f0f);
        b.op(Op::Lshr, [b.times(a, word(0x0101_0101)), word(24)])
    }

    /// The leading zeros of a `ty`: the bits that are still clear once the highest is smeared downward.
    pub(super) fn clz(&self, ty: Scalar, a: Operand) -> Operand {
        let smear = |a, step: u32| self.b.op(Op::Or, [a, self.b.op(Op::Lshr, [a, word(1 << step)])]);
        self.b.op(Op::Sub, [word(ty.bits()), self.popcnt((0..ty.bits().ilog2()).fold(a, smear))])
    }

    pub(super) fn ctz(&self, ty: Scalar, a: Operand) -> Operand {
        self.popcnt(self.wrap(ty, self.b.op(Op::AndNot, [a, self.b.op(Op::Add, [a, ONES])])))
    }

    /// The high word of the unsigned product.
    pub(super) fn mul_high(&self, x: Operand, y: Operand) -> Operand {
        if self.b.most(x).checked_mul(self.b.most(y)).is_some() {
            return ZERO;
        }
        let products = [[x, y], [self.odd(x), self.odd(y)]].map(|factors| self.b.op(Op::MulEven, factors));
        self.interleave(products, 1)
    }

    /// The words of the odd lanes, in the even ones.
    pub(super) fn odd(&self, a: Operand) -> Operand {
        if matches!(a, Operand::Imm(_)) { a } else { self.b.op_with(Op::Shuffle, [a, a], 0b11_11_01_01) }
    }

    /// The low or high words, as `half` says, of the 64-bit results of the even lanes and of the odd lanes.
    pub(super) fn interleave(&self, results: [Operand; 2], half: usize) -> Operand {
        self.b.op_with(Op::Shuffle, [self.unpair(results)[half]; 2], 0b11_01_10_00)
    }

    pub(super) fn int_unary(&self, op: UnOp, ty: Scalar, val: Val) -> Option<Val> {
        let (b, a) = (self.b, val.low());
        Some(Val::word(match (op, ty) {
            (_, Scalar::I64) => return self.wide_unary(op, val.words).map(Val::of),
            (UnOp::Not, Scalar::Bool) => b.not(a),
            (UnOp::Not, _) => b.op(Op::Xor, [a, word(ty.mask() as u32)]),
            (UnOp::Neg, _) => self.wrap(ty, b.op(Op::Sub, [ZERO, a])),
            (UnOp::Popcnt, _) => self.popcnt(a),
            (UnOp::Clz, _) => self.clz(ty, a),
            (UnOp::Ctz, _) => self.ctz(ty, a),
            _ => return None,
        }))
    }

    pub(super) fn int_binary(&self, op: BinOp, ty: Scalar, left: Val, right: Val) -> Option<Val> {
        let (b, x, y) = (self.b, left.low(), right.low());
        let may_ascend = matches!(op, BinOp::Add | BinOp::Sub) && (left.may_ascend || right.may_ascend);
        let (bits, signed) = (word(ty.bits()), |a| self.signed(ty, a));
        let count = || b.op(Op::And, [y, word(ty.bits() - 1)]);
        let rotate = |first, second| {
            b.op(Op::Or, [b.op(first, [x, count()]), b.op(second, [x, b.op(Op::Sub, [bits, count()])])])
        };
        let exact = |result| Some(Val::word(result));
        let result = match (op, ty) {
            (_, Scalar::I64) => {
                return Some(Val { may_ascend, ..Val::of(self.wide_binary(op, left.words, right.words)?) });
            }
            (BinOp::And, Scalar::Bool) => return exact(b.both(x, y)),
            (BinOp::Or, Scalar::Bool) => return exact(b.either(x, y)),
            (BinOp::Xor, Scalar::Bool) => return exact(b.differ(x, y)),
            (BinOp::And, _) => return exact(b.op(Op::And, [x, y])),
            (BinOp::Or, _) => return exact(b.op(Op::Or, [x, y])),
            (BinOp::Xor, _) => return exact(b.op(Op::Xor, [x, y])),
            (BinOp::Lshr, _) => return exact(b.op(Op::Lshr, [x, count()])),
            (BinOp::Umin, _) => return exact(b.op(Op::Umin, [x, y])),
            (BinOp::Umax, _) => return exact(b.op(Op::Umax, [x, y])),
            (BinOp::Add, _) => b.op(Op::Add, [x, y]),
            (BinOp::Sub, _) => b.op(Op::Sub, [x, y]),
            (BinOp::Mul, _) => b.times(x, y),
            (BinOp::Shl, _) => b.op(Op::Shl, [x, count()]),
            (BinOp::Ashr, _) => b.op(Op::Ashr, [signed(x), count()]),
            (BinOp::Rotl, _) => rotate(Op::Shl, Op::Lshr),
            (BinOp::Rotr, _) => rotate(Op::Lshr, Op::Shl),
            (BinOp::Smin, _) => b.op(Op::Smin, [x, y].map(signed)),
            (BinOp::Smax, _) => b.op(Op::Smax, [x, y].map(signed)),
            (BinOp::Umulh, Scalar::I32) => self.mul_high(x, y),
            (BinOp::Smulh, Scalar::I32) => {
                // A negative factor was read as 2^32 too large.
                let excess = [[x, y], [y, x]].map(|[one, other]| b.op(Op::And, [self.sign(one), other]));
                b.op(Op::Sub, [self.mul_high(x, y), b.op(Op::Add, excess)])
            }
            (BinOp::Umulh, _) => b.op(Op::Lshr, [b.times(x, y), bits]),
            (BinOp::Smulh, _) => b.op(Op::Lshr, [b.times(signed(x), signed(y)), bits]),
            _ => return None,
        };
        Some(Val { may_ascend, ..Val::word(self.wrap(ty, result)) })
    }

    pub(super) fn int_compare(&self, op: CmpOp, ty: Scalar, left: Val, right: Val) -> Operand {
        use CmpOp::*;
        let (b, x, y) = (self.b, left.low(), right.low());
        match (op, ty) {
            (_, Scalar::I64) => self.wide_compare(op, left.words, right.words),
            (Ne, Scalar::Bool) => b.differ(x, y),
            (_, Scalar::Bool) => b.not(b.differ(x, y)),
            (Slt | Sle | Sgt | Sge, _) => b.compare(op, self.signed(ty, x), self.signed(ty, y)),
            // A narrow integer is never negative as a word, and signed comparisons are the cheaper ones.
            (Ult, Scalar::I8 | Scalar::I16) => b.compare(Slt, x, y),
            (Ugt, Scalar::I8 | Scalar::I16) => b.compare(Sgt, x, y),
            _ => b.compare(op, x, y),
        }
    }
}
