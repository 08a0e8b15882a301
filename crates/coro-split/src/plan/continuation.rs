//! What a continuation function loads where it is entered and stores where it leaves.
//!
//! A suspension stores what is dirty. An entry loads what the code needs, which leaves out what only passes
//! through clean. A tail that several entries share loads its clean values itself.

use std::cell::LazyCell;

use coro_prepare::{CoroId, PointId};
use frame_layout::{Clean, CoroLayout, Entry, Restore};
use xir_analysis::Set;
use xir_analysis::liveness::{Flow, Link, Live, Vertex, VertexData};
use xir_core::cfg::{Cfg, Dominators, Lists};
use xir_core::entity::{EntityRef, PrimaryMap, SecondaryMap};
use xir_core::{Block, Value};

use super::fusion::Fusion;
use super::scope::{Scope, Visit};

/// One entry of a [`Continuation`].
pub(crate) struct EntryPlan {
    pub(crate) entry: Entry,
    /// The vertex that it leads to, unless it continues a call that never returns.
    pub(crate) start: Option<Vertex>,
    /// At a call: the slots to zero before anything is loaded.
    pub(crate) zeroed: Vec<Value>,
    /// At a call: what the callee needs in order to continue.
    pub(crate) for_callee: Restore,
    /// At a call: what to store if the callee suspends again.
    pub(crate) stores: Set,
    /// What the code from `start` on needs.
    pub(crate) restore: Restore,
}

/// One function, for some entries of a coro.
pub(crate) struct Continuation {
    pub(crate) entries: Vec<EntryPlan>,
    /// Its blocks, and then a vertex for each exit, which needs what must be in the frame there. A block's vertex
    /// needs the items that it stores at its end.
    pub(crate) flow: Flow,
    /// For each of its blocks, the owner's number if that is known.
    pub(crate) owners: PrimaryMap<Vertex, Option<u32>>,
    /// What its code needs in registers and on the stack.
    pub(crate) live: Live,
    /// For each block that ends in an exit, the items to store if it is taken.
    pub(crate) stores: SecondaryMap<Vertex, Set>,
    /// The blocks that it has two copies of.
    pub(crate) repeated: Vec<Block>,
}

/// A continuation for each of the `groups` of entries. See [`Scope::peels`] for `peels`.
pub(super) fn plan(
    fusion: &Fusion<'_>,
    coro: CoroLayout<'_>,
    groups: &[&[Entry]],
    peels: bool,
) -> Vec<Continuation> {
    let (mut scope, clean) = (Scope::new(fusion, coro.coro), Clean::new(coro));
    scope.peels = peels;
    let plan = |entries: &&[Entry]| {
        scope.walk(entries);
        let starts: Vec<_> = entries.iter().filter_map(|&entry| Some((entry, scope.start(entry)?))).collect();
        let mut flow = scope.flow();
        if coro.id == CoroId::ROOT && entries.len() > 1 && entries[0] == Entry::Call {
            store_at_definitions(coro, &mut flow, &starts[1..]);
        }
        for (vertex, &Visit { block, .. }) in flow.values_mut().zip(&scope.blocks) {
            vertex.needs.unite(&coro.resident_stores(block));
            vertex.reloads = coro.resident_loads(block);
        }
        let clean_at = clean.solve(&flow, &starts);
        for tail in tails(&flow, &starts) {
            // A tail in a loop should not copy memory in each iteration.
            flow[tail].reloads.unite(&clean_at[tail].without(&coro.items.slices_in(&clean_at[tail])));
        }
        let mut stores = SecondaryMap::new();
        for (vertex, &Visit { block, .. }) in flow.keys().zip(&scope.blocks) {
            let Some(point) = fusion.exit(coro.coro, block) else { continue };
            let needs = clean.dirty(point, &flow[vertex], &clean_at[vertex]);
            stores[vertex] = needs.without(coro.in_place_items());
            let to = flow.push(VertexData { needs, ..VertexData::default() });
            flow[vertex].links.push(Link { to, arm: None });
        }
        let live = coro.liveness(&flow);
        let entries =
            entries.iter().map(|&entry| plan_entry(coro, entry, scope.start(entry), &live)).collect();
        Continuation {
            entries,
            flow,
            owners: scope.blocks.iter().map(|visit| visit.owner).collect(),
            live,
            stores,
            repeated: scope.repeated(),
        }
    };
    groups.iter().map(plan).collect()
}

