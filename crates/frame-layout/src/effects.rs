//! What instructions do to memory, with a summary for each callee that is handed a reference.

use std::ops::Range;

use xir_core::cfg::{Cfg, Lists, sccs};
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Block, Func, FuncKind, Function, Op, Scalar, Shapes, Term, Value};

use crate::code::Code;
use crate::place::Places;
use crate::worklist::Worklist;

/// What one instruction does to some bytes of a root.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Effect {
    pub(crate) start: u32,
    pub(crate) end: u32,
    /// The type that the bytes are read as, if it is always one scalar.
    pub(crate) scalar: Option<Scalar>,
    /// It may depend on what they held before.
    pub(crate) reads: bool,
    /// It may change them.
    pub(crate) writes: bool,
    /// It always sets them all.
    pub(crate) kills: bool,
    /// It is a call that may suspend, then read what they held while it waited.
    pub(crate) late: bool,
    /// It is a call that sets them all between its last suspension and its return.
    pub(crate) settles: bool,
}

impl Effect {
    pub(crate) fn range(self) -> Range<u32> {
        self.start..self.end
    }

    pub(crate) fn covers(self, range: &Range<u32>) -> bool {
        self.start <= range.start && range.end <= self.end
    }
}

/// The effects on each parameter, by its position, ascending.
type Summary = Vec<(usize, Effect)>;

/// A bit for each range that a function touches. One that touches more has no summary.
type Mask = u128;

/// The summaries. A callee without one may read and write all that it is handed.
#[derive(Debug, Default)]
pub(crate) struct Effects {
    summaries: SecondaryMap<Func, Option<Summary>>,
}

impl Effects {
    /// Summarises the functions to which executable `coro`s can hand a reference.
    pub(crate) fn new(code: &Code<'_>) -> Self {
        let funcs = &code.module.funcs;
        let takes_ref = |func: &Function| func.param_types().any(|ty| ty.pointee().is_some());
        let takes_ref: Vec<_> = funcs.values().map(takes_ref).collect();
        let (mut seen, mut calls) = (vec![false; funcs.len()], Vec::new());
        let mut pending = code.certificate.coros().to_vec();
        pending.iter().for_each(|func| seen[func.index()] = true);
        while let Some(func) = pending.pop() {
            for inst in funcs[func].blocks.values().flat_map(|block| &block.insts) {
                let Op::Call(call) = &inst.op else { continue };
                if takes_ref[call.callee.index()] {
                    calls.push((func.index(), call.callee));
                    if !std::mem::replace(&mut seen[call.callee.index()], true) {
                        pending.push(call.callee);
                    }
                }
            }
        }
        let mut effects = Self::default();
        for &func in sccs(&Lists::from_pairs(funcs.len(), calls.into_iter())).items() {
            if seen[func.index()] && takes_ref[func.index()] && funcs[func].kind != FuncKind::Extern {
                effects.summaries[func] = effects.summarise(code, func);
            }
        }
        effects
    }

    /// Visits the effects of `op` on each root that `places` follows.
    #[inline]
    pub(crate) fn each(
        &self,
        op: &Op,
        places: &Places,
        shapes: &Shapes,
        mut visit: impl FnMut(Value, Effect),
    ) {
        let mut on = |value: Value, mut effect: Effect| {
            let Some(place) = places.get(value) else { return };
            let extent = place.extent(shapes).0;
            if !place.steps.is_empty() {
                effect = Effect { end: 0, scalar: None, kills: false, settles: false, ..effect };
            }
            // An empty range stands for the whole place.
            (effect.start, effect.end) = match effect.end {
                0 => (extent.start, extent.end),
                end => (extent.start + effect.start, extent.start + end),
            };
            visit(place.root, effect);
        };
        let read = Effect { reads: true, ..Effect::default() };
        let write = Effect { writes: true, kills: true, ..Effect::default() };
        let opaque = Effect { writes: true, late: true, ..read };
        match *op {
            Op::Load { ptr, .. } => {
                on(ptr, Effect { scalar: places.get(ptr).and_then(|place| place.shape.scalar()), ..read });
            }
            Op::Store { ptr, .. } | Op::Splat { ptr, .. } => on(ptr, write),
            Op::Assign { ptr, src } => {
                on(src, read);
                on(ptr, write);
            }
            Op::Call(ref call) => match &self.summaries[call.callee] {
                Some(summary) => summary.iter().for_each(|&(param, effect)| on(call.args[param], effect)),
                None => call.args.iter().for_each(|&arg| on(arg, opaque)),
            },
            Op::Gep { .. } | Op::RefCast { .. } | Op::View { .. } => {}
            _ => op.each_use(|value| on(value, opaque)),
        }
    }

