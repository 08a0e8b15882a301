//! Typed closures in a form that machine code can reach by one jump.

use std::any::Any;
use std::fmt;
use std::hint::black_box;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Fault, Typed};

/// Why a host's function did not return. It is kept while the code unwinds, which a panic cannot do by itself.
#[derive(Debug)]
pub enum Stop {
    /// It failed.
    Fault(Fault),
    /// It panicked with this payload.
    Panic(Box<dyn Any + Send>),
}

impl Stop {
    /// The status that says that a stop is kept.
    pub const STATUS: u32 = u32::MAX;

    /// Runs `work`, and gives 0. If that fails or panics, keeps the cause in `stop` and gives [`Self::STATUS`].
    #[inline(always)]
    pub fn catch(stop: &mut Option<Self>, work: impl FnOnce() -> Result<(), Fault>) -> u32 {
        let status = catch_unwind(AssertUnwindSafe(
            #[inline(always)]
            || match work() {
                Ok(()) => 0,
                Err(fault) => Self::Fault(fault).keep_in(stop),
            },
        ));
        status.unwrap_or_else(|payload| Self::Panic(payload).keep_in(stop))
    }

    #[cold]
    #[inline(never)]
    fn keep_in(self, stop: &mut Option<Self>) -> u32 {
        *stop = Some(self);
        Self::STATUS
    }
}

/// A closure on the words of a shortcut.
pub(super) trait OnWords {
    fn call(&mut self, words: &mut [u64]) -> Result<(), Fault>;

    /// Its convention tells the compiler that it cannot unwind, so a hook can end by jumping to it.
    #[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
    extern "C" fn call_catching(&mut self, words: &mut [u64], stop: &mut Option<Stop>) -> u32;
}

/// A typed closure whose parameters are `P`.
pub(super) struct Wrapped<P, F>(pub(super) F, pub(super) PhantomData<fn(P)>);

impl<P, F: Typed<P>> OnWords for Wrapped<P, F> {
    #[inline]
    fn call(&mut self, words: &mut [u64]) -> Result<(), Fault> {
        self.0.call(words)
    }

    #[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
    extern "C" fn call_catching(&mut self, words: &mut [u64], stop: &mut Option<Stop>) -> u32 {
        // With this tested first, a closure that cannot fail needs no stack frame.
        if words.len() < F::PARAMS.len().max(F::RESULTS.len()) {
            return refuse(stop);
        }
        Stop::catch(stop, || self.0.call(words))
    }
}

#[cold]
#[inline(never)]
extern "C" fn refuse(stop: &mut Option<Stop>) -> u32 {
    let fault = Fault::host("the host gave a typed closure for an extern of another type");
    // A status that the compiler can see through would cost the caller its tail call.
    black_box(Stop::Fault(fault).keep_in(stop))
}

/// A typed closure of a [`Registry`](super::Registry): see [`Host::direct`](super::Host::direct).
pub struct Direct<'a>(pub(super) &'a mut (dyn OnWords + 'a));

impl Direct<'_> {
    /// Runs it on `words`, as [`Stop::catch`] would.
    #[doc(hidden)]
    #[inline(always)]
    pub fn call(self, words: &mut [u64], stop: &mut Option<Stop>) -> u32 {
        self.0.call_catching(words, stop)
    }
}

impl fmt::Debug for Direct<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Direct").finish_non_exhaustive()
    }
}
