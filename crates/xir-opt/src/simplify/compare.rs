//! Folding of comparisons and `select`s.

use xir_core::CmpOp::{self, *};
use xir_core::Scalar::Bool;
use xir_core::{BinOp, CastOp, UnOp, Value};

use super::{Expr, Simplifier};
use crate::interval::Interval;

impl Simplifier<'_> {
    pub(super) fn compare(&mut self, op: CmpOp, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        let folded = match (self.constant(a), self.constant(b)) {
            (Some(a), Some(b)) => Some(self.truth(op.eval(ty, a, b))),
            (Some(_), None) => Some(self.compare(op.swapped(), b, a)),
            _ if ty.is_float() => None,
            _ if a == b => Some(self.truth(op.eval(ty, 0, 0))),
            (None, Some(c)) => self.compare_with(op, a, c),
            (None, None) => None,
        };
        folded.or_else(|| self.refuted(op, a, b)).unwrap_or_else(|| self.emit(Expr::Compare(op, a, b), Bool))
    }

    fn truth(&mut self, truth: bool) -> Value {
        self.literal(Bool, truth.into())
    }

    /// The answer, if a branch on the opposite comparison leads here.
    fn refuted(&mut self, op: CmpOp, a: Value, b: Value) -> Option<Value> {
        let opposite = self.decided(self.find(Expr::Compare(op.negated()?, a, b), Bool.into())?)?;
        Some(self.unary(UnOp::Not, opposite))
    }

    fn compare_with(&mut self, op: CmpOp, a: Value, c: u64) -> Option<Value> {
        let (ty, max) = (self.ty(a), self.bits(a));
        let (at_zero, at_max) = (op.eval(ty, 0, c), op.eval(ty, max, c));
        let is_constant = match op {
            Eq | Ne => c & !max != 0,
            Slt | Sle | Sgt | Sge => at_zero == at_max && self.is_non_negative(a),
            _ => at_zero == at_max,
        };
        if is_constant {
            return Some(self.truth(at_zero));
        }
        if let Some(flag) = if ty == Bool { Some(a) } else { self.flag(a) } {
            return Some(self.choose(flag, at_max, at_zero));
        }
        let against_zero = matches!(op, Eq | Ne) && c == 0;
        match self.expr(a) {
            Expr::Select(cond, x, y) => {
                let (x, y) = (self.constant(x)?, self.constant(y)?);
                Some(self.choose(cond, op.eval(ty, x, c), op.eval(ty, y, c)))
            }
            Expr::Binary(BinOp::Xor | BinOp::Sub, x, y) if against_zero => {
                Some(self.emit(Expr::Compare(op, x, y), Bool))
            }
            // The sign of a remainder does not matter to whether it is zero.
            Expr::Binary(BinOp::Srem, x, y) if against_zero => {
                let divisor = self.constant(y).filter(|divisor| divisor.is_power_of_two())?;
                let (low, zero) = (self.with(BinOp::And, x, divisor - 1), self.literal(ty, 0));
                Some(self.compare(op, low, zero))
            }
            _ => None,
        }
    }

    /// `a` and `b`, or else either, as one comparison, if they compare one number with literals.
    pub(super) fn between(&mut self, both: bool, a: Value, b: Value) -> Option<Value> {
        let numbers = |value| {
            let Expr::Compare(op, x, literal) = self.expr(value) else { return None };
            let passing = Interval::of(op, self.ty(x), self.constant(literal)?)?;
            Some((x, if both { passing } else { passing.complement() }))
        };
        let ((x, one), (y, other)) = (numbers(a)?, numbers(b)?);
        let Interval { first, span, .. } = one.meet(other).filter(|_| x == y)?;
        let (offset, span) = (self.with(BinOp::Sub, x, first), self.literal(self.ty(x), span));
        Some(self.compare(if both { Ule } else { Ugt }, offset, span))
    }

    /// `yes` if `cond`, else `no`.
    fn choose(&mut self, cond: Value, yes: bool, no: bool) -> Value {
        match (yes, no) {
            (true, false) => self.decided(cond).unwrap_or(cond),
            (false, true) => self.unary(UnOp::Not, cond),
            _ => self.truth(yes),
        }
    }

    pub(super) fn select(&mut self, cond: Value, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        if let Some(cond) = self.constant(cond) {
            return if cond != 0 { a } else { b };
        }
        if let Expr::Unary(UnOp::Not, cond) = self.expr(cond) {
            return self.select(cond, b, a);
        }
        match (self.constant(a), self.constant(b)) {
            _ if a == b => a,
            (_, Some(0)) if ty == Bool => self.binary(BinOp::And, cond, a),
            (Some(1), _) if ty == Bool => self.binary(BinOp::Or, cond, b),
            _ if b == cond => self.binary(BinOp::And, cond, a),
            _ if a == cond => self.binary(BinOp::Or, cond, b),
            (Some(0), _) | (_, Some(1)) if ty == Bool => {
                let opposite = self.unary(UnOp::Not, cond);
                let is_and = self.constant(a) == Some(0);
                if is_and {
                    self.binary(BinOp::And, opposite, b)
                } else {
                    self.binary(BinOp::Or, opposite, a)
                }
            }
            (Some(1), Some(0)) if ty.is_int() => self.cast(CastOp::Zext, cond, ty),
            _ => self.emit(Expr::Select(cond, a, b), ty),
        }
    }
}
