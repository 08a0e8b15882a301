//! A graph with its predecessors and one depth-first search.

use cranelift_entity::EntityRef;

use super::Lists;
use crate::{Block, Function};

const UNSEEN: u32 = u32::MAX;

/// The part of a graph that node 0 reaches. The accessors panic on a node of another graph.
#[derive(Clone, Debug)]
pub struct Cfg<N = Block> {
    succs: Lists<N>,
    preds: Lists<N>,
    rpo: Vec<N>,
    rank: Vec<u32>,
    /// Nodes in the order found, each with its parent's place in that order.
    pub(super) preorder: Vec<(N, u32)>,
    /// For each node, the places in `preorder` of its subtree.
    pub(super) subtree: Vec<(u32, u32)>,
}

impl Cfg {
    /// The control flow of `func`, where a `suspend` leads to its `resume`.
    ///
    /// # Panics
    /// If an edge leads to a block that `func` does not have.
    pub fn of(func: &Function) -> Self {
        Self::new(func.blocks.values().map(|block| block.term.edges().iter().map(|edge| edge.to)).collect())
    }
}

impl<N: EntityRef> Cfg<N> {
    /// The graph in which node `k` leads to `succs[k]`.
    ///
    /// # Panics
    /// If a successor has no list of its own.
    pub fn new(succs: Lists<N>) -> Self {
        let count = succs.len();
        let (mut rpo, mut preorder) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let mut subtree = vec![(UNSEEN, 0); count];
        let mut stack = Vec::new();
        if count > 0 {
            subtree[0].0 = 0;
            preorder.push((N::new(0), 0));
            stack.push((N::new(0), succs[0].iter()));
        }
        while let Some((node, rest)) = stack.last_mut() {
            let node = *node;
            // The last successor is searched first, so that the first comes first in reverse postorder.
            if let Some(&next) = rest.rfind(|next| subtree[next.index()].0 == UNSEEN) {
                subtree[next.index()].0 = preorder.len() as u32;
                preorder.push((next, subtree[node.index()].0));
                stack.push((next, succs[next.index()].iter()));
            } else {
                subtree[node.index()].1 = preorder.len() as u32;
                rpo.push(node);
                stack.pop();
            }
        }
        rpo.reverse();
        let mut rank = vec![UNSEEN; count];
        rpo.iter().zip(0..).for_each(|(node, at)| rank[node.index()] = at);
        let edges = rpo.iter().flat_map(|&from| succs[from.index()].iter().map(move |to| (to.index(), from)));
        let preds = Lists::from_pairs(count, edges);
        Self { succs, preds, rpo, rank, preorder, subtree }
    }

    /// How many nodes there are, reachable or not.
    pub fn node_count(&self) -> usize {
        self.succs.len()
    }

    /// Where `node` leads, once for each edge.
    #[inline]
    pub fn succs(&self, node: N) -> &[N] {
        &self.succs[node.index()]
    }

    /// The reachable nodes that lead to `node`, once for each edge, in reverse postorder.
    #[inline]
    pub fn preds(&self, node: N) -> &[N] {
        &self.preds[node.index()]
    }

    /// The reachable nodes in reverse postorder.
    pub fn rpo(&self) -> &[N] {
        &self.rpo
    }

    /// The place of `node` in [`Self::rpo`], if it is reachable.
    #[inline]
    pub fn rank(&self, node: N) -> Option<u32> {
        Some(self.rank[node.index()]).filter(|&rank| rank != UNSEEN)
    }

    /// Whether node 0 reaches `node`.
    #[inline]
    pub fn is_reachable(&self, node: N) -> bool {
        self.rank(node).is_some()
    }
}
