//! Which fields of a function's slots are private: only `store` and Extensions write them, by literal indices,
//! and their address goes nowhere.
//!
//! A `ref` gives access to its pointee and nothing around it, so any other use exposes just those bytes. Past
//! a run-time index, it exposes those bytes of every element.

use std::ops::Range;

use xir_core::entity::SecondaryMap;
use xir_core::{Block, Function, Op, Scalar, Shape, ShapeData, Shapes, UnOp, Value};

/// A place in the slot of the `alloca` that defines `slot`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    slot: Value,
    offset: u32,
}

impl Place {
    fn plus(self, bytes: u32) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

/// What a `ref` can point to.
#[derive(Clone, Copy)]
struct Target {
    /// Where its literal indices lead, up to the first that is not one.
    place: Place,
    /// The size of the array at `place`, if that is indexed at run time.
    array: Option<u32>,
    /// Where it would point if every array index were 0. A field has the same in all elements.
    folded: Place,
}

impl Target {
    fn exact(self) -> Option<Place> {
        self.array.is_none().then_some(self.place)
    }

    /// One level down in `shape`.
    fn part(self, shapes: &Shapes, shape: Shape, index: Option<u64>) -> Self {
        let at = index.and_then(|index| shapes.part(shape, index)).map(|(at, _)| at);
        let field = at.filter(|_| matches!(shapes.data(shape), ShapeData::Struct(_)));
        let folded = self.folded.plus(field.unwrap_or(0));
        match (self.array, at) {
            (Some(_), _) => Self { folded, ..self },
            (None, Some(at)) => Self { place: self.place.plus(at), array: None, folded },
            (None, None) => Self { array: Some(shapes.size(shape)), folded, ..self },
        }
    }
}

/// A union of byte ranges, each a start and an end.
struct Cover(Vec<(Place, Place)>);

impl Cover {
    fn of(ranges: impl Iterator<Item = (Place, u32)>) -> Self {
        let mut ranges: Vec<_> = ranges.map(|(start, size)| (start, start.plus(size))).collect();
        ranges.sort_unstable();
        (1..ranges.len()).for_each(|at| ranges[at].1 = ranges[at].1.max(ranges[at - 1].1));
        Self(ranges)
    }

    fn contains(&self, place: Place) -> bool {
        let before = &self.0[..self.0.partition_point(|&(start, _)| start <= place)];
        before.last().is_some_and(|&(_, end)| place < end)
    }
}

/// The private `bool` and integer fields that a function loads by literal indices, numbered from 0.
#[derive(Default)]
pub(super) struct Fields {
    fields: Vec<(Place, Scalar)>,
    targets: SecondaryMap<Value, Option<Target>>,
}

impl Fields {
    /// `blocks` are the reachable ones, each after its dominators.
    pub(super) fn of(func: &Function, blocks: &[Block], shapes: &Shapes) -> Self {
        let mut targets = SecondaryMap::<Value, Option<Target>>::new();
        let mut named_literals = SecondaryMap::<Value, Option<u64>>::new();
        let (mut loaded, mut exposed) = (Vec::new(), Vec::new());
        let pointee = |value| func.values.ty(value).pointee();
        for inst in blocks.iter().flat_map(|&block| &func.blocks[block].insts) {
            let literal = |value| func.values.constant(value).map(|c| c.bits()).or(named_literals[value]);
            let mut expose = |value| {
                exposed.extend(targets[value].and_then(|to| Some((to, shapes.size(pointee(value)?)))));
            };
            let exact = |ptr| targets[ptr].filter(|target| target.array.is_none());
            match inst.op {
                Op::Alloca { dst } => {
                    let place = Place { slot: dst, offset: 0 };
                    targets[dst] = Some(Target { place, array: None, folded: place });
                }
                Op::Gep { dst, base, index } => {
                    let whole = targets[base].zip(pointee(base));
                    targets[dst] = whole.map(|(target, shape)| target.part(shapes, shape, literal(index)));
                }
                Op::Load { dst, ptr } => {
                    loaded.extend(exact(ptr).zip(func.values.scalar(dst).filter(|ty| !ty.is_float())));
                }
                Op::Store { ptr, .. } if exact(ptr).is_some() => {}
                Op::Store { ptr, .. } | Op::Assign { ptr, .. } => expose(ptr),
                Op::Unary { op: UnOp::Copy, dst, a } => named_literals[dst] = literal(a),
                Op::Unary { .. } | Op::Binary { .. } | Op::Compare { .. } => {}
                ref op => op.each_use(expose),
            }
        }
        let bytes = Cover::of(exposed.iter().filter_map(|&(to, size)| Some((to.exact()?, size))));
        let arrays = Cover::of(exposed.iter().filter_map(|&(to, _)| Some((to.place, to.array?))));
        let columns =
            Cover::of(exposed.iter().filter_map(|&(to, size)| to.array.and(Some((to.folded, size)))));
        let is_exposed = |field: &Target| {
            bytes.contains(field.place) || (arrays.contains(field.place) && columns.contains(field.folded))
        };
        let private = loaded.into_iter().filter(|(field, _)| !is_exposed(field));
        let mut fields: Vec<_> = private.map(|(field, ty)| (field.place, ty)).collect();
        fields.sort_unstable();
        fields.dedup();
        Self { fields, targets }
    }

    pub(super) fn types(&self) -> impl Iterator<Item = Scalar> {
        self.fields.iter().map(|&(_, ty)| ty)
    }

    /// The field that `ptr`, a `ref` to a scalar, points to.
    pub(super) fn at(&self, ptr: Value) -> Option<usize> {
        self.fields.binary_search_by_key(&self.targets[ptr]?.exact()?, |&(place, _)| place).ok()
    }

    /// The fields in the slot of the `alloca` that defines `slot`.
    pub(super) fn within(&self, slot: Value) -> Range<usize> {
        let start = self.fields.partition_point(|(place, _)| place.slot < slot);
        start..self.fields.partition_point(|(place, _)| place.slot <= slot)
    }
}
