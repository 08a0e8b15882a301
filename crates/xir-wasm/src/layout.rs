//! Where things are in an instance's buffer.
//!
//! | Bytes | What |
//! |---|---|
//! | 8 | the *limit*: where linear memory ends in the buffer; 0 until the instance is set up |
//! | 8 for each scalar | the globals that are not constants |
//! | 1 each | for each passive data segment, whether it was dropped |
//! | 8 each, from a multiple of 8 | the *transfer area*: the words of an exception in flight, or a trampoline's arguments |
//! | the rest, from a multiple of 64 | linear memory |
//!
//! One buffer takes half the registers of two. An address is unsigned and has the header's size added to it
//! in 64 bits, so a program cannot reach the header.
//!
//! Saved instances have this layout, so it may change only for modules that no release has accepted.

use crate::constant::Init;
use crate::read::Wasm;
use crate::types::is_refused;

/// The offset of the limit.
pub(crate) const LIMIT: u64 = 0;

/// The most pages that 32 bits address.
pub(crate) const MAX_PAGES: u64 = 1 << 16;

/// Whether the value of `global` is kept in the instance.
pub(crate) fn has_slot(wasm: &Wasm<'_>, global: u32) -> bool {
    let global = &wasm.globals[global as usize];
    !is_refused(global.ty) && (global.mutable || matches!(global.init, Init::Computed(_)))
}

#[derive(Debug)]
pub(crate) struct Layout {
    pub(crate) globals: Vec<Option<u64>>,
    /// An active segment has no flag: it counts as dropped.
    pub(crate) dropped: Vec<Option<u64>>,
    pub(crate) transfer: u64,
    /// Where linear memory starts.
    pub(crate) header: u64,
}

impl Layout {
    /// The layout whose transfer area has `words`.
    pub(crate) fn new(wasm: &Wasm<'_>, words: usize) -> Self {
        let mut end = LIMIT + 8;
        let mut take = |bytes| {
            end += bytes;
            end - bytes
        };
        let globals = wasm.globals.iter().zip(0..).map(|(global, index)| {
            has_slot(wasm, index).then(|| take(8 * wasm.types.scalars(global.ty).len() as u64))
        });
        let globals = globals.collect();
        let dropped = wasm.data.iter().map(|data| data.offset.is_none().then(|| take(1))).collect();
        let transfer = end.next_multiple_of(8);
        Self { globals, dropped, transfer, header: (transfer + 8 * words as u64).next_multiple_of(64) }
    }

    /// The offset of each word of the transfer area.
    pub(crate) fn transfer(&self) -> impl Iterator<Item = u64> + use<> {
        (self.transfer..).step_by(8)
    }
}
