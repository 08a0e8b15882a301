//! Constant folding and algebra. A literal goes on the right, and no rule makes a float inexact.
//!
//! A rule looks only at operands that are already simplified, and calls for something smaller, so the
//! recursion is shallow whatever the input.

use xir_core::BinOp::{self, *};
use xir_core::CastOp::{self, Bitcast, Sext, Sitof, Trunc, Uitof, Zext};
use xir_core::{Scalar, UnOp, Value};

use super::{Expr, Simplifier};

impl Simplifier<'_> {
    pub(super) fn unary(&mut self, op: UnOp, a: Value) -> Value {
        let ty = self.ty(a);
        if let Some(a) = self.constant(a) {
            return self.literal(ty, op.eval(ty, a));
        }
        match (op, self.expr(a)) {
            (UnOp::Copy, _) | (UnOp::Abs, Expr::Unary(UnOp::Abs, _)) => a,
            (UnOp::Neg | UnOp::Not, Expr::Unary(inner, x)) if inner == op => x,
            (UnOp::Not, Expr::Compare(op, x, y)) if let Some(op) = op.negated() => self.compare(op, x, y),
            _ => self.emit(Expr::Unary(op, a), ty),
        }
    }

    pub(super) fn binary(&mut self, op: BinOp, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        let folded = match (self.constant(a), self.constant(b)) {
            (Some(a), Some(b)) => op.eval(ty, a, b).ok().map(|bits| self.literal(ty, bits)),
            (Some(_), None) if op.commutes() => Some(self.binary(op, b, a)),
            (None, Some(b)) if ty.is_float() => self.float_by_literal(op, a, b),
            _ if ty.is_float() => None,
            (None, Some(b)) if op.divides() => self.divide(op, a, b),
            (None, Some(b)) => self.by_literal(op, a, b),
            _ => self.by_variable(op, a, b),
        };
        folded.unwrap_or_else(|| self.emit(Expr::Binary(op, a, b), ty))
    }

    /// `op a, literal`.
    pub(super) fn with(&mut self, op: BinOp, a: Value, literal: u64) -> Value {
        let b = self.literal(self.ty(a), literal);
        self.binary(op, a, b)
    }

    /// The operator, the variable and the literal of `value`, if it has that form.
    pub(super) fn split(&self, value: Value) -> Option<(BinOp, Value, u64)> {
        let Expr::Binary(op, a, b) = self.expr(value) else { return None };
        Some((op, a, self.constant(b)?))
    }

    /// Whether the current block computes `value`.
    fn is_local(&self, value: Value) -> bool {
        self.find_with_block(self.expr(value), self.ty(value).into()) == Some((value, self.block))
    }

    /// The `bool` of which `value` is the extension.
    pub(super) fn flag(&self, value: Value) -> Option<Value> {
        let Expr::Cast(Zext, flag) = self.expr(value) else { return None };
        (self.ty(flag) == Scalar::Bool).then_some(flag)
    }

    /// Dividing by a power of two is multiplying by its reciprocal, if that is a normal number too.
    fn float_by_literal(&mut self, op: BinOp, a: Value, c: u64) -> Option<Value> {
        let ty = self.ty(a);
        let (fraction_bits, bias) = if ty == Scalar::F32 { (23, 127) } else { (52, 1023) };
        let sign = c & !(ty.mask() >> 1);
        let exponent = (c ^ sign) >> fraction_bits;
        let exact = op == Div && c.trailing_zeros() >= fraction_bits && (1..2 * bias).contains(&exponent);
        exact.then(|| self.with(Mul, a, sign | (2 * bias - exponent) << fraction_bits))
    }

    fn by_literal(&mut self, op: BinOp, a: Value, c: u64) -> Option<Value> {
        let (ty, bits) = (self.ty(a), self.bits(a));
        let (ones, width) = (ty.mask(), u64::from(ty.bits()));
        Some(match (op, self.split(a)) {
            (Shl | Lshr | Ashr | Rotl | Rotr, _) if c >= width => self.with(op, a, c % width),
            (Add | Sub | Or | Xor | Shl | Lshr | Ashr | Rotl | Rotr, _) if c == 0 => a,
            (Mul, _) if c == 0 => self.literal(ty, 0),
            (And, _) if bits & c == 0 => self.literal(ty, 0),
            (And, _) if bits & !c == 0 => a,
            (Or, _) if bits & !c == 0 => self.literal(ty, c),
            (Xor, _) if c == ones => self.unary(UnOp::Not, a),
            (Mul, _) if c == ones => self.unary(UnOp::Neg, a),
            (Mul, _) if c.is_power_of_two() => self.with(Shl, a, c.trailing_zeros().into()),
            (Sub, _) => self.with(Add, a, c.wrapping_neg()),
            (Ashr, _) if self.is_non_negative(a) => self.with(Lshr, a, c),
            // Going back to the operand of a sum in another block would keep both in registers.
            (Add, Some((Add, _, d))) if c.wrapping_add(d) & ones != 0 && !self.is_local(a) => return None,
            (Add | Mul | And | Or | Xor, Some((inner, x, d))) if inner == op => {
                self.with(op, x, op.eval(ty, c, d).ok()?)
            }
            (Shl | Lshr | Ashr, Some((inner, x, d))) if inner == op && c + d < width => {
                self.with(op, x, c + d)
            }
            (Lshr, Some((Shl, x, d))) if c == d => self.with(And, x, ones >> c),
            (Shl, Some((Lshr | Ashr, x, d))) if c == d => self.with(And, x, ones << c),
            (Xor, _) if let (1, Some(flag)) = (c, self.flag(a)) => {
                let flag = self.unary(UnOp::Not, flag);
                self.cast(Zext, flag, ty)
            }
            // One field of a packed word.
            (And, _) if let Expr::Binary(Or | Xor, x, y) = self.expr(a) => {
                let (kept, _) = [(x, y), (y, x)].into_iter().find(|&(_, other)| self.bits(other) & c == 0)?;
                let mask = self.literal(ty, c);
                if self.bits(kept) & !c == 0 { kept } else { self.emit(Expr::Binary(And, kept, mask), ty) }
            }
            _ => return None,
        })
    }

    fn by_variable(&mut self, op: BinOp, a: Value, b: Value) -> Option<Value> {
        let ty = self.ty(a);
        let width = u64::from(ty.bits());
        Some(match (op, self.expr(a), self.expr(b)) {
            (Sub | Xor, ..) if a == b => self.literal(ty, 0),
            (And | Or | Smin | Smax | Umin | Umax, ..) if a == b => a,
            (Sub, ..) if self.constant(a) == Some(0) => self.unary(UnOp::Neg, b),
            (Sub, Expr::Binary(Add, x, y), _) | (Xor, Expr::Binary(Xor, x, y), _) if b == x || b == y => {
                if b == x { y } else { x }
            }
            (Add, Expr::Binary(Sub, x, y), _) if y == b => x,
            (Add, _, Expr::Unary(UnOp::Neg, y)) => self.emit(Expr::Binary(Sub, a, y), ty),
            (Sdiv | Srem, ..) if self.is_non_negative(a) && self.is_non_negative(b) => {
                self.binary(if op == Sdiv { Udiv } else { Urem }, a, b)
            }
            (Shl | Lshr | Ashr | Rotl | Rotr, _, Expr::Binary(And, count, mask))
                if self.constant(mask).is_some_and(|mask| mask % width == width - 1) =>
            {
                self.binary(op, a, count)
            }
            (And | Or, Expr::Compare(..), Expr::Compare(..)) => self.between(op == And, a, b)?,
            (And | Or | Xor, Expr::Cast(Zext, _), Expr::Cast(Zext, _)) => {
                let flag = self.binary(op, self.flag(a)?, self.flag(b)?);
                self.cast(Zext, flag, ty)
            }
            (Or | Xor | Add, Expr::Binary(Shl, ..), _) => self.rotation(a, b)?,
            (Or | Xor | Add, _, Expr::Binary(Shl, ..)) => self.rotation(b, a)?,
            _ => return None,
        })
    }

    /// The rotation whose two halves are `left` and `right`.
    fn rotation(&mut self, left: Value, right: Value) -> Option<Value> {
        let ((_, x, up), (op, y, down)) = (self.split(left)?, self.split(right)?);
        (op == Lshr && x == y && up + down == self.ty(x).bits().into()).then(|| self.with(Rotl, x, up))
    }

    pub(super) fn cast(&mut self, op: CastOp, a: Value, to: Scalar) -> Value {
        if let Some(bits) = self.constant(a) {
            return self.literal(to, op.eval(self.ty(a), to, bits));
        }
        match (op, self.expr(a)) {
            (Sext, _) if self.is_non_negative(a) => self.cast(Zext, a, to),
            (Uitof, _) if self.is_non_negative(a) => self.cast(Sitof, a, to),
            (Bitcast, Expr::Cast(Bitcast, x)) => x,
            (Zext | Sext | Trunc, Expr::Cast(inner, x)) if inner == op => self.cast(op, x, to),
            (Trunc, Expr::Cast(inner @ (Zext | Sext), x)) => self.resize(inner, x, to),
            _ => self.emit(Expr::Cast(op, a), to),
        }
    }

    /// `a` as a `to`: truncated, unchanged, or extended by `widen`.
    pub(super) fn resize(&mut self, widen: CastOp, a: Value, to: Scalar) -> Value {
        match self.ty(a).bits().cmp(&to.bits()) {
            std::cmp::Ordering::Less => self.cast(widen, a, to),
            std::cmp::Ordering::Equal => a,
            std::cmp::Ordering::Greater => self.cast(Trunc, a, to),
        }
    }
}
