//! WASI preview 1, without sockets, for programs that suspend, are saved, and continue in another process.
//!
//! It knows nothing of frames, engines or machine code, and exists only on Unix.
//!
//! - [`Wasi`] is one program's state: arguments, environment, descriptors and clocks. [`Wasi::call`] serves one
//!   [`Call`] on a linear memory, whatever runs the program.
//! - A program reaches only the [`Folder`]s that it is given. Every path is resolved by `cap-std`.
//! - [`Stdio`] is its standard streams. Where they would block, a call ends with [`Stop::Blocked`] and can be
//!   made again later, in this process or, after [`Wasi::save`] and [`Wasi::restore`], in another.
//! - [`Linker`] makes a [`xir_core::host::Host`] of these for a module that `xir-wasm` translated.
//!
//! ```
//! use xir_interp::{Event, Interpreter};
//! use xir_wasi::{Linker, Pipes, Stop, Wasi};
//!
//! // Copies one read of standard input to standard output.
//! let text = br#"(module
//!     (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
//!     (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
//!     (memory 1) (data (i32.const 0) "\10\00\00\00\40")
//!     (func (export "_start")
//!       (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 4)))
//!       (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))"#;
//! const READ: &str = "wasi_snapshot_preview1.fd_read";
//! let mut options = xir_wasm::Options::default();
//! options.suspend.push(READ.into());
//! let (module, manifest) = xir_wasm::translate(text, &options)?;
//!
//! let (linker, mut wasi) = (Linker::new(&manifest)?, Wasi::new());
//! let mut instance = manifest.instance(1 << 20)?;
//! let instance = instance.share();
//! let mut interpreter = Interpreter::new(&module, linker.host(instance, &mut wasi, Pipes::default()));
//! let mut program = interpreter.start(module.func("_start").unwrap(), &[instance.into()])?;
//! assert!(matches!(interpreter.step(&mut program)?, Event::Suspended { .. }));
//!
//! let blocked = interpreter.host().serve(READ, program.exports()).unwrap_err();
//! assert!(matches!(Stop::of(&blocked), Some(Stop::Blocked(_))));
//! interpreter.host().stdio().input.extend(b"hello");
//! interpreter.host().serve(READ, program.exports())?;
//! interpreter.step(&mut program)?;
//! assert_eq!(interpreter.host().stdio().output, b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![cfg(unix)]

mod abi;
mod calls;
mod clocks;
mod descriptors;
mod errno;
mod guest;
mod link;
mod saved;
mod state;
mod stdio;

pub use calls::{Call, Stop};
pub use link::{LinkError, Linker, Process};
pub use saved::SaveError;
pub use state::{Folder, Wasi};
pub use stdio::{Inherited, Pipes, Stdio, Stream, Wait};

/// The module from which a program imports the calls.
pub const MODULE: &str = "wasi_snapshot_preview1";
