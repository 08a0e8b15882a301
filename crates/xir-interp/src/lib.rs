//! The reference meaning of XIR.
//!
//! It runs a coroutine as written, suspension by suspension and with its children, and any plain function, so a split module too.
//! It reads the IR directly and knows nothing of certificates, layouts or machine code: those are tested
//! against it. Calls live on a stack of its own, so the host's stack does not bound recursion; [`Limits`] does.
//!
//! ```
//! use xir_core::Module;
//! use xir_core::Const;
//! use xir_interp::{Event, Interpreter};
//!
//! let module = Module::parse(
//!     "xir 1
//!      coro @main(%n: i64) -> i64 {
//!      start:
//!        suspend Item, export value i64 %n
//!      next:
//!        resume Item
//!        %twice = add i64 %n, %n
//!        ret %twice
//!      }",
//! )?;
//! let mut interpreter = Interpreter::new(&module, ());
//! let mut instance = interpreter.start(module.func("main").unwrap(), &[21_i64.into()])?;
//!
//! assert!(matches!(interpreter.step(&mut instance)?, Event::Suspended { from: None, .. }));
//! assert_eq!(instance.exports().collect::<Vec<_>>(), [("value", Const::from(21_i64))]);
//! assert_eq!(interpreter.step(&mut instance)?, Event::Returned);
//! assert_eq!(instance.results(), [Const::from(42_i64)]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod calls;
mod children;
mod control;
mod instance;
mod interpreter;
mod links;
mod ops;
mod stack;
mod tables;
mod unwind;

pub use instance::Instance;
pub use interpreter::{Event, Interpreter, Limits};
