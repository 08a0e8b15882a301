//! Frames side by side, with their arenas.

use coro_abi::Interface;
use xir_core::Scalar;
use xir_core::host::{Buffer, Fault};

use crate::{Arenas, Frame};

/// The system would not give the memory for a [`Pool`]. It comes as a [`Fault::Host`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no memory for {frames} frames of {bytes} bytes each")]
pub struct NoRoom {
    frames: usize,
    bytes: usize,
}

impl NoRoom {
    pub(crate) fn fault(interface: &Interface, frames: usize) -> Fault {
        Fault::host(Self { frames, bytes: interface.frame_bytes() })
    }
}

/// Frames in whole tiles, side by side, with no bookkeeping. A frame takes no memory until it is started.
#[derive(Clone, Debug)]
pub struct Pool<'a> {
    interface: &'a Interface,
    tiles: Buffer,
    arenas: Arenas,
    len: usize,
}

impl<'a> Pool<'a> {
    /// `len` finished frames.
    pub fn new(interface: &'a Interface, len: usize) -> Result<Self, Fault> {
        let bytes = len.div_ceil(interface.lanes()).saturating_mul(interface.tile_bytes());
        let tiles = Buffer::zeroed(Scalar::I8, bytes as u64).map_err(|_| NoRoom::fault(interface, len))?;
        Ok(Self { interface, tiles, arenas: Arenas::default(), len })
    }

    /// `len` finished frames, each of which may use `arena_bytes` of arena in place of [`Arenas::DEFAULT_LIMIT`].
    pub fn with_arena_limit(interface: &'a Interface, len: usize, arena_bytes: usize) -> Result<Self, Fault> {
        Ok(Self { arenas: Arenas::new(arena_bytes), ..Self::new(interface, len)? })
    }

    /// See [`Arenas::trim`].
    pub fn trim(&mut self) {
        self.arenas.trim();
    }

    /// How many frames it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The frame at `index`.
    ///
    /// # Panics
    /// If there is none.
    #[inline]
    pub fn frame(&mut self, index: usize) -> Frame<'_> {
        let (start, lane) = self.locate(index);
        let tile = &mut self.tiles.bytes_mut()[start..][..self.interface.tile_bytes()];
        Frame::of(self.interface, tile, lane).with_arena(&mut self.arenas, index)
    }

    /// Moves the instance at `from` to `to` with its arena, and leaves `from` finished.
    ///
    /// # Panics
    /// If either is out of range.
    pub fn relocate(&mut self, from: usize, to: usize) {
        let ((source, source_lane), (target, target_lane)) = (self.locate(from), self.locate(to));
        let bytes = self.tiles.bytes_mut();
        for ((_, old), (_, new)) in
            self.interface.columns(source_lane).zip(self.interface.columns(target_lane))
        {
            bytes.copy_within(source + old.start..source + old.end, target + new.start);
        }
        if from != to {
            self.interface.finish(&mut bytes[source..], source_lane);
        }
        self.arenas.relocate(from, to);
    }

    /// Where the tile of frame `index` starts, and the lane.
    #[inline]
    fn locate(&self, index: usize) -> (usize, usize) {
        assert!(index < self.len, "frame {index} of a pool of {}", self.len);
        let lanes = self.interface.lanes();
        let lane = if lanes.is_power_of_two() { index & (lanes - 1) } else { index % lanes };
        ((index - lane) * self.interface.frame_bytes(), lane)
    }
}
