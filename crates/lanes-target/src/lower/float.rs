//! Floats. An `f64` is computed on its two vectors of pairs.

use xir_core::{BinOp, CmpOp, Const, Scalar, UnOp, Value};

use super::{Halves, Lowering, Val, parts_of};
use crate::Operand;
use crate::build::{Float, Predicate, ZERO};
use crate::table::Op;

fn instructions(ty: Scalar) -> Float {
    if ty == Scalar::F32 { Float::F32 } else { Float::F64 }
}

impl Lowering<'_, '_> {
    /// Interleaves low and high words. In each 128 bits, the first vector gets the first two lanes.
    pub(super) fn pairs(&self, words: Halves) -> Halves {
        match words {
            [Operand::Imm(low), Operand::Imm(high)] if low != high => {
                [self.b.lanes(|at| if at % 2 == 0 { low } else { high } as u32); 2]
            }
            _ => [Op::UnpackLow, Op::UnpackHigh].map(|op| self.b.op(op, words)),
        }
    }

    /// The inverse of [`Self::pairs`].
    pub(super) fn unpair(&self, pairs: Halves) -> Halves {
        [0b10_00_10_00, 0b11_01_11_01].map(|order| self.b.op_with(Op::Shuffle, pairs, order))
    }

    /// One part of a literal.
    pub(super) fn float(&self, value: impl Into<Const>) -> Operand {
        self.literal(value.into()).parts[0]
    }

    /// The value whose parts `part` gives.
    fn by_parts(&self, ty: Scalar, part: impl Fn(usize) -> Operand) -> Val {
        self.of_parts(ty, [0, 1].map(|at| if at < parts_of(ty).0 { part(at) } else { ZERO }))
    }

    fn sign_bit(&self, ty: Scalar) -> Operand {
        self.float(Const::new(ty, 1 << (ty.bits() - 1)))
    }

    fn magnitude(&self, ty: Scalar, part: Operand) -> Operand {
        self.b.op(Op::And, [part, self.float(Const::new(ty, ty.mask() >> 1))])
    }

    pub(super) fn float_unary(&self, op: UnOp, ty: Scalar, a: Val) -> Option<Val> {
        let (b, float) = (self.b, instructions(ty));
        let round = |mode| self.by_parts(ty, |at| b.round(float, mode, a.parts[at]));
        Some(match op {
            UnOp::Neg => self.by_parts(ty, |at| b.op(Op::Xor, [a.parts[at], self.sign_bit(ty)])),
            UnOp::Abs => self.by_parts(ty, |at| self.magnitude(ty, a.parts[at])),
            UnOp::Sqrt => self.by_parts(ty, |at| b.op(float.sqrt, [a.parts[at]])),
            UnOp::Nearest => round(0),
            UnOp::Floor => round(1),
            UnOp::Ceil => round(2),
            UnOp::Ftrunc => round(3),
            _ => return None,
        })
    }

    pub(super) fn float_binary(&self, op: BinOp, left: Value, right: Value) -> Option<Val> {
        let (b, ty, x, y) = (self.b, self.ty(left), self.get(left), self.get(right));
        let float = instructions(ty);
        let plain = |op, x: Val, y: Val| self.by_parts(ty, |at| b.op(op, [x.parts[at], y.parts[at]]));
        // The machine's minimum gives its second operand if the two are equal or unordered.
        let is_ordinary = |value| {
            let literal = self.func.values.constant(value);
            literal.is_some_and(|it| CmpOp::Lt.eval(ty, 0, it.bits()) || CmpOp::Gt.eval(ty, 0, it.bits()))
        };
        let extreme = |op, zeros| {
            if is_ordinary(left) || is_ordinary(right) {
                return if is_ordinary(left) { plain(op, x, y) } else { plain(op, y, x) };
            }
            let ordered = plain(zeros, plain(op, x, y), plain(op, y, x));
            self.select(ty, self.predicate(Predicate::Unordered, ty, x, y), plain(float.add, x, y), ordered)
        };
        Some(match op {
            BinOp::Add => plain(float.add, x, y),
            BinOp::Sub => plain(float.sub, x, y),
            BinOp::Mul => plain(float.mul, x, y),
            BinOp::Div => plain(float.div, x, y),
            BinOp::Min => extreme(float.min, Op::Or),
            BinOp::Max => extreme(float.max, Op::And),
            BinOp::Copysign => self.by_parts(ty, |at| {
                b.op(
                    Op::Or,
                    [self.magnitude(ty, x.parts[at]), b.op(Op::And, [y.parts[at], self.sign_bit(ty)])],
                )
            }),
            _ => return None,
        })
    }

    pub(super) fn predicate(&self, predicate: Predicate, ty: Scalar, x: Val, y: Val) -> Operand {
        let b = self.b;
        let part =
            |at: usize| b.op_with(instructions(ty).compare, [x.parts[at], y.parts[at]], predicate as u8);
        if ty == Scalar::F32 {
            part(0)
        } else {
            b.mask_of(self.unpair([0, 1].map(|at| b.pairs_of(part(at))))[0])
        }
    }

    pub(super) fn float_compare(&self, op: CmpOp, ty: Scalar, x: Val, y: Val) -> Operand {
        let predicate = match op {
            _ if !matches!(x.parts[0], Operand::Reg(_)) && matches!(y.parts[0], Operand::Reg(_)) => {
                return self.float_compare(op.swapped(), ty, y, x);
            }
            CmpOp::Eq => Predicate::Equal,
            CmpOp::Ne => Predicate::NotEqual,
            CmpOp::Lt => Predicate::Less,
            CmpOp::Le => Predicate::LessOrEqual,
            CmpOp::Gt => Predicate::Greater,
            _ => Predicate::GreaterOrEqual,
        };
        self.predicate(predicate, ty, x, y)
    }
}
