//! Building modules from a front end.
//!
//! A [`ModuleBuilder`] holds the declarations, and lends a [`FunctionBuilder`] for each body. That offers
//! every instruction, plain blocks, structured `if`, loops and `try`, and variables, from which it makes the SSA
//! form itself. The styles mix freely. Misuse gives an [`Error`], never a panic.
//!
//! ```
//! use xir_core::build::{Clauses, ModuleBuilder};
//! use xir_core::{BinOp, CmpOp, FuncKind, Scalar::I64};
//!
//! // Yields each number below `n`, and returns their sum.
//! let module = ModuleBuilder::new();
//! let main = module.declare("main", FuncKind::Coro, &[I64.into()], &[I64])?;
//! let mut b = module.define(main)?;
//! let n = b.param(0)?;
//! let (i, sum) = (b.var(I64), b.var(I64));
//! b.while_loop(
//!     |b| b.compare(CmpOp::Slt, i, n),
//!     |b, _| {
//!         b.suspend("Item", Clauses::new().export("value", i))?;
//!         b.update(sum, BinOp::Add, i)?;
//!         b.update(i, BinOp::Add, 1)
//!     },
//! )?;
//! b.ret([sum])?;
//! b.finish()?;
//!
//! assert!(module.finish()?.to_string().contains("suspend Item, export value i64"));
//! # Ok::<(), xir_core::build::Error>(())
//! ```

mod blocks;
mod calls;
mod error;
mod function;
mod handle;
mod insts;
mod module;
mod structured;
mod suspend;
mod throwing;

pub use blocks::Target;
pub use calls::Stepped;
pub use error::{Error, Location, Result};
pub use function::FunctionBuilder;
pub use handle::{Label, Operand, Val, Var};
pub use module::ModuleBuilder;
pub use structured::Loop;
pub use suspend::Clauses;
