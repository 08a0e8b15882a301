//! The plan: machine instructions on virtual registers, in nested scopes. It is not in SSA form.

use coro_abi::Interface;
use smallvec::SmallVec;
use xir_core::entity::{PrimaryMap, entity_impl};

use crate::Isa;
use crate::memory::{Memory, Site};
use crate::table::Op;

/// What a register holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// A word for each lane.
    Vector,
    /// A truth value for each lane.
    Mask,
    /// 64 bits that all lanes share.
    Scalar,
}

/// A virtual register of one routine.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reg(u32);
entity_impl!(Reg, "r");

/// `base + index * scale + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// A scalar, or else the start of the routines' [`Memory`].
    pub base: Option<Reg>,
    /// The index and its scale. It is a scalar, but a vector of signed words in a gather.
    pub index: Option<(Reg, u8)>,
    /// In bytes.
    pub offset: i32,
}

impl Address {
    /// The byte at `offset` of the routines' [`Memory`].
    pub const fn fixed(offset: u32) -> Self {
        Self { base: None, index: None, offset: offset as i32 }
    }

    pub(crate) const fn plus(self, bytes: u32) -> Self {
        Self { offset: self.offset.wrapping_add(bytes as i32), ..self }
    }
}

/// What an instruction reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// A register.
    Reg(Reg),
    /// Memory, of the size that the instruction gives it.
    Mem(Address),
    /// A scalar literal. While a routine is built, it also stands for a word that all lanes have.
    Imm(u64),
}

impl Operand {
    /// The register that it is, or those of its address.
    pub fn regs(self) -> impl Iterator<Item = Reg> {
        match self {
            Self::Reg(reg) => [Some(reg), None],
            Self::Mem(address) => [address.base, address.index.map(|(reg, _)| reg)],
            Self::Imm(_) => [None; 2],
        }
        .into_iter()
        .flatten()
    }
}

/// What a [`Test`] asks of its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the rest compare two scalars")]
pub enum Condition {
    /// Some lane is in both masks.
    Any,
    /// No lane is in both masks.
    None,
    Equal,
    NotEqual,
    Below,
    NotBelow,
    Less,
    NotLess,
}

/// The condition of a scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Test {
    /// What must hold.
    pub condition: Condition,
    /// Its operands.
    pub args: [Operand; 2],
}

impl Test {
    /// The instruction that sets the flags.
    pub fn op(&self, isa: Isa) -> Op {
        match (self.condition, isa) {
            (Condition::Any | Condition::None, Isa::Avx2) => Op::TestVectors,
            (Condition::Any | Condition::None, Isa::Avx512) => Op::TestMasks,
            _ => Op::Cmp,
        }
    }
}

/// One step of a routine.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Inst {
    /// An instruction of [the table](crate::table). `args` are what its slots read, in their order.
    Op { op: Op, dst: Option<Reg>, args: SmallVec<[Operand; 3]>, imm: u8 },
    /// Copies, loads or stores a whole register of `class`.
    Move { class: Class, dst: Operand, src: Operand },
    /// From here on, the register holds any bits at all. This starts the life of a variable that is set lane by lane.
    Undefined(Reg),
    /// Runs what follows, up to its `EndIf`, if the test holds.
    If(Test),
    /// Closes an `If`.
    EndIf,
    /// Opens a do-while loop.
    Loop,
    /// Repeats the loop if the test holds.
    EndLoop(Test),
    /// Calls the runtime for a [`Site`]. Every register keeps its value.
    Call,
}

impl Inst {
    /// The register that it sets, after it has read all others.
    pub fn def(&self) -> Option<Reg> {
        match *self {
            Self::Op { dst, .. } => dst,
            Self::Move { dst: Operand::Reg(reg), .. } | Self::Undefined(reg) => Some(reg),
            _ => None,
        }
    }

    /// The registers that it reads.
    pub fn uses(&self) -> impl Iterator<Item = Reg> {
        let (args, stored) = match self {
            Self::Op { args, .. } => (&args[..], None),
            Self::Move { dst, src, .. } => {
                (std::slice::from_ref(src), matches!(dst, Operand::Mem(_)).then_some(dst))
            }
            Self::If(test) | Self::EndLoop(test) => (&test.args[..], None),
            _ => (&[][..], None),
        };
        args.iter().chain(stored).flat_map(|arg| arg.regs())
    }
}

/// The code that runs one state's continuation on every window of the pool.
#[derive(Clone, Debug)]
pub struct Routine {
    /// The name of its token, or `entry`.
    pub name: String,
    /// Its steps. It returns after the last.
    pub insts: Vec<Inst>,
    /// The [bank](Isa::bank) of each register.
    pub banks: PrimaryMap<Reg, Class>,
}

/// All the vector code of a program. Only [`crate::lower`] makes one.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) isa: Isa,
    pub(crate) interface: Interface,
    pub(crate) routines: Vec<Routine>,
    pub(crate) memory: Memory,
    pub(crate) sites: Vec<Site>,
}

impl Plan {
    /// Its instruction set.
    pub fn isa(&self) -> Isa {
        self.isa
    }

    /// The split module that it was made from.
    pub fn interface(&self) -> &Interface {
        &self.interface
    }

    /// The routine of each state from 1: one for each token, and then the one that starts instances.
    pub fn routines(&self) -> &[Routine] {
        &self.routines
    }

    /// The memory that the routines work in.
    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// What each [`Inst::Call`] can ask for, by its number.
    pub fn sites(&self) -> &[Site] {
        &self.sites
    }
}

/// Bytes that claim to do what a plan says. They are plain data, and promise nothing.
///
/// The code that every [`Inst::Call`] calls comes first. Each routine follows: its prologue, its steps, its epilogue.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Image {
    /// The machine code.
    pub bytes: Vec<u8>,
    /// For each routine, where its prologue starts, then each step, and then its epilogue.
    pub offsets: Vec<Vec<u32>>,
}
