//! An image: position-independent x86-64 code, with a map of what each byte is for. It refers to nothing
//! outside itself, so it needs no relocations.
//!
//! This crate is plain data between the encoder and the decoder check. It knows neither, and promises
//! nothing: an image is only a claim until it has been checked.
//!
//! ```
//! use x64_image::{Code, Image, Site, SiteKind};
//!
//! let mut image = Image::default();
//! image.bytes = vec![0xc3];
//! image.routines.push(Code::new(0..1, vec![Site::new(0, SiteKind::Unwind)]));
//! assert_eq!(image.routines[0].spans().next(), Some((SiteKind::Unwind, 0..1)));
//! ```

use std::ops::Range;

/// What a run of bytes is for. Blocks, instructions, arms and traps are numbered as in the target plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are the plan's numbers")]
pub enum SiteKind {
    /// The stack check and the prologue, unless the site of the plan's own prologue has them; then the parameters' moves.
    Entry,
    /// An instruction.
    Inst { block: u32, index: u32 },
    /// A terminator, without its edges' copies.
    Term { block: u32 },
    /// The moves of an edge that are no part of its transition.
    Early { block: u32, arm: u8 },
    /// An edge's transition, with its jump.
    Transition { block: u32, arm: u8 },
    /// Sets a trap's status and goes to `Unwind`.
    Trap { trap: u32 },
    /// Returns the status that is already set.
    Unwind,
    /// Returns the status of a stack that is too small, before the prologue has run.
    Overflow,
    /// No-ops before a loop.
    Align,
    /// Data: for each edge of a terminator, the 32-bit distance from here to its target.
    JumpTable { block: u32 },
    /// Data: the floats that instructions read.
    Constants,
    /// Breakpoints that nothing reaches.
    Padding,
    /// Sets CL to the distance of a trap from the first of a `TrapGroup`, and goes there.
    ShortTrap { trap: u32 },
    /// Sets the status of the trap that is as far past `first` as CL says, and goes to `Unwind`.
    TrapGroup { first: u32 },
    /// Returns that status before the prologue has run.
    EarlyTrapGroup { first: u32 },
    /// Returns a trap's status before the prologue has run.
    EarlyTrap { trap: u32 },
    /// Goes on in the handler of a block's catch if the status is a throw's, and else to `Unwind`.
    Catch { block: u32 },
}

/// A run of bytes, which ends where the next starts. It may be empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Site {
    /// Its distance from the start of its routine.
    pub start: u32,
    /// What it is for.
    pub kind: SiteKind,
}

impl Site {
    /// A site of `kind`, `start` bytes into its routine.
    #[inline]
    pub const fn new(start: u32, kind: SiteKind) -> Self {
        Self { start, kind }
    }
}

/// One routine's bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Code {
    /// Where they are in the image. A call enters at the start.
    pub bytes: Range<u32>,
    /// What they are for, in order.
    pub sites: Vec<Site>,
}

impl Code {
    /// The routine at `bytes`, made of `sites`.
    pub const fn new(bytes: Range<u32>, sites: Vec<Site>) -> Self {
        Self { bytes, sites }
    }

    /// Each site, with where its bytes are in the image.
    pub fn spans(&self) -> impl Iterator<Item = (SiteKind, Range<u32>)> + Clone {
        let start = |site: &Site| self.bytes.start.saturating_add(site.start);
        let ends = self.sites.iter().skip(1).map(start).chain([self.bytes.end]);
        self.sites.iter().zip(ends).map(move |(site, end)| (site.kind, start(site)..end))
    }
}

/// The code of a whole plan.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Image {
    /// The routines end to end, then the constant tables, then the tables of routines. It is best placed at a multiple of 64.
    pub bytes: Vec<u8>,
    /// The routines, in the plan's order.
    pub routines: Vec<Code>,
    /// Where each constant table starts: at the next multiple of 8, after zeros.
    pub tables: Vec<u32>,
    /// Where each table of routines starts, likewise. It holds the 32-bit distance from there to each routine.
    pub call_tables: Vec<u32>,
}

/// What a routine can refer to outside itself, numbered as in the target plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Symbol {
    /// A routine.
    Routine(u32),
    /// A constant table.
    Table(u32),
    /// A table of routines.
    CallTable(u32),
}

/// Four bytes of a routine that hold, once it is linked, the distance from their end to a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    /// Their distance from the start of the routine.
    pub at: u32,
    /// What they lead to.
    pub symbol: Symbol,
}

/// One routine before it is linked into an image.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Piece {
    /// Its bytes, with the padding that aligns the next routine.
    pub bytes: Vec<u8>,
    /// What they are for, in order.
    pub sites: Vec<Site>,
    /// What linking fills in, in order.
    pub relocations: Vec<Relocation>,
}

impl Image {
    /// Where `symbol` starts, if the image has it.
    pub fn address(&self, symbol: Symbol) -> Option<u32> {
        match symbol {
            Symbol::Routine(at) => self.routines.get(at as usize).map(|code| code.bytes.start),
            Symbol::Table(at) => self.tables.get(at as usize).copied(),
            Symbol::CallTable(at) => self.call_tables.get(at as usize).copied(),
        }
    }
}
