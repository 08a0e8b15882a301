//! The allocation as data: a home for each word, a stack frame, and the steps of every parallel copy.

use std::fmt;
use std::ops::Deref;

use cranelift_entity::PrimaryMap;
use serde::{Deserialize, Serialize};
use x64_target::abi::{CALLEE_SAVED, Passed};
use x64_target::{BANK, BORROWABLE, Bank, Edge, Label, Plan, Reg, Regs, Routine, RoutineId, Word};
use xir_core::Seal;

use crate::{Error, Logical, Move, TailState, check};

pub(crate) const STAGE: &str = "allocation";

/// Registers outside the bank that may hold a word. They are never operands of a transition.
pub(crate) const EXTRA: Regs =
    CALLEE_SAVED.or(BORROWABLE).or(Regs::of(Reg::ALL.split_at(Reg::Xmm8 as usize).1));

/// Every register that may be a home.
pub(crate) const HOMES: Regs = BANK.or(EXTRA);

/// Where a word is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Loc {
    /// In a register.
    Reg(Reg),
    /// In the 8 bytes this far above the stack pointer.
    Stack(u32),
    /// In the code, as this immediate of the plan.
    Imm(Word),
    /// Nowhere, because nothing reads it.
    Unused,
}

/// One step of a parallel copy. Scratch is RAX or XMM0, and is live from a `Save` to its `Restore`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// Copies a word.
    Move(Move),
    /// Copies a word to its bank's scratch.
    Save(Bank, Loc),
    /// Copies its bank's scratch to a place.
    Restore(Bank, Loc),
}

impl Step {
    /// The scratch register of `bank`.
    pub(crate) const fn scratch(bank: Bank) -> Reg {
        if matches!(bank, Bank::Int) { Reg::Rax } else { Reg::Xmm0 }
    }

    /// The step as a move, with scratch named as a register.
    pub const fn as_move(self) -> Move {
        match self {
            Self::Move(it) => it,
            Self::Save(bank, src) => Move { bank, dst: Loc::Reg(Self::scratch(bank)), src },
            Self::Restore(bank, dst) => Move { bank, dst, src: Loc::Reg(Self::scratch(bank)) },
        }
    }
}

/// A routine's stack frame. Upward from the stack pointer come the words passed to callees, the spill
/// slots, the slots where registers wait, the locals, the saved registers and the return address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Frame {
    /// Where the spill slots start.
    pub spills: u32,
    /// Where the slots for waiting registers start. No word's home is among them.
    pub temps: u32,
    /// Where the locals start.
    pub locals: u32,
    /// Where the saved registers start: what the prologue subtracts after pushing them.
    pub size: u32,
    /// The callee-saved registers that the routine writes, pushed in order.
    pub saved: Regs,
    /// Whether the routine calls anything.
    pub calls: bool,
}

impl Frame {
    /// How far the stack pointer is below the caller's.
    pub const fn depth(&self) -> u32 {
        self.size + 8 * self.saved.len() + 8
    }

    /// Where the routine finds a parameter or leaves a result.
    pub const fn incoming(&self, place: Passed) -> Loc {
        match place {
            Passed::Reg(reg) => Loc::Reg(reg),
            Passed::Stack(offset) => Loc::Stack(self.depth() + offset),
        }
    }
}

/// Where a caller leaves an argument or finds a result.
impl From<Passed> for Loc {
    fn from(place: Passed) -> Self {
        match place {
            Passed::Reg(reg) => Self::Reg(reg),
            Passed::Stack(offset) => Self::Stack(offset),
        }
    }
}

/// An edge's parallel copy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EdgeMoves {
    /// Moves that involve a register outside the bank. Each is a site of its own, and they come first.
    pub early: Vec<Move>,
    /// The transition: steps among lanes, stack words and immediates, then a jump. Without steps there is none.
    pub steps: Vec<Step>,
}

impl EdgeMoves {
    /// Whether the edge is a plain branch.
    pub fn is_empty(&self) -> bool {
        self.early.is_empty() && self.steps.is_empty()
    }
}

/// The copies around a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallMoves {
    /// Passes the arguments, and sets `kept` aside.
    pub before: Vec<Step>,
    /// Takes the results, and brings `kept` back.
    pub after: Vec<Step>,
    /// The registers that the call destroys but that hold live words.
    pub kept: Regs,
}

/// The copies in one block.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BlockMoves {
    /// For each call, in order.
    pub calls: Vec<CallMoves>,
    /// For each edge, or empty if none of them copies anything.
    pub edges: Vec<EdgeMoves>,
    /// For a return, the passing of its results.
    pub results: Vec<Step>,
}

