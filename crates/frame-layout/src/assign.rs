//! Decides which slots a coro needs, and the live range of each.

use std::cell::LazyCell;

use coro_prepare::Coro;
use xir_analysis::bits::{bits_for, stored_width};
use xir_analysis::items::Item;
use xir_analysis::{RangeSet, Set, liveness, overwrite};
use xir_core::Scalar;

use crate::homes::{Homes, Slot};
use crate::saves::Saves;
use crate::{delta, positions};

/// A struct of up to this many bytes is worth copying in each iteration of a loop, if that makes the frame smaller.
const MAX_COPIED: u32 = 2048;

/// The packing heuristics that save time but may cost room.
#[derive(Clone, Copy)]
pub(crate) struct Heuristics {
    /// A block parameter shares the slot of its arguments where it can, so that a value which only passes through a
    /// loop stays where it is.
    pub(crate) coalesce: bool,
    /// Small arrays are used in place too, and so are structs whose fields are live at different times.
    pub(crate) prefer_in_place: bool,
}

pub(crate) fn assign(coro: Coro<'_>, saves: &Saves, heuristics: Heuristics) -> Homes {
    let mut homes = Homes::default();
    if coro.points.is_empty() {
        return homes;
    }
    let mut ranges = delta::live_ranges(coro.items.count(), 0, saves.stored());
    (homes.of_item, homes.positions) = (vec![None.into(); ranges.len()], coro.points.len());
    assign_memory(coro, saves, &mut ranges, heuristics.prefer_in_place, &mut homes);
    homes.residents = saves.residents.items.without(&homes.in_place_items);
    assign_values(coro, saves, ranges, heuristics.coalesce, &mut homes);
    positions::add_between_points(coro, saves, &mut homes);
    if let sites @ 2.. = coro.sites().count() {
        let live = coro.sites().map(|(point, ..)| saves.points[point].position()).collect();
        homes.selector = Some(homes.slots.push(Slot::number(bits_for(sites as u64 - 1), live)));
    }
    homes
}

/// Whether an `alloca` of `size` bytes should be used in place, when `stored` of them are ever stored. Otherwise it
/// is on the stack, and its live slices are copied.
fn is_dense(size: u32, stored: u32, even_if_small: bool) -> bool {
    match stored {
        0..=64 => even_if_small && stored == size,
        65..=1024 => size - stored <= (size / 16).max(4),
        _ => size - stored <= size / 8,
    }
}

/// The most bytes that are live together, of slices that are given by their live ranges and sizes.
fn peak_bytes<'a>(slices: impl Iterator<Item = (&'a RangeSet, u32)>) -> u32 {
    let mut events = Vec::new();
    for (live, size) in slices.map(|(live, size)| (live.ranges(), i64::from(size))) {
        events.extend(live.iter().flat_map(|range| [(range.start, size), (range.end, -size)]));
    }
    events.sort_unstable();
    events.iter().fold((0, 0), |(now, peak), event| (now + event.1, peak.max(now + event.1))).1 as u32
}

/// The slices that are stored in a loop and live at its header. Any other is copied a bounded number of times
/// before it is assigned anew.
fn loop_carried(coro: Coro<'_>, saves: &Saves) -> Set {
    let (header_of, mut carried) = (liveness::loop_headers(coro.paths), Set::default());
    for (point, state) in saves.points.iter() {
        if let Some(header) = header_of(coro.points[point].next) {
            carried.unite(&coro.items.slices_in(&state.stored).common(&saves.live[header]));
        }
    }
    carried
}

