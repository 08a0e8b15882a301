//! Follows forward which items still have their values. An instruction without effects may compute from lost
//! ones, and its result is then lost too; nothing else may use one.

use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Block, Edge, Op, Term, Value};

use super::{CheckError, disjoint, lost};
use crate::Layout;
use crate::flow::{Body, Order, VertexData};
use crate::liveness::is_pure;
use crate::routine::{PieceId, PointId, RoutineId};
use crate::set::Set;
use crate::tour::{Tally, Tour};
use crate::worklist::Worklist;

pub(super) fn check(layout: &Layout, id: RoutineId) -> Result<(), CheckError> {
    let (body, flow) = (layout.program.body(id), &layout.program.waits[id].flow);
    let checker =
        Checker { layout, id, body, rivals: rivals(layout, id), recomputed: recomputed(layout, id) };
    let (Order { vertices, rank }, mut heads) = (Order::new(flow), vec![false; flow.len()]);
    for (from, data) in flow.iter() {
        data.links
            .iter()
            .for_each(|link| heads[link.to.index()] |= rank[link.to.index()] <= rank[from.index()]);
    }

    let (mut states, mut work) = (vec![None; flow.len()], Worklist::new(flow.len()));
    let params: Set = body.routine.func.params.iter().map(|&param| body.routine.item_of(param)).collect();
    for (vertex, _) in flow.iter().filter(|(_, data)| data.block == Some(Block::ENTRY)) {
        states[vertex.index()] = Some(params.clone());
        work.push(rank[vertex.index()]);
    }
    // What is lost on one path is lost whatever the others keep, so only the heads of cycles need a memory.
    while let Some(vertex) = work.pop().map(|at| vertices[at]) {
        let state = &mut states[vertex.index()];
        let (data, intact) =
            (&flow[vertex], if heads[vertex.index()] { state.clone() } else { state.take() });
        let mut intact = intact.unwrap_or_default();
        data.block.map_or(Ok(()), |block| checker.block(block, data, &mut intact))?;
        for link in &data.links {
            let mut after = intact.clone();
            if let Some((block, arm)) = data.block.zip(link.arm) {
                checker.pass(
                    &body.routine.func.blocks[block].term.edges()[arm as usize],
                    &intact,
                    &mut after,
                );
                body.routine.info[block].point.into_iter().for_each(|point| checker.wait(point, &mut after));
            }
            if Set::meet(&mut states[link.to.index()], &after) {
                work.push(rank[link.to.index()]);
            }
        }
    }
    Ok(())
}

/// For each piece in place, the atoms of the others that share its room.
fn rivals(layout: &Layout, id: RoutineId) -> SecondaryMap<PieceId, Set> {
    let (routine, homes) = (&layout.program.routines[id], &layout.frame.homes[id]);
    let placed =
        homes.in_place.iter().filter_map(|(piece, slot)| Some((piece, &homes.slots[slot.expand()?])));
    let mut placed: Vec<_> = placed.collect();
    placed.sort_by_key(|(_, slot)| (slot.range.start, slot.range.end));
    let rooms: Vec<_> = placed.chunk_by(|a, b| a.1.range == b.1.range).collect();
    let atoms = |piece: PieceId| routine.pieces[piece].items.clone();
    let own: Vec<Set> =
        rooms.iter().map(|room| room.iter().flat_map(|tenant| atoms(tenant.0)).collect()).collect();
    let (mut all, mut rivals) = (own.clone(), SecondaryMap::new());
    for (at, room) in rooms.iter().enumerate() {
        for next in (at + 1..rooms.len()).take_while(|&next| rooms[next][0].1.overlaps(room[0].1)) {
            all[at].unite(&own[next]);
            all[next].unite(&own[at]);
        }
        for &(piece, _) in *room {
            rivals[piece] = all[at].clone();
            atoms(piece).for_each(|atom| _ = Set::remove(&mut rivals[piece], atom));
        }
    }
    rivals
}

/// What is computed again after a wait.
#[derive(Clone, Default)]
struct Recomputed {
    results: Set,
    /// The other items that this takes.
    inputs: Set,
}

fn recomputed(layout: &Layout, id: RoutineId) -> SecondaryMap<PointId, Recomputed> {
    let (routine, waits) = (&layout.program.routines[id], &layout.program.waits[id]);
    let (mut all, mut now) = (SecondaryMap::new(), Recomputed::default());
    let (mut steps, mut operands) = (Tour::default(), Tally::default());
    for point in waits.tour() {
        for (step, runs) in steps.visit(&waits.points[point].derived).iter() {
            let op = waits.recipes.op(routine, step);
            let result = routine.item_of(op.defs()[0]);
            now.results.put(result, runs);
            now.inputs.put(result, !runs && operands.set.contains(result));
            routine.each_input(op, |item| {
                operands.put(item, runs);
                now.inputs.put(item, operands.set.contains(item) && !now.results.contains(item));
            });
        }
        all[point] = now.clone();
    }
    all
}

struct Checker<'a> {
    layout: &'a Layout,
    id: RoutineId,
    body: Body<'a>,
    rivals: SecondaryMap<PieceId, Set>,
    recomputed: SecondaryMap<PointId, Recomputed>,
}

