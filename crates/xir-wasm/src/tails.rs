//! Finds the cycles of tail calls.
//!
//! A chain of tail calls that lies on no cycle has a bounded length, so plain calls serve. The functions of a cycle
//! run under a trampoline, so that it takes no stack however often it goes round.

use xir_core::cfg::{Lists, sccs};
use xir_core::entity::{EntityRef, SecondaryMap};

use crate::graph::Node;

/// A node's place in a cycle.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Member {
    /// A position in [`Tails::cycles`].
    pub(crate) cycle: u32,
    /// A position in that cycle.
    pub(crate) place: u32,
}

#[derive(Debug, Default)]
pub(crate) struct Tails {
    /// The strongly connected components that have a cycle. Each is sorted, so its functions come first.
    pub(crate) cycles: Vec<Vec<Node>>,
    pub(crate) members: SecondaryMap<Node, Option<Member>>,
}

impl Tails {
    /// `callees` are those that each node reaches by a tail call.
    pub(crate) fn new(callees: &Lists<Node>) -> Self {
        let mut tails = Self::default();
        for nodes in sccs(callees).iter() {
            if nodes.len() > 1 || callees[nodes[0].index()].contains(&nodes[0]) {
                let (mut nodes, cycle) = (nodes.to_vec(), tails.cycles.len() as u32);
                nodes.sort_unstable();
                nodes
                    .iter()
                    .zip(0..)
                    .for_each(|(&node, place)| tails.members[node] = Some(Member { cycle, place }));
                tails.cycles.push(nodes);
            }
        }
        tails
    }

    /// The place of `node` in `cycle`, if it is on that.
    pub(crate) fn place(&self, node: Node, cycle: u32) -> Option<u32> {
        self.members[node].filter(|member| member.cycle == cycle).map(|member| member.place)
    }
}
