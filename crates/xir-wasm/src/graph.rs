//! The call graph: what is reached, what can suspend or throw, and what needs the instance.

use wasmparser::ExternalKind;
use xir_core::cfg::{Lists, sccs};
use xir_core::entity::{EntityRef, EntitySet, SecondaryMap};

use crate::Options;
use crate::error::{Error, Result};
use crate::read::Wasm;
use crate::scan::{Facts, Indirect};
use crate::tables::Tables;
use crate::tails::Tails;

xir_core::id! {
    /// A function, by its index; after the functions, each of [`Tables::targets`].
    pub(crate) Node, "node"
}

/// What a node stands for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Callee {
    Function(u32),
    /// A place in [`Tables::targets`].
    Targets(usize),
}

/// What a call can do, at any depth.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Effects {
    pub(crate) instance: bool,
    pub(crate) grows: bool,
    pub(crate) suspends: bool,
    /// A host may throw into any suspension.
    pub(crate) throws: bool,
    /// A function that uses a reference.
    references: Option<u32>,
}

impl Effects {
    pub(crate) fn join(self, other: Self) -> Self {
        Self {
            instance: self.instance | other.instance,
            grows: self.grows | other.grows,
            suspends: self.suspends | other.suspends,
            throws: self.throws | other.throws,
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
    pub(crate) tails: Tails,
    pub(crate) effects: SecondaryMap<Node, Effects>,
    /// What the start function and the exports reach, in order.
    pub(crate) reached: Vec<Node>,
    /// Whether the size of memory can change.
    pub(crate) growable: bool,
}

impl Graph {
    pub(crate) fn new(wasm: &Wasm<'_>, facts: &[Facts], tables: &Tables, options: &Options) -> Result<Self> {
        let callees = edges(wasm, tables, facts.iter().map(|it| (&it.calls[..], &it.indirect_calls[..])));
        let tail_callees = facts.iter().map(|it| (&it.tail_calls[..], &it.indirect_tail_calls[..]));
        let mut graph = Self {
            functions: wasm.functions.len(),
            callees,
            tails: Tails::new(&edges(wasm, tables, tail_callees)),
            effects: SecondaryMap::new(),
            reached: Vec::new(),
            growable: false,
        };
        for function in 0..wasm.functions.len() as u32 {
            graph.effects[Node::from_u32(function)] = own_effects(wasm, facts, options, function);
        }
        // The entries of an XIR table have one signature, and a trampoline's arguments pass through the instance.
        let choices = tables.targets.iter().filter(|it| it.functions.len() > 1).flat_map(|it| &it.functions);
        for node in choices.copied().map(Node::from_u32).chain(graph.tails.cycles.iter().flatten().copied()) {
            graph.effects[node].instance = true;
        }

        sccs(&graph.callees).iter().for_each(|members| graph.propagate(members));
        let roots = graph.roots(wasm, facts, options)?;
        let reached = graph.reach(roots);
        graph.reached = (0..graph.callees.len()).map(Node::new).filter(|&it| reached.contains(it)).collect();
        let grown = options.host_grows || graph.reached.iter().any(|&node| graph.effects[node].grows);
        graph.growable = grown && wasm.memory.is_some();
        Ok(graph)
    }

    pub(crate) fn of_targets(&self, targets: usize) -> Node {
        Node::new(self.functions + targets)
    }

    pub(crate) fn callee(&self, node: Node) -> Callee {
        node.index().checked_sub(self.functions).map_or(Callee::Function(node.as_u32()), Callee::Targets)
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
        let roots: Vec<u32> = needed.chain(wasm.starters()).collect();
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
}

/// The successors of each node, given the direct and the indirect callees of each body.
fn edges<'a>(
    wasm: &Wasm<'_>,
    tables: &Tables,
    bodies: impl Iterator<Item = (&'a [u32], &'a [Indirect])>,
) -> Lists<Node> {
    let mut edges: Lists<Node> = wasm.imported_functions.iter().map(|_| []).collect();
    for (direct, indirect) in bodies {
        let indirect = indirect.iter().map(|&call| wasm.functions.len() + tables.find(call));
        edges.push(direct.iter().map(|&callee| callee as usize).chain(indirect).map(Node::new));
    }
    for targets in &tables.targets {
        edges.push(targets.functions.iter().copied().map(Node::from_u32));
    }
    edges
}

fn own_effects(wasm: &Wasm<'_>, facts: &[Facts], options: &Options, function: u32) -> Effects {
    if let Some(facts) = wasm.body_of(function).map(|body| &facts[body]) {
        let (instance, references) = (facts.memory || facts.state, facts.reference.map(|_| function));
        return Effects { instance, grows: facts.grows, suspends: false, throws: facts.throws, references };
    }
    let suspends = wasm.import_of(function).is_some_and(|import| options.suspend.contains(&import.path()));
    let references = wasm.signature(function).references.then_some(function);
    Effects { instance: true, grows: options.host_grows, suspends, throws: suspends, references }
}
