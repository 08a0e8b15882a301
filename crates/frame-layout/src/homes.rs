//! The slots of the frame, and which item has which.

use std::ops::Range;

use coro_prepare::PointId;
use xir_analysis::bits::stored_width;
use xir_analysis::items::Local;
use xir_analysis::{RangeSet, Set};
use xir_core::entity::packed_option::PackedOption;
use xir_core::entity::{PrimaryMap, SecondaryMap};

xir_core::id! {
    /// A slot of one coro.
    pub(crate) SlotId, "slot"
}

/// A run of bits in the frame. One of less than a byte stays within a byte, and any other is whole bytes.
#[derive(Clone, Debug, Default)]
pub struct Slot {
    /// The bits that it has: at least [`Self::bits`].
    pub(crate) range: Range<u64>,
    /// How many bits it needs.
    pub(crate) bits: u64,
    /// Its alignment in bytes.
    pub(crate) align: u32,
    /// The positions at which it is in use: first those of the points, then those between points.
    pub(crate) live: RangeSet,
    /// Whether it holds an `i32` or an `i64` in fewer than 32 bits.
    pub(crate) is_narrow: bool,
}

impl Slot {
    pub(crate) fn number(bits: u32, live: RangeSet) -> Self {
        let bits = stored_width(bits);
        Self { bits: bits.into(), align: bits.div_ceil(8), live, ..Self::default() }
    }

    pub(crate) fn bytes(size: u32, align: u32, live: RangeSet) -> Self {
        Self { bits: u64::from(size) * 8, align, live, ..Self::default() }
    }

    /// Its first bit in the frame.
    pub fn start(&self) -> u64 {
        self.range.start
    }

    /// The byte where it starts.
    pub fn offset(&self) -> u32 {
        (self.range.start / 8) as u32
    }

    /// Its lowest bit within that byte.
    pub fn shift(&self) -> u32 {
        (self.range.start % 8) as u32
    }

    /// How many bits it has.
    pub fn width(&self) -> u32 {
        (self.range.end - self.range.start) as u32
    }
}

/// The slots of one coro.
#[derive(Clone, Debug, Default)]
pub(crate) struct Homes {
    pub(crate) slots: PrimaryMap<SlotId, Slot>,
    /// The slot of each item that is ever stored, or is coalesced with one that is.
    pub(crate) of_item: Vec<PackedOption<SlotId>>,
    /// The slot of each `alloca` that is used in place.
    pub(crate) in_place: SecondaryMap<Local, PackedOption<SlotId>>,
    /// The slices of those.
    pub(crate) in_place_items: Set,
    /// The resident items that are not in place.
    pub(crate) residents: Set,
    /// The slot that says at which of its calls the coro is suspended.
    pub(crate) selector: Option<SlotId>,
    /// How many positions there are.
    pub(crate) positions: usize,
    /// The bits that the coro itself may have in use at each point.
    pub(crate) used: SecondaryMap<PointId, RangeSet>,
    /// The bits that its callers may have in use while it is suspended.
    pub(crate) callers: RangeSet,
}

impl Homes {
    #[inline]
    pub(crate) fn slot_id(&self, item: u32) -> Option<SlotId> {
        self.of_item.get(item as usize)?.expand()
    }

    #[inline]
    pub(crate) fn slot(&self, item: u32) -> Option<&Slot> {
        Some(&self.slots[self.slot_id(item)?])
    }

    /// Each `alloca` that is used in place, with its slot.
    pub(crate) fn locals_in_place(&self) -> impl Iterator<Item = (Local, SlotId)> {
        self.in_place.iter().filter_map(|(local, slot)| Some((local, slot.expand()?)))
    }
}
