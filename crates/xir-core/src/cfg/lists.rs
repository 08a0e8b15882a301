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
        // Counts go two places up, so that filling moves each bound from its list's start to its end.
        let mut bounds = vec![0u32; count + 2];
        pairs.clone().for_each(|(list, _)| bounds[list + 2] += 1);
        for at in 2..bounds.len() {
            bounds[at] += bounds[at - 1];
        }
        let total = bounds.pop().unwrap_or(0) as usize;
        let mut items = pairs.clone().next().map_or_else(Vec::new, |(_, filler)| vec![filler; total]);
        pairs.for_each(|(list, item)| {
            items[bounds[list + 1] as usize] = item;
            bounds[list + 1] += 1;
        });
        Self { bounds, items }
    }
}

impl<T> Lists<T> {
    /// Adds a list.
    #[inline]
    pub fn push(&mut self, list: impl IntoIterator<Item = T>) {
        self.items.extend(list);
        self.bounds.push(self.items.len() as u32);
    }

    /// How many lists there are.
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
        let mut all = Self::default();
        lists.into_iter().for_each(|list| all.push(list));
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
