//! The analysis against its definition: fixtures, exhaustive search, and runs of generated programs.

mod calls;
mod common;
mod exactness;
mod exhaustive;
mod fixtures;
mod generated;
mod integers;
mod recursion;
mod structured;
