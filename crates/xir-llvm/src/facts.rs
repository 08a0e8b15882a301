//! What the calling convention depends on: which functions can fail, and which recurse.

use xir_core::cfg::{CallGraph, CalleeSet, Lists};
use xir_core::entity::EntityRef;
use xir_core::{Callee, Func, FuncKind, Module, Op, Term};

pub(crate) struct Facts {
    throwing: CalleeSet,
    recursive: CalleeSet,
    pub(crate) uses_arena: bool,
    /// Whether a trap returns as a failure, as it does in a kernel.
    pub(crate) traps_return: bool,
}

impl Facts {
    pub(crate) fn new(module: &Module, traps_return: bool) -> Self {
        let mut recursive = CalleeSet::default();
        CallGraph::of(module).cycles().items().iter().for_each(|&callee| _ = recursive.insert(callee));
        let uses_arena =
            module.funcs.values().any(|func| func.ops().any(|op| matches!(op, Op::Arena { .. })));
        Self { throwing: throwing(module), recursive, uses_arena, traps_return }
    }

    /// Whether `callee`, unless it is an extern, returns a status and a payload after its results.
    pub(crate) fn can_fail(&self, callee: impl Into<Callee>) -> bool {
        self.traps_return || self.throwing.contains(callee)
    }

    pub(crate) fn is_recursive(&self, func: Func) -> bool {
        self.recursive.contains(func)
    }

    pub(crate) fn first_recursive(&self) -> Option<Func> {
        self.recursive.funcs().next()
    }

    /// Whether functions take a pointer to the arena and the stack's limit.
    pub(crate) fn needs_environment(&self) -> bool {
        self.uses_arena || self.first_recursive().is_some()
    }
}

/// What can throw. The entries of a table have one convention, so all of them count if one does.
fn throwing(module: &Module) -> CalleeSet {
    let node = |callee| match callee {
        Callee::Func(func) => func.index(),
        Callee::Table(table) => module.funcs.len() + table.index(),
    };
    let mut spreads = Vec::<(usize, Callee)>::new();
    for (id, func) in module.funcs.iter() {
        let uncaught = func.ops().filter_map(Op::as_call).filter(|call| call.caught.is_none());
        spreads.extend(uncaught.map(|call| (node(call.callee), id.into())));
    }
    for (id, table) in module.func_tables.iter() {
        for &entry in table.entries.iter().filter(|&&entry| module.funcs[entry].kind != FuncKind::Extern) {
            spreads.extend([(node(id.into()), entry.into()), (entry.index(), id.into())]);
        }
    }
    let spreads = Lists::from_pairs(module.funcs.len() + module.func_tables.len(), spreads.into_iter());
    let throws =
        |id: &Func| module.funcs[*id].blocks.values().any(|block| matches!(block.term, Term::Throw(_)));
    let (mut throwing, mut work) =
        (CalleeSet::default(), module.funcs.keys().filter(throws).map(Callee::from).collect::<Vec<_>>());
    while let Some(callee) = work.pop() {
        if throwing.insert(callee) {
            work.extend(&spreads[node(callee)]);
        }
    }
    throwing
}
