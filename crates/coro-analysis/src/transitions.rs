//! The transitions of each owner, read off the graph.
//!
//! The relation can have owners times tokens members, so it is kept as a graph in which each owner reaches the ways
//! to end its step. Walking every scope would cost owners times tail, so that graph is the code boiled down, bottom-up,
//! to *digests*: code that ends the step in few ways has one digest, however long it is.

use hashbrown::{HashMap, HashSet};
use petgraph::graph::{DiGraph, NodeIndex};
use serde::Serialize;
use smallvec::SmallVec;
use xir_core::entity::{EntityRef, EntitySet};
use xir_core::{Module, Token};

use crate::{Exit, Graph, Node, Target};

/// A digest of at most so many entries is copied into those that would refer to it.
const SMALL: usize = 16;

/// Whose step it is: the token of the `resume` entered last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum Owner {
    /// No `resume` has been entered yet.
    Entry,
    /// This token's has.
    Token(Token),
}

impl Owner {
    /// `entry`, or the token's name.
    ///
    /// # Panics
    /// If `module` does not have the token.
    pub fn name(self, module: &Module) -> &str {
        if let Self::Token(token) = self { &module.tokens[token] } else { "entry" }
    }
}

/// A change of owner that can happen, by a suspension, a transfer or both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[non_exhaustive]
pub struct Transition {
    /// The owner before.
    pub from: Owner,
    /// The owner after.
    pub to: Token,
    /// `suspend to` can run.
    pub suspends: bool,
    /// An ordinary branch can enter `resume to`. Never set if `to` is the owner already.
    pub transfers: bool,
}

/// A way to end a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum End {
    Token { token: Token, suspends: bool },
    Finish,
}

/// The transition graph. An owner's transitions are the ends that its digest reaches.
#[derive(Clone, Debug)]
pub(crate) struct Relation {
    /// A node without a weight is a digest. Edges lead to earlier nodes.
    graph: DiGraph<Option<End>, ()>,
    /// The owners in order, each with its digest.
    owners: Vec<(Owner, NodeIndex)>,
    /// Whether each node reaches [`End::Finish`].
    finishes: Vec<bool>,
}

impl Relation {
    pub(crate) fn new(code: &Graph, starts: &[(Owner, Node)]) -> Self {
        let mut graph = DiGraph::new();
        let (mut ends, mut digest_of) = (HashMap::<End, NodeIndex>::new(), Vec::<NodeIndex>::new());
        let (mut parts, mut below) = (Vec::new(), Vec::new());
        for members in code.components() {
            let mut end = |end| parts.push(*ends.entry(end).or_insert_with(|| graph.add_node(Some(end))));
            for node in members.clone() {
                match code.exit(node) {
                    Exit::Suspend(token) => end(End::Token { token, suspends: true }),
                    Exit::Finish => end(End::Finish),
                    _ => {}
                }
                for arm in code.arms(node) {
                    match arm.to {
                        Target::Resume(token) => end(End::Token { token, suspends: false }),
                        Target::Node(to) => below.extend(digest_of.get(to.index())),
                    }
                }
            }
            let digest = digest(&mut graph, &mut parts, &mut below);
            digest_of.extend(members.map(|_| digest));
            parts.clear();
            below.clear();
        }
        let mut finishes = Vec::new();
        for node in graph.node_indices() {
            finishes.push(
                graph[node] == Some(End::Finish) || graph.neighbors(node).any(|to| finishes[to.index()]),
            );
        }
        let owners = starts.iter().map(|&(owner, start)| (owner, digest_of[start.index()])).collect();
        Self { graph, owners, finishes }
    }

    /// Whether the root can return while the owner at this position is the owner.
    pub(crate) fn finishes(&self, owner: usize) -> bool {
        self.finishes[self.owners[owner].1.index()]
    }

    /// The tokens that an ordinary branch can enter while another is the owner, each with one such owner.
    pub(crate) fn transfers(&self) -> Vec<(Token, Owner)> {
        // Two of the owners that reach each node tell whether any but a given one does.
        let mut owners = vec![SmallVec::<[Owner; 2]>::new(); self.graph.node_count()];
        let add = |known: &mut SmallVec<[Owner; 2]>, owner| {
            if known.len() < 2 && !known.contains(&owner) {
                known.push(owner);
            }
        };
        self.owners.iter().for_each(|&(owner, digest)| add(&mut owners[digest.index()], owner));
        let mut transfers = Vec::new();
        for node in self.graph.node_indices().rev() {
            for owner in std::mem::take(&mut owners[node.index()]) {
                self.graph.neighbors(node).for_each(|to| add(&mut owners[to.index()], owner));
                if let Some(End::Token { token, suspends: false }) = self.graph[node]
                    && owner != Owner::Token(token)
                {
                    transfers.push((token, owner));
                }
            }
        }
        transfers.sort_unstable();
        transfers.dedup_by_key(|transfer| transfer.0);
        transfers
    }

