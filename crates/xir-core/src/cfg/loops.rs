//! The loop nesting forest. A loop is named by its header.

use cranelift_entity::EntityRef;

use super::{Cfg, Dominators};
use crate::Block;

/// Which loops hold each node. The accessors panic on a node of another graph.
#[derive(Clone, Debug)]
pub struct Loops<N = Block> {
    /// The innermost header of another loop around each node.
    outer: Vec<Option<N>>,
    is_header: Vec<bool>,
    depth: Vec<u32>,
}

impl<N: EntityRef> Loops<N> {
    /// The natural loops: a header dominates its whole loop, and irreducible cycles are no loops.
    ///
    /// # Panics
    /// It may, if `dominators` are those of another graph.
    pub fn new(cfg: &Cfg<N>, dominators: &Dominators<N>) -> Self {
        Self::find(cfg, |header, node| dominators.dominates(header, node))
    }

    /// Loops for estimates: irreducible cycles count too, so a loop may be entered past its header.
    pub fn with_irreducible(cfg: &Cfg<N>) -> Self {
        Self::find(cfg, |header, node| {
            let (start, end) = cfg.subtree[header.index()];
            (start..end).contains(&cfg.subtree[node.index()].0)
        })
    }

    /// Collapses loops into their headers, innermost first.
    fn find(cfg: &Cfg<N>, under: impl Fn(N, N) -> bool) -> Self {
        let count = cfg.node_count();
        let mut loops =
            Self { outer: vec![None; count], is_header: vec![false; count], depth: vec![0; count] };
        let mut merged: Vec<N> = (0..count).map(N::new).collect();
        let mut work = Vec::new();
        for &(header, _) in cfg.preorder.iter().rev() {
            let inside = |node| cfg.preds(node).iter().copied().filter(|&pred| under(header, pred));
            work.extend(inside(header));
            loops.is_header[header.index()] = !work.is_empty();
            while let Some(mut node) = work.pop() {
                while merged[node.index()] != node {
                    merged[node.index()] = merged[merged[node.index()].index()];
                    node = merged[node.index()];
                }
                if node != header {
                    merged[node.index()] = header;
                    loops.outer[node.index()] = Some(header);
                    work.extend(inside(node));
                }
            }
        }
        for &(node, _) in &cfg.preorder {
            let around = loops.outer[node.index()].map_or(0, |header| loops.depth[header.index()]);
            loops.depth[node.index()] = around + u32::from(loops.is_header(node));
        }
        loops
    }

    /// Whether `node` heads a loop.
    #[inline]
    pub fn is_header(&self, node: N) -> bool {
        self.is_header[node.index()]
    }

    /// The header of the innermost loop that holds `node`, which may be `node` itself.
    #[inline]
    pub fn innermost(&self, node: N) -> Option<N> {
        if self.is_header(node) { Some(node) } else { self.parent(node) }
    }

    /// The header of the innermost loop that holds `node` and is not headed by it.
    #[inline]
    pub fn parent(&self, node: N) -> Option<N> {
        self.outer[node.index()]
    }

    /// How many loops hold `node`.
    #[inline]
    pub fn depth(&self, node: N) -> u32 {
        self.depth[node.index()]
    }
}
