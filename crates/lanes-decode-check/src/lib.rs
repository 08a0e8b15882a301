//! Decodes vector code with `iced-x86`, and checks every byte against the plan and its allocation.
//!
//! The bytes must be the call of the runtime and the routines, end to end. The parts that are always the same are
//! compared with their text. Each step is run on symbols: it must do its one instruction, on its own operands and
//! under its own mask, and change nothing but its result and scratch registers. Each jump must be on its scope's
//! condition, and land at the scope's other end.
//!
//! This crate reads the mnemonics in the table of instructions and never their encodings. It knows nothing of the
//! encoder or of the proof.

mod fixed;
mod step;

use iced_x86::{Code, Decoder, DecoderOptions, Instruction, Mnemonic};
use lanes_alloc::Allocation;
use lanes_target::{Condition, Image, Inst, Plan};

/// Why bytes are not the code of a plan.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the vector code at byte {offset} {reason}")]
#[non_exhaustive]
pub struct Error {
    /// Where the step or part starts.
    pub offset: u32,
    /// What is wrong with it.
    pub reason: &'static str,
}

/// Code that does what its plan says. Only [`check`] makes one.
#[derive(Clone, Debug)]
pub struct Checked {
    allocation: Allocation,
    image: Image,
}

impl Checked {
    /// The plan.
    pub fn plan(&self) -> &Plan {
        self.allocation.plan()
    }

    /// The size of the memory that the code works in.
    pub fn memory_bytes(&self) -> usize {
        self.allocation.memory_bytes() as usize
    }

    /// The machine code.
    pub fn bytes(&self) -> &[u8] {
        &self.image.bytes
    }

    /// Where the routine of `state` starts. It is a System V function that takes the memory's address.
    ///
    /// # Panics
    /// If the plan has no such routine.
    pub fn entry(&self, state: u32) -> usize {
        self.image.offsets[state as usize - 1][0] as usize
    }
}

/// Checks that `image` is the code of `allocation`.
pub fn check(allocation: Allocation, image: Image) -> Result<Checked, Error> {
    let _span = tracing::info_span!("lanes_decode_check").entered();
    verify(&allocation, &image)?;
    Ok(Checked { allocation, image })
}

/// What [`check`] does, without taking its arguments.
pub fn verify(allocation: &Allocation, image: &Image) -> Result<(), Error> {
    let (plan, isa) = (allocation.plan(), allocation.plan().isa());
    let wanted = plan.routines().iter().map(|routine| routine.insts.len() + 2);
    let len = u32::try_from(image.bytes.len()).ok().filter(|_| wanted.eq(image.offsets.iter().map(Vec::len)));
    let len = len.ok_or(Error { offset: 0, reason: "has the wrong number of parts" })?;

    // Each part starts where the last ended, so no byte is left out.
    let mut ends = image.offsets.iter().flatten().copied().chain([len]);
    let mut start = 0;
    let mut part = |judge: &mut dyn FnMut(&[Instruction]) -> Result<(), &'static str>| {
        let end = ends.next().unwrap_or(len);
        let offset = std::mem::replace(&mut start, end);
        decode(&image.bytes, offset, end)
            .and_then(|insts| judge(&insts))
            .map_err(|reason| Error { offset, reason })
    };
    part(&mut |insts| fixed::compare(insts, fixed::call_runtime(isa)))?;
    let mnemonics = step::mnemonics();
    for ((routine, homes), offsets) in plan.routines().iter().zip(allocation.homes()).zip(&image.offsets) {
        part(&mut |insts| fixed::compare(insts, fixed::prologue()))?;
        let others = other_ends(&routine.insts);
        for (inst, other) in routine.insts.iter().zip(others) {
            let context = step::Context { allocation, banks: &routine.banks, homes, mnemonics: &mnemonics };
            part(&mut |insts| {
                let jump = match inst {
                    Inst::If(test) => Some((jump_on(test.condition, false), offsets[other + 1])),
                    Inst::EndLoop(test) => Some((jump_on(test.condition, true), offsets[other + 1])),
                    Inst::Call => Some((Mnemonic::Call, 0)),
                    _ => None,
                };
                let Some((mnemonic, target)) = jump else { return context.check(inst, insts) };
                let (last, before) = insts.split_last().ok_or("lacks its jump")?;
                let is_near = last.is_jcc_near() || last.code() == Code::Call_rel32_64;
                if !is_near || last.mnemonic() != mnemonic || last.near_branch64() != u64::from(target) {
                    return Err("jumps on the wrong condition or to the wrong place");
                }
                context.check(inst, before)
            })?;
        }
        part(&mut |insts| fixed::compare(insts, fixed::epilogue()))?;
    }
    Ok(())
}

fn decode(bytes: &[u8], start: u32, end: u32) -> Result<Vec<Instruction>, &'static str> {
    let bytes = bytes.get(start as usize..end as usize).ok_or("is out of order")?;
    // Intel and AMD differ over a jump with an operand-size prefix. Read as AMD's, it is no near jump to its target.
    let insts: Vec<_> = Decoder::with_ip(64, bytes, start.into(), DecoderOptions::AMD).into_iter().collect();
    let is_plain = |inst: &Instruction| {
        let repeats = inst.has_lock_prefix() || inst.has_rep_prefix() || inst.has_repne_prefix();
        let rounds =
            inst.suppress_all_exceptions() || inst.rounding_control() != iced_x86::RoundingControl::None;
        !(inst.is_invalid() || repeats || rounds || inst.has_segment_prefix() || inst.is_broadcast())
    };
    if insts.iter().all(is_plain) { Ok(insts) } else { Err("is not whole, plain instructions") }
}

/// For each step that opens or closes a scope, the one at its other end.
fn other_ends(insts: &[Inst]) -> Vec<usize> {
    let (mut others, mut open) = (vec![0; insts.len()], Vec::new());
    for (at, inst) in insts.iter().enumerate() {
        match inst {
            Inst::If(_) | Inst::Loop => open.push(at),
            Inst::EndIf | Inst::EndLoop(_) => {
                let start = open.pop().expect("a plan's scopes pair up");
                (others[start], others[at]) = (at, start);
            }
            _ => {}
        }
    }
    others
}

/// The jump that is taken if `condition` is as `holds` says. A test of masks sets the zero flag if they share no lane.
fn jump_on(condition: Condition, holds: bool) -> Mnemonic {
    let [no, yes] = match condition {
        Condition::None | Condition::Equal => [Mnemonic::Jne, Mnemonic::Je],
        Condition::Any | Condition::NotEqual => [Mnemonic::Je, Mnemonic::Jne],
        Condition::Below => [Mnemonic::Jae, Mnemonic::Jb],
        Condition::NotBelow => [Mnemonic::Jb, Mnemonic::Jae],
        Condition::Less => [Mnemonic::Jge, Mnemonic::Jl],
        Condition::NotLess => [Mnemonic::Jl, Mnemonic::Jge],
    };
    if holds { yes } else { no }
}
