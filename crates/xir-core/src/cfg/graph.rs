//! A graph with its predecessors and one depth-first search.

use cranelift_entity::EntityRef;

use super::Lists;
use super::lists::Filling;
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
        let mut succs = Lists::with_capacity(func.blocks.len(), 2 * func.blocks.len());
        for block in func.blocks.values() {
            succs.push(block.term.edges().iter().map(|edge| edge.to));
        }
        Self::new(succs)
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
        let mut entries = vec![0; count + 1];
        let mut stack = Vec::with_capacity(count.min(1 << 10));
        if count > 0 {
            subtree[0].0 = 0;
            preorder.push((N::new(0), 0));
            stack.push((N::new(0), succs[0].iter()));
        }
        while let Some(&mut (node, ref mut rest)) = stack.last_mut() {
            // The last successor is searched first, so that the first comes first in reverse postorder.
            let Some(&next) = rest.next_back() else {
                subtree[node.index()].1 = preorder.len() as u32;
                rpo.push(node);
                stack.pop();
                continue;
            };
            entries[next.index() + 1] += 1;
            if subtree[next.index()].0 == UNSEEN {
                subtree[next.index()].0 = preorder.len() as u32;
                preorder.push((next, subtree[node.index()].0));
                stack.push((next, succs[next.index()].iter()));
            }
        }
        rpo.reverse();
        let (mut rank, mut preds) = (vec![UNSEEN; count], Filling::new(entries, N::new(0)));
        for (at, &node) in rpo.iter().enumerate() {
            rank[node.index()] = at as u32;
            for to in &succs[node.index()] {
                preds.push(to.index(), node);
            }
        }
        let preds = preds.finish();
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
