//! The analyses of XIR functions that several stages share, one of each, and the two rewrites that go with them.
//!
//! | Module | Answers |
//! |---|---|
//! | [`effects`] | what an operation may do: read, write, trap |
//! | [`places`] | which bytes of which slot or parameter a `ref` points to, and whether two may overlap |
//! | [`Alignments`] | the alignment that each `ref` is proved to have, across calls |
//! | [`memory`], [`overwrite`] | which bytes an instruction or a callee reads, writes and always overwrites |
//! | [`fold`], [`bits`], [`induction`] | literal results, known bits, and the bounds of loop counters |
//! | [`items`], [`liveness`] | which values and slices of slots are live |
//! | [`dataflow`], [`Set`], [`RangeSet`], [`Worklist`] | the solvers and sets beneath them |
//! | [`promote()`], [`inline`](mod@inline) | slots to SSA values, and a callee's body copied into its caller |
//!
//! This crate knows no certificate, no frame and no target. It serves the stages of its own release, and its
//! API may change in any release.

pub mod bits;
pub mod dataflow;
pub mod effects;
pub mod fold;
pub mod induction;
pub mod inline;
pub mod items;
pub mod liveness;
pub mod memory;
pub mod overwrite;
pub mod places;

mod alignment;
mod clobbers;
mod fill_loops;
mod promote;
mod ranges;
mod set;
mod summary;
mod worklist;

pub use alignment::Alignments;
pub use promote::{promote, promote_traced};
pub use ranges::RangeSet;
pub use set::Set;
pub use summary::Code;
pub use worklist::Worklist;
