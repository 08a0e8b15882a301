//! Which fields of a function's slots are private: only `store` and Extensions write them, by literal indices,
//! and a function that gets their address never writes them.
//!
//! A `ref` gives access to its pointee and nothing around it, so any other write exposes just those bytes. Past
//! a run-time index, it exposes those bytes of every element.

use std::ops::Range;

use xir_core::entity::{EntitySet, SecondaryMap};
use xir_core::{Block, Function, Module, Op, Scalar, Shape, ShapeData, Shapes, UnOp, Value};

use super::lent::{Param, Writes};

/// A place in the pointee of `slot`, which is an `alloca` or a parameter.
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
pub(super) struct Target {
    /// Where its literal indices lead, up to the first that is not one.
    place: Place,
    /// The size of the array at `place`, if that is indexed at run time.
    array: Option<u32>,
    /// Where it would point if every array index were 0. A field has the same in all elements.
    folded: Place,
}

impl Target {
    /// The `alloca` or parameter that it points into.
    pub(super) fn root(self) -> Value {
        self.place.slot
    }

    pub(super) fn is_exact(self) -> bool {
        self.array.is_none()
    }

    /// The bytes of its root that a pointee of `size` bytes can lie in.
    pub(super) fn bytes(self, size: u32) -> Range<u32> {
        self.place.offset..self.place.offset + self.array.unwrap_or(size)
    }

    fn exact(self) -> Option<Place> {
        self.is_exact().then_some(self.place)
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

/// What an instruction does with a `ref`.
pub(super) enum Effect {
    Load(Scalar),
    Store,
    /// It is this argument of a call.
    Pass(Param),
    /// Any byte of the pointee may change.
    Write,
}

/// What each `ref` of a function can point to.
#[derive(Default)]
pub(super) struct Targets(SecondaryMap<Value, Option<Target>>);

impl Targets {
    /// Also shows `visit` each effect, with its target and the size of the pointee. `blocks` are the reachable ones,
    /// each after its dominators.
    pub(super) fn of(
        func: &Function,
        blocks: &[Block],
        shapes: &Shapes,
        mut visit: impl FnMut(Target, u32, Effect),
    ) -> Self {
        let mut targets = SecondaryMap::<Value, Option<Target>>::new();
        let mut named_literals = SecondaryMap::<Value, Option<u64>>::new();
        let pointee = |value| func.values.ty(value).pointee();
        let whole = |slot| {
            let place = Place { slot, offset: 0 };
            Some(Target { place, array: None, folded: place })
        };
        for &param in func.params.iter().filter(|&&param| pointee(param).is_some()) {
            targets[param] = whole(param);
        }
        for inst in blocks.iter().flat_map(|&block| &func.blocks[block].insts) {
            let literal = |value| func.values.constant(value).map(|c| c.bits()).or(named_literals[value]);
            let mut note = |value, effect| {
                if let Some((target, shape)) = targets[value].zip(pointee(value)) {
                    visit(target, shapes.size(shape), effect);
                }
            };
            match inst.op {
                Op::Alloca { dst } => targets[dst] = whole(dst),
                Op::Gep { dst, base, index } => {
                    let whole = targets[base].zip(pointee(base));
                    targets[dst] = whole.map(|(target, shape)| target.part(shapes, shape, literal(index)));
                }
                Op::Load { dst, ptr } => {
                    func.values.scalar(dst).into_iter().for_each(|ty| note(ptr, Effect::Load(ty)))
                }
                Op::Store { ptr, .. } => note(ptr, Effect::Store),
                Op::Assign { ptr, .. } => note(ptr, Effect::Write),
                Op::Unary { op: UnOp::Copy, dst, a } => named_literals[dst] = literal(a),
                Op::Unary { .. } | Op::Binary { .. } | Op::Compare { .. } => {}
                ref op => match op.as_call() {
                    Some(call) => call
                        .args
                        .iter()
                        .zip(0..)
                        .for_each(|(&arg, at)| note(arg, Effect::Pass((call.callee, at)))),
                    None => op.each_use(|value| note(value, Effect::Write)),
                },
            }
        }
        Self(targets)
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
    targets: Targets,
}

impl Fields {
    /// `blocks` are the reachable ones, each after its dominators.
    pub(super) fn of(module: &Module, func: &Function, blocks: &[Block], writes: &mut Writes) -> Self {
        let (mut loaded, mut exposed, mut passed) = (Vec::new(), Vec::new(), Vec::new());
        let targets = Targets::of(func, blocks, &module.shapes, |target, size, effect| match effect {
            Effect::Load(ty) if target.is_exact() && !ty.is_float() => loaded.push((target, ty)),
            Effect::Load(_) => {}
            Effect::Store if target.is_exact() => {}
            Effect::Store | Effect::Write => exposed.push((target, size)),
            Effect::Pass(param) => passed.push((target, param)),
        });
        // Parameters may alias, and a caller's slot outlives the call.
        let params: hashbrown::HashSet<&Value> = func.params.iter().collect();
        loaded.retain(|(target, _)| !params.contains(&target.root()));
        let mut read = EntitySet::new();
        read.extend(loaded.iter().map(|(target, _)| target.root()));
        for (target, param) in passed.into_iter().filter(|(target, _)| read.contains(target.root())) {
            exposed.extend(writes.of(module, param).iter().map(|bytes| match target.exact() {
                Some(place) => (Target { place: place.plus(bytes.start), ..target }, bytes.end - bytes.start),
                // A field within an array folds to a lower offset, so the range must begin with the pointee.
                None => (target, bytes.end),
            }));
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
        self.fields.binary_search_by_key(&self.targets.0[ptr]?.exact()?, |&(place, _)| place).ok()
    }

    /// The fields in the slot of the `alloca` that defines `slot`.
    pub(super) fn within(&self, slot: Value) -> Range<usize> {
        let start = self.fields.partition_point(|(place, _)| place.slot < slot);
        start..self.fields.partition_point(|(place, _)| place.slot <= slot)
    }
}
