//! Carries out a plan: names each definition, rewrites the reads and passes the new arguments.

use cranelift_entity::{SecondaryMap, packed_option::PackedOption};

use super::place::{Plan, Source};
use super::tree::Tree;
use super::{Var, Variables};
use crate::{Block, BlockData, Const, Function, Op, Type, UnOp, Value, Values};

/// Returns each new value and slot with its variable.
pub(super) fn apply(
    func: &mut Function,
    tree: &Tree,
    variables: &Variables,
    plan: &Plan,
) -> Vec<(Value, Value)> {
    let mut renamer = Renamer {
        values: &mut func.values,
        variables,
        states: SecondaryMap::with_capacity(variables.values.len()),
        copied: SecondaryMap::new(),
        merged: Vec::new(),
        made: Vec::with_capacity(plan.merges.len() + plan.writes.len()),
        written: Vec::with_capacity(plan.writes.len()),
    };
    for &param in &func.params {
        renamer.define(param);
    }
    let slots: Vec<_> = plan.slotted.iter().map(|&var| renamer.add_slot(var).into()).collect();
    renamer.merged = plan.merges.iter().map(|merge| renamer.fresh(merge.var)).collect();

    // In preorder, each source is named before the reads that it dominates.
    let mut reads = plan.reads.iter().zip(&plan.sources).peekable();
    let mut writes = plan.writes.iter().peekable();
    for node in tree.nodes() {
        let block = &mut func.blocks[tree.block(node)];
        let mut loads = Vec::new();
        while let Some((read, &source)) = reads.next_if(|(read, _)| read.node == node) {
            let value = match renamer.states[read.var].slot {
                Some(ptr) => {
                    let dst = renamer.fresh(read.var);
                    loads.push(Op::Load { dst, ptr }.into());
                    dst
                }
                None => renamer.resolve(read.var, source),
            };
            renamer.states[read.var].current = Some(value);
        }
        renamer.rewrite(block, true);
        if !loads.is_empty() {
            block.insts.splice(..0, loads);
        }
        while let Some(write) = writes.next_if(|write| write.node == node) {
            let value = renamer.current(write.var);
            renamer.written.push(value);
            block.insts.extend(renamer.states[write.var].slot.map(|ptr| Op::Store { ptr, value }.into()));
        }
    }
    func.blocks[Block::ENTRY].insts.splice(..0, slots);

    for (_, block) in func.blocks.iter_mut().filter(|&(block, _)| tree.node(block).is_none()) {
        block.each_use(|value| {
            variables.get(value).into_iter().for_each(|var| renamer.states[var].current = None)
        });
        renamer.rewrite(block, false);
    }

    let mut inputs = plan.inputs.iter();
    for (at, merge) in plan.merges.iter().enumerate() {
        func.blocks[tree.block(merge.node)].params.push(renamer.merged[at]);
        for (&(from, arm), &source) in tree.incoming(merge.node).iter().zip(&mut inputs) {
            func.blocks[from].term.edges_mut()[arm as usize].args.push(renamer.resolve(merge.var, source));
        }
    }
    renamer.made
}

#[derive(Clone, Copy, Default)]
struct State {
    current: Option<Value>,
    /// Whether a definition has taken the variable's own id.
    id_taken: bool,
    slot: Option<Value>,
}

struct Renamer<'a> {
    values: &'a mut Values,
    variables: &'a Variables,
    states: SecondaryMap<Var, State>,
    /// What the result of each removed copy stands for.
    copied: SecondaryMap<Value, PackedOption<Value>>,
    merged: Vec<Value>,
    made: Vec<(Value, Value)>,
    written: Vec<Value>,
}

impl Renamer<'_> {
    /// Unreachable blocks have no order in which definitions come first, so their reads stay copies.
    fn rewrite(&mut self, block: &mut BlockData, reachable: bool) {
        block.params.iter_mut().for_each(|param| *param = self.define(*param));
        block.insts.retain_mut(|inst| {
            if let Op::Unary { op: UnOp::Copy, dst, a } = inst.op {
                if let Some(var) = self.variables.get(dst) {
                    self.states[var].current = Some(self.read(a));
                    return false;
                } else if reachable && self.variables.get(a).is_some() {
                    self.copied[dst] = self.read(a).into();
                    return false;
                }
            }
            inst.op.map_uses(|value| self.read(value));
            inst.op.defs_mut().iter_mut().for_each(|value| *value = self.define(*value));
            true
        });
        block.term.map_uses(|value| self.read(value));
    }

    #[inline]
    fn read(&mut self, value: Value) -> Value {
        match self.variables.get(value) {
            Some(var) => self.current(var),
            None => self.copied[value].expand().unwrap_or(value),
        }
    }

    #[inline]
    fn define(&mut self, value: Value) -> Value {
        let Some(var) = self.variables.get(value) else { return value };
        let new = self.fresh(var);
        self.states[var].current = Some(new);
        new
    }

    #[inline]
    fn current(&mut self, var: Var) -> Value {
        self.states[var].current.unwrap_or_else(|| self.resolve(var, Source::Unassigned))
    }

    fn fresh(&mut self, var: Var) -> Value {
        let variable = self.variables.values[var];
        if !std::mem::replace(&mut self.states[var].id_taken, true) {
            return variable;
        }
        let new = self.values.var(self.values.ty(variable));
        self.values.names.share(variable, new);
        self.made.push((new, variable));
        new
    }

    fn add_slot(&mut self, var: Var) -> Op {
        let scalar = self.values.scalar(self.variables.values[var]).expect("only scalars are slotted");
        let dst = self.values.var(Type::Ref(scalar.into()));
        self.values.names.share(self.variables.values[var], dst);
        self.made.push((dst, self.variables.values[var]));
        self.states[var].slot = Some(dst);
        Op::Alloca { dst }
    }

    fn resolve(&mut self, var: Var, source: Source) -> Value {
        let variable = self.variables.values[var];
        match (source, self.values.scalar(variable)) {
            (Source::Write(write), _) => self.written[write as usize],
            (Source::Merge(merge), _) => self.merged[merge as usize],
            (Source::Unassigned, Some(scalar)) => self.values.literal(Const::new(scalar, 0)),
            // There is no zero `ref`. The verifier reports the read if it can run.
            (Source::Unassigned, None) => variable,
        }
    }
}
