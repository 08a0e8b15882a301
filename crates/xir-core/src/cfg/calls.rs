//! The call graph. A table of functions is a node of its own, so the graph is linear in the module's size.

use cranelift_entity::{EntityRef, EntitySet};

use super::{Lists, sccs};
use crate::{Callee, Func, FuncKind, FuncTable, Function, Module, Op};

crate::id! {
    /// The functions, then the tables.
    Node, "node"
}

/// Who can call whom. The accessors panic on a function or table of another module.
#[derive(Clone, Debug)]
pub struct CallGraph {
    succs: Lists<Node>,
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
    pub fn of_coros(module: &Module, edge: impl Fn(&Function, &Op) -> Option<Callee>) -> Self {
        Self::from_callers(module, |func| func.kind == FuncKind::Coro, edge)
    }

    fn from_callers(
        module: &Module,
        is_caller: impl Fn(&Function) -> bool,
        edge: impl Fn(&Function, &Op) -> Option<Callee>,
    ) -> Self {
        let mut graph = Self { succs: Lists::default(), funcs: module.funcs.len() };
        let (funcs, mut callees) = (graph.funcs, Vec::new());
        for func in module.funcs.values() {
            callees.clear();
            if is_caller(func) {
                func.ops()
                    .filter_map(|op| edge(func, op))
                    .for_each(|callee| callees.push(node(funcs, callee)));
            }
            graph.succs.push(callees.iter().copied());
        }
        for table in module.func_tables.values() {
            graph.succs.push(table.entries.iter().map(|&entry| node(funcs, entry.into())));
        }
        graph
    }

    /// Where the edges of `from` lead, once for each.
    pub fn successors(&self, from: impl Into<Callee>) -> impl Iterator<Item = Callee> + Clone {
        self.succs[node(self.funcs, from.into()).index()].iter().map(|&to| self.callee(to))
    }

    /// `roots` and all that they lead to.
    pub fn reached_from(&self, roots: impl IntoIterator<Item: Into<Callee>>) -> CalleeSet {
        let mut reached = CalleeSet::default();
        let mut work: Vec<Callee> = roots.into_iter().map(Into::into).collect();
        while let Some(next) = work.pop() {
            if reached.insert(next) {
                work.extend(self.successors(next));
            }
        }
        reached
    }

    /// `targets` and all that leads to them.
    pub fn reaching(&self, targets: impl IntoIterator<Item: Into<Callee>>) -> CalleeSet {
        let nodes = self.succs.iter().enumerate();
        let edges = nodes.flat_map(|(from, succs)| succs.iter().map(move |to| (to.index(), Node::new(from))));
        Self { succs: Lists::from_pairs(self.succs.len(), edges), funcs: self.funcs }.reached_from(targets)
    }

    /// The strongly connected components, callees before their callers.
    pub fn components(&self) -> Lists<Callee> {
        sccs(&self.succs).iter().map(|members| members.iter().map(|&member| self.callee(member))).collect()
    }

    /// The components that are cycles, callees before their callers.
    pub fn cycles(&self) -> Lists<Callee> {
        let cyclic = |members: &&[Callee]| match **members {
            [only] => self.successors(only).any(|next| next == only),
            _ => true,
        };
        self.components().iter().filter(cyclic).map(|members| members.iter().copied()).collect()
    }

    fn callee(&self, node: Node) -> Callee {
        match node.index().checked_sub(self.funcs) {
            Some(table) => FuncTable::new(table).into(),
            None => Func::new(node.index()).into(),
        }
    }
}

fn node(funcs: usize, callee: Callee) -> Node {
    match callee {
        Callee::Func(func) => Node::new(func.index()),
        Callee::Table(table) => Node::new(funcs + table.index()),
    }
}
