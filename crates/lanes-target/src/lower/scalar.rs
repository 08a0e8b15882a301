//! Uniform integers, in scalar registers. A uniform float is simply a vector.

use xir_core::{BinOp, CastOp, CmpOp, Op as Xir, Scalar, Value, Values};

use super::{Lowering, Val};
use crate::build::{ONES, ZERO, word};
use crate::table::Op;
use crate::{Class, Condition, Operand, Test};

/// Whether `value` is of a type that a scalar register holds.
pub(super) fn fits(value: Value, values: &Values) -> bool {
    values.scalar(value).is_some_and(Scalar::is_int)
}

fn instruction(op: BinOp) -> Option<Op> {
    Some(match op {
        BinOp::Add => Op::ScalarAdd,
        BinOp::Sub => Op::ScalarSub,
        BinOp::Mul => Op::ScalarMul,
        BinOp::And => Op::ScalarAnd,
        BinOp::Or => Op::ScalarOr,
        BinOp::Xor => Op::ScalarXor,
        BinOp::Shl => Op::ScalarShl,
        BinOp::Lshr => Op::ScalarLshr,
        BinOp::Ashr => Op::ScalarAshr,
        _ => return None,
    })
}

/// Whether the result of `op` is a scalar when its operands are.
pub(super) fn has_scalar_form(op: &Xir, values: &Values) -> bool {
    match *op {
        Xir::Binary { op, dst, .. } => fits(dst, values) && instruction(op).is_some(),
        Xir::Cast { op, a, .. } => {
            fits(a, values) && matches!(op, CastOp::Zext | CastOp::Sext | CastOp::Trunc)
        }
        Xir::Len { dst, .. } | Xir::Get { dst, .. } | Xir::Lookup { dst, .. } => fits(dst, values),
        _ => false,
    }
}

impl Lowering<'_, '_> {
    /// The value whose zero-extended bits are `scalar`.
    pub(super) fn of_scalar(&self, ty: Scalar, scalar: Operand) -> Val {
        let high = if ty == Scalar::I64 {
            self.b.splat(self.b.op(Op::ScalarLshr, [scalar, word(32)]))
        } else {
            ZERO
        };
        Val { scalar: Some(scalar), ..Val::of([self.b.splat(scalar), high]) }
    }

    fn scalar_wrap(&self, ty: Scalar, a: Operand) -> Operand {
        match ty {
            Scalar::I64 => a,
            Scalar::I32 => self.b.op(Op::In4, [a]),
            _ => self.b.op(Op::ScalarAnd, [a, Operand::Imm(ty.mask())]),
        }
    }

    fn scalar_signed(&self, ty: Scalar, a: Operand) -> Operand {
        let unused = word(64 - ty.bits());
        match (ty, a) {
            (Scalar::I64, _) => a,
            (_, Operand::Imm(bits)) => Operand::Imm(ty.signed(bits) as u64),
            (Scalar::I32, _) => self.b.op(Op::InSigned, [a]),
            _ => self.b.op(Op::ScalarAshr, [self.b.op(Op::ScalarShl, [a, unused]), unused]),
        }
    }

    /// The result of `op`, if it is uniform arithmetic or a length.
    pub(super) fn uniform(&self, op: &Xir) -> Option<Val> {
        let &dst = op.defs().first().filter(|&&dst| !self.shape.varying.contains(dst))?;
        let (b, ty, scalar) = (self.b, self.ty(dst), |value| self.get(value).scalar);
        let result = match *op {
            Xir::Len { buf, .. } => {
                let len = self.elements(buf).len;
                // The runtime admits no buffer whose length has a high word.
                return Some(Val { scalar: Some(b.copy(Class::Scalar, len)), ..Val::word(b.splat(len)) });
            }
            Xir::Cast { op: CastOp::Zext, a, .. } => return Some(self.get(a)),
            Xir::Cast { op: CastOp::Sext, a, .. } => self.scalar_signed(self.ty(a), scalar(a)?),
            Xir::Cast { a, .. } => scalar(a)?,
            Xir::Binary { op: BinOp::Add, a, b: other, .. } => {
                let addend = scalar(other)?;
                let small = matches!(addend, Operand::Imm(_)).then(|| self.scalar_signed(ty, addend));
                b.scalar_add(scalar(a)?, small.unwrap_or(addend))
            }
            Xir::Binary { op: op @ (BinOp::Shl | BinOp::Lshr | BinOp::Ashr), a, b: count, .. } => {
                let a = if op == BinOp::Ashr { self.scalar_signed(ty, scalar(a)?) } else { scalar(a)? };
                let count = match scalar(count)? {
                    Operand::Imm(count) => word(count as u32 & (ty.bits() - 1)),
                    count => b.op(Op::ScalarAnd, [count, word(ty.bits() - 1)]),
                };
                b.op(instruction(op)?, [a, count])
            }
            Xir::Binary { op, a, b: other, .. } => b.op(instruction(op)?, [scalar(a)?, scalar(other)?]),
            _ => return None,
        };
        Some(self.of_scalar(ty, self.scalar_wrap(ty, result)))
    }

    /// The test of a comparison of scalars.
    pub(super) fn uniform_test(&self, op: CmpOp, ty: Scalar, a: Operand, b: Operand) -> Test {
        let condition = match op {
            CmpOp::Eq => Condition::Equal,
            CmpOp::Ne => Condition::NotEqual,
            CmpOp::Slt => Condition::Less,
            CmpOp::Sge => Condition::NotLess,
            CmpOp::Ult => Condition::Below,
            CmpOp::Uge => Condition::NotBelow,
            _ => return self.uniform_test(op.swapped(), ty, b, a),
        };
        let is_signed = matches!(condition, Condition::Less | Condition::NotLess);
        Test { condition, args: [a, b].map(|it| if is_signed { self.scalar_signed(ty, it) } else { it }) }
    }

    /// The mask of all lanes or of none. It is set by a branch, so that no vector waits for the comparison.
    pub(super) fn uniform_compare(&self, op: CmpOp, ty: Scalar, a: Operand, b: Operand) -> Operand {
        let Test { condition, args: [a, b] } = self.uniform_test(op, ty, a, b);
        let mask = self.b.variable_of(Class::Mask, ZERO);
        self.b.when(condition, a, b, || self.b.assign(mask, ONES));
        Operand::Reg(mask)
    }
}
