//! Programs for tests and benchmarks: seeded random ones, and large ones of the shapes that hurt compilers.
//!
//! The root is always `@main`. This crate knows only XIR, so it favours no stage. It is a tool of the project:
//! its API, and the program that a seed gives, may change in any release.
//!
//! ```
//! let program = xir_gen::random(7, &xir_gen::Features::default());
//! assert_eq!(program.args.len(), program.module.funcs[program.root()].params.len());
//! assert!(xir_gen::Large::Ladder.generate(1000).module.inst_count() >= 1000);
//! ```

pub mod property;
pub mod tools;

mod growth;
mod large;
mod random;
mod recorder;
mod values;
mod writer;

use std::fmt;

use xir_core::host::{Arg, Buffer};
use xir_core::{Const, Func, Module, Scalar, Verified};

pub use growth::Growth;
pub use large::Large;
pub use random::{Features, boolean, boolean_of_size, random};
pub use recorder::Recorder;
pub use values::values;

/// A module, and arguments with which its root returns or traps soon.
///
/// No run can observe the sign or payload of a computed NaN, so all engines must agree bit for bit.
#[derive(Clone, Debug)]
pub struct Program {
    /// The module.
    pub module: Verified,
    /// One for each parameter of the root.
    pub args: Vec<Argument>,
}

impl Program {
    fn new(module: Module, args: Vec<Argument>) -> Self {
        Self {
            module: module.verify().unwrap_or_else(|errors| panic!("a generator is wrong: {errors}")),
            args,
        }
    }

    /// `@main`.
    pub fn root(&self) -> Func {
        self.module.func("main").expect("every generator defines @main")
    }

    /// The scalar arguments, in order.
    pub fn scalars(&self) -> Vec<Const> {
        let scalar = |arg: &Argument| if let Argument::Scalar(value) = arg { Some(*value) } else { None };
        self.args.iter().filter_map(scalar).collect()
    }

    /// A fresh copy of each buffer argument.
    pub fn buffers(&self) -> Vec<Buffer> {
        let copy = |arg: &Argument| {
            let Argument::Buffer(element, values) = arg else { return None };
            let mut buffer = Buffer::zeroed(*element, values.len() as u64).expect("a small buffer");
            let shared = buffer.share();
            values.iter().zip(0..).for_each(|(&value, at)| shared.set(at, value).expect("in range"));
            Some(buffer)
        };
        self.args.iter().filter_map(copy).collect()
    }

    /// The arguments as an engine takes them, over the [`Self::buffers`].
    pub fn bind<'a>(&self, buffers: &'a mut [Buffer]) -> Vec<Arg<'a>> {
        let mut buffers = buffers.iter_mut();
        let bind = |arg: &Argument| match arg {
            Argument::Scalar(value) => Some(Arg::Scalar(*value)),
            Argument::Buffer(..) => buffers.next().map(|buffer| buffer.share().into()),
        };
        self.args.iter().filter_map(bind).collect()
    }
}

/// An argument of the root. It prints as `xirc run --arg` reads it.
#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    /// A scalar.
    Scalar(Const),
    /// A buffer's element type and its first content.
    Buffer(Scalar, Vec<Const>),
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(value) => write!(f, "{value:#}"),
            Self::Buffer(_, values) => {
                write!(
                    f,
                    "[{}]",
                    values.iter().map(|value| format!("{value:#}")).collect::<Vec<_>>().join(",")
                )
            }
        }
    }
}
