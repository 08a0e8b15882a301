//! The order of work on a module: batches of functions that do not wait for one another.

use rayon::prelude::*;
use xir_core::cfg;
use xir_core::{Func, FuncKind, Function, Module, Op};

use crate::Options;
use crate::calls::{CallGraph, Effects};
use crate::inline::{Plan, shorten_recursion};
use crate::invoke::strengthen_all;
use crate::pipeline::{self, Context};

/// Inlines into and optimises each function that `roots` reach.
pub(crate) fn run(module: &mut Module, roots: &[Func], options: &Options) {
    let takes_ref = |&root: &Func| module.funcs[root].param_types().any(|ty| ty.pointee().is_some());
    let refs_alias_buffers = !options.refs_apart_from_buffers && roots.iter().any(takes_ref);
    let (shapes, tables, func_tables) = (&module.shapes, &module.tables, &module.func_tables);
    if module.funcs.values().any(|func| func.ops().any(|op| matches!(op, Op::Invoke(_)))) {
        let effects = &Effects::find(module, &cfg::CallGraph::of(module));
        let cx = Context { shapes, tables, func_tables, effects, refs_alias_buffers };
        module.funcs.values_mut().into_slice().par_iter_mut().for_each(|func| strengthen_all(func, cx));
    }
    let graph = CallGraph::new(module, roots);
    let mut plan = Plan::new(module, &graph, options.inline);
    let cx = Context { shapes, tables, func_tables, effects: &graph.effects, refs_alias_buffers };
    for batch in plan.batches() {
        let take = |id| {
            let vacant = Function::new("", FuncKind::Fn, &[], &[]);
            (id, std::mem::replace(&mut module.funcs[id], vacant))
        };
        let mut jobs: Vec<(Func, Function)> = batch.into_iter().map(take).collect();
        let work = |(id, func): &mut (Func, Function)| {
            plan.inline_into(*id, func, &module.funcs);
            pipeline::run(func, cx);
            if options.inline && graph.recursive.contains(*id) && shorten_recursion(*id, func, cx, options) {
                pipeline::run(func, cx);
            }
        };
        // A deep call chain has a batch for each function, too small to be worth waking a thread for.
        match &mut jobs[..] {
            [only] => work(only),
            jobs => {
                let share = jobs.len().div_ceil(256);
                jobs.par_iter_mut().with_max_len(share).for_each(work);
            }
        }
        for (id, func) in jobs {
            plan.finished(id, &func, cx.shapes);
            module.funcs[id] = func;
        }
    }
}
