//! Tables. No accepted instruction changes one, so their contents are known here.
//!
//! The functions of a table are numbered from 1 in the order of their types. An entry holds such a number, or
//! 0 for null, so checking a type is one comparison of a range, and the place in that range is an index into an XIR
//! table of the functions of that type. Each function is in one such table, however many types there are.

use std::collections::BTreeMap;

use wasmparser::TypeRef;

use crate::constant::{Init, Step};
use crate::error::{Error, Result};
use crate::read::Wasm;
use crate::scan::{Facts, Indirect};

/// The most entries that are kept, in all tables together.
pub(crate) const MAX_ENTRIES: u64 = 10_000_000;

/// Null entries after the last function are kept up to here. A later one traps as if it were out of range.
const PADDED_ENTRIES: u64 = 1 << 16;

#[derive(Debug)]
pub(crate) struct Table {
    /// The number of the function in each entry.
    pub(crate) entries: Vec<u32>,
    /// The canonical type and the index of the function of each number.
    functions: Vec<(u32, u32)>,
}

/// The functions that one kind of `call_indirect` can reach.
#[derive(Debug)]
pub(crate) struct Targets {
    pub(crate) call: Indirect,
    /// The number of the first in its table.
    pub(crate) first: u32,
    pub(crate) functions: Vec<u32>,
}

#[derive(Debug)]
pub(crate) struct Tables {
    /// Those that are called through.
    pub(crate) called: BTreeMap<u32, Table>,
    /// Sorted by their calls.
    pub(crate) targets: Vec<Targets>,
    /// Whether an element segment is out of range, so that setting an instance up traps.
    pub(crate) overflow: bool,
}

impl Tables {
    pub(crate) fn new(wasm: &Wasm<'_>, facts: &[Facts]) -> Result<Self> {
        let mut calls: Vec<Indirect> = facts.iter().flat_map(|it| &it.indirect_calls).copied().collect();
        calls.sort_unstable();
        calls.dedup();

        let padded = |table: u32| wasm.tables[table as usize].min.min(PADDED_ENTRIES) as usize;
        let mut contents = BTreeMap::new();
        for &(table, _) in &calls {
            contents.entry(table).or_insert_with(|| vec![None; padded(table)]);
        }
        let overflow = !fill(wasm, &mut contents)?;
        let called: BTreeMap<_, _> =
            contents.into_iter().map(|(table, entries)| (table, Table::new(wasm, &entries))).collect();
        let targets = calls.into_iter().map(|call| called[&call.0].targets(call)).collect();
        Ok(Self { called, targets, overflow })
    }

    /// The place of `call` in `targets`.
    pub(crate) fn find(&self, call: Indirect) -> usize {
        self.targets.partition_point(|targets| targets.call < call)
    }
}

/// Applies the element segments, and tells whether all were in range.
fn fill(wasm: &Wasm<'_>, contents: &mut BTreeMap<u32, Vec<Option<u32>>>) -> Result<bool> {
    let mut added = 0;
    for segment in &wasm.elements {
        let start = segment.offset.value().ok_or_else(|| unknown_offset(wasm, &segment.offset))?.bits();
        let end = start + segment.items.len() as u64;
        if end > wasm.tables[segment.table as usize].min {
            return Ok(false);
        }
        let Some(entries) = contents.get_mut(&segment.table) else { continue };
        added += end.saturating_sub(entries.len() as u64);
        if added > MAX_ENTRIES {
            return Err(Error::TableTooLarge(segment.table));
        }
        entries.resize(entries.len().max(end as usize), None);
        for (entry, item) in entries[start as usize..].iter_mut().zip(&segment.items) {
            *entry = if let Init::Function(function) = *item { Some(function) } else { None };
        }
    }
    Ok(true)
}

fn unknown_offset(wasm: &Wasm<'_>, offset: &Init) -> Error {
    let unknown = offset.steps().iter().find_map(|step| match *step {
        Step::Global(global) if wasm.globals[global as usize].init.value().is_none() => Some(global),
        _ => None,
    });
    let mut globals = wasm.imports.iter().filter(|import| matches!(import.ty, TypeRef::Global(_)));
    let import = globals.find(|import| Some(import.index) == unknown);
    Error::UnknownOffset(import.map(|import| import.path()).unwrap_or_default())
}

impl Table {
    fn new(wasm: &Wasm<'_>, contents: &[Option<u32>]) -> Self {
        let key = |function| (wasm.signature(function).canonical, function);
        let mut functions: Vec<_> = contents.iter().flatten().copied().map(key).collect();
        functions.sort_unstable();
        functions.dedup();
        let number = |function| functions.partition_point(|&other| other < key(function)) as u32 + 1;
        Self { entries: contents.iter().map(|entry| entry.map_or(0, number)).collect(), functions }
    }

    fn targets(&self, call: Indirect) -> Targets {
        let start = self.functions.partition_point(|&(ty, _)| ty < call.1);
        let alike = self.functions[start..].iter().take_while(|&&(ty, _)| ty == call.1);
        Targets { call, first: start as u32 + 1, functions: alike.map(|&(_, function)| function).collect() }
    }
}
