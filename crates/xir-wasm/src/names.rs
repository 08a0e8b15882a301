//! XIR names for WebAssembly's, which may be any text.

use std::collections::HashMap;

/// `wanted`, with `_` for each character that XIR does not allow, and in front unless it starts as a token may.
pub(crate) fn spell(wanted: &str) -> String {
    let lead =
        (!wanted.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')).then_some('_');
    let allowed = |it: char| if it.is_ascii_alphanumeric() || it == '.' { it } else { '_' };
    lead.into_iter().chain(wanted.chars().map(allowed)).collect()
}

/// The names that are taken, each with the last suffix that was tried after it.
#[derive(Debug, Default)]
pub(crate) struct Names(HashMap<String, u32>);

impl Names {
    /// The spelling of `wanted`, followed by `.2`, `.3`, … if that is taken.
    pub(crate) fn claim(&mut self, wanted: &str) -> String {
        let plain = spell(wanted);
        let mut name = plain.clone();
        while self.0.contains_key(&name) {
            let suffix = self.0.entry(plain.clone()).and_modify(|last| *last += 1).or_insert(2);
            name = format!("{plain}.{suffix}");
        }
        self.0.insert(name.clone(), 1);
        name
    }
}
