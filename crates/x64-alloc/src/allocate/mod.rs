//! The allocator.
//!
//! `ranges` finds where each word is live. `bundles` joins the words that are copied into each other, so that most
//! copies take no code, and notes where they may part. `assign` gives out registers, `slots` the stack, and `moves`
//! schedules what is still to be copied.
//!
//! The allocator splits nothing itself: the lowering has put a copy wherever a live range may be cut. A spilled word
//! needs no reload either, since it is an operand like any other.

mod assign;
mod bundles;
mod classes;
mod hints;
mod moves;
mod occupancy;
mod ranges;
mod slots;

use x64_target::{Plan, Routine};

use crate::allocation::STAGE;
use crate::{Allocation, AllocationData, Error, Homes, Logical, TailState};

/// The allocation of `plan`, already checked.
pub fn allocate(plan: &Plan, logical: &Logical) -> Result<Allocation, Error> {
    let _span = tracing::info_span!("allocate").entered();
    if logical.plan != plan.seal() {
        return Err(Error::Foreign(STAGE));
    }
    let routines = plan.each_routine(|id, it| routine(it, &logical.routines[id]));
    AllocationData { plan: plan.seal(), logical: logical.seal(), routines: routines.into() }
        .verify(plan, logical)
}

pub(crate) fn routine(routine: &Routine, state: &TailState) -> Homes {
    let lives = ranges::Lives::find(routine, state);
    let bundles = bundles::Bundles::join(routine, &lives);
    moves::schedule_all(routine, assign::homes(routine, &state.pinned, &lives, &bundles))
}
