//! Writes XIR as the text of LLVM 22, for 64-bit little-endian targets.
//!
//! [`split`] takes a split module, and so gives its frames and transitions to every LLVM target. [`coroutine`]
//! takes the source and leaves the splitting to `llvm.coro.*`: it is the peer that this compiler is measured
//! against. The crate makes no decisions about frames, and neither links nor runs LLVM.
//!
//! Symbols start with [`Options::prefix`], here `xir`, so no name in a module means anything to LLVM or to the C
//! library. The host defines these:
//!
//! | Symbol | Meaning |
//! |---|---|
//! | `void xir_trap(int32_t kind, uint32_t code)` | must not return; `kind` is the position in [`xir_core::TrapKind::ALL`] |
//! | `xir_extern_NAME` | the extern `@NAME`. A buffer is a pointer and an `int64_t` length. Several results go, as zero-extended bits, to a last `uint64_t *` |
//!
//! Recursion is not checked: too deep a one overflows the machine's stack, where XIR would trap `stack`.
//!
//! ```
//! let module = xir_core::Module::parse("xir 1\ncoro @main() {\nstart:\nsuspend A\nnext:\nresume A\nret\n}")?;
//! let text = xir_llvm::coroutine(&module, module.func("main").unwrap(), &Default::default())?;
//! assert!(text.contains("@llvm.coro.suspend"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

/// Appends a line of text.
macro_rules! put {
    ($text:expr, $($format:tt)*) => {{
        use std::fmt::Write;
        // Writing to a `String` cannot fail.
        let _ = writeln!($text, $($format)*);
    }};
}

mod arithmetic;
mod body;
mod flatten;
mod memory;
mod suspend;
mod syntax;
mod unit;

use frame_layout::Interface;
use xir_core::{Func, FuncKind, Verified};

use unit::Unit;

/// How to name things.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The start of every external symbol: a C identifier, `xir` by default.
    pub prefix: String,
}

impl Default for Options {
    fn default() -> Self {
        Self { prefix: "xir".into() }
    }
}

/// Why a module cannot be written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// [`Options::prefix`] cannot start a symbol.
    #[error("the prefix `{0}` is not a C identifier")]
    Prefix(String),
    /// The module lacks an entry of the interface, or that is no plain `fn`.
    #[error("the module is not the split module of this interface")]
    NotSplit,
    /// The root is not a `fn` or `coro` that takes scalars and buffers.
    #[error("the root must be a `fn` or `coro` that takes only scalars and buffers")]
    Root,
    /// LLVM's coroutines cannot suspend in a callee, and inlining them all is too much.
    #[error("with its suspending callees inlined, the root is over the limit of {0} instructions")]
    TooLarge(usize),
    /// The module uses something newer than this crate.
    #[error("`{0}` cannot be written as LLVM IR")]
    Unsupported(&'static str),
}

type Result<T = ()> = std::result::Result<T, Error>;

/// A split module. Its entries become `xir_start` and `xir_step`, with the parameters that [`Interface`]
/// describes. A comment at the top lists the frame's size, the tokens and where their exports and bindings are.
pub fn split(module: &Verified, interface: &Interface, options: &Options) -> Result<String> {
    let _span = tracing::info_span!("llvm").entered();
    let mut unit = Unit::new(module, options)?;
    unit.describe(interface);
    for (role, name) in [("start", interface.start()), ("step", interface.step())] {
        let entry = module.func(name).filter(|&entry| module.funcs[entry].kind == FuncKind::Fn);
        unit.export(entry.ok_or(Error::NotSplit)?, role);
    }
    unit.finish()
}

/// `root` as a switch-resumed coroutine, written as a careful front end would: suspending callees are inlined,
/// slots have lifetime markers, and buffers stay out of the frame.
///
/// | Symbol | Meaning |
/// |---|---|
/// | `void *xir_start(scalars…)` | runs the first step, and gives the frame |
/// | `struct { void *data; int64_t length; } xir_buffers[]` | the root's buffers, which the host sets before a step |
/// | `void *xir_allocate(int64_t bytes)` | the host's; gives memory for a frame, aligned to 16 |
/// | `void xir_extension_NAME(uint64_t *bindings)` | the host's; `queued` handlers run when the next step begins |
///
/// As in C++, a frame's first word is the function that resumes it, or null once the root has returned. From the
/// third word on it holds the exports of its suspension, or the results, as zero-extended bits.
pub fn coroutine(module: &Verified, root: Func, options: &Options) -> Result<String> {
    let _span = tracing::info_span!("llvm").entered();
    let mut unit = Unit::new(module, options)?;
    suspend::write_root(&mut unit, &flatten::flatten(module, root)?)?;
    unit.finish()
}
