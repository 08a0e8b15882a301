//! The optimiser for plain XIR: a module with no coroutine left in it.
//!
//! It inlines, turns slots into values, folds, forwards memory, and reshapes branches and loops, in a fixed
//! number of near-linear sweeps over each function. Functions are handled in parallel, and the result does
//! not depend on the number of threads. Every trap but `stack` stays, in its order and with its position,
//! and floats are never reassociated.
//!
//! This crate knows nothing of frames, tokens or machine instructions.
//!
//! ```
//! let module = xir_core::Module::parse(
//!     "xir 1
//!      fn @double(%p: ref<i64>) {
//!      start:
//!        %old = load i64 %p
//!        %new = mul i64 %old, 2
//!        store i64 %p, %new
//!        ret
//!      }
//!      fn @main() -> i64 {
//!      start:
//!        %slot = alloca i64
//!        store i64 %slot, 21
//!        call @double(%slot)
//!        %result = load i64 %slot
//!        ret %result
//!      }",
//! )?;
//! let optimized = xir_opt::optimize(module, &["main"], &xir_opt::Options::default())?;
//! assert_eq!(optimized.inst_count(), 1);
//! assert!(optimized.to_string().contains("ret 42"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod calls;
mod control;
mod cost;
mod dead;
mod edit;
#[cfg(test)]
mod file_tests;
mod inline;
mod interval;
mod invoke;
mod known;
mod loops;
mod memory;
mod params;
mod pipeline;
mod schedule;
mod simplify;
mod sink;
mod tabulate;

use xir_core::{FuncKind, Verified, VerifyErrors};

/// How to optimise.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Whether calls may be inlined. Without it, a profile shows every function. The default is true.
    pub inline: bool,
    /// Whether a function's tail call to itself may become a loop. Without it, endless recursion always traps
    /// `stack`, as some languages require. The default is true.
    pub loop_tail_calls: bool,
    /// Whether the host promises that no `ref` which it passes to a root overlaps a buffer, as holds for the frame of
    /// a split module. The default is false.
    pub refs_apart_from_buffers: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { inline: true, loop_tail_calls: true, refs_apart_from_buffers: false }
    }
}

/// Why a module cannot be optimised.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No function has the name of a root.
    #[error("there is no function @{0}")]
    UnknownRoot(String),
    /// A root is a coroutine.
    #[error("@{0} is a coro: split it before optimising")]
    Coroutine(String),
    /// The result does not verify, which is a fault in the optimiser.
    #[error("the optimiser produced an invalid module: {0}")]
    Invalid(#[from] VerifyErrors),
}

/// Optimises what `roots` reach, and removes the other functions.
///
/// The roots and all externs keep their names, signatures and order.
pub fn optimize(module: Verified, roots: &[&str], options: &Options) -> Result<Verified, Error> {
    let _span = tracing::info_span!("optimize").entered();
    xir_core::parallel::prepare();
    let root = |&name: &&str| match module.func(name) {
        Some(func) if module.funcs[func].kind == FuncKind::Coro => Err(Error::Coroutine(name.into())),
        Some(func) => Ok(func),
        None => Err(Error::UnknownRoot(name.into())),
    };
    let roots = roots.iter().map(root).collect::<Result<Vec<_>, _>>()?;
    let mut module = module.into_module();
    schedule::run(&mut module, &roots, options);
    calls::remove_unreached(&mut module, &roots);
    tabulate::run(&mut module);
    Ok(module.verify()?)
}
