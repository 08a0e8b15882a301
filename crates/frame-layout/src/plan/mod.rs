//! Which functions each routine becomes, and what they load and store.
//!
//! Each entry of a routine gets a function of its own while the copies of shared blocks fit a budget. Past that,
//! entries share one function, so a tail takes neither stack nor room in the frame.

mod masks;
mod scope;

use rayon::prelude::*;
use xir_core::entity::{EntityRef, PrimaryMap, SecondaryMap};
use xir_core::{Block, Op, Token, Value};

pub use scope::{Known, Ways};

use crate::flow::{Flow, Live, Vertex};
use crate::frame::Frame;
use crate::program::Program;
use crate::routine::{PointId, RoutineId};
use crate::set::Set;

/// Copies may add this share of the module's instructions, in hundredths, and [`SMALL`] more.
const GROWTH: usize = 30;

/// So few instructions are always worth copying.
const SMALL: usize = 24;

/// More entries than this get functions of their own only if that spares loads, stores or tests.
const MANY: usize = 64;

/// A way into a routine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// A call.
    Fresh,
    /// The end of a wait.
    At(PointId),
}

/// How to get items back after a wait.
#[derive(Clone, Debug, Default)]
pub struct Restore {
    /// The items to load.
    pub loads: Set,
    /// The instructions to run then.
    pub ops: Vec<Op>,
}

/// One entry of a [`Unit`].
#[derive(Clone, Debug)]
pub struct Gate {
    /// Which.
    pub entry: Entry,
    /// The vertex that it leads to, unless it is a call that never returns.
    pub start: Option<Vertex>,
    /// At a call: the roots of the pieces to zero before anything is loaded.
    pub zeroed: Vec<Value>,
    /// At a call: what the callee needs to continue.
    pub early: Restore,
    /// At a call: what to store if the callee waits again.
    pub stores: Set,
    /// What the code from `start` on needs.
    pub late: Restore,
}

/// The code for some entries of a routine: one function.
#[derive(Debug)]
pub struct Unit {
    /// Its entries.
    pub gates: Vec<Gate>,
    /// Its blocks, each once, and then a vertex for each way out that stores.
    pub flow: Flow,
    /// For each of its blocks, what is known of the owner.
    pub owners: PrimaryMap<Vertex, Known>,
    /// What its code needs in registers and on the stack.
    pub needed: Live,
    /// For each block that ends in a wait, the items to store.
    pub stores: SecondaryMap<Vertex, Set>,
    /// For each block, the values that it defines and stores at once, since shared code only passes them on.
    pub settled: SecondaryMap<Vertex, Set>,
}

/// What code is being made for.
#[derive(Debug)]
pub struct Mode<'a> {
    /// The routines.
    pub program: &'a Program,
    /// Their frame.
    pub frame: &'a Frame,
    /// The tokens whose suspension is a jump.
    pub hidden: SecondaryMap<Token, bool>,
    waits: SecondaryMap<RoutineId, bool>,
}

impl<'a> Mode<'a> {
    /// Code in which the suspensions of `hidden` tokens are jumps.
    pub fn new(program: &'a Program, frame: &'a Frame, hidden: SecondaryMap<Token, bool>) -> Self {
        let mut mode = Self { program, frame, hidden, waits: SecondaryMap::new() };
        for (id, routine) in program.routines.iter().rev() {
            mode.waits[id] = routine.points.values().any(|&block| mode.exit(id, block).is_some());
        }
        mode
    }

    /// Whether routine `id` can return to the host to wait.
    pub fn waits(&self, id: RoutineId) -> bool {
        self.waits[id]
    }

    /// The point at the end of `block`, if routine `id` can return to the host there.
    pub fn exit(&self, id: RoutineId, block: Block) -> Option<PointId> {
        let routine = &self.program.routines[id];
        routine.info[block].point.filter(|&point| match routine.info[block].callee {
            Some(callee) => self.waits[callee],
            None => routine.suspend(point).is_some_and(|suspend| !self.hidden[suspend.token]),
        })
    }

    /// The units of each routine. The first has the fresh entry.
    pub fn units(&self) -> PrimaryMap<RoutineId, Vec<Unit>> {
        let ids = || (0..self.program.routines.len()).into_par_iter().map(RoutineId::new);
        let mut budget = self.program.module.inst_count() * GROWTH / 100 + SMALL;
        let mut offers: Vec<_> = ids().flat_map_iter(|id| self.offers(id, budget)).collect();
        offers.sort_unstable();
        let mut chosen = vec![(Copies::None, 0); self.program.routines.len()];
        for (cost, copies, id) in offers {
            let (before, paid) = chosen[id.index()];
            if copies > before && cost <= budget + paid {
                budget = budget + paid - cost;
                chosen[id.index()] = (copies, cost);
            }
        }
        let units = |id: RoutineId| {
            let (entries, masks) = (self.entries(id), masks::Masks::new(self, id));
            let mut walker = scope::Walker::new(self, id);
            chosen[id.index()]
                .0
                .groups(&entries)
                .into_iter()
                .map(|group| masks.unit(&mut walker, group))
                .collect()
        };
        ids().map(units).collect::<Vec<_>>().into()
    }

    fn entries(&self, id: RoutineId) -> Vec<Entry> {
        let points = self.program.routines[id].points.values().filter_map(|&block| self.exit(id, block));
        std::iter::once(Entry::Fresh).chain(points.map(Entry::At)).collect()
    }

    /// The ways of copying routine `id` that are worth a thought, each with the instructions that it adds.
    fn offers(&self, id: RoutineId, budget: usize) -> Vec<(usize, Copies, RoutineId)> {
        let (entries, mut walker) = (self.entries(id), scope::Walker::new(self, id));
        if entries.len() == 1 {
            return Vec::new();
        }
        let (shared, calls) = (walker.walk(&entries), self.program.routines[id].sites().count());
        let limit = shared + budget.min(4 * shared + SMALL);
        let offer = |copies: Copies| {
            let add = |total: usize, group| Some(total + walker.walk(group)).filter(|&total| total <= limit);
            // In functions of their own, calls cannot share the code that continues them.
            let apart = if copies == Copies::All { calls.saturating_sub(1) * scope::CALL } else { 0 };
            Some((
                copies.groups(&entries).into_iter().try_fold(apart, add)?.saturating_sub(shared),
                copies,
                id,
            ))
        };
        // Where nothing overlaps, one function is as exact as many, and quicker to compile.
        let pointless = |offer: &(usize, _, _)| offer.0 == 0 && entries.len() > MANY;
        [Copies::Fresh, Copies::All]
            .into_iter()
            .take(entries.len() - 1)
            .filter_map(offer)
            .filter(|offer| !pointless(offer))
            .collect()
    }
}

/// Which entries get a function of their own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Copies {
    None,
    Fresh,
    All,
}

impl Copies {
    fn groups(self, entries: &[Entry]) -> Vec<&[Entry]> {
        match self {
            Self::None => vec![entries],
            Self::Fresh => vec![&entries[..1], &entries[1..]],
            Self::All => entries.chunks(1).collect(),
        }
    }
}