/// Where the start of the root shares its function with the `resumed` entries, the values that it alone defines
/// would be dirty for them all. So it stores each of those at once, if its slot is never used for anything else.
fn store_at_definitions(coro: CoroLayout<'_>, flow: &mut Flow, resumed: &[(Entry, Vertex)]) {
    let exclusive = LazyCell::new(|| coro.exclusive_items().without(coro.residents()));
    let (mut is_shared, mut pending) =
        (vec![false; flow.len()], Vec::from_iter(resumed.iter().map(|it| it.1)));
    while let Some(vertex) = pending.pop() {
        if !std::mem::replace(&mut is_shared[vertex.index()], true) {
            pending.extend(flow[vertex].links.iter().map(|link| link.to));
        }
    }
    for (_, vertex) in flow.iter_mut().filter(|(vertex, _)| !is_shared[vertex.index()]) {
        let Some(block) = vertex.block else { continue };
        let data = &coro.func.blocks[block];
        let params = if block == Block::ENTRY { &coro.func.params } else { &data.params };
        let insts = &data.insts[..data.insts.len() - usize::from(coro.call_op(block).is_some())];
        let defined = params.iter().chain(insts.iter().flat_map(|inst| inst.op.defs()));
        vertex
            .needs
            .extend(defined.map(|&value| coro.items.of(value)).filter(|&item| exclusive.contains(item)));
    }
}

/// The vertices where paths from different `starts` first meet.
fn tails(flow: &Flow, starts: &[(Entry, Vertex)]) -> Vec<Vertex> {
    if starts.iter().filter(|start| start.0 != Entry::Call).nth(1).is_none() {
        return Vec::new();
    }
    // Node 0 leads to every start.
    let (top, node) = (Vertex::new(0), |vertex: Vertex| Vertex::new(vertex.index() + 1));
    let mut succs = Lists::default();
    succs.push(starts.iter().map(|start| node(start.1)));
    flow.values().for_each(|vertex| succs.push(vertex.links.iter().map(|link| node(link.to))));
    let cfg = Cfg::new(succs);
    let dominators = Dominators::new(&cfg);
    let is_tail = |node| dominators.idom(node) == Some(top) && cfg.preds(node) != [top];
    flow.keys().filter(|&vertex| is_tail(node(vertex))).collect()
}

fn plan_entry(coro: CoroLayout<'_>, entry: Entry, start: Option<Vertex>, live: &Live) -> EntryPlan {
    let (zeroed, for_callee, stores, restore) = Default::default();
    let mut plan = EntryPlan { entry, start, zeroed, for_callee, stores, restore };
    if let Entry::Resume(point) = entry {
        let mut done = Set::default();
        plan_call(coro, point, &mut plan, &mut done);
        let wanted = start.map_or_else(Set::default, |start| live[start].common(&coro.at(point).live));
        plan.restore = coro.restore(point, &wanted, &mut done);
    }
    plan
}

/// If `point` is a call, plans what it takes to make that call again.
fn plan_call(coro: CoroLayout<'_>, point: PointId, plan: &mut EntryPlan, done: &mut Set) {
    let (state, block) = (coro.at(point), coro.points[point].block);
    let Some(op) = coro.call_op(block) else { return };
    let is_copied = |&slice: &u32| state.stored.contains(slice) && !coro.in_place_items().contains(slice);
    plan.stores = coro.slices(op, |effect, _| effect.writes).into_iter().filter(is_copied).collect();
    let mut wanted = plan.stores.clone();
    wanted.extend(coro.slices(op, |effect, _| effect.reads_late).into_iter().filter(is_copied));
    coro.args_passed_again(point).for_each(|arg| coro.add_needs(arg, &mut wanted));
    plan.for_callee = coro.restore(point, &wanted, done);
    // Memory in place that is passed to the callee keeps its slot, and so its zeros.
    let zeroed = state.zeroed.without(coro.in_place_items());
    plan.zeroed = zeroed
        .iter()
        .filter_map(|item| Some(coro.items.locals[coro.items.slice(item)?.local].root))
        .collect();
    plan.zeroed.dedup();
}
