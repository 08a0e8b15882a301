//! A plan in pieces, so that each routine can pass through the later stages alone and then be dropped.

use std::sync::Arc;

use cranelift_entity::PrimaryMap;
use xir_core::Seal;

use crate::verify::Head;
use crate::{PlanData, Routine, RoutineId};

/// What the routines of one lowered module have in common. A clone is the same outline.
#[derive(Clone, Debug)]
pub struct Outline(pub(crate) Arc<Shared>);

#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) data: PlanData,
    pub(crate) heads: PrimaryMap<RoutineId, Head>,
    pub(crate) uses_arena: bool,
}

impl Outline {
    /// The plan's entries, externs and tables. It has no routines, and no seal of its source.
    pub fn data(&self) -> &PlanData {
        &self.0.data
    }

    /// As [`crate::Lowered::uses_arena`].
    pub fn uses_arena(&self) -> bool {
        self.0.uses_arena
    }

    /// Whether `units` are the places of all its units, in order.
    pub fn is_covered_by<'a>(&self, units: impl ExactSizeIterator<Item = &'a UnitId>) -> bool {
        let is_at = |(unit, id): (&UnitId, _)| Arc::ptr_eq(&unit.outline.0, &self.0) && unit.routine == id;
        units.len() == self.0.heads.len() && units.zip(self.0.heads.keys()).all(is_at)
    }
}

/// The place of a [`Unit`]: one routine of one lowering. What is derived from a unit keeps this.
#[derive(Clone, Debug)]
pub struct UnitId {
    pub(crate) outline: Outline,
    pub(crate) routine: RoutineId,
}

impl UnitId {
    /// What the unit shares with the others.
    pub fn outline(&self) -> &Outline {
        &self.outline
    }

    /// Its routine's number in the plan.
    pub fn routine(&self) -> RoutineId {
        self.routine
    }
}

/// One routine that came from verified XIR in this process, verified against its outline and sealed.
#[derive(Debug)]
pub struct Unit {
    pub(crate) id: UnitId,
    pub(crate) routine: Routine,
    pub(crate) seal: Seal,
}

impl Unit {
    /// Its place.
    pub fn id(&self) -> &UnitId {
        &self.id
    }

    /// The routine.
    pub fn routine(&self) -> &Routine {
        &self.routine
    }

    /// What [`crate::Plan::routine_seal`] would give for it.
    pub fn seal(&self) -> Seal {
        self.seal
    }
}
