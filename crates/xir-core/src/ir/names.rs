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
}
