//! Gathers the generated functions, and the plain ones that they reach, into a module.
//!
//! Plain functions are most of a large program, and splitting does not change them. So they are only declared at
//! first, and their bodies are moved over from the source once nothing else needs it.

use coro_prepare::Prepared;
use rayon::prelude::*;
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Callee, Func, FuncKind, FuncTable, Function, Module, Op, Shapes, Verified};

/// The ids that the functions and tables which are reached have in the split module.
#[derive(Clone, Debug, Default)]
struct Ids {
    funcs: SecondaryMap<Func, Option<Func>>,
    tables: SecondaryMap<FuncTable, Option<FuncTable>>,
}

impl Ids {
    fn renumber_calls(&self, func: &mut Function) {
        let renumber = |func: &mut Func| *func = self.funcs[*func].unwrap_or(*func);
        for inst in func.blocks.values_mut().flat_map(|block| &mut block.insts) {
            match &mut inst.op {
                Op::Call(call) => renumber(&mut call.callee),
                Op::Invoke(invoke) => match &mut invoke.callee {
                    Callee::Func(func) => renumber(func),
                    Callee::Table(table) => *table = self.tables[*table].unwrap_or(*table),
                },
                _ => {}
            }
        }
    }
}

/// The functions of the source that a split module only declares so far.
#[derive(Clone, Debug)]
pub(crate) struct PlainFunctions {
    source: Verified,
    /// The id of each in the split module, and in the source.
    declared: Vec<(Func, Func)>,
    ids: Ids,
}

impl PlainFunctions {
    pub(crate) fn inst_count(&self) -> usize {
        self.declared.iter().map(|&(_, id)| self.source.funcs[id].inst_count()).sum()
    }

    /// Gives them their bodies in `module`. They are copied only if another clone of the source is alive.
    pub(crate) fn define_in(self, module: Verified) -> Verified {
        let Self { source, declared, ids } = self;
        if declared.is_empty() {
            return module;
        }
        let mut funcs: Vec<(Func, Function)> = match source.try_into_module() {
            Ok(mut source) => {
                let empty = || Function::new("", FuncKind::Extern, &[], &[]);
                declared
                    .iter()
                    .map(|&(new, id)| (new, std::mem::replace(&mut source.funcs[id], empty())))
                    .collect()
            }
            Err(source) => declared.par_iter().map(|&(new, id)| (new, source.funcs[id].clone())).collect(),
        };
        funcs.par_iter_mut().for_each(|(_, func)| ids.renumber_calls(func));
        module
            .with_functions(funcs)
            .expect("a plain function of a valid module calls only what is linked with it")
    }
}

/// The `generated` functions have been called by the ids that follow those of the prepared module. They come first
/// in the result, in their order. Constant tables and sources are all kept, used or not.
pub(crate) fn link(
    source: &Verified,
    prepared: &Prepared,
    shapes: Shapes,
    mut generated: Vec<Function>,
) -> (Module, PlainFunctions) {
    let (mut module, mut ids, first) = (Module::default(), Ids::default(), prepared.module().funcs.len());
    (0..generated.len()).for_each(|at| ids.funcs[Func::new(first + at)] = Some(Func::new(at)));
    let body = |id: Func| source.funcs.get(id).unwrap_or(&prepared.module().funcs[id]);

    // A breadth-first search. Each round reads the functions that the last one called for the first time.
    let (mut reached, mut callers) = (Vec::new(), Vec::from_iter(&generated));
    let mut called = Vec::from_iter(prepared.boundaries().iter().map(|it| Callee::Func(it.callee)));
    while !callers.is_empty() {
        called.par_extend(
            callers
                .par_drain(..)
                .flat_map_iter(|func| func.ops().filter_map(|op| Some(op.as_call()?.callee))),
        );
        let mut id_of = |func: Func| {
            *ids.funcs[func].get_or_insert_with(|| {
                reached.push(func);
                callers.push(body(func));
                Func::new(generated.len() + reached.len() - 1)
            })
        };
        for callee in called.drain(..) {
            match callee {
                Callee::Func(func) => {
                    id_of(func);
                }
                Callee::Table(table) if ids.tables[table].is_none() => {
                    let mut copy = source.func_tables[table].clone();
                    copy.entries.iter_mut().for_each(|entry| *entry = id_of(*entry));
                    ids.tables[table] = Some(module.func_tables.push(copy));
                }
                Callee::Table(_) => {}
            }
        }
    }

    let mut declared = Vec::new();
    for id in reached {
        let is_plain = source.funcs.get(id).is_some_and(|func| func.kind == FuncKind::Fn);
        declared.extend(is_plain.then_some((Func::new(generated.len()), id)));
        // The prepared module declares each of those.
        generated.push(if is_plain { &prepared.module().funcs[id] } else { body(id) }.clone());
    }
    generated.par_iter_mut().for_each(|func| ids.renumber_calls(func));
    (module.shapes, module.funcs) = (shapes, generated.into());
    (module.tables, module.sources) = (prepared.module().tables.clone(), source.sources.clone());
    (module, PlainFunctions { source: source.clone(), declared, ids })
}
