//! Dominance frontiers, answered on demand. Stored whole, they are quadratic on ladders and nested loops.
//!
//! An edge `s -> t` puts `t` in the frontier of each ancestor of `s` below `idom(t)`. With the edges sorted by
//! the preorder number of `s`, those that leave a subtree are a range. Each edge has a *key*: the source of
//! the previous edge into `t`, or `idom(t)` for the first. Within the range of block `x`, exactly one edge for
//! each block of the frontier has a key below `x`, and a tree of minima finds those.

use super::tree::{Node, Tree};

#[derive(Clone, Copy)]
struct Summary {
    min_key: Node,
    /// The greatest `idom(t)`, to skip the edges that leave the scope of a query.
    max_idom: Node,
}

impl Summary {
    const EMPTY: Self = Self { min_key: Node::MAX, max_idom: 0 };

    fn join(self, other: Self) -> Self {
        Self { min_key: self.min_key.min(other.min_key), max_idom: self.max_idom.max(other.max_idom) }
    }
}

pub(super) struct Frontiers<'a> {
    tree: &'a Tree,
    /// For each node, its first edge.
    starts: Vec<u32>,
    targets: Vec<Node>,
    /// A binary tree in an array, with the edges as its leaves.
    summaries: Vec<Summary>,
    taken: Vec<(usize, Summary)>,
    stack: Vec<usize>,
}

impl<'a> Frontiers<'a> {
    pub(super) fn new(tree: &'a Tree) -> Self {
        let mut previous: Vec<Node> = tree.nodes().map(|node| tree.idom(node)).collect();
        let count = previous.len();
        let (mut starts, mut targets, mut leaves) =
            (Vec::with_capacity(count + 1), Vec::with_capacity(count), Vec::with_capacity(count));
        starts.push(0);
        for source in tree.nodes() {
            for target in tree.successors(source) {
                let min_key = std::mem::replace(&mut previous[target as usize], source);
                if min_key != source {
                    targets.push(target);
                    leaves.push(Summary { min_key, max_idom: tree.idom(target) });
                }
            }
            starts.push(targets.len() as u32);
        }
        let mut summaries = Vec::with_capacity(2 * leaves.len());
        summaries.resize(leaves.len(), Summary::EMPTY);
        summaries.append(&mut leaves);
        for at in (1..targets.len()).rev() {
            summaries[at] = summaries[2 * at].join(summaries[2 * at + 1]);
        }
        Self { tree, starts, targets, summaries, taken: Vec::new(), stack: Vec::new() }
    }

    /// Visits the part of `node`'s frontier that its ancestor `scope` strictly dominates. An edge is
    /// reported once until [`Self::restore`], which keeps the iterated frontier linear.
    pub(super) fn take(&mut self, node: Node, scope: Node, mut visit: impl FnMut(Node)) {
        let leaves = self.targets.len();
        let mut low = leaves + self.starts[node as usize] as usize;
        let mut high = leaves + self.starts[self.tree.last(node) as usize + 1] as usize;
        while low < high {
            if low % 2 == 1 {
                self.stack.push(low);
            }
            if high % 2 == 1 {
                self.stack.push(high - 1);
            }
            (low, high) = (low.div_ceil(2), high / 2);
        }
        while let Some(at) = self.stack.pop() {
            let summary = self.summaries[at];
            if summary.min_key >= node || summary.max_idom < scope {
                continue;
            }
            if at < leaves {
                self.stack.extend([2 * at, 2 * at + 1]);
            } else {
                self.taken.push((at, summary));
                self.set(at, Summary::EMPTY);
                visit(self.targets[at - leaves]);
            }
        }
    }

    /// Puts back every edge that was taken.
    pub(super) fn restore(&mut self) {
        while let Some((at, summary)) = self.taken.pop() {
            self.set(at, summary);
        }
    }

    fn set(&mut self, mut at: usize, summary: Summary) {
        self.summaries[at] = summary;
        while at > 1 {
            at /= 2;
            let (old, new) = (self.summaries[at], self.summaries[2 * at].join(self.summaries[2 * at + 1]));
            if (old.min_key, old.max_idom) == (new.min_key, new.max_idom) {
                break;
            }
            self.summaries[at] = new;
        }
    }
}
