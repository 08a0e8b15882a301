//! Persistent sets of numbers. A copy is free and an operation on two costs only as much as they differ, so many
//! values that are live across many blocks stay cheap.

use std::ops::Range;
use std::sync::Arc;

const FANOUT_BITS: u32 = 3;
const WORD_BITS: u32 = 6;

/// A radix tree over the words of a bit vector. An empty subtree is `Word(0)` at any height.
#[derive(Clone, Debug)]
enum Tree {
    Word(u64),
    Branch(Arc<[Tree; 1 << FANOUT_BITS]>),
}

const EMPTY: Tree = Tree::Word(0);

/// Sets that are combined must be made for the same bound.
#[derive(Clone, Debug)]
pub(crate) struct Set {
    tree: Tree,
    /// The tree covers the numbers of this many bits, which bounds each recursion.
    bits: u32,
}

impl Tree {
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
        Self { tree: EMPTY, bits: WORD_BITS + above_words.next_multiple_of(FANOUT_BITS) }
    }

    pub(crate) fn contains(&self, number: u32) -> bool {
        let (mut tree, mut bits) = (&self.tree, self.bits);
        loop {
            match tree {
                Tree::Word(word) => return word >> (number % 64) & 1 == 1,
                Tree::Branch(children) => {
                    bits -= FANOUT_BITS;
                    tree = &children[(number >> bits) as usize % children.len()];
                }
            }
        }
    }

    pub(crate) fn insert(&mut self, number: u32) {
        if !self.contains(number) {
            self.tree.toggle(self.bits, number);
        }
    }

    /// Says whether it was a member.
    pub(crate) fn remove(&mut self, number: u32) -> bool {
        let was = self.contains(number);
        if was {
            self.tree.toggle(self.bits, number);
        }
        was
    }

    pub(crate) fn discard(&mut self, number: u32) {
        self.remove(number);
    }

    /// Says whether that added anything.
    pub(crate) fn unite(&mut self, other: &Self) -> bool {
        let union = self.tree.combine::<true>(&other.tree);
        !std::mem::replace(&mut self.tree, union).is(&self.tree)
    }

    pub(crate) fn intersect(&mut self, other: &Self) {
        self.tree = self.tree.combine::<false>(&other.tree);
    }

    /// The least member within `range` that is `wanted`.
    pub(crate) fn find(&self, range: Range<u32>, mut wanted: impl FnMut(u32) -> bool) -> Option<u32> {
        self.tree.find(0, self.bits, &(range.start.into()..range.end.into()), &mut wanted)
    }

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
                        prop_assert_eq!(set.unite(other), !other_plain.is_subset(plain));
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
                prop_assert_eq!(set.members(), Vec::from_iter(plain.iter().copied()));
                prop_assert_eq!(set.find(number..bound, |_| true), plain.range(number..).next().copied());
            }
        }
    }
}
