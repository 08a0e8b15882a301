//! The call graph. A table of functions is a node of its own, so the graph is linear in the module's size.

use std::ops::Range;

use cranelift_entity::{EntityRef, EntitySet, PrimaryMap};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, Reversed, Visitable, Walker};

use super::Lists;
use crate::{Callee, Func, FuncKind, FuncTable, FuncTableData, Function, Module, Op};

/// Who can call whom. The accessors panic on a function or table of another module.
#[derive(Clone, Debug)]
pub struct CallGraph {
    /// The functions, then the tables.
    graph: DiGraph<Callee, ()>,
    /// The edges of each node, which are consecutive. `petgraph` itself would list the last first.
    edges: Vec<Range<usize>>,
    funcs: usize,
}

/// A set of functions and tables.
#[derive(Clone, Debug, Default)]
pub struct CalleeSet {
    funcs: EntitySet<Func>,
    tables: EntitySet<FuncTable>,
}

impl CalleeSet {
    /// Adds `callee`, and says whether it is new.
    pub fn insert(&mut self, callee: impl Into<Callee>) -> bool {
        match callee.into() {
            Callee::Func(func) => self.funcs.insert(func),
            Callee::Table(table) => self.tables.insert(table),
        }
    }

    /// Whether it has `callee`.
    #[inline]
    pub fn contains(&self, callee: impl Into<Callee>) -> bool {
        match callee.into() {
            Callee::Func(func) => self.funcs.contains(func),
            Callee::Table(table) => self.tables.contains(table),
        }
    }

    /// Its functions, in the order of their ids.
    pub fn funcs(&self) -> impl Iterator<Item = Func> {
        self.funcs.iter()
    }

    /// Its functions, then its tables, in the order of their ids.
    pub fn iter(&self) -> impl Iterator<Item = Callee> {
        self.funcs().map(Callee::Func).chain(self.tables.iter().map(Callee::Table))
    }
}

impl CallGraph {
    /// The graph with an edge for each call, and from each table to its entries.
    pub fn of(module: &Module) -> Self {
        Self::new(module, |_, op| Some(op.as_call()?.callee))
    }

    /// The graph with an edge for each instruction for which `edge` gives a target, and from each table to its
    /// entries.
    pub fn new(module: &Module, edge: impl Fn(&Function, &Op) -> Option<Callee>) -> Self {
        Self::from_callers(module, |_| true, edge)
    }

    /// As [`Self::new`], but only coros have edges. It does not read the bodies of plain functions.
    pub(crate) fn of_coros(module: &Module, edge: impl Fn(&Function, &Op) -> Option<Callee>) -> Self {
        Self::from_callers(module, |func| func.kind == FuncKind::Coro, edge)
    }

    fn from_callers(
        module: &Module,
        is_caller: impl Fn(&Function) -> bool,
        edge: impl Fn(&Function, &Op) -> Option<Callee>,
    ) -> Self {
        let mut this = Self::unlinked(module.funcs.len(), &module.func_tables);
        for (id, func) in module.funcs.iter().filter(|(_, func)| is_caller(func)) {
            this.link(id.into(), func.ops().filter_map(|op| edge(func, op)));
        }
        this
    }

    /// The graph of so many `funcs` in which only those that `roots` reach have edges, and the set of all that
    /// they reach. `calls` is asked once for the edges of each.
    pub fn explore<I: IntoIterator<Item = Callee>>(
        (funcs, tables): (usize, &PrimaryMap<FuncTable, FuncTableData>),
        roots: impl IntoIterator<Item = Func>,
        mut calls: impl FnMut(Func) -> I,
    ) -> (Self, CalleeSet) {
        let (mut this, mut reached) = (Self::unlinked(funcs, tables), CalleeSet::default());
        let mut work: Vec<Callee> = roots.into_iter().map(Callee::Func).collect();
        while let Some(next) = work.pop() {
            if reached.insert(next) {
                if let Callee::Func(func) = next {
                    this.link(next, calls(func));
                }
                work.extend(this.successors(next));
            }
        }
        (this, reached)
    }

    /// The graph with only the edges of the tables.
    fn unlinked(funcs: usize, tables: &PrimaryMap<FuncTable, FuncTableData>) -> Self {
        let nodes = funcs + tables.len();
        let mut this = Self { graph: DiGraph::with_capacity(nodes, nodes), edges: vec![0..0; nodes], funcs };
        for callee in (0..funcs).map(|at| Func::new(at).into()).chain(tables.keys().map(Callee::Table)) {
            this.graph.add_node(callee);
        }
        for (id, table) in tables {
            this.link(id.into(), table.entries.iter().map(|&entry| entry.into()));
        }
        this
    }

    fn link(&mut self, from: Callee, targets: impl IntoIterator<Item = Callee>) {
        let (from, first) = (self.node(from), self.graph.edge_count());
        targets.into_iter().for_each(|to| {
            self.graph.add_edge(from, self.node(to), ());
        });
        self.edges[from.index()] = first..self.graph.edge_count();
    }

    fn node(&self, callee: Callee) -> NodeIndex {
        NodeIndex::new(match callee {
            Callee::Func(func) => func.index(),
            Callee::Table(table) => self.funcs + table.index(),
        })
    }

    /// Where the edges of `from` lead, once for each.
    pub fn successors(&self, from: impl Into<Callee>) -> impl Iterator<Item = Callee> + Clone {
        let edges = self.edges[self.node(from.into()).index()].clone();
        self.graph.raw_edges()[edges].iter().map(|edge| self.graph[edge.target()])
    }

    /// `roots` and all that they lead to.
    pub fn reached_from(&self, roots: impl IntoIterator<Item: Into<Callee>>) -> CalleeSet {
        self.search(roots).iter(&self.graph).map(|node| self.graph[node]).collect()
    }

    /// `targets` and all that leads to them.
    pub fn reaching(&self, targets: impl IntoIterator<Item: Into<Callee>>) -> CalleeSet {
        self.search(targets).iter(Reversed(&self.graph)).map(|node| self.graph[node]).collect()
    }

    fn search(
        &self,
        starts: impl IntoIterator<Item: Into<Callee>>,
    ) -> Dfs<NodeIndex, <DiGraph<Callee, ()> as Visitable>::Map> {
        let starts = starts.into_iter().map(|start| self.node(start.into()));
        Dfs::from_parts(starts.collect(), self.graph.visit_map())
    }

    /// The strongly connected components, callees before their callers.
    pub fn components(&self) -> Lists<Callee> {
        // Unlike `tarjan_scc`, this does not recurse.
        let components = kosaraju_scc(Reversed(&self.graph));
        components.iter().rev().map(|members| members.iter().map(|&member| self.graph[member])).collect()
    }

    /// Whether the component of `members` is a cycle.
    pub fn is_cycle(&self, members: &[Callee]) -> bool {
        members.len() > 1 || self.successors(members[0]).any(|next| next == members[0])
    }

    /// The components that are cycles, callees before their callers.
    pub fn cycles(&self) -> Lists<Callee> {
        let components = self.components();
        components
            .iter()
            .filter(|members| self.is_cycle(members))
            .map(|members| members.iter().copied())
            .collect()
    }
}

impl FromIterator<Callee> for CalleeSet {
    fn from_iter<I: IntoIterator<Item = Callee>>(callees: I) -> Self {
        let mut set = Self::default();
        for callee in callees {
            set.insert(callee);
        }
        set
    }
}
