//! AVX2 and AVX-512 bytes for an allocated vector plan.
//!
//! Each step becomes its one instruction, with moves to and from scratch registers for the operands that it cannot
//! take from their homes. The result promises nothing until `lanes-decode-check` has read it. This crate reads the
//! encodings in the table of instructions and never their mnemonics, and knows nothing of that check or of the proof.

mod bytes;
mod step;

use lanes_alloc::{Allocation, MEMORY};
use lanes_target::memory::{CALLBACK, SAVED};
use lanes_target::{Class, Condition, Image, Inst};

use bytes::{Assembler, Place};
use step::Step;

/// The registers that System V has a callee keep.
const KEPT: [u8; 6] = [3, 5, 12, 13, 14, 15];
const VZEROUPPER: [u8; 3] = [0xc5, 0xf8, 0x77];
const RET: u8 = 0xc3;

/// Encodes every routine.
pub fn encode(allocation: &Allocation) -> Image {
    let _span = tracing::info_span!("lanes_encode").entered();
    let mut out = Assembler { isa: allocation.plan().isa(), bytes: Vec::new() };
    call_runtime(&mut out);
    let mut offsets = Vec::new();
    for (routine, homes) in allocation.plan().routines().iter().zip(allocation.homes()) {
        let mut starts = vec![out.bytes.len() as u32];
        KEPT.iter().for_each(|&reg| out.stack(0x50, reg));
        // The end of each open scope's jump, or the top of its loop.
        let mut open = Vec::new();
        for inst in &routine.insts {
            starts.push(out.bytes.len() as u32);
            Step::new(&mut out, allocation, homes).encode(inst);
            match inst {
                Inst::If(test) => {
                    out.jump(&[0x0f, 0x80 | code(test.condition) ^ 1], 0);
                    open.push(out.bytes.len());
                }
                Inst::Loop => open.push(out.bytes.len()),
                Inst::EndIf => out.land(open.pop().expect("scopes pair up")),
                Inst::EndLoop(test) => {
                    out.jump(&[0x0f, 0x80 | code(test.condition)], open.pop().expect("scopes pair up"));
                }
                Inst::Call => out.jump(&[0xe8], 0),
                _ => {}
            }
        }
        starts.push(out.bytes.len() as u32);
        KEPT.iter().rev().for_each(|&reg| out.stack(0x58, reg));
        out.bytes.extend(VZEROUPPER.into_iter().chain([RET]));
        offsets.push(starts);
    }
    Image { bytes: out.bytes, offsets }
}

/// The condition code. Its lowest bit negates it.
fn code(condition: Condition) -> u8 {
    match condition {
        Condition::Below => 0x2,
        Condition::NotBelow => 0x3,
        Condition::None | Condition::Equal => 0x4,
        Condition::Any | Condition::NotEqual => 0x5,
        Condition::Less => 0xc,
        Condition::NotLess => 0xd,
    }
}

/// The code that saves every home, calls the runtime, and restores them. Six pushes and two return addresses have
/// aligned the stack.
fn call_runtime(out: &mut Assembler) {
    let isa = out.isa;
    let banks =
        [Class::Vector, Class::Mask, Class::Scalar].into_iter().filter(|&bank| isa.bank(bank) == bank);
    let regs = banks.flat_map(|bank| lanes_alloc::allocatable(isa, bank).map(move |reg| (bank, reg)));
    let saved: Vec<_> = regs.zip(SAVED.step_by(64).map(Place::fixed)).collect();
    saved.iter().for_each(|&((bank, reg), place)| out.copy(bank, place, Place::Register(reg)));
    out.bytes.extend(VZEROUPPER);
    out.call_through(Place::fixed(CALLBACK));
    out.copy(Class::Scalar, Place::Register(MEMORY), Place::Register(0));
    saved.iter().for_each(|&((bank, reg), place)| out.copy(bank, Place::Register(reg), place));
    out.bytes.push(RET);
}
