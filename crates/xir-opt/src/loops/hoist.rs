//! Moves what does not change out of loops, as far as registers last.
//!
//! Inner loops go first, and what leaves one is then a candidate for the loop around it. An operation that may
//! trap moves only if nothing can be seen to happen before it, or if an earlier check has covered it. A load of
//! what only the loop's own stores change moves too: a variable then carries the value round.

use hashbrown::HashMap;
use xir_analysis::effects;
use xir_core::entity::SecondaryMap;
use xir_core::{Block, Edge, Function, Inst, Op, Pos, Value, Values};

use super::Nest;
use super::pressure::Pressure;
use super::summary::Summary;
use crate::edit::{add_jump, copy, is_cold_exit, restore_ssa};
use crate::memory::{Place, Places, Position};
use crate::pipeline::Context;

/// The most instructions that leave one loop.
const HOISTED: usize = 64;

/// Says whether anything changed.
pub(crate) fn hoist(func: &mut Function, cx: Context) -> bool {
    let nest = Nest::new(func);
    if nest.headers.is_empty() {
        return false;
    }
    let mut hoister = Hoister::new(func, cx, &nest);
    nest.headers.iter().rev().for_each(|&header| hoister.visit(func, header));
    let mut changed = false;
    for &header in &nest.headers {
        let hoisted = std::mem::take(&mut hoister.summaries[header].hoisted);
        if !hoisted.is_empty() {
            let preheader = add_preheader(func, &nest, header);
            func.blocks[preheader].insts = hoisted;
            changed = true;
        }
    }
    restore_ssa(func, &hoister.variables);
    changed
}

fn add_preheader(func: &mut Function, nest: &Nest, header: Block) -> Block {
    let entries: Vec<_> = nest.entries(header).collect();
    if let [entry] = entries[..] {
        let preheader = add_jump(func, entry.edge(func).clone());
        *entry.edge_mut(func) = preheader.into();
        return preheader;
    }
    let like = |&param: &Value| func.values.var(func.values.ty(param));
    let params: Vec<_> = func.blocks[header].params.iter().map(like).collect();
    let preheader = add_jump(func, Edge::new(header, params.iter().copied()));
    func.blocks[preheader].params = params;
    entries.into_iter().for_each(|entry| entry.edge_mut(func).to = preheader);
    preheader
}

/// What can be seen to have happened in an iteration so far.
#[derive(Clone, Copy, PartialEq)]
enum Seen {
    Nothing,
    /// Perhaps a `bounds` trap at this position, which nobody can tell from another at the same.
    Bounds(Option<Pos>),
    Anything,
}

impl Seen {
    fn of(inst: &Inst, values: &Values, cx: Context) -> Self {
        match inst.op {
            ref op if effects::writes(op) => Self::Anything,
            ref op if !effects::traps(op, values, cx.shapes) => Self::Nothing,
            Op::Get { .. } | Op::Peek { .. } | Op::Gep { .. } | Op::Lookup { .. } => Self::Bounds(inst.pos),
            _ => Self::Anything,
        }
    }

    /// Whether the two may happen in either order.
    fn commutes(self, other: Self) -> bool {
        self == Self::Nothing || other == Self::Nothing || (self == other && self != Self::Anything)
    }

    fn then(self, next: Self) -> Self {
        match self {
            Self::Nothing => next,
            _ if self.commutes(next) => self,
            _ => Self::Anything,
        }
    }
}

/// The loop that is being emptied.
struct Current {
    header: Block,
    summary: Summary,
    seen: Seen,
    /// Whether the block at hand runs in every iteration.
    always: bool,
    /// Whether a block before it may leave the loop, other than to trap.
    may_have_left: bool,
    /// The places whose content a variable holds.
    carried: Vec<(Place, Value)>,
}

impl Current {
    /// A load costs next to nothing where it is, and many loops in a continuation are left in their first
    /// iteration. So it moves only if it is sure to run.
    fn is_worth_a_register(&self, op: &Op) -> bool {
        !matches!(op, Op::Load { .. }) || (self.always && !self.may_have_left)
    }
}

struct Hoister<'a> {
    cx: Context<'a>,
    nest: &'a Nest,
    places: Places<'a>,
    /// The block that defines each value. For one that has left a loop, the block that dominates that loop.
    homes: SecondaryMap<Value, Block>,
    /// The first block that checks each index of each buffer.
    checks: HashMap<(Value, Position), Block>,
    summaries: SecondaryMap<Block, Summary>,
    pressure: Pressure,
    variables: Vec<Value>,
}

impl<'a> Hoister<'a> {
    fn new(func: &Function, cx: Context<'a>, nest: &'a Nest) -> Self {
        let (mut homes, mut checks) = (SecondaryMap::with_default(Block::ENTRY), HashMap::new());
        let mut places = Places::of_params(func, cx);
        homes.resize(func.values.len());
        for (id, block) in &func.blocks {
            block.each_def(|value| homes[value] = id);
            for inst in &block.insts {
                places.note(&func.values, &inst.op, id);
                if let Op::Get { buf, index, .. } | Op::Set { buf, index, .. } = inst.op {
                    checks.entry((buf, Position::of(&func.values, index))).or_insert(id);
                }
            }
        }
        let (summaries, pressure, variables) = Default::default();
        Self { cx, nest, places, homes, checks, summaries, pressure, variables }
    }

