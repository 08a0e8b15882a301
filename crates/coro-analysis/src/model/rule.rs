//! How predicates get their values.

use xir_core::{BinOp, CastOp, CmpOp, Function, Op, Scalar, UnOp, Value};

use super::Pred;

/// An operand.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Src {
    /// An integer or float of which nothing is known.
    #[default]
    Unknown,
    Literal(u64),
    Pred(Pred),
}

impl Src {
    /// `value` of `func`, if it is a literal.
    pub(super) fn literal(func: &Function, value: Value) -> Option<Self> {
        let literal = func.values.constant(value)?;
        Some(if literal.ty().is_float() { Self::Unknown } else { Self::Literal(literal.bits()) })
    }

    pub(crate) fn pred(self) -> Option<Pred> {
        if let Self::Pred(pred) = self { Some(pred) } else { None }
    }
}

/// A pure operator at the type of its operands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operator {
    Unary(UnOp, Scalar),
    Binary(BinOp, Scalar),
    Compare(CmpOp, Scalar),
    Cast(CastOp, Scalar, Scalar),
}

impl Operator {
    /// Its result, unless it traps. An operator with one operand ignores `b`.
    pub(crate) fn eval(self, a: u64, b: u64) -> Option<u64> {
        match self {
            Self::Unary(op, ty) => Some(op.eval(ty, a)),
            Self::Binary(op, ty) => op.eval(ty, a, b).ok(),
            Self::Compare(op, ty) => Some(op.eval(ty, a, b).into()),
            Self::Cast(op, from, to) => Some(op.eval(from, to, a)),
        }
    }
}

/// How a predicate gets its value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rule {
    /// [`Src::Unknown`] forgets it.
    Copy(Src),
    Select([Src; 3]),
    Apply(Operator, [Src; 2]),
    /// Nothing reads this value. What was passed gives up its place for the next call.
    Release,
}

impl Rule {
    pub(crate) const FORGET: Self = Self::Copy(Src::Unknown);

    /// The rule of `op` in `func`, if that only computes. `src` gives its operands.
    pub(super) fn of(func: &Function, op: &Op, src: impl Fn(Value) -> Src) -> Option<Self> {
        let (ty, none) = (|value| func.values.scalar(value), Src::Literal(0));
        let has_float =
            |values: [Value; 2]| values.iter().any(|&value| ty(value).is_none_or(Scalar::is_float));
        Some(match *op {
            Op::Unary { dst, a, .. }
            | Op::Binary { dst, a, .. }
            | Op::Compare { dst, a, .. }
            | Op::Cast { dst, a, .. }
            | Op::Select { dst, a, .. }
                if has_float([dst, a]) =>
            {
                Self::FORGET
            }
            Op::Unary { op: UnOp::Copy, a, .. } => Self::Copy(src(a)),
            Op::Unary { op, a, .. } => Self::Apply(Operator::Unary(op, ty(a)?), [src(a), none]),
            Op::Binary { op, a, b, .. } => Self::Apply(Operator::Binary(op, ty(a)?), [src(a), src(b)]),
            Op::Compare { op, a, b, .. } => Self::Apply(Operator::Compare(op, ty(a)?), [src(a), src(b)]),
            Op::Cast { op, dst, a } => Self::Apply(Operator::Cast(op, ty(a)?, ty(dst)?), [src(a), none]),
            Op::Select { cond, a, b, .. } => Self::Select([cond, a, b].map(src)),
            _ => return None,
        })
    }

    /// The same rule on other operands.
    pub(super) fn map(self, replace: impl Fn(Src) -> Src) -> Self {
        match self {
            Self::Copy(src) => Self::Copy(replace(src)),
            Self::Select(operands) => Self::Select(operands.map(replace)),
            Self::Apply(operator, operands) => Self::Apply(operator, operands.map(replace)),
            Self::Release => self,
        }
    }

    /// A copy, if literals or unknown operands decide the result.
    pub(super) fn folded(self) -> Self {
        match self {
            Self::Select([Src::Literal(cond), a, b]) => Self::Copy(if cond == 0 { b } else { a }),
            Self::Select([_, a, b]) if a == b => Self::Copy(a),
            Self::Apply(operator, [Src::Literal(a), Src::Literal(b)]) => {
                Self::Copy(operator.eval(a, b).map_or(Src::Unknown, Src::Literal))
            }
            Self::Apply(_, operands) if operands.contains(&Src::Unknown) => Self::FORGET,
            _ => self,
        }
    }

    /// The operands of which it takes one unchanged.
    pub(super) fn copied(&self) -> &[Src] {
        match self {
            Self::Copy(src) => std::slice::from_ref(src),
            Self::Select([_, arms @ ..]) => arms,
            Self::Apply(..) | Self::Release => &[],
        }
    }

    /// The predicates that it reads.
    pub(crate) fn uses(&self) -> impl Iterator<Item = Pred> + Clone {
        let operands: &[Src] = match self {
            Self::Copy(src) => std::slice::from_ref(src),
            Self::Select(operands) => operands,
            Self::Apply(_, operands) => operands,
            Self::Release => &[],
        };
        operands.iter().filter_map(|src| src.pred())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Def {
    pub(crate) dst: Pred,
    pub(crate) rule: Rule,
}
