//! Which fields of a function's slots are private: only `store` and Extensions write them, by literal indices,
//! and a function that gets their address never writes them.
//!
//! A `ref` gives access to its pointee and nothing around it, so any other write exposes just those bytes. Past
//! a run-time index, it exposes those bytes of every element.

use std::ops::Range;

use hashbrown::HashMap;
use xir_analysis::RangeSet;
use xir_analysis::memory::{Memory, Summaries};
use xir_analysis::places::{Place, Places};
use xir_core::entity::EntitySet;
use xir_core::{Block, Function, Op, Scalar, Shapes, UnOp, Value};

/// The private `bool` and integer fields that a function loads by literal indices, numbered from 0.
#[derive(Default)]
pub(super) struct Fields {
    /// Each with its slot and offset, sorted.
    fields: Vec<((Value, u32), Scalar)>,
    places: Places,
}

impl Fields {
    /// `blocks` are the reachable ones, each after its dominators. The `summaries` are asked for only if they matter.
    pub(super) fn of<'s>(
        func: &Function,
        blocks: &[Block],
        shapes: &Shapes,
        summaries: impl FnOnce() -> &'s Summaries,
    ) -> Self {
        let ops = || blocks.iter().flat_map(|&block| &func.blocks[block].insts).map(|inst| &inst.op);
        let (mut places, mut literals, mut loaded) = (Places::default(), HashMap::new(), Vec::new());
        for op in ops() {
            let named = |value| literals.get(&value).copied().unwrap_or(value);
            match *op {
                Op::Unary { op: UnOp::Copy, dst, a } if func.values.constant(named(a)).is_some() => {
                    literals.insert(dst, named(a));
                }
                Op::Gep { dst, base, index } => {
                    places.note(&Op::Gep { dst, base, index: named(index) }, &func.values, shapes);
                }
                Op::Alloca { .. } => places.note(op, &func.values, shapes),
                Op::Load { dst, ptr } => {
                    let ty = func.values.scalar(dst).filter(|ty| !ty.is_float());
                    loaded.extend(places.get(ptr).copied().filter(Place::is_fixed).zip(ty));
                }
                _ => {}
            }
        }
        if loaded.is_empty() {
            return Self::default();
        }

        let mut read = EntitySet::new();
        read.extend(loaded.iter().map(|(place, _)| place.root));
        let is_read = |&arg: &Value| places.get(arg).is_some_and(|place| read.contains(place.root));
        let (lends, none) =
            (ops().filter_map(Op::as_call).any(|call| call.args.iter().any(is_read)), Summaries::default());
        let memory =
            Memory { func, places: &places, summaries: if lends { summaries() } else { &none }, shapes };
        let mut exposed = Vec::new();
        for op in ops() {
            match *op {
                Op::Store { ptr, .. } if places.get(ptr).is_some_and(Place::is_fixed) => {}
                Op::View { base, .. } | Op::RefCast { base, .. } => {
                    exposed.extend(places.get(base).map(|&place| (place, 0..place.size)));
                }
                _ => memory.each_effect_on_place(op, |_, &place, effect| {
                    exposed.extend(effect.writes.then(|| (place, effect.range())));
                }),
            }
        }
        let (fixed, indexed): (Vec<_>, Vec<_>) = exposed.into_iter().partition(|(place, _)| place.is_fixed());
        let bytes: RangeSet =
            fixed.iter().map(|(it, part)| within(it, it.offset + part.start..it.offset + part.end)).collect();
        let arrays: RangeSet = indexed.iter().map(|(it, _)| within(it, it.extent())).collect();
        // A field within an array folds to a lower offset, so the range must begin with the pointee.
        let columns: RangeSet =
            indexed.iter().map(|(it, part)| within(it, it.folded..it.folded + part.end)).collect();
        loaded.retain(|(field, _)| {
            let has = |set: &RangeSet, at: u32| set.covers(within(field, at..at + 1));
            !(has(&bytes, field.offset) || has(&arrays, field.offset) && has(&columns, field.folded))
        });
        let mut fields: Vec<_> =
            loaded.into_iter().map(|(field, ty)| ((field.root, field.offset), ty)).collect();
        fields.sort_unstable();
        fields.dedup();
        Self { fields, places }
    }

    pub(super) fn types(&self) -> impl Iterator<Item = Scalar> {
        self.fields.iter().map(|&(_, ty)| ty)
    }

    /// The field that `ptr`, a `ref` to a scalar, points to.
    pub(super) fn at(&self, ptr: Value) -> Option<usize> {
        let place = self.places.get(ptr).filter(|place| place.is_fixed())?;
        self.fields.binary_search_by_key(&(place.root, place.offset), |&(key, _)| key).ok()
    }

    /// The fields in the slot of the `alloca` that defines `slot`.
    pub(super) fn within(&self, slot: Value) -> Range<usize> {
        self.fields.partition_point(|(key, _)| key.0 < slot)
            ..self.fields.partition_point(|(key, _)| key.0 <= slot)
    }
}

/// `bytes` of the slot of `place`, as numbers that no other slot's bytes have.
fn within(place: &Place, bytes: Range<u32>) -> Range<u64> {
    let first = u64::from(place.root.as_u32()) << 32;
    first + u64::from(bytes.start)..first + u64::from(bytes.end)
}
