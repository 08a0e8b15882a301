//! First-fit packing: each slot gets the lowest bits that are free throughout its live range.
//!
//! Callees are packed first. At a call, all that the callee can use is occupied, so the callers of one coro share
//! bits with each other as the frames of a stack do.

use std::cmp::Reverse;
use std::ops::Range;

use coro_prepare::{Coro, CoroId, Prepared};
use xir_analysis::RangeSet;
use xir_core::Block;
use xir_core::entity::{PrimaryMap, SecondaryMap};

use crate::contexts::{Context, ContextId, Contexts};
use crate::homes::{Homes, Slot, SlotId};
use crate::occupancy::{Cover, Occupancy};
use crate::saves::Saves;

/// After this many probes in all, a slot tries only [`MAX_GAPS`] gaps before it goes above all that is occupied.
const MAX_PROBES: usize = 1 << 22;

const MAX_GAPS: usize = 32;

/// All that packing starts from.
#[derive(Debug)]
pub(crate) struct Demands {
    pub(crate) prepared: Prepared,
    pub(crate) saves: PrimaryMap<CoroId, Saves>,
    pub(crate) contexts: PrimaryMap<CoroId, Contexts>,
}

/// Which slots choose first.
#[derive(Clone, Copy)]
pub(crate) enum Order {
    /// The most aligned, then the largest, then those that are live at the most points.
    Busiest,
    /// The most aligned, then those whose live ranges start first: the best for straight-line code.
    Earliest,
    /// The largest, however aligned.
    Largest,
    /// Those that are live at the most points, however aligned.
    Longest,
}

/// Places all slots, and returns each coro's footprint: the bits that it and its callees use. Unless `tight`, each
/// slot takes whole bytes.
pub(crate) fn pack(
    demands: &Demands,
    homes: &mut PrimaryMap<CoroId, Homes>,
    order: Order,
    tight: bool,
    probes: &mut usize,
) -> SecondaryMap<CoroId, RangeSet> {
    let (mut footprints, mut cover) = (SecondaryMap::<CoroId, RangeSet>::new(), Cover::default());
    let mut in_context = SecondaryMap::<CoroId, SecondaryMap<ContextId, RangeSet>>::new();
    for coro in demands.prepared.coros().rev() {
        let (saves, contexts, homes) =
            (&demands.saves[coro.id], &demands.contexts[coro.id], &mut homes[coro.id]);
        let footprint =
            |point, callee| contexts.of_site[point].map_or(&footprints[callee], |it| &in_context[callee][it]);
        let mut occupied = Occupancy::new(homes.positions);
        for (point, callee, _) in coro.sites() {
            occupied.cover(&saves.points[point].position().into(), &mut cover);
            footprint(point, callee).ranges().iter().for_each(|range| occupied.add(&cover, range));
        }
        let mut ids: Vec<SlotId> = homes.slots.keys().collect();
        ids.sort_by_cached_key(|&id| Reverse(priority(&homes.slots[id], order, coro.points.len())));
        for id in ids {
            let slot = &mut homes.slots[id];
            occupied.cover(&slot.live, &mut cover);
            slot.range = first_fit(slot, tight, occupied.at(&cover), probes);
            occupied.add(&cover, &slot.range);
        }
        let mut own = SecondaryMap::new();
        for (id, context) in contexts.own.iter() {
            let sites = coro
                .sites()
                .filter(|&(point, ..)| context.blocks.contains(coro.points[point].block.as_u32()));
            let calls = sites.flat_map(|(point, callee, _)| footprint(point, callee).ranges()).cloned();
            own[id] = used_in(coro, saves, homes, context).chain(calls).collect();
        }
        // The frame has room even for what no call can reach.
        let mut all = occupied.into_all();
        coro.sites().for_each(|(_, callee, _)| all.unite(&footprints[callee]));
        (footprints[coro.id], in_context[coro.id]) = (all, own);
    }
    footprints
}

/// The bits of the slots that `coro` may use in `context`.
fn used_in(
    coro: Coro<'_>,
    saves: &Saves,
    homes: &Homes,
    context: &Context,
) -> impl Iterator<Item = Range<u64>> {
    let (mut touched, mut positions) = (Vec::new(), Vec::new());
    for block in context.blocks.iter().map(Block::from_u32) {
        positions.extend(coro.blocks[block].point.map(|point| saves.points[point].position()));
        touched.extend(saves.residents.stores[block].iter().filter_map(|item| homes.slot_id(item)));
        let in_place = |value| homes.in_place[coro.items.local(value)?].expand();
        coro.func.blocks[block].each_use(|value| touched.extend(in_place(value)));
    }
    let positions: RangeSet = positions.into_iter().collect();
    let stored = homes.slots.values().filter(move |slot| slot.live.overlaps(&positions));
    touched.into_iter().map(|slot| &homes.slots[slot]).chain(stored).map(|slot| slot.range.clone())
}

fn priority(slot: &Slot, order: Order, points: usize) -> [u64; 3] {
    let (align, points) = (u64::from(slot.align), slot.live.count_below(points as u64));
    match order {
        Order::Busiest => [align, slot.bits, points],
        Order::Earliest => [align, slot.bits, !slot.live.ranges().first().map_or(0, |range| range.start)],
        Order::Largest => [slot.bits, align, points],
        Order::Longest => [points, align, slot.bits],
    }
}

/// The lowest aligned range for `slot` that none of `occupied` has. One of less than a byte stays within a byte, and any
/// other is a multiple of its alignment.
pub(crate) fn first_fit<'a>(
    slot: &Slot,
    tight: bool,
    occupied: impl Iterator<Item = &'a RangeSet> + Clone,
    probes: &mut usize,
) -> Range<u64> {
    let width = if tight && slot.align == 1 {
        slot.bits
    } else {
        slot.bits.next_multiple_of(u64::from(slot.align) * 8)
    };
    let fit = |at: u64| if at % 8 + width <= 8 { at } else { at.next_multiple_of(u64::from(slot.align) * 8) };
    let (mut at, mut gaps) = (0, 0);
    loop {
        let before = at;
        for bits in occupied.clone() {
            *probes += 1;
            while let Some(end) = bits.overlap_end(at..at + width) {
                (at, gaps, *probes) = (fit(end), gaps + 1, *probes + 1);
                if gaps > MAX_GAPS && *probes > MAX_PROBES {
                    at = fit(occupied.clone().map(RangeSet::end).fold(end, u64::max));
                }
            }
        }
        if at == before {
            return at..at + width;
        }
    }
}
