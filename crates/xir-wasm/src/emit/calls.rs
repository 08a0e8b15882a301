//! Calls: direct ones, those through a table, tail calls, and those that suspend.

use xir_core::Scalar::{I32, I64};
use xir_core::build::{Clauses, FunctionBuilder, Operand, Val};
use xir_core::{Access, BinOp, CastOp, CmpOp, Lifetime, TrapKind};

use super::Context;
use super::body::{Body, Slot};
use super::memory::NO_LIMIT;
use super::setup::require;
use crate::error::Result;
use crate::graph::{Callee, Node};
use crate::trap;
use crate::types::Signature;

impl Context<'_> {
    /// Starts the body of `node`, and gives the instance, if it takes it, and its other parameters.
    pub(super) fn begin(&self, node: Node) -> Result<(FunctionBuilder<'_>, Option<Val>, Vec<Val>)> {
        let declared = self.declared(node);
        let mut b = self.module.define(declared.func)?;
        let mut params = b.params();
        let instance = declared.takes_instance.then(|| params.remove(0));
        instance.map_or(Ok(()), |instance| b.name(instance, "instance"))?;
        Ok((b, instance, params))
    }

    /// Calls `node`, with the instance only if it needs it.
    pub(super) fn call(
        &self,
        b: &mut FunctionBuilder<'_>,
        node: Node,
        instance: Option<Val>,
        args: impl IntoIterator<Item: Into<Operand>>,
    ) -> Result<Vec<Val>> {
        let declared = self.declared(node);
        let instance = instance.filter(|_| declared.takes_instance).map(Operand::from);
        let args: Vec<_> = instance.into_iter().chain(args.into_iter().map(Into::into)).collect();
        Ok(b.call(declared.func, &args)?)
    }

    /// The coro that stands for an import that suspends. All calls share it, so its token exists once.
    ///
    /// If C's stack pointer has moved when it is resumed, then another call on this instance either has its frames
    /// below ours, where we would overwrite them, or has given ours away. That traps.
    pub(super) fn define_suspension(&self, function: u32) -> Result {
        let node = Node::from_u32(function);
        let (name, (mut b, instance, params)) = (&self.declared(node).name, self.begin(node)?);
        let mut clauses = Clauses::new();
        for (at, param) in params.into_iter().enumerate() {
            let export = format!("arg{at}");
            b.name(param, &export)?;
            clauses = clauses.export(&export, param);
        }
        let mut slots = Vec::new();
        for (at, &ty) in self.wasm.signature(function).results.iter().enumerate() {
            slots.push(b.alloca(ty)?);
            b.name(slots[at], &format!("result{at}"))?;
        }
        if !slots.is_empty() {
            clauses =
                clauses.extension(name, Lifetime::Resumed, slots.iter().map(|slot| (Access::Write, slot)));
        }
        let stack = instance.zip(self.stack_pointer.and_then(|global| global.slot));
        let read_stack =
            |b: &mut FunctionBuilder<'_>| stack.map(|(it, at)| b.peek(I32, it, at, NO_LIMIT)).transpose();
        let before = read_stack(&mut b)?;
        b.suspend(name, clauses)?;
        if let Some((before, after)) = before.zip(read_stack(&mut b)?) {
            b.name(before, "stack_pointer")?;
            let unmoved = b.compare(CmpOp::Eq, before, after)?;
            require(&mut b, unmoved, TrapKind::User, trap::SHARED_STACK)?;
        }
        let results = slots.into_iter().map(|slot| b.load(slot)).collect::<Result<Vec<_>, _>>()?;
        b.ret(results)?;
        Ok(b.finish()?)
    }
}

/// Whether a call returns to its caller, or to its caller's caller.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Position {
    Inner,
    Tail,
}

impl Body<'_> {
    pub(super) fn call(&mut self, function: u32, position: Position) -> Result {
        self.call_node(Node::from_u32(function), None, self.cx.wasm.signature(function), position)
    }

    /// The range check of the XIR table is the check of the type. It is spelt out, so that a trap can tell null from
    /// another type, and the optimiser removes the table's own.
    pub(super) fn call_indirect(&mut self, table: u32, ty: u32, position: Position) -> Result {
        let (cx, index) = (self.cx, self.pop_wide(0)?);
        let signature = &cx.wasm.types[ty];
        let found = cx.tables.find((table, signature.canonical));
        let targets = &cx.tables.targets[found];

        let number = self.located(|b| b.lookup(cx.entries[&table], index))?;
        let wide = self.b.cast(CastOp::Zext, number, I64)?;
        let place = self.b.binary(BinOp::Sub, wide, u64::from(targets.first))?;
        let typed = self.b.compare(CmpOp::Ult, place, targets.functions.len() as u64)?;
        self.require(typed, |b| {
            let (null, other) = (b.block(), b.block());
            b.switch(place, other, [(-i64::from(targets.first), null)])?;
            [(null, trap::NULL_ENTRY), (other, trap::WRONG_TYPE)]
                .into_iter()
                .try_for_each(|(label, code)| b.switch_to(label).and_then(|()| b.trap(TrapKind::User, code)))
        })?;
        match targets.functions[..] {
            [] => self.unreachable(),
            [only] => self.call(only, position),
            _ => self.call_node(cx.graph.of_targets(found), Some(place), signature, position),
        }
    }

    /// Calls a function, or the one at `place` among some targets.
    fn call_node(
        &mut self,
        node: Node,
        place: Option<Val>,
        signature: &Signature,
        position: Position,
    ) -> Result {
        let (cx, instance, effects) = (self.cx, self.instance, self.cx.graph.effects[node]);
        if position == Position::Tail && self.bounce(node, place, &signature.params)? {
            self.dead = Some(0);
            return Ok(());
        }
        // A tail call has left this function's handlers behind.
        let handler = if effects.throws && position == Position::Inner { self.handler() } else { None };
        let args = self.take(signature.params.len())?;
        self.extended.clear();
        self.b.set_handler(handler)?;
        let results = self.located(|b| match (cx.graph.callee(node), place) {
            (Callee::Targets(at), Some(place)) => {
                let args: Vec<_> = instance.map(Operand::from).into_iter().chain(args).collect();
                Ok(b.call_table(cx.choices[&at], place, &args)?)
            }
            _ => cx.call(b, node, instance, args),
        })?;
        self.b.set_handler(None)?;
        self.stack.extend(results.into_iter().map(Slot::Value));
        match position {
            Position::Tail => self.leave(),
            // While one call waits, another on the same instance may grow it. Reloading also spares the frame.
            Position::Inner if effects.grows || effects.suspends => self.reload_limit(),
            Position::Inner => Ok(()),
        }
    }
}
