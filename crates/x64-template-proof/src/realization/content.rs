//! What a realization says. This is data only, and the order of fields and variants is the stored format.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use x64_target::{Frontier, Label, Reg, Regs, RoutineId, Row};
use xir_core::Seal;

use crate::Totals;

/// All of a realization but its seal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content {
    /// The [`crate::POLICY`] of its templates.
    pub policy: Cow<'static, str>,
    /// What it is about.
    pub provenance: Provenance,
    /// The census, in the plan's order.
    pub sites: Vec<Site>,
    /// The transitions, by block and arm.
    pub transitions: Vec<Transition>,
    /// The atoms of all transitions, end to end.
    pub atoms: Vec<Atom>,
    /// One for each transition.
    pub fixups: Vec<Fixup>,
    /// Its counts.
    pub totals: Totals,
}

/// The exact predecessors of a realization, and its place in them. The seals are those of its routine; in version 1
/// of evidence they are those of the whole plans.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provenance {
    /// The target plan's seal.
    pub plan: Seal,
    /// The logical plan's seal.
    pub logical: Seal,
    /// The allocation's seal.
    pub allocation: Seal,
    /// The routine.
    pub routine: RoutineId,
    /// The label numbers of the part.
    pub blocks: Range<u32>,
}

/// Code that is no transition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    /// Its block.
    pub block: Label,
    /// What it is there.
    pub role: Role,
    /// What it does to the registers.
    pub promise: Promise,
}

/// What a site is within its block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// The routine's start.
    Entry,
    /// The next instruction.
    Inst,
    /// The terminator, or a branch's condition.
    Term,
    /// The jump to a branch's second target.
    Else,
    /// The next move that comes before this arm's transition.
    Early(u8),
    /// This arm's whole copy, which is too large to realize.
    Materialized(u8),
}

/// What a site does to the registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Promise {
    /// It writes these and no others.
    Writes {
        /// Its row of the catalog.
        row: Row,
        /// The row's registers.
        clobbers: Regs,
        /// Whether the row has the flags.
        flags: bool,
        /// Its result's register. The allocation's checker has shown that no other live word is there.
        result: Option<Reg>,
    },
    /// It promises nothing.
    Frontier(Frontier),
}

/// The steps of one edge as atoms.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transition {
    /// The block that it leaves.
    pub block: Label,
    /// Which of that block's edges it is.
    pub arm: u8,
    /// The frontier that the edge crosses, unless it is persistent.
    pub frontier: Option<Frontier>,
    /// Its atoms, as positions in [`Content::atoms`].
    pub atoms: Range<u32>,
    /// The scratch and temporary registers that it writes.
    pub clobbers: Regs,
}

/// One symbolic instruction, with its place in the prospective layout.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Atom {
    /// What it does.
    pub op: Op,
    /// Where it would lie, counted from the realization's first atom.
    pub bytes: Range<u32>,
}

/// The closed vocabulary of transitions. An `offset` is a 32-bit displacement from RSP.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant's line names its fields")]
pub enum Op {
    /// `dst = src`, in 3 bytes
    GprCopy { dst: Reg, src: Reg },
    /// `dst = [offset]`, in 8 bytes
    GprLoad { dst: Reg, offset: u32 },
    /// `[offset] = src`, in 8 bytes
    GprStore { offset: u32, src: Reg },
    /// `dst = src`, in 4 bytes
    XmmCopy { dst: Reg, src: Reg },
    /// `dst = [offset]`, in 9 bytes
    XmmLoad { dst: Reg, offset: u32 },
    /// `[offset] = src`, in 9 bytes
    XmmStore { offset: u32, src: Reg },
    /// `dst = bits`, to a general register, in 10 bytes
    Immediate { dst: Reg, bits: u64 },
    /// `dst = src`, from a general to an XMM register, in 5 bytes
    BitsToXmm { dst: Reg, src: Reg },
    /// A rel32 jump to `target`, in 5 bytes
    Jump { target: Label },
}

/// Where a jump's displacement would be patched. The displacement itself is never known here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fixup {
    /// The first byte to patch.
    pub at: u32,
    /// The block jumped to.
    pub target: Label,
    /// How many bytes are patched.
    pub width: u8,
    /// What is added to the displacement.
    pub addend: i32,
}
