//! The rules on one function's definitions and uses. Types are in `typing`, terminators in `term`.

use cranelift_entity::{EntityRef, EntitySet};

use super::error::{Fault, MOST, Place, VerifyError, refuse};
use crate::cfg::{Cfg, Dominators};
use crate::{Block, BlockData, Callee, Func, FuncKind, Function, Module, Op, Pos, Term, Value, limits};

/// Where a variable is defined: a block, and how many of its instructions have run by then.
#[derive(Clone, Copy)]
struct Def {
    block: Block,
    after: u32,
}

pub(super) struct Checker<'a> {
    pub(super) module: &'a Module,
    pub(super) func: &'a Function,
    id: Func,
    defs: Vec<Option<Def>>,
    errors: Vec<VerifyError>,
}

pub(super) fn check(module: &Module, id: Func) -> Vec<VerifyError> {
    let func = &module.funcs[id];
    let mut checker = Checker { module, func, id, defs: vec![None; func.values.len()], errors: Vec::new() };
    // Later checks index by ids, so these must be sound first.
    checker.definitions();
    if checker.errors.is_empty() {
        checker.uses();
    }
    checker.errors
}

impl<'a> Checker<'a> {
    #[inline]
    fn note(&mut self, place: Place, result: Result<(), Fault>) {
        if let Err(fault) = result {
            self.report(place, fault);
        }
    }

    #[cold]
    fn report(&mut self, place: Place, fault: Fault) {
        if self.errors.len() < MOST {
            self.errors.push(fault.at(self.module, place));
        }
    }

