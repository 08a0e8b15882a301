//! The pure operators on integers and Booleans. Where SPIR-V leaves something undefined, XIR's meaning is spelt out.

use rspirv::spirv::{GlslStd450Op as Glsl, Op as Spv};
use xir_core::{BinOp, CastOp, CmpOp, Op, Scalar, TrapKind, UnOp, Value};

use super::Lower;
use crate::asm::{Asm, Val};
use crate::library::LIBRARY;

impl Lower<'_, '_> {
    /// The result of `op`. `None` if it is unknown.
    pub(super) fn arithmetic(&mut self, op: &Op) -> Option<Val> {
        match *op {
            Op::Unary { op, a, .. } => match self.value(a) {
                a if op == UnOp::Copy => Some(a),
                a if a.ty.is_float() => self.float_unary(op, a),
                a => unary(&mut self.unit.asm, op, a),
            },
            Op::Binary { op, a, b, .. } if op.divides() => Some(self.divide(op, a, b)),
            Op::Binary { op, a, b, .. } => match (self.value(a), self.value(b)) {
                (a, b) if a.ty.is_float() => self.float_binary(op, a, b),
                (a, b) => self.binary(op, a, b),
            },
            Op::Compare { op, a, b, .. } => match (self.value(a), self.value(b)) {
                (a, b) if a.ty.is_float() => self.float_compare(op, a, b),
                (a, b) => Some(self.unit.asm.compare(comparison(op, a.ty)?, a, b)),
            },
            Op::Select { cond, a, b, .. } => {
                let [cond, a, b] = [cond, a, b].map(|value| self.value(value));
                Some(self.unit.asm.select(cond, a, b))
            }
            Op::Cast { op, dst, a } => {
                let (a, to) = (self.value(a), self.func.values.scalar(dst)?);
                match op {
                    CastOp::Zext | CastOp::Trunc | CastOp::Bitcast => Some(self.unit.asm.resize(a, to)),
                    CastOp::Sext => Some(self.unit.asm.unary(Spv::SConvert, to, a)),
                    _ => self.float_cast(op, a, to),
                }
            }
            _ => None,
        }
    }

    /// The results of the library's routine `name` for the type of the first of `args`.
    pub(super) fn routine(&mut self, name: &str, args: &[Val]) -> Vec<Val> {
        let routine = LIBRARY.func(&format!("{name}.{}", args[0].ty)).expect("the library has the routine");
        self.unit.call_routine(routine, args)
    }

    /// `count`, in a form that a driver cannot take for a constant. Lavapipe 26 loses the sign of a product of 16-bit
    /// numbers that is shifted right by a constant over 16 and then truncated, as in `sdiv i16 %x, 7`.
    fn hide(&mut self, count: Val) -> Val {
        let asm = &mut self.unit.asm;
        let extent = asm.launch(std::mem::offset_of!(crate::abi::Launch, extent), Scalar::I32);
        let zero = asm.lshr(extent, 31);
        let zero = asm.resize(zero, count.ty);
        asm.xor(count, zero)
    }

    fn binary(&mut self, op: BinOp, a: Val, mut b: Val) -> Option<Val> {
        use BinOp::*;
        if matches!(op, Lshr | Ashr) && a.ty.bits() > 16 && self.id.is_some() && self.unit.truncates_to_i16 {
            b = self.hide(b);
        }
        let (asm, bits) = (&mut self.unit.asm, u64::from(a.ty.bits()));
        let shift = |asm: &mut Asm, op, count| {
            let count = asm.and(count, bits - 1);
            asm.binary(op, a, count)
        };
        Some(match op {
            Add => asm.add(a, b),
            Sub => asm.sub(a, b),
            Mul => asm.mul(a, b),
            And => asm.and(a, b),
            Or => asm.or(a, b),
            Xor => asm.xor(a, b),
            Shl => shift(asm, Spv::ShiftLeftLogical, b),
            Lshr => shift(asm, Spv::ShiftRightLogical, b),
            Ashr => shift(asm, Spv::ShiftRightArithmetic, b),
            Rotl | Rotr => {
                let opposite = asm.unary(Spv::SNegate, b.ty, b);
                let (left, right) = if op == Rotl { (b, opposite) } else { (opposite, b) };
                let (high, low) =
                    (shift(asm, Spv::ShiftLeftLogical, left), shift(asm, Spv::ShiftRightLogical, right));
                asm.or(high, low)
            }
            Smulh | Umulh if a.ty == Scalar::I64 => self.routine(op.name(), &[a, b])[0],
            Smulh | Umulh => {
                let extend = if op == Smulh { Spv::SConvert } else { Spv::UConvert };
                let [x, y] = [a, b].map(|operand| asm.unary(extend, Scalar::I64, operand));
                let product = asm.mul(x, y);
                let high = asm.lshr(product, bits);
                asm.resize(high, a.ty)
            }
            Smin => asm.glsl(Glsl::SMin, &[a, b]),
            Smax => asm.glsl(Glsl::SMax, &[a, b]),
            Umin => asm.glsl(Glsl::UMin, &[a, b]),
            Umax => asm.glsl(Glsl::UMax, &[a, b]),
            _ => return None,
        })
    }

