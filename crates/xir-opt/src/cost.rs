//! What each operation may do, and roughly what it costs. An operation that is not listed may do anything.

use xir_core::{BinOp, CastOp, Op, ShapeData, Shapes, UnOp, Values, limits};

/// Whether `op` may change memory or reach the host. An `alloca` only touches what nothing has seen yet.
#[inline]
pub(crate) fn writes(op: &Op) -> bool {
    !(is_computation(op) || reads(op) || matches!(op, Op::Alloca { .. }))
}

/// Whether `op` only reads a scalar from memory that can change.
#[inline]
pub(crate) fn reads(op: &Op) -> bool {
    matches!(op, Op::Load { .. } | Op::Get { .. } | Op::Peek { .. })
}

/// Whether the result of `op` depends on its operands alone. It may still trap.
#[inline]
pub(crate) fn is_computation(op: &Op) -> bool {
    use Op::*;
    matches!(
        op,
        Unary { .. }
            | Binary { .. }
            | Compare { .. }
            | Select { .. }
            | Cast { .. }
            | Gep { .. }
            | RefCast { .. }
            | View { .. }
            | Len { .. }
            | Lookup { .. }
            | Arena { .. }
    )
}

/// Whether `op` may trap.
#[inline]
pub(crate) fn traps(op: &Op, values: &Values, shapes: &Shapes) -> bool {
    match *op {
        Op::Binary { op, b, .. } => {
            op.divides() && values.constant(b).is_none_or(|b| matches!(b.signed(), 0 | -1))
        }
        Op::Gep { base, index, .. } => match values.ty(base).pointee().map(|shape| shapes.data(shape)) {
            Some(&ShapeData::Array(len, _)) => {
                values.constant(index).is_none_or(|at| at.bits() >= len.into())
            }
            _ => false,
        },
        Op::Lookup { .. } => true,
        Op::Arena { dst, offset } => {
            let size = values.ty(dst).pointee().map_or(0, |shape| shapes.size(shape));
            let end = values.constant(offset).and_then(|offset| offset.bits().checked_add(size.into()));
            end.is_none_or(|end| end > limits::ARENA_MIN_BYTES.into())
        }
        Op::Alloca { .. } | Op::Load { .. } | Op::Store { .. } | Op::Assign { .. } | Op::Splat { .. } => {
            false
        }
        _ => !is_computation(op),
    }
}

/// Whether `op` may run where it would not have, or not run at all.
#[inline]
pub(crate) fn is_pure(op: &Op, values: &Values, shapes: &Shapes) -> bool {
    is_computation(op) && !traps(op, values, shapes)
}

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
