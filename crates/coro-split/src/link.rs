//! Gathers the generated functions, and the plain ones that they reach, into a module.

use frame_layout::Interface;
use rayon::prelude::*;
use xir_core::cfg::CalleeSet;
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Access, Callee, Func, FuncKind, FuncTableData, Function, Module, Op, Scalar, Shapes, Type};

use crate::abi::Roles;

/// A prefix for generated names that no name of `module` starts with.
pub(crate) fn prefix(module: &Module) -> String {
    let names = module
        .funcs
        .values()
        .map(|func| &func.name)
        .chain(module.tables.values().map(|table| &table.name))
        .chain(module.func_tables.values().map(|table| &table.name));
    let dots =
        |name: &String| Some(name.strip_prefix("coro")?.bytes().take_while(|&byte| byte == b'.').count());
    format!("coro.{}", ".".repeat(names.filter_map(dots).max().unwrap_or(0)))
}

/// The externs for the `boundary` Extensions.
pub(crate) fn externs(interface: &Interface) -> impl Iterator<Item = Function> {
    interface.boundaries().iter().map(|boundary| {
        let with = |has: fn(Access) -> bool| {
            boundary.bindings().iter().filter(move |bound| has(bound.0)).map(|bound| bound.1)
        };
        let params: Vec<Type> = with(Access::reads).map(Type::from).collect();
        let results: Vec<Scalar> = with(Access::writes).collect();
        Function::new(boundary.symbol(), FuncKind::Extern, &params, &results)
    })
}

/// The `generated` functions have been called by the ids that follow those of `source`. They come first in the
/// result, in their order.
pub(crate) fn link(
    source: &Module,
    shapes: Shapes,
    generated: Vec<(Function, Option<Roles>)>,
) -> (Module, SecondaryMap<Func, Option<Roles>>) {
    let (mut funcs, roles): (Vec<_>, Vec<_>) = generated.into_iter().unzip();
    let mut ids: Vec<Option<Func>> = vec![None; source.funcs.len()];
    ids.extend((0..funcs.len()).map(|at| Some(Func::new(at))));

    // Each round copies the plain functions that the last one called for the first time.
    let (mut done, mut seen) = (0, CalleeSet::default());
    while done < funcs.len() {
        let (known, mut found) = (funcs.len(), Vec::new());
        let callees =
            funcs[done..].iter().flat_map(Function::ops).filter_map(|op| Some(op.as_call()?.callee));
        let callees: Vec<Callee> = callees.filter(|&callee| seen.insert(callee)).collect();
        for callee in callees.into_iter().flat_map(|callee| source.callees(callee)) {
            ids[callee.index()].get_or_insert_with(|| {
                found.push(callee);
                Func::new(known + found.len() - 1)
            });
        }
        funcs.par_extend(found.par_iter().map(|&callee| source.funcs[callee].clone()));
        done = known;
    }
    funcs
        .par_iter_mut()
        .for_each(|func| calls(func).for_each(|callee| *callee = ids[callee.index()].unwrap_or(*callee)));

    let mut module = Module::default();
    (module.shapes, module.funcs) = (shapes, funcs.into());
    for (id, table) in &source.func_tables {
        // A table that nothing calls keeps its number, and any one function.
        let entries = if seen.contains(id) {
            table.entries.iter().filter_map(|it| ids[it.index()]).collect()
        } else {
            vec![Func::new(0)]
        };
        module.func_tables.push(FuncTableData::new(&*table.name, entries));
    }
    (module.tables, module.sources) = (source.tables.clone(), source.sources.clone());
    (module, roles.into_iter().enumerate().map(|(at, roles)| (Func::new(at), roles)).collect())
}

fn calls(func: &mut Function) -> impl Iterator<Item = &mut Func> {
    let insts = func.blocks.values_mut().flat_map(|block| &mut block.insts);
    insts.filter_map(|inst| match &mut inst.op {
        Op::Call(call) => Some(&mut call.callee),
        Op::Invoke(invoke) => {
            if let Callee::Func(callee) = &mut invoke.callee {
                Some(callee)
            } else {
                None
            }
        }
        _ => None,
    })
}
