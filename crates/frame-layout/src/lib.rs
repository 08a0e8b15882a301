//! Frames: what is live across each suspension, and where it is kept.
//!
//! [`layout`] has `coro-prepare` rewrite the code, computes liveness over the certified paths, and packs what is
//! live across suspension points into the fewest bytes. [`check`] verifies the result and [`explain`] accounts for
//! it. [`Interface`] is what a host needs to look into a frame.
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

mod assign;
mod call_stacks;
mod check;
mod clean;
mod columns;
mod contexts;
mod coro;
mod delta;
mod explain;
mod frame;
mod homes;
mod interface;
mod layout;
mod names;
mod occupancy;
mod pack;
mod positions;
mod remat;
mod resident;
mod saves;
mod source_map;

pub use check::{CheckError, check};
pub use coro_abi::{
    Binding, Boundary, Export, Extension, FRAME_BYTES, Field, Interface, InterfaceError, Param, Storage,
    TILE_BYTES, TokenInfo,
};
pub use explain::{Explanation, Kept, Masks, Waiting, explain};
pub use layout::{Error, Layout, Options, layout};
pub use source_map::{Home, Location, Part, Site};

// For the splitter of this release.
#[doc(hidden)]
pub use {
    clean::{Clean, Entry},
    columns::Columns,
    coro::{CoroLayout, Restore},
    homes::Slot,
    saves::PointState,
};
