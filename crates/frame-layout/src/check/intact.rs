//! Rule 3: a forward must-analysis of the items that are *intact*, which means that they still have their values.
//!
//! A suspension point loses all that is not stored, passed again, rematerialised or known to be zero. A write to
//! memory in place, or a store of a resident item, loses whatever else is kept in those bits. An instruction without
//! side effects may compute from lost items, and its result is then lost too; nothing else may use one.

use coro_prepare::PointId;
use xir_analysis::liveness::{self, VertexData};
use xir_analysis::{Set, Worklist};
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Block, Op, Term, Value};

use super::error::CheckError;
use crate::coro::CoroLayout;
use crate::delta::{Cursor, Multiset};
use crate::homes::SlotId;
use crate::layout::Layout;
use crate::names;

pub(super) fn check(layout: &Layout, coro: CoroLayout<'_>) -> Result<(), CheckError> {
    let checker = Checker { layout, coro, interfering: interfering(coro), remat: rematerialised(coro) };
    let (paths, (vertices, ranks)) = (coro.coro.paths, liveness::order(coro.paths));
    let mut is_header = vec![false; paths.len()];
    for (from, to) in paths.iter().flat_map(|(from, data)| data.links.iter().map(move |link| (from, link.to)))
    {
        is_header[to.index()] |= ranks[to.index()] <= ranks[from.index()];
    }
    let (mut states, mut work) = (vec![None; paths.len()], Worklist::new(paths.len()));
    for (vertex, _) in paths.iter().filter(|(_, data)| data.block == Some(Block::ENTRY)) {
        states[vertex.index()] =
            Some(coro.func.params.iter().map(|&param| coro.items.of(param)).collect::<Set>());
        work.push(ranks[vertex.index()]);
    }
    // What is lost on one path is lost whatever the others keep, so only loop headers need to remember their state.
    while let Some(vertex) = work.pop().map(|rank| vertices[rank]) {
        let (data, state) = (&paths[vertex], &mut states[vertex.index()]);
        let mut intact =
            if is_header[vertex.index()] { state.clone() } else { state.take() }.unwrap_or_default();
        let unstored = data.block.map_or(Ok(Vec::new()), |block| checker.block(block, data, &mut intact))?;
        for link in &data.links {
            let mut after = intact.clone();
            for &item in &unstored {
                after.remove(item);
            }
            if let Some((block, arm)) = data.block.zip(link.arm) {
                for (param, arg) in coro.bindings(&coro.func.blocks[block].term.edges()[arm as usize]) {
                    after.put(coro.items.of(param), checker.lacks(arg, &intact).is_none());
                }
                coro.blocks[block].point.into_iter().for_each(|point| checker.suspend(point, &mut after));
            }
            if Set::meet(&mut states[link.to.index()], &after) {
                work.push(ranks[link.to.index()]);
            }
        }
    }
    Ok(())
}

/// For the slot of each `alloca` in place and of each resident item: its own items, and those of all such slots
/// that it overlaps, itself included.
fn interfering(coro: CoroLayout<'_>) -> SecondaryMap<SlotId, (Set, Set)> {
    let mut found = SecondaryMap::<SlotId, (Set, Set)>::new();
    coro.homes
        .locals_in_place()
        .for_each(|(local, slot)| found[slot].0.extend(coro.items.locals[local].items.clone()));
    for (item, slot) in coro.residents().iter().filter_map(|item| Some((item, coro.homes.slot_id(item)?))) {
        found[slot].0.insert(item);
    }
    let slots = found
        .iter()
        .filter(|(_, items)| !items.0.is_empty())
        .map(|(id, _)| (&coro.homes.slots[id].range, id));
    let mut slots: Vec<_> = slots.map(|(range, id)| ((range.start, range.end), id)).collect();
    slots.sort_unstable();
    let groups: Vec<_> = slots.chunk_by(|a, b| a.0 == b.0).collect();
    let own: Vec<Set> =
        groups.iter().map(|group| group.iter().flat_map(|it| found[it.1].0.iter()).collect()).collect();
    let mut all = own.clone();
    for (at, group) in groups.iter().enumerate() {
        for next in (at + 1..groups.len()).take_while(|&next| groups[next][0].0.0 < group[0].0.1) {
            all[at].unite(&own[next]);
            all[next].unite(&own[at]);
        }
        group.iter().for_each(|&(_, slot)| found[slot].1 = all[at].clone());
    }
    found
}

