//! Graph algorithms for control flow and calls. All are iterative and near linear, on irreducible graphs too.

mod calls;
mod dominators;
mod graph;
mod lists;
mod loops;
mod scc;

pub use calls::{CallGraph, CalleeSet};
pub use dominators::Dominators;
pub use graph::Cfg;
pub use lists::Lists;
pub use loops::Loops;
pub use scc::sccs;
