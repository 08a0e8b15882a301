//! Gathers the generated functions, and the plain ones that they reach, into a module.

use coro_prepare::Prepared;
use rayon::prelude::*;
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Callee, Func, FuncTable, Function, Module, Op, Shapes};

use crate::abi::Roles;

/// The `generated` functions have been called by the ids that follow those of the prepared module. They come first
/// in the result, in their order. Constant tables and sources are all kept, used or not.
pub(crate) fn link(
    source: &Module,
    prepared: &Prepared,
    shapes: Shapes,
    generated: Vec<(Function, Roles)>,
) -> (Module, SecondaryMap<Func, Option<Roles>>) {
    let (mut module, (mut funcs, roles)) =
        (Module::default(), generated.into_iter().unzip::<_, _, Vec<_>, Vec<_>>());
    let mut ids: Vec<Option<Func>> = vec![None; prepared.module().funcs.len()];
    ids.extend((0..funcs.len()).map(|at| Some(Func::new(at))));
    let mut table_ids = SecondaryMap::<FuncTable, Option<FuncTable>>::new();

    // Each round copies the functions and tables that the last one called for the first time.
    let (mut done, mut called) =
        (0, Vec::from_iter(prepared.boundaries().iter().map(|it| Callee::Func(it.callee))));
    while done < funcs.len() {
        called.par_extend(
            funcs[done..]
                .par_iter()
                .flat_map_iter(|func| func.ops().filter_map(|op| Some(op.as_call()?.callee))),
        );
        done = funcs.len();
        let mut found = Vec::new();
        let mut id_of = |func: Func| {
            *ids[func.index()].get_or_insert_with(|| {
                found.push(func);
                Func::new(done + found.len() - 1)
            })
        };
        for callee in called.drain(..) {
            match callee {
                Callee::Func(func) => {
                    id_of(func);
                }
                Callee::Table(table) if table_ids[table].is_none() => {
                    let mut copy = source.func_tables[table].clone();
                    copy.entries.iter_mut().for_each(|entry| *entry = id_of(*entry));
                    table_ids[table] = Some(module.func_tables.push(copy));
                }
                Callee::Table(_) => {}
            }
        }
        funcs.par_extend(
            found.par_iter().map(|&id| source.funcs.get(id).unwrap_or(&prepared.module().funcs[id]).clone()),
        );
    }
    let renumber = |func: &mut Func| *func = ids[func.index()].unwrap_or(*func);
    funcs.par_iter_mut().for_each(|func| {
        for inst in func.blocks.values_mut().flat_map(|block| &mut block.insts) {
            match &mut inst.op {
                Op::Call(call) => renumber(&mut call.callee),
                Op::Invoke(invoke) => match &mut invoke.callee {
                    Callee::Func(func) => renumber(func),
                    Callee::Table(table) => *table = table_ids[*table].unwrap_or(*table),
                },
                _ => {}
            }
        }
    });

    (module.shapes, module.funcs) = (shapes, funcs.into());
    (module.tables, module.sources) = (prepared.module().tables.clone(), source.sources.clone());
    (module, roles.into_iter().enumerate().map(|(at, roles)| (Func::new(at), Some(roles))).collect())
}
