//! Vector code: mapping it, and calling it.
//!
//! The argument for its safety is that of the scalar code. [`Checked`] bytes do what their plan says, and a plan
//! touches only its own memory and, within their lengths, the buffers that the memory names. A [`RowPool`] is such a
//! memory.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};

use lanes_decode_check::Checked;
use lanes_target::memory::{CALLBACK, CONTEXT, LIMIT, key};
use lanes_target::{HELPER, HELPER_BYTES, Isa, Plan};
use x64_decode_check::Param;
use xir_core::host::{Fault, Host, Memory};

use super::env::Entry;
use super::pages::Pages;
use super::{MapError, Native, NativeRunner, RowPool};
use crate::{Engine, mismatch};

/// Stands in for the processor, in tests. It takes the code and where to start in it, the routines' memory and then
/// the buffers, and what to do for a call of the runtime.
#[doc(hidden)]
pub type Emulator = fn(&[u8], usize, &[Memory<'_>], &mut dyn FnMut());

/// A split module as vector code, with the scalar code that does the rest. [`crate::schedule::lanes`] runs it.
#[derive(Debug)]
pub struct Lanes {
    scalar: Native,
    vector: Result<Vector, Box<str>>,
}

#[derive(Debug)]
pub(crate) struct Vector {
    code: Checked,
    processor: Processor,
    helper: Entry,
}

#[derive(Debug)]
enum Processor {
    Real(Pages),
    Emulated(Emulator),
}

impl Lanes {
    /// Whether this processor and system run code for `isa`.
    pub fn supports(isa: Isa) -> bool {
        #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
        {
            use std::is_x86_feature_detected as has;
            let avx2 = has!("avx2") && has!("bmi1") && has!("bmi2") && has!("popcnt");
            if avx2 && (isa == Isa::Avx2 || isa == Isa::Avx512 && has!("avx512f") && has!("avx512dq")) {
                return true;
            }
        }
        let _ = isa;
        false
    }

    /// The widest instruction set that runs here.
    pub fn widest() -> Option<Isa> {
        [Isa::Avx512, Isa::Avx2].into_iter().find(|&isa| Self::supports(isa))
    }

    /// Maps `code`. `scalar` is the module that was lowered with it, and has the entry for lane-by-lane work.
    pub fn map(scalar: Native, code: Checked) -> Result<Self, MapError> {
        if !Self::supports(code.plan().isa()) {
            return Err(MapError::NoVectors(code.plan().isa()));
        }
        let pages = Pages::new(code.bytes())?;
        Self::new(scalar, code, Processor::Real(pages))
    }

    /// As [`Self::map`], but `emulator` runs the code.
    #[doc(hidden)]
    pub fn emulate(scalar: Native, code: Checked, emulator: Emulator) -> Result<Self, MapError> {
        Self::new(scalar, code, Processor::Emulated(emulator))
    }

    /// A program that has no vector code, for this `reason`. Its instances run one at a time.
    pub fn without_vectors(scalar: Native, reason: impl Into<Box<str>>) -> Self {
        Self { scalar, vector: Err(reason.into()) }
    }

    fn new(scalar: Native, code: Checked, processor: Processor) -> Result<Self, MapError> {
        let (executable, interface) = (scalar.executable(), scalar.interface());
        let found = executable.entry(HELPER).zip(executable.entry(interface.step()));
        let helper = found.filter(|((helper, _), (step, _))| {
            matches!(helper.params[..], [Param::Ref(_, bytes), ..] if bytes as usize <= HELPER_BYTES)
                && helper.params[1..] == step.params[1..]
                && helper.results == step.results
                && code.plan().interface() == interface
        });
        let ((_, helper), _) = helper.ok_or_else(|| MapError::Entry(HELPER.into()))?;
        Ok(Self { scalar, vector: Ok(Vector { code, processor, helper }) })
    }

    /// The same program as an engine for one instance at a time.
    pub fn scalar(&self) -> &Native {
        &self.scalar
    }

    /// The instruction set of its vector code, or why it has none.
    pub fn isa(&self) -> Result<Isa, &str> {
        self.vector().map(|vector| vector.plan().isa())
    }

    /// Writes a line for each routine, scalar and vector, as [`super::Executable::write_perf_map`] does.
    pub fn write_perf_map(&self, mut out: impl std::io::Write) -> std::io::Result<()> {
        if let Ok(Vector { code, processor: Processor::Real(pages), .. }) = &self.vector {
            let mut end = code.bytes().len();
            for (at, routine) in code.plan().routines().iter().enumerate().rev() {
                let start = code.entry(at as u32 + 1);
                writeln!(out, "{:x} {:x} lanes:{}", pages.address() + start, end - start, routine.name)?;
                end = start;
            }
        }
        self.scalar.executable().write_perf_map(out)
    }

    pub(crate) fn vector(&self) -> Result<&Vector, &str> {
        self.vector.as_ref().map_err(|reason| &**reason)
    }

    /// Does `site` for one lane, whose operands are in `memory`.
    pub(crate) fn help<H: Host>(
        &self,
        runner: &mut NativeRunner<'_, H>,
        site: usize,
        memory: &mut [u8; HELPER_BYTES],
        arena: Option<&mut [u8]>,
    ) -> Result<(), Fault> {
        let vector = self.vector().ok().filter(|_| runner.runs(&self.scalar));
        let helper = vector.ok_or_else(|| mismatch("the runner is of another program"))?.helper;
        // SAFETY: `new` held the entry against `step` and against this size, in the code that the runner runs.
        unsafe { runner.call_like_step(helper, memory, site, arena) }
    }
}

/// What the callback reaches through the memory.
struct Context<'a> {
    pool: &'a RowPool<'a>,
    call: &'a mut dyn FnMut(),
    panic: Option<Box<dyn Any + Send>>,
}

impl Vector {
    pub(crate) fn plan(&self) -> &Plan {
        self.code.plan()
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.code.memory_bytes()
    }

    /// Runs the routine of `state`. `call` does what it asks of the runtime; a panic there goes on once it has returned.
    ///
    /// # Safety
    /// `pool` is this code's. Its extent is within its capacity, and each queue has room for that many more.
    pub(super) unsafe fn run(&self, pool: &RowPool<'_>, state: u32, call: &mut dyn FnMut()) {
        let entry = self.code.entry(state);
        let pages = match &self.processor {
            Processor::Real(pages) => pages,
            Processor::Emulated(emulator) => {
                return emulator(self.code.bytes(), entry, &pool.regions(), call);
            }
        };
        let mut context = Context { pool, call, panic: None };
        pool.set_long(CALLBACK, (callback as *const ()).expose_provenance() as u64);
        pool.set_long(CONTEXT, (&raw mut context).expose_provenance() as u64);
        let routine = std::ptr::with_exposed_provenance::<u8>(pages.address() + entry);
        // SAFETY: A routine starts there, which is a C function of the memory, and `map` saw that the processor has
        // its instructions. The memory is as the plan expects it, and names a callback and its context.
        unsafe { std::mem::transmute::<*const u8, unsafe extern "C" fn(*mut u8)>(routine)(pool.address()) };
        if let Some(payload) = context.panic {
            panic::resume_unwind(payload);
        }
    }
}

/// # Safety
/// `memory` is that of a pool within [`Vector::run`].
unsafe extern "C" fn callback(memory: *mut u8) -> *mut u8 {
    // SAFETY: `run` put the address of its context there, and does not touch that until the routine returns.
    let context = unsafe {
        let address = memory.add(CONTEXT as usize).cast::<usize>().read();
        &mut *std::ptr::with_exposed_provenance_mut::<Context<'_>>(address)
    };
    if context.panic.is_none()
        && let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| (context.call)()))
    {
        // With no lane alive, the routine soon returns.
        context.panic = Some(payload);
        context.pool.fill_vector(LIMIT, key(0));
    }
    memory
}
