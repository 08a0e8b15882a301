//! Describes a layout to its host, as an [`Interface`].

use coro_abi::{
    Binding, Boundary, Export, Extension, Field, Interface, InterfaceError, Param, Parts, Storage,
    TILE_BYTES, TokenInfo,
};
use coro_prepare::{BoundaryCall, PointId};
use xir_core::{Const, Scalar, Suspend, Value};

use crate::columns::Columns;
use crate::coro::CoroLayout;
use crate::homes::Slot;
use crate::layout::Layout;

impl Layout {
    /// The interface of a split module over this layout. `counts` says whether `%out` has a counter.
    pub fn interface(&self, storage: Storage, counts: bool) -> Result<Interface, InterfaceError> {
        if u64::from(self.frame_bytes()) * u64::from(storage.lanes()) > TILE_BYTES.into() {
            return Err(InterfaceError::Tile);
        }
        let (prepared, fields) = (self.prepared(), Fields { storage, columns: Columns::new(self, storage) });
        let root = &self.certificate.module().funcs[self.certificate.root()];
        let param = |&value: &Value| {
            let name = root.values.names.get(value).map_or_else(|| value.as_u32().to_string(), str::to_owned);
            Param::new(name, root.values.ty(value))
        };
        let boundary = |BoundaryCall { callee, name, token, bindings }: &BoundaryCall| {
            let symbol = prepared.module().funcs[*callee].name.clone();
            Boundary::new(symbol, name.clone(), prepared.numbers().token(*token), bindings.clone())
        };
        let tokens = prepared.suspensions().into_iter().map(|(coro, point, suspend)| {
            fields.token(prepared.module().tokens[suspend.token].clone(), self.coro(coro.id), point, suspend)
        });
        Interface::try_from(Parts {
            root: root.name.clone(),
            start: format!("{}start", prepared.prefix()),
            step: format!("{}step", prepared.prefix()),
            params: root.params.iter().filter_map(param).collect(),
            results: root.results.clone(),
            frame_bytes: self.frame_bytes(),
            frame_align: self.frame_align(),
            storage,
            columns: fields.columns.all().to_vec(),
            token: fields.of_slot(&self.frame.token, Scalar::I32),
            tokens: tokens.collect(),
            boundaries: prepared.boundaries().iter().map(boundary).collect(),
            counts,
            fingerprint: self.fingerprint,
        })
    }
}

struct Fields {
    storage: Storage,
    columns: Columns,
}

impl Fields {
    fn of_slot(&self, slot: &Slot, ty: Scalar) -> Field {
        let column = &self.columns.all()[self.columns.find(slot.offset())];
        let base = column.start * self.storage.lanes() + slot.offset() - column.start;
        let stride = if self.storage == Storage::Aos { 0 } else { column.len() as u32 };
        Field::stored(ty, base, stride, slot.shift() as u8, slot.width() as u8)
    }

    /// The field of a scalar, or of the scalar slot that a writable binding points to.
    fn of_value(&self, coro: CoroLayout<'_>, value: Value) -> Field {
        let (values, local) =
            (&coro.func.values, coro.items.local(value).map(|local| &coro.items.locals[local]));
        let ty = values.scalar(value).or(local.and_then(|local| local.shape.scalar())).unwrap_or(Scalar::I64);
        match (
            values.constant(value),
            coro.slot(local.map_or(coro.items.of(value), |local| local.items.start)),
        ) {
            (None, Some(slot)) => self.of_slot(slot, ty),
            (literal, _) => Field::literal(literal.unwrap_or(Const::new(ty, 0))),
        }
    }

    fn token(&self, name: String, coro: CoroLayout<'_>, point: PointId, suspend: &Suspend) -> TokenInfo {
        let export =
            |export: &xir_core::Export| Export::new(export.name.clone(), self.of_value(coro, export.value));
        let binding =
            |bound: &xir_core::Binding| Binding::new(bound.access, self.of_value(coro, bound.value));
        let extension = |ext: &xir_core::Extension| {
            Extension::new(ext.name.clone(), ext.lifetime, ext.bindings.iter().map(binding).collect())
        };
        TokenInfo::new(
            name,
            suspend.exports.iter().map(export).collect(),
            suspend.extensions.iter().map(extension).collect(),
            coro.live_bits(point).ranges().iter().map(|bits| bits.start as u32..bits.end as u32).collect(),
        )
    }
}
