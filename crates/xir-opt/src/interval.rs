//! The integers that pass a comparison with a literal.

use xir_core::{CmpOp, Scalar};

/// `first` and the `span` integers after it, which wrap round at `mask`. It is neither empty nor everything.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Interval {
    pub(crate) first: u64,
    pub(crate) span: u64,
    mask: u64,
}

impl Interval {
    /// The `x` for which `op x, literal` holds.
    pub(crate) fn of(op: CmpOp, ty: Scalar, literal: u64) -> Option<Self> {
        use CmpOp::*;
        let mask = Some(ty.mask()).filter(|_| ty.is_int())?;
        let least = if matches!(op, Slt | Sle | Sgt | Sge) { mask / 2 + 1 } else { 0 };
        let below = literal.wrapping_sub(least) & mask;
        let (first, span) = match op {
            Eq => (literal, 0),
            Slt | Ult => (least, below.checked_sub(1)?),
            Sle | Ule => (least, below),
            Ne | Sge | Uge | Sgt | Ugt => return Some(Self::of(op.negated()?, ty, literal)?.complement()),
            _ => return None,
        };
        (span < mask).then_some(Self { first, span, mask })
    }

    pub(crate) fn complement(self) -> Self {
        let first = self.first.wrapping_add(self.span + 1) & self.mask;
        Self { first, span: self.mask - self.span - 1, ..self }
    }

    /// What the two share, if that is one interval.
    pub(crate) fn meet(self, other: Self) -> Option<Self> {
        let into = |outer: Self, inner: Self| {
            let left = outer.span.checked_sub(inner.first.wrapping_sub(outer.first) & self.mask)?;
            Some(Self { span: inner.span.min(left), ..inner })
        };
        match (into(self, other), into(other, self)) {
            (Some(one), Some(another)) => (one == another).then_some(one),
            (one, another) => one.or(another),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn has(interval: Interval, x: u64) -> bool {
        x.wrapping_sub(interval.first) & interval.mask <= interval.span
    }

    #[test]
    fn each_pair_of_tests_meets_in_just_the_bytes_that_pass_both() {
        use CmpOp::*;
        let tests = [Eq, Ne, Slt, Sle, Sgt, Sge, Ult, Ule, Ugt, Uge]
            .into_iter()
            .flat_map(|op| [0, 1, 48, 127, 128, 200, 255].map(|literal| (op, literal)))
            .filter_map(|(op, literal)| Some((op, literal, Interval::of(op, Scalar::I8, literal)?)));
        let mut met = 0;
        for (op, literal, one) in tests.clone() {
            assert!((0..256).all(|x| has(one, x) == op.eval(Scalar::I8, x, literal)), "{op:?} {literal}");
            for (both, other) in tests.clone().filter_map(|(.., other)| Some((one.meet(other)?, other))) {
                assert!(
                    (0..256).all(|x| has(both, x) == (has(one, x) && has(other, x))),
                    "{one:?} {other:?}"
                );
                met += 1;
            }
        }
        assert!(met > 1000);
    }
}
