//! The plan: which functions each coro becomes, and what each of them loads and stores.
//!
//! Each entry of a coro gets a function of its own while the copies of shared blocks fit a budget. Past that,
//! entries share one function, so a shared tail takes neither stack nor room in the frame.

mod continuation;
mod fusion;
mod scope;

use coro_prepare::CoroId;
use frame_layout::{CoroLayout, Entry};
use rayon::prelude::*;
use xir_core::entity::{EntityRef, PrimaryMap};

pub(crate) use continuation::{Continuation, EntryPlan};
pub(crate) use fusion::Fusion;
use scope::Scope;

/// Copies may add this many hundredths of the module's instructions, and [`FREE_COPIES`] more.
const GROWTH_PERCENT: usize = 30;

/// So few instructions are always worth copying.
const FREE_COPIES: usize = 24;

/// More entries than this get functions of their own only if their scopes overlap. Otherwise one function is as
/// exact as many, and quicker to compile.
const MAX_DISJOINT_ENTRIES: usize = 64;

/// Which entries get a function of their own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Separate {
    None,
    /// No entry, but the ways back into loops get copies of their own: see [`Scope::peels`].
    Reentries,
    Call,
    All,
}

impl Separate {
    fn groups(self, entries: &[Entry]) -> Vec<&[Entry]> {
        match self {
            Self::None | Self::Reentries => vec![entries],
            Self::Call => vec![&entries[..1], &entries[1..]],
            Self::All => entries.chunks(1).collect(),
        }
    }
}

/// The continuation functions of each coro, of a module with `inst_count` instructions. The first is entered by calls.
pub(crate) fn plan(fusion: &Fusion<'_>, inst_count: usize) -> PrimaryMap<CoroId, Vec<Continuation>> {
    let coros: Vec<_> = fusion.layout.coros().collect();
    let mut budget = inst_count * GROWTH_PERCENT / 100 + FREE_COPIES;
    let mut offers: Vec<_> = coros.par_iter().flat_map_iter(|&coro| offers(fusion, coro, budget)).collect();
    offers.sort_unstable();
    let mut chosen = vec![(Separate::None, 0); coros.len()];
    for (cost, separate, id) in offers {
        let (before, paid) = chosen[id.index()];
        if separate > before && cost <= budget + paid {
            budget = budget + paid - cost;
            chosen[id.index()] = (separate, cost);
        }
    }
    let plan = |(coro, (separate, _)): (CoroLayout<'_>, (Separate, _))| {
        continuation::plan(
            fusion,
            coro,
            &separate.groups(&fusion.entries(coro)),
            separate == Separate::Reentries,
        )
    };
    coros.into_par_iter().zip(chosen).map(plan).collect::<Vec<_>>().into()
}

/// The ways of separating the entries of `coro` that are worth a thought, each with the instructions that it adds.
fn offers(fusion: &Fusion<'_>, coro: CoroLayout<'_>, budget: usize) -> Vec<(usize, Separate, CoroId)> {
    let (entries, mut scope) = (fusion.entries(coro), Scope::new(fusion, coro.coro));
    if entries.len() == 1 {
        return Vec::new();
    }
    let (shared, calls) = (scope.walk(&entries), coro.sites().count());
    let limit = shared + budget.min(4 * shared + FREE_COPIES);
    let offer = |separate: Separate| {
        scope.peels = separate == Separate::Reentries;
        let add = |total: usize, group| Some(total + scope.walk(group)).filter(|&total| total <= limit);
        // In functions of their own, calls cannot share the code that continues them.
        let apart = if separate == Separate::All { calls.saturating_sub(1) * scope::CALL_COST } else { 0 };
        let cost = separate.groups(&entries).into_iter().try_fold(apart, add)?.saturating_sub(shared);
        (cost > 0 || separate != Separate::Reentries && entries.len() <= MAX_DISJOINT_ENTRIES)
            .then_some((cost, separate, coro.id))
    };
    [Separate::Reentries, Separate::Call, Separate::All]
        .into_iter()
        .take(entries.len())
        .filter_map(offer)
        .collect()
}
