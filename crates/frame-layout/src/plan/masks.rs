//! What a unit loads where it is entered and stores where it leaves.
//!
//! An item is *clean* while its slot holds its value. A clean item is not stored, and unless something else
//! needs it, not loaded either. All stores come last, so only a piece that is used in place can write over a slot
//! before then; that makes the slot's item dirty. Loads come first, except that a tail which several entries
//! share loads its clean values itself.

use std::cell::OnceCell;

use xir_core::cfg::{Cfg, Dominators, Lists};
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Block, Edge, Op};

use super::scope::Walker;
use super::{Entry, Gate, Mode, Restore, Unit};
use crate::flow::{Body, Flow, Link, Live, Order, Vertex, VertexData};
use crate::frame::{Homes, Slot};
use crate::routine::{PieceId, PointId, RoutineId};
use crate::set::Set;
use crate::wait::Waits;
use crate::worklist::Worklist;

/// Past so many calls, and as many values, storing each value at each call would cost too much code.
const MANY: usize = 16;

pub(super) struct Masks<'a> {
    mode: &'a Mode<'a>,
    id: RoutineId,
    body: Body<'a>,
    waits: &'a Waits,
    homes: &'a Homes,
    /// The atoms that are used in place, and so never loaded or stored.
    in_place: Set,
    /// For each piece in place, the other items whose slots it overlaps.
    covered: SecondaryMap<PieceId, Set>,
    /// [`Self::sole_tenants`], once it is asked for.
    sole: OnceCell<Set>,
}

impl<'a> Masks<'a> {
    pub(super) fn new(mode: &'a Mode<'a>, id: RoutineId) -> Self {
        let (body, homes) = (mode.program.body(id), &mode.frame.homes[id]);
        let pieces = body.routine.pieces.iter().filter(|&(id, _)| homes.in_place[id].is_some());
        let in_place = pieces.flat_map(|(_, piece)| piece.items.clone()).collect();
        let covered = covered(homes, &in_place);
        Self {
            mode,
            id,
            body,
            waits: &mode.program.waits[id],
            homes,
            in_place,
            covered,
            sole: OnceCell::new(),
        }
    }

    pub(super) fn unit(&self, walker: &mut Walker<'_>, entries: &[Entry]) -> Unit {
        walker.walk(entries);
        let mut flow = walker.flow();
        let starts: Vec<_> = entries.iter().map(|&entry| (entry, walker.start_vertex(entry))).collect();
        let settled = self.settled(&flow, &starts);
        settled.iter().for_each(|(vertex, values)| flow[vertex].wants = values.clone());
        let clean = self.clean(&flow, &starts);
        for tail in tails(&flow, &starts) {
            // A tail in a loop should not copy memory at each turn.
            let clean = clean[tail.index()].clone().unwrap_or_default();
            flow[tail].reloads = clean.without(&self.body.routine.atoms_of(&clean));
        }
        let mut stores = SecondaryMap::new();
        for ((vertex, clean), &(block, _)) in clean.into_iter().enumerate().zip(&walker.blocks) {
            let Some(point) = self.mode.exit(self.id, block) else { continue };
            let (vertex, mut clean) = (Vertex::new(vertex), clean.unwrap_or_default());
            let suspend = self.body.routine.suspend(point);
            self.run(block, &flow[vertex], &mut clean);
            let clean = suspend.map_or_else(|| clean.clone(), |suspend| self.pass(&suspend.resume, &clean));
            let wants = self.waits.points[point].stored.without(&clean);
            stores[vertex] = wants.without(&self.in_place);
            let to = flow.push(VertexData { wants, ..VertexData::default() });
            flow[vertex].links.push(Link { to, arm: suspend.map(|_| 0) });
        }
        let needed = self.body.liveness(&flow);
        let gates = starts.iter().map(|&(entry, start)| self.gate(entry, start, &needed)).collect();
        let owners = walker.blocks.iter().map(|&(_, known)| known).collect();
        Unit { gates, flow, owners, needed, stores, settled }
    }

