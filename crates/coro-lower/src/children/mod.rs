//! Children. Each is split as a root of its own, so to its parent it is plain bytes and two plain functions.

pub(crate) mod handles;
pub(crate) mod slots;
mod split;
pub(crate) mod stubs;

pub(crate) use split::Children;
