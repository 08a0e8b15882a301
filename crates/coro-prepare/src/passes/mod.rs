//! The passes, one to a file. [`crate::Pass`] lists them in order.

pub(crate) mod arguments;
pub(crate) mod bit_arrays;
pub(crate) mod constant_tables;
pub(crate) mod fields;
pub(crate) mod handlers;
pub(crate) mod indices;
pub(crate) mod inline;
pub(crate) mod narrow;
pub(crate) mod overwrites;
pub(crate) mod partition;
pub(crate) mod promote;
pub(crate) mod prune;
pub(crate) mod ready_calls;
pub(crate) mod zeroing;
