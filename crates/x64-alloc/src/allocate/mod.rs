//! The allocator.
//!
//! `ranges` finds where each word is live. `bundles` joins the words that an edge copies into each other,
//! so that most edges copy nothing. `assign` gives the bundles registers, the densest in uses first, and
//! spill slots to the rest. `moves` schedules what is still to be copied.
//!
//! A word keeps one home for life. That makes every pass short, and costs little on a machine whose
//! instructions read memory: a spilled word is an operand like any other.

mod assign;
mod bundles;
mod moves;
mod occupancy;
mod ranges;

use x64_target::Plan;

use crate::allocation::STAGE;
use crate::{Allocation, AllocationData, Error, Logical};

/// The allocation of `plan`, already checked.
pub fn allocate(plan: &Plan, logical: &Logical) -> Result<Allocation, Error> {
    let _span = tracing::info_span!("allocate").entered();
    if logical.plan != plan.seal() {
        return Err(Error::Foreign(STAGE));
    }
    let routines = plan.each_routine(|id, routine| {
        let state = &logical.routines[id];
        let lives = ranges::Lives::find(routine, state);
        let bundles = bundles::Bundles::join(routine, &lives);
        moves::schedule_all(routine, assign::homes(routine, &state.pinned, &lives, &bundles))
    });
    AllocationData { plan: plan.seal(), logical: logical.seal(), routines: routines.into() }
        .verify(plan, logical)
}
