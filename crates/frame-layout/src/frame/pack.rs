//! Gives each slot the lowest place that is free whenever it is in use.
//!
//! Callees are packed first. At a call, all that the callee can use is taken, so the callers of one routine
//! share room with each other as the frames of a stack do.

use std::cmp::Reverse;
use std::ops::Range;

use xir_core::entity::{PrimaryMap, SecondaryMap};

use super::taken::{Cover, Taken};
use super::{Bits, Homes, Slot, SlotId};
use crate::program::Program;
use crate::routine::RoutineId;

/// Once this many places were looked at, a slot tries only [`FEW`] gaps before it goes above all that is taken.
const PROBES: usize = 1 << 22;

const FEW: usize = 32;

/// Which slots choose first.
#[derive(Clone, Copy)]
pub(super) enum Order {
    /// The most aligned, then the largest, then those that are in use at the most points.
    Busy,
    /// The most aligned, then those that come into use first: the best for straight-line code.
    Early,
    /// The largest, however aligned.
    Large,
    /// Those that are in use at the most points, however aligned.
    Lasting,
}

/// Places all slots, and returns the bits that each routine and its callees use. Unless `tight`, each slot takes
/// whole bytes.
pub(super) fn pack(
    program: &Program,
    homes: &mut PrimaryMap<RoutineId, Homes>,
    order: Order,
    tight: bool,
    probes: &mut usize,
) -> SecondaryMap<RoutineId, Bits> {
    let (mut footprints, mut cover) = (SecondaryMap::<RoutineId, Bits>::new(), Cover::default());
    for (id, routine) in program.routines.iter().rev() {
        let mut taken = Taken::new(homes[id].moments);
        for (point, callee) in routine.sites() {
            let turn = u64::from(program.waits[id].points[point].turn);
            taken.cover(&(turn..turn + 1).into(), &mut cover);
            footprints[callee].ranges().iter().for_each(|range| taken.add(&cover, range));
        }
        let slots = &mut homes[id].slots;
        let mut ids: Vec<SlotId> = slots.keys().collect();
        ids.sort_by_cached_key(|&id| Reverse(priority(&slots[id], order, routine.points.len())));
        for id in ids {
            let slot = &mut slots[id];
            taken.cover(&slot.runs, &mut cover);
            slot.range = first_fit(slot, tight, taken.at(&cover), probes);
            taken.add(&cover, &slot.range);
        }
        footprints[id] = taken.into_all();
    }
    footprints
}

fn priority(slot: &Slot, order: Order, points: usize) -> [u64; 3] {
    let (align, points) = (u64::from(slot.align), slot.runs.count_below(points as u64));
    match order {
        Order::Busy => [align, slot.bits, points],
        Order::Early => [align, slot.bits, !slot.runs.ranges().first().map_or(0, |run| run.start)],
        Order::Large => [slot.bits, align, points],
        Order::Lasting => [points, align, slot.bits],
    }
}

/// The lowest aligned range for `slot` that none of `taken` has. One of less than a byte stays within a byte.
pub(super) fn first_fit<'a>(
    slot: &Slot,
    tight: bool,
    taken: impl Iterator<Item = &'a Bits> + Clone,
    probes: &mut usize,
) -> Range<u64> {
    let width = if tight { slot.bits } else { slot.bits.next_multiple_of(8) };
    let fit = |at: u64| if at % 8 + width <= 8 { at } else { at.next_multiple_of(u64::from(slot.align) * 8) };
    let (mut at, mut gaps) = (0, 0);
    loop {
        let before = at;
        for bits in taken.clone() {
            *probes += 1;
            while let Some(end) = bits.blocker(at..at + width) {
                (at, gaps, *probes) = (fit(end), gaps + 1, *probes + 1);
                if gaps > FEW && *probes > PROBES {
                    at = fit(taken.clone().map(Bits::end).fold(end, u64::max));
                }
            }
        }
        if at == before {
            return at..at + width;
        }
    }
}
