//! Which fields of a function's slots are private: only `load`, `store` and Extensions reach them, by
//! literal indices.
//!
//! A `ref` gives access to its pointee and nothing around it, so any other use exposes just those bytes.

use xir_core::entity::SecondaryMap;
use xir_core::{Block, Function, Op, Scalar, Shapes, Value};

/// A place in the slot of the `alloca` that defines `slot`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    slot: Value,
    offset: u32,
}

/// The private `bool` and integer fields that a function loads, numbered from 0.
#[derive(Default)]
pub(super) struct Fields {
    fields: Vec<(Place, Scalar)>,
    places: SecondaryMap<Value, Option<Place>>,
}

impl Fields {
    /// `blocks` are the reachable ones, each after its dominators.
    pub(super) fn of(func: &Function, blocks: &[Block], shapes: &Shapes) -> Self {
        let mut places = SecondaryMap::<Value, Option<Place>>::new();
        let (mut fields, mut exposed) = (Vec::new(), Vec::new());
        let pointee = |value| func.values.ty(value).pointee();
        for inst in blocks.iter().flat_map(|&block| &func.blocks[block].insts) {
            let mut expose = |value| {
                if let Some((place, shape)) = places[value].and_then(|place| Some((place, pointee(value)?))) {
                    exposed.push((place, Place { offset: place.offset + shapes.size(shape), ..place }));
                }
            };
            match inst.op {
                Op::Alloca { dst } => places[dst] = Some(Place { slot: dst, offset: 0 }),
                Op::Gep { dst, base, index } => {
                    let part = pointee(base).zip(func.values.constant(index));
                    match part.and_then(|(shape, index)| shapes.part(shape, index.bits())) {
                        Some((at, _)) => {
                            places[dst] = places[base].map(|p| Place { offset: p.offset + at, ..p })
                        }
                        None => expose(base),
                    }
                }
                Op::Load { dst, ptr } => {
                    fields.extend(places[ptr].zip(func.values.scalar(dst).filter(|ty| !ty.is_float())));
                }
                Op::Assign { ptr, .. } => expose(ptr),
                Op::Store { .. } | Op::Unary { .. } | Op::Binary { .. } | Op::Compare { .. } => {}
                ref op => op.each_use(expose),
            }
        }
        fields.sort_unstable();
        fields.dedup();
        exposed.sort_unstable();
        let (mut exposed, mut covered_until) = (exposed.into_iter().peekable(), None);
        fields.retain(|&(field, _)| {
            while let Some((_, end)) = exposed.next_if(|&(start, _)| start <= field) {
                covered_until = covered_until.max(Some(end));
            }
            covered_until <= Some(field)
        });
        Self { fields, places }
    }

    pub(super) fn types(&self) -> impl Iterator<Item = Scalar> {
        self.fields.iter().map(|&(_, ty)| ty)
    }

    /// The field that `ptr`, a `ref` to a scalar, points to.
    pub(super) fn at(&self, ptr: Value) -> Option<usize> {
        self.fields.binary_search_by_key(&self.places[ptr]?, |&(place, _)| place).ok()
    }

    /// The fields in the slot of the `alloca` that defines `slot`.
    pub(super) fn within(&self, slot: Value) -> std::ops::Range<usize> {
        let start = self.fields.partition_point(|(place, _)| place.slot < slot);
        start..self.fields.partition_point(|(place, _)| place.slot <= slot)
    }
}
