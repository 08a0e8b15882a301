//! What is live at each suspension point, and which of it has to be in the frame.

use std::ops::Range;

use coro_prepare::{Coro, CoroId, PointId, Prepared};
use rayon::prelude::*;
use xir_analysis::bits::Widths;
use xir_analysis::liveness::{self, Live};
use xir_analysis::{Set, overwrite};
use xir_core::cfg::Cfg;
use xir_core::entity::{EntityRef, PrimaryMap};
use xir_core::{Block, Op};

use crate::delta::{self, Cursor, Delta, Filter};
use crate::remat::{Cheap, Chooser};
use crate::resident::{self, Residents};

/// The state of a coro at one suspension point, as sets of its items.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PointState {
    /// The items that something may need later.
    pub live: Set,
    /// Those that are in the frame.
    pub stored: Set,
    /// The slices that hold only zeros whenever the call at this point is suspended, and are zeroed again.
    pub zeroed: Set,
    /// The stored items that are not resident.
    pub(crate) saved: Set,
    /// The steps that rematerialise the rest.
    pub(crate) remat: Set,
    /// Its position in the linear order of the points.
    position: u32,
}

impl PointState {
    pub(crate) fn position(&self) -> Range<u64> {
        u64::from(self.position)..u64::from(self.position) + 1
    }
}

/// What one coro saves. All is empty if it has no suspension point.
#[derive(Debug, Default)]
pub(crate) struct Saves {
    /// Liveness on the certified paths.
    pub(crate) live: Live,
    pub(crate) widths: Widths,
    pub(crate) cheap: Cheap,
    pub(crate) points: PrimaryMap<PointId, PointState>,
    /// The points in a linear order, each near those where much the same is live.
    pub(crate) order: Vec<PointId>,
    /// The scalar parameters that are live in every caller during the call, and so are passed again.
    pub(crate) passed_again: Set,
    pub(crate) residents: Residents,
}

/// What each coro saves. With `all_resident`, everything that is stored is resident.
pub(crate) fn find(prepared: &Prepared, all_resident: bool) -> PrimaryMap<CoroId, Saves> {
    let coros: Vec<_> = prepared.coros().collect();
    let mut all: Vec<_> = coros.par_iter().map(|&coro| Saves::new(coro)).collect();
    for &coro in &coros {
        for (point, callee, call) in coro.sites() {
            let callee = prepared.coro(callee);
            for (&arg, &param) in call.args.iter().zip(&callee.func.params) {
                let mut is_live = true;
                coro.each_need(arg, |item| is_live &= all[coro.id.index()].points[point].live.contains(item));
                if !is_live {
                    all[callee.id.index()].passed_again.remove(callee.items.of(param));
                }
            }
        }
    }
    all.par_iter_mut().zip(coros).for_each(|(saves, coro)| saves.choose_stored(coro, all_resident));
    all.into()
}

impl Saves {
    /// Finds what is live. All that is not zeroed again counts as stored until [`Self::choose_stored`].
    fn new(coro: Coro<'_>) -> Self {
        if coro.points.is_empty() {
            return Self::default();
        }
        let (live, cfg) = (coro.liveness(coro.paths), Cfg::of(coro.func));
        let state = |point: &coro_prepare::Point| {
            let mut state = PointState { live: live[point.next].clone(), ..PointState::default() };
            if let Some(call) = coro.call_op(point.block) {
                step_into_call(coro, call, &mut state.live);
                state.zeroed = zero_during_call(coro, point.block, call).common(&state.live);
            }
            PointState { stored: state.live.without(&state.zeroed), ..state }
        };
        let mut points: PrimaryMap<PointId, PointState> = coro.points.values().map(state).collect();
        let (ranks, mut order) = (liveness::order(coro.paths).1, points.keys().collect::<Vec<_>>());
        order.sort_by_key(|&point| {
            (delta::size_class(&points[point].live), ranks[coro.points[point].next.index()])
        });
        order.iter().zip(0..).for_each(|(&point, position)| points[point].position = position);

        let (widths, cheap) = (Widths::new(coro.func, &cfg, coro.shapes), Cheap::new(coro, &cfg));
        let mut saves = Self { live, widths, cheap, points, order, ..Self::default() };
        if coro.id != CoroId::ROOT {
            let params = coro.func.params.iter().map(|&param| coro.items.of(param)).collect();
            saves.passed_again = saves.cheap.useful(coro, &saves.ever_stored(), &params);
        }
        saves
    }

