//! Gives each slot the lowest place that is free whenever it is in use.
//!
//! Callees are packed first. At a call, all that the callee can use is taken, so the callers of one routine
//! share room with each other as the frames of a stack do.

use std::cmp::Reverse;
use std::ops::Range;

use xir_core::Block;
use xir_core::entity::{PrimaryMap, SecondaryMap};

use super::taken::{Cover, Taken};
use super::{Bits, Homes, Runs, Slot, SlotId};
use crate::cases::{Case, CaseId};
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
    let mut cases = SecondaryMap::<RoutineId, SecondaryMap<CaseId, Bits>>::new();
    for (id, routine) in program.routines.iter().rev() {
        let below = |point, callee| {
            program.cases[id].of_site[point].map_or(&footprints[callee], |case| &cases[callee][case])
        };
        let mut taken = Taken::new(homes[id].moments);
        for (point, callee) in routine.sites() {
            taken.cover(&program.waits[id].points[point].moment().into(), &mut cover);
            below(point, callee).ranges().iter().for_each(|range| taken.add(&cover, range));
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
        let mut own = SecondaryMap::new();
        for (at, case) in program.cases[id].own.iter() {
            let sites =
                routine.sites().filter(|&(point, _)| case.blocks.contains(routine.points[point].as_u32()));
            let calls = sites.flat_map(|(point, callee)| below(point, callee).ranges()).cloned();
            own[at] = used_in(program, id, &homes[id], case).chain(calls).collect();
        }
        // The frame has room even for what no call can reach.
        let mut all = taken.into_all();
        routine.sites().for_each(|(_, callee)| all.unite(&footprints[callee]));
        (footprints[id], cases[id]) = (all, own);
    }
    footprints
}

/// The places of the slots that routine `id` may use in `case`.
fn used_in(program: &Program, id: RoutineId, homes: &Homes, case: &Case) -> impl Iterator<Item = Range<u64>> {
    let (routine, mut touched, mut turns) = (&program.routines[id], Vec::new(), Vec::new());
    for block in case.blocks.iter().map(Block::from_u32) {
        turns.extend(routine.info[block].point.map(|point| program.waits[id].points[point].moment()));
        for inst in &routine.func.blocks[block].insts {
            inst.op.each_use(|value| {
                touched.extend(routine.piece_of(value).and_then(|piece| homes.in_place[piece].expand()))
            });
        }
    }
    let turns: Runs = turns.into_iter().collect();
    let waiting = homes.slots.values().filter(move |slot| slot.runs.meets(&turns));
    touched.into_iter().map(|slot| &homes.slots[slot]).chain(waiting).map(|slot| slot.range.clone())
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
