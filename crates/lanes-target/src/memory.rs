//! The one block of memory that the routines and the runtime share. A routine takes its address.
//!
//! It starts with the words below. After them come the *pool*, and then constants, slots and spills.
//!
//! All that an instance owns is stored as *rows*: word `w` of every instance lies side by side, so that a vector
//! load reads it for a *window* of consecutive positions. The pool is one *area* of such rows, in which each
//! position has a state; or, if the routines compact, an area for each state.

use std::ops::{Range, RangeInclusive};

use coro_abi::Interface;
use hashbrown::HashMap;
use xir_core::Trap;

use crate::Isa;

/// The runtime's function for an [`Inst::Call`](crate::Inst::Call). It takes this memory's address and returns it.
pub const CALLBACK: u32 = 0;
/// A word for that function's own use.
pub const CONTEXT: u32 = 8;
/// During a call: the number of the [`Site`].
pub const SITE: u32 = 16;
/// During a call: one bit for each lane that it is for.
pub const LANES: u32 = 24;
/// During a call: the address of the window in its area's first row.
pub const WINDOW: u32 = 32;
/// Set by the runtime: four times the number of positions that a routine looks at, in whole windows and at least one.
pub const EXTENT: u32 = 40;
/// Each routine adds how many lanes it ran.
pub const STEPS: u32 = 48;
/// Each routine adds how many windows it ran.
pub const WINDOWS: u32 = 56;
/// A vector of one [`key`]. A lane is *alive* while its own key is less, and only then does it have effects.
pub const LIMIT: u32 = 64;
/// Where the registers wait during a call, 64 bytes apart.
pub const SAVED: Range<u32> = 128..128 + 64 * (32 + 8 + 16);

/// The most bytes in a frame, and in the slots of one routine.
pub(crate) const PRIVATE_BYTES: u32 = 256 << 10;
/// The most bytes in all, which keeps every offset within 32 bits.
pub(crate) const BYTES: u64 = 256 << 20;
/// A buffer must have fewer elements, since a gather takes signed 32-bit indices.
pub const BUFFER_LEN: u64 = 1 << 31;

/// The state of an instance that has returned. The tokens' numbers follow it.
pub const RETURNED: u32 = 0;

/// The word that stands for `instance`. Signed comparison orders such words, and `key` is its own inverse.
pub const fn key(instance: u32) -> u32 {
    instance ^ 1 << 31
}

/// The key of a position that holds no instance. It is never alive.
pub const VACANT: u32 = key(u32::MAX);

/// The first of some rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rows {
    /// This row of the pool, at the window.
    Pool(u32),
    /// This vector of the memory. Such rows hold one window only, and so only what no instance keeps.
    Fixed(u32),
}

impl Rows {
    /// The row that is `count` further on.
    pub const fn plus(self, count: u32) -> Self {
        match self {
            Self::Pool(row) => Self::Pool(row + count),
            Self::Fixed(row) => Self::Fixed(row + count),
        }
    }
}

/// Words that the runtime copies from a lane's rows to the helper's memory, and back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// Where they are in the rows.
    pub rows: Rows,
    /// Where they are in the helper's memory, in words.
    pub words: Range<u32>,
}

/// Why a routine calls the runtime.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Site {
    /// The lanes trap.
    Trap(Trap),
    /// For each lane, the runtime calls [`HELPER`](crate::HELPER) with the site's number.
    Scalar {
        /// What is done, for reports.
        what: String,
        /// Its operands and results, and the memory behind its references.
        transfers: Vec<Transfer>,
    },
}

/// What an area's rows hold. A 64-bit value takes two rows, with its low word first.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Columns {
    /// The frame.
    pub frame: Range<u32>,
    /// The split module's `%out`.
    pub out: Range<u32>,
    /// Until an instance starts, its scalar arguments, in two rows each.
    pub args: Range<u32>,
    /// The instance's [`key`].
    pub key: u32,
    /// Its state. This is the last row.
    pub state: u32,
}

/// The layout of the memory.
#[derive(Clone, Debug)]
pub struct Memory {
    lanes: u32,
    columns: Columns,
    compacts: bool,
    capacity: u32,
    counts: u32,
    buffers: u32,
    pool: u32,
    end: u64,
    constants: Vec<(u32, Vec<u8>)>,
    offsets: HashMap<Vec<u8>, u32>,
}

/// A pool's frames take at most about this many bytes, so that the rows in use stay in the first cache.
const POOL_BYTES: u32 = 32 << 10;
/// The windows in a pool that is swept. Windows are independent, so the processor overlaps them, and they share the
/// cost of a round; but a larger pool lengthens a batch's tail. Small frames ran up to 15% faster in 16 than in 8.
const SWEPT_WINDOWS: RangeInclusive<u32> = 4..=16;
/// The windows' worth of instances in all queues. Each queue ends in a window that is partly empty; with this many,
/// 97% of the path tracer's lanes are in use under AVX2.
const QUEUED_WINDOWS: u32 = 32;

