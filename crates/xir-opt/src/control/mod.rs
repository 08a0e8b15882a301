//! Passes that reshape branches.

mod returns;
mod select;
mod thread;
mod tidy;

pub(crate) use returns::copy_returns;
pub(crate) use select::convert_to_selects;
pub(crate) use thread::thread_jumps;
pub(crate) use tidy::tidy;
