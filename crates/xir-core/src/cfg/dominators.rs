//! The dominator tree, by Lengauer and Tarjan's algorithm with path compression.

use cranelift_entity::EntityRef;

use super::{Cfg, Lists};
use crate::Block;

const NONE: u32 = u32::MAX;

/// The dominator tree of the reachable nodes. The accessors panic on a node of another graph.
#[derive(Clone, Debug)]
pub struct Dominators<N = Block> {
    idom: Vec<Option<N>>,
    /// For each node, the places in `preorder` of those it dominates.
    span: Vec<(u32, u32)>,
    preorder: Vec<N>,
}

impl<N: EntityRef> Dominators<N> {
    /// The dominators of `cfg`.
    pub fn new(cfg: &Cfg<N>) -> Self {
        let mut idom = vec![None; cfg.node_count()];
        for (&(node, _), parent) in cfg.preorder.iter().zip(immediate(cfg)).skip(1) {
            idom[node.index()] = Some(cfg.preorder[parent as usize].0);
        }
        let edges = cfg.rpo().iter().filter_map(|&node| Some((idom[node.index()]?.index(), node)));
        let mut size = vec![1; cfg.node_count()];
        edges.clone().rev().for_each(|(parent, node)| size[parent] += size[node.index()]);
        let children = Lists::from_pairs(cfg.node_count(), edges);

        let (mut span, mut preorder) = (vec![(NONE, 0); cfg.node_count()], cfg.rpo().to_vec());
        if let Some(root) = span.first_mut() {
            *root = (0, size[0]);
        }
        for &node in cfg.rpo() {
            let mut next = span[node.index()].0 + 1;
            for &child in &children[node.index()] {
                preorder[next as usize] = child;
                span[child.index()] = (next, next + size[child.index()]);
                next += size[child.index()];
            }
        }
        Self { idom, span, preorder }
    }

    /// The nearest other node that dominates `node`.
    #[inline]
    pub fn idom(&self, node: N) -> Option<N> {
        self.idom[node.index()]
    }

    /// Whether both are reachable and every path to `b` passes `a`. A node dominates itself.
    #[inline]
    pub fn dominates(&self, a: N, b: N) -> bool {
        let (start, end) = self.span[a.index()];
        (start..end).contains(&self.span[b.index()].0)
    }

    /// The tree in preorder: each node is followed by all that it dominates.
    pub fn preorder(&self) -> &[N] {
        &self.preorder
    }
}

/// The nodes handled so far, linked to their search parents. All numbers are places in the preorder.
struct Forest {
    ancestor: Vec<u32>,
    best: Vec<u32>,
    semi: Vec<u32>,
    path: Vec<u32>,
}

impl Forest {
    /// The node of least semidominator between `node` and the root of its tree.
    fn eval(&mut self, node: u32) -> usize {
        let mut at = node as usize;
        while self.ancestor[at] != NONE && self.ancestor[self.ancestor[at] as usize] != NONE {
            self.path.push(at as u32);
            at = self.ancestor[at] as usize;
        }
        while let Some(below) = self.path.pop() {
            let below = below as usize;
            if self.semi[self.best[at] as usize] < self.semi[self.best[below] as usize] {
                self.best[below] = self.best[at];
            }
            self.ancestor[below] = self.ancestor[at];
            at = below;
        }
        self.best[node as usize] as usize
    }
}

fn immediate<N: EntityRef>(cfg: &Cfg<N>) -> Vec<u32> {
    let count = cfg.preorder.len();
    let numbers = || (0..count as u32).collect();
    let mut forest =
        Forest { ancestor: vec![NONE; count], best: numbers(), semi: numbers(), path: Vec::new() };
    let mut idom = vec![0; count];
    // The nodes that wait on each semidominator, as linked lists.
    let (mut first, mut next) = (vec![NONE; count], vec![NONE; count]);
    for (at, &(node, parent)) in cfg.preorder.iter().enumerate().skip(1).rev() {
        for pred in cfg.preds(node) {
            let best = forest.eval(cfg.subtree[pred.index()].0);
            forest.semi[at] = forest.semi[at].min(forest.semi[best]);
        }
        next[at] = std::mem::replace(&mut first[forest.semi[at] as usize], at as u32);
        forest.ancestor[at] = parent;
        let mut waiting = std::mem::replace(&mut first[parent as usize], NONE);
        while waiting != NONE {
            let best = forest.eval(waiting);
            idom[waiting as usize] = if forest.semi[best] < parent { best as u32 } else { parent };
            waiting = next[waiting as usize];
        }
    }
    for at in 1..count {
        if idom[at] != forest.semi[at] {
            idom[at] = idom[idom[at] as usize];
        }
    }
    idom
}
