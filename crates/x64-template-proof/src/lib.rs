//! The template proof: the instructions of a region leave the persistent lanes alone, and the symbolic
//! instructions of each transition perform its parallel copy.
//!
//! The proof can veto machine code, but never feeds it. It knows no bytes and no encoder. Other crates get
//! a plain [`Verdict`] and opaque [`Evidence`]; only this crate's tests may name `realization`.
//!
//! ```
//! let module = xir_core::Module::parse(
//!     "xir 1
//!      fn @order(%x: i64, %y: i64) -> i64 {
//!      start:
//!        jump loop(%x, %y)
//!      loop(%a: i64, %b: i64):
//!        %swaps = sgt i64 %a, %b
//!        br %swaps, loop(%b, %a), done
//!      done:
//!        ret %a
//!      }",
//! )?;
//! let plan = x64_target::lower(&module, &["order"])?;
//! let logical = x64_alloc::plan(&plan)?;
//! let allocation = x64_alloc::allocate(&plan, &logical)?;
//! let verdict = x64_template_proof::prove(&plan, &logical, &allocation)?;
//! assert_eq!(verdict.totals().transitions, 1);
//!
//! let evidence = x64_template_proof::evidence(module.seal(), &plan, &logical, &allocation)?;
//! assert_eq!(x64_template_proof::verify_evidence(evidence.bytes())?.verdict(), &verdict);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[doc(hidden)]
pub mod realization;

mod error;
mod file;
mod limit;
mod totals;
mod verdict;

pub use error::{Error, Fault};
pub use file::{Evidence, evidence, verify_evidence};
pub use limit::Limit;
pub use totals::Totals;
pub use verdict::{UnitVerdict, Verdict, prove, prove_unit};

/// The version of the templates. RAX and XMM0 hold only a cycle's saved word; temporaries are RCX and XMM1.
pub const POLICY: &str = "1.2.0";
