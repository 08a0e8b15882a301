//! Runs split coroutines: frames, stepping, schedulers, and saving an instance for another process.
//!
//! An [`Engine`] runs the two entries of a split module. A [`Session`] binds one to buffers and a host, and
//! steps [`Frame`]s, which live in a [`Pool`] or in the caller's memory. The functions of [`schedule`] run many
//! instances. Everything that this crate knows of a program is in its [`Interface`]: it never sees the source,
//! the certificate or the template proof.
//!
//! ```
//! use coro_runtime::{Accessor, Engine, Pool, Session, State};
//! use xir_core::host::Fault;
//!
//! /// Adds up what a generator exports as `value` at its token `Item`.
//! fn sum(engine: &impl Engine, count: i64) -> Result<i64, Fault> {
//!     let value = Accessor::<i64>::export(engine.interface(), "Item", "value")?;
//!     let mut session = Session::new(engine, &[], ())?;
//!     let mut pool = Pool::new(engine.interface(), 1)?;
//!     let mut frame = pool.frame(0);
//!
//!     let mut sum = 0;
//!     let mut state = session.start(&mut frame, &[count.into()])?;
//!     while state != State::Returned {
//!         sum += frame.get(&value).unwrap_or(0);
//!         state = session.resume(&mut frame)?;
//!     }
//!     Ok(sum)
//! }
//! ```

pub mod schedule;

mod accessor;
mod arena;
mod bridge;
mod engine;
mod frame;
mod handlers;
#[allow(unsafe_code, reason = "mapping and calling machine code")]
mod native;
mod pool;
mod port;
mod saved;
mod session;
mod visit;

pub use accessor::Accessor;
pub use arena::Arenas;
pub use coro_abi::Interface;
pub use engine::{Engine, Runner};
pub use frame::Frame;
pub use handlers::Handlers;
pub use lanes_target::Isa;
#[doc(hidden)]
pub use native::Emulator;
pub use native::{Executable, Lanes, MapError, Native, NativeRunner, set_stack};
pub use pool::{NoRoom, Pool};
pub use port::Port;
pub use saved::{SaveError, Saved};
pub use session::{Entry, Session, State};

use xir_core::host::Fault;

/// The fault of a host that passed something which does not fit the program.
#[cold]
fn mismatch(why: impl std::fmt::Display) -> Fault {
    Fault::Mismatch(why.to_string().into())
}
