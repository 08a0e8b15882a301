//! Writes a split module as SPIR-V compute kernels for Vulkan 1.2.
//!
//! [`compile`] gives one SPIR-V module with the kernels of a [`Scheduler`], and [`abi`] says how to launch them.
//! They keep XIR's meaning: bounds are checked, a trap or a throw is the status of its instance, and floats are
//! never contracted. Time and size are linear in the input. Optimise the module first.
//!
//! This crate does not call Vulkan, and knows no certificate and no layout: it has the module and its interface.
//!
//! ```
//! let source = xir_core::Module::parse("xir 1\ncoro @main() {\nstart:\nsuspend A\nnext:\nresume A\nret\n}")?;
//! let certificate = coro_analysis::analyze(&source, source.func("main").unwrap(), &Default::default())?;
//! let layout = frame_layout::layout(&source, &certificate, &Default::default())?;
//! let split = coro_split::split(&source, &certificate, &layout, &Default::default())?;
//!
//! let mut options = xir_spirv::Options::default();
//! options.scheduler = xir_spirv::Scheduler::Wavefront;
//! let kernels = xir_spirv::compile(split.module(), split.interface(), &options)?;
//! assert_eq!(kernels.words()[0], 0x0723_0203);
//! assert_eq!(kernels.queue_kernels(), ["start", "step.A"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod abi;

mod admit;
mod asm;
mod header;
mod kernel;
mod library;
mod lower;
mod options;
mod regions;
mod unit;

use coro_abi::Interface;
use xir_core::{Scalar, Trap, Verified};

pub use options::{FloatControls, Options, Scheduler};

/// Why a module cannot be written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The module lacks an entry of the interface, or that has other types.
    #[error("the module is not the split module of this interface")]
    NotSplit,
    /// This extern has results, or takes a `ref` or a buffer.
    #[error("a GPU cannot run the extern @{0}: it can only log calls that take scalars and have no results")]
    Extern(String),
    /// This Extension's handler would have to run inside a step.
    #[error(
        "a GPU cannot run the `boundary` handler `{0}`: only `queued` and `resumed` ones run between dispatches"
    )]
    Boundary(String),
    /// This function lies on a cycle of calls.
    #[error("a GPU cannot run recursion, and @{0} calls itself, directly or not")]
    Recursion(String),
    /// The program has `new`, or coros that recurse.
    #[error("a GPU cannot run a program that needs the arena, as `new` and recursion among coros do")]
    Arena,
    /// The module uses something newer than this crate.
    #[error("a GPU cannot run `{0}`")]
    Unsupported(&'static str),
    /// The kernels are past one of SPIR-V's limits.
    #[error("a GPU cannot run this program: it is over SPIR-V's limit of {most} {what}")]
    TooLarge {
        /// What is counted.
        what: &'static str,
        /// The limit.
        most: usize,
    },
}

type Result<T = ()> = std::result::Result<T, Error>;

/// What kernels need of a device, besides 64-bit integers, device addresses and their [`FloatControls`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Requirements {
    /// The feature `shaderInt8`.
    pub int8: bool,
    /// The feature `shaderInt16`.
    pub int16: bool,
    /// Whether they use `f32`, so that its [`FloatControls`] matter.
    pub float32: bool,
    /// The feature `shaderFloat64`.
    pub float64: bool,
    /// The feature `storageBuffer8BitAccess`.
    pub storage8: bool,
    /// The feature `storageBuffer16BitAccess`.
    pub storage16: bool,
    /// The deepest nesting of loops and selections, once a driver has inlined every call.
    pub nesting: usize,
    /// The instructions of the largest kernel, once it has.
    pub inlined_size: u64,
}

/// An extern whose calls the kernels log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extern {
    /// Its name without the `@`.
    pub name: String,
    /// The types of its arguments.
    pub params: Vec<Scalar>,
}

/// A SPIR-V module, with all that a host needs to launch its kernels.
#[derive(Clone, Debug)]
pub struct Kernels {
    words: Vec<u32>,
    interface: Interface,
    options: Options,
    requirements: Requirements,
    entry_points: Vec<String>,
    queue_kernels: Vec<String>,
    constants: Vec<u8>,
    scratch_bytes: u64,
    traps: Vec<Trap>,
    externs: Vec<Extern>,
}

impl Kernels {
    /// The SPIR-V module.
    pub fn words(&self) -> &[u32] {
        &self.words
    }

    /// The frames and the root that they were compiled for.
    pub fn interface(&self) -> &Interface {
        &self.interface
    }

    /// The options that they were compiled with.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// What they need of a device.
    pub fn requirements(&self) -> Requirements {
        self.requirements
    }

    /// The names of all the kernels.
    pub fn entry_points(&self) -> &[String] {
        &self.entry_points
    }

    /// For the wavefront, the entry point of each queue: `start` for the free slots, and then the kernel of each
    /// token's continuation. Where a kernel for each would take a driver too long, all tokens share `step`.
    pub fn queue_kernels(&self) -> &[String] {
        &self.queue_kernels
    }

    /// The module's tables, for [`abi::Launch::constants`].
    pub fn constants(&self) -> &[u8] {
        &self.constants
    }

    /// The room that each instance needs for the `alloca`s that are not in private memory: a multiple of 8.
    pub fn scratch_bytes(&self) -> u64 {
        self.scratch_bytes
    }

    /// The traps that can happen, in the order of their statuses from [`abi::FIRST_TRAP`].
    pub fn traps(&self) -> &[Trap] {
        &self.traps
    }

    /// All this as a header for C11 and C++11, whose names start with `name`.
    pub fn header(&self, name: &str) -> String {
        header::write(self, name)
    }

    /// The externs whose calls are logged.
    pub fn externs(&self) -> &[Extern] {
        &self.externs
    }
}

/// Writes the kernels that run the split `module`.
pub fn compile(module: &Verified, interface: &Interface, options: &Options) -> Result<Kernels> {
    let _span = tracing::info_span!("spirv").entered();
    let mut unit = unit::Unit::new(module, interface, options, admit::admit(module, interface)?);
    let queue_kernels = kernel::write(&mut unit);
    unit.write_functions()?;
    let unit::Unit { asm, constants, regions, traps, externs, entry_points, .. } = unit;
    let (words, requirements) = asm.finish(options)?;
    let (interface, options, scratch_bytes) = (interface.clone(), options.clone(), regions.scratch_bytes);
    Ok(Kernels {
        words,
        interface,
        options,
        requirements,
        entry_points,
        queue_kernels,
        constants,
        scratch_bytes,
        traps,
        externs,
    })
}
