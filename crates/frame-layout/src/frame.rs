//! The search for the smallest frame, and its lower bound.

use coro_prepare::{Coro, CoroId, PointId};
use rayon::prelude::*;
use xir_analysis::RangeSet;
use xir_analysis::bits::bits_for;
use xir_core::entity::{EntityRef, PrimaryMap, SecondaryMap};

use crate::assign::{self, Heuristics};
use crate::contexts::ContextId;
use crate::homes::{Homes, Slot};
use crate::pack::{self, Demands, Order};
use crate::saves::Saves;

/// The search stops once it has looked at this many items and probes.
const MAX_EFFORT: usize = 1 << 20;

/// If the bits in use at a point form more ranges than this, the gaps count as used. Each point lists its ranges.
const MAX_RANGES: usize = 64;

/// The places of all slots.
#[derive(Clone, Debug, Default)]
pub(crate) struct Frame {
    pub(crate) homes: PrimaryMap<CoroId, Homes>,
    /// For each coro, the bits that it and its callees may use.
    pub(crate) footprints: SecondaryMap<CoroId, RangeSet>,
    /// The slot of the token's number.
    pub(crate) token: Slot,
    /// The size, padding included.
    pub(crate) bytes: u64,
    pub(crate) align: u32,
    /// The most bytes that are live at one token.
    pub(crate) lower_bound: u64,
}

impl Frame {
    /// Tries ways of packing, from the fastest to use to the tightest, and keeps the first of the smallest.
    pub(crate) fn new(demands: &Demands) -> Self {
        let (mut best, mut effort) = (None::<Self>, 0);
        'search: for (coalesce, prefer_in_place) in
            [(true, true), (true, false), (false, true), (false, false)]
        {
            let mut frame = Self::unplaced(demands, Heuristics { coalesce, prefer_in_place });
            for order in [Order::Busiest, Order::Earliest, Order::Largest, Order::Longest] {
                for tight in [false, true] {
                    effort += frame.place(demands, order, tight);
                    if best.as_ref().is_none_or(|best| frame.bytes < best.bytes) {
                        best = Some(frame.clone());
                    }
                    let is_optimal = frame.bytes <= frame.lower_bound.next_multiple_of(frame.align.into());
                    if is_optimal || tight && effort > MAX_EFFORT {
                        break 'search;
                    }
                }
            }
            effort += demands.prepared.coros().map(|coro| coro.items.count()).sum::<usize>();
            if effort > MAX_EFFORT {
                break;
            }
        }
        let mut frame = best.unwrap_or_default().with_word_slots(demands);
        for coro in demands.prepared.coros() {
            frame.homes[coro.id].used = used_bits(&frame.homes[coro.id], &demands.saves[coro.id].order);
            for (point, callee, _) in coro.sites() {
                let mut used = frame.homes[coro.id].used[point].clone();
                used.unite(&frame.homes[coro.id].callers);
                used.unite(&frame.homes[callee].callers);
                frame.homes[callee].callers = used.coarsened(MAX_RANGES);
            }
        }
        frame
    }

    /// Gives the narrow numbers 32 bits each, if the padding has room for them all. A processor forwards a store of a
    /// word to the next step's load faster than one of a byte, and vector lanes need not convert it.
    fn with_word_slots(self, demands: &Demands) -> Self {
        let has_narrow =
            self.homes.values().flat_map(|homes| homes.slots.values()).any(|slot| slot.is_narrow);
        // Even a slot of 16 bits needs two bytes of padding to become a word.
        if !has_narrow || self.align < 4 || self.bytes < self.lower_bound + 2 {
            return self;
        }
        let mut wide = self.clone();
        let slots = wide.homes.values_mut().flat_map(|homes| homes.slots.values_mut());
        slots.filter(|slot| slot.is_narrow).for_each(|slot| slot.align = 4);
        wide.place(demands, Order::Busiest, false);
        if wide.bytes <= self.bytes { wide } else { self }
    }

