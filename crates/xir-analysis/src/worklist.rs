//! The order in which dataflow problems are solved.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

/// Pending numbers, each at most once, taken in ascending sweeps. Number nodes in the direction of the flow.
#[derive(Debug)]
pub struct Worklist {
    /// Each number with the sweep that takes it.
    pending: BinaryHeap<Reverse<(u32, u32)>>,
    /// The numbers that a full list has yet to give in its first sweep.
    unswept: Range<usize>,
    queued: Vec<bool>,
    last: Option<(u32, u32)>,
}

impl Worklist {
    /// An empty list for the numbers below `count`.
    pub fn new(count: usize) -> Self {
        Self { pending: BinaryHeap::new(), unswept: 0..0, queued: vec![false; count], last: None }
    }

    /// A list with all the numbers below `count`.
    pub fn full(count: usize) -> Self {
        Self { unswept: 0..count, queued: vec![true; count], ..Self::new(0) }
    }

    /// Adds `number` unless it is pending.
    pub fn push(&mut self, number: usize) {
        if !std::mem::replace(&mut self.queued[number], true) {
            let number = number as u32;
            let sweep = self.last.map_or(0, |(sweep, last)| sweep + u32::from(number <= last));
            self.pending.push(Reverse((sweep, number)));
        }
    }

    /// How many sweeps came before that of the last number taken.
    pub fn sweep(&self) -> u32 {
        self.last.map_or(0, |(sweep, _)| sweep)
    }

    /// Takes the next number.
    pub fn pop(&mut self) -> Option<usize> {
        let next =
            self.unswept.next().map(|number| (0, number as u32)).or_else(|| Some(self.pending.pop()?.0))?;
        self.last = Some(next);
        self.queued[next.1 as usize] = false;
        Some(next.1 as usize)
    }
}
