//! Persistent sets of numbers. A copy is free and an operation on two costs only as much as they differ, so many
//! values that are live across many blocks stay cheap. Most values live briefly, so the last few members to be added
//! are listed beside the tree, where they come and go without an allocation.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

const FANOUT_BITS: u32 = 3;
const WORD_BITS: u32 = 6;

/// So many fit in a `SmallVec` without making it larger.
const RECENT: usize = 4;

/// A radix tree over the words of a bit vector. An empty subtree is `Word(0)` at any height.
#[derive(Clone, Debug)]
enum Tree {
    Word(u64),
    Branch(Arc<[Tree; 1 << FANOUT_BITS]>),
}

const EMPTY: Tree = Tree::Word(0);

/// Sets that are combined must be made for the same bound.
#[derive(Debug)]
pub(crate) struct Set {
    /// At most [`RECENT`] members, none of which is in the tree.
    recent: SmallVec<[u32; RECENT]>,
    tree: Tree,
    /// The tree covers the numbers of this many bits, which bounds each recursion.
    bits: u32,
}

/// `SmallVec` copies a slice much faster than it clones itself.
impl Clone for Set {
    fn clone(&self) -> Self {
        Self { recent: SmallVec::from_slice(&self.recent), tree: self.tree.clone(), bits: self.bits }
    }
}

impl Tree {
    #[inline]
    fn contains(&self, mut bits: u32, number: u32) -> bool {
        let mut tree = self;
        loop {
            match tree {
                Self::Word(word) => return word >> (number % 64) & 1 == 1,
                Self::Branch(children) => {
                    bits -= FANOUT_BITS;
                    tree = &children[(number >> bits) as usize % children.len()];
                }
            }
        }
    }

    fn is_empty(&self) -> bool {
        matches!(self, Self::Word(0))
    }

    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Word(a), Self::Word(b)) => a == b,
            (Self::Branch(a), Self::Branch(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }

    fn toggle(&mut self, bits: u32, number: u32) {
        if bits > WORD_BITS && self.is_empty() {
            *self = Self::Branch(Arc::new([EMPTY; _]));
        }
        match self {
            Self::Word(word) => *word ^= 1 << (number % 64),
            Self::Branch(children) => {
                let (children, bits) = (Arc::make_mut(children), bits - FANOUT_BITS);
                children[(number >> bits) as usize % children.len()].toggle(bits, number);
                if children.iter().all(Self::is_empty) {
                    *self = EMPTY;
                }
            }
        }
    }

    /// The union or the intersection. It is `self` itself if that has the same members.
    fn combine<const UNION: bool>(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Word(a), Self::Word(b)) => Self::Word(if UNION { a | b } else { a & b }),
            (Self::Branch(a), Self::Branch(b)) if !Arc::ptr_eq(a, b) => {
                let children = std::array::from_fn(|at| a[at].combine::<UNION>(&b[at]));
                let equals =
                    |old: &[Self; _]| old.iter().zip(&children).all(|(old, new): (_, &Self)| old.is(new));
                match () {
                    () if equals(a) => self.clone(),
                    () if equals(b) => other.clone(),
                    () if children.iter().all(Self::is_empty) => EMPTY,
                    () => Self::Branch(Arc::new(children)),
                }
            }
            _ => (if self.is_empty() == UNION { other } else { self }).clone(),
        }
    }

    fn find(
        &self,
        first: u64,
        bits: u32,
        range: &Range<u64>,
        wanted: &mut impl FnMut(u32) -> bool,
    ) -> Option<u32> {
        if first >= range.end || first + (1 << bits) <= range.start {
            return None;
        }
        match self {
            Self::Word(word) => {
                let rests = std::iter::successors(Some(*word), |word| Some(word & word.wrapping_sub(1)));
                let members =
                    rests.take_while(|&rest| rest != 0).map(|rest| first + u64::from(rest.trailing_zeros()));
                members
                    .filter(|number| range.contains(number))
                    .map(|number| number as u32)
                    .find(|&it| wanted(it))
            }
            Self::Branch(children) => children.iter().zip(0..).find_map(|(child, at)| {
                child.find(first + (at << (bits - FANOUT_BITS)), bits - FANOUT_BITS, range, wanted)
            }),
        }
    }
}