    fn visit(&mut self, func: &mut Function, header: Block) {
        let (nest, summary) = (self.nest, self.survey(func, header));
        let mut current = Current {
            header,
            summary,
            seen: Seen::Nothing,
            always: true,
            may_have_left: false,
            carried: Vec::new(),
        };
        let last_latch = nest.latches(header).last();
        for &id in nest.members(header) {
            current.always = last_latch.is_some_and(|latch| nest.dominators.dominates(id, latch.from));
            let mut inner = std::mem::take(&mut self.summaries[id].hoisted);
            let insts = if nest.loops.innermost(id) == Some(header) {
                &mut func.blocks[id].insts
            } else {
                &mut inner
            };
            insts.retain_mut(|inst| self.stays(&mut func.values, inst, &mut current));
            self.summaries[id].hoisted = inner;
            current.seen = Seen::Anything;
            let leaves =
                |edge: &Edge| !nest.is_member(header, edge.to) && !is_cold_exit(&func.blocks[edge.to]);
            current.may_have_left |=
                nest.loops.innermost(id) == Some(header) && func.blocks[id].term.edges().iter().any(leaves);
        }
        if !current.carried.is_empty() {
            self.follow_stores(func, &current);
        }
        current.summary.registers = self.pressure.registers();
        self.summaries[header] = current.summary;
    }

    /// Gathers what the loop writes, and counts the values that it keeps in registers.
    fn survey(&mut self, func: &Function, header: Block) -> Summary {
        let (mut summary, values) = (Summary::default(), &func.values);
        self.pressure.begin(values, &func.blocks[header].params);
        for &id in self.nest.members(header) {
            let mut note_use = |value: Value| {
                if self.homes[value] < header {
                    self.pressure.note_use(values, self.places.get(value).at.base.unwrap_or(value));
                }
            };
            if self.nest.loops.innermost(id) == Some(header) {
                func.blocks[id].each_use(note_use);
                func.blocks[id].insts.iter().for_each(|inst| summary.add(values, &self.places, &inst.op));
            } else {
                self.summaries[id].hoisted.iter().for_each(|inst| inst.op.each_use(&mut note_use));
                summary.add_inner(&self.summaries[id]);
            }
        }
        self.pressure.settle(summary.registers, summary.calls);
        summary
    }

    /// Moves `inst` out of the loop if it can, and says whether something is left in its place.
    fn stays(&mut self, values: &mut Values, inst: &mut Inst, current: &mut Current) -> bool {
        // A definition dominates its uses, so one that is numbered before the header is outside the loop.
        let mut is_invariant = effects::is_computation(&inst.op) || effects::reads(&inst.op);
        inst.op.each_use(|value| is_invariant &= self.homes[value] < current.header);
        if let (true, &[dst]) = (is_invariant && current.summary.hoisted.len() < HOISTED, inst.op.defs()) {
            let place = self.place(values, &inst.op);
            let may_run_early = current.seen.commutes(Seen::of(inst, values, self.cx))
                || self.is_checked(&inst.op, place, current);
            if let Some(place) = place.filter(|place| !current.summary.preserves(place)) {
                if let Some(variable) = self.carry(values, inst, place, may_run_early, current) {
                    inst.op = copy(dst, variable);
                }
            } else if may_run_early
                && current.is_worth_a_register(&inst.op)
                && self.pressure.admit(values, &inst.op, current.always)
            {
                self.homes[dst] = self.nest.dominators.idom(current.header).unwrap_or(Block::ENTRY);
                current.summary.hoisted.push(inst.clone());
                return false;
            }
        }
        current.seen = current.seen.then(Seen::of(inst, values, self.cx));
        true
    }

    fn place(&self, values: &Values, op: &Op) -> Option<Place> {
        self.places.accessed(values, op, |index| Position::of(values, index))
    }

    fn is_checked(&self, op: &Op, place: Option<Place>, current: &Current) -> bool {
        let check =
            place.filter(|_| matches!(op, Op::Get { .. })).and_then(|it| self.checks.get(&(it.root, it.at)));
        check.is_some_and(|&block| {
            block < current.header && self.nest.dominators.dominates(block, current.header)
        })
    }

    /// The variable that holds what `load` reads at `place`, if one can.
    fn carry(
        &mut self,
        values: &mut Values,
        load: &Inst,
        place: Place,
        may_run_early: bool,
        current: &mut Current,
    ) -> Option<Value> {
        let ty = values.scalar(load.op.defs()[0])?;
        if matches!(load.op, Op::Peek { .. }) || !current.summary.only_stores(&place, ty) {
            return None;
        }
        if let Some(&(_, variable)) = current.carried.iter().find(|(carried, _)| *carried == place) {
            return Some(variable);
        }
        if !(may_run_early && self.pressure.has_room(ty)) {
            return None;
        }
        let (variable, mut first) = (values.var(ty), load.clone());
        first.op.defs_mut()[0] = variable;
        current.summary.hoisted.push(first);
        current.carried.push((place, variable));
        self.homes[variable] = current.header;
        self.pressure.note_use(values, variable);
        self.variables.push(variable);
        Some(variable)
    }

    /// Makes each store to a carried place assign its variable as well.
    fn follow_stores(&self, func: &mut Function, current: &Current) {
        let own = |id: &&Block| self.nest.loops.innermost(**id) == Some(current.header);
        for &id in self.nest.members(current.header).iter().filter(own) {
            for inst in std::mem::take(&mut func.blocks[id].insts) {
                if let Op::Store { value, .. } | Op::Set { value, .. } = inst.op {
                    let place = self.place(&func.values, &inst.op);
                    let carried = current.carried.iter().filter(|&&(carried, _)| Some(carried) == place);
                    func.blocks[id]
                        .insts
                        .extend(carried.map(|&(_, variable)| Inst::from(copy(variable, value))));
                }
                func.blocks[id].insts.push(inst);
            }
        }
    }
}