impl Memory {
    pub(crate) fn new(isa: Isa, interface: &Interface, compacts: bool) -> Self {
        let scalars = interface.params().iter().filter(|param| param.ty().scalar().is_some()).count() as u32;
        let frame = 0..(interface.frame_bytes() as u32).div_ceil(4);
        let out = frame.end..frame.end + 2 * interface.out_words() as u32;
        let args = out.end..out.end + 2 * scalars;
        let fit = POOL_BYTES / isa.vector_bytes() / frame.end;
        let windows =
            if compacts { QUEUED_WINDOWS } else { fit.clamp(*SWEPT_WINDOWS.start(), *SWEPT_WINDOWS.end()) };
        let mut memory = Self {
            lanes: isa.lanes(),
            columns: Columns { key: args.end, state: args.end + 1, frame, out, args },
            compacts,
            capacity: windows * isa.lanes(),
            counts: 0,
            buffers: 0,
            pool: 0,
            end: SAVED.end.into(),
            constants: Vec::new(),
            offsets: HashMap::new(),
        };
        let states = interface.tokens().len() as u64 + 2;
        memory.counts = memory.reserve(8 * states);
        memory.buffers = memory.reserve(16 * interface.params().len() as u64);
        memory.pool = memory.reserve(if compacts { states } else { 1 } * memory.area_bytes());
        memory
    }

    /// What the pool's rows hold.
    #[inline]
    pub fn columns(&self) -> &Columns {
        &self.columns
    }

    /// Whether each state has an area of its own: its *queue*.
    #[inline]
    pub fn compacts(&self) -> bool {
        self.compacts
    }

    /// The most instances that the pool may hold, which is a whole number of windows.
    #[inline]
    pub fn capacity(&self) -> u32 {
        self.capacity
    }

    /// The bytes from one row of the pool to the next. A queue has two windows to spare: a routine may run a
    /// window more than there are instances, and stores a whole vector behind the last.
    #[inline]
    pub fn stride(&self) -> u32 {
        4 * (self.capacity + u32::from(self.compacts) * 2 * self.lanes)
    }

    /// Where the instances in `state` are.
    #[inline]
    pub fn area(&self, state: u32) -> u32 {
        self.pool.wrapping_add(if self.compacts { state.wrapping_mul(self.area_bytes() as u32) } else { 0 })
    }

    /// Where the 64-bit length of the queue of `state` is. A routine's own queue is emptied before it runs.
    #[inline]
    pub fn count(&self, state: u32) -> u32 {
        self.counts + 8 * state
    }

    /// Where the address of the root's `number`th buffer is. Its 64-bit length follows.
    pub fn buffer(&self, number: u32) -> u32 {
        self.buffers + 16 * number
    }

    /// The bytes that must be at each of these offsets.
    pub fn constants(&self) -> &[(u32, Vec<u8>)] {
        &self.constants
    }

    /// Its size without spill slots, which follow. It is a multiple of 64.
    pub fn bytes(&self) -> u64 {
        self.end.next_multiple_of(64)
    }

    #[inline]
    fn area_bytes(&self) -> u64 {
        u64::from(self.columns.state + 1) * u64::from(self.stride())
    }

    /// Room that is aligned for a vector. Past [`BYTES`] the offset is meaningless, and the plan is refused.
    fn reserve(&mut self, bytes: u64) -> u32 {
        let start = self.end.next_multiple_of((4 * self.lanes).into());
        self.end = start + bytes;
        start.min(BYTES) as u32
    }

    pub(crate) fn rows(&mut self, count: u32) -> Rows {
        Rows::Fixed(self.reserve(u64::from(count) * u64::from(4 * self.lanes)) / (4 * self.lanes))
    }

    pub(crate) fn constant(&mut self, bytes: &[u8]) -> u32 {
        if let Some(&offset) = self.offsets.get(bytes) {
            return offset;
        }
        let offset = self.reserve(bytes.len() as u64);
        self.offsets.insert(bytes.to_vec(), offset);
        self.constants.push((offset, bytes.to_vec()));
        offset
    }

    /// A constant vector with `word(lane)` in each lane.
    pub(crate) fn vector(&mut self, word: impl Fn(u32) -> u32) -> u32 {
        self.constant(&(0..self.lanes).flat_map(|lane| word(lane).to_le_bytes()).collect::<Vec<_>>())
    }
}
