//! Summarises what a function does to the memory that it is passed, by forward dataflow over the distinct byte
//! ranges that it touches. A throw counts as a trap does: whoever catches it counts on no overwrite.

use xir_core::cfg::{CallGraph, Cfg, Lists};
use xir_core::entity::{EntityRef, PrimaryMap};
use xir_core::{Callee, Func, FuncKind, FuncTable, FuncTableData, Function, Op, Shapes, Term, Value};

use crate::clobbers;
use crate::memory::{Effect, Memory, Summaries};
use crate::overwrite::{self, Start};
use crate::places::{Places, Space};
use crate::promote::promote;
use crate::worklist::Worklist;

/// A bit for each range that a function touches. One that touches more gets only [`clobbers`].
type Mask = u128;

/// The functions of a module by their ids, and what they refer to.
#[derive(Clone, Copy, Debug)]
pub struct Code<'a> {
    /// The functions.
    pub funcs: &'a [&'a Function],
    /// The tables of them.
    pub tables: &'a PrimaryMap<FuncTable, FuncTableData>,
    /// The shapes.
    pub shapes: &'a Shapes,
}

impl<'a> Code<'a> {
    /// The function, or one with the signature of the table.
    pub(crate) fn signature(self, callee: Callee) -> &'a Function {
        match callee {
            Callee::Func(id) => self.funcs[id.index()],
            Callee::Table(table) => self.funcs[self.tables[table].entries[0].index()],
        }
    }
}

impl Summaries {
    /// Summarises all to which `callers` can pass a `ref`, directly or not.
    pub fn new(code: Code<'_>, callers: impl IntoIterator<Item = Func>) -> Self {
        let passing_refs = |id: Func| {
            let func = code.funcs[id.index()];
            let has_ref = |args: &[Value]| args.iter().any(|&arg| func.values.ty(arg).pointee().is_some());
            func.ops().filter_map(move |op| Some(op.as_call().filter(|call| has_ref(call.args))?.callee))
        };
        let (graph, reached) = CallGraph::explore((code.funcs.len(), code.tables), callers, passing_refs);
        let mut summaries = Self::default();
        for members in graph.components().iter().filter(|members| reached.contains(members[0])) {
            let (func, is_table) = (code.signature(members[0]), matches!(members[0], Callee::Table(_)));
            if func.kind == FuncKind::Extern && !is_table
                || func.param_types().all(|ty| ty.pointee().is_none())
            {
                continue;
            }
            if !is_table
                && !graph.is_cycle(members)
                && let Some(summary) = summaries.exact(code, func)
            {
                summaries.0.insert(members[0], summary);
            } else {
                clobbers::add(&mut summaries, code, members);
            }
        }
        summaries
    }

    fn exact(&self, code: Code<'_>, func: &Function) -> Option<Vec<(usize, Effect)>> {
        // A loop is seen to count only once its counter is a value.
        let (shapes, mut places, mut promoted) = (code.shapes, Places::new(func, code.shapes), None);
        if places.has_indices() {
            let func = promoted.insert(func.clone());
            if promote(func, shapes) {
                places = Places::new(func, shapes);
            }
        }
        let memory =
            Memory { func: promoted.as_ref().unwrap_or(func), places: &places, summaries: self, shapes };
        summarise(memory, |callee| code.funcs[callee.index()].kind == FuncKind::Coro)
    }
}

