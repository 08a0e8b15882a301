//! Rewrites the executable code of a coroutine so that less is live across its suspensions.
//!
//! [`prepare`] runs each [`Pass`] in turn. Every pass takes valid XIR to valid XIR with the same behaviour, and
//! [`prepare_observed`] shows the verified module after each. The result, [`Prepared`], also carries what the
//! certificate says of each block, so later stages need not map the certificate onto the new code themselves.
//!
//! This crate knows nothing of frames or of any target, and learns which way a branch can go only from the
//! certificate. It serves the stages of its own release, and its API may change in any release.
//!
//! ```
//! let module = xir_core::Module::parse(
//!     "xir 1
//!      coro @main(%x: i64) -> bool {
//!      start:
//!        suspend Wait
//!      woken:
//!        resume Wait
//!        %negative = slt i64 %x, 0
//!        ret %negative
//!      }",
//! )?;
//! let certificate = coro_analysis::analyze(&module, module.func("main").unwrap(), &Default::default())?;
//! let text = coro_prepare::prepare(&certificate)?.module().to_string();
//!
//! // The comparison has moved before the suspension, so that one bit is live across it, and not 64.
//! assert!(text.find("slt") < text.find("suspend"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod arrays;
mod draft;
mod facts;
mod numbers;
mod owners;
mod passes;
mod paths;
mod pipeline;
mod prepared;
mod regions;
mod segments;
mod sources;

pub use facts::{Arms, BlockFacts, BoundaryCall, CoroId, Point, PointId, Version};
pub use numbers::Numbers;
pub use pipeline::{Error, Pass, prepare, prepare_observed};
pub use prepared::{Coro, Prepared};
pub use sources::Source;