    /// The last instruction before `point`, if that is a call.
    fn call(&self, point: PointId) -> Option<&'a Op> {
        let (routine, block) = (self.body.routine, self.body.routine.points[point]);
        routine.info[block].callee.and(routine.func.blocks[block].insts.last()).map(|inst| &inst.op)
    }

    /// The values that are stored once, where they are defined. Each has a slot to itself.
    ///
    /// Where the start of the root shares its function with continuations, the values that it alone defines would
    /// be dirty for them all. And a call may return without waiting, so each of many would store the same values.
    fn settled(&self, flow: &Flow, starts: &[(Entry, Option<Vertex>)]) -> SecondaryMap<Vertex, Set> {
        let (routine, mut settled) = (self.body.routine, SecondaryMap::<Vertex, Set>::new());
        let calls = flow
            .values()
            .filter_map(|vertex| vertex.block)
            .filter(|&block| routine.info[block].callee.is_some());
        let (calls, shares_start) = (calls.count(), starts.len() > 1 && starts[0].0 == Entry::Fresh);
        if self.id != RoutineId::ROOT || !self.mode.waits(self.id) || !(shares_start || calls > MANY) {
            return settled;
        }
        let sole = self.sole.get_or_init(|| self.sole_tenants());
        let everywhere = calls > MANY && sole.iter().nth(MANY).is_some();
        if !(shares_start || everywhere) {
            return settled;
        }
        let mut shared = vec![false; flow.len()];
        let mut pending: Vec<_> = starts[1..].iter().filter_map(|start| start.1).collect();
        while let Some(vertex) = pending.pop().filter(|_| !everywhere) {
            if !std::mem::replace(&mut shared[vertex.index()], true) {
                pending.extend(flow[vertex].links.iter().map(|link| link.to));
            }
        }
        for (vertex, data) in flow.iter().filter(|(vertex, _)| !shared[vertex.index()]) {
            let Some(block) = data.block else { continue };
            let code = &routine.func.blocks[block];
            let params = if block == Block::ENTRY { &routine.func.params } else { &code.params };
            let insts = &code.insts[..code.insts.len() - usize::from(routine.info[block].callee.is_some())];
            let defined = params.iter().chain(insts.iter().flat_map(|inst| inst.op.defs()));
            let own = |&value| Some(routine.item_of(value)).filter(|&item| sole.contains(item));
            settled[vertex].extend(defined.filter_map(own));
            if let Some(((_, call), after)) =
                routine.site(block).zip(data.links.first()).filter(|_| everywhere)
            {
                settled[after.to].extend(call.results.iter().filter_map(own));
            }
        }
        settled
    }

    /// The items that wait in whole bytes which nothing else ever uses.
    fn sole_tenants(&self) -> Set {
        let waiting = self.waits.ever_stored();
        let range = |slot| self.homes.slots[slot].range.clone();
        let mut rooms: Vec<_> =
            waiting.iter().filter_map(|item| Some((range(self.homes.slot(item)?), Some(item)))).collect();
        let others = self.homes.in_place.values().filter_map(|slot| slot.expand()).chain(self.homes.selector);
        rooms.extend(others.map(|slot| (range(slot), None)));
        for (_, callee) in self.body.routine.sites() {
            rooms.extend(
                self.mode.frame.footprints[callee].ranges().iter().map(|range| (range.clone(), None)),
            );
        }
        rooms.sort_unstable_by_key(|room| room.0.start);
        let (mut sole, mut reached) = (Set::default(), 0);
        for (at, (range, item)) in rooms.iter().enumerate() {
            let alone =
                reached <= range.start && rooms.get(at + 1).is_none_or(|next| range.end <= next.0.start);
            sole.extend(item.filter(|_| alone && range.end - range.start >= 8));
            reached = reached.max(range.end);
        }
        sole
    }

    /// The items that are clean at the start of each vertex.
    fn clean(&self, flow: &Flow, starts: &[(Entry, Option<Vertex>)]) -> Vec<Option<Set>> {
        let mut clean = vec![None; flow.len()];
        if starts.iter().all(|start| start.0 == Entry::Fresh)
            && flow.values().all(|vertex| vertex.wants.is_empty())
        {
            return clean;
        }
        let Order { vertices, rank } = Order::new(flow);
        let mut work = Worklist::new(flow.len());
        for (entry, start) in starts.iter().filter_map(|&(entry, start)| Some((entry, start?))) {
            let mut set = Set::default();
            if let Entry::At(point) = entry {
                set = self.waits.points[point].stored.without(&self.in_place);
                self.call(point).into_iter().for_each(|call| self.step(call, &mut set));
            }
            Set::meet(&mut clean[start.index()], &set);
            work.push(rank[start.index()]);
        }
        while let Some(vertex) = work.pop().map(|at| vertices[at]) {
            let (Some(block), Some(mut set)) = (flow[vertex].block, clean[vertex.index()].clone()) else {
                continue;
            };
            self.run(block, &flow[vertex], &mut set);
            let edges = self.body.routine.func.blocks[block].term.edges();
            for (to, arm) in flow[vertex].links.iter().filter_map(|link| Some((link.to, link.arm?))) {
                if Set::meet(&mut clean[to.index()], &self.pass(&edges[arm as usize], &set)) {
                    work.push(rank[to.index()]);
                }
            }
        }
        clean
    }

    /// Moves `clean` to the end of `block`.  What its `vertex` wants is what it settles.
    fn run(&self, block: Block, vertex: &VertexData, clean: &mut Set) {
        let routine = self.body.routine;
        for inst in &routine.func.blocks[block].insts {
            if clean.is_empty() {
                break;
            }
            self.step(&inst.op, clean);
        }
        clean.unite(&vertex.wants);
        // Only what waits during a call is kept apart from the callee's pieces.
        if let Some(point) = routine.info[block].callee.and(routine.info[block].point) {
            clean.intersect(&self.waits.points[point].stored);
        }
    }

    fn step(&self, op: &Op, clean: &mut Set) {
        let routine = self.body.routine;
        op.defs().iter().for_each(|&def| _ = clean.remove(routine.item_of(def)));
        self.body.each_atom(op, |atom, effect, _| _ = effect.writes && clean.remove(atom));
        self.body.each_effect(op, |root, effect| {
            if let Some(written) = routine.piece(root).filter(|_| effect.writes) {
                clean.subtract(&self.covered[written]);
            }
        });
    }

    /// What is clean after `edge`. A parameter is if its argument is, in the same slot.
    fn pass(&self, edge: &Edge, clean: &Set) -> Set {
        let (routine, mut after) = (self.body.routine, clean.clone());
        for (&param, &arg) in routine.func.blocks[edge.to].params.iter().zip(&edge.args) {
            let (param, arg) = (routine.item_of(param), routine.item_of(arg));
            let stays = clean.contains(arg) && self.homes.slot(param) == self.homes.slot(arg);
            after.put(param, stays);
        }
        after
    }

    fn gate(&self, entry: Entry, start: Option<Vertex>, needed: &Live) -> Gate {
        let mut gate = Gate {
            entry,
            start,
            zeroed: Vec::new(),
            early: Restore::default(),
            late: Restore::default(),
            stores: Set::default(),
        };
        let Entry::At(point) = entry else { return gate };
        let (routine, wait) = (self.body.routine, &self.waits.points[point]);
        let mut done = self.waits.given.clone();
        if let Some((op, (callee, call))) = self.call(point).zip(routine.site(routine.points[point])) {
            let mut wanted = Set::default();
            for (&arg, &param) in call.args.iter().zip(&self.mode.program.routines[callee].func.params) {
                if self.mode.program.is_passed_again(callee, param) {
                    routine.each_need(arg, |item| _ = wanted.insert(item));
                }
            }
            self.body.each_atom(op, |atom, effect, _| {
                if (effect.late || effect.writes)
                    && wait.stored.contains(atom)
                    && !self.in_place.contains(atom)
                {
                    wanted.insert(atom);
                    gate.stores.extend(effect.writes.then_some(atom));
                }
            });
            // A piece in place that is handed to the callee keeps its room, and so its zeros.
            let blank = wait.blank.without(&self.in_place);
            gate.zeroed
                .extend(blank.iter().filter_map(|atom| Some(routine.pieces[routine.atom(atom)?.piece].root)));
            gate.zeroed.dedup();
            gate.early = self.restore(point, wanted, &mut done);
        }
        let mut wanted = start.map_or_else(Set::default, |start| needed[start].clone());
        wanted.intersect(&wait.live);
        gate.late = self.restore(point, wanted, &mut done);
        gate
    }

    /// How to get back the `wanted` items, apart from those that are `done`, which they then join.
    fn restore(&self, point: PointId, mut wanted: Set, done: &mut Set) -> Restore {
        let (routine, wait) = (self.body.routine, &self.waits.points[point]);
        let recipes = &self.waits.recipes;
        wanted.subtract(done);
        let (mut steps, mut pending) =
            (Set::default(), wanted.without(&wait.stored).iter().collect::<Vec<_>>());
        while let Some(item) = pending.pop() {
            if let Some(step) = recipes.step(routine, item).filter(|&step| wait.derived.contains(step)) {
                steps.insert(step);
                routine.each_input(recipes.op(routine, step), |input| {
                    pending.extend((!done.contains(input) && wanted.insert(input)).then_some(input));
                });
            }
        }
        done.unite(&wanted);
        wanted.subtract(&self.in_place);
        wanted.intersect(&wait.stored);
        Restore { loads: wanted, ops: steps.iter().map(|step| recipes.op(routine, step).clone()).collect() }
    }
}

