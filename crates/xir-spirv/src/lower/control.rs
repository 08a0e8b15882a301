//! Calls and terminators.

use rspirv::spirv::Op as Spv;
use xir_core::{CallSite, Callee, Edge, Scalar, Term, Trap};

use super::Lower;
use crate::asm::{Val, Var};
use crate::{Error, Result, abi};

impl Lower<'_, '_> {
    pub(super) fn call(&mut self, call: CallSite<'_>) {
        if let (Callee::Table(table), Some(index)) = (call.callee, call.index) {
            self.check_index(index, self.unit.module.func_tables[table].entries.len() as u64);
        }
        let mut args = Vec::new();
        for &arg in call.args {
            args.push(self.value(arg));
            args.extend(self.lengths.get(&arg));
        }
        if let Some(index) = call.index {
            let index = self.value(index);
            args.push(self.unit.asm.resize(index, Scalar::I32));
        }
        let mut results = match (self.id, call.callee) {
            (None, Callee::Func(routine)) => self.unit.call_routine(routine, &args),
            (_, callee) => self.unit.call(callee, &args),
        };
        if let Some([threw, thrown]) = call.caught {
            let (asm, state) = (&mut self.unit.asm, self.unit.state);
            let (status, value, zero) =
                (asm.get(state.status), asm.get(state.thrown), asm.constant(Scalar::I64, 0));
            let caught = asm.compare(Spv::IEqual, status, u64::from(abi::THREW));
            let (status, value) =
                (asm.select(caught, u64::from(abi::OK), status), asm.select(caught, value, zero));
            asm.set(state.status, status);
            results.iter_mut().for_each(|result| *result = asm.select(caught, 0, *result));
            self.define(threw, caught);
            self.define(thrown, value);
        }
        call.results.iter().zip(results).for_each(|(&value, result)| self.define(value, result));
        if self.id.is_some() && self.unit.failing.contains(call.callee) {
            self.guard();
        }
    }

    /// No other block waits when one ends, so it may write the parameters of a successor that it does not take.
    pub(super) fn term(&mut self, term: &Term) -> Result {
        let yes = self.unit.asm.constant(Scalar::Bool, 1);
        match term {
            Term::Jump(edge) => self.take(edge, yes),
            Term::Br(cond, [then, other]) if then.to == other.to => {
                let cond = self.value(*cond);
                let mut moves = self.moves(other, yes);
                for (it, (_, value)) in moves.iter_mut().zip(self.moves(then, yes)) {
                    it.1 = self.unit.asm.select(cond, value, it.1);
                }
                moves.into_iter().for_each(|(var, value)| self.unit.asm.set(var, value));
            }
            Term::Br(cond, [then, other]) => {
                let cond = self.value(*cond);
                let opposite = self.unit.asm.not(cond);
                self.take(then, cond);
                self.take(other, opposite);
            }
            Term::Switch(switch) => {
                let (default, edges) = switch.edges().split_first().expect("a switch has a default");
                self.take(default, yes);
                let (selector, undone) = (self.value(switch.value), self.masks[default.to]);
                let arms: Vec<_> = edges.iter().map(|edge| self.moves(edge, yes)).collect();
                self.unit.asm.switch(selector, switch.cases(), |asm, at| {
                    undone.into_iter().for_each(|mask| asm.set(mask, 0));
                    arms[at].iter().for_each(|&(var, value)| asm.set(var, value));
                });
            }
            Term::Ret(values) => {
                let values: Vec<_> = values.iter().map(|&value| self.value(value)).collect();
                self.unit.asm.give(&values);
            }
            Term::Trap(kind, code) => {
                let status = self.unit.status(Trap::new(*kind, *code, self.pos));
                self.unit.asm.set(self.unit.state.status, status);
            }
            Term::Throw(value) => {
                let value = self.value(*value);
                self.unit.asm.set(self.unit.state.thrown, value);
                self.unit.asm.set(self.unit.state.status, u64::from(abi::THREW));
            }
            _ => return Err(Error::Unsupported("a suspension")),
        }
        Ok(())
    }

    fn take(&mut self, edge: &Edge, taken: Val) {
        self.moves(edge, taken).into_iter().for_each(|(var, value)| self.unit.asm.set(var, value));
    }

    /// What to write for `edge`: its arguments, and to its block's mask whether it is `taken`.
    fn moves(&mut self, edge: &Edge, taken: Val) -> Vec<(Var, Val)> {
        let (pairs, mask) = (self.func.blocks[edge.to].params.iter().zip(&edge.args), self.masks[edge.to]);
        pairs
            .map(|(param, &arg)| (self.params[param], self.value(arg)))
            .chain(mask.map(|mask| (mask, taken)))
            .collect()
    }
}
