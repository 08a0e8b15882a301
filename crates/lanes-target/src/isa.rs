//! The instruction sets.

use std::fmt;

use crate::Class;

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isa {
    /// AVX2 with BMI1, BMI2 and POPCNT: 8 lanes. A mask is a vector whose words are 0 or all ones.
    Avx2,
    /// Those and AVX-512 F and DQ: 16 lanes. A mask is in a mask register.
    Avx512,
}

impl Isa {
    /// How many instances run at a time.
    pub const fn lanes(self) -> u32 {
        match self {
            Self::Avx2 => 8,
            Self::Avx512 => 16,
        }
    }

    /// The size of a vector, which has a 32-bit word for each lane.
    pub const fn vector_bytes(self) -> u32 {
        4 * self.lanes()
    }

    /// The class whose registers hold `class`.
    pub const fn bank(self, class: Class) -> Class {
        match (self, class) {
            (Self::Avx2, Class::Mask) => Class::Vector,
            _ => class,
        }
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Avx2 => "AVX2",
            Self::Avx512 => "AVX-512",
        })
    }
}
