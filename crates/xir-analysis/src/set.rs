//! Persistent bit sets.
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
    /// The index of a word, and its bits.
    Word(u32, u64),
    Fork(Arc<Fork>),
}

/// The words whose indices differ from `first` only in the low `level` bits. Neither side is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Fork {
    first: u32,
    level: u32,
    len: u32,
    sides: [Tree; 2],
}

impl Fork {
    fn side(&self, index: u32) -> usize {
        side(index, self.level)
    }
}

fn side(index: u32, level: u32) -> usize {
    (index >> (level - 1) & 1) as usize
}

// An index has 26 bits, which bounds each recursion.
impl Tree {
    fn word(index: u32, bits: u64) -> Self {
        if bits == 0 { Self::Empty } else { Self::Word(index, bits) }
    }

    fn fork(index: u32, level: u32, sides: [Self; 2]) -> Self {
        let (first, len) = (index >> level << level, sides[0].len() + sides[1].len());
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
    fn get(&self, index: u32) -> u64 {
        let mut tree = self;
        loop {
            match *tree {
                Self::Fork(ref fork) => tree = &fork.sides[fork.side(index)],
                Self::Word(at, bits) if at == index => return bits,
                _ => return 0,
            }
        }
    }

    fn set(&mut self, index: u32, bits: u64) {
        match self {
            Self::Word(at, _) if *at == index => *self = Self::word(index, bits),
            Self::Empty => *self = Self::word(index, bits),
            Self::Fork(fork) if (fork.first ^ index) >> fork.level == 0 => {
                let (side, Fork { sides, len, .. }) = (fork.side(index), Arc::make_mut(fork));
                sides[side].set(index, bits);
                *len = sides[0].len() + sides[1].len();
                if matches!(sides[side], Self::Empty) {
                    *self = std::mem::take(&mut sides[1 - side]);
                }
            }
            _ => {
                let level = u32::BITS - (self.span().0 ^ index).leading_zeros();
                let mut sides = [std::mem::take(self), Self::Word(index, bits)];
                sides.swap(1, side(index, level));
                *self = Self::fork(index, level, sides);
            }
        }
    }

    fn span(&self) -> (u32, u32) {
        match *self {
            Self::Fork(ref fork) => (fork.first, fork.level),
            Self::Word(index, _) => (index, 0),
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
        let ((first, level), index) = (self.span(), limit / 64);
        match self {
            _ if first >> level < index >> level => self.clone(),
            &Self::Word(at, bits) if at == index => Self::word(at, bits & !(!0 << (limit % 64))),
            Self::Fork(fork) if first <= index => match fork.sides.each_ref().map(|side| side.below(limit)) {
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
            (&Self::Word(index, a), &Self::Word(at, b)) if index == at => return Self::word(index, op(a, b)),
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
    #[inline]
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
    pub fn put(&mut self, member: u32, is_in: bool) -> bool {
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
            if let Tree::Word(index, bits) = *tree { Some((index, bits)) } else { None }
        })
    }

    /// Its members, ascending.
    pub fn iter(&self) -> impl Iterator<Item = u32> + Clone {
        self.words().flat_map(|(index, bits)| {
            let rest = std::iter::successors(Some(bits), |&bits| Some(bits & (bits - 1)).filter(|&b| b != 0));
            rest.map(move |bits| index * 64 + bits.trailing_zeros())
        })
    }

    /// Its members that `other` lacks.
    #[must_use]
    #[inline]
    pub fn without(&self, other: &Self) -> Self {
        if other.is_empty() { self.clone() } else { Self(self.0.merge(&other.0, |a, b| a & !b)) }
    }

    /// The members that it shares with `other`.
    #[must_use]
    pub fn common(&self, other: &Self) -> Self {
        Self(self.0.merge(&other.0, |a, b| a & b))
    }

    /// Its members that are less than `limit`.
    #[must_use]
    pub fn below(&self, limit: u32) -> Self {
        Self(self.0.below(limit))
    }

    /// Whether `other` has all its members.
    pub fn is_subset(&self, other: &Self) -> bool {
        self.without(other).is_empty()
    }

    /// Adds the members of `other`, and says whether any is new.
    #[inline]
    pub fn unite(&mut self, other: &Self) -> bool {
        !other.is_empty() && self.merge(other, |a, b| a | b)
    }

    /// Keeps only the members of `other`, and says whether any went.
    pub fn intersect(&mut self, other: &Self) -> bool {
        self.merge(other, |a, b| a & b)
    }

    /// Takes out the members of `other`, and says whether any went.
    pub fn subtract(&mut self, other: &Self) -> bool {
        self.merge(other, |a, b| a & !b)
    }

    /// [`Self::intersect`] for a set that starts as everything, which is `None`.
    pub fn meet(this: &mut Option<Self>, other: &Self) -> bool {
        match this {
            Some(set) => set.intersect(other),
            None => this.replace(other.clone()).is_none(),
        }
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
