//! The operators on floats. Whatever only moves or changes a sign works on the bits, so no device alters them.

use rspirv::spirv::{GlslStd450Op as Glsl, Op as Spv};
use xir_core::{BinOp, CastOp, CmpOp, Const, Scalar, UnOp};

use super::Lower;
use crate::asm::{Asm, Val};

impl Lower<'_, '_> {
    /// Whether division and square root go through the library, which itself has only the device's.
    fn is_exact(&self) -> bool {
        self.id.is_some() && !self.unit.options.fast_math
    }

    fn emulates_denormals(&self, ty: Scalar) -> bool {
        let options = self.unit.options;
        let controls = if ty == Scalar::F32 { options.f32 } else { options.f64 };
        self.id.is_some() && options.emulate_denormals && !controls.denormals
    }

    pub(super) fn float_unary(&mut self, op: UnOp, a: Val) -> Option<Val> {
        let rounding = match op {
            UnOp::Neg => return Some(negate(&mut self.unit.asm, a)),
            UnOp::Abs => {
                let zero = self.unit.asm.constant(a.ty, 0);
                return Some(copy_sign(&mut self.unit.asm, a, zero));
            }
            UnOp::Sqrt if self.is_exact() => return Some(self.routine("sqrt", &[a])[0]),
            UnOp::Sqrt => return Some(self.unit.asm.glsl(Glsl::Sqrt, &[a])),
            UnOp::Floor => Glsl::Floor,
            UnOp::Ceil => Glsl::Ceil,
            UnOp::Ftrunc => Glsl::Trunc,
            // Within the library, a tie may go either way.
            UnOp::Nearest if a.ty == Scalar::F64 && self.id.is_some() => {
                let whole = self.routine("nearest", &[a])[0];
                return Some(copy_sign(&mut self.unit.asm, whole, a));
            }
            UnOp::Nearest => Glsl::RoundEven,
            _ => return None,
        };
        let lifted = if self.emulates_denormals(a.ty) { self.routine("lift", &[a])[0] } else { a };
        let whole = self.unit.asm.glsl(rounding, &[lifted]);
        // GLSL does not say which sign a zero gets.
        Some(copy_sign(&mut self.unit.asm, whole, a))
    }

    pub(super) fn float_binary(&mut self, op: BinOp, a: Val, b: Val) -> Option<Val> {
        let (is_exact, emulates, asm) = (self.is_exact(), self.emulates_denormals(a.ty), &mut self.unit.asm);
        Some(match op {
            BinOp::Add | BinOp::Mul if emulates => self.routine(op.name(), &[a, b])[0],
            BinOp::Sub if emulates => {
                let negated = negate(asm, b);
                self.routine("add", &[a, negated])[0]
            }
            BinOp::Div if is_exact => self.routine("div", &[a, b])[0],
            BinOp::Add => asm.binary(Spv::FAdd, a, b),
            BinOp::Sub => asm.binary(Spv::FSub, a, b),
            BinOp::Mul => asm.binary(Spv::FMul, a, b),
            BinOp::Div => asm.binary(Spv::FDiv, a, b),
            BinOp::Min | BinOp::Max => {
                let greater = asm.constant(Scalar::Bool, (op == BinOp::Max).into());
                self.routine("extreme", &[a, b, greater])[0]
            }
            BinOp::Copysign => copy_sign(asm, a, b),
            _ => return None,
        })
    }

    pub(super) fn float_compare(&mut self, op: CmpOp, a: Val, b: Val) -> Option<Val> {
        if matches!(op, CmpOp::Gt | CmpOp::Ge) {
            return self.float_compare(op.swapped(), b, a);
        }
        let emulated = self.emulates_denormals(a.ty).then(|| self.routine("compare", &[a, b]));
        let asm = &mut self.unit.asm;
        Some(match (op, emulated.as_deref()) {
            (CmpOp::Eq, None) => asm.compare(Spv::FOrdEqual, a, b),
            (CmpOp::Ne, None) => asm.compare(Spv::FUnordNotEqual, a, b),
            (CmpOp::Lt, None) => asm.compare(Spv::FOrdLessThan, a, b),
            (CmpOp::Le, None) => asm.compare(Spv::FOrdLessThanEqual, a, b),
            (CmpOp::Eq, Some(&[_, equal])) => equal,
            (CmpOp::Ne, Some(&[_, equal])) => asm.not(equal),
            (CmpOp::Lt, Some(&[less, _])) => less,
            (CmpOp::Le, Some(&[less, equal])) => asm.or(less, equal),
            _ => return None,
        })
    }

    pub(super) fn float_cast(&mut self, op: CastOp, a: Val, to: Scalar) -> Option<Val> {
        let (emulates, asm) = (self.emulates_denormals(Scalar::F32), &mut self.unit.asm);
        Some(match op {
            CastOp::Sitof => asm.unary(Spv::ConvertSToF, to, a),
            CastOp::Uitof => asm.unary(Spv::ConvertUToF, to, a),
            CastOp::Fconv if emulates => self.routine("fconv", &[a])[0],
            CastOp::Fconv => asm.unary(Spv::FConvert, to, a),
            CastOp::Ftosi if self.id.is_none() => asm.unary(Spv::ConvertFToS, to, a),
            CastOp::Ftosi | CastOp::Ftoui => saturate(asm, a, to, op == CastOp::Ftosi),
            _ => return None,
        })
    }
}

fn sign(ty: Scalar) -> u64 {
    1 << (ty.bits() - 1)
}

fn negate(asm: &mut Asm, a: Val) -> Val {
    let bits = asm.bits(a);
    let flipped = asm.xor(bits, sign(a.ty));
    asm.resize(flipped, a.ty)
}

fn copy_sign(asm: &mut Asm, a: Val, b: Val) -> Val {
    let (x, y) = (asm.bits(a), asm.bits(b));
    let (magnitude, sign) = (asm.and(x, !sign(a.ty)), asm.and(y, sign(a.ty)));
    let bits = asm.or(magnitude, sign);
    asm.resize(bits, a.ty)
}

/// Converts toward zero, to the nearer end of the range if it is outside, and NaN to 0.
fn saturate(asm: &mut Asm, a: Val, to: Scalar, is_signed: bool) -> Val {
    let (least, greatest) = if is_signed { (sign(to), sign(to) - 1) } else { (0, to.mask()) };
    let limit = (1_u128 << (to.bits() - u32::from(is_signed))) as f64;
    let float =
        |value: f64| if a.ty == Scalar::F32 { Const::from(value as f32) } else { Const::from(value) }.bits();
    let lowest = float(if is_signed { -limit } else { 0.0 });
    let (above, below) =
        (asm.compare(Spv::FOrdGreaterThanEqual, a, float(limit)), asm.compare(Spv::FOrdLessThan, a, lowest));
    let (not_below, not_above) = (asm.compare(Spv::FOrdGreaterThanEqual, a, lowest), asm.not(above));
    let (inside, zero) = (asm.and(not_below, not_above), asm.constant(a.ty, 0));
    let operand = asm.select(inside, a, zero);
    let result = asm.unary(if is_signed { Spv::ConvertFToS } else { Spv::ConvertFToU }, to, operand);
    let result = asm.select(below, least, result);
    asm.select(above, greatest, result)
}
