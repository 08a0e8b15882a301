//! The environment that machine code runs in, and the hooks through which it reaches the host.

use std::hint::black_box;
use std::panic::resume_unwind;
use std::sync::atomic::AtomicU8;
use std::{mem, ptr};

use x64_decode_check::{Param, abi};
use xir_core::host::{Arg, Fault, Host, Memory, Stop};
use xir_core::{TrapKind, limits};

use super::externs::{Extern, FEW, Few};
use super::{Executable, stack};
use crate::mismatch;

#[repr(C)]
pub(super) struct Returned {
    status: u32,
    result: u64,
}

/// Takes up a register, so that the next word is where the code expects it.
type Unread = mem::MaybeUninit<u64>;

pub(super) type Entry = unsafe extern "C" fn(u64, u64, *mut Env, Unread, Unread, u64) -> Returned;

/// What the code reads. The three unused parameters put the last in R9.
#[repr(C)]
pub(super) struct Env {
    stack_limit: usize,
    words: *const u64,
    call_extern: unsafe extern "C" fn(*mut u64, usize, *mut Env) -> u32,
    copy: unsafe extern "C" fn(*mut u8, *const u8, usize, usize, usize, usize) -> u32,
    fill: unsafe extern "C" fn(*mut u8, i32, usize, usize, usize, usize) -> u32,
    thrown: i64,
    arena: *const AtomicU8,
    arena_len: u64,
    /// The code's own.
    buffer: [u64; 2],
}

#[cfg(target_pointer_width = "64")]
const _: () = {
    use x64_decode_check::Hook;

    assert!(mem::offset_of!(Env, stack_limit) as i32 == abi::ENV_STACK_LIMIT);
    assert!(mem::offset_of!(Env, words) as i32 == abi::ENV_WORDS);
    assert!(mem::offset_of!(Env, call_extern) as i32 == abi::env_hook(Hook::Extern));
    assert!(mem::offset_of!(Env, copy) as i32 == abi::env_hook(Hook::Copy));
    assert!(mem::offset_of!(Env, fill) as i32 == abi::env_hook(Hook::Fill));
    assert!(mem::offset_of!(Env, thrown) as i32 == abi::ENV_THROWN);
    assert!(mem::offset_of!(Env, arena) as i32 == abi::ENV_ARENA);
    assert!(mem::offset_of!(Env, arena_len) as i32 == abi::ENV_ARENA_LEN);
    assert!(mem::offset_of!(Env, buffer) as i32 == abi::ENV_BUFFER && size_of::<Env>() == abi::ENV_BYTES);
};

/// Code and a host. The pointers in `env` keep it on its thread.
#[repr(C)]
pub(super) struct Bound<'a, H> {
    /// First, so that a hook finds the rest from it.
    env: Env,
    code: &'a Executable,
    externs: Vec<Extern<'a>>,
    stop: Option<Stop>,
    pub(super) host: H,
}

/// Adds the words of `arg`, if it is what `param` asks for.
pub(super) fn pass(param: Param, arg: Arg<'_>, words: &mut Vec<u64>) -> bool {
    let address = |memory: Memory| memory.cells().as_ptr().expose_provenance() as u64;
    match (param, arg) {
        (Param::Scalar(ty), Arg::Scalar(value)) if value.ty() == ty => words.push(value.bits()),
        (Param::Ref(_, bytes), Arg::Ref(memory)) if memory.len() >= bytes.into() => {
            words.push(address(memory))
        }
        (Param::Buf(element), Arg::Buf(buf)) if buf.element() == element => {
            words.extend([address(buf.memory()), buf.len()])
        }
        _ => return false,
    }
    true
}

impl<'a, H: Host> Bound<'a, H> {
    #[inline(always)]
    pub(super) fn new(code: &'a Executable, mut host: H) -> Self {
        let externs: Vec<_> =
            code.code.externs().iter().map(|signature| Extern::link(signature, &mut host)).collect();
        let has_direct = externs.iter().filter_map(Extern::shortcut).any(|it| host.direct(it.link).is_some());
        let env = Env {
            stack_limit: usize::MAX,
            words: ptr::null(),
            call_extern: if has_direct { call_direct::<H> } else { call_extern::<H> },
            copy,
            fill,
            thrown: 0,
            arena: ptr::null(),
            arena_len: 0,
            buffer: [0; 2],
        };
        Self { env, code, externs, stop: None, host }
    }

    /// Makes `arena` that of the calls that follow, if it is enough for the code.
    #[inline]
    pub(super) fn lend(&mut self, arena: Memory<'_>) -> Result<(), Fault> {
        const LEAST: u32 = limits::ARENA_MIN_BYTES;
        if arena.len() < LEAST.into() && self.code.code.uses_arena() {
            return Err(mismatch(format_args!("the code needs an arena of at least {LEAST} bytes")));
        }
        (self.env.arena, self.env.arena_len) = (arena.cells().as_ptr(), arena.len());
        Ok(())
    }

    /// Calls `entry`. Its first words are `first`, and the rest are in `words`, after three that are ignored.
    ///
    /// # Safety
    /// `entry` is one of this code's, and the words are what its signature asks for: each address is of memory of
    /// the right size that may be read and written throughout the call. If the code uses an arena, one was
    /// [lent](Self::lend) that is still borrowed.
    #[inline(always)]
    pub(super) unsafe fn call(
        &mut self,
        entry: Entry,
        first: [u64; abi::ENTRY_REGISTER_WORDS],
        words: *const u64,
    ) -> Result<u64, Fault> {
        self.env.stack_limit = stack::limit().ok_or(TrapKind::Stack)?;
        self.pass(words);
        // SAFETY: The caller vouches for the words, and the limit is on the stack in use.
        unsafe { self.call_again(entry, first) }
    }

