//! Modules: functions and what they share.

use std::fmt;
use std::sync::Arc;

use cranelift_entity::PrimaryMap;

use super::{Const, Function, Pos, Scalar, Shapes};

crate::id! {
    /// A function within one module.
    pub Func, "f"
}

crate::id! {
    /// A suspension point within one module.
    pub Token, "token"
}

crate::id! {
    /// A constant table within one module.
    pub Table, "table"
}

/// A constant array of scalars.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TableData {
    /// Its name without the `@`, unique among functions and tables.
    pub name: String,
    /// The type of its elements.
    pub element: Scalar,
    /// The elements, little-endian; a `bool` is 0 or 1.
    pub bytes: Arc<[u8]>,
}

impl TableData {
    /// A table of `element`s, given as their little-endian `bytes`.
    pub fn new(name: impl Into<String>, element: Scalar, bytes: impl Into<Arc<[u8]>>) -> Self {
        Self { name: name.into(), element, bytes: bytes.into() }
    }

    /// How many elements it has.
    pub fn count(&self) -> u64 {
        self.bytes.len() as u64 / u64::from(self.element.size())
    }

    /// The element at `index`, if that is in range.
    pub fn get(&self, index: u64) -> Option<Const> {
        let size = self.element.size() as usize;
        let bytes = self.bytes.chunks_exact(size).nth(usize::try_from(index).ok()?)?;
        let mut word = [0; 8];
        word[..size].copy_from_slice(bytes);
        Some(Const::new(self.element, u64::from_le_bytes(word)))
    }
}

/// A whole program, not yet known to be valid: see [`Module::verify`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Module {
    /// Its aggregate types.
    pub shapes: Shapes,
    /// Its functions and externs.
    pub funcs: PrimaryMap<Func, Function>,
    /// Its tokens' names. A token that nothing mentions is ignored.
    pub tokens: PrimaryMap<Token, String>,
    /// Its constant tables.
    pub tables: PrimaryMap<Table, TableData>,
    /// The names of the front end's source files, which positions count from 1.
    pub sources: Vec<String>,
}

impl Module {
    /// The function called `name`, found by a linear search.
    pub fn func(&self, name: &str) -> Option<Func> {
        self.funcs.iter().find_map(|(id, func)| (func.name == name).then_some(id))
    }

    /// Its instructions, counting each `resume` and terminator.
    pub fn inst_count(&self) -> usize {
        self.funcs.values().map(Function::inst_count).sum()
    }

    /// `pos` as `SOURCE:LINE:COLUMN`, without a column of 0.
    pub fn show_pos(&self, pos: Pos) -> impl fmt::Display {
        let source = self.sources.get(usize::from(pos.source.get()) - 1).map_or("?", String::as_str);
        fmt::from_fn(move |f| match pos.column() {
            0 => write!(f, "{source}:{}", pos.line()),
            column => write!(f, "{source}:{}:{column}", pos.line()),
        })
    }
}
