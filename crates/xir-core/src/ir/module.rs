//! Modules: functions and what they share.

use std::fmt;
use std::sync::Arc;

use cranelift_entity::PrimaryMap;

use super::{Callee, Const, Function, Pos, Scalar, Shapes, Value};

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

crate::id! {
    /// A table of functions within one module.
    pub FuncTable, "funcs"
}

/// A constant array of functions.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FuncTableData {
    /// Its name without the `@`, unique among functions and tables.
    pub name: String,
    /// One or more functions with the same parameter and result types.
    pub entries: Vec<Func>,
}

impl FuncTableData {
    /// A table of `entries`.
    pub fn new(name: impl Into<String>, entries: Vec<Func>) -> Self {
        Self { name: name.into(), entries }
    }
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
    /// Its tables of functions.
    pub func_tables: PrimaryMap<FuncTable, FuncTableData>,
    /// The names of the front end's source files, which positions count from 1.
    pub sources: Vec<String>,
}

impl Module {
    /// The function called `name`, found by a linear search.
    pub fn func(&self, name: &str) -> Option<Func> {
        self.funcs.iter().find_map(|(id, func)| (func.name == name).then_some(id))
    }

    /// The functions that `callee` can stand for.
    ///
    /// # Panics
    /// If it is a table of another module.
    pub fn callees(&self, callee: Callee) -> impl Iterator<Item = Func> + Clone {
        let (direct, entries) = match callee {
            Callee::Func(func) => (Some(func), &[][..]),
            Callee::Table(table) => (None, &self.func_tables[table].entries[..]),
        };
        direct.into_iter().chain(entries.iter().copied())
    }

    /// A function with the parameter and result types of `callee`: itself, or a table's first entry.
    ///
    /// # Panics
    /// If it belongs to another module, or is an empty table.
    pub fn signature(&self, callee: Callee) -> &Function {
        match callee {
            Callee::Func(func) => &self.funcs[func],
            Callee::Table(table) => &self.funcs[self.func_tables[table].entries[0]],
        }
    }

    /// The name of `callee`, without the `@`.
    ///
    /// # Panics
    /// If it belongs to another module.
    pub fn name_of(&self, callee: Callee) -> &str {
        match callee {
            Callee::Func(func) => &self.funcs[func].name,
            Callee::Table(table) => &self.func_tables[table].name,
        }
    }

    /// The coro `@f`, if `value` of `func` is a `ref` to a `frame<@f>` or to an array of them.
    ///
    /// # Panics
    /// If the value or its type belongs elsewhere.
    #[inline]
    pub fn child_in(&self, func: &Function, value: Value) -> Option<Func> {
        self.shapes.frame_of(func.values.ty(value).pointee()?)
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
