//! Sets of numbers that share their memory.
//!
//! Dataflow keeps a set for each block, and neighbours differ in little. Here a copy is free, and an operation on
//! two sets costs only as much as they differ, so many values that are live across many blocks stay cheap.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

/// A set of numbers: a Patricia trie over the nonzero words of a bit vector.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Set(Tree);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum Tree {
    #[default]
    Empty,
    /// The place of a word, and its bits.
    Word(u32, u64),
    Fork(Arc<Fork>),
}

/// The words whose places differ from `first` only in the low `level` bits. Neither side is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Fork {
    first: u32,
    level: u32,
    len: u32,
    sides: [Tree; 2],
}

impl Fork {
    fn side(&self, place: u32) -> usize {
        side(place, self.level)
    }
}

fn side(place: u32, level: u32) -> usize {
    (place >> (level - 1) & 1) as usize
}

// A place has 26 bits, which bounds each recursion.
impl Tree {
    fn word(place: u32, bits: u64) -> Self {
        if bits == 0 { Self::Empty } else { Self::Word(place, bits) }
    }

    fn fork(place: u32, level: u32, sides: [Self; 2]) -> Self {
        let (first, len) = (place >> level << level, sides[0].len() + sides[1].len());
        Self::Fork(Arc::new(Fork { first, level, len, sides }))
    }

    fn len(&self) -> u32 {
        match self {
            Self::Fork(fork) => fork.len,
            Self::Word(_, bits) => bits.count_ones(),
            Self::Empty => 0,
        }
    }

    #[inline]
    fn get(&self, place: u32) -> u64 {
        let mut tree = self;
        loop {
            match *tree {
                Self::Fork(ref fork) => tree = &fork.sides[fork.side(place)],
                Self::Word(at, bits) if at == place => return bits,
                _ => return 0,
            }
        }
    }

    fn set(&mut self, place: u32, bits: u64) {
        match self {
            Self::Word(at, _) if *at == place => *self = Self::word(place, bits),
            Self::Empty => *self = Self::word(place, bits),
            Self::Fork(fork) if (fork.first ^ place) >> fork.level == 0 => {
                let (side, Fork { sides, len, .. }) = (fork.side(place), Arc::make_mut(fork));
                sides[side].set(place, bits);
                *len = sides[0].len() + sides[1].len();
                if matches!(sides[side], Self::Empty) {
                    *self = std::mem::take(&mut sides[1 - side]);
                }
            }
            _ => {
                let level = u32::BITS - (self.span().0 ^ place).leading_zeros();
                let mut sides = [std::mem::take(self), Self::Word(place, bits)];
                sides.swap(1, side(place, level));
                *self = Self::fork(place, level, sides);
            }
        }
    }

    fn span(&self) -> (u32, u32) {
        match *self {
            Self::Fork(ref fork) => (fork.first, fork.level),
            Self::Word(place, _) => (place, 0),
            Self::Empty => (0, 0),
        }
    }

    /// Whether it is the very same as `other`, which takes no search.
    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Fork(a), Self::Fork(b)) => Arc::ptr_eq(a, b),
            (Self::Word(a, x), Self::Word(b, y)) => (a, x) == (b, y),
            _ => matches!((self, other), (Self::Empty, Self::Empty)),
        }
    }

    fn halves(&self, level: u32) -> [&Self; 2] {
        match self {
            Self::Fork(fork) if fork.level == level => fork.sides.each_ref(),
            _ if side(self.span().0, level) == 0 => [self, &Self::Empty],
            _ => [&Self::Empty, self],
        }
    }

    fn below(&self, limit: u32) -> Self {
        let ((first, level), place) = (self.span(), limit / 64);
        match self {
            _ if first >> level < place >> level => self.clone(),
            &Self::Word(at, bits) if at == place => Self::word(at, bits & !(!0 << (limit % 64))),
            Self::Fork(fork) if first <= place => match fork.sides.each_ref().map(|side| side.below(limit)) {
                [only, Self::Empty] => only,
                sides => Self::fork(first, level, sides),
            },
            _ => Self::Empty,
        }
    }

    /// `op` on each pair of words. Whatever stays as it was in `self`, or else in `other`, is shared with it.
    fn merge(&self, other: &Self, op: impl Fn(u64, u64) -> u64 + Copy) -> Self {
        let all_or_none = |tree: &Self, bit| if bit == 0 { Self::Empty } else { tree.clone() };
        match (self, other) {
            (&Self::Word(place, a), &Self::Word(at, b)) if place == at => return Self::word(place, op(a, b)),
            (_, Self::Empty) => return all_or_none(self, op(1, 0)),
            (Self::Empty, _) => return all_or_none(other, op(0, 1)),
            _ if self.is(other) => return all_or_none(self, op(1, 1)),
            _ => {}
        }
        let (a, b) = (self.span(), other.span());
        let level = (u32::BITS - (a.0 ^ b.0).leading_zeros()).max(a.1).max(b.1);
        let (ours, theirs) = (self.halves(level), other.halves(level));
        let sides = [0, 1].map(|side| ours[side].merge(theirs[side], op));
        let is = |halves: [&Self; 2]| halves[0].is(&sides[0]) && halves[1].is(&sides[1]);
        match sides {
            _ if is(ours) => self.clone(),
            _ if is(theirs) => other.clone(),
            [Self::Empty, only] | [only, Self::Empty] => only,
            sides => Self::fork(a.0, level, sides),
        }
    }
}

