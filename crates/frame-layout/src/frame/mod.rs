//! The frame: a slot for everything that waits, and a place for every slot.

mod bits;
mod moments;
mod pack;
mod slots;
mod taken;
mod widths;

use std::ops::Range;

use rayon::prelude::*;
use xir_core::entity::packed_option::PackedOption;
use xir_core::entity::{EntityRef, PrimaryMap, SecondaryMap};

pub use bits::Bits;
use bits::Runs;
use pack::Order;
use slots::Habits;
pub(crate) use widths::{Widths, bits_for};

use crate::cases::CaseId;
use crate::program::Program;
use crate::routine::{PieceId, PointId, Routine, RoutineId};

/// The search for a smaller frame stops once it has looked at this many items and places.
const EFFORT: usize = 1 << 20;

xir_core::id! {
    /// A slot of one routine.
    pub SlotId, "slot"
}

/// Room in the frame.
#[derive(Clone, Debug, Default)]
pub struct Slot {
    /// The bits of the frame that it has: at least [`Self::bits`].
    pub range: Range<u64>,
    /// How many bits it needs.
    pub bits: u64,
    /// Its alignment in bytes.
    pub align: u32,
    /// When it is in use.
    runs: Runs,
}

impl Slot {
    /// Up to a byte, a number takes just its bits. Beyond that it is an integer that can be loaded.
    pub(crate) fn width_for(bits: u32) -> u32 {
        if bits <= 8 { bits.max(1) } else { bits.next_power_of_two() }
    }

    fn number(bits: u32, runs: Runs) -> Self {
        let bits = Self::width_for(bits);
        Self { bits: bits.into(), align: bits.div_ceil(8), runs, ..Self::default() }
    }

    fn bytes(size: u32, align: u32, runs: Runs) -> Self {
        Self { bits: u64::from(size) * 8, align, runs, ..Self::default() }
    }

    /// The byte where it starts.
    pub fn offset(&self) -> u32 {
        (self.range.start / 8) as u32
    }

    /// Its lowest bit within that byte.
    pub fn shift(&self) -> u32 {
        (self.range.start % 8) as u32
    }

    /// How many bits it has.
    pub fn width(&self) -> u32 {
        (self.range.end - self.range.start) as u32
    }

    /// Whether it shares a bit with `other`.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.range.start < other.range.end && other.range.start < self.range.end
    }
}

/// The slots of one routine.
#[derive(Clone, Debug, Default)]
pub struct Homes {
    /// The slots.
    pub slots: PrimaryMap<SlotId, Slot>,
    /// The slot that says at which of its calls it waits, counted in the order of its points.
    pub selector: Option<SlotId>,
    /// The slots of the pieces that are used in place.
    pub in_place: SecondaryMap<PieceId, PackedOption<SlotId>>,
    /// The bits that its callers may have in use while it waits.
    pub above: Bits,
    pub(crate) of_item: Vec<PackedOption<SlotId>>,
    /// How many moments there are.
    moments: usize,
    used: SecondaryMap<PointId, Bits>,
}

impl Homes {
    /// The slot in which `item` waits, if it or a value that it is passed to or from ever does.
    #[inline]
    pub fn slot(&self, item: u32) -> Option<SlotId> {
        self.of_item.get(item as usize)?.expand()
    }

    /// The bits that the routine itself has in use at `point`.
    pub fn used(&self, point: PointId) -> Bits {
        self.used[point].clone()
    }

    fn find_used(&mut self, tour: &[PointId]) {
        let mut events = Vec::new();
        for (id, slot) in self.slots.iter() {
            events.extend(
                slot.runs.ranges().iter().flat_map(|run| [(run.start, true, id), (run.end, false, id)]),
            );
        }
        events.sort_unstable();
        let (mut events, mut used) = (events.into_iter().peekable(), Bits::default());
        for (&point, turn) in tour.iter().zip(0..) {
            while let Some((_, starts, slot)) = events.next_if(|event| event.0 == turn) {
                let range = self.slots[slot].range.clone();
                if starts { used.add(range) } else { used.remove(range) }
            }
            self.used[point] = used.clone();
        }
    }
}

/// The places of all slots.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    /// The slots of each routine.
    pub homes: PrimaryMap<RoutineId, Homes>,
    /// For each routine, the bits that it and its callees may use.
    pub footprints: SecondaryMap<RoutineId, Bits>,
    /// The slot of the token's number.
    pub token: Slot,
    /// The size, padding included.
    pub bytes: u64,
    /// The alignment.
    pub align: u32,
    /// The most bytes that are live at one token.
    pub lower_bound: u64,
}

