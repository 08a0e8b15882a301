//! Where each `ref` points, and whether two may overlap.
//!
//! A `ref` is never stored, selected or passed to a block, so each leads back to one root by a chain of `gep`s,
//! `view`s and `refcast`s. No points-to analysis is needed.

use std::ops::Range;

use hashbrown::HashMap;
use xir_core::entity::SecondaryMap;
use xir_core::{Function, Op, Shape, ShapeData, Shapes, Value, Values};

/// What kind of memory a root is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// An `alloca`. It overlaps no other root and no buffer, and a callee reaches only what it is passed.
    Slot,
    /// A parameter. It may overlap another, a buffer or the arena.
    Param,
    /// Bytes of the arena. They may overlap a parameter but no buffer, and any call may write them.
    Arena,
}

/// What a `ref` points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The slot, parameter or `arena` reference that it is derived from.
    pub root: Value,
    /// The kind of that root.
    pub space: Space,
    /// The last `gep` on the way whose index is checked at run time, or else the root.
    pub base: Value,
    /// Where it starts within `base`.
    pub offset: u32,
    /// Its offset in the root if every array index were 0, which a field has in common in all elements.
    pub folded: u32,
    /// Its shape.
    pub shape: Shape,
    /// Its size in bytes.
    pub size: u32,
    bounds: (u32, u32),
}

impl Place {
    /// Whether it is at a literal offset from its root.
    #[inline]
    pub fn is_fixed(&self) -> bool {
        self.base == self.root
    }

    /// The bytes of the root that it stays within, whatever its indices are.
    #[inline]
    pub fn extent(&self) -> Range<u32> {
        self.bounds.0..self.bounds.1
    }

    /// Whether the two may share a byte. The answer holds while neither's base is computed again.
    pub fn may_overlap(&self, other: &Self) -> bool {
        if self.root != other.root {
            return self.space != Space::Slot && other.space != Space::Slot;
        }
        let is_beside = self.offset + self.size <= other.offset || other.offset + other.size <= self.offset;
        self.bounds.0 < other.bounds.1
            && other.bounds.0 < self.bounds.1
            && !(self.base == other.base && is_beside)
    }
}

/// A `gep` whose index is checked at run time.
#[derive(Clone, Copy, Debug)]
pub struct Indexing {
    /// The `ref` to the array.
    pub array: Value,
    /// The index.
    pub index: Value,
}

/// The places of a function's references.
#[derive(Clone, Debug, Default)]
pub struct Places {
    /// One more than each reference's position in `places`.
    numbers: SecondaryMap<Value, u32>,
    /// Each place, with the `gep` that is its base.
    places: Vec<(Place, Option<Indexing>)>,
}

impl Places {
    /// The places of every `ref` of `func` that a root leads to.
    pub fn new(func: &Function, shapes: &Shapes) -> Self {
        let mut places = Self::of_params(func, shapes);
        // Blocks come in any order, so an operation may have to wait for its operand.
        let (mut waiting, mut ready) = (HashMap::<Value, Vec<&Op>>::new(), Vec::new());
        for op in func.blocks.values().flat_map(|block| &block.insts).map(|inst| &inst.op) {
            match *op {
                Op::Gep { base, .. } | Op::RefCast { base, .. } | Op::View { base, .. }
                    if places.get(base).is_none() =>
                {
                    waiting.entry(base).or_default().push(op);
                }
                _ if op.defs().first().is_some_and(|&dst| func.values.ty(dst).pointee().is_some()) => {
                    ready.push(op)
                }
                _ => {}
            }
            while let Some(op) = ready.pop() {
                places.note(op, &func.values, shapes);
                if !waiting.is_empty() {
                    ready.extend(waiting.remove(&op.defs()[0]).into_iter().flatten());
                }
            }
        }
        places
    }

    /// The places of the parameters alone. [`Self::note`] adds the others, each before its uses.
    pub fn of_params(func: &Function, shapes: &Shapes) -> Self {
        let mut places = Self::default();
        func.params.iter().for_each(|&param| places.add_root(param, Space::Param, &func.values, shapes));
        places
    }

    /// Works out the place of the `ref` that `op` defines, if it does.
    #[inline]
    pub fn note(&mut self, op: &Op, values: &Values, shapes: &Shapes) {
        let (dst, from, offset) = match *op {
            Op::Alloca { dst } => return self.add_root(dst, Space::Slot, values, shapes),
            Op::RefCast { dst, base } => (dst, base, Ok(0)),
            Op::View { offset, dst, base } => (dst, base, Ok(offset)),
            Op::Gep { dst, base, index } => {
                let whole = values.ty(base).pointee().zip(values.constant(index));
                let part = whole.and_then(|(shape, index)| shapes.part(shape, index.bits()));
                (dst, base, part.map(|part| part.0).ok_or(Indexing { array: base, index }))
            }
            _ => return op.defs().iter().for_each(|&dst| self.add_root(dst, Space::Arena, values, shapes)),
        };
        let (Some(&(outer, indexing)), Some(shape)) = (self.entry(from), values.ty(dst).pointee()) else {
            return;
        };
        let is_element =
            matches!(op, Op::Gep { .. }) && matches!(shapes.data(outer.shape), ShapeData::Array(..));
        let folded = outer.folded + offset.ok().filter(|_| !is_element).unwrap_or(0);
        let place = Place { folded, shape, size: shapes.size(shape), ..outer };
        match offset.map(|offset| outer.offset + offset) {
            Ok(offset) if outer.is_fixed() => {
                self.add(dst, Place { offset, bounds: (offset, offset + place.size), ..place }, None);
            }
            Ok(offset) => self.add(dst, Place { offset, ..place }, indexing),
            Err(indexing) => self.add(dst, Place { base: dst, offset: 0, ..place }, Some(indexing)),
        }
    }

    #[inline]
    fn add_root(&mut self, root: Value, space: Space, values: &Values, shapes: &Shapes) {
        if let Some(shape) = values.ty(root).pointee() {
            if self.places.is_empty() {
                self.numbers.resize(values.len());
                self.places.reserve(16);
            }
            let size = shapes.size(shape);
            self.add(
                root,
                Place { root, space, base: root, offset: 0, folded: 0, shape, size, bounds: (0, size) },
                None,
            );
        }
    }

    fn add(&mut self, value: Value, place: Place, indexing: Option<Indexing>) {
        self.places.push((place, indexing));
        self.numbers[value] = self.places.len() as u32;
    }

    #[inline]
    fn entry(&self, value: Value) -> Option<&(Place, Option<Indexing>)> {
        self.places.get((self.numbers[value] as usize).wrapping_sub(1))
    }

    /// The place of `value`, if it is a reference.
    #[inline]
    pub fn get(&self, value: Value) -> Option<&Place> {
        self.entry(value).map(|entry| &entry.0)
    }

    /// The run-time indices on the way to `value`, innermost first.
    #[inline]
    pub fn path(&self, value: Value) -> impl Iterator<Item = Indexing> {
        let last = |value| self.entry(value)?.1;
        std::iter::successors(last(value), move |inner| last(inner.array))
    }

    /// Whether any place has a run-time index.
    pub(crate) fn has_indices(&self) -> bool {
        self.places.iter().any(|entry| entry.1.is_some())
    }
}
