//! When each item needs its room.
//!
//! Most items need it only at points. Pieces in place are used between points too, so each instruction that
//! touches one is a further moment, at which that piece and all that are live need theirs.

use xir_core::cfg::Loops;
use xir_core::entity::EntityRef;

use super::{Homes, Runs};
use crate::dataflow;
use crate::flow::{self, Body, Order, Vertex};
use crate::set::Set;
use crate::tour::{self, Tour};
use crate::wait::Waits;

/// For each item, the turns of the points at which it is stored.
pub(super) fn at_points(body: Body<'_>, waits: &Waits) -> Vec<Runs> {
    let tour = waits.tour().into_iter();
    runs(body.routine.item_count(), 0, tour.map(|point| &waits.points[point].stored))
}

/// The atoms that wait in a loop whose turns hand them on. Any other waits only so often before it is set anew.
pub(super) fn carried(body: Body<'_>, waits: &Waits) -> Set {
    let loops = Loops::with_irreducible(&dataflow::rooted(&flow::successors(&waits.flow)));
    let mut carried = Set::default();
    for wait in waits.points.values() {
        if let Some(header) = loops.innermost(Vertex::new(wait.next.index() + 1)) {
            let mut atoms = body.routine.atoms_of(&wait.stored);
            atoms.intersect(&waits.live[dataflow::unrooted(header)]);
            carried.unite(&atoms);
        }
    }
    carried
}

/// Adds the moments between points to `homes`.
pub(super) fn between_points(body: Body<'_>, waits: &Waits, homes: &mut Homes) {
    let routine = body.routine;
    if homes.in_place.values().filter(|slot| slot.is_some()).count() < 2 {
        return;
    }
    let mut moments = Vec::new();
    for vertex in Order::new(&waits.flow).vertices.into_iter().rev().map(|vertex| &waits.flow[vertex]) {
        let Some(block) = vertex.block else { continue };
        let mut live = body.live_out(vertex, &waits.live);
        for inst in routine.func.blocks[block].insts.iter().rev() {
            let mut atoms = None;
            body.each_effect(&inst.op, |root, _| {
                if let Some(piece) = routine.piece(root).filter(|&piece| homes.in_place[piece].is_some()) {
                    // Any of its atoms stands for the piece.
                    atoms
                        .get_or_insert_with(|| routine.atoms_of(&live))
                        .insert(routine.pieces[piece].items.start);
                }
            });
            moments.extend(atoms);
            body.step_back(&inst.op, &mut live);
        }
    }
    moments.dedup();
    moments.sort_by_key(tour::leg);
    let runs = runs(routine.item_count(), homes.moments as u64, moments.iter());
    homes.moments += moments.len();
    for (piece, slot) in homes.in_place.iter().filter_map(|(piece, slot)| Some((piece, slot.expand()?))) {
        let (own, atoms) = (&mut homes.slots[slot].runs, routine.pieces[piece].items.clone());
        *own = atoms.flat_map(|atom| runs[atom as usize].ranges()).chain(own.ranges()).cloned().collect();
    }
}

/// For each of `count` items, which of `sets` have it. These are numbered from `first`.
fn runs<'a>(count: usize, first: u64, sets: impl Iterator<Item = &'a Set>) -> Vec<Runs> {
    let (mut runs, mut since, mut tour) = (vec![Runs::default(); count], vec![0; count], Tour::default());
    for (set, moment) in sets.cloned().chain([Set::default()]).zip(first..) {
        let change = tour.visit(&set);
        change.left.iter().for_each(|item| runs[item as usize].add(since[item as usize]..moment));
        change.joined.iter().for_each(|item| since[item as usize] = moment);
    }
    runs
}
