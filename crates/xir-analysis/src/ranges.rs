//! Sets of integers as sorted ranges: bytes of a slot, bits of a frame, positions in a live range.

use std::ops::Range;

/// Disjoint ranges that do not touch, ascending.
#[derive(Clone, Debug, Default)]
pub struct RangeSet(Vec<Range<u64>>);

impl RangeSet {
    /// The ranges.
    pub fn ranges(&self) -> &[Range<u64>] {
        &self.0
    }

    /// Whether it has no members.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds `new`.
    pub fn add(&mut self, new: Range<u64>) {
        let first = self.0.partition_point(|range| range.end < new.start);
        let last = self.0.partition_point(|range| range.start <= new.end);
        let join = |all: Range<u64>, range: &Range<u64>| all.start.min(range.start)..all.end.max(range.end);
        let joined = self.0[first..last].iter().fold(new, join);
        self.0.splice(first..last, [joined]);
    }

    /// Takes out `old`, if one of its ranges has all of it.
    pub fn remove(&mut self, old: Range<u64>) {
        let at = self.0.partition_point(|range| range.end < old.end);
        if let Some(range) = self.0.get(at).filter(|range| range.start <= old.start) {
            let rest = [range.start..old.start, old.end..range.end];
            self.0.splice(at..=at, rest.into_iter().filter(|rest| !rest.is_empty()));
        }
    }

    /// Whether it has all of `wanted`.
    pub fn covers(&self, wanted: Range<u64>) -> bool {
        let holder = self.0.get(self.0.partition_point(|range| range.end < wanted.end));
        holder.is_some_and(|range| range.start <= wanted.start)
    }

    /// Whether it shares a member with `other`.
    pub fn overlaps(&self, other: &Self) -> bool {
        let (few, many) = if self.0.len() < other.0.len() { (self, other) } else { (other, self) };
        few.0.iter().any(|range| many.overlap_end(range.clone()).is_some())
    }

    /// How many members it has below `limit`.
    pub fn count_below(&self, limit: u64) -> u64 {
        self.0.iter().map(|range| range.end.min(limit).saturating_sub(range.start)).sum()
    }

    /// Adds all of `other`.
    pub fn unite(&mut self, other: &Self) {
        other.0.iter().for_each(|range| self.add(range.clone()));
    }

    /// The end of the first range that overlaps `wanted`.
    pub fn overlap_end(&self, wanted: Range<u64>) -> Option<u64> {
        let next = self.0.get(self.0.partition_point(|range| range.end <= wanted.start))?;
        (next.start < wanted.end).then_some(next.end)
    }

    /// Its members among the bits of byte `at`, as a mask.
    pub fn byte(&self, at: u64) -> u8 {
        let has = |bit: &u64| self.overlap_end(at * 8 + bit..at * 8 + bit + 1).is_some();
        (0..8).filter(has).fold(0, |mask, bit| mask | 1 << bit)
    }

    /// Itself, or its hull if it has more than `most` ranges.
    #[must_use]
    pub fn coarsened(&self, most: usize) -> Self {
        if self.0.len() > most { (self.0[0].start..self.end()).into() } else { self.clone() }
    }

    /// One past its last member.
    pub fn end(&self) -> u64 {
        self.0.last().map_or(0, |range| range.end)
    }
}

impl From<Range<u64>> for RangeSet {
    fn from(range: Range<u64>) -> Self {
        std::iter::once(range).collect()
    }
}

impl FromIterator<Range<u64>> for RangeSet {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, last| {
            let joins = next.start <= last.end;
            if joins {
                last.end = last.end.max(next.end);
            }
            joins
        });
        Self(ranges)
    }
}