    /// What each point stores, in linear order.
    pub(crate) fn stored(&self) -> impl Iterator<Item = &Set> + Clone {
        self.order.iter().map(|&point| &self.points[point].stored)
    }

    /// The points in linear order, each with the change in what is stored.
    pub(crate) fn deltas(&self) -> impl Iterator<Item = (PointId, Delta)> {
        let mut cursor = Cursor::default();
        self.order.iter().map(move |&point| (point, cursor.visit(&self.points[point].stored)))
    }

    /// The items that are stored at some point.
    pub(crate) fn ever_stored(&self) -> Set {
        self.deltas().fold(Set::default(), |mut all, (_, delta)| {
            all.unite(&delta.added);
            all
        })
    }

    fn choose_stored(&mut self, coro: Coro<'_>, all_resident: bool) {
        if self.points.is_empty() {
            return;
        }
        self.rematerialise(coro, &Set::default());
        let mut items = resident::choose(coro, self.stored(), all_resident).without(&self.passed_again);
        for state in self.points.values() {
            items.subtract(&state.zeroed);
        }
        self.points.values_mut().for_each(|state| state.saved = state.stored.clone());
        if !items.is_empty() {
            self.rematerialise(coro, &items);
            let mut saved = Filter::new(|item| !items.contains(item));
            self.order
                .iter()
                .for_each(|&point| self.points[point].saved = saved.apply(&self.points[point].stored));
            let stored_at = |block: Block| Some(&self.points[coro.blocks[block].point?].stored);
            self.residents = Residents::new(coro, items, &self.live, stored_at);
        }
    }

    /// Takes out of the frame what is passed again or cheap to compute, unless the host needs it or it is `resident`.
    fn rematerialise(&mut self, coro: Coro<'_>, resident: &Set) {
        let mut chooser = Chooser::new(coro, &self.cheap, &self.passed_again);
        for &point in &self.order {
            let (state, mut pinned) = (&mut self.points[point], resident.clone());
            pinned.unite(&coro.paths[coro.points[point].next].needs);
            (state.stored, state.remat) = chooser.visit(&state.live.without(&state.zeroed), &pinned);
        }
    }
}

/// Moves `live` back from the return of `call` to a suspension within it.
fn step_into_call(coro: Coro<'_>, call: &Op, live: &mut Set) {
    let results = call.defs().iter().map(|&result| coro.items.of(result));
    for item in results.chain(coro.slices(call, |effect, covers| effect.kills_late && covers)) {
        live.remove(item);
    }
    live.extend(coro.slices(call, |effect, _| effect.reads_late));
    call.each_use(|arg| {
        if coro.func.values.scalar(arg).is_none() {
            coro.add_needs(arg, live);
        }
    });
}

/// The slices that `block` zeroes and passes to its last `call`, and that nothing changes before that suspends.
fn zero_during_call(coro: Coro<'_>, block: Block, call: &Op) -> Set {
    let (mut passed, mut zero) = (Set::default(), Set::default());
    coro.each_effect(call, |local, _| passed.extend([local.as_u32()]));
    // The last write to each slice decides.
    let mut decided: Set = coro.slices(call, |effect, _| effect.writes_early).into_iter().collect();
    for inst in coro.func.blocks[block].insts.iter().rev().skip(1).take_while(|_| !passed.is_empty()) {
        let fits_stack = |local| coro.shapes.size(coro.items.locals[local].shape) <= overwrite::MAX_BYTES;
        let zeroes =
            coro.zeroes(&inst.op).is_some_and(|local| passed.contains(local.as_u32()) && fits_stack(local));
        for slice in coro.slices(&inst.op, |effect, _| effect.writes) {
            if decided.insert(slice) && zeroes {
                zero.insert(slice);
            }
        }
    }
    zero
}
