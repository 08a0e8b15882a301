//! Makes the [`Interface`] of a layout.

use std::ops::Range;

use xir_core::{Const, Scalar, Type, Value};

use crate::Layout;
use crate::frame::Slot;
use crate::interface::{
    Binding, Boundary, Export, Extension, Field, Interface, InterfaceError, Param, Parts, Storage,
    TILE_BYTES, TokenInfo,
};
use crate::routine::{Extern, PointId, RoutineId};

/// The columns of a frame: the shortest aligned runs of bytes that no slot crosses. In SoA each is an array over
/// the lanes, so slots that share room share a column, and never another lane's bytes.
#[derive(Clone, Debug)]
pub struct Columns(Vec<Range<u32>>);

impl Columns {
    /// The columns of `layout` in `storage`. An AoS frame is one column.
    pub fn new(layout: &Layout, storage: Storage) -> Self {
        let (frame, bytes) = (&layout.frame, layout.frame_bytes());
        let slots = frame.homes.values().flat_map(|homes| homes.slots.values()).chain([&frame.token]);
        let extent = |slot: &Slot| (slot.offset(), slot.range.end.div_ceil(8) as u32, slot.align);
        let mut extents = match storage {
            Storage::Aos => vec![(0, bytes, 1)],
            Storage::Soa { .. } => slots.map(extent).collect(),
        };
        extents.sort_unstable();
        let mut merged: Vec<(u32, u32, u32)> = Vec::new();
        for (mut start, mut end, mut align) in extents {
            while let Some(last) = merged.pop_if(|last| last.1 > start / align * align) {
                (start, end, align) = (start.min(last.0), end.max(last.1), align.max(last.2));
            }
            merged.push((start / align * align, end.next_multiple_of(align), align));
        }
        let mut cuts: Vec<u32> = merged.iter().flat_map(|&(start, end, _)| [start, end]).collect();
        cuts.insert(0, 0);
        cuts.push(bytes);
        cuts.dedup();
        Self(cuts.windows(2).map(|pair| pair[0]..pair[1]).collect())
    }

    /// All of them, ascending.
    pub fn all(&self) -> &[Range<u32>] {
        &self.0
    }

    /// The position of the one that has byte `offset`.
    pub fn find(&self, offset: u32) -> usize {
        self.0.partition_point(|column| column.end <= offset)
    }
}

/// The interface of a split module whose generated names start with `prefix`. `counts` says whether `%out` has
/// a counter.
pub fn interface(
    layout: &Layout,
    storage: Storage,
    prefix: &str,
    counts: bool,
) -> Result<Interface, InterfaceError> {
    if u64::from(layout.frame_bytes()) * u64::from(storage.lanes()) > TILE_BYTES.into() {
        return Err(InterfaceError::Tile);
    }
    let (program, columns) = (&layout.program, Columns::new(layout, storage));
    let (root, fields) = (&program.module.funcs[program.root], Fields { layout, storage, columns: &columns });
    let param = |&value: &Value| {
        let name = root.values.names.get(value).map_or_else(|| value.as_u32().to_string(), str::to_owned);
        let ty = root.values.ty(value);
        Some(Param { name, scalar: ty.scalar().or(ty.element())?, is_buf: matches!(ty, Type::Buf(_)) })
    };
    let boundary = |(at, Extern { token, name, bindings }): (usize, &Extern)| Boundary {
        symbol: format!("{prefix}boundary.{at}.{name}"),
        name: name.clone(),
        token: program.numbers.token(*token),
        bindings: bindings.clone(),
    };
    Interface::try_from(Parts {
        root: root.name.clone(),
        start: format!("{prefix}start"),
        step: format!("{prefix}step"),
        params: root.params.iter().filter_map(param).collect(),
        results: root.results.clone(),
        frame_bytes: layout.frame_bytes(),
        frame_align: layout.frame_align(),
        storage,
        columns: columns.0.clone(),
        token: fields.of_slot(&layout.frame.token, Scalar::I32),
        tokens: program.suspensions().into_iter().map(|(id, point)| fields.token(id, point)).collect(),
        boundaries: program.externs.list.iter().enumerate().map(boundary).collect(),
        counts,
        fingerprint: layout.fingerprint,
    })
}

struct Fields<'a> {
    layout: &'a Layout,
    storage: Storage,
    columns: &'a Columns,
}

impl Fields<'_> {
    fn of_slot(&self, slot: &Slot, ty: Scalar) -> Field {
        let column = &self.columns.0[self.columns.find(slot.offset())];
        let base = column.start * self.storage.lanes() + slot.offset() - column.start;
        let stride = if self.storage == Storage::Aos { 0 } else { column.len() as u32 };
        Field::stored(ty, base, stride, slot.shift() as u8, slot.width() as u8)
    }

    fn of_value(&self, id: RoutineId, value: Value) -> Field {
        let (routine, homes) = (&self.layout.program.routines[id], &self.layout.frame.homes[id]);
        let ty = routine.func.values.scalar(value).unwrap_or(Scalar::I64);
        match (routine.func.values.constant(value), homes.slot(routine.item_of(value))) {
            (None, Some(slot)) => self.of_slot(&homes.slots[slot], ty),
            (literal, _) => Field::literal(literal.unwrap_or(Const::new(ty, 0))),
        }
    }

    fn token(&self, id: RoutineId, point: PointId) -> TokenInfo {
        let program = &self.layout.program;
        let suspend = program.routines[id].suspend(point).expect("it is a suspension");
        let export = |export: &xir_core::Export| Export {
            name: export.name.clone(),
            field: self.of_value(id, export.value),
        };
        let binding = |bound: &xir_core::Binding| Binding {
            access: bound.access,
            field: self.of_value(id, bound.value),
        };
        let extension = |ext: &xir_core::Extension| Extension {
            name: ext.name.clone(),
            lifetime: ext.lifetime,
            bindings: ext.bindings.iter().map(binding).collect(),
        };
        let live = self.layout.frame.live_bits(program, id, point);
        TokenInfo {
            name: program.module.tokens[suspend.token].clone(),
            exports: suspend.exports.iter().map(export).collect(),
            extensions: suspend.extensions.iter().map(extension).collect(),
            live: live.ranges().iter().map(|bits| bits.start as u32..bits.end as u32).collect(),
        }
    }
}
