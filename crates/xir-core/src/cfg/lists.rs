//! Many short lists in two allocations.

use std::ops::Index;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Lists numbered from 0, stored end to end. Indexing past the last one panics.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lists<T> {
    /// List `k` is `items[bounds[k]..bounds[k + 1]]`.
    bounds: Vec<u32>,
    items: Vec<T>,
}

impl<T> Default for Lists<T> {
    fn default() -> Self {
        Self { bounds: vec![0], items: Vec::new() }
    }
}

impl<T: Copy> Lists<T> {
    /// `count` lists, each with the items that `pairs` gives for its number, in their order.
    ///
    /// # Panics
    /// If a number is not below `count`.
    pub fn from_pairs(count: usize, pairs: impl Iterator<Item = (usize, T)> + Clone) -> Self {
        let Some((_, filler)) = pairs.clone().next() else {
            return Self { bounds: vec![0; count + 1], items: Vec::new() };
        };
        let mut lengths = vec![0; count + 1];
        pairs.clone().for_each(|(list, _)| lengths[list + 1] += 1);
        let mut lists = Filling::new(lengths, filler);
        pairs.for_each(|(list, item)| lists.push(list, item));
        lists.finish()
    }
}

/// Lists of known lengths that are filled in any order, as in a counting sort. Until list `k` is full, `bounds[k + 1]`
/// is where its next item goes.
pub(super) struct Filling<T>(Lists<T>);

impl<T: Copy> Filling<T> {
    /// `lengths` is 0, and then the length of each list.
    pub(super) fn new(mut lengths: Vec<u32>, filler: T) -> Self {
        let mut total = 0;
        for bound in &mut lengths {
            total += std::mem::replace(bound, total);
        }
        Self(Lists { bounds: lengths, items: vec![filler; total as usize] })
    }

    #[inline]
    pub(super) fn push(&mut self, list: usize, item: T) {
        let next = &mut self.0.bounds[list + 1];
        self.0.items[*next as usize] = item;
        *next += 1;
    }

    pub(super) fn finish(self) -> Lists<T> {
        self.0
    }
}

impl<T> Lists<T> {
    /// No lists yet, and room for `lists` of them with `items` in all.
    pub fn with_capacity(lists: usize, items: usize) -> Self {
        let mut bounds = Vec::with_capacity(lists + 1);
        bounds.push(0);
        Self { bounds, items: Vec::with_capacity(items) }
    }

    /// Adds a list.
    #[inline]
    pub fn push(&mut self, list: impl IntoIterator<Item = T>) {
        self.items.extend(list);
        self.bounds.push(self.items.len() as u32);
    }

    /// How many lists there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    /// Whether there are no lists.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The lists in order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &[T]> + ExactSizeIterator + Clone {
        (0..self.len()).map(|list| &self[list])
    }

    /// The items of all lists, end to end.
    pub fn items(&self) -> &[T] {
        &self.items
    }
}

impl<T> Index<usize> for Lists<T> {
    type Output = [T];

    #[inline]
    fn index(&self, list: usize) -> &[T] {
        &self.items[self.bounds[list] as usize..self.bounds[list + 1] as usize]
    }
}

impl<T, L: IntoIterator<Item = T>> FromIterator<L> for Lists<T> {
    fn from_iter<I: IntoIterator<Item = L>>(lists: I) -> Self {
        let lists = lists.into_iter();
        let mut all = Self::with_capacity(lists.size_hint().0, lists.size_hint().0);
        lists.for_each(|list| all.push(list));
        all
    }
}

impl<T: Serialize> Serialize for Lists<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Lists<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<Vec<T>>::deserialize(deserializer).map(Self::from_iter)
    }
}
