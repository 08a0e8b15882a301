//! Passes that reshape branches.

mod between;
mod select;
mod tails;
mod thread;
mod tidy;

pub(crate) use between::merge_range_tests;
pub(crate) use select::convert_to_selects;
pub(crate) use tails::copy_tails;
pub(crate) use thread::{thread_jumps, thread_reentries};
pub(crate) use tidy::tidy;