impl Checker<'_> {
    /// An item that `value` needs and `intact` lacks.
    fn lacks(&self, value: Value, intact: &Set) -> Option<u32> {
        let mut missing = None;
        self.body
            .routine
            .each_need(value, |item| missing = missing.or((!intact.contains(item)).then_some(item)));
        missing
    }

    fn block(&self, block: Block, vertex: &VertexData, intact: &mut Set) -> Result<(), CheckError> {
        let (routine, program) = (self.body.routine, &self.layout.program);
        let (data, mut missing) =
            (&routine.func.blocks[block], vertex.wants.iter().find(|&item| !intact.contains(item)));
        for inst in &data.insts {
            self.apart(block, &inst.op)?;
            missing = missing.or(self.run(&inst.op, intact));
        }
        if vertex.decides || matches!(data.term, Term::Ret(_)) {
            data.term.each_operand(|value| missing = missing.or(self.lacks(value, intact)));
        }
        // What the callee needs in order to continue must be there, though the call may never return.
        if let Some(((callee, call), point)) = routine.site(block).zip(routine.info[block].point) {
            let (mut kept, wait) = (intact.clone(), &program.waits[self.id].points[point]);
            missing = missing.or(wait.blank.without(&self.zeros(block)).iter().next());
            self.wait(point, &mut kept);
            let again = call.args.iter().zip(&program.routines[callee].func.params);
            let mut again = again.filter(|pair| program.is_passed_again(callee, *pair.1));
            missing = missing.or(again.find_map(|(&arg, _)| self.lacks(arg, &kept)));
            self.body.each_atom(&data.insts[data.insts.len() - 1].op, |atom, effect, _| {
                let waits = wait.stored.contains(atom) || wait.blank.contains(atom);
                missing = missing.or((effect.late && !waits).then_some(atom));
            });
        }
        missing.map_or(Ok(()), |item| Err(lost(self.layout, self.id, block, item)))
    }

    /// The atoms that are zero for as long as the call that ends `block` can wait, and that it is handed.
    fn zeros(&self, block: Block) -> Set {
        let (routine, mut zeros, mut handed) = (self.body.routine, Set::default(), Set::default());
        let Some((call, before)) = routine.func.blocks[block].insts.split_last() else { return zeros };
        for inst in before {
            let is_zero = routine.zeroes(&inst.op).is_some();
            self.body.each_atom(&inst.op, |atom, effect, _| _ = effect.writes && zeros.put(atom, is_zero));
        }
        self.body.each_atom(&call.op, |atom, effect, _| _ = effect.early && zeros.remove(atom));
        call.op.each_use(|arg| {
            let piece = routine.piece_of(arg);
            handed.extend(piece.into_iter().flat_map(|piece| routine.pieces[piece].items.clone()));
        });
        zeros.intersect(&handed);
        zeros
    }

    /// Runs `op`, and gives an item that it must have and lacks.
    fn run(&self, op: &Op, intact: &mut Set) -> Option<u32> {
        let (routine, mut missing) = (self.body.routine, None);
        op.each_use(|value| missing = missing.or(self.lacks(value, intact)));
        self.body.each_atom(op, |atom, effect, _| {
            missing = missing.or((effect.reads && !intact.contains(atom)).then_some(atom))
        });
        self.body.each_atom(op, |atom, effect, whole| _ = effect.kills && whole && intact.insert(atom));
        self.body.each_effect(op, |root, effect| {
            routine
                .piece(root)
                .filter(|_| effect.writes)
                .into_iter()
                .for_each(|piece| _ = intact.subtract(&self.rivals[piece]));
        });
        op.defs().iter().for_each(|&def| _ = intact.put(routine.item_of(def), missing.is_none()));
        missing.filter(|_| !is_pure(op))
    }

    /// The pieces that one instruction touches must not share room, whatever is live.
    fn apart(&self, block: Block, op: &Op) -> Result<(), CheckError> {
        let (homes, mut slots) = (&self.layout.frame.homes[self.id], Vec::new());
        self.body.each_effect(op, |root, _| {
            slots.extend(self.body.routine.piece(root).and_then(|piece| homes.in_place[piece].expand()));
        });
        slots.sort_unstable();
        slots.dedup();
        disjoint(slots.iter().map(|&slot| homes.slots[slot].range.clone()).collect())
            .map_err(|bit| CheckError::Overlap { bit, point: self.layout.program.show_block(self.id, block) })
    }

    fn pass(&self, edge: &Edge, before: &Set, after: &mut Set) {
        let routine = self.body.routine;
        for (&param, &arg) in routine.func.blocks[edge.to].params.iter().zip(&edge.args) {
            after.put(routine.item_of(param), self.lacks(arg, before).is_none());
        }
    }

    /// Keeps what is there after `point`, whether or not the routine really waited.
    fn wait(&self, point: PointId, intact: &mut Set) {
        let (routine, waits) = (self.body.routine, &self.layout.program.waits[self.id]);
        let (wait, block) = (&waits.points[point], routine.points[point]);
        let mut kept = wait.stored.clone();
        kept.unite(&waits.given);
        kept.unite(&wait.blank);
        if let Some(call) = routine.info[block].callee.and(routine.func.blocks[block].insts.last()) {
            kept.extend(call.op.defs().iter().map(|&result| routine.item_of(result)));
            self.body
                .each_atom(&call.op, |atom, effect, whole| _ = effect.settles && whole && kept.insert(atom));
        }
        kept.intersect(intact);
        if self.recomputed[point].inputs.is_within(&kept) {
            kept.unite(&self.recomputed[point].results);
        }
        kept.intersect(intact);
        *intact = kept;
    }
}