    fn divide(&mut self, op: BinOp, dividend: Value, divisor: Value) -> Val {
        let is_signed = matches!(op, BinOp::Sdiv | BinOp::Srem);
        let is_safe = self.func.values.constant(divisor).is_some_and(|it| !matches!(it.signed(), 0 | -1));
        if !is_safe {
            let b = self.value(divisor);
            let zero = self.unit.asm.compare(Spv::IEqual, b, 0);
            self.trap_if(zero, TrapKind::DivZero);
            if op == BinOp::Sdiv {
                let (a, b) = (self.value(dividend), self.value(divisor));
                let overflows = overflows(&mut self.unit.asm, a, b);
                self.trap_if(overflows, TrapKind::Overflow);
            }
        }
        let (a, mut b) = (self.value(dividend), self.value(divisor));
        let asm = &mut self.unit.asm;
        if is_signed && !is_safe {
            let overflows = overflows(asm, a, b);
            b = asm.select(overflows, 1, b);
        }
        // GPUs divide in 32 bits or more anyway.
        let (ty, extend) = (a.ty, if is_signed { Spv::SConvert } else { Spv::UConvert });
        let [x, y] = [a, b].map(|it| if ty.bits() < 32 { asm.unary(extend, Scalar::I32, it) } else { it });
        let quotient = asm.binary(if is_signed { Spv::SDiv } else { Spv::UDiv }, x, y);
        let quotient = asm.resize(quotient, ty);
        if matches!(op, BinOp::Sdiv | BinOp::Udiv) {
            return quotient;
        }
        // Vulkan leaves `OpSRem` undefined for negative operands.
        let multiple = asm.mul(quotient, b);
        asm.sub(a, multiple)
    }
}

/// Whether `a` is the least integer and `b` is -1.
fn overflows(asm: &mut Asm, a: Val, b: Val) -> Val {
    let least = asm.compare(Spv::IEqual, a, 1 << (a.ty.bits() - 1));
    let minus_one = asm.compare(Spv::IEqual, b, u64::MAX);
    asm.and(least, minus_one)
}

fn unary(asm: &mut Asm, op: UnOp, a: Val) -> Option<Val> {
    let count = match op {
        UnOp::Neg => return Some(asm.unary(Spv::SNegate, a.ty, a)),
        UnOp::Not => return Some(asm.not(a)),
        UnOp::Popcnt => population(asm, a),
        UnOp::Ctz => {
            let (below, others) = (asm.sub(a, 1), asm.not(a));
            let trailing = asm.and(below, others);
            population(asm, trailing)
        }
        UnOp::Clz => {
            // The highest set bit of 0 is -1.
            let (low, high) = halves(asm, a);
            let mut highest = asm.glsl(Glsl::FindUMsb, &[low]);
            if let Some(high) = high {
                let (is_set, within) =
                    (asm.compare(Spv::INotEqual, high, 0), asm.glsl(Glsl::FindUMsb, &[high]));
                let upper = asm.add(within, 32);
                highest = asm.select(is_set, upper, highest);
            }
            let top = asm.constant(Scalar::I32, (a.ty.bits() - 1).into());
            asm.sub(top, highest)
        }
        _ => return None,
    };
    Some(asm.resize(count, a.ty))
}

/// Vulkan counts and finds bits only in 32-bit integers.
fn halves(asm: &mut Asm, a: Val) -> (Val, Option<Val>) {
    let high = (a.ty == Scalar::I64).then(|| asm.lshr(a, 32));
    (asm.resize(a, Scalar::I32), high.map(|high| asm.resize(high, Scalar::I32)))
}

fn population(asm: &mut Asm, a: Val) -> Val {
    let (low, high) = halves(asm, a);
    let count = asm.unary(Spv::BitCount, Scalar::I32, low);
    let more = high.map(|high| asm.unary(Spv::BitCount, Scalar::I32, high));
    more.map_or(count, |more| asm.add(count, more))
}

fn comparison(op: CmpOp, ty: Scalar) -> Option<Spv> {
    Some(match op {
        CmpOp::Eq if ty == Scalar::Bool => Spv::LogicalEqual,
        CmpOp::Ne if ty == Scalar::Bool => Spv::LogicalNotEqual,
        CmpOp::Eq => Spv::IEqual,
        CmpOp::Ne => Spv::INotEqual,
        CmpOp::Slt => Spv::SLessThan,
        CmpOp::Sle => Spv::SLessThanEqual,
        CmpOp::Sgt => Spv::SGreaterThan,
        CmpOp::Sge => Spv::SGreaterThanEqual,
        CmpOp::Ult => Spv::ULessThan,
        CmpOp::Ule => Spv::ULessThanEqual,
        CmpOp::Ugt => Spv::UGreaterThan,
        CmpOp::Uge => Spv::UGreaterThanEqual,
        _ => return None,
    })
}
