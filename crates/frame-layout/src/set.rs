//! Sparse sets of small numbers, and the worklist that every dataflow problem here runs on.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

/// A set of numbers. Its cost follows its members, never the largest possible one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Set {
    /// The nonzero words of a bit vector, each with its place, ascending.
    words: Vec<(u32, u64)>,
}

fn locate(member: u32) -> (u32, u64) {
    (member / 64, 1 << (member % 64))
}

impl Set {
    #[inline]
    fn find(&self, place: u32) -> Result<usize, usize> {
        self.words.binary_search_by_key(&place, |word| word.0)
    }

    #[inline]
    fn word(&self, place: u32) -> u64 {
        self.find(place).map_or(0, |at| self.words[at].1)
    }

    #[inline]
    fn add_word(&mut self, place: u32, bits: u64) -> bool {
        match self.find(place) {
            Ok(at) => {
                let old = self.words[at].1;
                self.words[at].1 |= bits;
                old & bits != bits
            }
            Err(at) => {
                self.words.insert(at, (place, bits));
                true
            }
        }
    }

    /// Whether it has no members.
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// How many members it has.
    pub fn len(&self) -> usize {
        self.words.iter().map(|word| word.1.count_ones() as usize).sum()
    }

    /// What it costs to go through it, known at once.
    pub fn weight(&self) -> usize {
        self.words.len()
    }

    /// Whether it has `member`.
    #[inline]
    pub fn contains(&self, member: u32) -> bool {
        let (place, bit) = locate(member);
        self.word(place) & bit != 0
    }

    /// Adds `member`, and says whether it is new.
    #[inline]
    pub fn insert(&mut self, member: u32) -> bool {
        let (place, bit) = locate(member);
        self.add_word(place, bit)
    }

    /// Takes `member` out, and says whether it was there.
    #[inline]
    pub fn remove(&mut self, member: u32) -> bool {
        let (place, bit) = locate(member);
        let Ok(at) = self.find(place) else { return false };
        let old = self.words[at].1;
        if old == bit {
            self.words.remove(at);
        } else {
            self.words[at].1 &= !bit;
        }
        old & bit != 0
    }

    /// Its members, ascending.
    pub fn iter(&self) -> impl Iterator<Item = u32> + Clone {
        self.words.iter().flat_map(|&(place, bits)| {
            let rest = std::iter::successors(Some(bits), |&bits| Some(bits & (bits - 1)).filter(|&b| b != 0));
            rest.map(move |bits| place * 64 + bits.trailing_zeros())
        })
    }

    /// Whether it shares a member with `other`.
    pub fn meets(&self, other: &Self) -> bool {
        let (few, many) = if self.words.len() < other.words.len() { (self, other) } else { (other, self) };
        few.words.iter().any(|&(place, bits)| many.word(place) & bits != 0)
    }

    /// Whether `other` has all its members.
    pub fn is_within(&self, other: &Self) -> bool {
        self.words.iter().all(|&(place, bits)| other.word(place) & bits == bits)
    }

    /// Adds the members of `other`, and says whether any is new.
    pub fn unite(&mut self, other: &Self) -> bool {
        if self.is_empty() {
            self.words.clone_from(&other.words);
            return !other.is_empty();
        }
        other.words.iter().fold(false, |grew, &(place, bits)| self.add_word(place, bits) | grew)
    }

    /// Keeps only the members of `other`, and says whether any went.
    pub fn intersect(&mut self, other: &Self) -> bool {
        self.mask(|place| other.word(place))
    }

    /// Takes out the members of `other`.
    pub fn subtract(&mut self, other: &Self) {
        self.mask(|place| !other.word(place));
    }

    /// Keeps the members that `keep` accepts.
    pub fn retain(&mut self, mut keep: impl FnMut(u32) -> bool) {
        *self = self.iter().filter(|&member| keep(member)).collect();
    }

    /// [`Self::unite`] for sets that are mostly passed on unchanged, which then share their memory.
    pub fn unite_shared(this: &mut Arc<Self>, other: &Arc<Self>) -> bool {
        if Arc::ptr_eq(this, other) || other.is_within(this) {
            return false;
        }
        if this.is_empty() {
            *this = Arc::clone(other);
            return true;
        }
        Arc::make_mut(this).unite(other)
    }

    /// [`Self::intersect`] for a set that starts as everything, which is `None`.
    pub fn meet(this: &mut Option<Self>, other: &Self) -> bool {
        match this {
            Some(set) => set.intersect(other),
            None => this.replace(other.clone()).is_none(),
        }
    }

    fn mask(&mut self, mask: impl Fn(u32) -> u64) -> bool {
        let mut shrank = false;
        self.words.retain_mut(|(place, bits)| {
            let kept = *bits & mask(*place);
            shrank |= kept != std::mem::replace(bits, kept);
            kept != 0
        });
        shrank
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

/// Pending numbers, each at most once, taken in ascending sweeps. Number nodes in the direction of the flow.
#[derive(Debug)]
pub struct Worklist {
    /// Each number with the sweep that takes it.
    pending: BinaryHeap<Reverse<(u32, u32)>>,
    queued: Vec<bool>,
    last: Option<(u32, u32)>,
}

impl Worklist {
    /// An empty list for the numbers below `count`.
    pub fn new(count: usize) -> Self {
        Self { pending: BinaryHeap::new(), queued: vec![false; count], last: None }
    }

    /// Adds `number` unless it is pending.
    pub fn push(&mut self, number: usize) {
        if !std::mem::replace(&mut self.queued[number], true) {
            let number = number as u32;
            let sweep = self.last.map_or(0, |(sweep, last)| sweep + u32::from(number <= last));
            self.pending.push(Reverse((sweep, number)));
        }
    }

    /// Takes the next number.
    pub fn pop(&mut self) -> Option<usize> {
        let Reverse(next) = self.pending.pop()?;
        self.last = Some(next);
        self.queued[next.1 as usize] = false;
        Some(next.1 as usize)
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
            let model: BTreeSet<u32> = (0..count).map(|_| rng.u32(..400)).collect();
            (model.iter().rev().copied().collect::<Set>(), model)
        };
        for count in 0..60 {
            let ((a, model_a), (b, model_b)) = (pair(count), pair(count % 7));
            let after = |change: &dyn Fn(&mut Set)| {
                let mut set = a.clone();
                change(&mut set);
                set.iter().collect::<BTreeSet<_>>()
            };
            assert_eq!(after(&|set| _ = set.unite(&b)), &model_a | &model_b);
            assert_eq!(after(&|set| _ = set.intersect(&b)), &model_a & &model_b);
            assert_eq!(after(&|set| set.subtract(&b)), &model_a - &model_b);
            assert_eq!(after(&|set| b.iter().for_each(|member| _ = set.remove(member))), &model_a - &model_b);
            assert_eq!(a.meets(&b), !model_a.is_disjoint(&model_b));
            assert_eq!(b.is_within(&a), model_b.is_subset(&model_a));
            assert_eq!(a.len(), model_a.len());
        }
    }
}
