//! The clobber catalog: what a site may write besides its declared result.
//!
//! The bank and the rows down to [`Row::TailFrontier`] are frozen. A new instruction adds a row, and no
//! row may touch the bank.

use serde::{Deserialize, Serialize};

use crate::Reg::*;
use crate::{AluOp, Bank, Inst, Reg, Regs, Term, TestOp};

/// The persistent lanes, in which state crosses a transition.
pub const BANK: Regs = Regs::of(&[Rdi, Rsi, R9, R10, R11, Xmm3, Xmm4, Xmm5, Xmm6, Xmm7]);

/// Registers of the catalog's rows that the allocator may give to words. They are no lanes, and the template proof
/// promises nothing of them: see [`Row::scratch`].
pub const BORROWABLE: Regs = Regs::of(&[Rdx, R8]);

macro_rules! catalog {
    ($($(#[$doc:meta])* $row:ident: [$($reg:ident),*], flags: $flags:literal;)*) => {
        /// A row of the catalog. Evidence stores its position, so new ones go last.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Row { $($(#[$doc])* $row,)* }

        impl Row {
            /// Every row, in order.
            pub const ALL: &[Self] = &[$(Self::$row),*];

            /// The registers that a site of this row may clobber.
            #[inline]
            pub const fn clobbers(self) -> Regs {
                match self { $(Self::$row => const { Regs::of(&[$(Reg::$reg),*]) },)* }
            }

            /// Whether it may clobber the flags.
            #[inline]
            pub const fn clobbers_flags(self) -> bool {
                match self { $(Self::$row => $flags,)* }
            }
        }
    };
}

catalog! {
    /// Moves an integer.
    MoveScalar: [Rax, R8], flags: false;
    /// Moves a float.
    MoveFloat: [Rax, R8, Xmm2], flags: false;
    /// Moves both words of a buffer. Lowering treats them as two integers.
    MovePair: [Rax, Rdx], flags: false;
    /// Wrapping integer arithmetic.
    Wrapping: [Rax, Rcx, R8], flags: true;
    /// Float arithmetic and conversions.
    Sse2: [Rax, Rcx, Xmm0, Xmm1, Xmm2], flags: false;
    /// An integer comparison as 0 or 1.
    Setcc: [Rax, Rcx, R8], flags: true;
    /// A buffer's length. Lowering uses the length's word itself.
    Length: [Rax, R8], flags: false;
    /// A bounds check and a load.
    CheckedGet: [Rax, Rcx, Rdx, Xmm0], flags: true;
    /// A branch on a Boolean word.
    BranchCondition: [Rax], flags: true;
    /// A plain jump.
    BranchElse: [], flags: false;
    /// A copy through memory on the way out of a region.
    TailFrontier: [Rax, Rdx, R8, Xmm2], flags: false;
    /// A shift or rotation, whose count goes through CL.
    Shift: [Rax, Rcx], flags: true;
    /// A division or high multiplication.
    Wide: [Rax, Rcx, Rdx], flags: true;
    /// A comparison fused into a branch, a guard, a selection or a float's 0 or 1.
    Compare: [Rax, Rcx, Xmm0, Xmm1], flags: true;
    /// An address, a load or a store.
    Memory: [Rax, Rcx, Rdx, Xmm0], flags: false;
    /// A jump through a table.
    Dispatch: [Rax, Rcx], flags: true;
    /// A bounds check and a store.
    CheckedSet: [Rax, Rcx], flags: true;
}

/// A place where state is not promised to stay in the lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Frontier {
    /// A routine's start, or its prologue.
    Entry,
    /// The cold exit of a checked access, or any other trap.
    Bounds,
    /// A return or a throw.
    Return,
    /// A call.
    Call,
    /// An edge into a block that an unproved edge also enters.
    SharedJoin,
    /// An edge between two parts of a routine that is too large for one realization.
    Budget,
    /// An edge whose copy alone is too large for a realization.
    Materialization,
}

/// What a site promises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Class {
    /// It writes only its result and this row.
    Row(Row),
    /// It promises nothing about the lanes.
    Frontier(Frontier),
}

