//! Refuses what a device cannot do.

use coro_abi::Interface;
use xir_core::cfg::CallGraph;
use xir_core::{Callee, Func, FuncKind, Module, Op, Scalar, Type};

use crate::{Error, Result};

/// A module that a device can run.
pub(crate) struct Admitted {
    pub(crate) start: Func,
    pub(crate) step: Func,
    pub(crate) graph: CallGraph,
    /// All that the entries reach, each before what it calls.
    pub(crate) order: Vec<Callee>,
}

pub(crate) fn admit(module: &Module, interface: &Interface) -> Result<Admitted> {
    let all = || interface.params().iter().map(|param| param.ty());
    let start = entry(module, interface, interface.start(), all())?;
    let step = entry(module, interface, interface.step(), all().filter(|ty| ty.element().is_some()))?;
    let graph = CallGraph::of(module);
    let reached = graph.reached_from([start, step]);
    let funcs = || reached.funcs().map(|id| &module.funcs[id]);

    if interface.has_arena() || funcs().any(|func| func.ops().any(|op| matches!(op, Op::Arena { .. }))) {
        return Err(Error::Arena);
    }
    if let Some(&callee) =
        graph.cycles().items().iter().find(|&&it| matches!(it, Callee::Func(_)) && reached.contains(it))
    {
        return Err(Error::Recursion(module.name_of(callee).into()));
    }
    if let Some(boundary) = interface.boundaries().first() {
        return Err(Error::Boundary(boundary.name().into()));
    }
    for func in funcs().filter(|func| func.kind == FuncKind::Extern) {
        if !func.results.is_empty() || func.param_types().any(|ty| ty.scalar().is_none()) {
            return Err(Error::Extern(func.name.clone()));
        }
    }
    let order = graph.components().items().iter().rev().copied().filter(|&it| reached.contains(it)).collect();
    Ok(Admitted { start, step, graph, order })
}

/// The entry `name`, if it takes a tile, a lane, `%out` and then `types`, and gives a token. That the kernels stay
/// within their memory rests on this.
fn entry(
    module: &Module,
    interface: &Interface,
    name: &str,
    types: impl Iterator<Item = Type>,
) -> Result<Func> {
    let id = module.func(name).ok_or(Error::NotSplit)?;
    let func = &module.funcs[id];
    let params: Vec<_> = func.param_types().collect();
    let [Type::Ref(tile), Type::Scalar(Scalar::I64), Type::Ref(out), ref rest @ ..] = params[..] else {
        return Err(Error::NotSplit);
    };
    let sizes = [tile, out].map(|shape| module.shapes.size(shape) as usize);
    let fits = sizes == [interface.tile_bytes(), 8 * interface.out_words()] && rest.iter().copied().eq(types);
    if fits && func.kind == FuncKind::Fn && func.results == [Scalar::I32] {
        Ok(id)
    } else {
        Err(Error::NotSplit)
    }
}
