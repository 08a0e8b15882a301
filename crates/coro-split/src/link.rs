//! Gathers the generated functions, and the plain ones that they reach, into a module.

use frame_layout::Interface;
use rayon::prelude::*;
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Access, Func, FuncKind, Function, Module, Op, Scalar, Shapes, Type};

use crate::abi::Roles;

/// A prefix for generated names that no name of `module` starts with.
pub(crate) fn prefix(module: &Module) -> String {
    let names =
        module.funcs.values().map(|func| &func.name).chain(module.tables.values().map(|table| &table.name));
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
    let mut done = 0;
    while done < funcs.len() {
        let (known, mut found) = (funcs.len(), Vec::new());
        let callees: Vec<Vec<Func>> =
            funcs[done..].par_iter_mut().map(|func| calls(func).map(|id| *id).collect()).collect();
        for callee in callees.into_iter().flatten() {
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
    (module.tables, module.sources) = (source.tables.clone(), source.sources.clone());
    (module, roles.into_iter().enumerate().map(|(at, roles)| (Func::new(at), roles)).collect())
}

fn calls(func: &mut Function) -> impl Iterator<Item = &mut Func> {
    let insts = func.blocks.values_mut().flat_map(|block| &mut block.insts);
    insts.filter_map(|inst| if let Op::Call(call) = &mut inst.op { Some(&mut call.callee) } else { None })
}
