//! Decides which slots a routine needs, and at which points each is in use.

use std::cell::LazyCell;

use super::widths::{Widths, bits_for};
use super::{Homes, Runs, Slot, moments};
use crate::flow::Body;
use crate::routine::{Item, ON_STACK};
use crate::wait::Waits;

/// A record of up to this many bytes is worth copying at each turn of a loop, if that makes the frame smaller.
const COPIED: u32 = 2048;

/// The savings of time that may cost room.
#[derive(Clone, Copy)]
pub(super) struct Habits {
    /// A block's parameter shares the slot of its arguments where it can, so that a value which only passes
    /// through a loop stays where it is.
    pub(super) join: bool,
    /// Small arrays are used in place too, and so are records whose parts wait by turns.
    pub(super) in_place: bool,
}

pub(super) fn find(body: Body<'_>, waits: &Waits, habits: Habits) -> Homes {
    let (routine, mut homes) = (body.routine, Homes::default());
    if routine.points.is_empty() {
        return homes;
    }
    let mut points = moments::at_points(body, waits);
    (homes.of_item, homes.moments) = (vec![None.into(); points.len()], routine.points.len());
    memory(body, waits, &mut points, habits.in_place, &mut homes);
    values(body, points, habits.join, &mut homes);
    moments::between_points(body, waits, &mut homes);

    if let sites @ 2.. = routine.sites().count() {
        let runs = routine.sites().map(|(point, _)| waits.points[point].moment()).collect();
        homes.selector = Some(homes.slots.push(Slot::number(bits_for(sites as u64 - 1), runs)));
    }
    homes
}

/// Whether a piece of `size` bytes should live in the frame, when `waiting` of them ever wait. Otherwise it
/// lives on the stack, and its live atoms are copied.
fn in_place(size: u32, waiting: u32, even_if_small: bool) -> bool {
    match waiting {
        0..=64 => even_if_small && waiting == size,
        65..=1024 => size - waiting <= (size / 16).max(4),
        _ => size - waiting <= size / 8,
    }
}

/// The most bytes that wait together, of parts that are given by their runs and sizes.
fn most_at_once<'a>(parts: impl Iterator<Item = (&'a Runs, u32)>) -> u32 {
    let mut events = Vec::new();
    for (runs, size) in parts.map(|(runs, size)| (runs.ranges(), i64::from(size))) {
        events.extend(runs.iter().flat_map(|run| [(run.start, size), (run.end, -size)]));
    }
    events.sort_unstable();
    events.iter().fold((0, 0), |(now, most), event| (now + event.1, most.max(now + event.1))).1 as u32
}

fn memory(body: Body<'_>, waits: &Waits, points: &mut [Runs], eager: bool, homes: &mut Homes) {
    let (routine, carried) = (body.routine, LazyCell::new(|| moments::carried(body, waits)));
    for (id, piece) in routine.pieces.iter() {
        let waiting = piece.items.clone().filter(|&item| !points[item as usize].is_empty());
        let waiting: Vec<_> = waiting.filter_map(|item| Some((item as usize, routine.atom(item)?))).collect();
        let size = body.shapes.size(piece.shape);
        let bytes = waiting.iter().map(|(_, atom)| atom.range.len() as u32).sum();
        let runs = waiting.iter().map(|&(item, atom)| (&points[item], atom.range.len() as u32));
        let is_carried = || waiting.iter().any(|&(item, _)| carried.contains(item as u32));
        let by_turns = !eager
            && waiting.len() > 1
            && most_at_once(runs) <= size / 4 * 3
            && (size <= COPIED || size <= ON_STACK && !is_carried());
        if !by_turns && in_place(size, bytes, eager && waiting.iter().any(|(_, atom)| atom.scalar.is_none()))
        {
            let runs = waiting.iter().flat_map(|&(item, _)| points[item].ranges()).cloned().collect();
            let slot = homes.slots.push(Slot::bytes(size, body.shapes.align(piece.shape), runs));
            homes.in_place[id] = slot.into();
            waiting.iter().for_each(|&(item, _)| homes.of_item[item] = slot.into());
            continue;
        }
        for (item, atom) in waiting {
            let (points, size) = (std::mem::take(&mut points[item]), atom.range.len() as u32);
            let slot = match atom.scalar {
                Some(ty) => Slot::number(ty.bits(), points),
                None => {
                    Slot::bytes(size, body.shapes.align(piece.shape).min(1 << size.trailing_zeros()), points)
                }
            };
            homes.of_item[item] = homes.slots.push(slot).into();
        }
    }
    // A callee may use what it is handed at any time, live or not.
    for (point, &block) in routine.points.iter() {
        for &arg in routine.site(block).iter().flat_map(|(_, call)| &call.args) {
            let piece = routine.piece_of(arg);
            if let Some(slot) = piece.and_then(|piece| homes.in_place[piece].expand()) {
                homes.slots[slot].runs.add(waits.points[point].moment());
            }
        }
    }
}

fn values(body: Body<'_>, mut points: Vec<Runs>, join: bool, homes: &mut Homes) {
    let (routine, widths) = (body.routine, Widths::new(body.routine));
    let width = |item: usize| match routine.item(item as u32) {
        Item::Value(value) if !points[item].is_empty() => Slot::width_for(widths.of(value)),
        _ => 0,
    };
    // Nonzero for the leader of each web that waits.
    let mut bits: Vec<u32> = (0..points.len()).map(width).collect();
    let mut leaders: Vec<usize> = (0..points.len()).collect();
    let edges = routine.func.blocks.values().flat_map(|block| block.term.edges()).filter(|_| join);
    for (&param, &arg) in edges.flat_map(|edge| routine.func.blocks[edge.to].params.iter().zip(&edge.args)) {
        let [a, b] = [param, arg].map(|value| leader(&mut leaders, routine.item_of(value) as usize));
        let alike = bits[a] == bits[b] || bits[a] == 0 || bits[b] == 0;
        if a != b && routine.func.values.constant(arg).is_none() && alike && !points[a].meets(&points[b]) {
            let (kept, gone) = (a.min(b), a.max(b));
            let mut moved = std::mem::take(&mut points[gone]);
            if moved.ranges().len() > points[kept].ranges().len() {
                std::mem::swap(&mut moved, &mut points[kept]);
            }
            points[kept].unite(&moved);
            bits[kept] = bits[kept].max(std::mem::take(&mut bits[gone]));
            leaders[gone] = kept;
        }
    }
    for item in (0..points.len()).filter(|&item| bits[item] != 0) {
        homes.of_item[item] =
            homes.slots.push(Slot::number(bits[item], std::mem::take(&mut points[item]))).into();
    }
    for item in 0..points.len() {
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
