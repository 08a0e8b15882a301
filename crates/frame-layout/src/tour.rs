//! Work on many large sets at a cost that follows their differences.
//!
//! Thousands of values can wait at each of thousands of points. So nothing looks at each value at each point:
//! it visits the points in a *tour*, and looks at what leaves and what joins on the way.

use crate::set::Set;

/// What to sort by, stably, to make a tour of sets that are in the order of the code. Small sets between large
/// ones, as on the way to an error exit, go apart.
pub(crate) fn leg(set: &Set) -> Option<u32> {
    (set.len() / 64).checked_ilog2()
}

/// How a set differs from the one before it.
pub(crate) struct Change {
    pub(crate) left: Set,
    pub(crate) joined: Set,
}

/// The set that was visited last.
#[derive(Default)]
pub(crate) struct Tour(Set);

impl Tour {
    pub(crate) fn visit(&mut self, set: &Set) -> Change {
        let last = std::mem::replace(&mut self.0, set.clone());
        Change { left: last.without(set), joined: set.without(&last) }
    }
}

/// A set whose members are added and taken out any number of times.
#[derive(Default)]
pub(crate) struct Tally {
    counts: hashbrown::HashMap<u32, u32>,
    /// The members that were added more often than taken out.
    pub(crate) set: Set,
}

impl Tally {
    /// Adds `member` or takes it out, and says whether that changed the set.
    pub(crate) fn put(&mut self, member: u32, is_in: bool) -> bool {
        let count = self.counts.entry(member).or_default();
        *count = if is_in { *count + 1 } else { *count - 1 };
        self.set.put(member, *count != 0)
    }
}

impl Change {
    /// Each member that left, then each that joined, with whether it is in now.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (u32, bool)> {
        self.left.iter().map(|member| (member, false)).chain(self.joined.iter().map(|member| (member, true)))
    }
}