fn summarise(memory: Memory<'_>, is_coro: impl Fn(Func) -> bool) -> Option<Vec<(usize, Effect)>> {
    let (func, cfg) = (memory.func, Cfg::of(memory.func));
    let is_param = |root| memory.places.get(root).is_some_and(|place| place.space == Space::Param);
    let mut overwrites = overwrite::find(memory, &cfg);
    overwrites.retain(|overwrite| is_param(overwrite.root));
    let overwritten = |block, start| {
        let rest = &overwrites[overwrites.partition_point(|it| (it.block, it.start) < (block, start))..];
        let here = rest.iter().take_while(move |it| (it.block, it.start) == (block, start));
        here.map(|it| (it.root, Effect::overwriting(it.range.clone())))
    };

    // By rank: what each block does, and what is overwritten on the way to each successor.
    let (mut ranges, mut in_blocks, mut on_edges) = (Ranges::default(), Lists::default(), Lists::default());
    let (mut events, mut effects) = (Vec::new(), Vec::new());
    for &block in cfg.rpo() {
        for (at, inst) in func.blocks[block].insts.iter().enumerate() {
            if overwritten(block, Start::Inst(at)).next().is_some() {
                events.push(ranges.event(overwritten(block, Start::Inst(at)), false)?);
            }
            memory.each_effect(&inst.op, |root, effect| {
                effects.extend(is_param(root).then_some((root, effect)))
            });
            let suspends = matches!(&inst.op, Op::Call(call) if is_coro(call.callee));
            if suspends || !effects.is_empty() {
                events.push(ranges.event(effects.drain(..), suspends)?);
            }
        }
        if matches!(func.blocks[block].term, Term::Suspend(_)) {
            events.push(Event { suspends: true, ..Event::default() });
        }
        in_blocks.push(events.drain(..));
        for &next in cfg.succs(block) {
            events.push(ranges.event(overwritten(block, Start::Loop(next)), false)?);
        }
        on_edges.push(events.drain(..));
    }

    let (mut reads, mut reads_late, mut writes_early, mut at_return) = (0, 0, 0, State::TOP);
    let mut transfer = |mut state: State, event: &Event| {
        reads |= event.reads & !state.killed;
        reads_late |= event.reads & !state.killed_late | event.reads_late;
        let kills = ranges.covered_by(event.kills);
        state.killed |= kills;
        state.killed_late |= kills;
        if event.suspends {
            state.killed_late &= ranges.covered_by(event.kills_late);
            writes_early |= state.written | event.writes_early;
        }
        State { written: state.written | event.writes, ..state }
    };
    let (mut states, mut work) = (vec![None; in_blocks.len()], Worklist::new(in_blocks.len()));
    states[0] = Some(State { killed: 0, ..State::TOP });
    work.push(0);
    while let Some(rank) = work.pop() {
        let (block, state) = (cfg.rpo()[rank], in_blocks[rank].iter().fold(states[rank]?, &mut transfer));
        if matches!(func.blocks[block].term, Term::Ret(_)) {
            at_return = at_return.meet(state);
        }
        for (&next, event) in cfg.succs(block).iter().zip(&on_edges[rank]) {
            let next = cfg.rank(next)? as usize;
            let met = Some(transfer(state, event).meet(states[next].unwrap_or(State::TOP)));
            if std::mem::replace(&mut states[next], met) != met {
                work.push(next);
            }
        }
    }

    let effect = |(bit, &(root, mut effect)): (usize, &(Value, Effect))| {
        let has = |mask: Mask| mask >> bit & 1 != 0;
        (effect.reads, effect.reads_late, effect.writes_early) =
            (has(reads), has(reads_late), has(writes_early));
        (effect.kills, effect.kills_late) =
            (effect.writes && has(at_return.killed), has(at_return.killed_late));
        Some((func.params.iter().position(|&param| param == root)?, effect))
    };
    ranges.0.iter().enumerate().map(effect).collect()
}

/// The effects of one instruction, with a mask for each flag of [`Effect`].
#[derive(Clone, Copy, Default)]
struct Event {
    reads: Mask,
    writes: Mask,
    kills: Mask,
    reads_late: Mask,
    writes_early: Mask,
    kills_late: Mask,
    suspends: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct State {
    /// The ranges that every path has overwritten since the call.
    killed: Mask,
    /// Those that every path has overwritten since its last suspension, if it had one.
    killed_late: Mask,
    /// Those that any path may have changed.
    written: Mask,
}

impl State {
    const TOP: Self = Self { killed: !0, killed_late: !0, written: 0 };

    fn meet(self, other: Self) -> Self {
        let (killed, killed_late) = (self.killed & other.killed, self.killed_late & other.killed_late);
        Self { killed, killed_late, written: self.written | other.written }
    }
}

/// The distinct ranges that a function touches, each with all that is done to it.
#[derive(Default)]
struct Ranges(Vec<(Value, Effect)>);

impl Ranges {
    fn event(&mut self, effects: impl Iterator<Item = (Value, Effect)>, suspends: bool) -> Option<Event> {
        let mut event = Event { suspends, ..Event::default() };
        for (root, effect) in effects {
            let bit = self.note(root, effect)?;
            let only = |holds| if holds { bit } else { 0 };
            event.reads |= only(effect.reads);
            event.writes |= only(effect.writes);
            event.kills |= only(effect.kills);
            event.reads_late |= only(suspends && effect.reads_late);
            event.writes_early |= only(effect.writes_early);
            event.kills_late |= only(effect.kills_late);
        }
        Some(event)
    }

    fn note(&mut self, root: Value, effect: Effect) -> Option<Mask> {
        let known = self.0.iter().position(|(other, all)| *other == root && all.range() == effect.range());
        let at = known.unwrap_or_else(|| {
            self.0.push((root, Effect { reads: false, ..effect }));
            self.0.len() - 1
        });
        let all = &mut self.0[at].1;
        if effect.reads || effect.reads_late {
            all.scalar = effect.scalar.filter(|_| !all.reads || all.scalar == effect.scalar);
            all.reads = true;
        }
        all.writes |= effect.writes;
        Mask::checked_shl(1, at as u32)
    }

    /// The ranges that lie inside one of `mask`.
    fn covered_by(&self, mut mask: Mask) -> Mask {
        let mut covered = 0;
        while mask != 0 {
            let (root, outer) = self.0[mask.trailing_zeros() as usize];
            for (bit, (other, inner)) in self.0.iter().enumerate() {
                covered |= Mask::from(*other == root && outer.covers(&inner.range())) << bit;
            }
            mask &= mask - 1;
        }
        covered
    }
}
