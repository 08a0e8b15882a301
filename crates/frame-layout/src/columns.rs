//! Cuts a frame into the columns that a tile stores apart.

use std::ops::Range;

use coro_abi::Storage;

use crate::homes::Slot;
use crate::layout::Layout;

/// The columns of a frame: the shortest aligned runs of bytes that no slot crosses. In SoA each is an array over
/// the lanes, so slots that overlap share a column, and never another lane's bytes.
#[derive(Clone, Debug)]
pub struct Columns(Vec<Range<u32>>);

impl Columns {
    /// The columns of `layout` in `storage`. An AoS frame is one column.
    pub fn new(layout: &Layout, storage: Storage) -> Self {
        let (frame, bytes) = (&layout.frame, layout.frame_bytes());
        let slots = frame.homes.values().flat_map(|homes| homes.slots.values()).chain([&frame.token]);
        let extent = |slot: &Slot| (slot.offset(), slot.range.end.div_ceil(8) as u32, slot.align);
        let mut extents = match storage {
            Storage::Soa { .. } => slots.map(extent).collect(),
            _ => vec![(0, bytes, 1)],
        };
        extents.sort_unstable();
        let mut merged: Vec<(u32, u32, u32)> = Vec::new();
        for (mut start, mut end, mut align) in extents {
            while let Some(last) = merged.pop_if(|last| last.1 > start / align * align) {
                (start, end, align) = (start.min(last.0), end.max(last.1), align.max(last.2));
            }
            merged.push((start / align * align, end.next_multiple_of(align), align));
        }
        let mut cuts: Vec<u32> = merged.iter().flat_map(|&(start, end, _)| [start, end]).collect();
        cuts.insert(0, 0);
        cuts.push(bytes);
        cuts.dedup();
        Self(cuts.windows(2).map(|pair| pair[0]..pair[1]).collect())
    }

    /// All of them, ascending.
    pub fn all(&self) -> &[Range<u32>] {
        &self.0
    }

    /// The position of the one that has byte `offset`.
    pub fn find(&self, offset: u32) -> usize {
        self.0.partition_point(|column| column.end <= offset)
    }
}
