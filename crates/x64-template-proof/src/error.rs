//! Why there is no proof.

use x64_target::{Label, PlanError};
use xir_core::EnvelopeError;

use crate::Limit;

/// Why the proof, or a file of evidence, is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The plan, the logical plan and the allocation were not made for each other.
    #[error("the plan, the logical plan and the allocation do not belong together")]
    Foreign,
    /// A realization breaks a rule.
    #[error("the template proof fails in @{routine} at {label}: {fault}")]
    #[non_exhaustive]
    Refused {
        /// The routine's name.
        routine: String,
        /// The block, or the part's first block if the fault is the whole part's.
        label: Label,
        /// What is wrong.
        fault: Fault,
    },
    /// The bytes are not an intact file of evidence.
    #[error("the evidence cannot be opened: {0}")]
    Envelope(EnvelopeError),
    /// The file is intact, but its content cannot be decoded.
    #[error("the evidence is malformed")]
    Malformed,
    /// The content has another encoding than the one that would be written for it.
    #[error("the evidence is not in its canonical encoding")]
    NonCanonical,
    /// The evidence does not have one realization for each part, or its root is not theirs.
    #[error("the evidence does not add up to its root")]
    Root,
    /// The target plan in the evidence is invalid.
    #[error(transparent)]
    Plan(#[from] PlanError),
    /// The logical plan or the allocation in the evidence is invalid.
    #[error(transparent)]
    Allocation(#[from] x64_alloc::Error),
}

/// A rule that a realization breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum Fault {
    #[error("the seal is not that of the content")]
    Seal,
    #[error("the templates are of another policy")]
    Policy,
    #[error("the realization was made for other predecessors, or for another part")]
    Provenance,
    #[error("a realization may have at most {} {}", .0.most(), .0)]
    Limit(Limit),
    #[error("the census is not that of the plan")]
    Census,
    #[error("a site clobbers a persistent lane")]
    Lane,
    #[error("the transitions are not those of the allocation")]
    Coverage,
    #[error("the atoms are not contiguous, or one has the wrong length")]
    Layout,
    #[error("a transition does not end in its one jump, to its edge's target")]
    Jump,
    #[error("the fixups are not those of the jumps")]
    Fixup,
    #[error("an atom or a move has an operand that no template takes")]
    Operand,
    #[error("a frame offset is outside the spill slots and the waiting slots")]
    Offset,
    #[error("a word is taken for one of the other bank")]
    TypeConfusion,
    #[error("a frame word is written or read in part")]
    PartialWord,
    #[error("scratch or a temporary is overwritten, or left, before it is read")]
    ScratchDestroyed,
    #[error("scratch or a temporary is read while it holds nothing")]
    StaleScratch,
    #[error("a destination does not receive its source")]
    Destination,
    #[error("a location changes that the copy does not name")]
    Bystander,
    #[error("a transition's clobbers are not those that it declares")]
    Clobber,
    #[error("the atoms are not the templates of the allocation's steps")]
    Template,
    #[error("the totals are not those of the content")]
    Totals,
}

impl Fault {
    /// Fails with this fault unless its rule `holds`.
    #[inline]
    pub(crate) fn unless(self, holds: bool) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(self) }
    }
}
