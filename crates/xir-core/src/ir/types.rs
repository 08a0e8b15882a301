//! Scalars, and the types of values.

use super::{Shape, keywords};

keywords! {
    /// A type that fits a register. The list is closed: a capture numbers its aggregates after these.
    Scalar {
        Bool = "bool",
        I8 = "i8",
        I16 = "i16",
        I32 = "i32",
        I64 = "i64",
        F32 = "f32",
        F64 = "f64",
    }
}

impl Scalar {
    /// Its size, and alignment, in bytes.
    #[inline]
    pub const fn size(self) -> u32 {
        match self {
            Self::Bool | Self::I8 => 1,
            Self::I16 => 2,
            Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }

    /// How many bits a value has: 1 for `bool`.
    #[inline]
    pub const fn bits(self) -> u32 {
        if matches!(self, Self::Bool) { 1 } else { self.size() * 8 }
    }

    /// A word with the low [`Self::bits`] set.
    #[inline]
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// The low [`Self::bits`] of `bits`, read as a signed number.
    #[inline]
    pub const fn signed(self, bits: u64) -> i64 {
        let unused = 64 - self.bits();
        (bits << unused) as i64 >> unused
    }

    /// Whether it is one of `i8` to `i64`.
    pub const fn is_int(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// Whether it is `f32` or `f64`.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }
}

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// A scalar.
    Scalar(Scalar),
    /// `ref<T>`: a place in a slot.
    Ref(Shape),
    /// `buf<S>`: an array that the host owns.
    Buf(Scalar),
}

impl Type {
    /// The scalar, if it is one.
    pub fn scalar(self) -> Option<Scalar> {
        if let Self::Scalar(scalar) = self { Some(scalar) } else { None }
    }

    /// What a `ref` points to.
    pub fn pointee(self) -> Option<Shape> {
        if let Self::Ref(shape) = self { Some(shape) } else { None }
    }

    /// What a `buf` holds.
    pub fn element(self) -> Option<Scalar> {
        if let Self::Buf(scalar) = self { Some(scalar) } else { None }
    }
}

impl From<Scalar> for Type {
    fn from(scalar: Scalar) -> Self {
        Self::Scalar(scalar)
    }
}
