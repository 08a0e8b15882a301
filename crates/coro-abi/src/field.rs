//! Typed access to one value of a suspended frame.

use serde::{Deserialize, Serialize};
use xir_core::{Const, Scalar};

/// Where the host finds a value in a tile: one frame in AoS, all the lanes' frames in SoA.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    ty: Scalar,
    /// The byte in lane 0.
    base: u32,
    /// Bytes from one lane to the next.
    stride: u32,
    shift: u8,
    /// A literal has no bits in the frame.
    bits: u8,
    literal: u64,
}

impl Field {
    /// `bits` bits from bit `shift` of the byte `base + stride * lane`: 16, 32 or 64 whole bits, or some within one
    /// byte. An [`Interface`](crate::Interface) refuses any other.
    #[doc(hidden)]
    pub fn stored(ty: Scalar, base: u32, stride: u32, shift: u8, bits: u8) -> Self {
        Self { ty, base, stride, shift, bits, literal: 0 }
    }

    /// A value that is known without the frame.
    #[doc(hidden)]
    pub fn literal(value: Const) -> Self {
        Self { literal: value.bits(), ..Self::stored(value.ty(), 0, 0, 0, 0) }
    }

    /// The type of its value.
    #[inline]
    pub fn ty(&self) -> Scalar {
        self.ty
    }

    /// The byte of the tile where it starts. A literal is nowhere.
    pub fn offset(&self, lane: usize) -> Option<usize> {
        (self.bits != 0).then(|| self.start(lane))
    }

    /// Its lowest bit within that byte.
    pub fn shift(&self) -> u32 {
        self.shift.into()
    }

    /// How many bits it takes, which may be fewer than its type has.
    pub fn bits(&self) -> u32 {
        self.bits.into()
    }

    /// Its value in `lane`.
    ///
    /// # Panics
    /// If `tile` is too short to hold it.
    #[inline]
    pub fn read(&self, tile: &[u8], lane: usize) -> Const {
        Const::new(self.ty, self.read_bits(tile, lane))
    }

    /// The bits of its value in `lane`, zero-extended.
    ///
    /// # Panics
    /// If `tile` is too short to hold it.
    #[inline(always)]
    pub fn read_bits(&self, tile: &[u8], lane: usize) -> u64 {
        // Each access has the field's own width: a wider load would wait for the code's last store to retire.
        let at = self.start(lane);
        if self.bits == 64 {
            u64::from_le_bytes(*chunk(tile, at))
        } else if self.bits > 16 {
            u32::from_le_bytes(*chunk(tile, at)).into()
        } else if self.bits > 8 {
            u16::from_le_bytes(*chunk(tile, at)).into()
        } else if self.bits == 0 {
            self.literal
        } else if self.ty == Scalar::Bool {
            u64::from(tile[at] & self.byte_mask() != 0)
        } else {
            u64::from((tile[at] & self.byte_mask()) >> self.shift)
        }
    }

    /// Sets it in `lane` to as many low bits of `value` as it holds. A literal stays as it is.
    ///
    /// # Panics
    /// If `tile` is too short to hold it.
    #[inline]
    pub fn write(&self, tile: &mut [u8], lane: usize, value: Const) {
        self.write_bits(tile, lane, value.bits());
    }

    /// As [`Self::write`], from the bits of the value.
    #[inline(always)]
    pub fn write_bits(&self, tile: &mut [u8], lane: usize, bits: u64) {
        let at = self.start(lane);
        if self.bits == 64 {
            *chunk_mut(tile, at) = bits.to_le_bytes();
        } else if self.bits == 8 {
            tile[at] = bits as u8;
        } else if self.bits > 16 {
            *chunk_mut(tile, at) = (bits as u32).to_le_bytes();
        } else if self.bits > 8 {
            *chunk_mut(tile, at) = (bits as u16).to_le_bytes();
        } else if self.bits != 0 {
            tile[at] = tile[at] & !self.byte_mask() | (bits as u8) << self.shift & self.byte_mask();
        }
    }

    /// Whether it is well formed, and inside a tile of `lanes` lanes and `tile_bytes` bytes.
    pub(crate) fn fits(&self, lanes: u32, tile_bytes: u64) -> bool {
        let formed = match self.bits {
            16 | 32 | 64 => self.shift == 0,
            bits => u32::from(self.shift) + u32::from(bits) <= 8,
        };
        let last = u64::from(self.base) + u64::from(self.stride) * u64::from(lanes - 1);
        formed && last + u64::from(self.bits.div_ceil(8)) <= tile_bytes
    }

    #[inline]
    fn start(&self, lane: usize) -> usize {
        self.base as usize + self.stride as usize * lane
    }

    #[inline]
    fn byte_mask(&self) -> u8 {
        (((1u16 << self.bits) - 1) << self.shift) as u8
    }
}

#[inline(always)]
fn chunk<const N: usize>(tile: &[u8], at: usize) -> &[u8; N] {
    tile.get(at..at.wrapping_add(N)).and_then(<[u8]>::as_array).expect("the tile holds the field")
}

#[inline(always)]
fn chunk_mut<const N: usize>(tile: &mut [u8], at: usize) -> &mut [u8; N] {
    tile.get_mut(at..at.wrapping_add(N)).and_then(<[u8]>::as_mut_array).expect("the tile holds the field")
}
