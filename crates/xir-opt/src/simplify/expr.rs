//! Computations without their results, as keys and as patterns to match.

use xir_analysis::bits;
use xir_core::{BinOp, CastOp, CmpOp, Op, Scalar, Table, Type, UnOp, Value};

use super::Simplifier;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Expr {
    /// A parameter, a literal, or the result of a load or a call.
    Opaque,
    Unary(UnOp, Value),
    Binary(BinOp, Value, Value),
    Compare(CmpOp, Value, Value),
    Select(Value, Value, Value),
    Cast(CastOp, Value),
    Gep(Value, Value),
    RefCast(Value),
    View(u32, Value),
    Len(Value),
    Lookup(Table, Value),
    Arena(Value),
}

impl Expr {
    /// The result and the expression of `op`, if it is a computation.
    #[inline]
    pub(super) fn of(op: &Op) -> Option<(Value, Self)> {
        Some(match *op {
            Op::Unary { op, dst, a } => (dst, Self::Unary(op, a)),
            Op::Binary { op, dst, a, b } => (dst, Self::Binary(op, a, b)),
            Op::Compare { op, dst, a, b } => (dst, Self::Compare(op, a, b)),
            Op::Select { dst, cond, a, b } => (dst, Self::Select(cond, a, b)),
            Op::Cast { op, dst, a } => (dst, Self::Cast(op, a)),
            Op::Gep { dst, base, index } => (dst, Self::Gep(base, index)),
            Op::RefCast { dst, base } => (dst, Self::RefCast(base)),
            Op::View { offset, dst, base } => (dst, Self::View(offset, base)),
            Op::Len { dst, buf } => (dst, Self::Len(buf)),
            Op::Lookup { table, dst, index } => (dst, Self::Lookup(table, index)),
            Op::Arena { dst, offset } => (dst, Self::Arena(offset)),
            _ => return None,
        })
    }

    #[inline]
    pub(super) fn to_op(self, dst: Value) -> Op {
        match self {
            Self::Unary(op, a) => Op::Unary { op, dst, a },
            Self::Binary(op, a, b) => Op::Binary { op, dst, a, b },
            Self::Compare(op, a, b) => Op::Compare { op, dst, a, b },
            Self::Select(cond, a, b) => Op::Select { dst, cond, a, b },
            Self::Cast(op, a) => Op::Cast { op, dst, a },
            Self::Gep(base, index) => Op::Gep { dst, base, index },
            Self::RefCast(base) => Op::RefCast { dst, base },
            Self::View(offset, base) => Op::View { offset, dst, base },
            Self::Len(buf) => Op::Len { dst, buf },
            Self::Lookup(table, index) => Op::Lookup { table, dst, index },
            Self::Arena(offset) => Op::Arena { dst, offset },
            Self::Opaque => unreachable!("nothing computes an opaque value"),
        }
    }

    /// A number that expressions share exactly if they are the same up to the order of operands.
    #[inline]
    pub(super) fn key(self, ty: Type) -> u128 {
        let id = Value::as_u32;
        let ty = ty.pointee().or(ty.scalar().map(Into::into)).map_or(0, |shape| shape.as_u32());
        let (kind, op, words) = match self {
            Self::Opaque => (0, 0, [0; 3]),
            Self::Unary(op, a) => (1, op as u32, [id(a), 0, 0]),
            Self::Binary(op, a, b) if op.commutes() && b < a => (2, op as u32, [id(b), id(a), 0]),
            Self::Binary(op, a, b) => (2, op as u32, [id(a), id(b), 0]),
            Self::Compare(op, a, b) if b < a => (3, op.swapped() as u32, [id(b), id(a), 0]),
            Self::Compare(op, a, b) => (3, op as u32, [id(a), id(b), 0]),
            Self::Select(cond, a, b) => (4, 0, [id(cond), id(a), id(b)]),
            Self::Cast(op, a) => (5, op as u32, [id(a), ty, 0]),
            Self::Gep(base, index) => (6, 0, [id(base), id(index), 0]),
            Self::RefCast(base) => (7, 0, [id(base), ty, 0]),
            Self::View(offset, base) => (7, 0, [id(base), ty, offset]),
            Self::Len(buf) => (8, 0, [id(buf), 0, 0]),
            Self::Lookup(table, index) => (9, 0, [table.as_u32(), id(index), 0]),
            Self::Arena(offset) => (10, 0, [id(offset), ty, 0]),
        };
        words.into_iter().fold(u128::from(kind << 8 | op), |key, word| key << 32 | u128::from(word))
    }
}

impl Simplifier<'_> {
    /// The bits that may be set in the result of `expr`.
    #[inline]
    pub(super) fn possible_bits(&mut self, expr: Expr, ty: Scalar) -> u64 {
        // Only the type of the result counts.
        let dst = match self.zeros[ty as usize] {
            Some(zero) => zero,
            None => self.literal(ty, 0),
        };
        self.zeros[ty as usize] = Some(dst);
        bits::possible(&expr.to_op(dst), &self.func.values, |value| self.bits(value))
    }
}
