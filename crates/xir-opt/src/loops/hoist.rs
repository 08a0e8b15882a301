//! Moves what does not change out of loops, as far as registers last.
//!
//! Inner loops go first, and what leaves one is then a candidate for the loop around it. An operation that may
//! trap moves only if it was the first thing to happen in the loop, or if an earlier check has covered it.

use hashbrown::HashMap;
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Block, Edge, Function, Inst, Op, Value, Values};

use super::Nest;
use super::pressure::Pressure;
use crate::cost;
use crate::edit::add_jump;
use crate::memory::{Place, Places, Position};
use crate::pipeline::Context;

/// The most distinct writes that are told apart in a loop, and the most instructions that leave one.
const WRITES: usize = 48;
const HOISTED: usize = 64;

/// What a loop and its inner loops do, and what has left it.
#[derive(Clone, Default)]
struct Summary {
    writes: Vec<Place>,
    calls: bool,
    /// The integer and float registers that it needs.
    registers: [u32; 2],
    hoisted: Vec<Inst>,
}

impl Summary {
    fn add_write(&mut self, place: Place) {
        if self.writes.len() <= WRITES && !self.writes.contains(&place) {
            self.writes.push(place);
        }
    }

    fn spares(&self, place: &Place) -> bool {
        self.writes.len() <= WRITES && !self.writes.iter().any(|write| write.may_overlap(place))
    }
}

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
    changed
}

fn add_preheader(func: &mut Function, nest: &Nest, header: Block) -> Block {
    let like = |&param: &Value| func.values.var(func.values.ty(param));
    let params: Vec<_> = func.blocks[header].params.iter().map(like).collect();
    let preheader = add_jump(func, Edge::new(header, params.iter().copied()));
    func.blocks[preheader].params = params;
    nest.entries(header).for_each(|entry| entry.edge_mut(func).to = preheader);
    preheader
}

struct Hoister<'a> {
    cx: Context<'a>,
    nest: &'a Nest,
    places: Places<'a>,
    /// The block that defines each value. For one that has left a loop, the block that dominates that loop.
    homes: Vec<Block>,
    /// The first block that checks each index of each buffer.
    checks: HashMap<(Value, Position), Block>,
    summaries: SecondaryMap<Block, Summary>,
    pressure: Pressure,
}

impl<'a> Hoister<'a> {
    fn new(func: &Function, cx: Context<'a>, nest: &'a Nest) -> Self {
        let (mut homes, mut checks) = (vec![Block::ENTRY; func.values.len()], HashMap::new());
        let mut places = Places::of_params(func, cx);
        for (id, block) in &func.blocks {
            block.each_def(|value| homes[value.index()] = id);
            for inst in &block.insts {
                places.note(&func.values, &inst.op, id);
                if let Op::Get { buf, index, .. } | Op::Set { buf, index, .. } = inst.op {
                    checks.entry((buf, Position::of(&func.values, index))).or_insert(id);
                }
            }
        }
        let pressure = Pressure::new(func.values.len());
        Self { cx, nest, places, homes, checks, summaries: SecondaryMap::new(), pressure }
    }

    /// Whether `value`, which the loop uses, is defined outside it.
    fn is_outside(&self, value: Value, header: Block) -> bool {
        self.homes[value.index()] < header
    }

    fn visit(&mut self, func: &mut Function, header: Block) {
        let mut summary = self.survey(func, header);
        let nest = self.nest;
        let (above, last_latch) = (nest.dominators.idom(header), nest.latches(header).last());
        for &id in nest.members(header) {
            let is_inner = nest.loops.innermost(id) != Some(header);
            let list = if is_inner { &mut self.summaries[id].hoisted } else { &mut func.blocks[id].insts };
            let mut insts = std::mem::take(list);
            let always = last_latch.is_some_and(|latch| nest.dominators.dominates(id, latch.from));
            let (values, mut is_first) = (&func.values, id == header);
            let leaving = insts.extract_if(.., |inst| {
                let op = &inst.op;
                let leaves = summary.hoisted.len() < HOISTED
                    && self.may_move(values, op, header, &summary, is_first)
                    && self.pressure.admit(values, op, always);
                if leaves {
                    op.defs().iter().for_each(|dst| self.homes[dst.index()] = above.unwrap_or(Block::ENTRY));
                    summary.hoisted.push(inst.clone());
                } else {
                    is_first &= !cost::writes(op) && !cost::traps(op, values, self.cx.shapes);
                }
                leaves
            });
            leaving.for_each(drop);
            *if is_inner { &mut self.summaries[id].hoisted } else { &mut func.blocks[id].insts } = insts;
        }
        summary.registers = self.pressure.registers();
        self.summaries[header] = summary;
    }

    /// Gathers what the loop writes, and counts the values that it keeps in registers.
    fn survey(&mut self, func: &Function, header: Block) -> Summary {
        let (mut summary, values) = (Summary::default(), &func.values);
        self.pressure.begin(values, &func.blocks[header].params);
        for &id in self.nest.members(header) {
            let mut note_use = |value: Value| {
                if self.homes[value.index()] < header {
                    self.pressure.note_use(values, self.places.get(value).at.base.unwrap_or(value));
                }
            };
            if self.nest.loops.innermost(id) == Some(header) {
                func.blocks[id].each_use(note_use);
                for inst in &func.blocks[id].insts {
                    summary.calls |= matches!(inst.op, Op::Call(_));
                    self.places.each_write(values, &inst.op, |place| summary.add_write(place));
                }
            } else {
                let inner = &self.summaries[id];
                inner.hoisted.iter().for_each(|inst| inst.op.each_use(&mut note_use));
                inner.writes.iter().for_each(|&place| summary.add_write(place));
                summary.calls |= inner.calls;
                summary.registers = [0, 1].map(|class| summary.registers[class].max(inner.registers[class]));
            }
        }
        self.pressure.settle(summary.registers, summary.calls);
        summary
    }

    fn may_move(&self, values: &Values, op: &Op, header: Block, summary: &Summary, is_first: bool) -> bool {
        let mut is_invariant = cost::is_computation(op) || cost::reads(op);
        op.each_use(|value| is_invariant &= self.is_outside(value, header));
        if !is_invariant {
            return false;
        }
        let place = self.places.accessed(values, op, |index| Position::of(values, index));
        let is_checked = || {
            let check = place
                .filter(|_| matches!(op, Op::Get { .. }))
                .and_then(|it| self.checks.get(&(it.root, it.at)));
            check.is_some_and(|&block| block != header && self.nest.dominators.dominates(block, header))
        };
        place.is_none_or(|place| summary.spares(&place))
            && (is_first || !cost::traps(op, values, self.cx.shapes) || is_checked())
    }
}
