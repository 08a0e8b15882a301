//! The plan's instructions. Each is one machine operation, with whatever moves its operands need.
//!
//! An integer narrower than a word is always held zero-extended. An `f32` is the low half of its word,
//! and the high half means nothing.

use serde::{Deserialize, Serialize};

use crate::{
    Addr, AluOp, Bank, Base, Callee, ConvertOp, FloatOp, Size, Test, TrapId, UnaryOp, WideOp, Width, Window,
    Word,
};

/// The parts of a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Call {
    /// Who is called.
    pub callee: Callee,
    /// The environment, then the arguments.
    pub args: Vec<Word>,
    /// A word for each result.
    pub results: Vec<Word>,
}

/// An instruction. `dst` is its result. Evidence stores a variant's position, so new ones go last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's line names its fields")]
pub enum Inst {
    /// `dst = a op b`
    Alu { op: AluOp, width: Width, dst: Word, a: Word, b: Word },
    /// `dst = op a`
    Unary { op: UnaryOp, width: Width, dst: Word, a: Word },
    /// `dst = a op b`
    Wide { op: WideOp, width: Width, dst: Word, a: Word, b: Word },
    /// `dst = a op b`
    Float { op: FloatOp, width: Width, dst: Word, a: Word, b: Word },
    /// `dst = op a`
    Convert { op: ConvertOp, width: Width, dst: Word, a: Word },
    /// `dst = test ? 1 : 0`
    Set { dst: Word, test: Test },
    /// `dst = test ? a : b`, on integers
    Select { dst: Word, test: Test, a: Word, b: Word },
    /// `dst = addr`
    Lea { width: Width, dst: Word, addr: Addr },
    /// `dst = *addr`, zero-extended
    Load { size: Size, dst: Word, addr: Addr },
    /// `*addr = src`
    Store { size: Size, addr: Addr, src: Word },
    /// `dst = base[index]`, zero-extended, or `trap` unless `index < len`
    Get { size: Size, dst: Word, base: Word, index: Word, len: Word, trap: TrapId },
    /// `trap` if `test`
    Guard { test: Test, trap: TrapId },
    /// `results = callee(args)`, or return the callee's status if it is not 0, unless [`crate::Term::Catch`] follows
    Call(Box<Call>),
    /// `dst = a`. If both have one home, it takes no code.
    Copy { bank: Bank, dst: Word, a: Word },
    /// `dst = *at`, zero-extended, or the window's trap
    Peek { size: Size, dst: Word, at: Window },
    /// `*at = src`, or the window's trap
    Poke { size: Size, at: Window, src: Word },
    /// The stack frame may be built here in place of at the entry: see [`crate::Routine::framed`]
    Prologue { env: Word },
}

/// Calls `$visit` on a reference to each operand, shared or mutable as `$inst` is.
macro_rules! operands {
    (@addr $addr:expr, $visit:expr) => {{
        let Addr { base, index, .. } = $addr;
        if let Base::Word(base) = base {
            $visit(base);
        }
        if let Some((index, _)) = index {
            $visit(index);
        }
    }};
    ($inst:expr, $visit:expr, $iter:ident) => {{
        #[allow(unused_mut, reason = "a closure needs it, and a reference to one does not")]
        let mut visit = $visit;
        match $inst {
            Inst::Unary { a, .. } | Inst::Convert { a, .. } | Inst::Copy { a, .. } | Inst::Prologue { env: a } => visit(a),
            Inst::Alu { a, b, .. }
            | Inst::Wide { a, b, .. }
            | Inst::Float { a, b, .. }
            | Inst::Set { test: Test { a, b, .. }, .. }
            | Inst::Guard { test: Test { a, b, .. }, .. } => {
                visit(a);
                visit(b);
            }
            Inst::Select { test: Test { a: x, b: y, .. }, a, b, .. } => [x, y, a, b].into_iter().for_each(visit),
            Inst::Lea { addr, .. } | Inst::Load { addr, .. } => operands!(@addr addr, visit),
            Inst::Store { addr, src, .. } => {
                operands!(@addr addr, visit);
                visit(src);
            }
            Inst::Get { base, index, len, .. } => [base, index, len].into_iter().for_each(visit),
            Inst::Peek { at: Window { base, start, end, .. }, .. } => [base, start, end].into_iter().for_each(visit),
            Inst::Poke { at: Window { base, start, end, .. }, src, .. } => [base, start, end, src].into_iter().for_each(visit),
            Inst::Call(call) => call.args.$iter().for_each(visit),
        }
    }};
}

/// The words that `$inst` defines, shared or mutable as it is.
macro_rules! results {
    ($inst:expr, $one:path, $all:ident) => {
        match $inst {
            Inst::Alu { dst, .. }
            | Inst::Unary { dst, .. }
            | Inst::Wide { dst, .. }
            | Inst::Float { dst, .. }
            | Inst::Convert { dst, .. }
            | Inst::Set { dst, .. }
            | Inst::Select { dst, .. }
            | Inst::Lea { dst, .. }
            | Inst::Load { dst, .. }
            | Inst::Copy { dst, .. }
            | Inst::Peek { dst, .. }
            | Inst::Get { dst, .. } => $one(dst),
            Inst::Store { .. } | Inst::Poke { .. } | Inst::Guard { .. } | Inst::Prologue { .. } => {
                Default::default()
            }
            Inst::Call(call) => call.results.$all(),
        }
    };
}

impl Inst {
    /// The words that it defines.
    #[inline]
    pub fn defs(&self) -> &[Word] {
        results!(self, std::slice::from_ref, as_slice)
    }

    #[inline]
    pub(crate) fn defs_mut(&mut self) -> &mut [Word] {
        results!(self, std::slice::from_mut, as_mut_slice)
    }

    /// Visits its operands, immediates too.
    #[inline]
    pub fn each_use(&self, mut visit: impl FnMut(Word)) {
        operands!(self, |word: &Word| visit(*word), iter);
    }

    /// Visits its operands, so that they can be replaced.
    pub(crate) fn each_use_mut(&mut self, mut visit: impl FnMut(&mut Word)) {
        operands!(self, &mut visit, iter_mut);
    }

    /// Visits the operands that must be in registers, which makes them dearer to spill than the others.
    #[inline]
    pub fn each_address_use(&self, mut visit: impl FnMut(Word)) {
        match *self {
            Self::Lea { addr, .. } | Self::Load { addr, .. } | Self::Store { addr, .. } => {
                operands!(@addr &addr, |word: &Word| visit(*word));
            }
            Self::Get { base, index, .. }
            | Self::Peek { at: Window { base, start: index, .. }, .. }
            | Self::Poke { at: Window { base, start: index, .. }, .. } => {
                [base, index].into_iter().for_each(visit)
            }
            _ => {}
        }
    }
}
