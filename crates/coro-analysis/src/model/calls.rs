//! The call graph of the coros that the root reaches.
//!
//! A table with a `coro` in it is a node of its own, so the graph has sites plus entries edges and not their product.
//! It is analysed as a *stub*: a function that calls any one entry and returns its results. A root that can be
//! called gets a stub in front of it too, so that the first routine's return always ends the instance.

use std::borrow::Cow;

use hashbrown::HashMap;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use smallvec::SmallVec;
use xir_core::cfg::{Cfg, Dominators};
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{
    Block, CallSite, Callee, Edge, Func, FuncKind, FuncTable, Function, Module, Op, Switch, Term,
};

use super::Coro;
use crate::Error;

/// From so many blocks on, their order is worth choosing.
const LARGE: usize = 256;

/// The root, a `coro` or a stub.
pub(super) struct Routine<'a> {
    /// For a stub, a function that it calls.
    pub(super) id: Func,
    /// A stub's is owned.
    pub(super) func: Cow<'a, Function>,
    /// The reachable blocks, in reverse postorder.
    pub(super) blocks: Vec<Block>,
}

impl Routine<'_> {
    pub(super) fn is_stub(&self) -> bool {
        matches!(self.func, Cow::Owned(_))
    }

    /// The blocks in a reverse postorder that keeps live ranges short. In a large function the shorter arm of a
    /// branch comes first, or each predicate that an early exit reads would hold its variables to the end.
    pub(super) fn short_arms_first(&self) -> Cow<'_, [Block]> {
        if self.blocks.len() < LARGE {
            return Cow::Borrowed(&self.blocks);
        }
        let cfg = Cfg::of(&self.func);
        let (dominators, mut dominated) = (Dominators::new(&cfg), SecondaryMap::with_default(1u32));
        for &block in self.blocks.iter().rev() {
            if let Some(parent) = dominators.idom(block) {
                dominated[parent] += dominated[block];
            }
        }
        let shorter_first = |block| {
            let mut succs = SmallVec::<[Block; 4]>::from_slice(cfg.succs(block));
            succs.sort_by_key(|&to| dominated[to]);
            succs
        };
        Cfg::new(self.func.blocks.keys().map(shorter_first).collect()).rpo().to_vec().into()
    }
}

pub(crate) struct CallGraph<'a> {
    pub(crate) module: &'a Module,
    /// Indexed by [`Coro`]: each before those that it calls, but for those on a cycle with it.
    pub(super) routines: Vec<Routine<'a>>,
    targets: Targets<'a>,
    coros: HashMap<Callee, Coro>,
    /// The instructions of the coros on a cycle, in a table, or called from either. `None` if there are no such coros.
    pub(crate) dynamic: Option<usize>,
}

impl<'a> CallGraph<'a> {
    pub(crate) fn new(module: &'a Module, root: Func) -> Result<Self, Error> {
        module.funcs.get(root).filter(|func| func.kind != FuncKind::Extern).ok_or(Error::Root)?;
        let targets = Targets::new(module);
        let mut graph = DiGraph::<Callee, ()>::new();
        let mut nodes = HashMap::<Callee, NodeIndex>::from_iter([(root.into(), graph.add_node(root.into()))]);
        let (mut found, mut last_caller) = (Vec::new(), SecondaryMap::<Coro, Option<NodeIndex>>::new());
        while let Some(&callee) = graph.node_weight(NodeIndex::new(found.len())) {
            let (caller, routine) = (NodeIndex::new(found.len()), routine(module, callee));
            for &block in &routine.blocks {
                let calls = routine.func.blocks[block].insts.iter().filter_map(|inst| targets.of(&inst.op));
                for (callee, call) in calls {
                    if call.caught.is_some() {
                        return Err(Error::NotLowered { func: routine.id, block });
                    }
                    let node = *nodes.entry(callee).or_insert_with(|| graph.add_node(callee));
                    if last_caller[Coro::new(node.index())].replace(caller) != Some(caller) {
                        graph.add_edge(caller, node, ());
                    }
                }
            }
            found.push(Some(routine));
        }

        let (mut routines, mut coros, mut dynamic) = (Vec::new(), HashMap::new(), None);
        if last_caller[Coro::new(0)].is_some() {
            routines.push(stub(module, &[root]));
        }
        let mut is_dynamic = vec![false; found.len()];
        for component in kosaraju_scc(&graph).iter().rev() {
            for &node in component {
                let on_cycle = component.len() > 1 || graph.neighbors(node).any(|to| to == node);
                let routine = found[node.index()].take().expect("a node is in one component");
                if on_cycle || routine.is_stub() || is_dynamic[node.index()] {
                    graph.neighbors(node).for_each(|to| is_dynamic[to.index()] = true);
                    *dynamic.get_or_insert(0) += routine.func.inst_count();
                }
                coros.insert(graph[node], Coro::new(routines.len()));
                routines.push(routine);
            }
        }
        Ok(Self { module, routines, targets, coros, dynamic })
    }

