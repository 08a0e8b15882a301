//! Division and remainder by a literal, as multiplication by its rounded-up reciprocal.
//!
//! With `m = ceil(2^s / d)` and the error `e = m * d - 2^s`, `(x * m) >> s` is `x / d` for every `x` with
//! `x * e < 2^s`. Narrow types multiply in 64 bits, where the product fits.

use xir_core::BinOp::{self, *};
use xir_core::Scalar::I64;
use xir_core::entity::EntityRef;
use xir_core::{CastOp, CmpOp, UnOp, Value};

use super::{Expr, Simplifier};

/// The least shift from `least` up, and its multiplier, that divide every number up to `max` by `divisor`.
/// The divisor is at most 2^63, so the shift is at most 127.
fn reciprocal(divisor: u64, max: u64, least: u32) -> (u32, u128) {
    let mut candidates = (least..128).map(|shift| (shift, (1u128 << shift).div_ceil(divisor.into())));
    let exact =
        |&(shift, m): &(u32, u128)| (m * u128::from(divisor) - (1 << shift)) * u128::from(max) < 1 << shift;
    candidates.find(exact).expect("the error is below 2^63, so a shift of 127 is exact")
}

impl Simplifier<'_> {
    /// `op a, c` without a division, unless it may trap.
    pub(super) fn divide(&mut self, op: BinOp, a: Value, c: u64) -> Option<Value> {
        let ty = self.ty(a);
        let signed = ty.signed(c);
        Some(match op {
            _ if c == 0 => return None,
            Sdiv if signed == -1 => return None,
            Srem if signed.unsigned_abs() == 1 => self.literal(ty, 0),
            Sdiv | Srem if signed > 0 && self.is_non_negative(a) => {
                self.divide(if op == Sdiv { Udiv } else { Urem }, a, c)?
            }
            Udiv => self.unsigned_quotient(a, c),
            Sdiv if signed > 0 => self.signed_quotient(a, c),
            Sdiv => {
                let quotient = self.signed_quotient(a, signed.unsigned_abs());
                self.unary(UnOp::Neg, quotient)
            }
            Urem if c.is_power_of_two() => self.with(And, a, c - 1),
            _ => self.remainder(op, a, c),
        })
    }

    fn remainder(&mut self, op: BinOp, a: Value, c: u64) -> Value {
        let (ty, fresh) = (self.ty(a), self.infos.len());
        let size = if op == Urem { c } else { ty.signed(c).unsigned_abs() };
        let quotient =
            if op == Urem { self.unsigned_quotient(a, size) } else { self.signed_quotient(a, size) };
        let multiple = self.with(Mul, quotient, size);
        let (remainder, divisor) = (self.binary(Sub, a, multiple), self.literal(ty, c));
        // The subtraction does not show how small the result is, nor what it is.
        if remainder.index() >= fresh {
            let expr = Expr::Binary(op, a, divisor);
            let bits = self.possible_bits(expr, ty);
            self.infos[remainder.index()].bits &= bits;
            self.infos[remainder.index()].expr = expr;
        }
        remainder
    }

    fn unsigned_quotient(&mut self, a: Value, d: u64) -> Value {
        let (ty, max) = (self.ty(a), self.bits(a));
        if d.is_power_of_two() {
            return self.with(Lshr, a, d.trailing_zeros().into());
        }
        if d > max / 2 {
            let d = self.literal(ty, d);
            let reaches = self.compare(CmpOp::Uge, a, d);
            return self.cast(CastOp::Zext, reaches, ty);
        }
        let x = self.resize(CastOp::Zext, a, I64);
        let (shift, m) = reciprocal(d, max, 0);
        let quotient = if m.checked_mul(max.into()).is_some_and(|product| product >> 64 == 0) {
            let product = self.with(Mul, x, m as u64);
            self.with(Lshr, product, shift.into())
        } else {
            let (shift, m) = reciprocal(d, max, 64);
            let high = self.with(Umulh, x, m as u64);
            if m >> 64 == 0 {
                self.with(Lshr, high, u64::from(shift - 64))
            } else {
                // The multiplier has 65 bits, so `x` must be added: halve the sum before it can overflow.
                let gap = self.binary(Sub, x, high);
                let half = self.with(Lshr, gap, 1);
                let sum = self.binary(Add, half, high);
                self.with(Lshr, sum, u64::from(shift - 65))
            }
        };
        self.resize(CastOp::Zext, quotient, ty)
    }

    /// `a / d` toward zero, where `d` is a magnitude.
    fn signed_quotient(&mut self, a: Value, d: u64) -> Value {
        let ty = self.ty(a);
        let top = u64::from(ty.bits() - 1);
        if d == 1 {
            return a;
        }
        if d.is_power_of_two() {
            let (shift, low) = (u64::from(d.trailing_zeros()), self.literal(ty, d - 1));
            // A branch may have found that nothing is left over to round.
            let rest = self.find(Expr::Binary(And, a, low), ty.into()).and_then(|rest| self.decided(rest));
            if rest.and_then(|rest| self.constant(rest)) == Some(0) {
                return self.with(Ashr, a, shift);
            }
            let sign = if shift == 1 { a } else { self.with(Ashr, a, top) };
            let bias = self.with(Lshr, sign, top + 1 - shift);
            let biased = self.binary(Add, a, bias);
            return self.with(Ashr, biased, shift);
        }
        let floor = if ty == I64 {
            let (shift, m) = reciprocal(d, 1 << top, 64);
            let high = self.with(Smulh, a, m as u64);
            // `smulh` takes a multiplier with its top bit set for 2^64 less.
            let high = if m >> 63 == 0 { high } else { self.binary(Add, high, a) };
            self.with(Ashr, high, u64::from(shift - 64))
        } else {
            let (shift, m) = reciprocal(d, 1 << top, 0);
            let x = self.cast(CastOp::Sext, a, I64);
            let product = self.with(Mul, x, m as u64);
            let floor = self.with(Ashr, product, shift.into());
            self.cast(CastOp::Trunc, floor, ty)
        };
        let is_negative = self.with(Lshr, a, top);
        self.binary(Add, floor, is_negative)
    }
}
