//! What kernels and their host share. It may change in any release, so keep a host with its kernels.
//!
//! Kernels have no descriptors. They take a [`Launch`] as push constants, and reach all else by device address.
//! An instance lives in a *slot* of a pool. A *turn* is the work of one submission: before it the host writes the
//! [`Control`] block, and after it reads that, the [`Report`]s and the log.
//!
//! | [`Scheduler`](crate::Scheduler) | One turn |
//! |---|---|
//! | `Serial` | [`RUN`] over the slots |
//! | `Wavefront` | any number of rounds, each: [`COUNT`] over the slots, [`PLAN`] over the queues, [`SCATTER`] over the slots, and then for each queue its [kernel](crate::Kernels::queue_kernels), by indirect dispatch |
//!
//! Between turns of the wavefront, [`HOLES`] and then [`COMPACT`], each over the slots, move all instances below
//! [`Control::live`]. Each dispatch needs a memory barrier before it, but the queues' kernels need only one for all.

use std::ops::Range;

use coro_abi::Interface;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The invocations in a workgroup of any kernel.
pub const GROUP: u32 = 64;

/// Starts an instance in each free slot, and steps every instance within the budget.
pub const RUN: &str = "run";
/// Puts each slot in a bucket of its token's queue.
pub const COUNT: &str = "count";
/// Gives each queue and bucket its place, and writes the arguments of the indirect dispatches.
pub const PLAN: &str = "plan";
/// Lists the slots of each queue.
pub const SCATTER: &str = "scatter";
/// Lists the free slots below [`Control::live`].
pub const HOLES: &str = "holes";
/// Moves an instance into each of them. No slot from there on may be used again.
pub const COMPACT: &str = "compact";

/// A [`Report::status`]: the instance has returned, or waits.
pub const OK: u32 = 0;
/// A throw has left the root.
pub const THREW: u32 = 1;
/// The instance was ended because of [`Control::stop`].
pub const DROPPED: u32 = 2;
/// The first of [`Kernels::traps`](crate::Kernels::traps) happened. The others follow.
pub const FIRST_TRAP: u32 = 3;

/// The words of `%out` through which values are yielded, sent and thrown in.
pub fn port(interface: &Interface) -> Range<usize> {
    interface.port().unwrap_or(interface.out_words())..interface.out_words()
}

macro_rules! records {
    ($($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $vis:vis $field:ident: $ty:ty,)* })*) => {
        /// Each record's name, with its fields and their sizes.
        pub(crate) const RECORDS: &[(&str, &[(&str, usize)])] =
            &[$((stringify!($name), &[$((stringify!($field), size_of::<$ty>())),*])),*];
    $(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
        #[repr(C)]
        #[non_exhaustive]
        pub struct $name { $($(#[$about])* $vis $field: $ty,)* }
    )*};
}

records! {
    /// The push constants. Each `u64` is a device address that is aligned to 8.
    Launch {
        /// A [`Control`].
        pub control: u64,
        /// A [`Slot`] for each slot, zero at first.
        pub slots: u64,
        /// The pool's frames, in whole tiles.
        pub frames: u64,
        /// [`Kernels::scratch_bytes`](crate::Kernels::scratch_bytes) for each slot.
        pub scratch: u64,
        /// [`Kernels::constants`](crate::Kernels::constants).
        pub constants: u64,
        /// Two words for each of the root's buffers: its address, aligned for its elements, and its length.
        pub buffers: u64,
        /// A ring of [`Control::rows`] rows, each with a word for each of the root's scalars. An instance takes the
        /// row of its number, modulo that.
        pub arguments: u64,
        /// Room for a [`Report`] and its words, for each slot and each fresh instance.
        pub reports: u64,
        /// For each slot, the words of the [`port`] that its instance goes on with after it was reported as waiting.
        pub replies: u64,
        /// The calls of externs. Each is a word with the instance's number and, from bit 32, the extern's index in
        /// [`Kernels::externs`](crate::Kernels::externs), and then a word for each argument.
        pub log: u64,
        /// A [`Queue`] for the free slots, and then one for each token.
        pub queues: u64,
        /// For the wavefront, a `u32` for each slot.
        pub entries: u64,
        /// For the wavefront, a [`Bucket`] for each bucket of each queue, zero at first.
        pub buckets: u64,
        /// No slot from this one on is used. It is below 2^31.
        pub extent: u32,
        /// The most steps of one instance in [`RUN`].
        pub steps: u32,
        /// The number of the turn. It is not 0, and differs from that of the turn before.
        pub turn: u32,
        /// The queue that a queue's kernel works on.
        pub queue: u32,
    }

    /// What the host and the kernels tell each other about a turn.
    Control {
        /// The number of the next instance to start.
        pub first: u32,
        /// How many instances may start.
        pub fresh: u32,
        /// The rows of [`Launch::arguments`], at least 1.
        pub rows: u32,
        /// The words of [`Launch::log`], fewer than 2^30.
        pub log_capacity: u32,
        /// For compaction, how many slots hold an instance.
        pub live: u32,
        /// Instances from this number on are dropped. A fault lowers it to its instance's.
        pub stop: u32,
        /// From 0: how many instances have started, unless that is more than [`Self::fresh`].
        pub taken: u32,
        /// From 0: how many reports there are.
        pub reports: u32,
        /// From 0: the words in the log. Above its capacity, calls were lost.
        pub log_words: u32,
        pub(crate) listed: u32,
        pub(crate) holes: u32,
        pub(crate) moved: u32,
    }

    /// The state of one slot, apart from its frame.
    Slot {
        /// The token that its instance waits at, or 0 if it is free.
        pub token: u32,
        /// That instance's number.
        pub instance: u32,
        /// The turn until whose end it waits for the host, or 0. Otherwise it goes on with its reply.
        pub held: u32,
        /// Its place in its queue, for one round: a bucket and a rank within that.
        pub(crate) bucket: u32,
        pub(crate) rank: u32,
        pub(crate) unused: u32,
        pub(crate) suspensions: u64,
    }

    /// The slots that wait at one token. It begins with the arguments of its indirect dispatch. The host sets the
    /// public fields, once.
    Queue {
        pub(crate) groups: [u32; 3],
        /// Its part of [`Launch::entries`].
        pub(crate) start: u32,
        pub(crate) length: u32,
        /// For the free slots, the number of the instance that starts in the first.
        pub(crate) first: u32,
        /// If this is not 0, an instance that suspends here is reported, and waits until the next turn.
        pub is_watched: u32,
        /// The first of its `key_mask + 1` buckets.
        pub first_bucket: u32,
        /// A slot's bucket is `byte >> key_shift & key_mask`, of the byte at `key_offset + key_stride * lane` in
        /// its tile.
        pub key_offset: u32,
        /// See [`Self::key_offset`].
        pub key_stride: u32,
        /// See [`Self::key_offset`].
        pub key_shift: u32,
        /// See [`Self::key_offset`].
        pub key_mask: u32,
    }

    /// The slots of one queue that have one key.
    Bucket {
        pub(crate) count: u32,
        pub(crate) start: u32,
    }

    /// An instance has ended, or waits at a watched token. The `out_words` of the interface follow.
    Report {
        /// Its number.
        pub instance: u32,
        /// Where its frame is.
        pub slot: u32,
        /// [`OK`], [`THREW`], [`DROPPED`], or a trap from [`FIRST_TRAP`] on.
        pub status: u32,
        /// The token that it waits at, or 0 if it has ended.
        pub token: u32,
        /// How often it has suspended since it started.
        pub suspensions: u64,
        /// After [`THREW`], the value.
        pub thrown: u64,
    }
}
