//! Roughly what each operation costs.

use xir_core::{BinOp, CastOp, Op, UnOp, Values};

/// Whether `op` only adds a literal to a `ref`, which an addressing mode absorbs.
#[inline]
pub(crate) fn is_address(op: &Op, values: &Values) -> bool {
    match *op {
        Op::RefCast { .. } | Op::View { .. } => true,
        Op::Gep { index, .. } | Op::Arena { offset: index, .. } => values.constant(index).is_some(),
        _ => false,
    }
}

/// The cost of `op`, where an integer addition is 1.
pub(crate) fn of(op: &Op, values: &Values) -> u32 {
    match *op {
        _ if is_address(op, values) => 0,
        Op::Len { .. } | Op::Unary { op: UnOp::Copy, .. } | Op::Cast { op: CastOp::Zext, .. } => 0,
        Op::Unary { op: UnOp::Neg | UnOp::Not | UnOp::Abs, .. } => 1,
        Op::Cast { op: CastOp::Sext | CastOp::Trunc | CastOp::Bitcast, .. } => 1,
        Op::Compare { .. } | Op::Select { .. } | Op::Load { .. } => 1,
        Op::Unary { op: UnOp::Sqrt, .. } => 12,
        Op::Binary { op, .. } if op.divides() || op == BinOp::Div => 12,
        Op::Binary { op: BinOp::Mul, .. } | Op::Gep { .. } | Op::Get { .. } | Op::Peek { .. } => 2,
        Op::Binary { op: BinOp::Smulh | BinOp::Umulh | BinOp::Min | BinOp::Max, .. } => 4,
        Op::Binary { dst, .. } => 1 + u32::from(values.scalar(dst).is_some_and(|ty| ty.is_float())),
        _ => 4,
    }
}

/// How much code `op` takes, where an addition is 1.
pub(crate) fn size(op: &Op, values: &Values) -> usize {
    match op {
        _ if is_address(op, values) => 0,
        // The bounds check adds a sum, a comparison and a branch.
        Op::Peek { .. } | Op::Poke { .. } => 4,
        _ => 1,
    }
}
