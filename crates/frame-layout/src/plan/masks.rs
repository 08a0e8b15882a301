//! What a unit loads where it is entered and stores where it leaves.
//!
//! An item is *clean* while its slot holds its value. A clean item is not stored, and unless something else
//! needs it, not loaded either. All stores come last, so only a piece that is used in place can write over a slot
//! before then; that makes the slot's item dirty. Loads come first, except that a tail which several entries
//! share loads its clean values itself.

use xir_core::cfg::{Cfg, Dominators, Lists};
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Block, Edge, Op};

use super::scope::Walker;
use super::{Entry, Gate, Mode, Restore, Unit};
use crate::flow::{Body, Flow, Link, Live, Order, Vertex, VertexData};
use crate::frame::Homes;
use crate::routine::{PointId, RoutineId};
use crate::set::Set;
use crate::wait::Waits;
use crate::worklist::Worklist;

pub(super) struct Masks<'a> {
    mode: &'a Mode<'a>,
    id: RoutineId,
    body: Body<'a>,
    waits: &'a Waits,
    homes: &'a Homes,
    /// The items that are memory. A tail in a loop should not copy them at each turn.
    atoms: Set,
}

impl<'a> Masks<'a> {
    pub(super) fn new(mode: &'a Mode<'a>, id: RoutineId) -> Self {
        let (program, body) = (mode.program, mode.program.body(id));
        let atoms = (0..).take_while(|&item| body.routine.atom(item).is_some()).collect();
        Self { mode, id, body, waits: &program.waits[id], homes: &mode.frame.homes[id], atoms }
    }

    pub(super) fn unit(&self, walker: &mut Walker<'_>, entries: &[Entry]) -> Unit {
        walker.walk(entries);
        let mut flow = walker.flow();
        let starts: Vec<_> = entries.iter().map(|&entry| (entry, walker.start_vertex(entry))).collect();
        let settled = self.settled(&flow, &starts);
        settled.iter().for_each(|(vertex, values)| flow[vertex].wants = values.clone());
        let clean = self.clean(&flow, &starts);
        for tail in tails(&flow, &starts) {
            flow[tail].reloads = clean[tail.index()].clone().unwrap_or_default();
            flow[tail].reloads.subtract(&self.atoms);
        }
        let mut stores = SecondaryMap::new();
        for ((vertex, clean), &(block, _)) in clean.into_iter().enumerate().zip(&walker.blocks) {
            let Some(point) = self.mode.exit(self.id, block) else { continue };
            let (vertex, mut clean) = (Vertex::new(vertex), clean.unwrap_or_default());
            let suspend = self.body.routine.suspend(point);
            self.run(block, &flow[vertex], &mut clean);
            let clean = suspend.map_or_else(|| clean.clone(), |suspend| self.pass(&suspend.resume, &clean));
            let mut wants = self.waits.points[point].stored.clone();
            wants.retain(|item| self.is_in_place(item) || !clean.contains(item));
            stores[vertex] = wants.iter().filter(|&item| !self.is_in_place(item)).collect();
            let to = flow.push(VertexData { wants, ..VertexData::default() });
            flow[vertex].links.push(Link { to, arm: suspend.map(|_| 0) });
        }
        let needed = self.body.liveness(&flow);
        let gates = starts.iter().map(|&(entry, start)| self.gate(entry, start, &needed)).collect();
        let owners = walker.blocks.iter().map(|&(_, known)| known).collect();
        Unit { gates, flow, owners, needed, stores, settled }
    }

    fn is_in_place(&self, item: u32) -> bool {
        self.body.routine.atom(item).is_some_and(|atom| self.homes.in_place[atom.piece].is_some())
    }

