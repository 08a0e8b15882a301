//! What is known about memory, and the passes that need nothing else.

mod bulk;
mod delay;
mod fills;
mod place;
mod stores;
mod writes;

pub(crate) use bulk::promote;
pub(crate) use delay::delay_loads;
pub(crate) use place::{Place, Places, Position};
pub(crate) use stores::remove_dead_stores;
pub(crate) use writes::{Point, Writes};
