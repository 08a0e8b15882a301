//! Choosing operands among the values in reach.

use xir_core::Scalar::{Bool, F32, F64, I32, I64};
use xir_core::{BinOp, CastOp, CmpOp, Op, Scalar, Type, Value};

use super::{Body, LENGTH, pick};

impl Body<'_> {
    pub(super) fn one_in(&mut self, odds: u32) -> bool {
        self.cx.rng.u32(..odds) == 0
    }

    /// Whether to leave out the guard that keeps an operation from trapping.
    pub(super) fn reckless(&mut self) -> bool {
        self.cx.features.traps && self.one_in(150)
    }

    pub(super) fn keep(&mut self, value: Value) -> Value {
        self.pool.push(value);
        value
    }

    /// A value whose type is `wanted`: as often one of the latest as any.
    pub(super) fn find(&mut self, wanted: impl Fn(Type) -> bool) -> Option<Value> {
        let most = if self.one_in(2) { 3 } else { usize::MAX };
        let found = self.pool.iter().rev().copied().filter(|&value| wanted(self.w.ty(value))).take(most);
        self.cx.rng.choice(found.collect::<Vec<_>>())
    }

    pub(super) fn literal(&mut self, ty: Scalar) -> Value {
        self.w.literal(self.cx.constant(ty))
    }

    pub(super) fn operand(&mut self, ty: Scalar) -> Value {
        let found = if self.one_in(6) { None } else { self.find(|other| other == ty.into()) };
        found.unwrap_or_else(|| self.literal(ty))
    }

    /// An `i64` below `bound`, unless reckless.
    pub(super) fn index(&mut self, bound: u64) -> Value {
        if self.one_in(3) {
            let beyond = u64::from(self.reckless());
            return self.w.literal((I64, self.cx.rng.u64(..bound + beyond)));
        }
        let any = self.operand(I64);
        match self.reckless() {
            true => any,
            false if bound.is_power_of_two() => self.w.binary_by(BinOp::And, any, bound - 1),
            false => self.w.binary_by(BinOp::Urem, any, bound),
        }
    }

    /// Mixes the bits of `value` into the first buffer, so that a wrong one shows.
    pub(super) fn observe(&mut self, value: Value) {
        let w = &mut self.w;
        let bits = match w.scalar(value) {
            F32 => w.cast(CastOp::Bitcast, value, I32),
            F64 => w.cast(CastOp::Bitcast, value, I64),
            _ => value,
        };
        let word = if w.scalar(bits) == I64 { bits } else { w.cast(CastOp::Zext, bits, I64) };
        let (buf, index) = (w.func.params[0], w.literal((I64, self.cx.rng.u64(..LENGTH))));
        let old = w.get(buf, index);
        let old = w.binary_by(BinOp::Mul, old, 31);
        let value = w.binary(BinOp::Add, old, word);
        w.push(Op::Set { buf, index, value });
    }

    /// A `bool` to branch on: often a flag, kept as a `bool` or as an integer.
    pub(super) fn condition(&mut self) -> Value {
        match self.cx.rng.u8(..5) {
            0 | 1 => {
                let flag = self.load_flag();
                let op = pick(&mut self.cx.rng, &[CmpOp::Eq, CmpOp::Ne]);
                if self.w.scalar(flag) == Bool {
                    flag
                } else {
                    self.w.compare_to(op, flag, self.cx.rng.u64(..2))
                }
            }
            2 | 3 => self.comparison(),
            _ => self.operand(Bool),
        }
    }
}