impl Set {
    /// The empty set of numbers below `bound`.
    pub(crate) fn new(bound: u32) -> Self {
        let above_words = (u32::BITS - bound.leading_zeros()).saturating_sub(WORD_BITS);
        let bits = WORD_BITS + above_words.next_multiple_of(FANOUT_BITS);
        Self { recent: SmallVec::new(), tree: EMPTY, bits }
    }

    #[inline]
    pub(crate) fn contains(&self, number: u32) -> bool {
        self.recent.contains(&number) || self.tree.contains(self.bits, number)
    }

    pub(crate) fn insert(&mut self, number: u32) {
        if self.contains(number) {
            return;
        }
        if self.recent.len() == RECENT {
            self.recent.drain(..).for_each(|older| self.tree.toggle(self.bits, older));
        }
        self.recent.push(number);
    }

    /// Says whether it was a member.
    #[inline]
    pub(crate) fn remove(&mut self, number: u32) -> bool {
        if let Some(at) = self.recent.iter().position(|&it| it == number) {
            self.recent.swap_remove(at);
            return true;
        }
        let was = self.tree.contains(self.bits, number);
        if was {
            self.tree.toggle(self.bits, number);
        }
        was
    }

    pub(crate) fn discard(&mut self, number: u32) {
        self.remove(number);
    }

    /// Says whether that added anything, or moved a member into the tree. Either can happen only once for each.
    pub(crate) fn unite(&mut self, other: &Self) -> bool {
        let mut changed = false;
        if !(other.tree.is_empty() || other.tree.is(&self.tree)) {
            let union = self.tree.combine::<true>(&other.tree);
            changed = !std::mem::replace(&mut self.tree, union).is(&self.tree);
            self.recent.retain(|member| !other.tree.contains(other.bits, *member));
        }
        for &member in &other.recent {
            changed |= !self.contains(member);
            self.insert(member);
        }
        changed
    }

    pub(crate) fn intersect(&mut self, other: &Self) {
        let tree = self.tree.combine::<false>(&other.tree);
        let mut common = Self { recent: SmallVec::new(), tree, bits: self.bits };
        let listed = self.recent.iter().chain(&other.recent);
        listed.filter(|&&it| self.contains(it) && other.contains(it)).for_each(|&it| common.insert(it));
        *self = common;
    }

    /// Its members, if they are all among the few that it lists.
    pub(crate) fn listed(&self) -> Option<&[u32]> {
        self.tree.is_empty().then_some(&self.recent)
    }

    /// A member within `range` that is `wanted`.
    pub(crate) fn find(&self, range: Range<u32>, mut wanted: impl FnMut(u32) -> bool) -> Option<u32> {
        let listed = self.recent.iter().copied().find(|member| range.contains(member) && wanted(*member));
        listed.or_else(|| self.tree.find(0, self.bits, &(range.start.into()..range.end.into()), &mut wanted))
    }

    /// Its members, in no order.
    pub(crate) fn members(&self) -> Vec<u32> {
        let mut members = Vec::new();
        self.find(0..u32::MAX, |member| {
            members.push(member);
            false
        });
        members
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_agrees_with_a_plain_set(
            bound in prop::sample::select(vec![40u32, 600, 1 << 20]),
            steps in prop::collection::vec((0..6u8, any::<bool>(), 0..24u32), 0..80),
        ) {
            let mut sets = [(); 2].map(|()| (Set::new(bound), BTreeSet::new()));
            for (operation, swap, number) in steps {
                sets.swap(0, swap.into());
                let ([(set, plain), (other, other_plain)], number) = (&mut sets, number * number * 1877 % bound);
                match operation {
                    0 => prop_assert_eq!(set.remove(number), plain.remove(&number)),
                    1 => {
                        prop_assert!(set.unite(other) || other_plain.is_subset(plain));
                        prop_assert!(!set.unite(other));
                        plain.extend(other_plain.iter());
                    }
                    2 => {
                        set.intersect(other);
                        plain.retain(|member| other_plain.contains(member));
                    }
                    _ => {
                        set.insert(number);
                        plain.insert(number);
                    }
                }
                let mut members = set.members();
                members.sort_unstable();
                prop_assert_eq!(members, Vec::from_iter(plain.iter().copied()));
                let found = set.find(number..bound, |_| true);
                prop_assert_eq!(found.is_some(), plain.range(number..).next().is_some());
                prop_assert!(found.is_none_or(|found| found >= number && plain.contains(&found)));
            }
        }
    }
}
