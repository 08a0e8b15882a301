//! The rules of a stack frame.

use x64_target::abi::{self, CALLEE_SAVED};
use x64_target::{Inst, Routine, Word};

use crate::{Frame, require};

/// Every offset in a frame, with what its caller passes, fits a signed displacement.
const MAX_FRAME: u64 = i32::MAX as u64 - 4096;

/// Gives the bytes that the caller passes on the stack.
pub(super) fn check(routine: &Routine, frame: &Frame) -> Result<u32, &'static str> {
    let bytes = |words: &[Word]| abi::stack_bytes(words.iter().map(|&word| routine.bank(word)));
    let insts = routine.blocks.values().flat_map(|block| &block.insts);
    let calls = insts.filter_map(|inst| if let Inst::Call(call) = inst { Some(call) } else { None });
    let outgoing = calls.map(|call| bytes(&call.args).max(bytes(&call.results))).max();
    let incoming = bytes(routine.params()).max(abi::stack_bytes(routine.results.iter().copied()));
    let bounds = [frame.spills, frame.temps, frame.locals, frame.size];
    require(
        u64::from(frame.size) + u64::from(incoming) <= MAX_FRAME,
        "the stack frame is over the limit of 2 GiB",
    )?;
    require(
        bounds.is_sorted() && bounds.iter().all(|bound| bound.is_multiple_of(8)),
        "the frame is out of order",
    )?;
    require(
        (frame.calls, frame.spills) == (outgoing.is_some(), outgoing.unwrap_or(0)),
        "the frame does not suit the calls",
    )?;
    require(frame.size - frame.locals >= routine.locals, "the frame has no room for the locals")?;
    require(
        (frame.locals - frame.spills) as usize / 8 <= routine.words.len() + 32,
        "the frame has more slots than words",
    )?;
    require(!frame.calls || frame.depth().is_multiple_of(16), "the stack is not aligned for a call")?;
    require(frame.saved.without(CALLEE_SAVED).is_empty(), "a register is saved that need not be")?;
    Ok(incoming)
}
