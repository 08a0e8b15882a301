//! XIR, a small typed SSA form for coroutines: its types, text, binary capture and verifier, and the
//! graph algorithms and seals that every stage shares.
//!
//! This crate knows no stage and no target, and does no I/O.
//!
//! The IR is plain data in the containers of two other crates, [`entity`] and [`smallvec`]. Name them through
//! these re-exports, which keep their versions. [`build`] needs neither.
//!
//! ```
//! let module = xir_core::Module::parse(
//!     "xir 1
//!      coro @main(%n: i64) {
//!      start:
//!        suspend Item, export value i64 %n
//!      next:
//!        resume Item
//!        ret
//!      }",
//! )?;
//! assert_eq!(module.inst_count(), 3);
//! assert_eq!(xir_core::read(&module.capture())?.to_string(), module.to_string());
//! # Ok::<(), xir_core::ReadError>(())
//! ```

pub mod build;
pub mod cfg;
pub mod host;
pub mod limits;
#[doc(hidden)]
pub mod parallel;
pub mod ssa;

mod canonical;
mod capture;
mod envelope;
mod eval;
mod ir;
mod literal;
mod read;
mod seal;
mod text;
mod verify;
mod version;

pub use capture::CaptureError;
pub use cranelift_entity as entity;
pub use envelope::{Envelope, EnvelopeError};
pub use ir::*;
pub use literal::LiteralError;
pub use read::{ReadError, read};
pub use seal::Seal;
pub use smallvec;
pub use text::Diagnostic;
pub use verify::{Place, Verified, VerifyError, VerifyErrors};
