//! The bits that are taken at each moment, for slots that are in use over long runs of moments.

use std::ops::Range;

use super::{Bits, Runs};

/// A segment tree. Node 1 stands for all moments, and node `k` for those of `2k` and `2k + 1`.
pub(super) struct Taken {
    leaves: usize,
    /// What was taken for all the moments of each node at once.
    throughout: Vec<Bits>,
    /// That, and what was taken for nodes below it.
    within: Vec<Bits>,
}

/// Some moments, as nodes.
#[derive(Default)]
pub(super) struct Cover {
    /// The highest nodes that have no other moments.
    nodes: Vec<usize>,
    ancestors: Vec<usize>,
}

impl Taken {
    pub(super) fn new(moments: usize) -> Self {
        let leaves = moments.next_power_of_two();
        Self { leaves, throughout: vec![Bits::default(); leaves], within: vec![Bits::default(); 2 * leaves] }
    }

    /// Makes `cover` that of `runs`.
    pub(super) fn cover(&self, runs: &Runs, cover: &mut Cover) {
        cover.nodes.clear();
        cover.ancestors.clear();
        self.descend(1, 0..self.leaves as u64, runs.ranges(), cover);
    }

    /// `runs` are those that meet the `span` of `node`. The tree's height bounds the recursion.
    fn descend(&self, node: usize, span: Range<u64>, runs: &[Range<u64>], cover: &mut Cover) {
        let Some(first) = runs.first() else { return };
        if first.start <= span.start && span.end <= first.end {
            return cover.nodes.push(node);
        }
        cover.ancestors.push(node);
        let middle = span.start.midpoint(span.end);
        self.descend(
            2 * node,
            span.start..middle,
            &runs[..runs.partition_point(|run| run.start < middle)],
            cover,
        );
        self.descend(
            2 * node + 1,
            middle..span.end,
            &runs[runs.partition_point(|run| run.end <= middle)..],
            cover,
        );
    }

    /// Sets that together have what is taken at any moment of `cover`.
    pub(super) fn at<'a>(&'a self, cover: &'a Cover) -> impl Iterator<Item = &'a Bits> + Clone {
        let above = cover.ancestors.iter().map(|&node| &self.throughout[node]);
        above.chain(cover.nodes.iter().map(|&node| &self.within[node]))
    }

    pub(super) fn add(&mut self, cover: &Cover, range: &Range<u64>) {
        cover.nodes.iter().chain(&cover.ancestors).for_each(|&node| self.within[node].add(range.clone()));
        let inner = cover.nodes.iter().filter(|&&node| node < self.leaves);
        inner.for_each(|&node| self.throughout[node].add(range.clone()));
    }

    /// What is taken at any moment.
    pub(super) fn into_all(mut self) -> Bits {
        self.within.swap_remove(1)
    }
}
