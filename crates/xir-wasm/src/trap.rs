//! The codes that tell WebAssembly's traps apart where XIR's kinds do not.
//!
//! `unreachable` is a `user` trap with no code. Memory and tables trap `bounds`.

use xir_core::{Trap, TrapKind};

/// `user`: `call_indirect` found a null entry.
pub const NULL_ENTRY: u32 = 1;
/// `user`: `call_indirect` found a function of another type.
pub const WRONG_TYPE: u32 = 2;
/// `overflow`: a NaN was converted to an integer.
pub const NAN_TO_INTEGER: u32 = 3;
/// `bounds`: the instance's buffer has a length outside [`crate::Manifest::instance_bytes`].
pub const INSTANCE_SIZE: u32 = 4;
/// `user`: `throw_ref` was given null.
pub const NULL_EXCEPTION: u32 = 5;
/// `user`: a call that waited was resumed with another [`crate::Manifest::stack_pointer`] than it had left.
pub const SHARED_STACK: u32 = 6;

/// What went wrong, if `trap` has one of these codes.
pub fn describe(trap: Trap) -> Option<&'static str> {
    Some(match (trap.kind, trap.code) {
        (TrapKind::User, NULL_ENTRY) => "an indirect call found a null entry",
        (TrapKind::User, WRONG_TYPE) => "an indirect call found a function of another type",
        (TrapKind::Overflow, NAN_TO_INTEGER) => "a NaN was converted to an integer",
        (TrapKind::Bounds, INSTANCE_SIZE) => "the instance's buffer has the wrong length",
        (TrapKind::User, NULL_EXCEPTION) => "a null exception was thrown",
        (TrapKind::User, SHARED_STACK) => "another call moved C's stack pointer while this one waited",
        _ => return None,
    })
}
