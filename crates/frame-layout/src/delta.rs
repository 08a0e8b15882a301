//! Work on many large sets at a cost that follows their differences.
//!
//! Thousands of values can be live at each of thousands of points. So nothing looks at each value at each point: it
//! visits the points in a linear order, and looks at what is removed and added on the way.

use xir_analysis::{RangeSet, Set};

/// A key by which to sort sets, stably, so that small ones between large ones, as on the way to an error exit, do
/// not cause large differences.
pub(crate) fn size_class(set: &Set) -> Option<u32> {
    (set.len() / 64).checked_ilog2()
}

/// How a set differs from the one before it.
pub(crate) struct Delta {
    pub(crate) removed: Set,
    pub(crate) added: Set,
}

impl Delta {
    /// Each member that was removed, then each that was added, with whether it is in now.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (u32, bool)> {
        self.removed
            .iter()
            .map(|member| (member, false))
            .chain(self.added.iter().map(|member| (member, true)))
    }
}

/// The set that was visited last.
#[derive(Default)]
pub(crate) struct Cursor(Set);

impl Cursor {
    pub(crate) fn visit(&mut self, set: &Set) -> Delta {
        let last = std::mem::replace(&mut self.0, set.clone());
        Delta { removed: last.without(set), added: set.without(&last) }
    }
}

/// Filters one set after another by their differences, so that the results share memory as the sets do.
pub(crate) struct Filter<F> {
    keep: F,
    cursor: Cursor,
    kept: Set,
}

impl<F: Fn(u32) -> bool> Filter<F> {
    pub(crate) fn new(keep: F) -> Self {
        Self { keep, cursor: Cursor::default(), kept: Set::default() }
    }

    pub(crate) fn apply(&mut self, set: &Set) -> Set {
        for (member, is_in) in self.cursor.visit(set).iter().filter(|&(member, _)| (self.keep)(member)) {
            self.kept.put(member, is_in);
        }
        self.kept.clone()
    }
}

/// The live range of each of `count` items: which of `sets` have it. The sets are numbered from `first`.
pub(crate) fn live_ranges<'a>(
    count: usize,
    first: u64,
    sets: impl Iterator<Item = &'a Set>,
) -> Vec<RangeSet> {
    let (mut ranges, mut since, mut cursor) =
        (vec![RangeSet::default(); count], vec![0; count], Cursor::default());
    for (set, position) in sets.cloned().chain([Set::default()]).zip(first..) {
        let delta = cursor.visit(&set);
        delta.removed.iter().for_each(|item| ranges[item as usize].add(since[item as usize]..position));
        delta.added.iter().for_each(|item| since[item as usize] = position);
    }
    ranges
}

/// A set whose members are added and removed any number of times.
#[derive(Default)]
pub(crate) struct Multiset {
    counts: hashbrown::HashMap<u32, u32>,
    /// The members that were added more often than removed.
    pub(crate) set: Set,
}

impl Multiset {
    /// Adds `member` or removes it once, and says whether that changed [`Self::set`].
    pub(crate) fn put(&mut self, member: u32, is_in: bool) -> bool {
        let count = self.counts.entry(member).or_default();
        *count = if is_in { *count + 1 } else { *count - 1 };
        self.set.put(member, *count != 0)
    }
}
