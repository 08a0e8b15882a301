//! Strong liveness of the source's items along the witness's paths: an instruction that cannot be observed needs its
//! operands only if its result is needed.

use xir_core::cfg::Lists;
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
    let derived = trace.events.iter().filter_map(|event| match *event {
        Event::Derive(item, from) => Some((item as usize, from)),
        _ => None,
    });
    let mut derived: Vec<_> = derived.collect();
    derived.sort_unstable();
    derived.dedup();
    let liveness = Liveness { items, inputs: Lists::from_pairs(items.count() as usize, derived.into_iter()) };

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
    /// What each item is somewhere computed again from. Those count as live wherever it does.
    inputs: Lists<u32>,
}

impl Liveness<'_> {
    fn need(&self, live: &mut Set, item: u32) {
        live.insert(item);
        let mut work = self.inputs[item as usize].to_vec();
        while let Some(input) = work.pop() {
            if !live.contains(input) {
                live.insert(input);
                work.extend(&self.inputs[input as usize]);
            }
        }
    }

    fn at_start(&self, vertex: &Vertex, live: &[Set]) -> Set {
        let (items, func) = (self.items, self.items.func);
        let (mut set, block) = (Set::new(items.count()), vertex.block.map(|block| &func.blocks[block]));
        let uses = |set: &mut Set, value| items.each_need(value, |item| self.need(set, item));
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