    fn unplaced(demands: &Demands, heuristics: Heuristics) -> Self {
        let Demands { prepared, saves, .. } = demands;
        let token = Slot::number(bits_for(prepared.numbers().suspending.len() as u64), RangeSet::default());
        let assign = |id| assign::assign(prepared.coro(id), &saves[id], heuristics);
        let homes: Vec<_> = (0..saves.len()).into_par_iter().map(CoroId::new).map(assign).collect();
        let homes = PrimaryMap::from(homes);
        let align = homes
            .values()
            .flat_map(|homes| homes.slots.values())
            .map(|it| it.align)
            .fold(token.align, u32::max);
        let lower_bound = (peak_bits(demands, &homes) + token.bits).div_ceil(8);
        Self { homes, token, align, lower_bound, ..Self::default() }
    }

    /// The token goes last, into the first gap. Returns the number of probes.
    fn place(&mut self, demands: &Demands, order: Order, tight: bool) -> usize {
        let mut probes = 0;
        self.footprints = pack::pack(demands, &mut self.homes, order, tight, &mut probes);
        let used = &self.footprints[CoroId::ROOT];
        let [loose, packed] = [false, true].map(|tight| {
            let range = pack::first_fit(&self.token, tight, [used].into_iter(), &mut 0);
            (used.end().max(range.end).div_ceil(8).next_multiple_of(self.align.into()), range)
        });
        // With a byte of its own, it is stored without a load.
        (self.bytes, self.token.range) = if packed.0 < loose.0 { packed } else { loose };
        probes
    }
}

/// The bits that may be in use at each of the points, which are given in linear order.
fn used_bits(homes: &Homes, order: &[PointId]) -> SecondaryMap<PointId, RangeSet> {
    let mut events = Vec::new();
    for (id, slot) in homes.slots.iter() {
        events.extend(
            slot.live.ranges().iter().flat_map(|live| [(live.start, true, id), (live.end, false, id)]),
        );
    }
    events.sort_unstable();
    let (mut events, mut used, mut all) =
        (events.into_iter().peekable(), RangeSet::default(), SecondaryMap::new());
    for (&point, position) in order.iter().zip(0..) {
        while let Some((_, starts, slot)) = events.next_if(|event| event.0 == position) {
            let range = homes.slots[slot].range.clone();
            if starts { used.add(range) } else { used.remove(range) }
        }
        all[point] = used.coarsened(MAX_RANGES);
    }
    all
}

/// How many bits the stored items and the selector need at each point of `coro`.
pub(crate) fn stored_bits(coro: Coro<'_>, saves: &Saves, homes: &Homes) -> SecondaryMap<PointId, u64> {
    let bits = |item| match coro.items.slice(item) {
        Some(slice) if homes.in_place[slice.local].is_some() => slice.range.len() as u64 * 8,
        _ => homes.slot(item).map_or(0, |slot| slot.bits),
    };
    let (mut all, mut stored) = (SecondaryMap::new(), 0);
    for (point, delta) in saves.deltas() {
        stored += delta.added.iter().map(bits).sum::<u64>();
        stored -= delta.removed.iter().map(bits).sum::<u64>();
        let selector = coro.site(coro.points[point].block).and(homes.selector);
        all[point] = stored + selector.map_or(0, |slot| homes.slots[slot].bits);
    }
    all
}

/// The most bits that are live along any chain of calls to a suspension.
fn peak_bits(demands: &Demands, homes: &PrimaryMap<CoroId, Homes>) -> u64 {
    let mut peaks = SecondaryMap::<CoroId, u64>::new();
    let mut in_context = SecondaryMap::<CoroId, SecondaryMap<ContextId, u64>>::new();
    for coro in demands.prepared.coros().rev() {
        let (contexts, mut bits) =
            (&demands.contexts[coro.id], stored_bits(coro, &demands.saves[coro.id], &homes[coro.id]));
        for (point, callee, _) in coro.sites() {
            bits[point] +=
                contexts.of_site[point].map_or(peaks[callee], |context| in_context[callee][context]);
        }
        peaks[coro.id] = bits.values().copied().max().unwrap_or(0);
        for (id, context) in contexts.own.iter() {
            let reached =
                coro.points.iter().filter(|(_, point)| context.blocks.contains(point.block.as_u32()));
            in_context[coro.id][id] = reached.map(|(point, _)| bits[point]).max().unwrap_or(0);
        }
    }
    peaks[CoroId::ROOT]
}
