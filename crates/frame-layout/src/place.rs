//! References as a root and a path. No reference is ever saved: it is built again from these.

use std::ops::Range;

use smallvec::SmallVec;
use xir_core::entity::SecondaryMap;
use xir_core::{Op, Shape, Shapes, Value, Values};

/// An array on the way to a [`Place`], entered at an index that is known only at run time.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// Where the array starts within what came before.
    pub offset: u32,
    /// Its shape.
    pub array: Shape,
    /// The index.
    pub index: Value,
}

/// What a `ref` points to.
#[derive(Clone, Debug)]
pub struct Place {
    /// A slot or a parameter.
    pub root: Value,
    /// The arrays entered, outermost first.
    pub steps: SmallVec<[Step; 1]>,
    /// Where it starts within the last of them, or within the root.
    pub offset: u32,
    /// Its shape.
    pub shape: Shape,
}

impl Place {
    /// The bytes of the root that it may be, with their shape.
    pub(crate) fn extent(&self, shapes: &Shapes) -> (Range<u32>, Shape) {
        let first = self.steps.first();
        let (start, shape) = first.map_or((self.offset, self.shape), |step| (step.offset, step.array));
        (start..start + shapes.size(shape), shape)
    }

    /// Counts from `root`, which starts at `start` within the old one.
    pub(crate) fn rebase(&mut self, root: Value, start: u32) {
        *self.steps.first_mut().map_or(&mut self.offset, |step| &mut step.offset) -= start;
        self.root = root;
    }
}

/// The places of a function's references.
#[derive(Clone, Debug, Default)]
pub struct Places {
    list: Vec<Place>,
    /// From 1.
    numbers: SecondaryMap<Value, u32>,
    /// Bytes of a root that need have no shape, each under a value of its own, ascending.
    spans: Vec<(Value, Value, Range<u32>)>,
}

impl Places {
    /// The place of `value`, if it is a reference that is followed.
    #[inline]
    pub fn get(&self, value: Value) -> Option<&Place> {
        self.list.get((self.numbers[value] as usize).wrapping_sub(1))
    }

    pub(crate) fn get_mut(&mut self, value: Value) -> Option<&mut Place> {
        self.list.get_mut((self.numbers[value] as usize).wrapping_sub(1))
    }

    /// Whether any has an index that is known only at run time.
    pub(crate) fn has_steps(&self) -> bool {
        self.list.iter().any(|place| !place.steps.is_empty())
    }

    /// Lets `value`, which is new, stand for `range` of `root`.
    pub(crate) fn add_span(&mut self, value: Value, root: Value, range: Range<u32>) {
        self.spans.push((value, root, range));
    }

    /// The root and the bytes that `value` stands for, if it is a span.
    pub(crate) fn span(&self, value: Value) -> Option<(&Place, Range<u32>)> {
        let (_, root, range) = &self.spans[self.spans.binary_search_by_key(&value, |span| span.0).ok()?];
        Some((self.get(*root)?, range.clone()))
    }

    /// Follows `root` from now on, if it is a reference.
    pub(crate) fn add_root(&mut self, root: Value, values: &Values) {
        if let Some(shape) = values.ty(root).pointee() {
            self.set(root, Place { root, steps: SmallVec::new(), offset: 0, shape });
        }
    }

    /// Follows the reference that `op` derives from a followed one, if it does.
    pub(crate) fn follow(&mut self, op: &Op, values: &Values, shapes: &Shapes) {
        let (Op::Gep { dst, base, .. } | Op::RefCast { dst, base } | Op::View { dst, base, .. }) = *op else {
            return;
        };
        let (Some(base), Some(shape)) = (self.get(base), values.ty(dst).pointee()) else { return };
        let mut place = Place { shape, ..base.clone() };
        match *op {
            Op::View { offset, .. } => place.offset += offset,
            Op::Gep { index, .. } => match literal_part(base.shape, index, values, shapes) {
                Some(offset) => place.offset += offset,
                None => {
                    let offset = std::mem::take(&mut place.offset);
                    place.steps.push(Step { offset, array: base.shape, index });
                }
            },
            _ => {}
        }
        self.set(dst, place);
    }

    fn set(&mut self, value: Value, place: Place) {
        self.list.push(place);
        self.numbers[value] = self.list.len() as u32;
    }
}

/// The offset that `index` selects in `shape`, if it is a literal in range.
pub(crate) fn literal_part(shape: Shape, index: Value, values: &Values, shapes: &Shapes) -> Option<u32> {
    Some(shapes.part(shape, values.constant(index)?.bits())?.0)
}
