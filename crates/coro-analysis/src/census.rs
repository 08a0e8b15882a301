//! The size of each scope, for reports.

use std::collections::BinaryHeap;

use hashbrown::HashMap;
use smallvec::SmallVec;
use xir_core::Module;
use xir_core::cfg::Lists;
use xir_core::entity::EntityRef;

use crate::{Certificate, Exit, Owner};

/// The largest frontier whose remaining count is remembered.
const FRONTIER: usize = 4;

/// Counts over all scopes. What several owners reach counts for each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Census {
    /// Pairs of an owner and a node in its scope.
    pub states: u64,
    /// Those at which a branch with several arms can take only one.
    pub chosen_arms: u64,
    /// The blocks that start in each scope.
    pub scope_blocks: Vec<(Owner, u64)>,
}

/// States, chosen arms and blocks.
type Counts = [u64; 3];

fn add(a: Counts, b: Counts) -> Counts {
    std::array::from_fn(|at| a[at] + b[at])
}

impl Certificate {
    /// Counts the scopes.
    pub fn census(&self) -> Census {
        let (counts, succs, component_of) = self.condense(self.module());
        let mut census = Census::default();
        // Components are taken from the top, so what is left to count depends on the frontier alone.
        let mut rest = HashMap::<SmallVec<[u32; FRONTIER]>, Counts>::new();
        let (mut seen, mut frontier, mut passed) = (vec![None; counts.len()], BinaryHeap::new(), Vec::new());
        for &(owner, start) in self.starts() {
            let mut total = [0; 3];
            frontier.push(component_of[start.index()]);
            while let Some(&top) = frontier.peek() {
                if frontier.len() <= FRONTIER {
                    let mut key: SmallVec<_> = frontier.iter().copied().collect();
                    key.sort_unstable();
                    if let Some(&known) = rest.get(&key) {
                        total = add(total, known);
                        break;
                    }
                    passed.push((key, total));
                }
                frontier.pop();
                total = add(total, counts[top as usize]);
                frontier.extend(
                    succs[top as usize].iter().filter(|&&to| seen[to as usize].replace(owner) != Some(owner)),
                );
            }
            frontier.clear();
            rest.extend(
                passed.drain(..).map(|(key, before)| (key, std::array::from_fn(|at| total[at] - before[at]))),
            );
            census.states += total[0];
            census.chosen_arms += total[1];
            census.scope_blocks.push((owner, total[2]));
        }
        census
    }

    /// The counts and successors of each strongly connected component, and the component of each node.
    fn condense(&self, module: &Module) -> (Vec<Counts>, Lists<u32>, Vec<u32>) {
        let graph = self.graph();
        let count = |node| {
            let segment = graph.segment(node);
            let branches =
                !segment.stub && module.funcs[segment.func].blocks[segment.block].term.edges().len() > 1;
            let chosen = graph.exit(node) == Exit::Branch && branches && graph.arms(node).len() == 1;
            if segment.stub { [0; 3] } else { [1, chosen.into(), (segment.start == 0).into()] }
        };
        let (mut counts, mut succs, mut component_of) = (Vec::new(), Lists::default(), Vec::new());
        for (members, index) in graph.components().zip(0..) {
            counts.push(members.clone().map(count).fold([0; 3], add));
            let below = members.clone().flat_map(|node| graph.successors(node));
            succs.push(below.filter_map(|to| component_of.get(to.index()).copied()));
            component_of.extend(members.map(|_| index));
        }
        (counts, succs, component_of)
    }
}
