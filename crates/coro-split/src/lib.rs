//! Splits a coroutine into plain functions over its frame.
//!
//! [`split`] turns a certificate and a layout into verified XIR with no `suspend` left, and an
//! [`Interface`](frame_layout::Interface) that says how to run it. [`check`] reads the token stores back out of
//! that code and holds them against the certificate.
//!
//! This crate decides nothing about what is executable or live, does not optimise, and knows of no target.
//!
//! ```
//! let module = xir_core::Module::parse(
//!     "xir 1
//!      coro @main(%x: i64) -> i64 {
//!      start:
//!        suspend Wait, export x i64 %x
//!      woken:
//!        resume Wait
//!        ret %x
//!      }",
//! )?;
//! let certificate = coro_analysis::analyze(&module, module.func("main").unwrap(), &Default::default())?;
//! let layout = frame_layout::layout(&module, &certificate, &Default::default())?;
//! let split = coro_split::split(&module, &certificate, &layout, &Default::default())?;
//! coro_split::check(&certificate, &split)?;
//!
//! assert!(split.module().func(split.interface().step()).is_some());
//! assert!(split.interface().tokens()[0].export("x").is_some());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod abi;
mod check;
mod driver;
mod emit;
mod link;
mod plan;
mod split;
mod tile;
mod witness;
mod writer;

pub use check::{CheckError, check};
pub use split::{Error, Options, Split, split, split_timed};
