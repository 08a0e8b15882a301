//! A WebAssembly front end: a module becomes XIR, and the imports that the host chooses become suspensions.
//!
//! It uses only the public API of `xir-core`, and knows nothing of frames, engines or machine code.
//!
//! - An *instance* is one `buf<i8>`: a small header with the globals, then linear memory. A zeroed buffer is
//!   a new instance, which the first call sets up.
//! - An exported function is a root that takes its own parameters, then the instance. [`ANY_EXPORT`] reaches
//!   them all.
//! - An imported function is an extern that takes the instance, then its own parameters.
//! - An import in [`Options::suspend`] is a token, whose exports `arg0`, `arg1`, … are its arguments. A
//!   `resumed` Extension of the same name writes its results.
//! - An exception is a throw of XIR. A [`Tag`] reads one that leaves the module, and makes one to throw into it.
//!
//! The [`Manifest`] names all these and reads an instance. It travels inside the module, so a capture has it.
//!
//! ```
//! use xir_core::host::Registry;
//! use xir_interp::{Event, Interpreter};
//! use xir_wasm::{Options, translate};
//!
//! let text = br#"(module
//!     (import "env" "read" (func $read (param i32) (result i32)))
//!     (memory 1)
//!     (func (export "main") (i32.store8 (i32.const 5) (call $read (i32.const 0)))))"#;
//! let mut options = Options::default();
//! options.suspend.push("env.read".into());
//! let (module, manifest) = translate(text, &options)?;
//!
//! let host = Registry::new().handler("env.read", |results| Ok(results[0] = 42.into()));
//! let mut instance = manifest.instance(1 << 20)?;
//! let instance = instance.share();
//! let mut interpreter = Interpreter::new(&module, host);
//! let mut call = interpreter.start(module.func("main").unwrap(), &[instance.into()])?;
//! assert!(matches!(interpreter.step(&mut call)?, Event::Suspended { .. }));
//! interpreter.step(&mut call)?;
//! assert_eq!(manifest.memory(instance).load(5, xir_core::Scalar::I8)?.bits(), 42);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod constant;
mod demangle;
mod emit;
mod error;
mod exception;
mod features;
mod graph;
mod instance;
mod layout;
mod link;
mod manifest;
mod names;
mod options;
mod read;
mod scan;
mod tables;
mod tails;
pub mod trap;
mod types;

use xir_core::Verified;

pub use error::Error;
pub use exception::Tag;
pub use features::Feature;
pub use manifest::{Export, Function, Global, Import, Item, Limits, Manifest};
pub use options::{Options, Supply};

/// The bytes in a page of linear memory.
pub const PAGE_BYTES: u64 = 1 << 16;

/// The root that calls any exported function, so that one compilation serves them all.
///
/// It takes `(%export: i32, %words: buf<i64>, %instance: buf<i8>)`. `%export` is a position in
/// [`Manifest::exports`]; any other number only sets the instance up. `%words` holds the bits of the
/// arguments, and receives those of the results.
pub const ANY_EXPORT: &str = "wasm.call";

/// Whether `bytes` start as a WebAssembly module does, in the binary or the text format.
pub fn is_wasm(bytes: &[u8]) -> bool {
    wat::Detect::from_bytes(bytes).is_wasm()
}

/// Validates a module in the binary or the text format, and translates what its exports can reach.
pub fn translate(bytes: &[u8], options: &Options) -> Result<(Verified, Manifest), Error> {
    let _span = tracing::info_span!("wasm").entered();
    xir_core::parallel::prepare();
    let binary = wat::parse_bytes(bytes).map_err(Error::text)?;
    let (wasm, facts) = validate(&binary).map_err(|error| features::diagnose(&binary, error))?;
    let wasm = wasm.link(options)?;
    let options =
        &options.resolve(wasm.imported_functions.iter().map(|&at| wasm.imports[at].path()).collect())?;
    let tables = tables::Tables::new(&wasm, &facts)?;
    let graph = graph::Graph::new(&wasm, &facts, &tables, options)?;
    emit::module(&wasm, &facts, &tables, &graph, options.origin(bytes))
}

fn validate(binary: &[u8]) -> wasmparser::Result<(read::Wasm<'_>, Vec<scan::Facts>)> {
    let (wasm, validators) = read::Wasm::read(binary)?;
    let facts = scan::bodies(&wasm, validators)?;
    Ok((wasm, facts))
}