    pub(crate) fn root(&self) -> Func {
        self.routines[0].id
    }

    /// The routine that `op` calls, if it is a call that can suspend.
    pub(super) fn callee<'o>(&self, op: &'o Op) -> Option<(Coro, CallSite<'o>)> {
        self.targets.of(op).map(|(callee, call)| (self.coros[&callee], call))
    }
}

/// Tells the calls that can suspend from the others.
struct Targets<'a> {
    module: &'a Module,
    has_coro: SecondaryMap<FuncTable, bool>,
}

impl<'a> Targets<'a> {
    fn new(module: &'a Module) -> Self {
        let mut has_coro = SecondaryMap::new();
        for (id, table) in &module.func_tables {
            has_coro[id] = table.entries.iter().any(|&entry| module.funcs[entry].kind == FuncKind::Coro);
        }
        Self { module, has_coro }
    }

    fn of<'o>(&self, op: &'o Op) -> Option<(Callee, CallSite<'o>)> {
        let call = op.as_call()?;
        let suspends = match call.callee {
            Callee::Func(func) => self.module.funcs[func].kind == FuncKind::Coro,
            Callee::Table(table) => self.has_coro[table],
        };
        suspends.then_some((call.callee, call))
    }
}

fn routine(module: &Module, callee: Callee) -> Routine<'_> {
    match callee {
        Callee::Func(id) => {
            let func = &module.funcs[id];
            Routine { id, func: Cow::Borrowed(func), blocks: Cfg::of(func).rpo().to_vec() }
        }
        Callee::Table(table) => {
            let mut entries = module.func_tables[table].entries.clone();
            entries.sort_unstable();
            entries.dedup();
            stub(module, &entries)
        }
    }
}

/// A function that calls any one of `entries`. Its `switch` only lists them: lowering takes every arm.
fn stub<'a>(module: &Module, entries: &[Func]) -> Routine<'a> {
    let like = &module.funcs[entries[0]];
    let mut func = Function::new("", FuncKind::Coro, &like.param_types().collect::<Vec<_>>(), &like.results);
    let start = func.add_block();
    let mut arms = Vec::new();
    for &entry in entries {
        let results: SmallVec<_> = like.results.iter().map(|&ty| func.values.var(ty)).collect();
        let block = func.add_block();
        func.blocks[block].insts.push(Op::call(entry, func.params.clone(), results.clone()).into());
        func.blocks[block].term = Term::Ret(results);
        arms.push(Edge::from(block));
    }
    let default = arms.remove(0);
    func.blocks[start].term = Term::Switch(Switch::new(func.values.literal(0i64), default, (1..).zip(arms)));
    Routine { id: entries[0], blocks: func.blocks.keys().collect(), func: Cow::Owned(func) }
}
