//! Layout and splitting, tested against the reference interpreter.

mod cases;
mod fixtures;
mod harness;
mod properties;
mod scratch;
mod steps;
mod tangle;
mod wide;
