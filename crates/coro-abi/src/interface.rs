//! All that a host needs to run a split module and to look into its frames, without the source.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use xir_core::{Const, Scalar, Seal};

use crate::exchange::Protocol;
use crate::{Boundary, Field, InterfaceError, Param, Parts, Storage, TokenInfo};

/// The contract between a split module and its host. Deserializing validates it, so every [`Field`] lies
/// inside a tile of [`Self::tile_bytes`] for every lane.
///
/// The module has two entries:
///
/// ```text
/// fn START(%tile: ref<[TILE_BYTES x i8]>, %lane: i64, %out: ref<{i64, …}>, the root's parameters) -> i32
/// fn STEP (%tile: ref<[TILE_BYTES x i8]>, %lane: i64, %out: ref<{i64, …}>, the root's buffers) -> i32
/// ```
///
/// Each returns the number of the token now waited at, from 1, or 0 if the root returned. Only then does `%out`
/// hold the results, as zero-extended bits. Starting needs no particular content in the frame. A frame whose
/// token is 0, as in zeroed memory, is finished.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Interface {
    pub(crate) parts: Parts,
    pub(crate) protocol: Protocol,
}

impl<'de> Deserialize<'de> for Interface {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename = "Interface")]
        struct Stored {
            parts: Parts,
            protocol: Protocol,
        }
        let Stored { parts, protocol } = Stored::deserialize(deserializer)?;
        parts.validate().and_then(|()| protocol.validate(&parts)).map_err(serde::de::Error::custom)?;
        Ok(Self { parts, protocol })
    }
}

/// The interface of a root that yields nothing, catches nothing and has no arena.
impl TryFrom<Parts> for Interface {
    type Error = InterfaceError;

    fn try_from(parts: Parts) -> Result<Self, InterfaceError> {
        parts.validate()?;
        Ok(Self { protocol: Protocol::none(parts.tokens.len()), parts })
    }
}

impl Interface {
    /// The name of the root in the source.
    pub fn root(&self) -> &str {
        &self.parts.root
    }

    /// The name of the entry that starts an instance.
    pub fn start(&self) -> &str {
        &self.parts.start
    }

    /// The name of the entry that continues one.
    pub fn step(&self) -> &str {
        &self.parts.step
    }

    /// The same, for a module in which the entries and the externs of the boundaries have been renamed.
    #[must_use]
    #[doc(hidden)]
    pub fn with_symbols(mut self, mut rename: impl FnMut(&str) -> String) -> Self {
        let Parts { start, step, boundaries, .. } = &mut self.parts;
        for symbol in [start, step].into_iter().chain(boundaries.iter_mut().map(|it| &mut it.symbol)) {
            *symbol = rename(symbol);
        }
        self
    }

    /// The root's parameters.
    pub fn params(&self) -> &[Param] {
        &self.parts.params
    }

    /// The root's results.
    #[inline]
    pub fn results(&self) -> &[Scalar] {
        &self.parts.results
    }

    /// How many `i64` fields `%out` has: the results, then the counter and the [port](Self::port) if there are any,
    /// and at least one.
    #[inline]
    pub fn out_words(&self) -> usize {
        (self.outcome_words() + self.protocol.port_words()).max(1)
    }

    #[inline]
    pub(crate) fn outcome_words(&self) -> usize {
        self.parts.results.len() + usize::from(self.parts.counts)
    }

    /// The field of `%out` to which fused code adds 1 for each suspension that it jumps over. The host
    /// clears it; it is up to date after a trap too.
    #[inline]
    pub fn counter(&self) -> Option<usize> {
        self.parts.counts.then_some(self.parts.results.len())
    }

    /// The size of one frame, token and padding included.
    #[inline]
    pub fn frame_bytes(&self) -> usize {
        self.parts.frame_bytes as usize
    }

    /// The alignment of a frame and of a tile.
    #[inline]
    pub fn frame_align(&self) -> usize {
        self.parts.frame_align as usize
    }

    /// How frames lie in a tile.
    #[inline]
    pub fn storage(&self) -> Storage {
        self.parts.storage
    }

    /// Frames in a tile.
    #[inline]
    pub fn lanes(&self) -> usize {
        self.parts.storage.lanes() as usize
    }

    /// The size of a tile.
    #[inline]
    pub fn tile_bytes(&self) -> usize {
        self.frame_bytes() * self.lanes()
    }

    /// For each column, its bytes in a bare frame and where `lane` has them in a tile. A *bare* frame is one
    /// instance's bytes in order: it is the same for every [`Storage`].
    #[inline]
    pub fn columns(&self, lane: usize) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        self.parts.columns.iter().map(move |column| {
            let (start, size) = (column.start as usize, column.len());
            let at = start * self.lanes() + size * lane;
            (start..start + size, at..at + size)
        })
    }

    /// Copies the frame in `lane` out to a bare `frame`.
    ///
    /// # Panics
    /// If there is no such lane, or either slice is too short.
    pub fn extract(&self, tile: &[u8], lane: usize, frame: &mut [u8]) {
        assert!(lane < self.lanes(), "lane {lane} of a tile of {}", self.lanes());
        self.columns(lane).for_each(|(bare, tiled)| frame[bare].copy_from_slice(&tile[tiled]));
    }

    /// Copies a bare `frame` into `lane`.
    ///
    /// # Panics
    /// If there is no such lane, or either slice is too short.
    pub fn insert(&self, tile: &mut [u8], lane: usize, frame: &[u8]) {
        assert!(lane < self.lanes(), "lane {lane} of a tile of {}", self.lanes());
        self.columns(lane).for_each(|(bare, tiled)| tile[tiled].copy_from_slice(&frame[bare]));
    }

    /// Where the token's number is.
    #[inline]
    pub fn token_field(&self) -> &Field {
        &self.parts.token
    }

    /// The number that the frame in `lane` holds, valid or not; 0 if it is finished.
    ///
    /// # Panics
    /// If `tile` is too short.
    #[inline]
    pub fn waiting_at(&self, tile: &[u8], lane: usize) -> u32 {
        self.parts.token.read_bits(tile, lane) as u32
    }

    /// Marks the frame in `lane` as finished. Split code does so when the root returns, but not when it traps.
    ///
    /// # Panics
    /// If `tile` is too short.
    #[inline]
    pub fn finish(&self, tile: &mut [u8], lane: usize) {
        self.parts.token.write(tile, lane, Const::from(0i32));
    }

    /// The tokens whose suspension can run. The first has number 1.
    #[inline]
    pub fn tokens(&self) -> &[TokenInfo] {
        &self.parts.tokens
    }

    /// The token that has `number`.
    #[inline]
    pub fn token(&self, number: u32) -> Option<&TokenInfo> {
        self.parts.tokens.get((number as usize).wrapping_sub(1))
    }

    /// The number of the token called `name`, found by a linear search.
    pub fn token_number(&self, name: &str) -> Option<u32> {
        (1..).zip(&self.parts.tokens).find_map(|(number, token)| (token.name == name).then_some(number))
    }

    /// The `boundary` Extensions.
    pub fn boundaries(&self) -> &[Boundary] {
        &self.parts.boundaries
    }

    /// Binds a bare frame to its source module, root and layout.
    pub fn fingerprint(&self) -> Seal {
        self.parts.fingerprint
    }
}
