//! Passes that reshape branches.

mod cfg;
mod ranges;
mod select;
mod tails;
mod thread;

pub(crate) use cfg::simplify_cfg;
pub(crate) use ranges::merge_range_tests;
pub(crate) use select::convert_to_selects;
pub(crate) use tails::copy_tails;
pub(crate) use thread::{thread_jumps, thread_reentries};
