//! The call graph, and what it says about each function.

use hashbrown::HashMap;
use rayon::prelude::*;
use xir_analysis::effects;
use xir_core::cfg::{self, CalleeSet};
use xir_core::entity::{EntityRef, EntitySet, PrimaryMap, SecondaryMap};
use xir_core::{Callee, Func, FuncKind, FuncTable, Function, Module, Op, Scalar, Term};

/// What calls may do, besides writing to what they are passed.
#[derive(Default)]
pub(crate) struct Effects {
    /// Those that may write to a buffer. An extern may, even to one that it is not passed.
    pub(crate) writers: CalleeSet,
    /// Those that may write to the arena.
    pub(crate) arena_users: CalleeSet,
    /// Those that may throw.
    pub(crate) throwers: CalleeSet,
    /// The result types of each of those.
    results: HashMap<Callee, Vec<Scalar>>,
}

/// What the roots reach.
pub(crate) struct CallGraph {
    graph: cfg::CallGraph,
    roots: EntitySet<Func>,
    pub(crate) root_count: usize,
    /// The functions with bodies, callees before their callers.
    pub(crate) bottom_up: Vec<Func>,
    pub(crate) recursive: EntitySet<Func>,
    /// How many call sites each function has. The host and a table count as two, since a body must stay for them.
    pub(crate) uses: SecondaryMap<Func, u32>,
    pub(crate) effects: Effects,
}

fn as_func(callee: Callee) -> Option<Func> {
    if let Callee::Func(func) = callee { Some(func) } else { None }
}

impl CallGraph {
    pub(crate) fn new(module: &Module, roots: &[Func]) -> Self {
        let graph = cfg::CallGraph::of(module);
        let reached = graph.reached_from(roots.iter().copied());
        let mut uses = SecondaryMap::with_capacity(module.funcs.len());
        roots.iter().for_each(|&root| uses[root] += 2);
        for from in reached.iter() {
            let count = if as_func(from).is_some() { 1 } else { 2 };
            graph.successors(from).filter_map(as_func).for_each(|to| uses[to] += count);
        }
        let (mut bottom_up, mut recursive) = (Vec::new(), EntitySet::new());
        for group in graph.components().iter().filter(|group| reached.contains(group[0])) {
            let funcs = group.iter().copied().filter_map(as_func);
            if group.len() > 1 || graph.successors(group[0]).any(|to| to == group[0]) {
                recursive.extend(funcs.clone());
            }
            bottom_up.extend(funcs.filter(|&func| module.funcs[func].kind != FuncKind::Extern));
        }
        let effects = Effects::find(module, &graph);
        let mut is_root = EntitySet::new();
        is_root.extend(roots.iter().copied());
        Self { graph, roots: is_root, root_count: roots.len(), bottom_up, recursive, uses, effects }
    }

    pub(crate) fn is_root(&self, func: Func) -> bool {
        self.roots.contains(func)
    }

    /// The callee of each direct call in `func`.
    pub(crate) fn callees(&self, func: Func) -> impl Iterator<Item = Func> {
        self.graph.successors(func).filter_map(as_func)
    }
}

impl Effects {
    pub(crate) fn find(module: &Module, graph: &cfg::CallGraph) -> Self {
        let those = |holds: fn(&Function) -> bool| -> Vec<Func> {
            let funcs = module.funcs.values().as_slice().par_iter().enumerate();
            funcs.filter(|(_, func)| holds(func)).map(|(at, _)| Func::new(at)).collect()
        };
        let writers =
            graph.reaching(those(|func| func.kind == FuncKind::Extern || func.ops().any(writes_buffer)));
        let arena_users = graph.reaching(those(|func| func.ops().any(|op| matches!(op, Op::Arena { .. }))));
        let throwing = those(|func| func.blocks.values().any(|block| matches!(block.term, Term::Throw(_))));
        if throwing.is_empty() {
            return Self { writers, arena_users, ..Self::default() };
        }
        let uncaught =
            |_: &Function, op: &Op| op.as_call().filter(|call| call.caught.is_none()).map(|call| call.callee);
        let throwers = cfg::CallGraph::new(module, uncaught).reaching(throwing);
        let results =
            throwers.iter().map(|callee| (callee, module.signature(callee).results.clone())).collect();
        Self { writers, arena_users, throwers, results }
    }

    /// The result types of `thrower`, which must be one.
    pub(crate) fn results(&self, thrower: Callee) -> &[Scalar] {
        &self.results[&thrower]
    }
}

fn writes_buffer(op: &Op) -> bool {
    let through_ref = matches!(op, Op::Store { .. } | Op::Assign { .. } | Op::Splat { .. });
    effects::writes(op) && !through_ref && op.as_call().is_none()
}

/// Removes the functions and tables that `roots` do not reach. Externs stay, because hosts number them.
pub(crate) fn remove_unreached(module: &mut Module, roots: &[Func]) {
    let reached = cfg::CallGraph::of(module).reached_from(roots.iter().copied());
    let mut func_ids = SecondaryMap::with_default(Func::new(0));
    let mut table_ids = SecondaryMap::with_default(FuncTable::new(0));
    let (mut funcs, mut tables) = (PrimaryMap::new(), PrimaryMap::new());
    let before = (module.funcs.len(), module.func_tables.len());
    for (id, func) in std::mem::take(&mut module.funcs) {
        if reached.contains(id) || func.kind == FuncKind::Extern {
            func_ids[id] = funcs.push(func);
        }
    }
    for (id, mut table) in std::mem::take(&mut module.func_tables) {
        if reached.contains(id) {
            table.entries.iter_mut().for_each(|entry| *entry = func_ids[*entry]);
            table_ids[id] = tables.push(table);
        }
    }
    if (funcs.len(), tables.len()) != before {
        funcs.values_mut().into_slice().par_iter_mut().for_each(|func| {
            for inst in func.blocks.values_mut().flat_map(|block| &mut block.insts) {
                match &mut inst.op {
                    Op::Call(call) => call.callee = func_ids[call.callee],
                    Op::Invoke(invoke) => match &mut invoke.callee {
                        Callee::Func(func) => *func = func_ids[*func],
                        Callee::Table(table) => *table = table_ids[*table],
                    },
                    _ => {}
                }
            }
        });
    }
    (module.funcs, module.func_tables) = (funcs, tables);
}