    fn summarise(&self, code: &Code<'_>, id: Func) -> Option<Summary> {
        let (func, shapes) = (&code.module.funcs[id], &code.module.shapes);
        let cfg = executable_cfg(code, id);
        let mut places = Places::default();
        func.params.iter().for_each(|&param| places.add_root(param, &func.values));

        let (mut ranges, mut events) = (Ranges::default(), Lists::default());
        let (mut block_events, mut effects) = (Vec::new(), Vec::new());
        for &block in cfg.rpo() {
            for inst in &func.blocks[block].insts {
                places.follow(&inst.op, &func.values, shapes);
                self.each(&inst.op, &places, shapes, |root, effect| effects.push((root, effect)));
                let suspends = matches!(&inst.op, Op::Call(call)
                    if code.module.funcs[call.callee].kind == FuncKind::Coro);
                if suspends || !effects.is_empty() {
                    block_events.push(ranges.event(effects.drain(..), suspends)?);
                }
            }
            if matches!(func.blocks[block].term, Term::Suspend(_)) {
                block_events.push(Event { suspends: true, ..Event::default() });
            }
            events.push(block_events.drain(..));
        }

        let (mut exposed, mut late, mut at_return) = (0, 0, Written::EVERYTHING);
        let (mut states, mut work) = (vec![None; events.len()], Worklist::new(events.len()));
        states[0] = Some(Written { ever: 0, lately: !0 });
        work.push(0);
        while let Some(rank) = work.pop() {
            let (block, mut state) = (cfg.rpo()[rank], states[rank]?);
            for event in &events[rank] {
                exposed |= event.reads & !state.ever;
                late |= event.reads & !state.lately | event.late;
                let kills = ranges.covered_by(event.kills);
                state.ever |= kills;
                state.lately |= kills;
                if event.suspends {
                    state.lately &= ranges.covered_by(event.settles);
                }
            }
            if matches!(func.blocks[block].term, Term::Ret(_)) {
                at_return = at_return.meet(state);
            }
            for next in cfg.succs(block).iter().filter_map(|&next| cfg.rank(next)) {
                let old = states[next as usize];
                states[next as usize] = Some(old.map_or(state, |old| old.meet(state)));
                if old != states[next as usize] {
                    work.push(next as usize);
                }
            }
        }

        let summarise = |(bit, &(root, effect)): (usize, &(Value, Effect))| {
            let has = |mask: Mask| mask >> bit & 1 != 0;
            let (kills, settles) = (effect.writes && has(at_return.ever), has(at_return.lately));
            let param = func.params.iter().position(|&param| param == root)?;
            Some((param, Effect { reads: has(exposed), late: has(late), kills, settles, ..effect }))
        };
        ranges.0.iter().enumerate().map(summarise).collect()
    }
}

/// The control flow of `id`, without the arms that the certificate rules out.
fn executable_cfg(code: &Code<'_>, id: Func) -> Cfg<Block> {
    let func = &code.module.funcs[id];
    if func.kind != FuncKind::Coro || code.segs(id).len() == 0 {
        return Cfg::of(func);
    }
    let mut edges = Vec::new();
    for seg in code.segs(id).filter(|&seg| code.callee(seg).is_none()) {
        let block = code.segments[seg].block;
        let term = &func.blocks[block].term;
        match term {
            Term::Br(..) | Term::Switch(_) => {
                edges
                    .extend(code.arms(seg).iter().map(|&arm| (block.index(), term.edges()[arm as usize].to)));
            }
            _ => edges.extend(term.edges().iter().map(|edge| (block.index(), edge.to))),
        }
    }
    Cfg::new(Lists::from_pairs(func.blocks.len(), edges.into_iter()))
}

/// The effects of one instruction.
#[derive(Clone, Copy, Default)]
struct Event {
    reads: Mask,
    kills: Mask,
    late: Mask,
    settles: Mask,
    suspends: bool,
}

/// The ranges that every path has set.
#[derive(Clone, Copy, PartialEq)]
struct Written {
    /// Since the call.
    ever: Mask,
    /// Since the last suspension, if there was one.
    lately: Mask,
}

impl Written {
    const EVERYTHING: Self = Self { ever: !0, lately: !0 };

    fn meet(self, other: Self) -> Self {
        Self { ever: self.ever & other.ever, lately: self.lately & other.lately }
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
            event.kills |= only(effect.kills);
            event.late |= only(suspends && effect.late);
            event.settles |= only(effect.settles);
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
        if effect.reads || effect.late {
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
