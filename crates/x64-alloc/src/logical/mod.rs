//! The logical tail-state plan.

mod frontiers;
mod liveness;
mod verify;

use std::ops::{Deref, Range};

use cranelift_entity::{EntityRef, PrimaryMap};
use serde::{Deserialize, Serialize};
use x64_target::{Block, Edge, Frontier, Label, Plan, Routine, RoutineId, Word};
use xir_core::Seal;
use xir_core::cfg::Lists;

use crate::Error;

const STAGE: &str = "logical plan";

/// What one part of a routine can cost at most, whatever the allocation.
#[derive(Clone, Copy, Default)]
struct Cost {
    sites: u64,
    transitions: u64,
    atoms: u64,
}

impl Cost {
    /// Keeps a part's realization within the proof's frozen limits.
    const BUDGET: Self = Self { sites: 500_000, transitions: 4_096, atoms: 65_536 };

    /// A word takes two atoms through a temporary and one to be saved, and the jump takes one. It may also
    /// be moved and set aside by sites of its own. Two such edges must fit a part.
    fn of_edge(edge: &Edge) -> Option<Self> {
        let words = edge.args.len() as u64;
        let cost = Self { sites: 2 * words, transitions: words.min(1), atoms: 3 * words + words.min(1) };
        Some(cost).filter(|cost| cost.plus(*cost).fits())
    }

    fn of_block(block: &Block) -> Self {
        let own = Self { sites: block.insts.len() as u64 + 2, ..Self::default() };
        block.term.edges().iter().filter_map(Self::of_edge).fold(own, Self::plus)
    }

    fn plus(self, other: Self) -> Self {
        let (sites, atoms) = (self.sites + other.sites, self.atoms + other.atoms);
        Self { sites, transitions: self.transitions + other.transitions, atoms }
    }

    fn fits(self) -> bool {
        let most = Self::BUDGET;
        self.sites <= most.sites && self.transitions <= most.transitions && self.atoms <= most.atoms
    }
}

/// One routine's state at its edges. The lists are by label.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TailState {
    /// The variables live into each block, without its parameters and without `pinned`.
    /// The allocation's checker takes this as a claim, and refuses it if anything is missing.
    pub live_in: Lists<Word>,
    /// Variables that live so widely that they are not followed: each has a spill slot to itself.
    pub pinned: Vec<Word>,
    /// For each edge of each block, the frontier that it crosses. None means that it is persistent.
    pub frontiers: Lists<Option<Frontier>>,
    /// Each block's region, named by its first block. Persistent edges stay within a region.
    pub regions: Vec<Label>,
    /// The first block of each part. A part is realized as a whole, with the edges that leave its blocks.
    pub cuts: Vec<Label>,
}

impl TailState {
    /// The label numbers of each part.
    pub fn parts(&self) -> impl Iterator<Item = Range<usize>> {
        let starts = self.cuts.iter().map(|cut| cut.index());
        starts.clone().zip(starts.skip(1).chain([self.regions.len()])).map(|(start, end)| start..end)
    }
}

/// A logical plan that is not yet known to be valid.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LogicalData {
    /// The seal of its target plan.
    pub plan: Seal,
    /// Each routine's state.
    pub routines: PrimaryMap<RoutineId, TailState>,
}

/// A verified and sealed logical plan.
#[derive(Clone, Debug)]
pub struct Logical {
    data: LogicalData,
    routine_seals: PrimaryMap<RoutineId, Seal>,
    seal: Seal,
}

/// The logical plan of `plan`.
pub fn plan(plan: &Plan) -> Result<Logical, Error> {
    let _span = tracing::info_span!("logical_plan").entered();
    let routines = plan.each_routine(|_, routine| state(routine));
    LogicalData { plan: plan.seal(), routines: routines.into() }.verify(plan)
}

pub(crate) fn state(routine: &Routine) -> TailState {
    let (live_in, pinned) = liveness::find(routine);
    let cuts = frontiers::cuts(routine);
    let frontiers = frontiers::classify(routine, &cuts);
    TailState { live_in, pinned, regions: frontiers::regions(routine, &frontiers), frontiers, cuts }
}

/// The seal of `state`, if it is valid for `routine`.
pub(crate) fn seal(routine: &Routine, state: &TailState) -> Result<Seal, Error> {
    verify::routine(routine, state).map_err(|fault| Error::invalid(STAGE, routine, fault))?;
    Ok(Seal::of("x64 logical routine 1", state))
}

impl LogicalData {
    /// Checks it against `plan`, and seals it.
    pub fn verify(self, plan: &Plan) -> Result<Logical, Error> {
        if self.plan != plan.seal() || self.routines.len() != plan.routines.len() {
            return Err(Error::Foreign(STAGE));
        }
        let routine_seals = plan.try_each_routine(|id, routine| seal(routine, &self.routines[id]))?;
        Ok(Logical {
            seal: Seal::of("x64 logical plan 1", &(self.plan, &routine_seals)),
            routine_seals,
            data: self,
        })
    }
}

impl Logical {
    /// The digest of the logical plan and of its target plan.
    pub fn seal(&self) -> Seal {
        self.seal
    }

    /// The digest of one routine's state.
    ///
    /// # Panics
    /// If the plan has no such routine.
    pub fn routine_seal(&self, id: RoutineId) -> Seal {
        self.routine_seals[id]
    }
}

impl Deref for Logical {
    type Target = LogicalData;

    fn deref(&self) -> &LogicalData {
        &self.data
    }
}
