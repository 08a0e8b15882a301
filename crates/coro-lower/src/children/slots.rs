//! Children in slots. A slot becomes an array of integers, which its parent's layout treats like any other.

use hashbrown::HashMap;
use xir_core::cfg::CallGraph;
use xir_core::{Callee, Func, FuncKind, Function, Module, Op, Shape, ShapeData, ShapeError, Type};

use super::Children;
use super::stubs::Stub;
use crate::program::{Program, set_of};
use crate::{Error, effects, tables};

/// The coros that `func` has slots for.
pub(crate) fn children_of(module: &Module, func: &Function) -> impl Iterator<Item = Func> {
    func.ops()
        .filter_map(move |op| if let Op::Alloca { dst } = *op { module.child_in(func, dst) } else { None })
}

/// The coros that have slots, each after those in its own slots.
pub(crate) fn in_order(module: &Module) -> Vec<Func> {
    let named = set_of(module.funcs.values().flat_map(|func| children_of(module, func)));
    if named.is_empty() {
        return Vec::new();
    }
    let nesting = CallGraph::new(module, |func, op| match *op {
        _ if func.kind != FuncKind::Coro => None,
        Op::Alloca { dst } => module.child_in(func, dst).map(Callee::Func),
        _ => Some(op.as_call()?.callee),
    });
    let funcs = |callee: &Callee| if let Callee::Func(func) = *callee { Some(func) } else { None };
    nesting.components().items().iter().filter_map(funcs).filter(|&func| named.contains(func)).collect()
}

/// Runs the pass on the children `in_slots`, which are [`in_order`].
pub(crate) fn lower(
    program: &mut Program,
    in_slots: &[Func],
    stubs: &[(Func, Stub)],
    children: &mut Children<'_>,
) -> Result<(), Error> {
    // A cycle may reach these coros too, and their dispatchers then wait in the arena.
    for (table, dispatcher) in
        tables::expand(program, &program.coros_from(in_slots.iter().copied()), |_| true)
    {
        children.buffers.share_after_index(program.module.func_tables[table].entries[0], dispatcher);
    }
    let throwers = effects::throwers(&program.module);
    for &child in in_slots {
        children.split(program, child, &throwers)?;
    }
    replace_frames(&mut program.module, &children.frames)?;
    for (id, stub) in stubs {
        match *stub {
            Stub::Start(child) => {
                let args = passed_args(program, *id);
                let mut code = program.redefine(*id);
                children.start(&mut code, child, args[0], &args[1..])?;
                code.ret([]);
            }
            Stub::StepSlot(kind, child) => {
                let mut code = program.redefine(*id);
                let params = code.params();
                children.step(
                    &mut code,
                    (child, kind),
                    params[0],
                    &params[1..],
                    &children.buffers.among(*id, &params),
                )?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// The operands of the one instruction of `stub`.
pub(super) fn passed_args(program: &Program, stub: Func) -> Vec<xir_core::Value> {
    program.module.funcs[stub].ops().next().map(crate::program::operands).unwrap_or_default()
}

/// Gives each `ref` to frames the type of their bytes.
pub(crate) fn replace_frames(module: &mut Module, frames: &HashMap<Func, Shape>) -> Result<(), ShapeError> {
    for func in module.funcs.values_mut() {
        for value in func.values.keys() {
            let Type::Ref(shape) = func.values.ty(value) else { continue };
            let Some(child) = module.shapes.frame_of(shape) else { continue };
            let bytes = match *module.shapes.data(shape) {
                ShapeData::Array(len, _) => module.shapes.array(len.into(), frames[&child])?,
                _ => frames[&child],
            };
            func.values.set_type(value, Type::Ref(bytes));
        }
    }
    Ok(())
}
