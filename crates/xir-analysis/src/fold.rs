//! Constant folding.

use xir_core::{Op, Term, Value, Values};

/// The bits of the result of `op`, if it is arithmetic that does not trap on the operands that `known` gives.
#[inline]
pub fn result(op: &Op, values: &Values, known: impl Fn(Value) -> Option<u64>) -> Option<u64> {
    let ty = |value| values.scalar(value);
    match *op {
        Op::Unary { op, a, .. } => Some(op.eval(ty(a)?, known(a)?)),
        Op::Binary { op, a, b, .. } => op.eval(ty(a)?, known(a)?, known(b)?).ok(),
        Op::Compare { op, a, b, .. } => Some(op.eval(ty(a)?, known(a)?, known(b)?).into()),
        Op::Cast { op, dst, a } => Some(op.eval(ty(a)?, ty(dst)?, known(a)?)),
        Op::Select { cond, a, b, .. } => known(if known(cond)? != 0 { a } else { b }),
        _ => None,
    }
}

/// The arm that `term` takes, if it is a `br` or `switch` on a value that `known` gives.
pub fn arm(term: &Term, known: impl Fn(Value) -> Option<u64>) -> Option<usize> {
    match term {
        &Term::Br(cond, _) => Some(usize::from(known(cond)? == 0)),
        Term::Switch(switch) => Some(switch.arm(known(switch.value)?)),
        _ => None,
    }
}
