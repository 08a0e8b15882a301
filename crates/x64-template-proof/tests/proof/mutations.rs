//! Wrong realizations. Each is sealed afresh, so only the rule that it breaks can refuse it.

use x64_alloc::Loc::{self, Stack};
use x64_alloc::{Move, Step, schedule};
use x64_target::Bank::{Float, Int};
use x64_target::Reg::*;
use x64_target::{Frontier, Label, Reg, Regs, RoutineId, Row};
use x64_template_proof::realization::Op::*;
use x64_template_proof::realization::{Atom, Content, Op, Promise, Role};
use x64_template_proof::{Fault, Totals};
use xir_core::Seal;

use crate::stages::{Copy, Source, Stages, fault, reg, slot};

type Change<T = Content> = fn(&mut T);

/// A swap of two lanes, with one other move made while the swap's word is in scratch.
fn inside_a_cycle([a, b]: [Reg; 2], other: (Loc, Source)) -> Stages {
    let order = |moves: Vec<Move>| {
        let mut steps = schedule(moves[..2].to_vec());
        steps.insert(1, Step::Move(moves[2]));
        steps
    };
    Stages::ordered(&[vec![(Loc::Reg(a), reg(b)), (Loc::Reg(b), reg(a)), other]], order)
}

/// Puts `ops` in place of the only transition's atoms, and lays them out correctly.
fn rewritten(stages: &Stages, change: impl FnOnce(&mut Vec<Op>)) -> Result<(), Fault> {
    stages.resealed(|content| {
        let mut ops = content.atoms.drain(..).map(|atom| atom.op).collect();
        change(&mut ops);
        let mut end = 0;
        for op in ops {
            let start = end;
            end += match op {
                GprCopy { .. } => 3,
                XmmCopy { .. } => 4,
                GprLoad { .. } | GprStore { .. } => 8,
                XmmLoad { .. } | XmmStore { .. } => 9,
                Immediate { .. } => 10,
                BitsToXmm { .. } | Jump { .. } => 5,
            };
            content.atoms.push(Atom { op, bytes: start..end });
        }
        content.transitions[0].atoms.end = content.atoms.len() as u32;
        content.fixups[0].at = end - 4;
    })
}

#[test]
fn a_temporary_may_not_pass_through_live_scratch() {
    let float = Source::Imm(Float, 1);
    let cases = [
        (
            [Rdi, Rsi],
            (Loc::Reg(Xmm3), float),
            [Immediate { dst: Rax, bits: 1 }, BitsToXmm { dst: Xmm3, src: Rax }],
        ),
        ([Rdi, Rsi], (Stack(0), float), [Immediate { dst: Rax, bits: 1 }, GprStore { offset: 0, src: Rax }]),
        (
            [Rdi, Rsi],
            (Stack(0), slot(Int, 8)),
            [GprLoad { dst: Rax, offset: 8 }, GprStore { offset: 0, src: Rax }],
        ),
        (
            [Xmm3, Xmm4],
            (Stack(0), slot(Float, 8)),
            [XmmLoad { dst: Xmm0, offset: 8 }, XmmStore { offset: 0, src: Xmm0 }],
        ),
    ];
    for (cycle, other, through_scratch) in cases {
        let stages = inside_a_cycle(cycle, other);
        assert_eq!(rewritten(&stages, |_| {}), Ok(()));
        let refused = rewritten(&stages, |ops| ops[1..3].copy_from_slice(&through_scratch));
        assert_eq!(refused, Err(Fault::ScratchDestroyed), "{through_scratch:?}");
    }
}

