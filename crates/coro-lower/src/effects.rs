//! Which functions can throw.

use xir_core::cfg::{CallGraph, CalleeSet};
use xir_core::{Callee, Func, Function, Module, Op, StepKind, Term};

/// What a throw can leave, if none is thrown into the instance that it runs in.
pub(crate) fn throwers(module: &Module) -> CalleeSet {
    let graph = CallGraph::new(module, |func, op| match op {
        _ if op.caught().is_some() => None,
        Op::Step(step) => module.child_in(func, step.child).map(Callee::Func),
        _ => Some(op.as_call()?.callee),
    });
    let with = |has: &dyn Fn(&Function) -> bool| -> Vec<Func> {
        module.funcs.iter().filter_map(|(id, func)| has(func).then_some(id)).collect()
    };
    let mut seeds = with(&|func| has_throw(func) || func.ops().any(is_raise));
    let throwers = graph.reaching(seeds.iter().copied());
    // A handle may be of any child that is made by `new`.
    let mut made = module.funcs.values().flat_map(Function::ops);
    if !made.any(|op| matches!(op, Op::New(new) if throwers.contains(new.callee))) {
        return throwers;
    }
    let steps_handle =
        |func: &Function, op: &Op| matches!(op, Op::Step(step) if func.values.scalar(step.child).is_some());
    seeds.extend(with(&|func| func.ops().any(|op| steps_handle(func, op))));
    graph.reaching(seeds)
}

pub(crate) fn has_throw(func: &Function) -> bool {
    func.blocks.values().any(|block| matches!(block.term, Term::Throw(_)))
}

pub(crate) fn is_raise(op: &Op) -> bool {
    matches!(op, Op::Step(step) if step.kind == StepKind::Raise)
}
