//! Frames: what waits at each suspension, and where.
//!
//! [`layout`] computes liveness over the certified transitions, field by field, and packs what is live into the
//! fewest bytes. [`check`] verifies the result and [`explain`] accounts for it. [`Interface`] is what a host needs to look into a frame.
//!
//! This crate makes no code and knows of no target.
//!
//! ```
//! let module = xir_core::Module::parse(
//!     "xir 1
//!      coro @main(%x: i32, %wide: i64) -> i32 {
//!      start:
//!        %y = add i32 %x, 1
//!        suspend Wait, export x i32 %x
//!      woken:
//!        resume Wait
//!        ret %y
//!      }",
//! )?;
//! let certificate = coro_analysis::analyze(&module, module.func("main").unwrap(), &Default::default())?;
//! let layout = frame_layout::layout(&module, &certificate, &Default::default())?;
//!
//! // %wide is dead and %y is recomputed, which leaves %x and the token.
//! assert_eq!((layout.lower_bound(), layout.frame_bytes()), (5, 8));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cases;
mod check;
mod code;
mod columns;
mod counter;
mod dataflow;
mod describe;
mod effects;
mod explain;
mod flow;
mod frame;
mod layout;
mod liveness;
mod names;
mod place;
mod plan;
mod program;
mod recipes;
mod refill;
mod routine;
mod set;
mod tour;
mod wait;
mod worklist;

pub use check::{CheckError, check};
pub use coro_abi::{
    Binding, Boundary, Export, Extension, FRAME_BYTES, Field, Interface, InterfaceError, Param, Storage,
    TILE_BYTES, TokenInfo,
};
pub use explain::{Explanation, Home, Kept, Masks, Waiting, explain};
pub use layout::{Error, Layout, Options, layout};

/// The inside of a [`Layout`], for the `coro-split` of this very release. It is no part of the API.
#[doc(hidden)]
pub mod inside {
    pub use crate::code::Numbers;
    pub use crate::columns::Columns;
    pub use crate::describe::interface;
    pub use crate::flow::{Body, Flow, Live, Vertex};
    pub use crate::frame::{Bits, Frame, Homes, Slot};
    pub use crate::place::Place;
    pub use crate::plan::{Entry, Gate, Known, Mode, Restore, Unit, Ways};
    pub use crate::program::Program;
    pub use crate::routine::{Arms, Atom, Item, PieceId, PointId, Routine, RoutineId, Version};
    pub use crate::set::Set;
    pub use crate::worklist::Worklist;

    /// The routines of `layout`, and their frame.
    pub fn open(layout: &crate::Layout) -> (&Program, &Frame) {
        (&layout.program, &layout.frame)
    }
}
