//! Frames, and a pool of them.

use std::fmt;

use coro_abi::{Interface, TokenInfo};
use xir_core::host::{Buffer, Fault};
use xir_core::{Const, Scalar};

use crate::mismatch;

/// One instance: a lane of a tile. It is plain data, and whatever its bytes are, stepping it stays in bounds.
pub struct Frame<'a> {
    pub(crate) interface: &'a Interface,
    pub(crate) tile: &'a mut [u8],
    pub(crate) lane: usize,
}

impl<'a> Frame<'a> {
    /// The frame in `lane` of the caller's own `tile`, which has [`Interface::tile_bytes`].
    pub fn new(interface: &'a Interface, tile: &'a mut [u8], lane: usize) -> Result<Self, Fault> {
        let (bytes, lanes) = (interface.tile_bytes(), interface.lanes());
        if tile.len() != bytes || lane >= lanes {
            return Err(mismatch(format_args!("a tile of this program has {bytes} bytes and {lanes} lanes")));
        }
        Ok(Self { interface, tile, lane })
    }

    /// The same frame, for a shorter time. A hot loop that hands this to its rare path can keep its own in registers.
    #[inline(always)]
    pub fn reborrow(&mut self) -> Frame<'_> {
        Frame { interface: self.interface, tile: self.tile, lane: self.lane }
    }

    /// The program that it belongs to.
    pub fn interface(&self) -> &'a Interface {
        self.interface
    }

    /// The token that it waits at. A finished frame has none.
    #[inline]
    pub fn token(&self) -> Option<&'a TokenInfo> {
        self.interface.token(self.waiting_at())
    }

    /// The exports of that token, as declared.
    pub fn exports(&self) -> impl Iterator<Item = (&'a str, Const)> {
        let exports = self.token().map_or(&[][..], TokenInfo::exports);
        exports.iter().map(|export| (export.name(), export.field().read(self.tile, self.lane)))
    }

    /// Its [`Interface::frame_bytes`], in the order that every storage shares.
    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.interface.frame_bytes()];
        self.interface.extract(self.tile, self.lane, &mut bytes);
        bytes
    }

    /// Overwrites it with what [`Self::bytes`] gave. Only their number is checked: see [`Self::restore`].
    pub fn set_bytes(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        let size = self.interface.frame_bytes();
        if bytes.len() != size {
            return Err(mismatch(format_args!(
                "a frame of this program has {size} bytes, not {}",
                bytes.len()
            )));
        }
        self.interface.insert(self.tile, self.lane, bytes);
        Ok(())
    }

    #[inline]
    pub(crate) fn waiting_at(&self) -> u32 {
        self.interface.waiting_at(self.tile, self.lane)
    }

    /// Whether it is laid out as `interface` says.
    #[inline]
    pub(crate) fn follows(&self, interface: &Interface) -> bool {
        std::ptr::eq(self.interface, interface) || alike(self.interface, interface)
    }
}

#[cold]
fn alike(one: &Interface, other: &Interface) -> bool {
    let key = |it: &Interface| (it.fingerprint(), it.storage(), it.frame_bytes());
    key(one) == key(other)
}

impl fmt::Debug for Frame<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frame").field("token", &self.token().map(TokenInfo::name)).finish_non_exhaustive()
    }
}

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
    len: usize,
}

impl<'a> Pool<'a> {
    /// `len` finished frames.
    pub fn new(interface: &'a Interface, len: usize) -> Result<Self, Fault> {
        let bytes = len.div_ceil(interface.lanes()).saturating_mul(interface.tile_bytes());
        let tiles = Buffer::zeroed(Scalar::I8, bytes as u64).map_err(|_| NoRoom::fault(interface, len))?;
        Ok(Self { interface, tiles, len })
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
        Frame { interface: self.interface, tile, lane }
    }

    /// Moves the instance at `from` to `to`, and leaves `from` finished.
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
