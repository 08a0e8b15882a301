//! The memory of vector code, with the pool of instances in it. [`lanes_target::memory`] describes its layout.

use std::cell::Cell;
use std::sync::atomic::AtomicU8;

use lanes_target::Isa;
use lanes_target::memory::{self, Columns, Rows, Site, VACANT, key};
use xir_core::host::{Buf, Memory};

use super::Vector;

/// The state of a position that holds no instance, where all share one area.
const NO_STATE: u32 = u32::MAX;

/// Where an instance is: the index of its word in the first row of its area.
#[derive(Clone, Copy)]
pub(crate) struct Position(usize);

/// Whatever the instances' rows hold, the routines stay within this memory and the buffers.
pub(crate) struct RowPool<'a> {
    vector: &'a Vector,
    layout: &'a memory::Memory,
    buffers: &'a [Buf<'a>],
    /// The memory starts at the first of these that is aligned for a vector.
    words: Box<[Cell<u32>]>,
    start: usize,
    lanes: usize,
    /// Words from row to row.
    stride: usize,
    /// Without queues: the positions in use are below this, which is a whole number of windows.
    extent: Cell<usize>,
    /// Without queues: no position below this is vacant.
    filled: Cell<usize>,
    /// Without queues: how many instances there are.
    len: Cell<usize>,
}

