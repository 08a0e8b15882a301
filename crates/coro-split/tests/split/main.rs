//! Layout and splitting, tested against the reference interpreter.

mod arrays;
mod cases;
mod fixtures;
mod harness;
mod properties;
mod scratch;
mod stacks;
mod steps;
mod tangle;
mod wide;
