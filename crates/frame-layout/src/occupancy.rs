//! The bits that are occupied at each position, for slots that are live over long ranges of positions.

use std::ops::Range;

use xir_analysis::RangeSet;

/// A segment tree. Node 1 stands for all positions, and node `k` for those of `2k` and `2k + 1`.
pub(crate) struct Occupancy {
    leaves: usize,
    /// What was occupied for all the positions of each node at once.
    throughout: Vec<RangeSet>,
    /// That, and what was occupied for nodes below it.
    within: Vec<RangeSet>,
}

/// Some positions, as nodes.
#[derive(Default)]
pub(crate) struct Cover {
    /// The highest nodes that have no other positions.
    nodes: Vec<usize>,
    ancestors: Vec<usize>,
}

impl Occupancy {
    pub(crate) fn new(positions: usize) -> Self {
        let leaves = positions.next_power_of_two();
        Self {
            leaves,
            throughout: vec![RangeSet::default(); leaves],
            within: vec![RangeSet::default(); 2 * leaves],
        }
    }

    /// Makes `cover` that of `runs`.
    pub(crate) fn cover(&self, runs: &RangeSet, cover: &mut Cover) {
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

    /// Sets that together have what is occupied at any position of `cover`.
    pub(crate) fn at<'a>(&'a self, cover: &'a Cover) -> impl Iterator<Item = &'a RangeSet> + Clone {
        let above = cover.ancestors.iter().map(|&node| &self.throughout[node]);
        above.chain(cover.nodes.iter().map(|&node| &self.within[node]))
    }

    pub(crate) fn add(&mut self, cover: &Cover, range: &Range<u64>) {
        cover.nodes.iter().chain(&cover.ancestors).for_each(|&node| self.within[node].add(range.clone()));
        let inner = cover.nodes.iter().filter(|&&node| node < self.leaves);
        inner.for_each(|&node| self.throughout[node].add(range.clone()));
    }

    /// What is occupied at any position.
    pub(crate) fn into_all(mut self) -> RangeSet {
        self.within.swap_remove(1)
    }
}
