//! Strong liveness of the source's items along the witness's paths: an instruction that cannot be observed needs its
//! operands only if its result is needed.

use smallvec::SmallVec;
use xir_core::cfg::Lists;
use xir_core::entity::EntityRef;
use xir_core::{Op, Term};

use crate::demands::Event;
use crate::items::{Item, Items};
use crate::set::Set;
use crate::solve::{self, Node};
use crate::trace::Trace;
use crate::witness::{Point, Vertex};

/// The items whose demands can matter after each point.
pub(crate) fn at_points(items: &Items, trace: &Trace) -> Vec<Set> {
    let (paths, empty) = (&items.routine.paths, Set::new(items.count()));
    let mut derived = Vec::new();
    for (block, events) in &trace.nodes {
        derived.extend(trace.events[events.clone()].iter().filter_map(|event| match *event {
            Event::Derive(item, from) => Some((block.index(), (item, from))),
            _ => None,
        }));
    }
    derived.sort_unstable();
    derived.dedup();
    let liveness =
        Liveness { items, derived: Lists::from_pairs(items.func.blocks.len(), derived.into_iter()) };

    let succs: Lists<Node> =
        paths.iter().map(|vertex| vertex.links.iter().map(|link| Node::from_u32(link.0))).collect();
    let mut live = vec![empty.clone(); paths.len()];
    let Ok(()) = solve::backward::<std::convert::Infallible>(&succs, |vertex| {
        let at_start = liveness.at_start(&paths[vertex], &live);
        Ok(live[vertex].unite(&at_start))
    });

    // Selectors and facts are no part of the source.
    let mut always = empty;
    for item in
        (0..items.count()).filter(|&item| matches!(items.get(item), Item::Selector(_) | Item::Zero(_)))
    {
        always.insert(item);
    }
    let after = |point: &Point| {
        let mut all = live[point.next as usize].clone();
        all.unite(&always);
        all
    };
    items.routine.points.iter().map(after).collect()
}

struct Liveness<'a> {
    items: &'a Items<'a>,
    /// For each block, the items that are computed again in it or after its point, sorted, each with an operand. The
    /// operand counts as live there if the item does. Elsewhere the item may be stored, and the operand dead.
    derived: Lists<(u32, u32)>,
}

/// Makes `item` live, and all that it is `derived` from.
fn need(live: &mut Set, item: u32, derived: &[(u32, u32)]) {
    live.insert(item);
    let mut work = SmallVec::<[u32; 4]>::from_slice(&[item]);
    while let Some(item) = work.pop() {
        let rest = &derived[derived.partition_point(|it| it.0 < item)..];
        for &(_, input) in rest.iter().take_while(|it| it.0 == item) {
            if !live.contains(input) {
                live.insert(input);
                work.push(input);
            }
        }
    }
}

impl Liveness<'_> {
    fn at_start(&self, vertex: &Vertex, live: &[Set]) -> Set {
        let (items, func) = (self.items, self.items.func);
        let (mut set, block) = (Set::new(items.count()), vertex.block.map(|block| &func.blocks[block]));
        let derived = vertex.block.map_or(&[][..], |block| &self.derived[block.index()]);
        let uses = |set: &mut Set, value| items.each_need(value, |item| need(set, item, derived));
        for &(to, arm) in &vertex.links {
            let mut after = live[to as usize].clone();
            if let Some(edge) = block.zip(arm).map(|(block, arm)| &block.term.edges()[arm as usize]) {
                for (&param, &arg) in func.blocks[edge.to].params.iter().zip(&edge.args) {
                    if after.remove(items.of(param)) {
                        uses(&mut set, arg);
                    }
                }
            }
            set.unite(&after);
        }
        let Some(block) = block else { return set };
        for &(item, input) in derived {
            if set.contains(item) {
                need(&mut set, input, derived);
            }
        }
        if let Term::Suspend(suspend) = &block.term {
            let bindings =
                suspend.extensions.iter().flat_map(|ext| &ext.bindings).filter(|it| it.access.writes());
            let slices =
                bindings.filter_map(|binding| Some((binding.access, items.bound_slice(binding.value)?.item)));
            slices.clone().for_each(|(_, item)| set.discard(item));
            slices.filter(|(access, _)| access.reads()).for_each(|(_, item)| set.insert(item));
        }
        if vertex.decides || !matches!(block.term, Term::Br(..) | Term::Switch(_)) {
            block.term.each_operand(|value| uses(&mut set, value));
        }
        for op in block.insts.iter().rev().map(|inst| &inst.op) {
            let is_needed = op.defs().iter().fold(false, |any, &def| any | set.remove(items.of(def)));
            if is_needed || !is_silent(items, op) {
                let touches = items.touches(op);
                touches
                    .iter()
                    .filter(|it| it.effect.kills && it.covers)
                    .for_each(|it| set.discard(it.slice.item));
                touches.iter().filter(|it| it.effect.reads).for_each(|it| set.insert(it.slice.item));
                op.each_use(|value| uses(&mut set, value));
            }
        }
        set
    }
}

/// Whether `op` neither writes nor traps.
pub(crate) fn is_silent(items: &Items, op: &Op) -> bool {
    let literal = |value| items.func.values.constant(value).map(|literal| literal.signed());
    match *op {
        Op::Binary { op, b, .. } if op.divides() => literal(b).is_some_and(|b| b != 0 && b != -1),
        Op::Gep { index, .. } => literal(index).is_some(),
        Op::Unary { .. } | Op::Binary { .. } | Op::Compare { .. } | Op::Select { .. } | Op::Cast { .. } => {
            true
        }
        Op::Alloca { .. } | Op::View { .. } | Op::RefCast { .. } | Op::Load { .. } | Op::Len { .. } => true,
        _ => false,
    }
}
