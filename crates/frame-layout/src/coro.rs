//! The layout of one coro, as a splitter reads it.

use std::ops::Deref;

use coro_prepare::{Coro, CoroId, PointId};
use xir_analysis::items::Local;
use xir_analysis::{RangeSet, Set};
use xir_core::{Block, Const, Value};

use crate::frame::Frame;
use crate::homes::{Homes, Slot};
use crate::pack::Demands;
use crate::saves::{PointState, Saves};

/// Where the items of one prepared coro are while it is suspended. It dereferences to that [`Coro`].
///
/// Each item that is ever stored has one slot. Most are there only across suspension points. An `alloca` *in place*
/// is there always, and its code uses the frame. A *resident* item is there between blocks: each block loads the
/// ones that it uses, and stores the ones that it assigns.
#[derive(Clone, Copy, Debug)]
pub struct CoroLayout<'a> {
    /// The coro.
    pub coro: Coro<'a>,
    pub(crate) saves: &'a Saves,
    pub(crate) homes: &'a Homes,
    pub(crate) frame: &'a Frame,
    pub(crate) demands: &'a Demands,
}

impl<'a> Deref for CoroLayout<'a> {
    type Target = Coro<'a>;

    fn deref(&self) -> &Coro<'a> {
        &self.coro
    }
}

/// How to get items back after a suspension.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Restore {
    /// The items to load.
    pub loads: Set,
    /// The instructions to run again then, in order, each by its block and index.
    pub insts: Vec<(Block, usize)>,
}

impl<'a> CoroLayout<'a> {
    pub(crate) fn new(demands: &'a Demands, frame: &'a Frame, id: CoroId) -> Self {
        Self {
            coro: demands.prepared.coro(id),
            saves: &demands.saves[id],
            homes: &frame.homes[id],
            frame,
            demands,
        }
    }

    /// What is live and what is stored at `point`.
    pub fn at(self, point: PointId) -> &'a PointState {
        &self.saves.points[point]
    }

    /// The slot of `item`, if it has one. A slice of an `alloca` in place has that of the whole.
    #[inline]
    pub fn slot(self, item: u32) -> Option<&'a Slot> {
        self.homes.slot(item)
    }

    /// The slot of `local`, if it is used in place.
    pub fn in_place(self, local: Local) -> Option<&'a Slot> {
        Some(&self.homes.slots[self.homes.in_place[local].expand()?])
    }

    /// The slices of the `alloca`s in place. They are never loaded or stored whole.
    pub fn in_place_items(self) -> &'a Set {
        &self.homes.in_place_items
    }

    /// The slot for the site number of the call at which it is suspended, if it has several such calls.
    pub fn selector(self) -> Option<&'a Slot> {
        Some(&self.homes.slots[self.homes.selector?])
    }

    /// Whether the caller passes `param` again when the coro continues, so that it is not stored.
    pub fn is_passed_again(self, param: Value) -> bool {
        self.func.values.scalar(param).is_none() || self.saves.passed_again.contains(self.items.of(param))
    }

    /// The arguments that the call at `point` passes again when its callee continues.
    pub fn args_passed_again(self, point: PointId) -> impl Iterator<Item = Value> {
        self.site(self.points[point].block).into_iter().flat_map(move |(callee, call)| {
            let callee = Self::new(self.demands, self.frame, callee);
            let pairs = call.args.iter().zip(&callee.coro.body.func.params);
            pairs.filter(move |pair| callee.is_passed_again(*pair.1)).map(|pair| *pair.0)
        })
    }

    /// How many low bits hold `value`.
    pub fn width(self, value: Value) -> u32 {
        self.saves.widths.of(value)
    }

    /// The lists of literal arguments for which callers reuse some of its slots.
    pub fn contexts(self) -> impl Iterator<Item = &'a [(usize, Const)]> {
        self.demands.contexts[self.id].own.values().map(|context| &context.args[..])
    }

    /// Which of its callee's [`Self::contexts`] the call at `point` has.
    pub fn context_of(self, point: PointId) -> Option<usize> {
        self.demands.contexts[self.id].of_site[point].map(|context| context.as_u32() as usize)
    }

    /// The resident items.
    pub fn residents(self) -> &'a Set {
        &self.homes.residents
    }

    /// The resident items that `block` must load at its start, if it uses them.
    pub fn resident_loads(self, block: Block) -> Set {
        self.residents().without(&self.saves.residents.incoming[block])
    }

    /// The resident items that `block` stores at its end, before any call of a `coro`.
    pub fn resident_stores(self, block: Block) -> Set {
        self.saves.residents.stores[block].without(self.in_place_items())
    }

    /// The bits of the frame that may be in use while it is suspended at `point`, whoever called it.
    pub fn live_bits(self, point: PointId) -> RangeSet {
        let mut bits = self.homes.used[point].clone();
        bits.unite(&self.homes.callers);
        bits.add(self.frame.token.range.clone());
        if let Some((callee, _)) = self.site(self.points[point].block) {
            bits.unite(&self.frame.footprints[callee]);
        }
        bits
    }

    /// The stored items whose slots are whole bytes that nothing else of this coro or its callees ever uses.
    pub fn exclusive_items(self) -> Set {
        let (homes, stored) = (self.homes, self.saves.ever_stored());
        let mut ranges: Vec<_> =
            stored.iter().filter_map(|item| Some((&self.slot(item)?.range, Some(item)))).collect();
        let others = homes.locals_in_place().map(|(_, slot)| slot).chain(homes.selector);
        ranges.extend(others.map(|slot| (&homes.slots[slot].range, None)));
        let mut callees = Set::default();
        for (_, callee, _) in self.sites().filter(|site| callees.insert(site.1.as_u32())) {
            ranges.extend(self.frame.footprints[callee].ranges().iter().map(|range| (range, None)));
        }
        ranges.sort_unstable_by_key(|it| it.0.start);
        let (mut exclusive, mut reached) = (Set::default(), 0);
        for (at, (range, item)) in ranges.iter().enumerate() {
            let is_alone =
                reached <= range.start && ranges.get(at + 1).is_none_or(|next| range.end <= next.0.start);
            exclusive.extend(item.filter(|_| is_alone && range.end - range.start >= 8));
            reached = reached.max(range.end);
        }
        exclusive
    }

    /// How to get back the `wanted` items after `point`, apart from those that are `done`, which they then join.
    pub fn restore(self, point: PointId, wanted: &Set, done: &mut Set) -> Restore {
        let (state, cheap) = (self.at(point), &self.saves.cheap);
        done.unite(&self.saves.passed_again);
        let (mut wanted, mut steps) = (wanted.without(done), Set::default());
        let mut pending: Vec<_> = wanted.without(&state.stored).iter().collect();
        while let Some(item) = pending.pop() {
            let Some(step) = cheap.step(self.coro, item).filter(|&step| state.remat.contains(step)) else {
                continue;
            };
            steps.insert(step);
            self.each_input(cheap.op(self.coro, step), |input| {
                if !done.contains(input) && wanted.insert(input) && !state.stored.contains(input) {
                    pending.push(input);
                }
            });
        }
        done.unite(&wanted);
        let insts = steps.iter().map(|step| cheap.insts[step as usize]).collect();
        Restore { loads: wanted.without(self.in_place_items()).common(&state.stored), insts }
    }
}
