//! Describes a layout to its host, as an [`Interface`].

use coro_abi::{
    Binding, Boundary, Export, Extension, Field, Interface, InterfaceError, Param, Parts, Storage,
    TILE_BYTES, TokenInfo,
};
use xir_core::{Const, Scalar, Value};

use crate::Layout;
use crate::columns::Columns;
use crate::frame::Slot;
use crate::routine::{Extern, PointId, RoutineId};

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
        Param::new(name, root.values.ty(value))
    };
    let boundary = |(at, Extern { token, name, bindings }): (usize, &Extern)| {
        Boundary::new(
            format!("{prefix}boundary.{at}.{name}"),
            name.clone(),
            program.numbers.token(*token),
            bindings.clone(),
        )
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
        columns: columns.all().to_vec(),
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
        let column = &self.columns.all()[self.columns.find(slot.offset())];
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
        let export =
            |export: &xir_core::Export| Export::new(export.name.clone(), self.of_value(id, export.value));
        let binding = |bound: &xir_core::Binding| Binding::new(bound.access, self.of_value(id, bound.value));
        let extension = |ext: &xir_core::Extension| {
            Extension::new(ext.name.clone(), ext.lifetime, ext.bindings.iter().map(binding).collect())
        };
        let live = self.layout.frame.live_bits(program, id, point);
        TokenInfo::new(
            program.module.tokens[suspend.token].clone(),
            suspend.exports.iter().map(export).collect(),
            suspend.extensions.iter().map(extension).collect(),
            live.ranges().iter().map(|bits| bits.start as u32..bits.end as u32).collect(),
        )
    }
}
