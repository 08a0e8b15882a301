//! The Rust types that stand for XIR's scalars.

use zerocopy::IntoBytes;

use crate::{Const, Scalar};

mod sealed {
    pub trait Sealed {}

    /// Keeps the traits of `zerocopy` out of public bounds.
    pub trait Plain: Sized {
        fn bytes(values: &mut [Self]) -> &mut [u8];
    }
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

/// A [`Primitive`] for which any bytes are a value: all but `bool`.
pub trait Number: Primitive + sealed::Plain {}

macro_rules! numbers {
    ($($rust:ty),*) => {$(
        impl sealed::Plain for $rust {
            #[inline]
            fn bytes(values: &mut [Self]) -> &mut [u8] {
                values.as_mut_bytes()
            }
        }

        impl Number for $rust {}
    )*};
}

numbers!(i8, u8, i16, u16, i32, u32, i64, u64, f32, f64);
