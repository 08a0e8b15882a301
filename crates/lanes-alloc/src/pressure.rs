//! How many registers are in use at each position: a segment tree that adds to a range, and gives its maximum.

use std::ops::Range;

pub(crate) struct Pressure {
    /// For each node, what was added to all of its range, and the maximum within it with that included.
    nodes: Vec<(u32, u32)>,
}

impl Pressure {
    pub(crate) fn new(positions: usize) -> Self {
        Self { nodes: vec![(0, 0); 2 * positions.next_power_of_two()] }
    }

    /// Takes one more register throughout `range`, if fewer than `most` are in use there.
    pub(crate) fn take(&mut self, range: Range<usize>, most: u32) -> bool {
        let whole = 0..self.nodes.len() / 2;
        let fits = self.add(1, whole.clone(), &range, 0) < most;
        if fits {
            self.add(1, whole, &range, 1);
        }
        fits
    }

    /// Adds `amount` to `range` below `node`, and gives the new maximum over that part of it.
    fn add(&mut self, node: usize, span: Range<usize>, range: &Range<usize>, amount: u32) -> u32 {
        let (own, highest) = self.nodes[node];
        if span.end <= range.start || range.end <= span.start {
            return 0;
        }
        if range.start <= span.start && span.end <= range.end {
            self.nodes[node] = (own + amount, highest + amount);
            return highest + amount;
        }
        let middle = span.start.midpoint(span.end);
        let left = self.add(2 * node, span.start..middle, range, amount);
        let right = self.add(2 * node + 1, middle..span.end, range, amount);
        self.nodes[node].1 = own + self.nodes[2 * node].1.max(self.nodes[2 * node + 1].1);
        own + left.max(right)
    }
}
