//! The parts of instructions: operators, conditions, addresses and callees.

use serde::{Deserialize, Serialize};

use crate::{CallTableId, RoutineId, TableId, TrapId, Word};

macro_rules! plain {
    ($($item:item)*) => { $(#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)] $item)* };
}

plain! {
    /// The width of an integer or float operation. A 32-bit integer result is zero-extended.
    pub enum Width {
        /// 32 bits.
        W32,
        /// 64 bits.
        W64,
    }

    /// The size of a memory access or of what is extended.
    pub enum Size {
        /// 1 byte.
        B1,
        /// 2 bytes.
        B2,
        /// 4 bytes.
        B4,
        /// 8 bytes.
        B8,
    }

    /// A wrapping operation on two integers. A count is taken modulo the width.
    #[non_exhaustive]
    #[allow(missing_docs, reason = "these are the hardware's names")]
    pub enum AluOp { Add, Sub, Mul, And, Or, Xor, Shl, Shr, Sar, Rol, Ror }

    /// An operation on one integer.
    #[non_exhaustive]
    pub enum UnaryOp {
        /// The two's complement.
        Neg,
        /// How many bits are set.
        Popcnt,
        /// The index of the lowest set bit; anything for 0.
        Bsf,
        /// The index of the highest set bit; anything for 0.
        Bsr,
        /// The low bytes, zero-extended. They are fewer than 8.
        Zext(Size),
        /// The low bytes, sign-extended. They are fewer than the width.
        Sext(Size),
    }

    /// An operation that goes through RDX:RAX. Guards come before a division that could fault.
    #[non_exhaustive]
    #[allow(missing_docs, reason = "these are XIR's names")]
    pub enum WideOp { Sdiv, Udiv, Srem, Urem, Smulh, Umulh }

    /// An SSE2 operation on two floats.
    #[non_exhaustive]
    pub enum FloatOp {
        /// `a + b`.
        Add,
        /// `a - b`.
        Sub,
        /// `a * b`.
        Mul,
        /// `a / b`.
        Div,
        /// `a` if `a < b`, else `b`.
        Min,
        /// `a` if `a > b`, else `b`.
        Max,
        /// The bits of `a & b`.
        And,
        /// The bits of `!a & b`.
        AndNot,
        /// The bits of `a | b`.
        Or,
        /// The bits of `a ^ b`.
        Xor,
        /// All ones if `a == b`, else 0.
        MaskEq,
        /// All ones if `a < b`, else 0.
        MaskLt,
        /// All ones if `a <= b`, else 0.
        MaskLe,
        /// All ones if either is NaN, else 0.
        MaskNan,
    }

    /// An operation with one operand and a float on either side. The instruction's width is that of its
    /// float operand, or else of its float result.
    #[non_exhaustive]
    pub enum ConvertOp {
        /// The square root.
        Sqrt,
        /// Rounds to an integer, ties to even.
        Nearest,
        /// Rounds down.
        Floor,
        /// Rounds up.
        Ceil,
        /// Rounds toward zero.
        Trunc,
        /// To the other float type.
        Resize,
        /// From a signed integer of this width.
        FromInt(Width),
        /// To a signed 64-bit integer, toward zero; the least one if out of range or NaN.
        ToInt,
        /// From an integer's bits.
        FromBits,
        /// To an integer with the same bits.
        ToBits,
    }

    /// A condition on the flags. Its position is its hardware code.
    #[allow(missing_docs, reason = "these are the hardware's names")]
    pub enum Cond { O, No, B, Ae, E, Ne, Be, A, S, Ns, P, Np, L, Ge, Le, G }

    /// What sets the flags.
    #[non_exhaustive]
    pub enum TestOp {
        /// `a - b`.
        Cmp,
        /// `a & b`.
        And,
        /// An unordered comparison of floats.
        Float,
    }

    /// A yes-or-no question about two words.
    pub struct Test {
        /// What sets the flags.
        pub op: TestOp,
        /// At what width.
        pub width: Width,
        /// The flags that mean yes.
        pub cond: Cond,
        /// The left operand.
        pub a: Word,
        /// The right operand.
        pub b: Word,
    }

    /// Where an address starts.
    #[non_exhaustive]
    pub enum Base {
        /// At a word's value.
        Word(Word),
        /// At the routine's local bytes.
        Locals,
        /// At a constant table.
        Table(TableId),
    }

    /// `base + index * scale + disp`.
    pub struct Addr {
        /// Where it starts.
        pub base: Base,
        /// The index and its scale.
        pub index: Option<(Word, Size)>,
        /// The displacement.
        pub disp: i32,
    }

    /// `base + start + disp`, if the bytes that are accessed there end within the first `end` from `base`.
    pub struct Window {
        /// Where the buffer starts.
        pub base: Word,
        /// The variable part of the offset. It is below 2^63, so the sum cannot wrap.
        pub start: Word,
        /// The literal part, at most [`Self::MAX_DISP`].
        pub disp: u32,
        /// How many bytes are accessible.
        pub end: Word,
        /// What is raised if they are too few.
        pub trap: TrapId,
    }

    /// A function of the host, reached through the environment.
    #[non_exhaustive]
    pub enum Hook {
        /// `(words, number)`: calls the extern of that number on `words`, which receive its results.
        Extern,
        /// `(to, from, bytes)`: `memmove`.
        Copy,
        /// `(to, byte, bytes)`: `memset`.
        Fill,
    }

    /// Who is called.
    #[non_exhaustive]
    pub enum Callee {
        /// A routine of the plan.
        Routine(RoutineId),
        /// The host.
        Hook(Hook),
        /// The routine of a table at the index that is passed after the arguments, or the trap if there is none.
        Table(CallTableId, TrapId),
    }
}

impl AluOp {
    /// Whether its operands may change places.
    pub const fn commutes(self) -> bool {
        matches!(self, Self::Add | Self::Mul | Self::And | Self::Or | Self::Xor)
    }
}

impl FloatOp {
    /// Whether its operands may change places, which at most changes the payload of a computed NaN.
    pub const fn commutes(self) -> bool {
        matches!(
            self,
            Self::Add | Self::Mul | Self::And | Self::Or | Self::Xor | Self::MaskEq | Self::MaskNan
        )
    }
}

impl Width {
    /// The same as a size.
    pub const fn size(self) -> Size {
        if matches!(self, Self::W32) { Size::B4 } else { Size::B8 }
    }
}

impl Size {
    /// The number of bytes.
    pub const fn bytes(self) -> u32 {
        1 << self as u32
    }

    /// The size of `bytes`, if there is one.
    pub fn of(bytes: u32) -> Option<Self> {
        [Self::B1, Self::B2, Self::B4, Self::B8].into_iter().find(|size| size.bytes() == bytes)
    }
}

impl Cond {
    /// The condition that holds exactly when this one does not.
    pub const fn negated(self) -> Self {
        use Cond::*;
        [No, O, Ae, B, Ne, E, A, Be, Ns, S, Np, P, Ge, L, G, Le][self as usize]
    }
}

impl Addr {
    /// `base + disp`.
    pub const fn new(base: Base, disp: i32) -> Self {
        Self { base, index: None, disp }
    }
}

impl Window {
    /// The greatest displacement.
    pub const MAX_DISP: u32 = 1 << 30;

    /// The address, without its check.
    pub const fn addr(self) -> Addr {
        Addr { base: Base::Word(self.base), index: Some((self.start, Size::B1)), disp: self.disp as i32 }
    }
}
