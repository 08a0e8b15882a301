//! Realizations, and everything that reaches them. No other package may name this module.
//!
//! A realization covers one [`Part`] of a routine: a census of its sites, and the atoms of the transitions
//! that leave its blocks. Its producer and its verifier share the data types and nothing else.

mod content;
mod produce;
mod verify;

use std::ops::{Deref, Range};

use serde::{Deserialize, Serialize};
use x64_alloc::{Allocation, Homes, Logical, TailState, UnitAllocation};
use x64_target::{Label, Plan, Routine, RoutineId, Unit};
use xir_core::Seal;

pub use content::{Atom, Content, Fixup, Op, Promise, Provenance, Role, Site, Transition};

use crate::{Error, Fault, Limit};

/// Blocks of one routine that are realized together, with their verified predecessors.
#[derive(Clone, Debug)]
pub struct Part<'a> {
    routine: &'a Routine,
    state: &'a TailState,
    homes: &'a Homes,
    provenance: Provenance,
}

/// Every part of every routine, in order.
pub fn parts<'a>(
    plan: &'a Plan,
    logical: &'a Logical,
    allocation: &'a Allocation,
) -> Result<Vec<Part<'a>>, Error> {
    parts_bound_to(plan, logical, allocation, |id| {
        [plan.routine_seal(id), logical.routine_seal(id), allocation.routine_seal(id)]
    })
}

/// As [`parts`], with what `seals` gives for each routine as its provenance.
pub(crate) fn parts_bound_to<'a>(
    plan: &'a Plan,
    logical: &'a Logical,
    allocation: &'a Allocation,
    seals: impl Fn(RoutineId) -> [Seal; 3],
) -> Result<Vec<Part<'a>>, Error> {
    if (logical.plan, allocation.plan, allocation.logical) != (plan.seal(), plan.seal(), logical.seal()) {
        return Err(Error::Foreign);
    }
    let parts = plan.routines.iter().flat_map(|(id, routine)| {
        parts_of(id, routine, &logical.routines[id], &allocation.routines[id], seals(id))
    });
    Ok(parts.collect())
}

/// Every part of `unit`, in order.
pub(crate) fn unit_parts<'a>(
    unit: &'a Unit,
    allocation: &'a UnitAllocation,
) -> Result<impl Iterator<Item = Part<'a>>, Error> {
    if !allocation.belongs_to(unit) {
        return Err(Error::Foreign);
    }
    let seals = [unit.seal(), allocation.logical().seal(), allocation.seal()];
    Ok(parts_of(unit.id().routine(), unit.routine(), allocation.logical().state(), allocation.homes(), seals))
}

fn parts_of<'a>(
    id: RoutineId,
    routine: &'a Routine,
    state: &'a TailState,
    homes: &'a Homes,
    [plan, logical, allocation]: [Seal; 3],
) -> impl Iterator<Item = Part<'a>> {
    state.parts().map(move |Range { start, end }| {
        let provenance =
            Provenance { plan, logical, allocation, routine: id, blocks: start as u32..end as u32 };
        Part { routine, state, homes, provenance }
    })
}

impl Part<'_> {
    /// Its realization, already verified.
    pub fn prove(&self) -> Result<VerifiedRealization, Error> {
        let content = produce::content(self).map_err(|fault| self.refuse_whole(fault))?;
        verify::content(&content, self)?;
        let seal = digest(&content).map_err(|fault| self.refuse_whole(fault))?;
        Ok(VerifiedRealization(X64TailTemplateRealization { content, seal }))
    }

    fn labels(&self) -> impl Iterator<Item = Label> {
        self.provenance.blocks.clone().map(Label::from_u32)
    }

    fn refuse(&self, label: Label, fault: Fault) -> Error {
        Error::Refused { routine: self.routine.name.clone(), label, fault }
    }

    fn refuse_whole(&self, fault: Fault) -> Error {
        self.refuse(Label::from_u32(self.provenance.blocks.start), fault)
    }
}

/// A sealed claim about one part. Anyone can seal anything: only [`Self::verify`] makes it true.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct X64TailTemplateRealization {
    /// What is claimed.
    pub content: Content,
    /// The digest of its canonical encoding.
    pub seal: Seal,
}

impl X64TailTemplateRealization {
    /// Seals `content`, unless its encoding is over the limit.
    pub fn sealed(content: Content) -> Result<Self, Fault> {
        digest(&content).map(|seal| Self { content, seal })
    }

    /// Holds the claim against `part`, without trusting any of it.
    pub fn verify(self, part: &Part<'_>) -> Result<VerifiedRealization, Error> {
        digest(&self.content)
            .and_then(|seal| Fault::Seal.unless(seal == self.seal))
            .map_err(|fault| part.refuse_whole(fault))?;
        verify::content(&self.content, part)?;
        Ok(VerifiedRealization(self))
    }
}

fn digest(content: &Content) -> Result<Seal, Fault> {
    let room = Vec::with_capacity(256 + 12 * (content.sites.len() + content.atoms.len()));
    let encoded = postcard::to_extend(content, room).map_err(|_| Fault::Seal)?;
    Limit::EvidenceBytes.admit(encoded.len())?;
    Ok(Seal::of_bytes("x64 tail template realization 1", &encoded))
}

/// A realization that the verifier has accepted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerifiedRealization(X64TailTemplateRealization);

impl VerifiedRealization {
    /// The realization as a mere claim again.
    pub fn into_inner(self) -> X64TailTemplateRealization {
        self.0
    }
}

impl Deref for VerifiedRealization {
    type Target = X64TailTemplateRealization;

    fn deref(&self) -> &X64TailTemplateRealization {
        &self.0
    }
}
