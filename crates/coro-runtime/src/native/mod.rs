//! Machine code: mapping it, and calling it. All the `unsafe` of the project is in this module.
//!
//! The argument for its safety: a [`Checked`] image does what its plan says, and the plan was lowered from
//! verified XIR, which has no undefined behaviour. Such code touches only its stack, down to the limit that it
//! is given, and the memory that its parameters name. So it is enough to pass what each signature asks for.

mod engine;
mod env;
mod externs;
mod lanes;
mod pages;
mod rows;
mod stack;

use std::io::{self, Write};

pub use engine::{Native, NativeRunner};
pub(crate) use lanes::Vector;
pub use lanes::{Emulator, Lanes};
pub(crate) use rows::{Position, RowPool};
pub use stack::set_stack;
use x64_decode_check::{Checked, Signature};
use xir_core::Const;
use xir_core::host::{Arg, Fault, Host, Memory};

use crate::mismatch;
use env::{Bound, Entry};
use pages::Pages;

/// Why machine code cannot be run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MapError {
    /// The host is of another kind.
    #[error("machine code runs only on x86-64 Linux with SSE4.1 and POPCNT; use the split engine here")]
    Unsupported,
    /// The processor lacks the instructions of vector code.
    #[error("this processor cannot run {0} code")]
    NoVectors(lanes_target::Isa),
    /// The system gave no executable memory.
    #[error("no executable memory: {0}")]
    Memory(#[from] io::Error),
    /// The code does not have the entries that its interface describes.
    #[error("the code has no entry `@{0}` with the signature that its interface describes")]
    Entry(String),
}

/// A checked image in executable memory, which is never writable as well, and is freed on drop.
#[derive(Debug)]
pub struct Executable {
    memory: Pages,
    code: Checked,
}

fn is_supported() -> bool {
    #[cfg(all(target_arch = "x86_64", target_os = "linux", target_pointer_width = "64"))]
    if is_x86_feature_detected!("sse4.1") && is_x86_feature_detected!("popcnt") {
        return true;
    }
    false
}

/// Whether this thread rounds to nearest, keeps denormals and masks floating-point exceptions, where that is known.
#[inline]
pub(crate) fn floats_are_default() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        /// The control bits of MXCSR, and their value at the start of a process. The rest only record exceptions.
        const CONTROL: (u32, u32) = (0xffc0, 0x1f80);
        let mut state = 0_u32;
        // SAFETY: The instruction writes those four bytes, and every x86-64 has it.
        unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut state, options(nostack, preserves_flags)) };
        state & CONTROL.0 == CONTROL.1
    }
    #[cfg(not(target_arch = "x86_64"))]
    true
}

impl Executable {
    /// Maps `code`.
    pub fn map(code: Checked) -> Result<Self, MapError> {
        let _span = tracing::info_span!("map").entered();
        if !is_supported() {
            return Err(MapError::Unsupported);
        }
        Ok(Self { memory: Pages::new(&code.image().bytes)?, code })
    }

    /// What is mapped.
    pub fn code(&self) -> &Checked {
        &self.code
    }

    /// Calls the entry `name` once, and gives its result if it has one.
    pub fn call(&self, name: &str, args: &[Arg<'_>], host: impl Host) -> Result<Option<Const>, Fault> {
        self.call_with_arena(name, args, Memory::new(&mut []), host)
    }

    /// As [`Self::call`], for code that uses an arena.
    pub fn call_with_arena(
        &self,
        name: &str,
        args: &[Arg<'_>],
        arena: Memory<'_>,
        host: impl Host,
    ) -> Result<Option<Const>, Fault> {
        let (signature, entry) =
            self.entry(name).ok_or_else(|| mismatch(format_args!("there is no entry `@{name}`")))?;
        let mut words = Vec::new();
        if args.len() != signature.params.len()
            || !signature.params.iter().zip(args).all(|(&param, &arg)| env::pass(param, arg, &mut words))
        {
            return Err(mismatch(format_args!("the arguments do not fit `@{name}`")));
        }
        let first = |at: usize| words.get(at).copied().unwrap_or(0);
        let mut bound = Bound::new(self, host);
        bound.lend(arena)?;
        // SAFETY: `pass` has made each word from an argument of the type that the signature asks for, and the
        // arguments and the arena outlive the call.
        let bits = unsafe { bound.call(entry, [0, 1, 2].map(first), words.as_ptr())? };
        Ok(signature.results.first().map(|&ty| Const::new(ty, bits)))
    }

    /// Writes a line for each routine in the format of `/tmp/perf-PID.map`, where `perf` looks for the names of
    /// generated code.
    pub fn write_perf_map(&self, mut out: impl Write) -> io::Result<()> {
        self.code.image().routines.iter().zip(self.code.names()).try_for_each(|(code, name)| {
            writeln!(
                out,
                "{:x} {:x} xir:{name}",
                self.memory.address() + code.bytes.start as usize,
                code.bytes.len()
            )
        })
    }

    /// The entry is valid for as long as `self` is.
    fn entry(&self, name: &str) -> Option<(&Signature, Entry)> {
        let (signature, offset) = self.code.entry(name)?;
        let address = std::ptr::with_exposed_provenance(self.memory.address() + offset as usize);
        // SAFETY: A routine starts at this address, in executable memory, and on the only host where `map`
        // succeeds an entry's convention is C's. Calling it stays unsafe.
        Some((signature, unsafe { std::mem::transmute::<*const u8, Entry>(address) }))
    }
}
