//! Scalars as text.

use std::fmt;

use crate::{Const, Scalar};

/// Why text is not a literal of the type that its place asks for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LiteralError {
    /// It is not spelt as one.
    #[error("`{0}` is not a literal of type {1}")]
    Malformed(String, Scalar),
    /// It has too many bits.
    #[error("`{0}` does not fit {1}")]
    Range(String, Scalar),
}

impl Const {
    /// Reads a literal of type `ty`, as XIR text spells it.
    pub fn parse(ty: Scalar, text: &str) -> Result<Self, LiteralError> {
        let malformed = || LiteralError::Malformed(text.to_owned(), ty);
        let range = || LiteralError::Range(text.to_owned(), ty);
        let natural = |digits: &str, radix: u32| {
            if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
                return Err(malformed());
            }
            u64::from_str_radix(digits, radix).ok().filter(|&bits| bits <= ty.mask()).ok_or_else(range)
        };
        let (negative, magnitude) = text.strip_prefix('-').map_or((false, text), |rest| (true, rest));
        if ty == Scalar::Bool {
            return text.parse::<bool>().map(Self::from).map_err(|_| malformed());
        }
        if ty.is_int() {
            let bits = magnitude
                .strip_prefix("0x")
                .map_or_else(|| natural(magnitude, 10), |hex| natural(hex, 16))?;
            if negative && bits > 1 << (ty.bits() - 1) {
                return Err(range());
            }
            return Ok(Self::new(ty, if negative { bits.wrapping_neg() } else { bits }));
        }
        if text == "nan" {
            return Ok(Self::quiet_nan(ty));
        }
        if let Some(hex) = text.strip_prefix("nan:0x") {
            return Some(Self::new(ty, natural(hex, 16)?))
                .filter(|value| value.is_nan())
                .ok_or_else(malformed);
        }
        if magnitude != "inf" && !magnitude.starts_with(|first: char| first.is_ascii_digit()) {
            return Err(malformed());
        }
        let value = match ty {
            Scalar::F32 => text.parse::<f32>().map(Self::from),
            _ => text.parse::<f64>().map(Self::from),
        };
        value.map_err(|_| malformed())
    }

    /// Whether it is a float that is not a number.
    pub fn is_nan(self) -> bool {
        match self.ty() {
            Scalar::F32 => f32::from_bits(self.bits() as u32).is_nan(),
            Scalar::F64 => f64::from_bits(self.bits()).is_nan(),
            _ => false,
        }
    }

    fn quiet_nan(ty: Scalar) -> Self {
        Self::new(ty, if ty == Scalar::F32 { 0x7fc0_0000 } else { 0x7ff8 << 48 })
    }
}

/// Integers print signed, and a float as the shortest decimal that reads back. Every NaN prints as `nan`,
/// unless `{:#}` asks for text that reads back to the same bits.
impl fmt::Display for Const {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ty() {
            ty if self.is_nan() && f.alternate() && *self != Self::quiet_nan(ty) => {
                write!(f, "nan:{:#x}", self.bits())
            }
            _ if self.is_nan() => f.write_str("nan"),
            Scalar::Bool => write!(f, "{}", self.bits() != 0),
            Scalar::F32 => write!(f, "{:?}", f32::from_bits(self.bits() as u32)),
            Scalar::F64 => write!(f, "{:?}", f64::from_bits(self.bits())),
            _ => write!(f, "{}", self.signed()),
        }
    }
}
