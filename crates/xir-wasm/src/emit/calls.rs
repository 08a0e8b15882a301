//! Calls: direct ones, those through a table, and those that suspend.

use xir_core::build::{Clauses, FunctionBuilder, Operand, Val};
use xir_core::{Access, BinOp, CmpOp, Lifetime, TrapKind};

use super::Context;
use super::body::{Body, Slot};
use crate::error::Result;
use crate::graph::Node;
use crate::tables::Targets;
use crate::trap;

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

    /// One function for all the calls of a type through a table. Its last parameter is a place in `targets`.
    pub(super) fn define_dispatcher(&self, node: Node, targets: &Targets) -> Result {
        let (mut b, instance, params) = self.begin(node)?;
        let arms: Vec<_> = targets.functions.iter().map(|_| b.block()).collect();
        match (params.split_last(), arms.split_last()) {
            (Some((place, _)), Some((&last, others))) => {
                b.switch(place, last, (0..).zip(others.iter().copied()))?
            }
            _ => b.trap(TrapKind::User, trap::WRONG_TYPE)?,
        }
        for (arm, &function) in arms.into_iter().zip(&targets.functions) {
            b.switch_to(arm)?;
            let results =
                self.call(&mut b, Node::from_u32(function), instance, &params[..params.len() - 1])?;
            b.ret(results)?;
        }
        Ok(b.finish()?)
    }

    /// The coro that stands for an import that suspends. All calls share it, so its token exists once.
    pub(super) fn define_suspension(&self, function: u32) -> Result {
        let node = Node::from_u32(function);
        let (name, (mut b, _, params)) = (&self.declared(node).name, self.begin(node)?);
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
        b.suspend(name, clauses)?;
        let results = slots.into_iter().map(|slot| b.load(slot)).collect::<Result<Vec<_>, _>>()?;
        b.ret(results)?;
        Ok(b.finish()?)
    }
}

impl Body<'_> {
    pub(super) fn call(&mut self, function: u32) -> Result {
        let args = self.take(self.cx.wasm.signature(function).params.len())?;
        self.call_node(Node::from_u32(function), args)
    }

    /// The checks are made here and not in the dispatcher, so that a trap has this position.
    pub(super) fn call_indirect(&mut self, table: u32, ty: u32) -> Result {
        let (cx, index) = (self.cx, self.pop_wide(0)?);
        let signature = &cx.wasm.types[ty as usize];
        let found = cx.tables.find((table, signature.canonical));
        let targets = &cx.tables.targets[found];

        let number = self.located(|b| b.lookup(cx.entries[&table], index))?;
        let place = self.b.binary(BinOp::Sub, number, targets.first)?;
        let typed = self.b.compare(CmpOp::Ult, place, targets.functions.len() as u32)?;
        self.require(typed, |b| {
            let (null, other) = (b.block(), b.block());
            b.switch(number, other, [(0, null)])?;
            [(null, trap::NULL_ENTRY), (other, trap::WRONG_TYPE)]
                .into_iter()
                .try_for_each(|(label, code)| b.switch_to(label).and_then(|()| b.trap(TrapKind::User, code)))
        })?;
        let mut args = self.take(signature.params.len())?;
        args.push(place.into());
        self.call_node(cx.graph.dispatcher(found), args)
    }

    fn call_node(&mut self, node: Node, args: Vec<Operand>) -> Result {
        let (cx, instance) = (self.cx, self.instance);
        let results = self.located(|b| cx.call(b, node, instance, args))?;
        self.stack.extend(results.into_iter().map(Slot::Value));
        // While one call waits, another on the same instance may grow it. Reloading also spares the frame.
        let effects = cx.graph.effects[node];
        if effects.grows || effects.suspends { self.reload_limit() } else { Ok(()) }
    }
}
