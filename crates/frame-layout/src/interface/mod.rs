//! All that a host needs to run a split module and to look into its frames, without the source.

mod field;
mod token;

use std::ops::Range;

use serde::{Deserialize, Serialize};
use xir_core::{Const, Scalar, Seal, Type};

pub use field::Field;
pub use token::{Binding, Boundary, Export, Extension, TokenInfo};

/// The most bytes in one frame.
pub const FRAME_BYTES: u32 = 256 << 20;

/// The most bytes in one tile of frames.
pub const TILE_BYTES: u32 = xir_core::limits::TYPE_BYTES;

/// How frames lie in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Storage {
    /// A tile is one frame, and the lane is ignored.
    #[default]
    Aos,
    /// A tile holds `lanes` frames, column by column.
    Soa {
        /// Frames in a tile.
        lanes: u32,
    },
}

impl Storage {
    /// Frames in a tile.
    #[inline]
    pub fn lanes(self) -> u32 {
        match self {
            Self::Aos => 1,
            Self::Soa { lanes } => lanes,
        }
    }
}

/// A parameter of the root.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Param {
    pub(crate) name: String,
    pub(crate) scalar: Scalar,
    pub(crate) is_buf: bool,
}

impl Param {
    /// Its name without the `%`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A scalar or a buffer.
    pub fn ty(&self) -> Type {
        if self.is_buf { Type::Buf(self.scalar) } else { Type::Scalar(self.scalar) }
    }
}

/// Why an [`Interface`] cannot be made or read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InterfaceError {
    /// No lanes, or a tile past [`TILE_BYTES`].
    #[error("a tile needs at least one lane, and at most {TILE_BYTES} bytes")]
    Tile,
    /// The frame's size, alignment and columns disagree.
    #[error("the frame's size, alignment and columns disagree")]
    Columns,
    /// A field or a live range is malformed or outside the frame.
    #[error("a field is outside the frame")]
    Field,
    /// A token's number is out of range.
    #[error("a token's number is out of range")]
    Token,
}

/// The stored form, not yet validated.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Parts {
    pub(crate) root: String,
    pub(crate) start: String,
    pub(crate) step: String,
    pub(crate) params: Vec<Param>,
    pub(crate) results: Vec<Scalar>,
    pub(crate) frame_bytes: u32,
    pub(crate) frame_align: u32,
    pub(crate) storage: Storage,
    pub(crate) columns: Vec<Range<u32>>,
    pub(crate) token: Field,
    pub(crate) tokens: Vec<TokenInfo>,
    pub(crate) boundaries: Vec<Boundary>,
    pub(crate) counts: bool,
    pub(crate) fingerprint: Seal,
}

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
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Parts")]
pub struct Interface(Parts);

impl Serialize for Interface {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl TryFrom<Parts> for Interface {
    type Error = InterfaceError;

    fn try_from(parts: Parts) -> Result<Self, InterfaceError> {
        let require = |holds: bool, error| if holds { Ok(()) } else { Err(error) };
        let (bytes, lanes) = (parts.frame_bytes, parts.storage.lanes());
        let tile = u64::from(bytes) * u64::from(lanes);
        require((1..=TILE_BYTES.into()).contains(&tile) && bytes <= FRAME_BYTES, InterfaceError::Tile)?;

        let next = |end, column: &Range<u32>| (column.start == end && column.end > end).then_some(column.end);
        let aligned = matches!(parts.frame_align, 1 | 2 | 4 | 8) && bytes.is_multiple_of(parts.frame_align);
        require(aligned && parts.columns.iter().try_fold(0, next) == Some(bytes), InterfaceError::Columns)?;

        require(parts.token.fits(lanes, tile) && parts.token.ty() == Scalar::I32, InterfaceError::Field)?;
        for token in &parts.tokens {
            let bound = token.extensions.iter().flat_map(|ext| &ext.bindings).map(Binding::field);
            let mut fields = token.exports.iter().map(Export::field).chain(bound);
            let live = token.live.iter().all(|bits| bits.start < bits.end && bits.end <= bytes * 8);
            require(live && fields.all(|field| field.fits(lanes, tile)), InterfaceError::Field)?;
        }
        let known = |boundary: &Boundary| (1..=parts.tokens.len()).contains(&(boundary.token as usize));
        require(parts.boundaries.iter().all(known), InterfaceError::Token)?;
        Ok(Self(parts))
    }
}

impl Interface {
    /// The name of the root in the source.
    pub fn root(&self) -> &str {
        &self.0.root
    }

    /// The name of the entry that starts an instance.
    pub fn start(&self) -> &str {
        &self.0.start
    }

    /// The name of the entry that continues one.
    pub fn step(&self) -> &str {
        &self.0.step
    }

    /// The root's parameters.
    pub fn params(&self) -> &[Param] {
        &self.0.params
    }

    /// The root's results.
    #[inline]
    pub fn results(&self) -> &[Scalar] {
        &self.0.results
    }

    /// How many `i64` fields `%out` has: the results, then the counter if there is one, and at least one.
    #[inline]
    pub fn out_words(&self) -> usize {
        (self.0.results.len() + usize::from(self.0.counts)).max(1)
    }

    /// The field of `%out` to which fused code adds 1 for each suspension that it jumps over. The host
    /// clears it; it is up to date after a trap too.
    #[inline]
    pub fn counter(&self) -> Option<usize> {
        self.0.counts.then_some(self.0.results.len())
    }

    /// The size of one frame, token and padding included.
    #[inline]
    pub fn frame_bytes(&self) -> usize {
        self.0.frame_bytes as usize
    }

    /// The alignment of a frame and of a tile.
    #[inline]
    pub fn frame_align(&self) -> usize {
        self.0.frame_align as usize
    }

    /// How frames lie in a tile.
    #[inline]
    pub fn storage(&self) -> Storage {
        self.0.storage
    }

    /// Frames in a tile.
    #[inline]
    pub fn lanes(&self) -> usize {
        self.0.storage.lanes() as usize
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
        self.0.columns.iter().map(move |column| {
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
        &self.0.token
    }

    /// The number that the frame in `lane` holds, valid or not; 0 if it is finished.
    ///
    /// # Panics
    /// If `tile` is too short.
    #[inline]
    pub fn waiting_at(&self, tile: &[u8], lane: usize) -> u32 {
        self.0.token.read(tile, lane).bits() as u32
    }

    /// Marks the frame in `lane` as finished. Split code does so when the root returns, but not when it traps.
    ///
    /// # Panics
    /// If `tile` is too short.
    #[inline]
    pub fn finish(&self, tile: &mut [u8], lane: usize) {
        self.0.token.write(tile, lane, Const::from(0i32));
    }

    /// The tokens whose suspension can run. The first has number 1.
    #[inline]
    pub fn tokens(&self) -> &[TokenInfo] {
        &self.0.tokens
    }

    /// The token that has `number`.
    #[inline]
    pub fn token(&self, number: u32) -> Option<&TokenInfo> {
        self.0.tokens.get((number as usize).wrapping_sub(1))
    }

    /// The number of the token called `name`, found by a linear search.
    pub fn token_number(&self, name: &str) -> Option<u32> {
        (1..).zip(&self.0.tokens).find_map(|(number, token)| (token.name == name).then_some(number))
    }

    /// The `boundary` Extensions.
    pub fn boundaries(&self) -> &[Boundary] {
        &self.0.boundaries
    }

    /// Binds a bare frame to its source module, root and layout.
    pub fn fingerprint(&self) -> Seal {
        self.0.fingerprint
    }
}