impl Frame {
    /// Tries ways of packing from the fastest to use to the tightest, and keeps the first of the smallest.
    pub(crate) fn new(program: &Program) -> Self {
        let (mut best, mut effort) = (None::<Self>, 0);
        'search: for (join, in_place) in [(true, true), (true, false), (false, true), (false, false)] {
            let mut frame = Self::unplaced(program, Habits { join, in_place });
            for order in [Order::Busy, Order::Early, Order::Large, Order::Lasting] {
                for tight in [false, true] {
                    effort += frame.place(program, order, tight);
                    if best.as_ref().is_none_or(|best| frame.bytes < best.bytes) {
                        best = Some(frame.clone());
                    }
                    let is_least = frame.bytes <= frame.lower_bound.next_multiple_of(frame.align.into());
                    if is_least || tight && effort > EFFORT {
                        break 'search;
                    }
                }
            }
            effort += program.routines.values().map(Routine::item_count).sum::<usize>();
            if effort > EFFORT {
                break;
            }
        }
        let mut frame = best.unwrap_or_default();
        frame.homes.iter_mut().for_each(|(id, homes)| homes.find_used(&program.waits[id].tour()));
        frame.find_above(program);
        frame
    }

    fn unplaced(program: &Program, habits: Habits) -> Self {
        let token = Slot::number(bits_for(program.numbers.suspending.len() as u64), Runs::default());
        let find = |id| slots::find(program.body(id), &program.waits[id], habits);
        let homes: Vec<_> =
            (0..program.routines.len()).into_par_iter().map(RoutineId::new).map(find).collect();
        let homes = PrimaryMap::from(homes);
        let slots = homes.values().flat_map(|homes| homes.slots.values());
        let align = slots.map(|slot| slot.align).fold(token.align, u32::max);
        let lower_bound = (most_live_bits(program, &homes) + token.bits).div_ceil(8);
        Self { homes, token, align, lower_bound, ..Self::default() }
    }

    /// The token goes last, into the first gap. Returns how many places were looked at.
    fn place(&mut self, program: &Program, order: Order, tight: bool) -> usize {
        let mut probes = 0;
        self.footprints = pack::pack(program, &mut self.homes, order, tight, &mut probes);
        let used = &self.footprints[RoutineId::ROOT];
        let [loose, packed] = [false, true].map(|tight| {
            let range = pack::first_fit(&self.token, tight, [used].into_iter(), &mut 0);
            (used.end().max(range.end).div_ceil(8).next_multiple_of(self.align.into()), range)
        });
        // With a byte of its own, it is stored without a load.
        (self.bytes, self.token.range) = if packed.0 < loose.0 { packed } else { loose };
        probes
    }

    fn find_above(&mut self, program: &Program) {
        for (id, routine) in program.routines.iter() {
            for (point, callee) in routine.sites() {
                let mut above = self.homes[id].used(point);
                above.unite(&self.homes[id].above);
                self.homes[callee].above.unite(&above);
            }
        }
    }

    /// The bits that may be in use while routine `id` waits at `point`, whoever called it.
    pub fn live_bits(&self, program: &Program, id: RoutineId, point: PointId) -> Bits {
        let (routine, homes) = (&program.routines[id], &self.homes[id]);
        let mut bits = homes.used(point);
        bits.unite(&homes.above);
        bits.add(self.token.range.clone());
        if let Some((callee, _)) = routine.site(routine.points[point]) {
            bits.unite(&self.footprints[callee]);
        }
        bits
    }
}

/// The bits of the items that are stored at each point of routine `id`, and of the selector.
pub(crate) fn bits_at(program: &Program, homes: &Homes, id: RoutineId) -> SecondaryMap<PointId, u64> {
    let routine = &program.routines[id];
    let bits = |item| match (routine.atom(item), homes.slot(item)) {
        (Some(atom), _) if homes.in_place[atom.piece].is_some() => atom.range.len() as u64 * 8,
        (_, slot) => slot.map_or(0, |slot| homes.slots[slot].bits),
    };
    let (mut all, mut stored) = (SecondaryMap::new(), 0);
    for (point, change) in program.waits[id].changes() {
        stored += change.joined.iter().map(bits).sum::<u64>();
        stored -= change.left.iter().map(bits).sum::<u64>();
        let selector = routine.site(routine.points[point]).and(homes.selector);
        all[point] = stored + selector.map_or(0, |slot| homes.slots[slot].bits);
    }
    all
}

/// The most bits that are live along any chain of calls to a suspension.
fn most_live_bits(program: &Program, homes: &PrimaryMap<RoutineId, Homes>) -> u64 {
    let mut most = SecondaryMap::<RoutineId, u64>::new();
    let mut cases = SecondaryMap::<RoutineId, SecondaryMap<CaseId, u64>>::new();
    for (id, routine) in program.routines.iter().rev() {
        let mut bits = bits_at(program, &homes[id], id);
        for (point, callee) in routine.sites() {
            bits[point] += program.cases[id].of_site[point].map_or(most[callee], |case| cases[callee][case]);
        }
        most[id] = bits.values().copied().max().unwrap_or(0);
        for (at, case) in program.cases[id].own.iter() {
            let reached = routine.points.iter().filter(|(_, block)| case.blocks.contains(block.as_u32()));
            cases[id][at] = reached.map(|(point, _)| bits[point]).max().unwrap_or(0);
        }
    }
    most[RoutineId::ROOT]
}