    /// The instruction that defines `value`, if one does.
    pub(super) fn definition(&self, value: Value) -> Option<&'a Op> {
        let def = self.defs[value.index()]?;
        Some(&self.func.blocks[def.block].insts[(def.after as usize).checked_sub(1)?].op)
    }

    fn definitions(&mut self) {
        let (func, id) = (self.func, self.id);
        let result = self.define(&func.params, Def { block: Block::ENTRY, after: 0 });
        self.note(Place::Header(id), result);
        for (block, data) in &func.blocks {
            let result = self.define(&data.params, Def { block, after: 0 });
            self.note(Place::Label(id, block), result);
            for (at, inst) in data.insts.iter().enumerate() {
                let result = self.define(inst.op.defs(), Def { block, after: at as u32 + 1 });
                self.note(Place::Inst(id, block, at), result);
            }
            self.note(Place::Label(id, block), self.ids(data));
        }
    }

    #[inline]
    fn define(&mut self, values: &[Value], def: Def) -> Result<(), Fault> {
        for &value in values {
            let Some(slot) = self.defs.get_mut(value.index()) else {
                refuse!("", "{value} belongs to another function");
            };
            if slot.replace(def).is_some() || self.func.values.is_literal(value) {
                refuse!(self.func.show(value), "{} is defined twice", self.func.show(value));
            }
        }
        Ok(())
    }

    fn ids(&self, block: &BlockData) -> Result<(), Fault> {
        let module = self.module;
        let source =
            |pos: Option<Pos>| pos.is_none_or(|pos| usize::from(pos.source.get()) <= module.sources.len());
        let mut valid = source(block.term_pos)
            && block.resume.is_none_or(|token| module.tokens.is_valid(token))
            && block.term.edges().iter().all(|edge| self.func.blocks.is_valid(edge.to))
            && block.term.token().is_none_or(|token| module.tokens.is_valid(token));
        let known = |callee| match callee {
            Callee::Func(func) => module.funcs.is_valid(func),
            Callee::Table(table) => module.func_tables.is_valid(table),
        };
        for inst in &block.insts {
            valid &= source(inst.pos)
                && match &inst.op {
                    Op::Call(call) => module.funcs.is_valid(call.callee),
                    Op::Invoke(invoke) => known(invoke.callee),
                    Op::New(new) => known(new.callee),
                    Op::Lookup { table, .. } | Op::Init { table, .. } => module.tables.is_valid(*table),
                    _ => true,
                };
        }
        block.each_use(|value| valid &= value.index() < self.defs.len());
        if !valid {
            refuse!("", "a value, block, function, token, table or source here belongs elsewhere");
        }
        Ok(())
    }

    fn uses(&mut self) {
        let (func, id) = (self.func, self.id);
        let cfg = Cfg::of(func);
        let dominators = Dominators::new(&cfg);
        let mut local_bytes = 0;
        let mut branched_to = EntitySet::new();
        if func.kind == FuncKind::Coro {
            let branches = func.blocks.values().filter(|data| data.term.token().is_none());
            branched_to.extend(branches.flat_map(|data| data.term.edges()).map(|edge| edge.to));
        }
        for (block, data) in &func.blocks {
            self.note(Place::Label(id, block), self.label(block, data));
            self.note(Place::Resume(id, block), self.resume(block, data));
            let reachable = cfg.is_reachable(block);
            let available = |def: Def, at: usize| match def.block == block {
                true => !reachable || def.after as usize <= at,
                false => !reachable || dominators.dominates(def.block, block),
            };
            for (at, inst) in data.insts.iter().enumerate() {
                let mut result = self.typed(&inst.op);
                inst.op.each_use(|value| self.operand(value, |def| available(def, at), &mut result));
                if let (Ok(()), Op::Alloca { dst }) = (&result, &inst.op) {
                    result = self.slot(*dst, &mut local_bytes);
                }
                self.note(Place::Inst(id, block, at), result);
            }
            let mut result = self.terminator(&data.term);
            data.term
                .each_use(|value| self.operand(value, |def| available(def, data.insts.len()), &mut result));
            if result.is_ok() && data.term.token().is_some() {
                let place = Place::Resume(id, data.term.edges()[0].to);
                self.note(place, self.resumption(&data.term, &branched_to));
            }
            self.note(Place::Term(id, block), result);
        }
    }

    #[inline]
    fn operand(&self, value: Value, available: impl Fn(Def) -> bool, result: &mut Result<(), Fault>) {
        if !self.defs[value.index()].map_or_else(|| self.func.values.is_literal(value), available) {
            *result = Err(self.unavailable(value));
        }
    }

    #[cold]
    fn unavailable(&self, value: Value) -> Fault {
        let problem = match self.defs[value.index()] {
            Some(_) => "is used where its definition does not dominate: some path here goes round it",
            None => "is never defined",
        };
        let name = self.func.show(value);
        Fault::new(&name, format!("{name} {problem}"))
    }

    fn slot(&self, slot: Value, local_bytes: &mut u64) -> Result<(), Fault> {
        let (size, name) = (self.module.shapes.size(self.pointee(slot)?), self.func.show(slot));
        if size > limits::SLOT_BYTES {
            refuse!(name, "slot {name} has {size} bytes, over the slot size limit of {}", limits::SLOT_BYTES);
        }
        *local_bytes += u64::from(size);
        if *local_bytes > u64::from(limits::LOCAL_BYTES) {
            refuse!(
                name,
                "with {name}, this function's slots are over the limit of {} bytes",
                limits::LOCAL_BYTES
            );
        }
        Ok(())
    }

    fn label(&self, block: Block, data: &BlockData) -> Result<(), Fault> {
        let label = self.func.show_block(block);
        if block == Block::ENTRY && !data.params.is_empty() {
            refuse!(label, "the entry block {label} cannot have parameters");
        }
        if let Some(&param) = data.params.iter().find(|&&param| self.func.values.scalar(param).is_none()) {
            let name = self.func.show(param);
            refuse!(
                name,
                "block parameter {name} is a {}; a ref or buf is never passed to a block",
                self.ty(param)
            );
        }
        Ok(())
    }

    /// The rules on who may enter the `resume` that `suspension` leads to, and on what it receives.
    fn resumption(&self, suspension: &Term, branched_to: &EntitySet<Block>) -> Result<(), Fault> {
        let (Some(token), [edge]) = (suspension.token(), suspension.edges()) else { return Ok(()) };
        let (token, received) = (&self.module.tokens[token], self.func.blocks[edge.to].received());
        let yields = matches!(suspension, Term::Yield(_));
        if branched_to.contains(edge.to) && (yields || received.is_some()) {
            let what = if yields { "the `resume` of a `yield`" } else { "a `try resume`" };
            refuse!(token, "a branch leads to `resume {token}`, but {what} is no branch's target");
        }
        received.map_or(Ok(()), |outcome| self.received(outcome, if yields { &self.func.takes } else { &[] }))
    }

    fn resume(&self, block: Block, data: &BlockData) -> Result<(), Fault> {
        let mut rest = data.insts.iter().skip(data.resume.is_some().into());
        if rest.any(|inst| matches!(inst.op, Op::Receive(_))) {
            refuse!("resume", "the results of a `resume` must come first in its block");
        }
        if data.resume.is_none() {
            return Ok(());
        }
        if self.func.kind != FuncKind::Coro {
            refuse!("resume", "`resume` in fn @{}: only a coro can suspend", self.func.name);
        }
        if block == Block::ENTRY {
            refuse!("resume", "the entry block cannot have a `resume`");
        }
        if !data.params.is_empty() {
            refuse!("resume", "a block with a `resume` cannot have parameters");
        }
        Ok(())
    }
}
