//! Lowers XIR to the *target plan*: x86-64 operations on an unlimited supply of typed words, as a closed
//! enum. It also holds the plan's verifier, the calling convention, and the catalog of what each
//! instruction may clobber.
//!
//! This crate knows nothing of coroutines, of where a word lives, or of bytes.
//!
//! ```
//! let module = xir_core::Module::parse("xir 1\nfn @next(%x: i64) -> i64 {\ns:\n%y = add i64 %x, 1\nret %y\n}")?;
//! let plan = x64_target::lower(&module, &["next"])?;
//! assert_eq!(plan.inst_count(), 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod abi;

mod catalog;
mod derived;
mod inst;
mod lower;
mod operand;
mod plan;
mod positions;
mod reg;
mod show;
mod unit;
mod verify;

pub use catalog::{BANK, BORROWABLE, Class, Frontier, Row};
pub use derived::Framed;
pub use inst::{Call, Inst};
pub use lower::{LowerError, Lowered, lower, lower_owned, lower_units};
pub use operand::{
    Addr, AluOp, Base, Callee, Cond, ConvertOp, FloatOp, Hook, Size, Test, TestOp, UnaryOp, WideOp, Width,
    Window,
};
pub use plan::{
    Bank, Block, CallTableId, Edge, Label, Param, Plan, PlanData, PlanDataV1, Routine, RoutineId, Signature,
    TableId, Term, TrapId, Word, WordData,
};
pub use reg::{Reg, Regs};
pub use unit::{Outline, Unit, UnitId};
pub use verify::PlanError;
