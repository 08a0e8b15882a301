//! A typed map from the values of the source to their places in the frame.

use std::ops::Range;

use coro_analysis::Segment;
use coro_prepare::PointId;
use xir_analysis::items::Item;
use xir_core::{Block, Func, Module, Pos, Scalar, Value};

use crate::coro::CoroLayout;
use crate::homes::Slot;
use crate::layout::Layout;

/// Where a value waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Home {
    /// In the frame.
    #[non_exhaustive]
    Frame {
        /// The byte where it starts.
        offset: u32,
        /// Its lowest bit within that byte.
        shift: u32,
        /// How many bits it takes.
        bits: u32,
        /// Whether the code uses it there, so that it is never loaded or stored whole.
        in_place: bool,
    },
    /// Nowhere: it is computed again from other values.
    Recomputed,
    /// In the caller, which passes it again.
    Caller,
}

impl Home {
    pub(crate) fn of_slot(slot: &Slot) -> Self {
        Self::Frame { offset: slot.offset(), shift: slot.shift(), bits: slot.bits as u32, in_place: false }
    }

    /// Where `item` is at `point`, where it is live.
    pub(crate) fn of_item(coro: CoroLayout<'_>, point: PointId, item: u32) -> Self {
        match (coro.slot(item).filter(|_| coro.at(point).stored.contains(item)), coro.items.slice(item)) {
            (Some(slot), Some(slice)) if coro.in_place(slice.local).is_some() => {
                let (offset, bits) = (slot.offset() + slice.range.start, slice.range.len() as u32 * 8);
                Self::Frame { offset, shift: 0, bits, in_place: true }
            }
            (Some(slot), _) => Self::of_slot(slot),
            (None, _) if coro.saves.passed_again.contains(item) => Self::Caller,
            (None, _) => Self::Recomputed,
        }
    }
}

/// A `suspend`, or a call of a `coro`, in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Site {
    /// Its function.
    pub func: Func,
    /// Its block.
    pub block: Block,
    /// The index of the call among the block's instructions, or their number for a `suspend`.
    pub inst: u32,
}

impl Site {
    /// Its position in the front end's source.
    ///
    /// # Panics
    /// If `module` is not the one that was laid out.
    pub fn pos(self, module: &Module) -> Option<Pos> {
        let block = &module.funcs[self.func].blocks[self.block];
        block.insts.get(self.inst as usize).map_or(block.term_pos, |call| call.pos)
    }

    pub(crate) fn ending(segment: Segment) -> Self {
        Self { func: segment.func, block: segment.block, inst: segment.end }
    }

    pub(crate) fn of_point(coro: CoroLayout<'_>, point: PointId) -> Self {
        Self::ending(coro.blocks[coro.points[point].block].segment.expect("no pass adds a suspension point"))
    }
}

/// What a [`Location`] holds of its source value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Part {
    /// The scalar itself.
    Value,
    /// These bytes of what the `ref` points to.
    Pointee(Range<u32>),
    /// The index of the `gep` that defines the `ref`.
    Index,
    /// Elements of an array in a representation of the compiler's own: one field of each, or one bit for each.
    Rearranged,
}

/// Something that is live at a [`Site`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The value of the source and its function, unless the compiler made it up. A field of a slot that was last
    /// assigned some value goes by that value.
    pub source: Option<(Func, Value)>,
    /// What it holds of that.
    pub part: Part,
    /// Its type, if it is one scalar. A number may take fewer bits than its type has; the others are zero.
    pub ty: Option<Scalar>,
    /// Where it is.
    pub home: Home,
}

impl Layout {
    /// The module that was laid out, whose ids the sites and locations have.
    pub fn source(&self) -> &Module {
        self.certificate.module()
    }

    /// Its root.
    pub fn root(&self) -> Func {
        self.certificate.root()
    }

    /// Every site at which an instance can be suspended, but for the calls that were inlined.
    pub fn sites(&self) -> impl Iterator<Item = Site> {
        self.coros().flat_map(|coro| coro.coro.points.keys().map(move |point| Site::of_point(coro, point)))
    }

    /// What is live at `site`, which is found by a linear search among [`Self::sites`]. That includes the values of
    /// the callers into which its function was inlined.
    pub fn locations(&self, site: Site) -> Option<Vec<Location>> {
        let mut points =
            self.coros().flat_map(|coro| coro.coro.points.keys().map(move |point| (coro, point)));
        let (coro, point) = points.find(|&(coro, point)| Site::of_point(coro, point) == site)?;
        Some(self.locations_at(coro, point))
    }

    pub(crate) fn locations_at(&self, coro: CoroLayout<'_>, point: PointId) -> Vec<Location> {
        let locate = |item| {
            let (value, ty, bytes) = match coro.items.get(item) {
                Item::Value(value) => (value, coro.func.values.scalar(value), None),
                Item::Slice(slice) => {
                    (coro.items.locals[slice.local].root, slice.scalar, Some(slice.range.clone()))
                }
            };
            let source = self.prepared().source(coro.id, value);
            let funcs = &self.certificate.module().funcs;
            let pointee = source.and_then(|it| funcs[it.func].values.ty(it.value).pointee());
            let part = match (bytes, pointee) {
                _ if coro.items.bounds[value] != 0 => Part::Index,
                _ if source.is_some_and(|source| source.is_rearranged) => Part::Rearranged,
                (Some(bytes), Some(_)) => Part::Pointee(bytes),
                (None, Some(shape)) => Part::Pointee(0..coro.shapes.size(shape)),
                (_, None) => Part::Value,
            };
            Location {
                source: source.map(|it| (it.func, it.value)),
                part,
                ty,
                home: Home::of_item(coro, point, item),
            }
        };
        coro.at(point).live.iter().map(locate).collect()
    }
}
