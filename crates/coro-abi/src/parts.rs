//! What a layout says of a frame, and the validation that makes it safe to rely on.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use xir_core::{Scalar, Seal, Type};

use crate::{Binding, Boundary, Export, Field, TokenInfo};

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
    name: String,
    scalar: Scalar,
    is_buf: bool,
}

impl Param {
    /// The parameter `name` of type `ty`, if a host can pass one: it is a scalar or a buffer.
    #[doc(hidden)]
    pub fn new(name: String, ty: Type) -> Option<Self> {
        Some(Self { name, scalar: ty.scalar().or(ty.element())?, is_buf: matches!(ty, Type::Buf(_)) })
    }

    /// Its name without the `%`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A scalar or a buffer.
    pub fn ty(&self) -> Type {
        if self.is_buf { Type::Buf(self.scalar) } else { Type::Scalar(self.scalar) }
    }
}

/// Why an [`Interface`](crate::Interface) cannot be made or read.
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
    /// A token yields or catches with no port for it, or the root takes without yielding.
    #[error("a token does not follow the root's protocol")]
    Protocol,
}

/// What an [`Interface`](crate::Interface) is made from, not yet validated. Each field is documented at the
/// method that gives it.
///
/// It is also the stored form of an interface in version 1 of a saved instance, so it never changes.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parts {
    pub root: String,
    pub start: String,
    pub step: String,
    pub params: Vec<Param>,
    pub results: Vec<Scalar>,
    pub frame_bytes: u32,
    pub frame_align: u32,
    pub storage: Storage,
    pub columns: Vec<Range<u32>>,
    pub token: Field,
    pub tokens: Vec<TokenInfo>,
    pub boundaries: Vec<Boundary>,
    /// Whether `%out` has a counter.
    pub counts: bool,
    pub fingerprint: Seal,
}

impl Parts {
    pub(crate) fn validate(&self) -> Result<(), InterfaceError> {
        let require = |holds: bool, error| if holds { Ok(()) } else { Err(error) };
        let (bytes, lanes) = (self.frame_bytes, self.storage.lanes());
        let tile = u64::from(bytes) * u64::from(lanes);
        require((1..=TILE_BYTES.into()).contains(&tile) && bytes <= FRAME_BYTES, InterfaceError::Tile)?;

        let next = |end, column: &Range<u32>| (column.start == end && column.end > end).then_some(column.end);
        let aligned = matches!(self.frame_align, 1 | 2 | 4 | 8) && bytes.is_multiple_of(self.frame_align);
        require(aligned && self.columns.iter().try_fold(0, next) == Some(bytes), InterfaceError::Columns)?;

        require(self.token.fits(lanes, tile) && self.token.ty() == Scalar::I32, InterfaceError::Field)?;
        for token in &self.tokens {
            let bound = token.extensions.iter().flat_map(|ext| &ext.bindings).map(Binding::field);
            let mut fields = token.exports.iter().map(Export::field).chain(bound);
            let live = token.live.iter().all(|bits| bits.start < bits.end && bits.end <= bytes * 8);
            require(live && fields.all(|field| field.fits(lanes, tile)), InterfaceError::Field)?;
        }
        let known = |boundary: &Boundary| (1..=self.tokens.len()).contains(&(boundary.token as usize));
        require(self.boundaries.iter().all(known), InterfaceError::Token)
    }
}
