//! One instance, as its host sees it.

use std::fmt;

use coro_abi::{Interface, TokenInfo};
use xir_core::Const;
use xir_core::host::Fault;

use crate::{Arenas, mismatch};

/// One instance: a lane of a tile, and perhaps an arena. It is plain data, and whatever its bytes are, stepping it stays in bounds.
pub struct Frame<'a> {
    pub(crate) interface: &'a Interface,
    pub(crate) tile: &'a mut [u8],
    pub(crate) lane: usize,
    pub(crate) arena: Option<(&'a mut Arenas, usize)>,
    /// Whether it may have become another instance, at another token, since this handle was made.
    pub(crate) replaced: bool,
}

impl<'a> Frame<'a> {
    /// The frame in `lane` of the caller's own `tile`, which has [`Interface::tile_bytes`].
    pub fn new(interface: &'a Interface, tile: &'a mut [u8], lane: usize) -> Result<Self, Fault> {
        let (bytes, lanes) = (interface.tile_bytes(), interface.lanes());
        if tile.len() != bytes || lane >= lanes {
            return Err(mismatch(format_args!("a tile of this program has {bytes} bytes and {lanes} lanes")));
        }
        Ok(Self::of(interface, tile, lane))
    }

    #[inline(always)]
    pub(crate) fn of(interface: &'a Interface, tile: &'a mut [u8], lane: usize) -> Self {
        Self { interface, tile, lane, arena: None, replaced: false }
    }

    /// The same frame with the arena at `index` of `arenas`, which it needs if [`Interface::has_arena`].
    #[inline]
    #[must_use]
    pub fn with_arena(self, arenas: &'a mut Arenas, index: usize) -> Self {
        Self { arena: Some((arenas, index)), ..self }
    }

    /// The same frame, for a shorter time. A hot loop that hands this to its rare path can keep its own in registers.
    #[inline(always)]
    pub fn reborrow(&mut self) -> Frame<'_> {
        self.replaced = true;
        let arena =
            if let Some((arenas, index)) = &mut self.arena { Some((&mut **arenas, *index)) } else { None };
        Frame { arena, ..Frame::of(self.interface, self.tile, self.lane) }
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

    /// Whether that is the token of a `yield`.
    pub fn is_at_yield(&self) -> bool {
        self.interface.exchange(self.waiting_at()).is_some_and(|exchange| exchange.is_yield())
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
        self.replaced = true;
        Ok(())
    }

    /// The functions that wait in it, innermost first, if its interface has [the tables](Interface::trace_tables).
    pub fn trace(&self) -> Option<Vec<coro_abi::trace::Level<'a>>> {
        Some(self.interface.trace_tables()?.read(&self.bytes(), self.arena_bytes()))
    }

    /// The bytes of its arena that are in use. With [`Self::bytes`], they are the whole instance.
    pub fn arena_bytes(&self) -> &[u8] {
        self.arena.as_ref().map_or(&[], |(arenas, index)| arenas.in_use(*index))
    }

    /// Overwrites its arena with what [`Self::arena_bytes`] gave, if that is within the arena's limit.
    pub fn set_arena_bytes(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        if bytes.is_empty() && !self.interface.has_arena() {
            return Ok(());
        }
        let (arenas, index) = self.arena.as_mut().ok_or_else(no_arena)?;
        arenas.load(*index, bytes)
    }

    /// Ends the instance, without running any of its code.
    pub(crate) fn finish(&mut self) {
        self.interface.finish(self.tile, self.lane);
        if let Some((arenas, index)) = &mut self.arena {
            arenas.clear(*index);
        }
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
pub(crate) fn no_arena() -> Fault {
    mismatch("the program needs an arena, and the frame has none")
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
