//! Where things are in an instance's buffer.
//!
//! | Bytes | What |
//! |---|---|
//! | 8 | the *limit*: where linear memory ends in the buffer; 0 until the instance is set up |
//! | 8 each | the globals that are not constants |
//! | 1 each | for each passive data segment, whether it was dropped |
//! | the rest, from a multiple of 64 | linear memory |
//!
//! One buffer takes half the registers of two. An address is unsigned and has the header's size added to it
//! in 64 bits, so a program cannot reach the header.

use crate::read::Wasm;

/// The offset of the limit.
pub(crate) const LIMIT: u64 = 0;

/// The most pages that 32 bits address.
pub(crate) const MAX_PAGES: u64 = 1 << 16;

/// Whether the value of `global` is kept in the instance.
pub(crate) fn has_slot(wasm: &Wasm<'_>, global: u32) -> bool {
    let global = &wasm.globals[global as usize];
    global.ty.is_some() && (global.mutable || wasm.evaluate(global.init).is_none())
}

#[derive(Debug)]
pub(crate) struct Layout {
    pub(crate) globals: Vec<Option<u64>>,
    /// An active segment has no flag: it counts as dropped.
    pub(crate) dropped: Vec<Option<u64>>,
    /// Where linear memory starts.
    pub(crate) header: u64,
}

impl Layout {
    pub(crate) fn new(wasm: &Wasm<'_>) -> Self {
        let mut end = LIMIT + 8;
        let mut take = |bytes| {
            end += bytes;
            end - bytes
        };
        let globals = (0..wasm.globals.len() as u32).map(|it| has_slot(wasm, it).then(|| take(8))).collect();
        let dropped = wasm.data.iter().map(|data| data.offset.is_none().then(|| take(1))).collect();
        Self { globals, dropped, header: end.next_multiple_of(64) }
    }
}