#[test]
fn wrong_atoms_are_refused() {
    // rax = rdi; rcx = [8]; [0] = rcx; rdi = rsi; rsi = rax; jump
    let stages = inside_a_cycle([Rdi, Rsi], (Stack(0), slot(Int, 8)));
    let cases: &[(Change<Vec<Op>>, Fault)] = &[
        (|ops| _ = ops.remove(0), Fault::StaleScratch),
        (|ops| ops.insert(5, GprCopy { dst: Rsi, src: Rax }), Fault::StaleScratch),
        (|ops| ops.swap(1, 2), Fault::StaleScratch),
        (|ops| _ = ops.remove(4), Fault::ScratchDestroyed),
        (|ops| _ = ops.remove(3), Fault::Destination),
        (|ops| ops.swap(3, 4), Fault::Destination),
        (|ops| ops[1] = GprLoad { dst: Rcx, offset: 0 }, Fault::Destination),
        (|ops| ops[1] = Immediate { dst: Rcx, bits: 8 }, Fault::Destination),
        (|ops| ops.insert(0, GprCopy { dst: R9, src: Rdi }), Fault::Bystander),
        (|ops| ops.insert(0, XmmCopy { dst: Xmm7, src: Xmm3 }), Fault::Bystander),
        (|ops| ops.insert(5, GprStore { offset: 8, src: Rdi }), Fault::Bystander),
        (|ops| ops.insert(0, GprCopy { dst: Rbx, src: Rdi }), Fault::Operand),
        (|ops| ops.insert(0, GprCopy { dst: Rsp, src: Rdi }), Fault::Operand),
        (|ops| ops.insert(0, XmmCopy { dst: Xmm8, src: Xmm3 }), Fault::Operand),
        (|ops| ops[2] = GprStore { offset: 4, src: Rcx }, Fault::PartialWord),
        (|ops| ops[1] = GprLoad { dst: Rcx, offset: 7 }, Fault::PartialWord),
        (|ops| ops[2] = GprStore { offset: 9, src: Rcx }, Fault::Offset),
        (|ops| ops[2] = GprStore { offset: 16, src: Rcx }, Fault::Offset),
        (|ops| ops[2] = GprStore { offset: u32::MAX - 3, src: Rcx }, Fault::Offset),
        (|ops| ops[3] = GprCopy { dst: Rdi, src: Xmm3 }, Fault::TypeConfusion),
        (|ops| ops[2] = BitsToXmm { dst: Xmm3, src: Rcx }, Fault::TypeConfusion),
        (|ops| ops.insert(3, XmmLoad { dst: Xmm3, offset: 0 }), Fault::TypeConfusion),
        (
            |ops| {
                ops[1..3]
                    .copy_from_slice(&[XmmLoad { dst: Xmm1, offset: 8 }, XmmStore { offset: 0, src: Xmm1 }])
            },
            Fault::TypeConfusion,
        ),
        (|ops| _ = ops.pop(), Fault::Jump),
        (|ops| ops.insert(3, ops[5]), Fault::Jump),
        (|ops| ops[5] = Jump { target: Label::from_u32(0) }, Fault::Jump),
        // These two do the right thing, but are not what the allocation's steps expand to.
        (|ops| ops[..3].rotate_left(1), Fault::Template),
        (|ops| ops.insert(5, GprCopy { dst: R9, src: R9 }), Fault::Template),
    ];
    for (number, &(change, fault)) in cases.iter().enumerate() {
        assert_eq!(rewritten(&stages, change), Err(fault), "case {number}");
    }
}

fn two_transitions() -> Stages {
    let swap: Copy = vec![(Loc::Reg(Rdi), reg(Rsi)), (Loc::Reg(Rsi), reg(Rdi))];
    Stages::chain(&[swap, vec![(Stack(0), slot(Float, 8))]])
}

/// Changes the promise of the first instruction.
fn promise(content: &mut Content, change: fn(&mut Row, &mut Regs, &mut bool, &mut Option<Reg>)) {
    let Promise::Writes { row, clobbers, flags, result } = &mut content.sites[1].promise else { panic!() };
    change(row, clobbers, flags, result);
}

