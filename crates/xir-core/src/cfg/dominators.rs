//! The dominator tree, by Lengauer and Tarjan's algorithm with path compression.

use cranelift_entity::EntityRef;

use super::Cfg;
use crate::Block;

const NONE: u32 = u32::MAX;

/// The dominator tree of the reachable nodes. The accessors panic on a node of another graph.
#[derive(Clone, Debug)]
pub struct Dominators<N = Block> {
    nodes: Vec<TreeNode>,
    preorder: Vec<N>,
}

#[derive(Clone, Copy, Debug)]
struct TreeNode {
    /// The index of its immediate dominator, or [`NONE`].
    idom: u32,
    /// Its place in the tree's preorder, or [`NONE`], and the size of its subtree.
    start: u32,
    size: u32,
}

impl<N: EntityRef> Dominators<N> {
    /// The dominators of `cfg`.
    pub fn new(cfg: &Cfg<N>) -> Self {
        let mut nodes = vec![TreeNode { idom: NONE, start: NONE, size: 0 }; cfg.node_count()];
        let mut preorder = cfg.rpo().to_vec();
        let Some((_, below_root)) = cfg.rpo().split_first() else { return Self { nodes, preorder } };
        for (&(node, _), vertex) in cfg.preorder.iter().zip(immediate(cfg)).skip(1) {
            nodes[node.index()].idom = cfg.preorder[vertex.idom as usize].0.index() as u32;
        }
        // Children are met from the last to the first, so `start` gets the distance from the end of the parent's range.
        for &node in below_root.iter().rev() {
            nodes[node.index()].size += 1;
            let TreeNode { idom, size, .. } = nodes[node.index()];
            nodes[idom as usize].size += size;
            nodes[node.index()].start = nodes[idom as usize].size;
        }
        (nodes[0].start, nodes[0].size) = (0, nodes[0].size + 1);
        for &node in below_root {
            let parent = nodes[nodes[node.index()].idom as usize];
            let start = &mut nodes[node.index()].start;
            *start = parent.start + parent.size - *start;
            preorder[*start as usize] = node;
        }
        Self { nodes, preorder }
    }

    /// The nearest other node that dominates `node`.
    #[inline]
    pub fn idom(&self, node: N) -> Option<N> {
        let idom = self.nodes[node.index()].idom;
        (idom != NONE).then(|| N::new(idom as usize))
    }

    /// Whether both are reachable and every path to `b` passes `a`. A node dominates itself.
    #[inline]
    pub fn dominates(&self, a: N, b: N) -> bool {
        let TreeNode { start, size, .. } = self.nodes[a.index()];
        self.nodes[b.index()].start.wrapping_sub(start) < size
    }

    /// The tree in preorder: each node is followed by all that it dominates.
    pub fn preorder(&self) -> &[N] {
        &self.preorder
    }
}

/// The algorithm's state for one node. All numbers are places in the preorder of the search.
#[derive(Clone, Copy)]
struct Vertex {
    semi: u32,
    idom: u32,
    /// Its link in the forest of the nodes handled so far, and the node of least semidominator which that skips.
    ancestor: u32,
    best: u32,
    /// The nodes whose semidominator it is, as a linked list.
    bucket: u32,
    next_in_bucket: u32,
}

/// The node of least semidominator between `node` and the root of its tree. `path` is scratch space.
#[inline]
fn eval(vertices: &mut [Vertex], node: u32, path: &mut Vec<u32>) -> u32 {
    let mut at = node;
    while vertices.get(vertices[at as usize].ancestor as usize).is_some_and(|above| above.ancestor != NONE) {
        path.push(at);
        at = vertices[at as usize].ancestor;
    }
    while let Some(below) = path.pop() {
        let (Vertex { ancestor, best, .. }, own) = (vertices[at as usize], vertices[below as usize].best);
        if vertices[best as usize].semi < vertices[own as usize].semi {
            vertices[below as usize].best = best;
        }
        vertices[below as usize].ancestor = ancestor;
        at = below;
    }
    vertices[node as usize].best
}

/// The vertices, with their immediate dominators.
fn immediate<N: EntityRef>(cfg: &Cfg<N>) -> Vec<Vertex> {
    let vertex = |(&(_, parent), at): (&(N, u32), u32)| Vertex {
        semi: at,
        idom: parent,
        ancestor: NONE,
        best: at,
        bucket: NONE,
        next_in_bucket: NONE,
    };
    let mut vertices: Vec<Vertex> =
        cfg.preorder.iter().zip(0..cfg.preorder.len() as u32).map(vertex).collect();
    let mut path = Vec::new();
    for (at, &(node, parent)) in cfg.preorder.iter().enumerate().skip(1).rev() {
        let mut semi = parent;
        for pred in cfg.preds(node) {
            let pred = cfg.subtree[pred.index()].0;
            let best = if pred as usize <= at { pred } else { eval(&mut vertices, pred, &mut path) };
            semi = semi.min(vertices[best as usize].semi);
        }
        (vertices[at].semi, vertices[at].ancestor) = (semi, parent);
        // A parent that is the semidominator is the immediate dominator too.
        if semi != parent {
            vertices[at].next_in_bucket = std::mem::replace(&mut vertices[semi as usize].bucket, at as u32);
        }
        let mut waiting = std::mem::replace(&mut vertices[parent as usize].bucket, NONE);
        while waiting != NONE {
            let best = eval(&mut vertices, waiting, &mut path);
            vertices[waiting as usize].idom =
                if vertices[best as usize].semi < parent { best } else { parent };
            waiting = vertices[waiting as usize].next_in_bucket;
        }
    }
    for at in 1..vertices.len() {
        let Vertex { idom, semi, .. } = vertices[at];
        if idom != semi {
            vertices[at].idom = vertices[idom as usize].idom;
        }
    }
    vertices
}
