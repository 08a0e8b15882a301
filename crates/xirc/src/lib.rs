//! The whole compiler: a [`Pipeline`] that calls each stage in turn and times it, and the `xirc` command.
//!
//! This crate decides nothing about a program. It orders the stages, so that no result is used before its
//! check has passed, and only its `cli` module does I/O.
//!
//! ```
//! use xirc::runtime::{Accessor, Engine, Pool, Session, State};
//! use xirc::xir::Module;
//! use xirc::{Options, Pipeline};
//!
//! let source = Module::parse(
//!     "xir 1
//!      coro @main(%n: i64) {
//!      start:
//!        %square = mul i64 %n, %n
//!        suspend Item, export value i64 %square
//!      next:
//!        resume Item
//!        ret
//!      }",
//! )?;
//! let engine = Pipeline::new(Options::default()).compile(&source)?;
//!
//! let value = Accessor::<i64>::export(engine.interface(), "Item", "value")?;
//! let mut session = Session::new(&engine, &[], ())?;
//! let mut pool = Pool::new(engine.interface(), 1)?;
//! let mut frame = pool.frame(0);
//! session.start(&mut frame, &[7_i64.into()])?;
//! assert_eq!(frame.get(&value), Some(49));
//! assert_eq!(session.resume(&mut frame)?, State::Returned);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "cli")]
pub mod cli;

mod children;
mod dump;
mod error;
mod interpreted;
mod lanes;
mod pipeline;
mod stage;
mod trace;

pub use coro_runtime as runtime;
pub use error::Error;
pub use frame_layout::Storage;
pub use interpreted::{Interpreted, InterpretedRunner};
pub use lanes::VectorCode;
pub use pipeline::{Continuations, MachineCode, Options, Pipeline};
pub use stage::Stage;
pub use xir_core as xir;
#[cfg(feature = "vulkan")]
pub use xir_vulkan as vulkan;