/// For each point, the results of the instructions that run again after it, and the other items that those use.
fn rematerialised(coro: CoroLayout<'_>) -> SecondaryMap<PointId, (Set, Set)> {
    let (mut all, mut results, mut inputs) = (SecondaryMap::new(), Set::default(), Set::default());
    let (mut steps, mut operands) = (Cursor::default(), Multiset::default());
    for &point in &coro.saves.order {
        for (step, runs) in steps.visit(&coro.at(point).remat).iter() {
            let op = coro.saves.cheap.op(coro.coro, step);
            let result = coro.items.of(op.defs()[0]);
            results.put(result, runs && is_repeatable(op));
            inputs.put(result, !runs && operands.set.contains(result));
            coro.each_input(op, |item| {
                operands.put(item, runs);
                inputs.put(item, operands.set.contains(item) && !results.contains(item));
            });
        }
        all[point] = (results.clone(), inputs.clone());
    }
    all
}

/// Whether `op` gives the same result in a later step. A `len` or a load does not.
fn is_repeatable(op: &Op) -> bool {
    matches!(
        op,
        Op::Unary { .. } | Op::Binary { .. } | Op::Compare { .. } | Op::Select { .. } | Op::Cast { .. }
    )
}

struct Checker<'a> {
    layout: &'a Layout,
    coro: CoroLayout<'a>,
    interfering: SecondaryMap<SlotId, (Set, Set)>,
    remat: SecondaryMap<PointId, (Set, Set)>,
}

