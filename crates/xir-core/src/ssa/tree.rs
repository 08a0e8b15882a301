//! The reachable blocks, numbered in preorder of the dominator tree so that a subtree is a range.

use cranelift_entity::EntityRef;

use super::Error;
use crate::cfg::{Cfg, Dominators, Lists};
use crate::{Block, Function};

/// A block's number in the preorder.
pub(super) type Node = u32;

const UNREACHABLE: Node = Node::MAX;

struct Entry {
    block: Block,
    idom: Node,
    last: Node,
    stage: u32,
}

pub(super) struct Tree {
    entries: Vec<Entry>,
    nodes: Vec<Node>,
    cfg: Cfg,
    /// For each block, the block and arm of each edge into it, from unreachable blocks too.
    incoming: Lists<(Block, u32)>,
}

impl Tree {
    pub(super) const ROOT: Node = 0;

    pub(super) fn new(func: &Function) -> Result<Self, Error> {
        let count = func.blocks.len();
        let mut edges = Vec::with_capacity(2 * count);
        for (from, block) in &func.blocks {
            for (edge, arm) in block.term.edges().iter().zip(0..) {
                if !(1..count).contains(&edge.to.index()) {
                    return Err(Error::BadEdge(from));
                }
                edges.push((edge.to.index(), (from, arm)));
            }
        }
        let cfg = Cfg::of(func);
        let dominators = Dominators::new(&cfg);
        let (mut nodes, mut entries) = (vec![UNREACHABLE; count], Vec::with_capacity(count));
        for (&block, node) in dominators.preorder().iter().zip(0..) {
            nodes[block.index()] = node;
            let idom = dominators.idom(block).map_or(Self::ROOT, |idom| nodes[idom.index()]);
            entries.push(Entry { block, idom, last: node, stage: 0 });
        }
        for node in (1..entries.len()).rev() {
            let Entry { idom, last, .. } = entries[node];
            entries[idom as usize].last = entries[idom as usize].last.max(last);
        }
        // A stage runs on until no edge from further down the reverse postorder comes back into it.
        let (mut stage, mut end) = (0, 0);
        for (&block, rank) in cfg.rpo().iter().zip(0..) {
            stage += u32::from(rank > end);
            end = end.max(cfg.preds(block).last().and_then(|&pred| cfg.rank(pred)).unwrap_or(0));
            entries[nodes[block.index()] as usize].stage = stage;
        }
        Ok(Self { entries, nodes, cfg, incoming: Lists::from_pairs(count, edges.iter().copied()) })
    }

    pub(super) fn nodes(&self) -> std::ops::Range<Node> {
        0..self.entries.len() as Node
    }

    pub(super) fn node(&self, block: Block) -> Option<Node> {
        Some(self.nodes[block.index()]).filter(|&node| node != UNREACHABLE)
    }

    pub(super) fn block(&self, node: Node) -> Block {
        self.entries[node as usize].block
    }

    /// Its parent. The root is its own.
    pub(super) fn idom(&self, node: Node) -> Node {
        self.entries[node as usize].idom
    }

    /// The end of its subtree, inclusive.
    pub(super) fn last(&self, node: Node) -> Node {
        self.entries[node as usize].last
    }

    /// A number that never falls along an edge.
    pub(super) fn stage(&self, node: Node) -> u32 {
        self.entries[node as usize].stage
    }

    pub(super) fn successors(&self, node: Node) -> impl Iterator<Item = Node> {
        self.cfg.succs(self.block(node)).iter().map(|block| self.nodes[block.index()])
    }

    pub(super) fn incoming(&self, node: Node) -> &[(Block, u32)] {
        &self.incoming[self.block(node).index()]
    }
}
