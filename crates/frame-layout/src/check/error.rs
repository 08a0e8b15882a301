//! What the check can find.

use std::ops::Range;

use coro_prepare::Coro;
use xir_core::{Block, Module};

use crate::names;

/// What is wrong with a layout.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CheckError {
    /// It was made from another module or certificate, or changed since.
    #[error("the layout is not sealed to this module and certificate")]
    Seal,
    /// A slot is misaligned, too small or outside the frame.
    #[error("the slot at bits {0:?} is misaligned, too small or outside the frame")]
    Misplaced(Range<u64>),
    /// Something is used after the layout has thrown it away.
    #[error("{item} is used in {block}, but the frame has not kept it")]
    #[non_exhaustive]
    Lost {
        /// Its name.
        item: String,
        /// Where it is used.
        block: String,
    },
    /// Two things that are live together share a bit.
    #[error("two live values share bit {bit} of the frame at {point}")]
    #[non_exhaustive]
    Overlap {
        /// One shared bit.
        bit: u64,
        /// The token, call or block.
        point: String,
    },
}

impl CheckError {
    pub(super) fn lost(source: &Module, coro: Coro<'_>, block: Block, item: u32) -> Self {
        Self::Lost { item: names::item(coro, item), block: names::block(source, coro, block) }
    }
}