impl<'a> RowPool<'a> {
    /// An empty pool, unless `buffers` are not those of the program or one is too long for its indices.
    pub(crate) fn new(vector: &'a Vector, buffers: &'a [Buf<'a>]) -> Option<Self> {
        let (plan, layout) = (vector.plan(), vector.plan().memory());
        let wanted = plan.interface().params().iter().filter_map(|param| param.ty().element());
        if !wanted.eq(buffers.iter().map(|buf| buf.element()))
            || buffers.iter().any(|buf| buf.len() >= memory::BUFFER_LEN)
        {
            return None;
        }
        let words: Box<[_]> = vec![Cell::new(0); vector.memory_bytes() / 4 + 16].into();
        let start = words.as_ptr().addr().wrapping_neg() % 64 / 4;
        let (lanes, stride) = (plan.isa().lanes() as usize, layout.stride() as usize / 4);
        let [extent, filled, len] = [0; 3].map(Cell::new);
        let pool = Self { vector, layout, buffers, words, start, lanes, stride, extent, filled, len };
        for (offset, bytes) in layout.constants() {
            for (word, chunk) in pool.words[pool.index(*offset)..].iter().zip(bytes.chunks(4)) {
                word.set(chunk.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte)));
            }
        }
        for (buf, number) in buffers.iter().zip(0..) {
            pool.set_long(layout.buffer(number), buf.memory().cells().as_ptr().expose_provenance() as u64);
            pool.set_long(layout.buffer(number) + 8, buf.len());
        }
        if !layout.compacts() {
            (0..pool.capacity()).for_each(|at| pool.vacate(pool.position(0, at)));
        }
        Some(pool)
    }

    #[inline]
    fn index(&self, offset: u32) -> usize {
        self.start + offset as usize / 4
    }

    pub(super) fn address(&self) -> *mut u8 {
        self.words[self.start..].as_ptr().cast_mut().cast()
    }

    /// The memory, and then the buffers.
    pub(super) fn regions(&self) -> Vec<Memory<'_>> {
        // SAFETY: These bytes are within `words`, whose cells may be written through a shared reference.
        let own = unsafe {
            std::slice::from_raw_parts(self.address().cast::<AtomicU8>(), self.vector.memory_bytes())
        };
        [own.into()].into_iter().chain(self.buffers.iter().map(|buf| buf.memory())).collect()
    }

    #[inline]
    pub(crate) fn long(&self, offset: u32) -> u64 {
        let at = self.index(offset);
        u64::from(self.words[at].get()) | u64::from(self.words[at + 1].get()) << 32
    }

    #[inline]
    pub(super) fn set_long(&self, offset: u32, value: u64) {
        let pair: &[Cell<u32>; 2] =
            self.words[self.index(offset)..].first_chunk().expect("it is within the memory");
        // SAFETY: Two cells are eight bytes that may be written. One store lets the code's load be forwarded.
        unsafe { pair.as_ptr().cast::<u64>().cast_mut().write_unaligned(value) };
    }

    pub(super) fn fill_vector(&self, offset: u32, word: u32) {
        self.words[self.index(offset)..][..self.lanes].iter().for_each(|cell| cell.set(word));
    }

    /// Ends the instances from `end` on. They stay in the pool until they are [taken](Self::take).
    pub(crate) fn limit(&self, end: u32) {
        self.fill_vector(memory::LIMIT, key(end));
    }

    pub(crate) fn isa(&self) -> Isa {
        self.vector.plan().isa()
    }

    pub(crate) fn sites(&self) -> &'a [Site] {
        self.vector.plan().sites()
    }

    #[inline]
    pub(crate) fn columns(&self) -> &'a Columns {
        self.layout.columns()
    }

    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        self.layout.capacity() as usize
    }

    /// How many instances it holds.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        match self.layout.compacts() {
            true => self.states().map(|state| self.count(state)).sum(),
            false => self.len.get(),
        }
    }

    /// Each state that an instance can be in. The last is that of one that has not started.
    pub(crate) fn states(&self) -> std::ops::RangeInclusive<u32> {
        0..=self.vector.plan().routines().len() as u32
    }

    /// How many positions may hold an instance in `state`.
    #[inline]
    fn count(&self, state: u32) -> usize {
        if self.layout.compacts() { self.long(self.layout.count(state)) as usize } else { self.extent.get() }
    }

    #[inline]
    fn position(&self, state: u32, at: usize) -> Position {
        Position(self.index(self.layout.area(state)) + at)
    }

    /// The word of an instance in `row` of the pool.
    #[inline]
    pub(crate) fn word(&self, at: Position, row: u32) -> &Cell<u32> {
        &self.words[at.0 + row as usize * self.stride]
    }

    #[inline]
    pub(crate) fn instance(&self, at: Position) -> u32 {
        key(self.word(at, self.columns().key).get())
    }

    /// Where the instances in `state` are. Some may have been ended.
    pub(crate) fn waiting(&self, state: u32) -> impl Iterator<Item = Position> {
        let (first, all) = (self.position(state, 0).0, self.layout.compacts());
        let positions = (first..).zip(self.state_row(state));
        positions.filter(move |(_, own)| all || own.get() == state).map(|(at, _)| Position(at))
    }

    /// Whether any instance is in `state`. The search has no early exit, so that it is vectorised.
    #[inline]
    pub(crate) fn holds(&self, state: u32) -> bool {
        let states = self.state_row(state);
        match self.layout.compacts() {
            true => !states.is_empty(),
            false => states.iter().fold(0, |found, own| found | u32::from(own.get() == state)) != 0,
        }
    }

    /// The states of the positions that may hold an instance in `state`.
    #[inline]
    fn state_row(&self, state: u32) -> &[Cell<u32>] {
        &self.words[self.position(state, 0).0 + self.columns().state as usize * self.stride..]
            [..self.count(state)]
    }

    /// Adds `instance` in `state`, and gives the position whose other rows are then to be set.
    ///
    /// # Panics
    /// If the pool is full.
    #[inline]
    pub(crate) fn push(&self, instance: u32, state: u32) -> Position {
        let is_taken = |&at: &usize| self.instance(self.position(0, at)) != u32::MAX;
        let at = match self.layout.compacts() {
            true => self.count(state),
            false => self.filled.get() + (self.filled.get()..self.capacity()).take_while(is_taken).count(),
        };
        assert!(at < self.capacity(), "the pool has room");
        if self.layout.compacts() {
            self.set_long(self.layout.count(state), at as u64 + 1);
        } else {
            self.filled.set(at + 1);
            self.extent.set(self.extent.get().max((at | (self.lanes - 1)) + 1));
            self.len.set(self.len.get() + 1);
        }
        let at = self.position(state, at);
        self.word(at, self.columns().key).set(key(instance));
        self.word(at, self.columns().state).set(state);
        at
    }

    #[inline]
    fn vacate(&self, at: Position) {
        self.word(at, self.columns().key).set(VACANT);
        self.word(at, self.columns().state).set(NO_STATE);
    }

    /// Takes out the instance at `at`. In a queue, its position stays in use until the queue is run or taken.
    #[inline]
    pub(crate) fn remove(&self, at: Position) {
        self.vacate(at);
        if !self.layout.compacts() {
            self.filled.set(self.filled.get().min(at.0 - self.position(0, 0).0));
            self.len.set(self.len.get() - 1);
        }
    }

    /// Shows each instance in `state` to `visit`, and takes it out.
    #[inline]
    pub(crate) fn take(&self, state: u32, mut visit: impl FnMut(Position)) {
        if !self.holds(state) {
            return;
        }
        for at in self.waiting(state) {
            visit(at);
            self.remove(at);
        }
        self.set_long(self.layout.count(state), 0);
    }

    /// Takes out the instances from `end` on. A queue drops them by itself, when it is run.
    pub(crate) fn purge(&self, end: u32) {
        let positions =
            (0..self.extent.get()).map(|at| self.position(0, at)).filter(|_| !self.layout.compacts());
        positions.filter(|&at| (end..u32::MAX).contains(&self.instance(at))).for_each(|at| self.remove(at));
    }

    /// Moves the instances into the fewest windows, if that frees a quarter of them. Queues need no such help.
    pub(crate) fn close_up(&self) {
        let (extent, needed) = (self.extent.get(), self.len.get().next_multiple_of(self.lanes));
        if self.layout.compacts() || 4 * needed > 3 * extent {
            return;
        }
        let state = self.columns().state;
        for from in (needed..extent).map(|at| self.position(0, at)) {
            if self.instance(from) != u32::MAX {
                let to = self.push(self.instance(from), self.word(from, state).get());
                (0..self.columns().key).for_each(|row| self.word(to, row).set(self.word(from, row).get()));
                self.remove(from);
            }
        }
        self.extent.set(needed);
    }

    /// Steps each instance in `state` that is alive. `call` does what the routine asks of the runtime.
    pub(crate) fn run(&self, state: u32, call: &mut dyn FnMut()) {
        let count = self.count(state);
        if count == 0 {
            return;
        }
        let extent = count.next_multiple_of(self.lanes);
        assert!(extent <= self.capacity() && self.len() <= self.capacity(), "the pool is not overfull");
        (count..extent).for_each(|at| self.vacate(self.position(state, at)));
        self.set_long(self.layout.count(state), 0);
        self.set_long(memory::EXTENT, 4 * extent as u64);
        // SAFETY: This is the code's memory. All queues together are within the capacity, and the spare windows of
        // each hold what `extent` and a last store add to that.
        unsafe { self.vector.run(self, state, call) };
    }

    /// During a call: the number of the site, and the number and position of each lane that it is for.
    pub(crate) fn request(&self) -> (usize, impl Iterator<Item = (usize, Position)>) {
        let window = self.start + (self.long(memory::WINDOW) as usize - self.address().addr()) / 4;
        let bits = self.long(memory::LANES);
        let lanes = (0..self.lanes).filter(move |lane| bits >> lane & 1 == 1);
        (self.long(memory::SITE) as usize, lanes.map(move |lane| (lane, Position(window + lane))))
    }

    /// The words of one lane in `rows`, without end.
    pub(crate) fn column(&self, rows: Rows, lane: usize, at: Position) -> impl Iterator<Item = &Cell<u32>> {
        let (first, stride) = match rows {
            Rows::Pool(row) => (at.0 + row as usize * self.stride, self.stride),
            Rows::Fixed(row) => (self.start + row as usize * self.lanes + lane, self.lanes),
        };
        self.words[first..].iter().step_by(stride)
    }
}
