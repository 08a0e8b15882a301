//! Gives each slot the lowest place that is free at all its points.
//!
//! Callees are packed first. At a call, all that the callee can use is taken, so the callers of one routine
//! share room with each other as the frames of a stack do.

use std::cmp::Reverse;
use std::ops::Range;

use xir_core::entity::{PrimaryMap, SecondaryMap};

use super::{Bits, Homes, Slot, SlotId};
use crate::routine::{Routine, RoutineId};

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
    routines: &PrimaryMap<RoutineId, Routine>,
    homes: &mut PrimaryMap<RoutineId, Homes>,
    order: Order,
    tight: bool,
) -> SecondaryMap<RoutineId, Bits> {
    let mut footprints = SecondaryMap::<RoutineId, Bits>::new();
    for (id, routine) in routines.iter().rev() {
        let below = |&block| routine.site(block).map(|(callee, _)| footprints[callee].clone());
        let mut taken: Vec<Bits> =
            routine.points.values().map(|block| below(block).unwrap_or_default()).collect();
        let slots = &mut homes[id].slots;
        let mut ids: Vec<SlotId> = slots.keys().collect();
        slots.values_mut().for_each(|slot| slot.range = 0..0);
        ids.sort_by_cached_key(|&id| Reverse(priority(&slots[id], order)));
        for id in ids {
            let slot = &slots[id];
            let rivals = slot.conflicts.iter().map(|other| slots[SlotId::from_u32(other)].range.clone());
            let rivals: Bits = rivals.filter(|range| !range.is_empty()).collect();
            let range =
                first_fit(slot, tight, slot.points.iter().map(|at| &taken[at as usize]).chain([&rivals]));
            slot.points.iter().for_each(|at| taken[at as usize].add(range.clone()));
            slots[id].range = range;
        }
        footprints[id] = taken.iter().flat_map(|bits| bits.ranges()).cloned().collect();
    }
    footprints
}

fn priority(slot: &Slot, order: Order) -> [u64; 3] {
    let (align, points) = (u64::from(slot.align), slot.points.len() as u64);
    match order {
        Order::Busy => [align, slot.bits, points],
        Order::Early => [align, slot.bits, !u64::from(slot.points.iter().next().unwrap_or(0))],
        Order::Large => [slot.bits, align, points],
        Order::Lasting => [points, align, slot.bits],
    }
}

/// The lowest aligned range for `slot` that none of `taken` has. One of less than a byte stays within a byte.
pub(super) fn first_fit<'a>(
    slot: &Slot,
    tight: bool,
    taken: impl Iterator<Item = &'a Bits> + Clone,
) -> Range<u64> {
    let width = if tight { slot.bits } else { slot.bits.next_multiple_of(8) };
    let fit = |at: u64| if at % 8 + width <= 8 { at } else { at.next_multiple_of(u64::from(slot.align) * 8) };
    let mut at = 0;
    loop {
        let before = at;
        for taken in taken.clone() {
            while let Some(end) = taken.blocker(at..at + width) {
                at = fit(end);
            }
        }
        if at == before {
            return at..at + width;
        }
    }
}
