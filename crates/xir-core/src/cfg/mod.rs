//! Graph algorithms for control flow. All are iterative and near linear, on irreducible graphs too.

mod dominators;
mod graph;
mod lists;
mod loops;
mod scc;

pub use dominators::Dominators;
pub use graph::Cfg;
pub use lists::Lists;
pub use loops::Loops;
pub use scc::sccs;