impl Checker<'_> {
    /// An item that `value` needs and `intact` lacks.
    fn lacks(&self, value: Value, intact: &Set) -> Option<u32> {
        let mut missing = None;
        self.coro.each_need(value, |item| missing = missing.or((!intact.contains(item)).then_some(item)));
        missing
    }

    /// Whether nothing shows if `op` runs on garbage, but for its result.
    fn is_harmless(&self, op: &Op) -> bool {
        let literal = |value| self.coro.func.values.constant(value).map(|literal| literal.signed());
        match *op {
            Op::Binary { op, b, .. } if op.divides() => literal(b).is_some_and(|b| b != 0 && b != -1),
            Op::Gep { dst, .. } => self.coro.items.places.get(dst).is_some_and(|place| place.base != dst),
            Op::Load { .. } | Op::Len { .. } | Op::View { .. } | Op::RefCast { .. } => true,
            _ => is_repeatable(op),
        }
    }

    /// Runs `block`, and gives the resident items that it assigns and does not store.
    fn block(&self, block: Block, vertex: &VertexData, intact: &mut Set) -> Result<Vec<u32>, CheckError> {
        let (coro, data, source) =
            (self.coro, &self.coro.func.blocks[block], self.layout.certificate.module());
        let (mut missing, stores) =
            (vertex.needs.iter().find(|&item| !intact.contains(item)), coro.resident_stores(block));
        let mut assigned: Vec<_> = coro.saves.residents.incoming[block].iter().collect();
        for (at, inst) in data.insts.iter().enumerate() {
            let overlap = |bit| CheckError::Overlap { bit, point: names::block(source, coro.coro, block) };
            self.check_apart(&inst.op).map_err(overlap)?;
            missing = missing.or(self.run(&inst.op, intact));
            if !coro.residents().is_empty() && (at + 1 < data.insts.len() || coro.call_op(block).is_none()) {
                assigned.extend(inst.op.defs().iter().map(|&def| coro.items.of(def)));
                assigned.extend(coro.slices(&inst.op, |effect, _| effect.writes));
            }
        }
        if vertex.decides || matches!(data.term, Term::Ret(_)) {
            data.term.each_operand(|value| missing = missing.or(self.lacks(value, intact)));
        }
        match coro.blocks[block].point {
            // Rule 2 covers the stores of what is in the frame at the point.
            Some(point) => {
                let stray = stores.without(&coro.at(point).stored).iter().next();
                missing = missing.or(stray).or_else(|| self.callee_lacks(point, intact));
            }
            None => stores
                .iter()
                .filter_map(|item| coro.homes.slot_id(item))
                .for_each(|it| self.overwrite(it, intact)),
        }
        let by_call: Set =
            coro.call_op(block).iter().flat_map(|call| coro.slices(call, |it, _| it.writes)).collect();
        assigned.retain(|&item| {
            coro.residents().contains(item) && !stores.contains(item) && !by_call.contains(item)
        });
        missing.map_or(Ok(assigned), |item| Err(CheckError::lost(source, coro.coro, block, item)))
    }

    /// An item that the callee at `point` needs in order to continue and would not get. It may never return.
    fn callee_lacks(&self, point: PointId, intact: &Set) -> Option<u32> {
        let (coro, state, block) = (self.coro, self.coro.at(point), self.coro.points[point].block);
        let (op, mut kept) = (coro.call_op(block)?, intact.clone());
        self.suspend(point, &mut kept);
        let is_kept = |&slice: &u32| state.stored.contains(slice) || state.zeroed.contains(slice);
        let late = coro.slices(op, |effect, _| effect.reads_late).into_iter().find(|slice| !is_kept(slice));
        let not_zero = state
            .zeroed
            .iter()
            .next()
            .and_then(|_| state.zeroed.without(&self.zeros(block, op)).iter().next());
        coro.args_passed_again(point).find_map(|arg| self.lacks(arg, &kept)).or(late).or(not_zero)
    }

    /// The slices that `block` passes to its last `call`, and that are zero for as long as that can suspend.
    fn zeros(&self, block: Block, call: &Op) -> Set {
        let (coro, mut zeros, mut passed) = (self.coro, Set::default(), Set::default());
        for op in coro.func.blocks[block].insts.iter().map(|inst| &inst.op) {
            let is_zero = |byte| coro.func.values.constant(byte).is_some_and(|byte| byte.bits() == 0);
            let zeroes = matches!(*op, Op::Splat { byte, .. } if is_zero(byte));
            let is_call = std::ptr::eq(op, call);
            for slice in
                coro.slices(op, |effect, _| if is_call { effect.writes_early } else { effect.writes })
            {
                zeros.put(slice, zeroes && coro.slices(op, |_, covers| covers).contains(&slice));
            }
        }
        call.each_use(|arg| {
            passed
                .extend(coro.items.local(arg).into_iter().flat_map(|it| coro.items.locals[it].items.clone()))
        });
        zeros.common(&passed)
    }

    /// Runs `op`, and gives an item that it must have and lacks.
    fn run(&self, op: &Op, intact: &mut Set) -> Option<u32> {
        let coro = self.coro;
        let mut missing =
            coro.slices(op, |effect, _| effect.reads).into_iter().find(|&slice| !intact.contains(slice));
        op.each_use(|value| missing = missing.or(self.lacks(value, intact)));
        intact.extend(coro.slices(op, |effect, covers| effect.kills && covers));
        coro.each_effect(op, |local, effect| {
            if let Some(slot) = coro.homes.in_place[local].expand().filter(|_| effect.writes) {
                self.overwrite(slot, intact);
            }
        });
        for &def in op.defs().iter().filter(|&&def| coro.func.values.scalar(def).is_some()) {
            intact.put(coro.items.of(def), missing.is_none());
        }
        missing.filter(|_| !self.is_harmless(op))
    }

    fn overwrite(&self, slot: SlotId, intact: &mut Set) {
        let (own, overlapping) = &self.interfering[slot];
        intact.subtract(&overlapping.without(own));
    }

    /// The `alloca`s in place that one instruction touches must not overlap, whatever is live.
    fn check_apart(&self, op: &Op) -> Result<(), u64> {
        let mut slots = smallvec::SmallVec::<[_; 4]>::new();
        self.coro.each_effect(op, |local, _| {
            slots.extend(self.coro.in_place(local).map(|it| (it.start(), it.range.end, local)))
        });
        slots.sort_unstable();
        slots.dedup();
        slots.windows(2).find(|pair| pair[1].0 < pair[0].1).map_or(Ok(()), |pair| Err(pair[1].0))
    }

    /// Keeps what is there after `point`, whether or not the coro really suspended.
    fn suspend(&self, point: PointId, intact: &mut Set) {
        let (coro, state) = (self.coro, self.coro.at(point));
        let mut kept = state.stored.clone();
        kept.unite(&coro.saves.passed_again);
        kept.unite(&state.zeroed);
        if let Some(call) = coro.call_op(coro.points[point].block) {
            kept.extend(call.defs().iter().map(|&result| coro.items.of(result)));
            kept.extend(coro.slices(call, |effect, covers| effect.kills_late && covers));
        }
        kept.intersect(intact);
        let (results, inputs) = &self.remat[point];
        if inputs.is_subset(&kept) {
            kept.unite(&results.common(intact));
        }
        *intact = kept;
    }
}
