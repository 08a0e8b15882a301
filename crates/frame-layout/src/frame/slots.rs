//! Decides which slots a routine needs, and at which points each is in use.

use xir_core::cfg::Lists;
use xir_core::entity::SecondaryMap;

use super::widths::{Widths, bits_for};
use super::{Homes, Slot, SlotId};
use crate::flow::Body;
use crate::routine::{Item, PieceId};
use crate::set::Set;
use crate::wait::Waits;

/// The savings of time that may cost room.
#[derive(Clone, Copy)]
pub(super) struct Habits {
    /// A block's parameter shares the slot of its arguments where it can, so that a value which only passes
    /// through a loop stays where it is.
    pub(super) join: bool,
    /// Small arrays are used in place too.
    pub(super) small_in_place: bool,
}

pub(super) fn find(body: Body<'_>, waits: &Waits, habits: Habits) -> Homes {
    let (routine, mut homes) = (body.routine, Homes::default());
    if routine.points.is_empty() {
        return homes;
    }
    let mut points = vec![Set::default(); routine.item_count()];
    for (point, wait) in waits.points.iter() {
        wait.stored.iter().for_each(|item| _ = points[item as usize].insert(point.as_u32()));
    }
    homes.of_item = vec![None.into(); points.len()];
    memory(body, &mut points, habits.small_in_place, &mut homes);
    values(body, points, habits.join, &mut homes);
    conflicts(body, waits, &mut homes);

    let sites: Set = routine.sites().map(|(point, _)| point.as_u32()).collect();
    if sites.len() > 1 {
        homes.selector = Some(homes.slots.push(Slot::number(bits_for(sites.len() as u64 - 1), sites)));
    }
    let uses = homes.slots.iter().flat_map(|(id, slot)| slot.points.iter().map(move |at| (at as usize, id)));
    homes.at_point = Lists::from_pairs(routine.points.len(), uses.collect::<Vec<_>>().into_iter());
    homes
}

/// Whether a piece of `size` bytes should live in the frame, when `waiting` of them ever wait. Otherwise it
/// lives on the stack, and its live atoms are copied.
fn in_place(size: u32, waiting: u32, even_if_small: bool) -> bool {
    match waiting {
        0..=16 => false,
        17..=64 => even_if_small && waiting == size,
        65..=1024 => size - waiting <= (size / 16).max(4),
        _ => size - waiting <= size / 8,
    }
}

fn memory(body: Body<'_>, points: &mut [Set], small_in_place: bool, homes: &mut Homes) {
    let routine = body.routine;
    for (id, piece) in routine.pieces.iter() {
        let waiting = piece.items.clone().filter(|&item| !points[item as usize].is_empty());
        let waiting: Vec<_> = waiting.filter_map(|item| Some((item as usize, routine.atom(item)?))).collect();
        let size = body.shapes.size(piece.shape);
        let bytes = waiting.iter().map(|(_, atom)| atom.range.len() as u32).sum();
        if in_place(size, bytes, small_in_place && waiting.iter().any(|(_, atom)| atom.scalar.is_none())) {
            let slot = homes.slots.push(Slot::bytes(size, body.shapes.align(piece.shape), Set::default()));
            homes.in_place[id] = slot.into();
            for (item, _) in waiting {
                homes.slots[slot].points.unite(&points[item]);
                homes.of_item[item] = slot.into();
            }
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
            let piece = routine.places.get(arg).and_then(|place| routine.piece(place.root));
            if let Some(slot) = piece.and_then(|piece| homes.in_place[piece].expand()) {
                homes.slots[slot].points.insert(point.as_u32());
            }
        }
    }
}

fn values(body: Body<'_>, mut points: Vec<Set>, join: bool, homes: &mut Homes) {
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
            let moved = std::mem::take(&mut points[gone]);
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

/// Pieces in place are used between points too, so one conflicts with all that are live where it is touched.
fn conflicts(body: Body<'_>, waits: &Waits, homes: &mut Homes) {
    let routine = body.routine;
    if homes.in_place.values().filter(|slot| slot.is_some()).count() < 2 {
        return;
    }
    let slot = |piece: PieceId| homes.in_place[piece].expand().map(SlotId::as_u32);
    let mut met = SecondaryMap::<SlotId, Set>::new();
    for (vertex, block) in waits.flow.values().filter_map(|vertex| Some((vertex, vertex.block?))) {
        let mut live = body.live_out(vertex, &waits.live);
        for inst in routine.func.blocks[block].insts.iter().rev() {
            let mut touched = Set::default();
            body.each_effect(&inst.op, |root, _| touched.extend(routine.piece(root).and_then(slot)));
            if !touched.is_empty() {
                let mut all = touched.clone();
                all.extend(
                    live.iter().map_while(|item| routine.atom(item)).filter_map(|atom| slot(atom.piece)),
                );
                touched.iter().for_each(|one| _ = met[SlotId::from_u32(one)].unite(&all));
            }
            body.step_back(&inst.op, &mut live);
        }
    }
    for (one, others) in met.iter() {
        for other in others.iter().map(SlotId::from_u32).filter(|&other| other != one) {
            homes.slots[one].conflicts.insert(other.as_u32());
            homes.slots[other].conflicts.insert(one.as_u32());
        }
    }
}