impl Row {
    /// The part of its row that a site's bytes are allowed to write. Only a division cannot do without RDX.
    #[inline]
    pub const fn scratch(self) -> Regs {
        match self {
            Self::Wide => self.clobbers(),
            _ => self.clobbers().without(BORROWABLE),
        }
    }

    /// The row of a move within `bank`.
    pub const fn of_move(bank: Bank) -> Self {
        if matches!(bank, Bank::Int) { Self::MoveScalar } else { Self::MoveFloat }
    }
}

impl Inst {
    /// What this site promises.
    #[inline]
    pub fn class(&self) -> Class {
        use AluOp::{Rol, Ror, Sar, Shl, Shr};
        Class::Row(match self {
            Self::Alu { op: Shl | Shr | Sar | Rol | Ror, .. } => Row::Shift,
            Self::Alu { .. } | Self::Unary { .. } => Row::Wrapping,
            Self::Wide { .. } => Row::Wide,
            Self::Float { .. } | Self::Convert { .. } => Row::Sse2,
            Self::Set { test, .. } if test.op != TestOp::Float => Row::Setcc,
            Self::Set { .. } | Self::Select { .. } | Self::Guard { .. } => Row::Compare,
            Self::Lea { .. } | Self::Load { .. } | Self::Store { .. } => Row::Memory,
            Self::Get { .. } | Self::Peek { .. } => Row::CheckedGet,
            Self::Poke { .. } => Row::CheckedSet,
            Self::Copy { bank, .. } => Row::of_move(*bank),
            Self::Prologue { .. } => return Class::Frontier(Frontier::Entry),
            Self::Call(_) => return Class::Frontier(Frontier::Call),
        })
    }
}

impl Term {
    /// What this site promises, apart from its edges' copies.
    #[inline]
    pub fn class(&self) -> Class {
        match self {
            Self::Jump(_) => Class::Row(Row::BranchElse),
            Self::Branch(test, _) if test.op == TestOp::And && test.a == test.b => {
                Class::Row(Row::BranchCondition)
            }
            Self::Branch(..) => Class::Row(Row::Compare),
            Self::Table(..) => Class::Row(Row::Dispatch),
            Self::Catch(_) => Class::Row(Row::BranchCondition),
            Self::Return(_) | Self::Throw => Class::Frontier(Frontier::Return),
            Self::Trap(_) => Class::Frontier(Frontier::Bounds),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_row_touches_the_bank_or_a_saved_register() {
        for row in Row::ALL {
            assert_eq!(row.clobbers().and(BANK.or(crate::abi::CALLEE_SAVED)), Regs::default(), "{row:?}");
        }
    }

    #[test]
    fn the_frozen_rows_stand() {
        let show =
            |row: &Row| format!("{:?}{}", row.clobbers(), if row.clobbers_flags() { " flags" } else { "" });
        let frozen = [
            "{Rax, R8}",
            "{Rax, R8, Xmm2}",
            "{Rax, Rdx}",
            "{Rax, Rcx, R8} flags",
            "{Rax, Rcx, Xmm0, Xmm1, Xmm2}",
            "{Rax, Rcx, R8} flags",
            "{Rax, R8}",
            "{Rax, Rcx, Rdx, Xmm0} flags",
            "{Rax} flags",
            "{}",
            "{Rax, Rdx, R8, Xmm2}",
        ];
        assert_eq!(Row::ALL[..frozen.len()].iter().map(show).collect::<Vec<_>>(), frozen);
        assert_eq!(format!("{BANK:?}"), "{Rsi, Rdi, R9, R10, R11, Xmm3, Xmm4, Xmm5, Xmm6, Xmm7}");
    }
}
