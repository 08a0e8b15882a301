//! The encoder never sees a realization, yet its transitions decode to the same atoms, one for one.

use std::collections::HashMap;

use iced_x86::{Code, Decoder, DecoderOptions, Instruction, OpKind, Register};
use x64_image::SiteKind;
use x64_target::{Label, Reg};
use x64_template_proof::realization::Op;
use xir_core::entity::EntityRef;

use crate::schedules::kinds;
use crate::stages::Stages;

#[test]
fn the_policies_stand() {
    assert_eq!((x64_template_proof::POLICY, x64_encoder::POLICY), ("1.2.0", "1.4.0"));
}

/// `inst` in the proof's vocabulary. A jump is taken to go to `target`.
fn op(inst: &Instruction, target: Label) -> Op {
    use Code::*;
    let reg = |at| {
        let register = inst.op_register(at);
        Reg::ALL[register.number() + if register.is_xmm() { 16 } else { 0 }]
    };
    let offset = || {
        let address = (inst.memory_base(), inst.memory_index(), inst.segment_prefix());
        assert_eq!(address, (Register::RSP, Register::None, Register::None));
        inst.memory_displacement32()
    };
    match (inst.code(), inst.op0_kind(), inst.op1_kind()) {
        (Mov_r64_rm64 | Mov_rm64_r64, OpKind::Memory, _) => Op::GprStore { offset: offset(), src: reg(1) },
        (Mov_r64_rm64 | Mov_rm64_r64, _, OpKind::Memory) => Op::GprLoad { dst: reg(0), offset: offset() },
        (Mov_r64_rm64 | Mov_rm64_r64, ..) => Op::GprCopy { dst: reg(0), src: reg(1) },
        (Movsd_xmmm64_xmm, OpKind::Memory, _) => Op::XmmStore { offset: offset(), src: reg(1) },
        (Movsd_xmm_xmmm64, _, OpKind::Memory) => Op::XmmLoad { dst: reg(0), offset: offset() },
        (Movapd_xmm_xmmm128, _, OpKind::Register) => Op::XmmCopy { dst: reg(0), src: reg(1) },
        (Mov_r64_imm64, ..) => Op::Immediate { dst: reg(0), bits: inst.immediate64() },
        (Movq_xmm_rm64, _, OpKind::Register) => Op::BitsToXmm { dst: reg(0), src: reg(1) },
        (Jmp_rel32_64, ..) => Op::Jump { target },
        _ => panic!("{inst} is not in the vocabulary"),
    }
}

/// Gives how many transitions were compared.
fn compare(stages: &Stages) -> usize {
    let image = x64_encoder::encode(&stages.plan, &stages.allocation).unwrap();
    let (mut starts, mut encoded) = (HashMap::new(), HashMap::new());
    for (routine, code) in image.routines.iter().enumerate() {
        for (kind, bytes) in code.spans() {
            match kind {
                SiteKind::Inst { block, .. } | SiteKind::Term { block } => {
                    starts.entry((routine, block)).or_insert(u64::from(bytes.start));
                }
                SiteKind::Transition { block, arm } => {
                    assert_eq!(encoded.insert((routine, block, arm), bytes), None)
                }
                _ => {}
            }
        }
    }
    let count = encoded.len();
    for content in stages.contents() {
        let routine = content.provenance.routine.index();
        for (transition, fixup) in content.transitions.iter().zip(&content.fixups) {
            let span = encoded.remove(&(routine, transition.block.as_u32(), transition.arm)).unwrap();
            let bytes = &image.bytes[span.start as usize..span.end as usize];
            let decoded: Vec<_> =
                Decoder::with_ip(64, bytes, span.start.into(), DecoderOptions::NONE).into_iter().collect();
            let atoms = &content.atoms[transition.atoms.start as usize..transition.atoms.end as usize];
            assert_eq!(
                decoded.iter().map(|inst| (op(inst, fixup.target), inst.len())).collect::<Vec<_>>(),
                atoms.iter().map(|atom| (atom.op, atom.bytes.len())).collect::<Vec<_>>()
            );
            let patch = &bytes[(fixup.at - atoms[0].bytes.start) as usize..];
            let landing = span.end.wrapping_add(u32::from_le_bytes(patch.try_into().unwrap()));
            assert_eq!(u64::from(landing), starts[&(routine, fixup.target.as_u32())]);
        }
    }
    assert!(encoded.is_empty(), "transitions without a proof: {encoded:?}");
    count
}

#[test]
fn every_template_is_what_the_encoder_writes() {
    let copies: Vec<_> = kinds().into_iter().map(|kind| kind.0).collect();
    assert_eq!(compare(&Stages::chain(&copies)), copies.len());
}

#[test]
fn the_transitions_of_programs_are_what_the_encoder_writes() {
    assert!(Stages::samples().map(|stages| compare(&stages)).sum::<usize>() > 100);
}