fn assign_memory(
    coro: Coro<'_>,
    saves: &Saves,
    ranges: &mut [RangeSet],
    prefer_in_place: bool,
    homes: &mut Homes,
) {
    let carried = LazyCell::new(|| loop_carried(coro, saves));
    for (local, data) in coro.items.locals.iter() {
        let stored = data.items.clone().filter(|&item| !ranges[item as usize].is_empty());
        let stored: Vec<_> =
            stored.filter_map(|item| Some((item as usize, coro.items.slice(item)?))).collect();
        let (size, align) = (coro.shapes.size(data.shape), coro.shapes.align(data.shape));
        let parts = stored.iter().map(|&(item, slice)| (&ranges[item], slice.range.len() as u32));
        let is_carried = || stored.iter().any(|&(item, _)| carried.contains(item as u32));
        let is_staggered = !prefer_in_place
            && stored.len() > 1
            && peak_bytes(parts.clone()) <= size / 4 * 3
            && (size <= MAX_COPIED || size <= overwrite::MAX_BYTES && !is_carried());
        let has_array = stored.iter().any(|(_, slice)| slice.scalar.is_none());
        if !is_staggered
            && is_dense(size, parts.clone().map(|part| part.1).sum(), prefer_in_place && has_array)
        {
            let slot = homes.slots.push(Slot::bytes(
                size,
                align,
                parts.flat_map(|it| it.0.ranges()).cloned().collect(),
            ));
            homes.in_place[local] = slot.into();
            homes.in_place_items.extend(data.items.clone());
            stored.iter().for_each(|&(item, _)| homes.of_item[item] = slot.into());
            continue;
        }
        for (item, slice) in stored {
            let (live, size) = (std::mem::take(&mut ranges[item]), slice.range.len() as u32);
            let slot = match slice.scalar {
                Some(ty) => Slot::number(ty.bits(), live),
                None => Slot::bytes(size, align.min(1 << size.trailing_zeros()), live),
            };
            homes.of_item[item] = homes.slots.push(slot).into();
        }
    }
    // A callee may use what it is passed at any time, live or not.
    for (point, _, call) in coro.sites() {
        for slot in call.args.iter().filter_map(|&arg| homes.in_place[coro.items.local(arg)?].expand()) {
            homes.slots[slot].live.add(saves.points[point].position());
        }
    }
}

/// Gives a slot to each web: a set of values that are joined by block arguments and never stored at the same point.
fn assign_values(
    coro: Coro<'_>,
    saves: &Saves,
    mut ranges: Vec<RangeSet>,
    coalesce: bool,
    homes: &mut Homes,
) {
    let width = |item: usize| match coro.items.get(item as u32) {
        Item::Value(value) if !ranges[item].is_empty() => stored_width(saves.widths.of(value)),
        _ => 0,
    };
    // A union-find forest. The width is nonzero for the leader of each web that is stored.
    let mut widths: Vec<u32> = (0..ranges.len()).map(width).collect();
    let mut leaders: Vec<usize> = (0..ranges.len()).collect();
    let edges = coro.func.blocks.values().flat_map(|block| block.term.edges()).filter(|_| coalesce);
    for (param, arg) in edges.flat_map(|edge| coro.bindings(edge)) {
        let items = [param, arg].map(|value| coro.items.of(value));
        if coro.func.values.constant(arg).is_some()
            || items.iter().any(|&it| saves.residents.items.contains(it))
        {
            continue;
        }
        let [a, b] = items.map(|item| leader(&mut leaders, item as usize));
        let fits = widths[a] == widths[b] || widths[a] == 0 || widths[b] == 0;
        if a != b && fits && !ranges[a].overlaps(&ranges[b]) {
            let (kept, gone) = (a.min(b), a.max(b));
            let mut smaller = std::mem::take(&mut ranges[gone]);
            if smaller.ranges().len() > ranges[kept].ranges().len() {
                std::mem::swap(&mut smaller, &mut ranges[kept]);
            }
            ranges[kept].unite(&smaller);
            widths[kept] = widths[kept].max(std::mem::take(&mut widths[gone]));
            leaders[gone] = kept;
        }
    }
    for item in (0..ranges.len()).filter(|&item| widths[item] != 0) {
        let is_word = matches!(coro.items.get(item as u32), Item::Value(value)
            if matches!(coro.func.values.scalar(value), Some(Scalar::I32 | Scalar::I64)));
        let slot = Slot::number(widths[item], std::mem::take(&mut ranges[item]));
        homes.of_item[item] = homes.slots.push(Slot { is_narrow: is_word && slot.bits < 32, ..slot }).into();
    }
    for item in 0..ranges.len() {
        homes.of_item[item] = homes.of_item[leader(&mut leaders, item)];
    }
}

fn leader(leaders: &mut [usize], mut item: usize) -> usize {
    while leaders[item] != item {
        leaders[item] = leaders[leaders[item]];
        item = leaders[item];
    }
    item
}
