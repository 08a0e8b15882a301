//! Lowers version 2 of XIR to what the splitter takes: coros of version 1, and plain functions.
//!
//! [`lower`] runs these passes, each from valid XIR to valid XIR:
//!
//! | Pass | Result |
//! |---|---|
//! | `outline` | Each instruction on a child is a call of a small function. |
//! | `buffers` | Whatever waits knows its buffers by number, and whoever continues it has the root's. |
//! | `slots` | A child in a slot has been split, and the slot is its frame's bytes. |
//! | `arena` | Recursive coros are plain functions that unwind into the arena, and handles name frames there. |
//! | the last | The root's own coros neither throw nor yield: those are results, branches and suspensions. |
//!
//! This crate knows no analysis, layout or target. It has each child split by a [`Splitter`], as a root of its own, and
//! sees only the split module and its interface.
//!
//! ```
//! # use xir_core::{Func, Module, Verified};
//! # struct NoChildren;
//! # impl coro_lower::Splitter for NoChildren {
//! #     fn split_child(&mut self, _: &Verified, _: Func) -> coro_lower::SplitResult { Err("none".into()) }
//! # }
//! let source = Module::parse(
//!     "xir 2
//!      coro @main(%n: i64) yields i64 {
//!      start:
//!        yield Item(%n)
//!      next:
//!        resume Item
//!        ret
//!      }",
//! )?;
//! let lowered = coro_lower::lower(&source, source.func("main").unwrap(), &mut NoChildren)?;
//! assert!(lowered.module().to_string().contains("suspend Item"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod arena;
mod buffers;
mod children;
mod code;
mod effects;
mod error;
mod lowered;
mod passes;
mod program;
mod recursion;
mod tables;
mod unit;

pub use error::Error;
pub use lowered::{Activation, Lowered};
pub use passes::{control_flow, is_needed, lower};
use xir_core::{Func, Module, Verified};

/// A split module and its interface, or why there is none.
pub type SplitResult = Result<(Verified, coro_abi::Interface), Box<dyn std::error::Error + Send + Sync>>;

/// The stages that follow lowering, for it to run on each child.
pub trait Splitter {
    /// Analyses, lays out and splits `root` of `module`, with `ref_params` and one frame to a tile. That module holds
    /// the coros of one child, and the plain functions that they call as externs.
    fn split_child(&mut self, module: &Verified, root: Func) -> SplitResult;

    /// Sees the `module` and its `root` after each pass but the last.
    fn after_pass(&mut self, pass: &'static str, module: &Module, root: Func) {
        let _ = (pass, module, root);
    }
}