    /// Makes `words` those of the calls that follow.
    #[inline(always)]
    pub(super) fn pass(&mut self, words: *const u64) {
        self.env.words = words;
    }

    /// Calls `entry` with the words that were passed last.
    ///
    /// # Safety
    /// As for [`Self::call`], which has already succeeded on the stack in use.
    #[inline(always)]
    pub(super) unsafe fn call_again(
        &mut self,
        entry: Entry,
        first: [u64; abi::ENTRY_REGISTER_WORDS],
    ) -> Result<u64, Fault> {
        // SAFETY: The caller vouches for the words and the stack. The environment is the start of all of `self`,
        // which `call_extern::<H>` relies on.
        let returned = unsafe {
            entry(
                first[0],
                first[1],
                ptr::from_mut(self).cast(),
                Unread::uninit(),
                Unread::uninit(),
                first[2],
            )
        };
        match returned.status {
            0 => Ok(returned.result),
            status => Err(self.fault(status)),
        }
    }

    #[cold]
    fn fault(&mut self, status: u32) -> Fault {
        match self.stop.take() {
            Some(Stop::Fault(fault)) => fault,
            Some(Stop::Panic(payload)) => resume_unwind(payload),
            None if status == abi::THROWN => Fault::Throw(self.env.thrown),
            None => self.code.code.traps()[abi::trap_number(status)].into(),
        }
    }
}

/// The hook for externs, if some are typed closures. It only finds the closure and jumps to it.
unsafe extern "C" fn call_direct<H: Host>(words: *mut u64, number: usize, env: *mut Env) -> u32 {
    // SAFETY: As in `call_extern`.
    let Bound { externs, host, stop, .. } = unsafe { &mut *env.cast::<Bound<H>>() };
    if let Some(Some(shortcut)) = externs.get(number).map(Extern::shortcut)
        && let Some(direct) = host.direct(shortcut.link)
    {
        // SAFETY: The words are the code's.
        return direct.call(unsafe { shortcut.words(words) }, stop);
    }
    // SAFETY: The arguments are the code's.
    unsafe { call_extern::<H>(words, number, env) }
}

/// The hook for externs. It holds only the path of a shortcut, which then needs few registers.
#[inline(never)]
unsafe extern "C" fn call_extern<H: Host>(words: *mut u64, number: usize, env: *mut Env) -> u32 {
    // SAFETY: The code passes on the pointer that `Bound::<H>::call` made from its exclusive borrow.
    let bound = unsafe { &mut *env.cast::<Bound<H>>() };
    let Bound { externs, host, stop, .. } = bound;
    let Some(Some(shortcut)) = externs.get(number).map(Extern::shortcut) else {
        // SAFETY: The words are the code's.
        return unsafe {
            match externs.get(number).and_then(Extern::few) {
                Some(few) if few.count() <= 2 => call_few::<H, 2>(words, few, host, stop),
                Some(few) => call_few::<H, FEW>(words, few, host, stop),
                None => call_any_extern(words, number, bound),
            }
        };
    };
    // SAFETY: The words are the code's.
    let words = unsafe { shortcut.words(words) };
    Stop::catch(
        stop,
        #[inline(always)]
        || host.call_words(shortcut.link, words),
    )
}

/// # Safety
/// `words` are what the code passes to the extern `few`, which has at most `N` parameters.
#[inline(never)]
unsafe extern "C" fn call_few<H: Host, const N: usize>(
    words: *mut u64,
    few: &Few,
    host: &mut H,
    stop: &mut Option<Stop>,
) -> u32 {
    // SAFETY: The caller vouches for the words.
    Stop::catch(
        stop,
        #[inline(always)]
        || unsafe { few.call::<N>(host, words) },
    )
}

/// # Safety
/// `words` are what the code passes to the extern `number`.
#[inline(never)]
unsafe extern "C" fn call_any_extern<H: Host>(words: *mut u64, number: usize, bound: &mut Bound<H>) -> u32 {
    let Bound { externs, host, stop, .. } = bound;
    // SAFETY: The caller vouches for the words.
    Stop::catch(
        stop,
        #[inline(always)]
        || unsafe { externs[number].call(host, words) },
    )
}

// Threads may share a buffer, so these copy as machine code does. Behind `black_box`, the compiler cannot take
// them for Rust's own accesses, which must not race.
unsafe extern "C" {
    fn memmove(
        to: *mut std::ffi::c_void,
        from: *const std::ffi::c_void,
        bytes: usize,
    ) -> *mut std::ffi::c_void;
    fn memset(to: *mut std::ffi::c_void, byte: i32, bytes: usize) -> *mut std::ffi::c_void;
}

unsafe extern "C" fn copy(to: *mut u8, from: *const u8, _: usize, _: usize, _: usize, bytes: usize) -> u32 {
    // SAFETY: The code has checked both ranges.
    unsafe { black_box(memmove as unsafe extern "C" fn(_, _, _) -> _)(to.cast(), from.cast(), bytes) };
    0
}

unsafe extern "C" fn fill(to: *mut u8, byte: i32, _: usize, _: usize, _: usize, bytes: usize) -> u32 {
    // SAFETY: The code has checked the range.
    unsafe { black_box(memset as unsafe extern "C" fn(_, _, _) -> _)(to.cast(), byte, bytes) };
    0
}
