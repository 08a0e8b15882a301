//! The one calling convention, for routines, entries and the host's hooks.
//!
//! It agrees with System V wherever the host is on one side: the stack is aligned to 16 at a call,
//! [`CALLEE_SAVED`] survive it, and the first words are where C expects them. An entry is
//! `(word0, word1, env, _, _, word2) -> (status, result)`, and a hook is the same without the result.
//!
//! Every routine's first parameter is the *environment*, a pointer to the words at the `ENV_` offsets.
//! Every routine returns a *status* in EAX. On any status but 0 the caller returns it too, so a trap
//! unwinds by ordinary returns and an entry needs to save nothing.
//! A throw is the status [`THROWN`], with its value in the environment.

use xir_core::TrapKind;

use crate::Reg::*;
use crate::{Bank, Hook, Reg, Regs};

/// Registers that a call leaves as they were.
pub const CALLEE_SAVED: Regs = Regs::of(&[Rbx, Rbp, R12, R13, R14, R15]);

/// Where the environment arrives.
pub const ENV: Reg = Rdx;

/// The offset of the lowest address that the stack may reach.
pub const ENV_STACK_LIMIT: i32 = 0;

/// The offset of a pointer to an entry's parameter words. A buffer is two: its pointer, then its length.
pub const ENV_WORDS: i32 = 8;

/// The offset of the value that is being thrown, while the status is [`THROWN`].
pub const ENV_THROWN: i32 = 40;

/// The offset of the arena's address.
pub const ENV_ARENA: i32 = 48;

/// The offset of the arena's length in bytes. Code that uses an arena relies on its being at least
/// [`xir_core::limits::ARENA_MIN_BYTES`].
pub const ENV_ARENA_LEN: i32 = 56;

/// The offset of two words that only the code uses: an entry leaves a buffer's pointer and length there.
pub const ENV_BUFFER: i32 = 64;

/// The size of the environment. It must be writable, and serve one running entry at a time.
pub const ENV_BYTES: usize = 80;

/// The status of a throw. No trap has it.
pub const THROWN: u32 = 0x7f;

/// How many of an entry's first words come in registers instead.
pub const ENTRY_REGISTER_WORDS: usize = 3;

/// A routine that calls nothing may use this much stack without checking the limit.
pub const UNCHECKED_STACK: u32 = 2048;

/// A frame of at most this many bytes may check the limit against the stack pointer that it finds, and so pass it by
/// as much. With a callee that checks nothing, the code stays within 4 KiB of the limit.
pub const SMALL_FRAME: u32 = 1024;

/// The offset of the pointer to `hook`.
pub const fn env_hook(hook: Hook) -> i32 {
    16 + 8 * hook as i32
}

/// The status of a trap: its kind's position in [`TrapKind::ALL`] plus 1 in the low byte, and above
/// that its `number` in the plan's list of traps.
pub const fn status(kind: TrapKind, number: u32) -> u32 {
    number << 8 | (kind as u32 + 1)
}

/// The number of the trap that `status` reports.
pub const fn trap_number(status: u32) -> usize {
    status as usize >> 8
}

/// The most traps that a status can tell apart.
pub(crate) const MAX_TRAPS: usize = 1 << 24;

/// Where a word is passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passed {
    /// In a register.
    Reg(Reg),
    /// This many bytes above the caller's stack pointer.
    Stack(u32),
}

/// The places of a list of arguments, or of results.
pub fn places(banks: impl Iterator<Item = Bank>) -> impl Iterator<Item = Passed> {
    let mut ints = [ENV, Rdi, Rsi, R9, R10, R11, R8].iter();
    let mut floats = Reg::ALL[Xmm3 as usize..].iter();
    let mut stack = 0u32;
    banks.map(move |bank| match if bank == Bank::Int { ints.next() } else { floats.next() } {
        Some(&reg) => Passed::Reg(reg),
        None => {
            stack = stack.saturating_add(8);
            Passed::Stack(stack - 8)
        }
    })
}

/// The bytes of stack that [`places`] uses.
pub fn stack_bytes(banks: impl Iterator<Item = Bank>) -> u32 {
    places(banks).fold(0, |bytes, place| if let Passed::Stack(offset) = place { offset + 8 } else { bytes })
}