impl Set {
    /// Whether it has no members.
    pub fn is_empty(&self) -> bool {
        matches!(self.0, Tree::Empty)
    }

    /// How many members it has.
    pub fn len(&self) -> usize {
        self.0.len() as usize
    }

    /// Whether it has `member`.
    #[inline]
    pub fn contains(&self, member: u32) -> bool {
        self.0.get(member / 64) >> (member % 64) & 1 != 0
    }

    /// Puts `member` in or takes it out, and says whether that changed anything.
    #[inline]
    pub(crate) fn put(&mut self, member: u32, is_in: bool) -> bool {
        let (old, bit) = (self.0.get(member / 64), 1 << (member % 64));
        let changes = (old & bit != 0) != is_in;
        if changes {
            self.0.set(member / 64, old ^ bit);
        }
        changes
    }

    /// Adds `member`, and says whether it is new.
    #[inline]
    pub fn insert(&mut self, member: u32) -> bool {
        self.put(member, true)
    }

    /// Takes `member` out, and says whether it was there.
    #[inline]
    pub fn remove(&mut self, member: u32) -> bool {
        self.put(member, false)
    }

    fn words(&self) -> impl Iterator<Item = (u32, u64)> + Clone {
        let mut rest: SmallVec<[&Tree; 8]> = smallvec![&self.0];
        std::iter::from_fn(move || {
            let mut tree = rest.pop()?;
            while let Tree::Fork(fork) = tree {
                rest.push(&fork.sides[1]);
                tree = &fork.sides[0];
            }
            if let Tree::Word(place, bits) = *tree { Some((place, bits)) } else { None }
        })
    }

    /// Its members, ascending.
    pub fn iter(&self) -> impl Iterator<Item = u32> + Clone {
        self.words().flat_map(|(place, bits)| {
            let rest = std::iter::successors(Some(bits), |&bits| Some(bits & (bits - 1)).filter(|&b| b != 0));
            rest.map(move |bits| place * 64 + bits.trailing_zeros())
        })
    }

    /// Its members that `other` lacks.
    pub(crate) fn without(&self, other: &Self) -> Self {
        Self(self.0.merge(&other.0, |a, b| a & !b))
    }

    /// Its members that are less than `limit`.
    pub(crate) fn below(&self, limit: u32) -> Self {
        Self(self.0.below(limit))
    }

    /// Whether `other` has all its members.
    pub(crate) fn is_within(&self, other: &Self) -> bool {
        !self.clone().intersect(other)
    }

    /// Adds the members of `other`, and says whether any is new.
    pub fn unite(&mut self, other: &Self) -> bool {
        self.merge(other, |a, b| a | b)
    }

    /// Keeps only the members of `other`, and says whether any went.
    pub fn intersect(&mut self, other: &Self) -> bool {
        self.merge(other, |a, b| a & b)
    }

    /// Takes out the members of `other`, and says whether any went.
    pub(crate) fn subtract(&mut self, other: &Self) -> bool {
        self.merge(other, |a, b| a & !b)
    }

    /// [`Self::intersect`] for a set that starts as everything, which is `None`.
    pub fn meet(this: &mut Option<Self>, other: &Self) -> bool {
        match this {
            Some(set) => set.intersect(other),
            None => this.replace(other.clone()).is_none(),
        }
    }

    /// Keeps the members that `keep` accepts.
    pub fn retain(&mut self, mut keep: impl FnMut(u32) -> bool) {
        self.clone().iter().filter(|&member| !keep(member)).for_each(|member| _ = self.remove(member));
    }

    fn merge(&mut self, other: &Self, op: impl Fn(u64, u64) -> u64 + Copy) -> bool {
        let merged = self.0.merge(&other.0, op);
        !std::mem::replace(&mut self.0, merged).is(&self.0)
    }
}

impl Extend<u32> for Set {
    fn extend<I: IntoIterator<Item = u32>>(&mut self, members: I) {
        for member in members {
            self.insert(member);
        }
    }
}

impl FromIterator<u32> for Set {
    fn from_iter<I: IntoIterator<Item = u32>>(members: I) -> Self {
        let mut set = Self::default();
        set.extend(members);
        set
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn agrees_with_an_ordered_set() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut pair = |count| {
            let model: BTreeSet<u32> = (0..count).map(|_| rng.u32(..400) << (count % 3 * 11)).collect();
            (model.iter().rev().copied().collect::<Set>(), model)
        };
        for count in 0..60 {
            let ((a, model_a), (b, model_b)) = (pair(count), pair(count % 7));
            let after = |change: &dyn Fn(&mut Set)| {
                let mut set = a.clone();
                change(&mut set);
                assert!(set.iter().is_sorted() && set == set.iter().collect());
                set.iter().collect::<BTreeSet<_>>()
            };
            assert_eq!(after(&|set| _ = set.unite(&b)), &model_a | &model_b);
            assert_eq!(after(&|set| _ = set.intersect(&b)), &model_a & &model_b);
            assert_eq!(after(&|set| _ = set.subtract(&b)), &model_a - &model_b);
            assert_eq!(after(&|set| b.iter().for_each(|member| _ = set.remove(member))), &model_a - &model_b);
            for limit in model_a.iter().flat_map(|&member| [member, member + 1, member * 2]) {
                assert_eq!(a.below(limit), model_a.range(..limit).copied().collect());
            }
            assert_eq!(a.without(&b), model_a.difference(&model_b).copied().collect());
            assert_eq!(b.is_within(&a), model_b.is_subset(&model_a));
            assert_eq!(a.len(), model_a.len());
        }
    }
}
