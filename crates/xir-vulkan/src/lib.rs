//! Runs the kernels of `xir-spirv` on a Vulkan 1.2 device.
//!
//! Vulkan is loaded when a [`Device`] is first asked for, so this crate builds and links without it. A [`Program`]
//! runs a whole batch of instances, and is also an [`Engine`](coro_runtime::Engine) for stepping one frame.
//!
//! The driver is trusted: no proof or decoder covers the code that it makes. This crate knows no source and no
//! certificate, and only its `driver` module calls Vulkan.
//!
//! ```no_run
//! use coro_runtime::schedule::Batch;
//! use xir_core::host::Buf;
//! use xir_vulkan::{Device, Program};
//!
//! # let source = xir_core::Module::parse("xir 1\nfn @main(%at: i64, %b: buf<i64>) {\nstart:\nset i64 %b, %at, %at\nret\n}")?;
//! # let certificate = coro_analysis::analyze(&source, source.func("main").unwrap(), &Default::default())?;
//! # let layout = frame_layout::layout(&source, &certificate, &Default::default())?;
//! # let split = coro_split::split(&source, &certificate, &layout, &Default::default())?;
//! let device = Device::open(&Default::default())?;
//! let kernels = xir_spirv::compile(split.module(), split.interface(), &device.description().kernel_options())?;
//! let program = Program::new(&device, kernels)?;
//!
//! let mut numbers = vec![0_i64; 1000];
//! let (scalars, buffers) = ([0_i64.into()], [Buf::new(&mut numbers)]);
//! program.run(&Batch::new(0..1000, &scalars, &buffers), &Default::default(), ())?.into_result()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod batch;
mod buffers;
mod description;
#[allow(unsafe_code, reason = "every call of Vulkan is unsafe")]
mod driver;
mod engine;
mod error;
mod log;
mod plan;
mod pool;
mod program;

pub use batch::RunOptions;
pub use description::{Description, Kind};
pub use driver::{Device, DeviceOptions, devices};
pub use engine::Stepper;
pub use error::Error;
pub use program::Program;
pub use xir_spirv as spirv;

type Result<T = ()> = std::result::Result<T, Error>;
