//! What each operation may do. An operation that is not listed here may do anything, and so may any call.

use xir_core::{BinOp, Op, ShapeData, Shapes, UnOp, Values, limits};

/// Whether the result of `op` depends on its operands alone. It may still trap.
///
/// A buffer operand is the same only within one step: the host may pass another to the next.
#[inline]
pub fn is_computation(op: &Op) -> bool {
    is_arithmetic(op)
        || matches!(
            op,
            Op::Gep { .. }
                | Op::RefCast { .. }
                | Op::View { .. }
                | Op::Len { .. }
                | Op::Lookup { .. }
                | Op::Arena { .. }
        )
}

/// Whether `op` computes a scalar from scalars. It may still trap.
#[inline]
pub fn is_arithmetic(op: &Op) -> bool {
    matches!(
        op,
        Op::Unary { .. } | Op::Binary { .. } | Op::Compare { .. } | Op::Select { .. } | Op::Cast { .. }
    )
}

/// Whether `op` only reads a scalar from memory that can change.
#[inline]
pub fn reads(op: &Op) -> bool {
    matches!(op, Op::Load { .. } | Op::Get { .. } | Op::Peek { .. })
}

/// Whether `op` may change memory or reach the host. An `alloca` only touches what nothing has seen yet.
#[inline]
pub fn writes(op: &Op) -> bool {
    !(is_computation(op) || reads(op) || matches!(op, Op::Alloca { .. }))
}

/// Whether `op` may trap or throw.
#[inline]
pub fn traps(op: &Op, values: &Values, shapes: &Shapes) -> bool {
    match *op {
        Op::Binary { op, b, .. } => {
            op.divides() && values.constant(b).is_none_or(|b| matches!(b.signed(), 0 | -1))
        }
        Op::Gep { .. } => checked_length(op, values, shapes).is_some(),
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

/// The length of the array, if `op` is a `gep` that must check its index at run time.
#[inline]
pub fn checked_length(op: &Op, values: &Values, shapes: &Shapes) -> Option<u32> {
    let Op::Gep { base, index, .. } = *op else { return None };
    let ShapeData::Array(len, _) = *shapes.data(values.ty(base).pointee()?) else { return None };
    values.constant(index).is_none_or(|index| index.bits() >= len.into()).then_some(len)
}

/// Whether `op` may run where it would not have, or not run at all.
#[inline]
pub fn is_pure(op: &Op, values: &Values, shapes: &Shapes) -> bool {
    is_computation(op) && !traps(op, values, shapes)
}

/// Whether `op` need not run if its result is unused.
#[inline]
pub(crate) fn is_removable(op: &Op, values: &Values, shapes: &Shapes) -> bool {
    !writes(op) && !traps(op, values, shapes)
}

/// Whether `op` is arithmetic that cannot trap and costs about as much as a load and a store.
#[inline]
pub fn is_cheap(op: &Op) -> bool {
    match *op {
        Op::Unary { op, .. } => op != UnOp::Sqrt,
        Op::Binary { op, .. } => !op.divides() && op != BinOp::Div,
        _ => is_arithmetic(op),
    }
}