    /// The tokens whose `suspend` can run.
    pub(crate) fn suspensions(&self) -> EntitySet<Token> {
        let mut tokens = EntitySet::new();
        for end in self.graph.node_weights() {
            if let Some(End::Token { token, suspends: true }) = *end {
                tokens.insert(token);
            }
        }
        tokens
    }

    /// The sorted ends that `digest` reaches.
    fn ends(&self, digest: NodeIndex) -> Vec<End> {
        let (mut seen, mut stack, mut ends) = (HashSet::<NodeIndex>::new(), vec![digest], Vec::new());
        while let Some(node) = stack.pop() {
            ends.extend(self.graph[node]);
            stack.extend(self.graph.neighbors(node).filter(|&to| seen.insert(to)));
        }
        ends.sort_unstable();
        ends
    }

    /// The sorted transitions of the owner at this position.
    pub(crate) fn leaving(&self, owner: usize) -> Vec<Transition> {
        let (from, digest) = self.owners[owner];
        transitions(from, &self.ends(digest)).collect()
    }

    /// All transitions, sorted, unless they are more than `most`. The cost is in proportion to the lesser number.
    pub(crate) fn list(&self, most: usize) -> Option<Vec<Transition>> {
        // Many owners share a digest, so counting them first is cheap where listing them is not.
        let (mut ends, mut count) = (HashMap::new(), 0);
        for &(from, digest) in &self.owners {
            count += transitions(from, ends.entry(digest).or_insert_with(|| self.ends(digest))).count();
            if count > most {
                return None;
            }
        }
        let mut all = Vec::with_capacity(count);
        self.owners.iter().for_each(|&(from, digest)| all.extend(transitions(from, &ends[&digest])));
        Some(all)
    }

    /// Whether every owner ends its steps as in `other`. Past `effort` ends it gives up and says no.
    pub(crate) fn is_same(&self, other: &Self, mut effort: usize) -> bool {
        let mut compared = HashSet::<[NodeIndex; 2]>::new();
        let mut same = |(a, b): (&(Owner, NodeIndex), &(Owner, NodeIndex))| {
            if a.0 != b.0 || !compared.insert([a.1, b.1]) {
                return a.0 == b.0;
            }
            let ends = self.ends(a.1);
            effort = effort.saturating_sub(ends.len());
            effort > 0 && ends == other.ends(b.1)
        };
        self.owners.len() == other.owners.len() && self.owners.iter().zip(&other.owners).all(&mut same)
    }
}

/// The transitions of `from`, given the sorted `ends` of its step.
fn transitions(from: Owner, ends: &[End]) -> impl Iterator<Item = Transition> {
    let token = |end: &End| if let End::Token { token, .. } = *end { Some(token) } else { None };
    ends.chunk_by(move |a, b| token(a) == token(b)).filter_map(move |ways| {
        let to = token(&ways[0])?;
        let has = |suspends| ways.contains(&End::Token { token: to, suspends });
        let (suspends, transfers) = (has(true), has(false) && from != Owner::Token(to));
        (suspends || transfers).then_some(Transition { from, to, suspends, transfers })
    })
}

/// The digest of the ends in `parts` and of the digests `below`. It is one of those if that has them all.
fn digest(
    graph: &mut DiGraph<Option<End>, ()>,
    parts: &mut Vec<NodeIndex>,
    below: &mut Vec<NodeIndex>,
) -> NodeIndex {
    below.sort_unstable();
    below.dedup();
    if let (&[only], []) = (&below[..], &parts[..]) {
        return only;
    }
    let small =
        |digest| Some(graph.neighbors(digest).take(SMALL + 1).count()).filter(|&count| count <= SMALL);
    for &digest in below.iter() {
        if small(digest).is_some() { parts.extend(graph.neighbors(digest)) } else { parts.push(digest) }
    }
    parts.sort_unstable();
    parts.dedup();
    let has_all = |&digest: &NodeIndex| small(digest) == Some(parts.len()) || parts[..] == [digest];
    below.iter().copied().find(has_all).unwrap_or_else(|| {
        let digest = graph.add_node(None);
        graph.extend_with_edges(parts.iter().map(|&part| (digest, part)));
        digest
    })
}
