//! The call graph: what is reached, what can suspend, and what needs the instance.

use std::collections::VecDeque;

use wasmparser::ExternalKind;
use xir_core::cfg::{Lists, sccs};
use xir_core::entity::{EntityRef, EntitySet, SecondaryMap};

use crate::Options;
use crate::error::{Error, Result};
use crate::read::Wasm;
use crate::scan::Facts;
use crate::tables::Tables;

xir_core::id! {
    /// A function, by its index; after the functions, the dispatcher for each of [`Tables::targets`].
    pub(crate) Node, "node"
}

/// What a node stands for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Callee {
    Function(u32),
    /// A place in [`Tables::targets`].
    Dispatcher(usize),
}

/// What a call can do, at any depth.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Effects {
    pub(crate) instance: bool,
    pub(crate) grows: bool,
    pub(crate) suspends: bool,
    /// A function that uses a reference.
    references: Option<u32>,
}

impl Effects {
    pub(crate) fn join(self, other: Self) -> Self {
        Self {
            instance: self.instance | other.instance,
            grows: self.grows | other.grows,
            suspends: self.suspends | other.suspends,
            references: self.references.or(other.references),
        }
    }

    pub(crate) fn translatable(self) -> bool {
        self.references.is_none()
    }
}

#[derive(Debug)]
pub(crate) struct Graph {
    functions: usize,
    callees: Lists<Node>,
    pub(crate) effects: SecondaryMap<Node, Effects>,
    /// What the start function and the exports reach, in order.
    pub(crate) reached: Vec<Node>,
    /// Whether the size of memory can change.
    pub(crate) growable: bool,
}

impl Graph {
    pub(crate) fn new(wasm: &Wasm<'_>, facts: &[Facts], tables: &Tables, options: &Options) -> Result<Self> {
        let mut graph = Self {
            functions: wasm.functions.len(),
            callees: wasm.imported_functions.iter().map(|_| []).collect(),
            effects: SecondaryMap::new(),
            reached: Vec::new(),
            growable: false,
        };
        for facts in facts {
            let indirect = facts.indirect_calls.iter().map(|&call| wasm.functions.len() + tables.find(call));
            graph
                .callees
                .push(facts.calls.iter().map(|&callee| callee as usize).chain(indirect).map(Node::new));
        }
        for targets in &tables.targets {
            graph.callees.push(targets.functions.iter().copied().map(Node::from_u32));
        }
        for function in 0..wasm.functions.len() as u32 {
            graph.effects[Node::from_u32(function)] = own_effects(wasm, facts, options, function);
        }

        let components = sccs(&graph.callees);
        components.iter().for_each(|members| graph.propagate(members));
        let roots = graph.roots(wasm, facts, options)?;
        let reached = graph.reach(roots);
        for members in components.iter().filter(|members| reached.contains(members[0])) {
            graph.refuse_recursion(wasm, tables, members)?;
        }
        graph.reached = (0..graph.callees.len()).map(Node::new).filter(|&it| reached.contains(it)).collect();
        let grown = options.host_grows || graph.reached.iter().any(|&node| graph.effects[node].grows);
        graph.growable = grown && wasm.memory.is_some();
        Ok(graph)
    }

    pub(crate) fn dispatcher(&self, targets: usize) -> Node {
        Node::new(self.functions + targets)
    }

    pub(crate) fn callee(&self, node: Node) -> Callee {
        node.index().checked_sub(self.functions).map_or(Callee::Function(node.as_u32()), Callee::Dispatcher)
    }

    /// The components that `members` call are done already.
    fn propagate(&mut self, members: &[Node]) {
        let callees = members.iter().flat_map(|member| &self.callees[member.index()]);
        let all =
            members.iter().chain(callees).fold(Effects::default(), |all, &it| all.join(self.effects[it]));
        members.iter().for_each(|&member| self.effects[member] = all);
    }

    /// The start function and the exports that are translated. This is where references are refused.
    fn roots(&self, wasm: &Wasm<'_>, facts: &[Facts], options: &Options) -> Result<Vec<Node>> {
        let effects = |function| self.effects[Node::from_u32(function)];
        let exports = wasm.exports.iter().filter(|it| it.kind == ExternalKind::Func).map(|it| it.index);
        let needed = exports.filter(|&it| effects(it).translatable() || effects(it).instance);
        let roots: Vec<u32> = needed.chain(wasm.start).collect();
        let culprit = match options.omit_references {
            true => roots.iter().find_map(|&root| effects(root).references),
            false => (0..self.functions as u32).find_map(|function| effects(function).references),
        };
        let Some(culprit) = culprit else { return Ok(roots.into_iter().map(Node::from_u32).collect()) };
        let name = wasm.describe(culprit);
        Err(match wasm.body_of(culprit).and_then(|body| facts[body].reference) {
            Some(offset) => Error::references(format_args!("in `{name}`, at byte {offset}")),
            None => Error::references(format_args!("in the type of `{name}`")),
        })
    }

    fn reach(&self, mut pending: Vec<Node>) -> EntitySet<Node> {
        let mut reached = EntitySet::new();
        while let Some(node) = pending.pop() {
            if reached.insert(node) {
                pending.extend(&self.callees[node.index()]);
            }
        }
        reached
    }

    fn refuse_recursion(&self, wasm: &Wasm<'_>, tables: &Tables, members: &[Node]) -> Result {
        let Some(&first) = members.iter().min().filter(|&&it| self.effects[it].suspends) else {
            return Ok(());
        };
        if members.len() == 1 && !self.callees[first.index()].contains(&first) {
            return Ok(());
        }
        let describe = |node| match self.callee(node) {
            Callee::Function(function) => wasm.describe(function),
            Callee::Dispatcher(targets) => format!("call_indirect (type {})", tables.targets[targets].call.1),
        };
        Err(Error::Recursion(self.shortest_cycle(first).into_iter().map(describe).collect()))
    }

    /// The nodes from `first` back to it.
    fn shortest_cycle(&self, first: Node) -> Vec<Node> {
        let mut callers = SecondaryMap::<Node, Option<Node>>::new();
        let mut queue = VecDeque::from([first]);
        while let Some(caller) = queue.pop_front() {
            for &callee in &self.callees[caller.index()] {
                if callers[callee].is_none() {
                    callers[callee] = Some(caller);
                    queue.push_back(callee);
                }
            }
        }
        let between =
            std::iter::successors(callers[first], |&node| callers[node]).take_while(|&it| it != first);
        let mut cycle: Vec<_> = [first].into_iter().chain(between).chain([first]).collect();
        cycle.reverse();
        cycle
    }
}

fn own_effects(wasm: &Wasm<'_>, facts: &[Facts], options: &Options, function: u32) -> Effects {
    if let Some(facts) = wasm.body_of(function).map(|body| &facts[body]) {
        let (instance, references) = (facts.memory || facts.state, facts.reference.map(|_| function));
        return Effects { instance, grows: facts.grows, suspends: false, references };
    }
    let suspends = wasm.import_of(function).is_some_and(|import| options.suspend.contains(&import.path()));
    let references = wasm.signature(function).references.then_some(function);
    Effects { instance: true, grows: options.host_grows, suspends, references }
}
