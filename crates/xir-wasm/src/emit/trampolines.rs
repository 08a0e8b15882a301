//! Cycles of tail calls.
//!
//! Each function of a cycle has a *step*, which is its body. A step takes its arguments from the instance's transfer
//! area, and returns the place of the step that is next, or [`DONE`] with the results. The cycle's *trampoline* calls
//! steps through a table until one is done. The function itself, which plain calls enter, starts the trampoline.

use std::collections::BTreeMap;

use xir_core::Scalar::{I32, I64};
use xir_core::build::{Operand, Val};
use xir_core::{CastOp, CmpOp, Const, Func, FuncTable, Scalar, Table};

use super::body::Body;
use super::memory::NO_LIMIT;
use super::{Context, INSTANCE, kind};
use crate::error::Result;
use crate::graph::{Callee, Node};
use crate::names::Names;
use crate::tails::Member;

/// In place of a step.
pub(super) const DONE: i32 = -1;

/// A cycle, declared.
pub(super) struct Trampoline {
    /// By their places in the cycle.
    pub(super) steps: Vec<Func>,
    /// For each kind of indirect call on the cycle: the step of each of its targets, or [`DONE`] if it has none.
    routes: BTreeMap<Node, Table>,
}

impl Context<'_> {
    /// Declares the steps of `cycle`, and defines all else that it needs.
    pub(super) fn define_trampoline(&self, cycle: u32, names: &mut Names) -> Result<Trampoline> {
        let nodes = &self.graph.tails.cycles[cycle as usize];
        let (kind, results) =
            (kind(self.graph.effects[nodes[0]]), &self.wasm.signature(nodes[0].as_u32()).results);
        let name = names.claim(&format!("wasm.trampoline{cycle}"));
        let func = self.module.declare(&name, kind, &[INSTANCE, I32.into()], results)?;
        let mut trampoline = Trampoline { steps: Vec::new(), routes: BTreeMap::new() };
        for (&node, place) in nodes.iter().zip(0..) {
            match self.graph.callee(node) {
                Callee::Function(function) => {
                    let name = names.claim(&format!("{}.step", self.declared(node).name));
                    trampoline.steps.push(self.module.declare(
                        &name,
                        kind,
                        &[INSTANCE],
                        &[&[I32], &results[..]].concat(),
                    )?);
                    self.define_entry(function, func, place)?;
                }
                Callee::Targets(targets) => {
                    let step =
                        |&it: &u32| self.graph.tails.place(Node::from_u32(it), cycle).unwrap_or(DONE as u32);
                    let steps = self.tables.targets[targets].functions.iter().map(step);
                    let bytes: Vec<u8> = steps.flat_map(u32::to_le_bytes).collect();
                    trampoline
                        .routes
                        .insert(node, self.module.table(&names.claim(&format!("{name}.routes")), I32, bytes));
                }
            }
        }
        let steps = self.module.func_table(&names.claim(&format!("{name}.steps")), &trampoline.steps)?;
        self.define_bouncing(func, steps).map(|()| trampoline)
    }

    fn define_entry(&self, function: u32, trampoline: Func, place: i32) -> Result {
        let (mut b, instance, params) = self.begin(Node::from_u32(function))?;
        let instance = instance.expect("a function on a cycle of tail calls takes the instance");
        for ((param, &ty), at) in
            params.into_iter().zip(&self.wasm.signature(function).params).zip(self.layout.transfer())
        {
            b.poke(ty, instance, at, param, NO_LIMIT)?;
        }
        let results = b.call(trampoline, &[instance.into(), place.into()])?;
        b.ret(results)?;
        Ok(b.finish()?)
    }

    fn define_bouncing(&self, trampoline: Func, steps: FuncTable) -> Result {
        let mut b = self.module.define(trampoline)?;
        let (instance, first) = (b.param(0)?, b.param(1)?);
        let ((head, place), done) = (b.block_with(&[I32]), b.block());
        b.jump(head.with([first]))?;
        b.switch_to(head)?;
        let index = b.cast(CastOp::Zext, place[0], I64)?;
        let results = b.call_table(steps, index, &[instance.into()])?;
        let more = b.compare(CmpOp::Ne, results[0], DONE)?;
        b.br(more, head.with([results[0]]), done)?;
        b.switch_to(done)?;
        b.ret(&results[1..])?;
        Ok(b.finish()?)
    }

    pub(super) fn trampoline(&self, member: Member) -> &Trampoline {
        &self.trampolines[&member.cycle]
    }
}

impl Body<'_> {
    /// Leaves a tail call of `node` to the trampoline, if it stays on this function's cycle, and tells whether it
    /// does. For an indirect call that depends on the `place` among its targets, and here goes on if it does not.
    pub(super) fn bounce(&mut self, node: Node, place: Option<Val>, params: &[Scalar]) -> Result<bool> {
        let (cx, Some(member)) = (self.cx, self.member) else { return Ok(false) };
        let Some(step) = cx.graph.tails.place(node, member.cycle) else { return Ok(false) };
        let Some(place) = place else { return self.return_step(step.into(), params).map(|()| true) };

        let step = self.b.lookup(cx.trampoline(member).routes[&node], place)?;
        let (stays, within, beyond) =
            (self.b.compare(CmpOp::Ne, step, DONE)?, self.b.block(), self.b.block());
        self.b.br(stays, within, beyond)?;
        self.b.switch_to(within)?;
        let args = self.stack[self.stack.len() - params.len()..].to_vec();
        self.return_step(step.into(), params)?;
        self.stack.extend(args);
        self.b.switch_to(beyond)?;
        Ok(false)
    }

    fn return_step(&mut self, step: Operand, params: &[Scalar]) -> Result {
        self.transfer(params)?;
        let zeros = self.cx.wasm.signature(self.function).results.iter().map(|&ty| Const::new(ty, 0).into());
        Ok(self.b.ret([step].into_iter().chain(zeros))?)
    }
}
