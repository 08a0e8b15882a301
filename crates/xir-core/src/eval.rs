//! What the pure operators compute, on zero-extended bits. The operands' types must be ones that the
//! operator accepts; any others give bits that mean nothing.

use crate::{BinOp, CastOp, CmpOp, Scalar, TrapKind, UnOp};

/// Evaluates `$body` with the named bits read as floats of type `$ty`, and gives the result's bits.
macro_rules! float {
    ($ty:expr, |$($x:ident),*| $body:expr) => {
        if $ty == Scalar::F32 {
            $(let $x = f32::from_bits($x as u32);)*
            u64::from($body.to_bits())
        } else {
            $(let $x = f64::from_bits($x);)*
            $body.to_bits()
        }
    };
}

/// Exact for both float types, so comparisons and conversions to integers need only one.
fn widen(ty: Scalar, bits: u64) -> f64 {
    if ty == Scalar::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

fn sign_bit(ty: Scalar) -> u64 {
    1 << (ty.bits() - 1)
}

impl UnOp {
    /// `op ty a`.
    #[inline]
    pub fn eval(self, ty: Scalar, a: u64) -> u64 {
        let bits = match self {
            Self::Copy => a,
            Self::Neg if ty.is_float() => a ^ sign_bit(ty),
            Self::Neg => a.wrapping_neg(),
            Self::Not => !a,
            Self::Abs => a & !sign_bit(ty),
            Self::Sqrt => float!(ty, |a| a.sqrt()),
            // A library's rounding may hand a signalling NaN back, where the hardware makes it quiet.
            Self::Floor | Self::Ceil | Self::Ftrunc | Self::Nearest if widen(ty, a).is_nan() => {
                float!(ty, |a| a + a)
            }
            Self::Floor => float!(ty, |a| a.floor()),
            Self::Ceil => float!(ty, |a| a.ceil()),
            Self::Ftrunc => float!(ty, |a| a.trunc()),
            Self::Nearest => float!(ty, |a| a.round_ties_even()),
            Self::Clz => u64::from(a.leading_zeros().saturating_sub(64 - ty.bits())),
            Self::Ctz => u64::from(a.trailing_zeros().min(ty.bits())),
            Self::Popcnt => u64::from(a.count_ones()),
        };
        bits & ty.mask()
    }
}

impl BinOp {
    /// `op ty a, b`, or the trap that it raises.
    #[inline]
    pub fn eval(self, ty: Scalar, a: u64, b: u64) -> Result<u64, TrapKind> {
        let (width, x, y) = (ty.bits(), ty.signed(a), ty.signed(b));
        let count = b as u32 & (width - 1);
        let rotate = |left: u32| a << (left & (width - 1)) | a >> (left.wrapping_neg() & (width - 1));
        let bits = match self {
            Self::Add if ty.is_float() => float!(ty, |a, b| a + b),
            Self::Sub if ty.is_float() => float!(ty, |a, b| a - b),
            Self::Mul if ty.is_float() => float!(ty, |a, b| a * b),
            Self::Div => float!(ty, |a, b| a / b),
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::Sdiv | Self::Udiv | Self::Srem | Self::Urem if b == 0 => return Err(TrapKind::DivZero),
            Self::Sdiv if a == sign_bit(ty) && y == -1 => return Err(TrapKind::Overflow),
            Self::Sdiv => x.wrapping_div(y) as u64,
            Self::Srem => x.wrapping_rem(y) as u64,
            Self::Udiv => a / b,
            Self::Urem => a % b,
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Shl => a << count,
            Self::Lshr => a >> count,
            Self::Ashr => (x >> count) as u64,
            Self::Rotl => rotate(count),
            Self::Rotr => rotate(count.wrapping_neg()),
            Self::Smulh => ((i128::from(x) * i128::from(y)) >> width) as u64,
            Self::Umulh => ((u128::from(a) * u128::from(b)) >> width) as u64,
            Self::Smin => x.min(y) as u64,
            Self::Smax => x.max(y) as u64,
            Self::Umin => a.min(b),
            Self::Umax => a.max(b),
            Self::Min | Self::Max => match widen(ty, a).partial_cmp(&widen(ty, b)) {
                None => float!(ty, |a, b| a + b),
                // Equal floats differ at most in the sign of a zero.
                Some(order) if order.is_eq() && self == Self::Min => a | b,
                Some(order) if order.is_eq() => a & b,
                Some(order) if order.is_lt() == (self == Self::Min) => a,
                Some(_) => b,
            },
            Self::Copysign => a & !sign_bit(ty) | b & sign_bit(ty),
        };
        Ok(bits & ty.mask())
    }
}

impl CmpOp {
    /// `op ty a, b`.
    #[inline]
    pub fn eval(self, ty: Scalar, a: u64, b: u64) -> bool {
        match self {
            Self::Eq if ty.is_float() => widen(ty, a) == widen(ty, b),
            Self::Ne if ty.is_float() => widen(ty, a) != widen(ty, b),
            Self::Eq => a == b,
            Self::Ne => a != b,
            Self::Slt => ty.signed(a) < ty.signed(b),
            Self::Sle => ty.signed(a) <= ty.signed(b),
            Self::Sgt => ty.signed(a) > ty.signed(b),
            Self::Sge => ty.signed(a) >= ty.signed(b),
            Self::Ult => a < b,
            Self::Ule => a <= b,
            Self::Ugt => a > b,
            Self::Uge => a >= b,
            Self::Lt => widen(ty, a) < widen(ty, b),
            Self::Le => widen(ty, a) <= widen(ty, b),
            Self::Gt => widen(ty, a) > widen(ty, b),
            Self::Ge => widen(ty, a) >= widen(ty, b),
        }
    }
}

impl CastOp {
    /// `op from a to to`.
    #[inline]
    pub fn eval(self, from: Scalar, to: Scalar, a: u64) -> u64 {
        // Each rounds once, straight to the target.
        let round = |single: f32, double: f64| match to {
            Scalar::F32 => u64::from(single.to_bits()),
            _ => double.to_bits(),
        };
        let bits = match self {
            Self::Zext | Self::Trunc | Self::Bitcast => a,
            Self::Sext => from.signed(a) as u64,
            Self::Sitof => round(from.signed(a) as f32, from.signed(a) as f64),
            Self::Uitof => round(a as f32, a as f64),
            Self::Fconv => round(widen(from, a) as f32, widen(from, a)),
            Self::Ftosi => {
                let most = (to.mask() >> 1) as i64;
                (widen(from, a) as i64).clamp(!most, most) as u64
            }
            Self::Ftoui => (widen(from, a) as u64).min(to.mask()),
        };
        bits & to.mask()
    }
}
