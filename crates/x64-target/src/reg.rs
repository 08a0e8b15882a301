//! The machine's registers, and sets of them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Bank;

macro_rules! registers {
    ($($name:ident)*) => {
        /// A general or XMM register, in the hardware's order.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[allow(missing_docs, reason = "these are the hardware's names")]
        pub enum Reg { $($name),* }

        impl Reg {
            /// All of them, in order.
            pub const ALL: [Self; 32] = [$(Self::$name),*];
        }
    };
}

registers! {
    Rax Rcx Rdx Rbx Rsp Rbp Rsi Rdi R8 R9 R10 R11 R12 R13 R14 R15
    Xmm0 Xmm1 Xmm2 Xmm3 Xmm4 Xmm5 Xmm6 Xmm7 Xmm8 Xmm9 Xmm10 Xmm11 Xmm12 Xmm13 Xmm14 Xmm15
}

impl Reg {
    /// Its number within its bank.
    pub const fn number(self) -> u8 {
        self as u8 % 16
    }

    /// The bank that it belongs to.
    pub const fn bank(self) -> Bank {
        if (self as u8) < 16 { Bank::Int } else { Bank::Float }
    }
}

impl fmt::Display for Reg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A set of registers.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Regs(u32);

impl Regs {
    /// The set of `regs`.
    pub const fn of(mut regs: &[Reg]) -> Self {
        let mut bits = 0;
        while let [reg, rest @ ..] = regs {
            bits |= 1 << *reg as u32;
            regs = rest;
        }
        Self(bits)
    }

    /// Whether `reg` is in it.
    pub const fn contains(self, reg: Reg) -> bool {
        self.0 >> reg as u32 & 1 != 0
    }

    /// Adds `reg`.
    pub const fn insert(&mut self, reg: Reg) {
        self.0 |= 1 << reg as u32;
    }

    /// Those in either set.
    pub const fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Those in both sets.
    pub const fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    /// Those that are not in `other`.
    pub const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Whether there are none.
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// How many there are.
    pub const fn len(self) -> u32 {
        self.0.count_ones()
    }

    /// The registers, in order.
    pub fn iter(self) -> impl Iterator<Item = Reg> + Clone {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let reg = *Reg::ALL.get(rest.trailing_zeros() as usize)?;
            rest &= rest - 1;
            Some(reg)
        })
    }
}

impl fmt::Debug for Regs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}
