//! The Rust types that stand for XIR's scalars.

use crate::{Const, Scalar};

mod sealed {
    pub trait Sealed {}
}

/// A Rust type with the bits of a scalar. XIR's integers have no sign, so both `i32` and `u32` are one.
pub trait Primitive: Copy + sealed::Sealed {
    /// The scalar that it stands for.
    const SCALAR: Scalar;

    /// The value with the low bits of `value`.
    fn from_const(value: Const) -> Self;

    /// Itself as a scalar.
    fn to_const(self) -> Const;
}

macro_rules! primitives {
    ($($($rust:ty),+ => $scalar:ident, |$bits:ident| $from:expr, |$value:ident| $to:expr;)*) => {$($(
        impl sealed::Sealed for $rust {}

        impl Primitive for $rust {
            const SCALAR: Scalar = Scalar::$scalar;

            #[inline]
            fn from_const(value: Const) -> Self {
                let $bits = value.bits();
                $from
            }

            #[inline]
            fn to_const(self) -> Const {
                let $value = self;
                Const::new(Self::SCALAR, $to as u64)
            }
        }
    )+)*};
}

primitives! {
    bool => Bool, |bits| bits != 0, |value| value;
    i8, u8 => I8, |bits| bits as Self, |value| value;
    i16, u16 => I16, |bits| bits as Self, |value| value;
    i32, u32 => I32, |bits| bits as Self, |value| value;
    i64, u64 => I64, |bits| bits as Self, |value| value;
    f32 => F32, |bits| Self::from_bits(bits as u32), |value| value.to_bits();
    f64 => F64, |bits| Self::from_bits(bits), |value| value.to_bits();
}
