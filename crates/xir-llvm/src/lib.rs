//! Writes XIR as the text of LLVM 22, for 64-bit little-endian targets.
//!
//! [`split`] takes a split module, and so gives its frames and transitions to every LLVM target. [`coroutine`]
//! takes the source and leaves the splitting to `llvm.coro.*`: it is the peer that this compiler is measured
//! against. The crate makes no decisions about frames, and neither links nor runs LLVM.
//!
//! Symbols start with [`Options::prefix`], here `xir`, so no name in a module means anything to LLVM or to the C
//! library. [`header`] declares them for C. The host defines these:
//!
//! | Symbol | Meaning |
//! |---|---|
//! | `void xir_trap(int32_t kind, uint32_t code)` | must not return; `kind` is the position in [`xir_core::TrapKind::ALL`] |
//! | `xir_extern_NAME` | the extern `@NAME`, or the `boundary` Extension `NAME`, with `_` for each dot. A buffer is a pointer and an `int64_t` length. Several results go, as zero-extended bits, to a last `uint64_t *` |
//! | `uintptr_t xir_stack_limit(void)` | optional: recursion traps `stack` once the stack is below this address, and is otherwise unchecked |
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
mod arrays;
mod body;
mod calls;
mod debug;
mod entry;
mod externs;
mod facts;
mod flatten;
mod header;
mod kernel;
mod memory;
mod suspend;
mod syntax;
mod target;
mod unit;

use coro_abi::Interface;
use xir_analysis::Alignments;
use xir_core::{Func, FuncKind, Scalar, Type, Verified};

pub use target::Target;
use unit::Unit;

/// What to write for, and how to name things.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The start of every external symbol: a C identifier, `xir` by default.
    pub prefix: String,
    /// The target. Without one the text has no triple, and suits any CPU under Linux, BSD or macOS.
    pub target: Option<Target>,
    /// Write a split module as `xir_kernel`, which runs many instances and gives each a state in place of calling
    /// `xir_trap`. A GPU always gets a kernel.
    pub kernel: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { prefix: "xir".into(), target: None, kernel: false }
    }
}

impl Options {
    fn is_gpu(&self) -> bool {
        self.target.as_ref().is_some_and(Target::is_gpu)
    }

    fn is_kernel(&self) -> bool {
        self.kernel || self.is_gpu()
    }

    fn check(&self) -> Result {
        let is_identifier =
            syntax::is_word(&self.prefix) && self.prefix.starts_with(|first: char| !first.is_ascii_digit());
        if is_identifier { Ok(()) } else { Err(Error::Prefix(self.prefix.clone())) }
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
    /// A [`Target`] cannot be parsed, or is none that this crate writes for.
    #[error("cannot write for the target `{triple}`: {why}")]
    Target {
        /// What was asked for.
        triple: String,
        /// The cause.
        why: String,
    },
    /// This function recurses, and a GPU has no way to trap before its stack is full.
    #[error("a GPU cannot run recursion, and @{0} calls itself, directly or not")]
    Recursion(String),
    /// [`coroutine`] was asked for this, which only [`split`] can write.
    #[error("LLVM's own coroutines cannot be written for {0}; write the split module instead")]
    NeedsSplit(&'static str),
}

type Result<T = ()> = std::result::Result<T, Error>;

/// A split module. Its entries become `xir_start` and `xir_step`, with the parameters that [`Interface`]
/// describes, or else `xir_kernel`. A comment at the top lists the frame's size, the tokens and where their exports
/// and bindings are.
///
/// The frame must be aligned as the interface says, and `out` to 8. If the interface has an arena, the entries take
/// its address, aligned to 8, and its `int64_t` length after `out`. A throw that leaves an entry finishes the frame
/// and gives -127, with its value in one more word of `out`.
pub fn split(module: &Verified, interface: &Interface, options: &Options) -> Result<String> {
    let _span = tracing::info_span!("llvm").entered();
    options.check()?;
    let entries @ [start, step] = entries(module, interface)?;
    let tiles = entries.map(|entry| (entry, module.funcs[entry].params[0], interface.frame_align() as u32));
    let mut unit = Unit::new(module, interface.boundaries(), Alignments::new(module, tiles), options);
    if unit.facts.uses_arena && !interface.has_arena() {
        return Err(Error::NotSplit);
    }
    if let Some(func) = unit.facts.first_recursive().filter(|_| options.is_gpu()) {
        return Err(Error::Recursion(module.funcs[func].name.clone()));
    }
    unit.describe(interface);
    if options.is_kernel() {
        unit.kernel(interface, entries);
    } else {
        unit.entry(interface, start, "", &unit.symbol("start"));
        unit.entry(interface, step, "", &unit.symbol("step"));
    }
    unit.finish()
}

/// The header, for C11 and C++11, of what [`split`] writes with the same arguments.
pub fn header(module: &Verified, interface: &Interface, options: &Options) -> Result<String> {
    options.check()?;
    entries(module, interface)?;
    Ok(header::write(module, interface, options))
}

/// `start` and `step`, if they begin with a tile, a lane and `%out`, and give a token.
fn entries(module: &Verified, interface: &Interface) -> Result<[Func; 2]> {
    let fits = |&entry: &Func| {
        let func = &module.funcs[entry];
        let params: Vec<_> = func.param_types().collect();
        let context = matches!(params[..], [Type::Ref(_), Type::Scalar(Scalar::I64), Type::Ref(_), ..]);
        func.kind == FuncKind::Fn && context && func.results == [Scalar::I32]
    };
    let find = |name| module.func(name).filter(fits).ok_or(Error::NotSplit);
    let is_whole = |&start: &Func| module.funcs[start].params.len() == 3 + interface.params().len();
    Ok([find(interface.start()).ok().filter(is_whole).ok_or(Error::NotSplit)?, find(interface.step())?])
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
    options.check()?;
    if options.is_kernel() {
        return Err(Error::NeedsSplit("a kernel"));
    }
    if module.version() > 1 {
        return Err(Error::NeedsSplit(
            "version 2 of XIR (yields, throws, children, recursive coros or tables of functions)",
        ));
    }
    let mut unit = Unit::new(module, &[], Alignments::new(module, []), options);
    suspend::write_root(&mut unit, &flatten::flatten(module, root)?)?;
    unit.finish()
}
