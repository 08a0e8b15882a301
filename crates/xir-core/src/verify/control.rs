//! The types of the instructions that hand over control: calls, and those on children.

use std::fmt::Display;

use super::error::{Fault, refuse};
use super::function::Checker;
use crate::Scalar::{Bool, I64};
use crate::{CallSite, Callee, Func, New, Outcome, Scalar, ShapeData, Start, Step, StepKind, Value};

impl Checker<'_> {
    pub(super) fn call(&self, call: CallSite<'_>) -> Result<(), Fault> {
        self.arguments(call.callee, call.index, call.args)?;
        let name = format_args!("@{}", self.module.name_of(call.callee));
        self.results(call.caught, call.results, &self.module.signature(call.callee).results, &name)
    }

    pub(super) fn new_child(&self, new: &New) -> Result<(), Fault> {
        let (index, args) = new.callee.split(&new.operands);
        self.arguments(new.callee, index, args).and(self.want(&[new.dst], I64))
    }

    pub(super) fn start(&self, start: &Start) -> Result<(), Fault> {
        self.arguments(self.child(start.slot)?.into(), None, &start.args)
    }

    pub(super) fn step(&self, step: &Step) -> Result<(), Fault> {
        let Step { kind, child, ref args, ref protocol, ref outcome } = *step;
        if protocol.yields.is_empty() && !protocol.takes.is_empty() {
            refuse!("takes", "`takes` needs `yields`");
        }
        if self.func.values.scalar(child).is_some() {
            self.want(&[child], I64)?;
        } else {
            let coro = &self.module.funcs[self.child(child)?];
            if coro.protocol() != *protocol {
                refuse!(
                    kind,
                    "this `{kind}` does not state the protocol of `@{}(…){}`",
                    coro.name,
                    coro.protocol()
                );
            }
        }
        let given = if kind == StepKind::Send { &protocol.takes[..] } else { &[I64] };
        self.want_each(args, given.iter().map(|&ty| ty.into()), (&kind, "operand"))?;
        self.results(outcome.caught(), outcome.results(), &protocol.step_results().collect::<Vec<_>>(), &kind)
    }

    /// Checks the results of an instruction that gives `types`. It may drop them unless it has a `try`.
    fn results(
        &self,
        caught: Option<[Value; 2]>,
        results: &[Value],
        types: &[Scalar],
        giver: &dyn Display,
    ) -> Result<(), Fault> {
        match caught {
            Some([threw, thrown]) => self.want(&[threw], Bool).and(self.want(&[thrown], I64))?,
            None if results.is_empty() => return Ok(()),
            None => {}
        }
        self.want_each(results, types.iter().map(|&ty| ty.into()), (giver, "result"))
    }

    /// Checks the results of a `resume`, whose suspension takes `types`.
    pub(super) fn received(&self, outcome: &Outcome, types: &[Scalar]) -> Result<(), Fault> {
        if outcome.all().is_empty() {
            refuse!("resume", "a `resume` without results needs no instruction");
        }
        self.results(outcome.caught(), outcome.results(), types, &"resume")
    }

    fn arguments(&self, callee: Callee, index: Option<Value>, args: &[Value]) -> Result<(), Fault> {
        let name = format_args!("@{}", self.module.name_of(callee));
        if matches!(callee, Callee::Table(_)) && index.is_none() {
            refuse!(name, "table {name} needs an index");
        }
        self.want(index.as_slice(), I64)?;
        self.want_each(args, self.module.signature(callee).param_types(), (&name, "parameter"))
    }

    /// The coro that `slot` holds an instance of.
    fn child(&self, slot: Value) -> Result<Func, Fault> {
        match self.func.values.ty(slot).pointee().map(|shape| self.module.shapes.data(shape)) {
            Some(&ShapeData::Frame(coro)) => Ok(coro),
            _ => Err(self.mismatch(slot, "a ref to a frame")),
        }
    }
}
