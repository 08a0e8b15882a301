//! Which items are *clean*: their slots hold their current values, so a suspension need not store them.
//!
//! This is a forward must-analysis. An item is clean after a resume if it was stored, and becomes dirty when it is
//! assigned, or when memory in place or a resident item is written over its slot.

use std::cell::OnceCell;

use coro_prepare::PointId;
use xir_analysis::liveness::{self, Flow, Vertex, VertexData};
use xir_analysis::{Set, Worklist};
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Edge, Op};

use crate::coro::CoroLayout;
use crate::homes::Slot;

/// A way into a coro.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// A call.
    Call,
    /// The end of a suspension at this point.
    Resume(PointId),
}

/// The analysis of clean items, for any paths through one coro.
#[derive(Debug)]
pub struct Clean<'a> {
    layout: CoroLayout<'a>,
    /// The items that are copied to and from the frame, sorted by the starts of their slots and by the ends. Each
    /// bit comes with the set of the items up to it.
    prefixes: OnceCell<[Vec<(u64, Set)>; 2]>,
}

impl<'a> Clean<'a> {
    /// The analysis for the coro of `layout`.
    pub fn new(layout: CoroLayout<'a>) -> Self {
        Self { layout, prefixes: OnceCell::new() }
    }

    /// The items that are clean at the start of each vertex of `flow`, which is entered at `starts`. What a vertex
    /// [needs](VertexData::needs) counts as stored at its end.
    pub fn solve(&self, flow: &Flow, starts: &[(Entry, Vertex)]) -> SecondaryMap<Vertex, Set> {
        if starts.iter().all(|start| start.0 == Entry::Call)
            && flow.values().all(|vertex| vertex.needs.is_empty())
        {
            return SecondaryMap::new();
        }
        let (layout, (vertices, ranks)) = (self.layout, liveness::order(flow));
        let (mut clean, mut work) = (vec![None; flow.len()], Worklist::new(flow.len()));
        for &(entry, start) in starts {
            let mut set = Set::default();
            if let Entry::Resume(point) = entry {
                set = layout.at(point).saved.without(layout.in_place_items());
                layout
                    .call_op(layout.points[point].block)
                    .into_iter()
                    .for_each(|call| self.step(call, &mut set));
            }
            Set::meet(&mut clean[start.index()], &set);
            work.push(ranks[start.index()]);
        }
        while let Some(vertex) = work.pop().map(|rank| vertices[rank]) {
            let data = &flow[vertex];
            let set = self.after(data, clean[vertex.index()].clone().unwrap_or_default());
            for link in &data.links {
                let edge = data
                    .block
                    .zip(link.arm)
                    .map(|(block, arm)| &layout.func.blocks[block].term.edges()[arm as usize]);
                if Set::meet(
                    &mut clean[link.to.index()],
                    &edge.map_or_else(|| set.clone(), |edge| self.pass(edge, &set)),
                ) {
                    work.push(ranks[link.to.index()]);
                }
            }
        }
        flow.keys().zip(clean.into_iter().map(Option::unwrap_or_default)).collect()
    }

    /// What must be up to date in the frame and is not, at the `point` that ends `vertex`, if `clean` holds at the
    /// vertex's start. Memory in place is among it, though there is nothing to copy.
    pub fn dirty(&self, point: PointId, vertex: &VertexData, clean: &Set) -> Set {
        let (layout, state) = (self.layout, self.layout.at(point));
        let mut dirty = state.saved.without(&self.after(vertex, clean.clone()));
        dirty.unite(&state.stored.common(layout.in_place_items()));
        let written =
            layout.call_op(layout.points[point].block).map(|call| layout.slices(call, |it, _| it.writes));
        dirty.extend(written.into_iter().flatten().filter(|&slice| state.stored.contains(slice)));
        dirty
    }

    /// Moves `clean` to the end of `vertex`.
    fn after(&self, vertex: &VertexData, mut clean: Set) -> Set {
        let (layout, Some(block)) = (self.layout, vertex.block) else { return clean };
        for inst in &layout.func.blocks[block].insts {
            if clean.is_empty() {
                break;
            }
            self.step(&inst.op, &mut clean);
        }
        for slot in layout.resident_stores(block).iter().filter_map(|item| layout.slot(item)) {
            self.overwrite(slot, &mut clean);
        }
        clean.unite(&vertex.needs.without(layout.residents()));
        // Only what is stored during a call is kept apart from the callee's slots.
        if let Some(point) = layout.call_op(block).and(layout.blocks[block].point) {
            clean.intersect(&layout.at(point).saved);
        }
        clean
    }

    fn step(&self, op: &Op, clean: &mut Set) {
        let layout = self.layout;
        let defs = op.defs().iter().map(|&def| layout.items.of(def));
        for item in defs.chain(layout.slices(op, |effect, _| effect.writes)) {
            clean.remove(item);
        }
        layout.each_effect(op, |local, effect| {
            if let Some(slot) = layout.in_place(local).filter(|_| effect.writes) {
                self.overwrite(slot, clean);
            }
        });
    }

    /// What is clean after `edge`. A parameter is if its argument is, in the same slot.
    fn pass(&self, edge: &Edge, clean: &Set) -> Set {
        let (layout, mut after) = (self.layout, clean.clone());
        for (param, arg) in
            layout.bindings(edge).map(|(param, arg)| (layout.items.of(param), layout.items.of(arg)))
        {
            after.put(param, clean.contains(arg) && layout.homes.slot_id(param) == layout.homes.slot_id(arg));
        }
        after
    }

    /// Takes the items whose slots overlap `slot` out of `clean`.
    fn overwrite(&self, slot: &Slot, clean: &mut Set) {
        let ends: [fn(&Slot) -> u64; 2] = [|slot| slot.range.start, |slot| slot.range.end];
        let [started, ended] = self.prefixes.get_or_init(|| ends.map(|end| self.prefixes_by(end)));
        let up_to = |sets: &[(u64, Set)], bit| sets[sets.partition_point(|set| set.0 <= bit) - 1].1.clone();
        clean.subtract(&up_to(started, slot.range.end - 1).without(&up_to(ended, slot.range.start)));
    }

    fn prefixes_by(&self, end: fn(&Slot) -> u64) -> Vec<(u64, Set)> {
        let layout = self.layout;
        let copied = (0..layout.items.count() as u32).filter(|&item| !layout.in_place_items().contains(item));
        let mut items: Vec<_> = copied.filter_map(|item| Some((end(layout.slot(item)?), item))).collect();
        items.sort_unstable();
        let mut sets = vec![(0, Set::default())];
        for same in items.chunk_by(|a, b| a.0 == b.0) {
            let mut set = sets[sets.len() - 1].1.clone();
            set.extend(same.iter().map(|&(_, item)| item));
            sets.push((same[0].0, set));
        }
        sets
    }
}