    /// The last instruction before `point`, if that is a call.
    fn call(&self, point: PointId) -> Option<&'a Op> {
        let (routine, block) = (self.body.routine, self.body.routine.points[point]);
        routine.info[block].callee.and(routine.func.blocks[block].insts.last()).map(|inst| &inst.op)
    }

    /// Where the start of the root shares its function with continuations, the values that it alone defines would
    /// be dirty for them all. Those that have a slot to themselves are stored once, where they are defined.
    fn settled(&self, flow: &Flow, starts: &[(Entry, Option<Vertex>)]) -> SecondaryMap<Vertex, Set> {
        let (routine, mut settled) = (self.body.routine, SecondaryMap::<Vertex, Set>::new());
        if self.id != RoutineId::ROOT || starts.len() == 1 || starts[0].0 != Entry::Fresh {
            return settled;
        }
        let mut shared = vec![false; flow.len()];
        let mut pending: Vec<_> = starts[1..].iter().filter_map(|start| start.1).collect();
        while let Some(vertex) = pending.pop() {
            if !std::mem::replace(&mut shared[vertex.index()], true) {
                pending.extend(flow[vertex].links.iter().map(|link| link.to));
            }
        }
        let sole = self.sole_tenants();
        for (vertex, data) in flow.iter().filter(|(vertex, _)| !shared[vertex.index()]) {
            let Some(block) = data.block else { continue };
            let code = &routine.func.blocks[block];
            let params = if block == Block::ENTRY { &routine.func.params } else { &code.params };
            let insts = &code.insts[..code.insts.len() - usize::from(routine.info[block].callee.is_some())];
            let defined = params.iter().chain(insts.iter().flat_map(|inst| inst.op.defs()));
            settled[vertex] =
                defined.map(|&value| routine.item_of(value)).filter(|&item| sole.contains(item)).collect();
        }
        settled
    }

    /// The items that wait in whole bytes which nothing else ever uses.
    fn sole_tenants(&self) -> Set {
        let mut waiting = Set::default();
        self.waits.points.values().for_each(|wait| _ = waiting.unite(&wait.stored));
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
        if starts.iter().all(|&(entry, _)| entry == Entry::Fresh) {
            return clean;
        }
        let Order { vertices, rank } = Order::new(flow);
        let mut work = Worklist::new(flow.len());
        for (entry, start) in starts.iter().filter_map(|&(entry, start)| Some((entry, start?))) {
            let mut set = Set::default();
            if let Entry::At(point) = entry {
                set = self.waits.points[point].stored.clone();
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
        let (routine, slots) = (self.body.routine, &self.homes.slots);
        op.defs().iter().for_each(|&def| _ = clean.remove(routine.item_of(def)));
        self.body.each_atom(op, |atom, effect, _| _ = effect.writes && clean.remove(atom));
        self.body.each_effect(op, |root, effect| {
            let written = routine.piece(root).filter(|_| effect.writes);
            if let Some(written) = written.and_then(|piece| self.homes.in_place[piece].expand()) {
                clean.retain(|item| {
                    self.homes.slot(item).is_some_and(|slot| !slots[slot].overlaps(&slots[written]))
                });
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
                if (effect.late || effect.writes) && wait.stored.contains(atom) && !self.is_in_place(atom) {
                    wanted.insert(atom);
                    gate.stores.extend(effect.writes.then_some(atom));
                }
            });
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
        let mut ops = Vec::new();
        for op in wait.derived.iter().rev() {
            let result = routine.item_of(op.defs()[0]);
            if wanted.contains(result) && !done.contains(result) {
                op.each_use(|operand| routine.each_need(operand, |item| _ = wanted.insert(item)));
                ops.push(op.clone());
            }
        }
        ops.reverse();
        wanted.subtract(done);
        done.unite(&wanted);
        wanted.retain(|item| wait.stored.contains(item) && !self.is_in_place(item));
        Restore { loads: wanted, ops }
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
    flow.values().for_each(|vertex| _ = succs.push(vertex.links.iter().map(|link| node(link.to))));
    let cfg = Cfg::new(succs);
    let dominators = Dominators::new(&cfg);
    let is_tail = |node| dominators.idom(node) == Some(top) && !cfg.preds(node).contains(&top);
    flow.keys().filter(|&vertex| is_tail(node(vertex))).collect()
}
