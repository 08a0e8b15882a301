//! An explanation, as data.

use crate::source_map::Home;

/// Why a frame is as large as it is. It prints as a report, and as a graph through [`Self::dot`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The root's name.
    pub root: String,
    /// See [`Layout::frame_bytes`](crate::Layout::frame_bytes).
    pub frame_bytes: u32,
    /// See [`Layout::lower_bound`](crate::Layout::lower_bound).
    pub lower_bound: u32,
    /// Where the token's number is.
    pub token: Home,
    /// What waits at each token, in the function that suspends and those inlined with it.
    pub tokens: Vec<Waiting>,
    /// What else waits during each call of a `coro` that has several call sites.
    pub calls: Vec<Waiting>,
    /// What each transition moves.
    pub transitions: Vec<Masks>,
    /// Whether there are more than 2¹⁸ transitions, in which case none is listed.
    pub omits_transitions: bool,
}

/// What waits at one token or during one call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Waiting {
    /// The token or call.
    pub name: String,
    /// The bytes that its values take, without padding.
    pub bytes: u32,
    /// The values, by offset, then those that take no room.
    pub values: Vec<Kept>,
}

/// A value that is live while the coroutine waits.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Kept {
    /// Its name in the source.
    pub name: String,
    /// Its type.
    pub ty: String,
    /// Where it waits.
    pub home: Home,
    /// A later use that keeps it alive.
    pub reason: String,
    /// The source position of that use, if it has one.
    pub position: Option<String>,
}

/// What one transition moves, as positions in the [`Waiting::values`] of its target.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Masks {
    /// The owner.
    pub from: String,
    /// The token.
    pub to: String,
    /// Whether it is only ever a transfer. That is a jump, and moves nothing.
    pub transfer: bool,
    /// What is in the frame at the target.
    pub live: Vec<usize>,
    /// What the owner stores. The rest passes through, is used in place, or is resident.
    pub stored: Vec<usize>,
    /// What the target loads.
    pub loaded: Vec<usize>,
    /// The bytes stored, with the most that callers then add, and without the token.
    pub stored_bytes: u32,
}
