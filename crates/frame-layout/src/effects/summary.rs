//! What a function does to the memory that it is handed.

use xir_core::cfg::{Cfg, Lists};
use xir_core::entity::EntityRef;
use xir_core::{Block, Func, FuncKind, Function, Op, Shapes, Term, Value};

use super::promote::promoted;
use super::{Effect, Effects, Summary};
use crate::code::Code;
use crate::place::Places;
use crate::refill::{Refill, Start, Subject};
use crate::worklist::Worklist;

/// A bit for each range that a function touches. One that touches more has no summary.
type Mask = u128;

pub(super) fn summarise(effects: &Effects, code: &Code<'_>, id: Func) -> Option<Summary> {
    let (func, shapes) = (&code.module.funcs[id], &code.module.shapes);
    let cfg = executable_cfg(code, id);
    let places = follow(func, &cfg, shapes);
    let simpler = places.has_steps().then(|| promoted(func)).flatten();
    let (func, places) = simpler.as_ref().map_or((func, places), |func| (func, follow(func, &cfg, shapes)));
    let mut refills = Subject { func, cfg: &cfg, places: &places, effects, shapes }.refills();
    refills.retain(|refill| !refill.at_once);
    let starting = |block, start| {
        let rest =
            refills[refills.partition_point(|refill| (refill.block, refill.start) < (block, start))..].iter();
        rest.take_while(move |refill| (refill.block, refill.start) == (block, start)).map(as_write)
    };

    // By rank: what each block does, and what is refilled on the way to each successor.
    let (mut ranges, mut events, mut on_edges) = (Ranges::default(), Lists::default(), Lists::default());
    let (mut list, mut found) = (Vec::new(), Vec::new());
    for &block in cfg.rpo() {
        for (at, inst) in func.blocks[block].insts.iter().enumerate() {
            if starting(block, Start::Inst(at)).next().is_some() {
                list.push(ranges.event(starting(block, Start::Inst(at)), false)?);
            }
            effects.each(&inst.op, &places, shapes, |root, effect| found.push((root, effect)));
            let suspends =
                matches!(&inst.op, Op::Call(call) if code.module.funcs[call.callee].kind == FuncKind::Coro);
            if suspends || !found.is_empty() {
                list.push(ranges.event(found.drain(..), suspends)?);
            }
        }
        if matches!(func.blocks[block].term, Term::Suspend(_)) {
            list.push(Event { suspends: true, ..Event::default() });
        }
        events.push(list.drain(..));
        for &next in cfg.succs(block) {
            list.push(ranges.event(starting(block, Start::Loop(next)), false)?);
        }
        on_edges.push(list.drain(..));
    }

    let (mut exposed, mut late, mut early, mut at_return) = (0, 0, 0, Written::EVERYTHING);
    let mut run = |mut state: Written, event: &Event| {
        exposed |= event.reads & !state.ever;
        late |= event.reads & !state.lately | event.late;
        let kills = ranges.covered_by(event.kills);
        state.ever |= kills;
        state.lately |= kills;
        if event.suspends {
            state.lately &= ranges.covered_by(event.settles);
            early |= state.maybe | event.early;
        }
        Written { maybe: state.maybe | event.writes, ..state }
    };
    let (mut states, mut work) = (vec![None; events.len()], Worklist::new(events.len()));
    states[0] = Some(Written { ever: 0, ..Written::EVERYTHING });
    work.push(0);
    while let Some(rank) = work.pop() {
        let (block, state) = (cfg.rpo()[rank], events[rank].iter().fold(states[rank]?, &mut run));
        if matches!(func.blocks[block].term, Term::Ret(_)) {
            at_return = at_return.meet(state);
        }
        for (&next, event) in cfg.succs(block).iter().zip(&on_edges[rank]) {
            let (next, state) = (cfg.rank(next)? as usize, run(state, event));
            let old = states[next];
            states[next] = Some(old.map_or(state, |old| old.meet(state)));
            if old != states[next] {
                work.push(next);
            }
        }
    }

    let summarise = |(bit, &(root, effect)): (usize, &(Value, Effect))| {
        let has = |mask: Mask| mask >> bit & 1 != 0;
        let (kills, settles) = (effect.writes && has(at_return.ever), has(at_return.lately));
        let param = func.params.iter().position(|&param| param == root)?;
        Some((
            param,
            Effect { reads: has(exposed), late: has(late), early: has(early), kills, settles, ..effect },
        ))
    };
    ranges.0.iter().enumerate().map(summarise).collect()
}

/// The places of the references that `func` derives from its parameters.
fn follow(func: &Function, cfg: &Cfg, shapes: &Shapes) -> Places {
    let mut places = Places::default();
    func.params.iter().for_each(|&param| places.add_root(param, &func.values));
    for inst in cfg.rpo().iter().flat_map(|&block| &func.blocks[block].insts) {
        places.follow(&inst.op, &func.values, shapes);
    }
    places
}

fn as_write(refill: &Refill) -> (Value, Effect) {
    let (start, end) = (refill.range.start, refill.range.end);
    (refill.root, Effect { start, end, writes: true, kills: true, ..Effect::default() })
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
    writes: Mask,
    kills: Mask,
    early: Mask,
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
    /// Those that any path may have changed.
    maybe: Mask,
}

impl Written {
    const EVERYTHING: Self = Self { ever: !0, lately: !0, maybe: 0 };

    fn meet(self, other: Self) -> Self {
        Self {
            ever: self.ever & other.ever,
            lately: self.lately & other.lately,
            maybe: self.maybe | other.maybe,
        }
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
            event.early |= only(effect.early);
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
