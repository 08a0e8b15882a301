//! Where each word of a target plan lives, in two stages, each with a checker that shares none of its logic.
//!
//! The *logical plan* says which words are live into each block, which edges keep state in the lanes and
//! which cross a frontier, and where a large routine is cut. The *allocation* gives each word one home
//! and turns every parallel copy into steps.
//!
//! This crate knows nothing of templates or of bytes.
//!
//! ```
//! let module = xir_core::Module::parse("xir 1\nfn @next(%x: i64) -> i64 {\ns:\n%y = add i64 %x, 1\nret %y\n}")?;
//! let plan = x64_target::lower(&module, &["next"])?;
//! let logical = x64_alloc::plan(&plan)?;
//! let allocation = x64_alloc::allocate(&plan, &logical)?;
//! assert!(allocation.routines.values().all(|routine| routine.frame.size == 0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod allocate;
mod allocation;
mod check;
mod logical;
mod schedule;
mod unit;

pub use allocate::allocate;
pub use allocation::{Allocation, AllocationData, BlockMoves, CallMoves, EdgeMoves, Frame, Homes, Loc, Step};
pub use logical::{Logical, LogicalData, TailState, plan};
pub use schedule::{Move, schedule};
pub use unit::{UnitAllocation, UnitLogical, allocate_unit, plan_unit};

use x64_target::{Label, Routine};

/// Why a logical plan or an allocation is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It was made for other predecessors.
    #[error("the {0} belongs to another plan")]
    Foreign(&'static str),
    /// It breaks a rule.
    #[error("the {stage} is invalid in @{routine} at {label}: {rule}")]
    #[non_exhaustive]
    Invalid {
        /// Which of the two.
        stage: &'static str,
        /// The routine's name.
        routine: String,
        /// The block.
        label: Label,
        /// What is wrong.
        rule: &'static str,
    },
}

impl Error {
    fn invalid(stage: &'static str, routine: &Routine, (label, rule): (Label, &'static str)) -> Self {
        Self::Invalid { stage, routine: routine.name.clone(), label, rule }
    }
}

type Check = Result<(), &'static str>;

fn require(holds: bool, rule: &'static str) -> Check {
    if holds { Ok(()) } else { Err(rule) }
}