impl BlockMoves {
    /// The copy on edge `arm`, if it has one.
    #[inline]
    pub fn edge(&self, arm: usize) -> Option<&EdgeMoves> {
        self.edges.get(arm).filter(|moves| !moves.is_empty())
    }
}

/// One routine's allocation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Homes {
    /// The one place of each word, for as long as it is live.
    pub words: PrimaryMap<Word, Loc>,
    /// The stack frame.
    pub frame: Frame,
    /// Takes the parameters to their homes.
    pub entry: Vec<Step>,
    /// The copies in each block.
    pub blocks: PrimaryMap<Label, BlockMoves>,
}

impl Homes {
    /// The parallel copy that `edge` of `routine` asks for, with the words that stay where they are.
    ///
    /// # Panics
    /// If these are not the homes of `routine`, or `edge` is not one of its edges.
    pub fn copy<'a>(&'a self, routine: &'a Routine, edge: &'a Edge) -> impl Iterator<Item = Move> + 'a {
        let pairs = routine.blocks[edge.to].params.iter().zip(&edge.args);
        pairs
            .map(|(&param, &arg)| Move {
                bank: routine.bank(param),
                dst: self.words[param],
                src: self.words[arg],
            })
            .filter(|it| it.dst != Loc::Unused)
    }
}

/// An allocation that is not yet known to be valid.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AllocationData {
    /// The seal of its target plan.
    pub plan: Seal,
    /// The seal of its logical plan.
    pub logical: Seal,
    /// Each routine's allocation.
    pub routines: PrimaryMap<RoutineId, Homes>,
}

/// A checked and sealed allocation.
#[derive(Clone, Debug)]
pub struct Allocation {
    data: AllocationData,
    routine_seals: PrimaryMap<RoutineId, Seal>,
    seal: Seal,
}

impl AllocationData {
    /// Follows every word of `plan` to its uses, and seals the allocation if each finds its value.
    pub fn verify(self, plan: &Plan, logical: &Logical) -> Result<Allocation, Error> {
        let bound = (self.plan, logical.plan, self.logical) == (plan.seal(), plan.seal(), logical.seal());
        if !bound || self.routines.len() != plan.routines.len() {
            return Err(Error::Foreign(STAGE));
        }
        let routine_seals =
            plan.try_each_routine(|id, routine| seal(routine, &logical.routines[id], &self.routines[id]))?;
        let seal = Seal::of("x64 allocation 1", &(self.plan, self.logical, &routine_seals));
        Ok(Allocation { data: self, routine_seals, seal })
    }
}

/// The seal of `homes`, if every use in `routine` finds its value.
pub(crate) fn seal(routine: &Routine, state: &TailState, homes: &Homes) -> Result<Seal, Error> {
    check::routine(routine, state, homes).map_err(|fault| Error::invalid(STAGE, routine, fault))?;
    Ok(Seal::of("x64 routine allocation 1", homes))
}

impl Allocation {
    /// The digest of the allocation and of both its plans.
    pub fn seal(&self) -> Seal {
        self.seal
    }

    /// The digest of one routine's homes.
    ///
    /// # Panics
    /// If the plan has no such routine.
    pub fn routine_seal(&self, id: RoutineId) -> Seal {
        self.routine_seals[id]
    }
}

impl Deref for Allocation {
    type Target = AllocationData;

    fn deref(&self) -> &AllocationData {
        &self.data
    }
}

impl fmt::Display for Loc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reg(reg) => reg.fmt(f),
            Self::Stack(offset) => write!(f, "[rsp+{offset}]"),
            Self::Imm(word) => write!(f, "#{word}"),
            Self::Unused => f.write_str("_"),
        }
    }
}

/// Each routine's frame, homes and edge copies.
impl fmt::Display for Allocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (id, homes) in &self.routines {
            writeln!(f, "{id}: {:?}", homes.frame)?;
            for (word, home) in
                homes.words.iter().filter(|(_, home)| matches!(home, Loc::Reg(_) | Loc::Stack(_)))
            {
                writeln!(f, "  {word} in {home}")?;
            }
            for (label, moves) in &homes.blocks {
                for (arm, edge) in moves.edges.iter().enumerate().filter(|(_, edge)| !edge.is_empty()) {
                    write!(f, "  {label} arm {arm}:")?;
                    let mut all =
                        edge.early.iter().copied().chain(edge.steps.iter().map(|step| step.as_move()));
                    all.try_for_each(|it| write!(f, " {} <- {};", it.dst, it.src))?;
                    writeln!(f)?;
                }
            }
        }
        Ok(())
    }
}
