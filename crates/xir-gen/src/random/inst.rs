//! Random arithmetic and calls.

use xir_core::Scalar::{Bool, I64};
use xir_core::{BinOp, CastOp, CmpOp, FuncKind, Scalar, Type, UnOp, Value};

use super::{Body, Callee, pick, quiet_nan};

impl Body<'_> {
    /// Appends one operation, with whatever guards it needs.
    pub(super) fn inst(&mut self) {
        let ty = self.cx.scalar();
        let value = match self.cx.rng.u8(..if self.cx.boolean { 16 } else { 30 }) {
            0..2 => self.unary(ty),
            2..5 | 16..19 => self.binary(ty),
            5 => self.comparison(),
            6 => {
                let (cond, a, b) = (self.operand(Bool), self.operand(ty), self.operand(ty));
                self.w.select(cond, a, b)
            }
            7..10 => self.load_flag(),
            10..15 => return self.store_flag(),
            15 if self.cx.boolean => {
                let index = self.w.literal(0i64);
                self.w.get(self.w.func.params[0], index)
            }
            15 | 19 => self.cast(),
            20..25 => return self.memory(),
            25..28 => return self.buffer(),
            _ => return self.call(),
        };
        self.keep(value);
    }

    fn operator<T: Copy>(&mut self, all: &[T], accepts: impl Fn(T) -> bool) -> T {
        pick(&mut self.cx.rng, &all.iter().copied().filter(|&op| accepts(op)).collect::<Vec<_>>())
    }

    /// `value`, with the bits of a NaN made definite.
    fn definite(&mut self, value: Value) -> Value {
        let ty = self.w.scalar(value);
        if !ty.is_float() {
            return value;
        }
        let (number, nan) = (self.w.compare(CmpOp::Eq, value, value), self.w.literal((ty, quiet_nan(ty))));
        self.w.select(number, value, nan)
    }

    fn unary(&mut self, ty: Scalar) -> Value {
        let (op, a) = (self.operator(UnOp::ALL, |op| op.accepts(ty)), self.operand(ty));
        let value = self.w.unary(op, a);
        if matches!(op, UnOp::Copy | UnOp::Neg | UnOp::Abs) { value } else { self.definite(value) }
    }

    fn binary(&mut self, ty: Scalar) -> Value {
        let (op, a, mut b) =
            (self.operator(BinOp::ALL, |op| op.accepts(ty)), self.operand(ty), self.operand(ty));
        if op.divides() && !self.reckless() {
            let literal = self.cx.constant(ty);
            b = if self.one_in(2) && !matches!(literal.signed(), 0 | -1) {
                self.w.literal(literal)
            } else {
                // Even, and so not -1, with the second bit set, and so not 0.
                let even = self.w.binary_by(BinOp::Shl, b, 2);
                self.w.binary_by(BinOp::Or, even, 2)
            };
        }
        let value = self.w.binary(op, a, b);
        if op == BinOp::Copysign { value } else { self.definite(value) }
    }

    pub(super) fn comparison(&mut self) -> Value {
        let ty = self.cx.scalar();
        let (op, a, b) = (self.operator(CmpOp::ALL, |op| op.accepts(ty)), self.operand(ty), self.operand(ty));
        self.w.compare(op, a, b)
    }

    fn cast(&mut self) -> Value {
        let op = pick(&mut self.cx.rng, CastOp::ALL);
        let from = self.operator(Scalar::ALL, |from| Scalar::ALL.iter().any(|&to| op.accepts(from, to)));
        let (to, a) = (self.operator(Scalar::ALL, |to| op.accepts(from, to)), self.operand(from));
        let value = self.w.cast(op, a, to);
        if op == CastOp::Fconv { self.definite(value) } else { value }
    }

    pub(super) fn load_flag(&mut self) -> Value {
        self.w.load(pick(&mut self.cx.rng, &self.flags))
    }

    /// Stores what front ends keep in flags: a constant, a Boolean, or a step from the old value.
    fn store_flag(&mut self) {
        let flag = pick(&mut self.cx.rng, &self.flags);
        let ty = self.w.ty(flag).pointee().and_then(|shape| shape.scalar()).expect("a flag is a scalar");
        let value = match (self.cx.rng.u8(..8), ty) {
            (0..4, _) => self.w.literal((ty, self.cx.rng.u64(..4))),
            (_, Bool) => self.operand(Bool),
            (4 | 5, _) => {
                let cond = self.condition();
                self.w.cast(CastOp::Zext, cond, ty)
            }
            (6, _) => {
                let old = self.w.load(flag);
                self.w.binary_by(pick(&mut self.cx.rng, &[BinOp::Add, BinOp::Xor, BinOp::And]), old, 1)
            }
            _ => self.operand(ty),
        };
        self.w.store(flag, value);
    }

    pub(super) fn argument(&mut self, ty: Type) -> Option<Value> {
        match ty {
            Type::Scalar(ty) => Some(self.operand(ty)),
            Type::Ref(shape) => Some(self.place(shape)),
            _ => self.find(|other| other == ty),
        }
    }

    fn call(&mut self) {
        let Some(&Callee { func, cost, recursive }) = self.cx.rng.choice(&self.cx.callees) else { return };
        let callee = &self.w.module.funcs[func];
        if self.calls + cost > self.call_limit
            || (callee.kind, self.w.func.kind) == (FuncKind::Coro, FuncKind::Fn)
        {
            return;
        }
        let params: Vec<_> = callee.param_types().collect();
        let Some(mut args) = params.into_iter().map(|ty| self.argument(ty)).collect::<Option<Vec<_>>>()
        else {
            return;
        };
        if recursive {
            args[1] = self.w.literal((I64, self.cx.rng.u64(..super::control::DEPTH as u64)));
        }
        self.calls += cost;
        let results = self.w.call(func, args);
        self.pool.extend(results);
    }
}
