//! Optional names for ids, kept in one string.

use cranelift_entity::{EntityRef, SecondaryMap};

/// Names for the reader's sake. They carry no meaning: printing mends missing, repeated and unspellable ones.
#[derive(Clone, Debug)]
pub struct Names<K: EntityRef> {
    text: String,
    spans: SecondaryMap<K, (u32, u32)>,
}

impl<K: EntityRef> Default for Names<K> {
    fn default() -> Self {
        Self { text: String::new(), spans: SecondaryMap::new() }
    }
}

impl<K: EntityRef> Names<K> {
    /// The name of `id`, if it has one.
    #[inline]
    pub fn get(&self, id: K) -> Option<&str> {
        let (start, end) = self.spans[id];
        (start < end).then(|| &self.text[start as usize..end as usize])
    }

    /// Names `id`. An empty name is no name.
    #[inline]
    pub fn set(&mut self, id: K, name: &str) {
        let start = self.text.len();
        if let Ok(end) = u32::try_from(start + name.len()) {
            self.text.push_str(name);
            self.spans[id] = (start as u32, end);
        }
    }

    /// Gives `id` the name of `like`.
    #[inline]
    pub fn share(&mut self, like: K, id: K) {
        if self.get(like).is_some() {
            self.spans[id] = self.spans[like];
        }
    }

    /// Follows a renumbering, in which `order` lists the old ids by their new numbers.
    pub fn reorder(&mut self, order: impl IntoIterator<Item = K>) {
        if !self.text.is_empty() {
            let (order, mut spans) = (order.into_iter(), SecondaryMap::new());
            spans.resize(order.size_hint().0);
            order.enumerate().for_each(|(new, old)| spans[K::new(new)] = self.spans[old]);
            self.spans = spans;
        }
    }
}
