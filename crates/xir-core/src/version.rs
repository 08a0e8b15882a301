//! Which version of XIR a module needs. Text and captures are written in the earliest that has all it uses.

use crate::cfg::{CallGraph, CalleeSet};
use crate::{Callee, Func, Module, Op, Place, Term, Type};

/// The latest version.
pub(crate) const LATEST: u32 = 2;

/// A use of something that version 1 lacks.
pub(crate) struct Novelty {
    pub(crate) place: Place,
    /// The word to point at.
    pub(crate) subject: &'static str,
    pub(crate) message: String,
}

impl Novelty {
    fn word(place: Place, word: &'static str) -> Self {
        Self { place, subject: word, message: format!("version 1 has no `{word}` here") }
    }
}

impl Module {
    /// The earliest version of XIR that has all that the module uses.
    ///
    /// # Panics
    /// If it mentions a function, table or type of another module.
    pub fn version(&self) -> u32 {
        if self.first_novelty().is_some() { LATEST } else { 1 }
    }

    /// The graph of the calls that coros make.
    #[doc(hidden)]
    pub fn coro_calls(&self) -> CallGraph {
        CallGraph::of_coros(self, |_, op| Some(op.as_call()?.callee))
    }

    pub(crate) fn first_novelty(&self) -> Option<Novelty> {
        let table = self.func_tables.keys().next().map(|table| Novelty::word(Place::Table(table), "func"));
        table.or_else(|| self.funcs.keys().find_map(|id| self.novelty_in(id))).or_else(|| self.recursion())
    }

    fn novelty_in(&self, id: Func) -> Option<Novelty> {
        let func = &self.funcs[id];
        let is_frame = |ty: Type| ty.pointee().is_some_and(|shape| self.shapes.frame_of(shape).is_some());
        if !func.yields.is_empty() || !func.takes.is_empty() {
            return Some(Novelty::word(
                Place::Header(id),
                if func.yields.is_empty() { "takes" } else { "yields" },
            ));
        }
        if func.param_types().any(is_frame) {
            return Some(Novelty::word(Place::Header(id), "frame"));
        }
        func.blocks.iter().find_map(|(block, data)| {
            let inst = data.insts.iter().enumerate().find_map(|(at, inst)| {
                let word = match inst.op {
                    Op::Alloca { dst } if is_frame(func.values.ty(dst)) => "frame",
                    Op::Invoke(_) => "try",
                    Op::Arena { .. } | Op::Free { .. } | Op::New(_) | Op::Start(_) | Op::Step(_) => {
                        inst.op.name()
                    }
                    Op::Receive(_) => "try",
                    _ => return None,
                };
                Some(Novelty::word(Place::Inst(id, block, at), word))
            });
            inst.or_else(|| match data.term {
                Term::Throw(_) => Some(Novelty::word(Place::Term(id, block), "throw")),
                Term::Yield(_) => Some(Novelty::word(Place::Term(id, block), "yield")),
                _ => None,
            })
        })
    }

    fn recursion(&self) -> Option<Novelty> {
        let cycles = self.coro_calls().cycles();
        let members = cycles.iter().next()?;
        let mut inside = CalleeSet::default();
        members.iter().for_each(|&member| _ = inside.insert(member));
        let &Callee::Func(caller) = members.last()? else { return None };
        let place = self.funcs[caller].blocks.iter().find_map(|(block, data)| {
            let closes = |op: &Op| op.as_call().is_some_and(|call| inside.contains(call.callee));
            Some(Place::Inst(caller, block, data.insts.iter().position(|inst| closes(&inst.op))?))
        })?;
        let names = self.list_names(members);
        let message =
            format!("in version 1 a coro cannot be recursive, but this call closes a cycle of {names}");
        Some(Novelty { place, subject: "call", message })
    }

    /// The first several of `callees`, for a message.
    pub(crate) fn list_names(&self, callees: &[Callee]) -> String {
        let names: Vec<_> =
            callees.iter().take(20).map(|&callee| format!("@{}", self.name_of(callee))).collect();
        names.join(", ")
    }
}
