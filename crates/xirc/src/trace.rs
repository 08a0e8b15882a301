//! Makes the tables from which the trace of a waiting instance is read.

use std::collections::HashMap;

use coro_abi::trace::{Place, Record, Slots, TraceTables};
use coro_lower::Lowered;
use frame_layout::{Home, Layout, Location, Part, Site};
use xir_core::{Func, Module, Pos, ShapeData, Value};

/// The tables for the instances of `root`, which are laid out from `source` or, with `children`, from its lowering.
pub(crate) fn tables(source: &Module, root: &Layout, lowering: Option<(&Lowered, &[Layout])>) -> TraceTables {
    let funcs = source.funcs.iter().map(|(id, func)| (func.name.as_str(), id)).collect();
    let mut maker = Maker { source, funcs, names: HashMap::new(), children: HashMap::new() };
    let mut tables = TraceTables::default();
    if let Some((lowered, children)) = lowering {
        // A coro that lowering made can only be the child of a `new`, which no trace reaches.
        for (&coro, layout) in
            lowered.children().iter().zip(children).filter(|(coro, _)| source.funcs.is_valid(**coro))
        {
            let token = maker.instance(&mut tables, layout, Some(coro));
            maker.children.insert(coro, (token, layout.frame_bytes()));
        }
        for activation in lowered.activations() {
            tables.records.push(Record {
                place: tables.places.len() as u32,
                precedes_callee: activation.precedes_callee,
            });
            maker.place(&mut tables, activation.func, activation.pos, activation.slots.iter().copied());
        }
    }
    tables.root = maker.instance(&mut tables, root, None);
    tables
}

struct Maker<'a> {
    source: &'a Module,
    funcs: HashMap<&'a str, Func>,
    /// The place of each function among the tables' names.
    names: HashMap<Func, u32>,
    /// For each child, the selector of its token and the size of its frame.
    children: HashMap<Func, (u32, u32)>,
}

impl Maker<'_> {
    /// Adds one kind of instance, which is that of a `child` or the root, and gives the selector of its token.
    fn instance(&mut self, tables: &mut TraceTables, layout: &Layout, child: Option<Func>) -> u32 {
        let has_slots = !self.children.is_empty();
        let (module, root) = (layout.source(), layout.root());
        layout.add_stops(tables, has_slots, |tables, site: Site, live| {
            let func = &module.funcs[site.func];
            match (self.funcs.get(func.name.as_str()), child) {
                (Some(&own), _) => self.place(
                    tables,
                    own,
                    site.pos(module),
                    live.iter().filter_map(|it| whole_slot(it, site.func)),
                ),
                // A child that has not run yet waits in the code that lowering put before it.
                (None, Some(coro)) if site.func == root && func.blocks[site.block].term.token().is_some() => {
                    self.place(tables, coro, None, std::iter::empty());
                }
                _ => {}
            }
        })
    }

    /// Adds a place in `func`, at which the content of each of `live` is at its offset.
    fn place(
        &mut self,
        tables: &mut TraceTables,
        func: Func,
        pos: Option<Pos>,
        live: impl Iterator<Item = (Value, u32)>,
    ) {
        let (data, first) = (&self.source.funcs[func], tables.slots.len() as u32);
        let mut live: Vec<_> =
            live.filter(|(value, _)| (value.as_u32() as usize) < data.values.len()).collect();
        live.sort_unstable();
        live.dedup();
        tables.slots.extend(live.into_iter().filter_map(|(value, offset)| {
            let &(child, stride) = self.children.get(&self.source.child_in(data, value)?)?;
            let count = if let ShapeData::Array(len, _) =
                *self.source.shapes.data(data.values.ty(value).pointee()?)
            {
                len
            } else {
                1
            };
            Some(Slots { child, offset, stride, count })
        }));
        let name = *self.names.entry(func).or_insert_with(|| {
            tables.names.push(data.name.clone());
            tables.names.len() as u32 - 1
        });
        tables.places.push(Place { name, pos, slots: first..tables.slots.len() as u32 });
    }
}

/// The `alloca` of `func` that `location` holds the start of, and its offset in the frame.
fn whole_slot(location: &Location, func: Func) -> Option<(Value, u32)> {
    match (location.source?, &location.part, location.home) {
        ((owner, value), Part::Pointee(bytes), Home::Frame { offset, .. })
            if owner == func && bytes.start == 0 =>
        {
            Some((value, offset))
        }
        _ => None,
    }
}
