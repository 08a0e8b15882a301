//! Traps.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Pos, keywords};

keywords! {
    /// Why an instance ended without returning.
    #[non_exhaustive]
    TrapKind {
        /// A plain `trap`.
        User = "user",
        Bounds = "bounds",
        DivZero = "div_zero",
        Overflow = "overflow",
        Stack = "stack",
        /// A finished or invalid frame was stepped.
        Frame = "frame",
    }
}

/// A trap that happened, or can.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trap {
    /// Its kind.
    pub kind: TrapKind,
    /// The code of a `trap` terminator, else 0.
    pub code: u32,
    /// The position of the instruction that trapped.
    pub pos: Option<Pos>,
}

impl Trap {
    /// A trap of `kind` with `code` at `pos`.
    pub const fn new(kind: TrapKind, code: u32, pos: Option<Pos>) -> Self {
        Self { kind, code, pos }
    }
}

impl From<TrapKind> for Trap {
    fn from(kind: TrapKind) -> Self {
        Self::new(kind, 0, None)
    }
}

impl fmt::Display for Trap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "trap {}", self.kind)?;
        if self.code != 0 { write!(f, " {}", self.code) } else { Ok(()) }
    }
}

impl std::error::Error for Trap {}
