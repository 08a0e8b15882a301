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
    pub fn stored(ty: Scalar, base: u32, stride: u32, shift: u8, bits: u8) -> Self {
        Self { ty, base, stride, shift, bits, literal: 0 }
    }

    /// A value that is known without the frame.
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
        let at = self.start(lane);
        let bits = match self.bits {
            0 => self.literal,
            64 => u64::from_le_bytes(chunk(tile, at)),
            32 => u32::from_le_bytes(chunk(tile, at)).into(),
            16 => u16::from_le_bytes(chunk(tile, at)).into(),
            _ if self.ty == Scalar::Bool => u64::from(tile[at] & self.byte_mask() != 0),
            _ => u64::from((tile[at] & self.byte_mask()) >> self.shift),
        };
        Const::new(self.ty, bits)
    }

    /// Sets it in `lane` to as many low bits of `value` as it holds. A literal stays as it is.
    ///
    /// # Panics
    /// If `tile` is too short to hold it.
    #[inline]
    pub fn write(&self, tile: &mut [u8], lane: usize, value: Const) {
        let (at, bytes) = (self.start(lane), value.bits().to_le_bytes());
        match self.bits {
            0 => {}
            64 => tile[at..at + 8].copy_from_slice(&bytes),
            32 => tile[at..at + 4].copy_from_slice(&bytes[..4]),
            16 => tile[at..at + 2].copy_from_slice(&bytes[..2]),
            _ => tile[at] = tile[at] & !self.byte_mask() | bytes[0] << self.shift & self.byte_mask(),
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

#[inline]
fn chunk<const N: usize>(tile: &[u8], at: usize) -> [u8; N] {
    *tile[at..].first_chunk().expect("the tile holds the field")
}
