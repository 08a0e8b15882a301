//! The allocation's checker and the decoder check, on wrong input.

use iced_x86::{Decoder, Instruction, Register};
use lanes_alloc::{Error, Home};
use lanes_target::{Class, Inst, Isa, Plan};
use xirc::{Options, Pipeline};

use crate::common::{SETS, parse};

/// It has a loop, a trap, a gather and a masked load and store, and its frames are compacted.
fn plan(isa: Isa) -> Plan {
    let source = parse(
        "fn @main(%id: i32, %in: buf<f32>) { | start: | %at = zext i32 %id to i64 | %x = get f32 %in, %at | jump turn(%x)
         turn(%y: f32): | %z = sqrt f32 %y | %more = gt f32 %z, 2.0 | br %more, turn(%z), done
         done: | set f32 %in, %at, %y | ret | }",
    );
    let (split, interface) = Pipeline::new(Options::default()).split(&source).unwrap().split.into_parts();
    let mut options = lanes_target::Options::default();
    options.compact = Some(true);
    lanes_target::lower(&split, &interface, isa, &options).unwrap().plan
}

#[test]
fn two_operands_of_one_instruction_cannot_share_a_home() {
    for plan in SETS.map(plan) {
        let (homes, routine) = (lanes_alloc::allocate(&plan), &plan.routines()[0]);
        let pair = |inst: &Inst| inst.uses().next().zip(inst.uses().last());
        let pairs = routine
            .insts
            .iter()
            .filter_map(pair)
            .filter(|(a, b)| a != b && routine.banks[*a] == routine.banks[*b]);
        assert!(pairs.clone().count() > 10);
        for (a, b) in pairs {
            let mut wrong = homes.clone();
            wrong[0][a] = wrong[0][b];
            assert!(
                matches!(lanes_alloc::check(plan.clone(), wrong), Err(Error::Shared { .. })),
                "{a} and {b}"
            );
        }
    }
}

#[test]
fn what_a_loop_needs_again_keeps_its_home_to_the_loop_s_end() {
    let plan = plan(Isa::Avx2);
    let (mut homes, routine) = (lanes_alloc::allocate(&plan), &plan.routines()[0]);
    // The loop over the windows ends with a test against a register that is set before it, and read only there.
    let last = routine.insts.iter().rfind(|inst| matches!(inst, Inst::EndLoop(_))).unwrap();
    let end = last.uses().last().unwrap();
    let inner = routine.insts.iter().skip_while(|inst| **inst != Inst::Loop).filter_map(Inst::def);
    let inner = inner.filter(|&reg| routine.banks[reg] == Class::Scalar && reg > end).max().unwrap();
    (homes[0][end], homes[0][inner]) = (Home::Slot(99), Home::Slot(99));
    assert!(matches!(lanes_alloc::check(plan.clone(), homes), Err(Error::Shared { .. })));
}

#[test]
fn scratch_and_reserved_registers_are_no_homes() {
    let plan = plan(Isa::Avx2);
    let (homes, banks) = (lanes_alloc::allocate(&plan), &plan.routines()[0].banks);
    for (bank, number) in
        [(Class::Vector, 1), (Class::Vector, 16), (Class::Scalar, 0), (Class::Scalar, 4), (Class::Scalar, 7)]
    {
        let mut wrong = homes.clone();
        wrong[0][banks.keys().find(|&reg| banks[reg] == bank).unwrap()] = Home::Register(number);
        assert!(matches!(lanes_alloc::check(plan.clone(), wrong), Err(Error::Reserved { .. })));
    }
    assert_eq!(lanes_alloc::check(plan, Vec::new()).unwrap_err(), Error::Shape);
}

/// What an instruction does, whichever of its encodings it has.
fn meaning(inst: Instruction) -> impl PartialEq + std::fmt::Debug {
    let operands: Vec<_> =
        (0..inst.op_count()).map(|at| (inst.op_register(at), inst.try_immediate(at).ok())).collect();
    let scale = (inst.memory_index() != Register::None).then_some(inst.memory_index_scale());
    let memory = (inst.memory_base(), inst.memory_index(), scale, inst.memory_displacement64());
    (
        inst.mnemonic(),
        inst.len(),
        operands,
        memory,
        inst.op_mask(),
        inst.zeroing_masking(),
        inst.is_broadcast(),
    )
}

/// A change that is accepted is another encoding of the same instruction.
#[test]
fn no_flipped_bit_that_matters_is_accepted() {
    for (isa, is_spilled) in [(Isa::Avx2, false), (Isa::Avx512, false), (Isa::Avx512, true)] {
        let plan = plan(isa);
        let mut homes = lanes_alloc::allocate(&plan);
        if is_spilled {
            let banks = &plan.routines()[0].banks;
            banks
                .keys()
                .filter(|&reg| banks[reg] != Class::Vector)
                .for_each(|reg| homes[0][reg] = Home::Slot(reg.as_u32()));
        }
        let allocation = lanes_alloc::check(plan, homes).unwrap();
        let image = lanes_encoder::encode(&allocation);
        assert_eq!(lanes_decode_check::verify(&allocation, &image), Ok(()));

        let (mut rng, mut refused) = (fastrand::Rng::with_seed(16), 0);
        for inst in Decoder::new(64, &image.bytes, 0)
            .into_iter()
            .filter(|inst| inst.ip() >= image.offsets[0][0].into() || inst.ip() < 20)
        {
            // A bit at random, and for an instruction under a mask also one of those that name it.
            let (start, is_masked) = (inst.ip() as usize, inst.op_mask() != Register::None);
            let masks = [24, 25, 31].into_iter().filter(|_| is_masked);
            for bit in masks.chain([rng.usize(..8 * inst.len())]) {
                let mut wrong = image.clone();
                wrong.bytes[start + bit / 8] ^= 1 << (bit % 8);
                if lanes_decode_check::verify(&allocation, &wrong).is_err() {
                    refused += 1;
                } else {
                    let changed = Decoder::with_ip(64, &wrong.bytes[start..], inst.ip(), 0).decode();
                    assert_eq!(meaning(changed), meaning(inst), "{isa}: bit {bit} of {inst}");
                }
            }
        }
        assert!(refused > 100, "{refused}");
    }
}
