//! The rules that follow the call graph: who may call whom, recursion, and what may be a child.
//!
//! An instruction that names a table counts as one for each entry. Each table is summarised once, so the
//! work is not sites times entries.

use cranelift_entity::{PrimaryMap, SecondaryMap};

use super::error::{Fault, Place, VerifyError, refuse};
use super::module::each_function;
use crate::cfg::{CallGraph, CalleeSet};
use crate::{Callee, Func, FuncKind, FuncTable, Function, Module, Op, Term, Value};

/// The entries of a table that decide every rule on it.
#[derive(Default)]
struct Representatives {
    /// For calls: a coro, one that yields, and one that yields something else.
    called: Vec<Func>,
    /// For `new`: an entry that cannot be a child.
    unfit: Option<Func>,
}

struct Rules<'a> {
    module: &'a Module,
    tables: PrimaryMap<FuncTable, Representatives>,
    /// What reaches a `suspend` through its calls.
    suspends: CalleeSet,
    /// What reaches a cycle through its calls and slots, and so has a frame of no fixed size.
    unbounded: CalleeSet,
    takes_ref: SecondaryMap<Func, Option<Value>>,
}

pub(super) fn check(module: &Module) -> Vec<VerifyError> {
    let calls = module.coro_calls();
    let rules = Rules::new(module, &calls);
    let mut errors = Vec::new();
    for members in calls.cycles().iter() {
        for &member in members {
            if let Callee::Func(func) = member
                && let Err(fault) = rules.recursive(func, members)
            {
                errors.push(fault.at(module, Place::Header(func)));
            }
        }
    }
    errors.extend(each_function(module, |id| rules.body(id)));
    errors
}

impl<'a> Rules<'a> {
    fn new(module: &'a Module, calls: &CallGraph) -> Self {
        let has_suspend =
            |func: &Function| func.blocks.values().any(|it| matches!(it.term, Term::Suspend(_)));
        let coros = module.funcs.iter().filter(|(_, func)| func.kind == FuncKind::Coro);
        let suspends = calls.reaching(coros.filter_map(|(id, func)| has_suspend(func).then_some(id)));
        let nesting = CallGraph::of_coros(module, |func, op| match *op {
            Op::Alloca { dst } => module.child_in(func, dst).map(Callee::Func),
            _ => Some(op.as_call()?.callee),
        });
        let unbounded = nesting.reaching(nesting.cycles().items().iter().copied());
        let ref_param =
            |func: &Function| func.params.iter().copied().find(|&it| func.values.ty(it).pointee().is_some());
        let takes_ref = module.funcs.iter().map(|(id, func)| (id, ref_param(func))).collect();
        let mut rules = Self { module, tables: PrimaryMap::new(), suspends, unbounded, takes_ref };
        rules.tables =
            module.func_tables.values().map(|table| rules.representatives(&table.entries)).collect();
        rules
    }

    fn body(&self, id: Func) -> Vec<VerifyError> {
        let (func, mut errors) = (&self.module.funcs[id], Vec::new());
        if let Err(fault) = func.params.iter().try_for_each(|&param| self.slot(func, param)) {
            errors.push(fault.at(self.module, Place::Header(id)));
        }
        for (block, data) in &func.blocks {
            for (at, inst) in data.insts.iter().enumerate() {
                if let Err(fault) = self.instruction(func, &inst.op) {
                    errors.push(fault.at(self.module, Place::Inst(id, block, at)));
                }
            }
        }
        errors
    }

    fn representatives(&self, entries: &[Func]) -> Representatives {
        let find = |wanted: &dyn Fn(&Function) -> bool| {
            entries.iter().copied().find(|&it| wanted(&self.module.funcs[it]))
        };
        let yielding = find(&|func| !func.yields.is_empty());
        let other = yielding.and_then(|first| find(&|func| !may_call(&self.module.funcs[first], func)));
        let called =
            [find(&|func| func.kind == FuncKind::Coro), yielding, other].into_iter().flatten().collect();
        Representatives { called, unfit: entries.iter().copied().find(|&entry| self.child(entry).is_err()) }
    }

    #[inline]
    fn instruction(&self, func: &Function, op: &Op) -> Result<(), Fault> {
        match op {
            Op::Alloca { dst } => self.slot(func, *dst),
            Op::New(new) => match new.callee {
                Callee::Func(child) => self.child(child),
                Callee::Table(table) => self.tables[table].unfit.map_or(Ok(()), |child| self.child(child)),
            },
            _ => match op.as_call().map(|call| call.callee) {
                Some(Callee::Func(callee)) => self.call(func, callee),
                Some(Callee::Table(table)) => {
                    self.tables[table].called.iter().try_for_each(|&it| self.call(func, it))
                }
                None => Ok(()),
            },
        }
    }

    fn call(&self, caller: &Function, callee: Func) -> Result<(), Fault> {
        let callee = &self.module.funcs[callee];
        let name = format_args!("@{}", callee.name);
        if callee.kind == FuncKind::Coro && caller.kind != FuncKind::Coro {
            refuse!(name, "fn @{} cannot call coro {name}", caller.name);
        }
        if !may_call(caller, callee) {
            refuse!(name, "@{} can call {name} only if both have the same `yields` and `takes`", caller.name);
        }
        Ok(())
    }

    fn recursive(&self, func: Func, cycle: &[Callee]) -> Result<(), Fault> {
        let Some(param) = self.takes_ref[func] else { return Ok(()) };
        let func = &self.module.funcs[func];
        let cycle = self.module.list_names(cycle);
        refuse!(func.show(param), "@{} takes a ref, so it cannot lie on the cycle of {cycle}", func.name);
    }

    fn child(&self, id: Func) -> Result<(), Fault> {
        let func = &self.module.funcs[id];
        let name = format_args!("@{}", func.name);
        if func.kind != FuncKind::Coro {
            refuse!(name, "{} {name} cannot be a child: only a coro can", func.kind);
        }
        if self.takes_ref[id].is_some() {
            refuse!(name, "{name} takes a ref, so it cannot be a child");
        }
        if self.suspends.contains(id) {
            refuse!(name, "{name} reaches a `suspend`, so it cannot be a child: a child only yields");
        }
        Ok(())
    }

    /// The rules on what `value` names, if its type holds a frame.
    fn slot(&self, func: &Function, value: Value) -> Result<(), Fault> {
        let Some(child) = self.module.child_in(func, value) else { return Ok(()) };
        self.child(child)?;
        let name = format_args!("@{}", self.module.funcs[child].name);
        if self.unbounded.contains(child) {
            refuse!(name, "frame<{name}> has no fixed size, as its calls and slots reach a cycle: use `new`");
        }
        Ok(())
    }
}

/// A callee's yields are its caller's.
fn may_call(caller: &Function, callee: &Function) -> bool {
    callee.yields.is_empty() || (&callee.yields, &callee.takes) == (&caller.yields, &caller.takes)
}