/// The vertices where paths from different `starts` first meet.
fn tails(flow: &Flow, starts: &[(Entry, Option<Vertex>)]) -> Vec<Vertex> {
    if starts.iter().filter(|start| start.0 != Entry::Fresh).nth(1).is_none() {
        return Vec::new();
    }
    // Node 0 leads to every start.
    let (top, node) = (Vertex::new(0), |vertex: Vertex| Vertex::new(vertex.index() + 1));
    let mut succs = Lists::default();
    succs.push(starts.iter().filter_map(|start| start.1.map(node)));
    flow.values().for_each(|vertex| succs.push(vertex.links.iter().map(|link| node(link.to))));
    let cfg = Cfg::new(succs);
    let dominators = Dominators::new(&cfg);
    let is_tail = |node| dominators.idom(node) == Some(top) && cfg.preds(node) != [top];
    flow.keys().filter(|&vertex| is_tail(node(vertex))).collect()
}

/// For each piece in place, the items that are not `in_place` and whose slots it overlaps.
fn covered(homes: &Homes, in_place: &Set) -> SecondaryMap<PieceId, Set> {
    let mut covered = SecondaryMap::new();
    if in_place.is_empty() {
        return covered;
    }
    // The items by one end of their slots, each with the set of those up to it.
    let up_to = |end: fn(&Slot) -> u64| {
        let items = (0..homes.of_item.len() as u32).filter(|&item| !in_place.contains(item));
        let mut items: Vec<_> =
            items.filter_map(|item| Some((end(&homes.slots[homes.slot(item)?]), item))).collect();
        items.sort_unstable();
        let mut sets = vec![(0, Set::default())];
        for same in items.chunk_by(|a, b| a.0 == b.0) {
            let mut set = sets[sets.len() - 1].1.clone();
            set.extend(same.iter().map(|&(_, item)| item));
            sets.push((same[0].0, set));
        }
        move |bit| sets[sets.partition_point(|set| set.0 <= bit) - 1].1.clone()
    };
    let (started, ended) = (up_to(|slot| slot.range.start), up_to(|slot| slot.range.end));
    for (piece, slot) in homes.in_place.iter().filter_map(|(piece, slot)| Some((piece, slot.expand()?))) {
        let room = &homes.slots[slot].range;
        covered[piece] = started(room.end - 1).without(&ended(room.start));
    }
    covered
}
