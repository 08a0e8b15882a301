//! What is live at each point, and which of it has to be in the frame.

use std::ops::Range;

use xir_core::Block;
use xir_core::entity::{EntityRef, PrimaryMap};

use crate::flow::{Body, Flow, Live, Order, Vertex};
use crate::recipes::{Recipes, Sparer};
use crate::routine::{ON_STACK, PieceId, PointId, Routine};
use crate::set::Set;
use crate::tour::{self, Change, Tour};

/// The state at one point.
#[derive(Clone, Debug)]
pub struct Wait {
    /// The vertex that follows it.
    pub(crate) next: Vertex,
    /// The items that something may need later.
    pub live: Set,
    /// Those that are in the frame.
    pub stored: Set,
    /// The atoms that hold nothing but zeros all through the call that it is, and so are zeroed again.
    pub(crate) blank: Set,
    /// The steps of the recipes that recompute others.
    pub(crate) derived: Set,
    /// Its place in the tour of the points.
    pub(crate) turn: u32,
}

impl Wait {
    /// Its turn, as a run.
    pub(crate) fn moment(&self) -> Range<u64> {
        u64::from(self.turn)..u64::from(self.turn) + 1
    }
}

/// What is live throughout a routine.
#[derive(Debug, Default)]
pub struct Waits {
    pub(crate) flow: Flow,
    pub(crate) live: Live,
    pub(crate) recipes: Recipes,
    /// The state at each point.
    pub points: PrimaryMap<PointId, Wait>,
    /// The scalar parameters that every caller has at hand while it waits, and so passes again.
    pub given: Set,
}

impl Waits {
    /// Finds what is live. All that is not blank counts as stored until [`Self::spare`].
    pub(crate) fn new(body: Body<'_>, flow: Flow, follows: &PrimaryMap<PointId, Vertex>) -> Self {
        let live = body.liveness(&flow);
        let wait = |(point, &next): (PointId, &Vertex)| {
            let (block, mut live) = (body.routine.points[point], live[next].clone());
            let mut blank = Set::default();
            if body.routine.site(block).is_some() {
                during_call(body, block, &mut live);
                blank = zero_during_call(body, block);
                blank.intersect(&live);
            }
            Wait { next, stored: live.without(&blank), live, blank, derived: Set::default(), turn: 0 }
        };
        let mut points: PrimaryMap<PointId, Wait> = follows.iter().map(wait).collect();
        let (rank, mut tour) = (Order::new(&flow).rank, points.values_mut().collect::<Vec<_>>());
        tour.sort_by_key(|wait| (tour::leg(&wait.live), rank[wait.next.index()]));
        tour.into_iter().zip(0..).for_each(|(wait, turn)| wait.turn = turn);
        Self { flow, live, recipes: Recipes::new(body.routine), points, given: Set::default() }
    }

    /// The points, each near those where much the same is live.
    pub(crate) fn tour(&self) -> Vec<PointId> {
        let mut tour: Vec<_> = self.points.keys().collect();
        tour.sort_by_key(|&point| self.points[point].turn);
        tour
    }

    /// The points of the tour, each with the change in what is stored.
    pub(crate) fn changes(&self) -> impl Iterator<Item = (PointId, Change)> {
        let mut stored = Tour::default();
        self.tour().into_iter().map(move |point| (point, stored.visit(&self.points[point].stored)))
    }

    /// The items that are stored at some point.
    pub(crate) fn ever_stored(&self) -> Set {
        let mut all = Set::default();
        self.changes().for_each(|(_, change)| _ = all.unite(&change.joined));
        all
    }

    /// Takes out of the frame what is given or cheap to recompute. Nothing is added, so it never grows.
    pub(crate) fn spare(&mut self, routine: &Routine) {
        if self.points.is_empty() {
            return;
        }
        let mut sparer = Sparer::new(routine, &self.recipes, &self.given);
        for point in self.tour() {
            let wait = &mut self.points[point];
            (wait.stored, wait.derived) = sparer.visit(&wait.stored, &self.flow[wait.next].wants);
        }
    }
}

/// Moves `live` from the return of the call that ends `block` to a suspension within it.
fn during_call(body: Body<'_>, block: Block, live: &mut Set) {
    let routine = body.routine;
    let Some(call) = routine.func.blocks[block].insts.last().map(|inst| &inst.op) else { return };
    call.defs().iter().for_each(|&result| _ = live.remove(routine.item_of(result)));
    body.each_atom(call, |atom, effect, whole| _ = effect.settles && whole && live.remove(atom));
    body.each_atom(call, |atom, effect, _| _ = effect.late && live.insert(atom));
    call.each_use(|arg| {
        if routine.places.get(arg).is_some() {
            routine.each_need(arg, |index| _ = live.insert(index));
        }
    });
}

/// The atoms that `block` zeroes and hands to its last call, and that nothing changes before that waits.
fn zero_during_call(body: Body<'_>, block: Block) -> Set {
    let (routine, mut zero) = (body.routine, Set::default());
    let Some((call, before)) = routine.func.blocks[block].insts.split_last() else { return zero };
    let (mut handed, mut settled) = (Set::default(), Set::default());
    body.each_effect(&call.op, |root, _| handed.extend(routine.piece(root).map(PieceId::as_u32)));
    body.each_atom(&call.op, |atom, effect, _| _ = effect.early && settled.insert(atom));
    let is_light = |piece: PieceId| body.shapes.size(routine.pieces[piece].shape) <= ON_STACK;
    for op in before.iter().rev().map(|inst| &inst.op) {
        let zeroes =
            routine.zeroes(op).is_some_and(|piece| handed.contains(piece.as_u32()) && is_light(piece));
        // The last write to each atom decides.
        body.each_atom(op, |atom, effect, _| {
            _ = effect.writes && settled.insert(atom) && zeroes && zero.insert(atom)
        });
    }
    zero
}