#[test]
fn wrong_records_are_refused() {
    let stages = two_transitions();
    let cases: &[(Change, Fault)] = &[
        (|it| it.atoms[1].bytes.start += 1, Fault::Layout),
        (|it| it.atoms[1].bytes.end -= 1, Fault::Layout),
        (
            |it| it.atoms.iter_mut().for_each(|at| at.bytes = at.bytes.start + 1..at.bytes.end + 1),
            Fault::Layout,
        ),
        (|it| it.atoms.push(it.atoms[0].clone()), Fault::Layout),
        (|it| it.transitions[1].atoms.start -= 1, Fault::Layout),
        (|it| it.transitions[1].atoms.end = u32::MAX, Fault::Layout),
        (|it| it.transitions[1].atoms.end = 0, Fault::Layout),
        (|it| it.transitions[0].atoms.end += 1, Fault::Jump),
        (|it| it.fixups[0].at -= 1, Fault::Fixup),
        (|it| it.fixups[0].target = it.fixups[1].target, Fault::Fixup),
        (|it| it.fixups[0].width = 1, Fault::Fixup),
        (|it| it.fixups[0].addend = -4, Fault::Fixup),
        (|it| it.fixups.swap(0, 1), Fault::Fixup),
        (|it| _ = it.fixups.pop(), Fault::Fixup),
        (|it| it.fixups.push(it.fixups[1]), Fault::Fixup),
        (|it| it.transitions[0].clobbers = Regs::default(), Fault::Clobber),
        (|it| it.transitions[0].clobbers.insert(Rcx), Fault::Clobber),
        (|it| promise(it, |_, clobbers, _, _| clobbers.insert(R9)), Fault::Lane),
        (|it| promise(it, |_, clobbers, _, _| clobbers.insert(Xmm7)), Fault::Lane),
        (|it| promise(it, |_, clobbers, _, _| *clobbers = Regs::default()), Fault::Census),
        (|it| promise(it, |_, _, flags, _| *flags ^= true), Fault::Census),
        (|it| promise(it, |_, _, _, result| *result = Some(R10)), Fault::Census),
        (
            |it| promise(it, |row, clobbers, _, _| (*row, *clobbers) = (Row::BranchElse, Regs::default())),
            Fault::Census,
        ),
        (|it| it.sites[1].promise = Promise::Frontier(Frontier::Call), Fault::Census),
        (|it| it.sites[0].promise = Promise::Frontier(Frontier::Return), Fault::Census),
        (|it| it.sites[1].role = Role::Early(0), Fault::Census),
        (|it| it.sites[1].block = Label::from_u32(1), Fault::Census),
        (|it| _ = it.sites.remove(1), Fault::Census),
        (|it| it.sites.insert(1, it.sites[1]), Fault::Census),
        (|it| it.sites.push(it.sites[1]), Fault::Census),
        (|it| _ = it.transitions.pop(), Fault::Coverage),
        (|it| it.transitions.push(it.transitions[1].clone()), Fault::Coverage),
        (|it| it.transitions.swap(0, 1), Fault::Coverage),
        (|it| it.transitions[0].arm = 1, Fault::Coverage),
        (|it| it.transitions[0].frontier = Some(Frontier::Budget), Fault::Coverage),
        (|it| it.provenance.plan = Seal::default(), Fault::Provenance),
        (|it| it.provenance.logical = it.provenance.plan, Fault::Provenance),
        (|it| it.provenance.allocation = it.provenance.logical, Fault::Provenance),
        (|it| it.provenance.routine = RoutineId::from_u32(1), Fault::Provenance),
        (|it| it.provenance.blocks.end -= 1, Fault::Provenance),
        (|it| it.policy = "1.1.0".into(), Fault::Policy),
    ];
    assert_eq!(stages.resealed(|_| {}), Ok(()));
    for (number, &(change, fault)) in cases.iter().enumerate() {
        assert_eq!(stages.resealed(change), Err(fault), "case {number}");
    }
}

#[test]
fn every_total_is_checked() {
    let stages = two_transitions();
    // The totals are small, so each is one byte of the encoding.
    let encoded = postcard::to_stdvec(stages.prove().totals()).unwrap();
    assert_eq!(encoded.len(), size_of::<Totals>() / 8);
    for at in 0..encoded.len() {
        let mut wrong = encoded.clone();
        wrong[at] ^= 1;
        assert_eq!(
            stages.resealed(|it| it.totals = postcard::from_bytes(&wrong).unwrap()),
            Err(Fault::Totals)
        );
    }
}

#[test]
fn a_wrong_seal_or_another_part_is_refused() {
    let (stages, other) = (two_transitions(), inside_a_cycle([Rdi, Rsi], (Stack(0), reg(R9))));
    let part = &stages.parts()[0];
    let honest = part.prove().unwrap().into_inner();
    let (mut unsealed, mut missealed) = (honest.clone(), honest.clone());
    unsealed.content.fixups[0].addend = 1;
    missealed.seal = stages.allocation.seal();
    assert_eq!(unsealed.verify(part).map_err(fault), Err(Fault::Seal));
    assert_eq!(missealed.verify(part).map_err(fault), Err(Fault::Seal));
    assert_eq!(honest.verify(&other.parts()[0]).map_err(fault), Err(Fault::Provenance));
}

/// The allocation's checker accepts this, since the lane is dead. The proof lets no bystander change.
#[test]
fn the_proof_can_veto_a_checked_allocation() {
    let detour = |moves: Vec<Move>| {
        [Move { dst: Loc::Reg(R9), ..moves[0] }, Move { src: Loc::Reg(R9), ..moves[0] }]
            .map(Step::Move)
            .to_vec()
    };
    let Stages { plan, logical, allocation } = Stages::ordered(&[vec![(Loc::Reg(Rdi), reg(Rsi))]], detour);
    let refusal = x64_template_proof::prove(&plan, &logical, &allocation).unwrap_err();
    assert_eq!(
        refusal.to_string(),
        "the template proof fails in @entry at L0: a location changes that the copy does not name"
    );
}
