//! Each kind of schedule has its frozen template, and every small parallel copy is proved.

use x64_alloc::Loc::{self, Stack};
use x64_target::Bank::{Float, Int};
use x64_target::Reg::*;
use x64_target::{Label, Regs};
use x64_template_proof::realization::Op::*;
use x64_template_proof::realization::{Fixup, Op};

use crate::stages::{Copy, Source, Stages, reg, slot};

/// A copy of each kind, with the atoms before its jump and their length.
#[rustfmt::skip]
pub(crate) fn kinds() -> Vec<(Copy, Vec<Op>, u32)> {
    let (rdi, rsi, xmm3, xmm4) = (Loc::Reg(Rdi), Loc::Reg(Rsi), Loc::Reg(Xmm3), Loc::Reg(Xmm4));
    let bits = 1.5f64.to_bits();
    let (int, float) = (Source::Imm(Int, bits), Source::Imm(Float, bits));
    let to_frame = vec![Immediate { dst: Rcx, bits }, GprStore { offset: 8, src: Rcx }];
    vec![
        (vec![(rdi, reg(R11))], vec![GprCopy { dst: Rdi, src: R11 }], 3),
        (vec![(xmm3, reg(Xmm7))], vec![XmmCopy { dst: Xmm3, src: Xmm7 }], 4),
        (vec![(rdi, slot(Int, 8))], vec![GprLoad { dst: Rdi, offset: 8 }], 8),
        (vec![(xmm3, slot(Float, 8))], vec![XmmLoad { dst: Xmm3, offset: 8 }], 9),
        (vec![(Stack(0), reg(R9))], vec![GprStore { offset: 0, src: R9 }], 8),
        (vec![(Stack(0), reg(Xmm5))], vec![XmmStore { offset: 0, src: Xmm5 }], 9),
        (vec![(Stack(0), slot(Int, 8))], vec![GprLoad { dst: Rcx, offset: 8 }, GprStore { offset: 0, src: Rcx }], 16),
        (vec![(Stack(0), slot(Float, 8))], vec![XmmLoad { dst: Xmm1, offset: 8 }, XmmStore { offset: 0, src: Xmm1 }], 18),
        (vec![(rdi, Source::Imm(Int, 0))], vec![Immediate { dst: Rdi, bits: 0 }], 10),
        (vec![(xmm3, float)], vec![Immediate { dst: Rcx, bits }, BitsToXmm { dst: Xmm3, src: Rcx }], 15),
        (vec![(Stack(8), int)], to_frame.clone(), 18),
        (vec![(Stack(8), float)], to_frame, 18),
        (
            vec![(rdi, reg(Rsi)), (rsi, reg(Rdi))],
            vec![GprCopy { dst: Rax, src: Rdi }, GprCopy { dst: Rdi, src: Rsi }, GprCopy { dst: Rsi, src: Rax }],
            9,
        ),
        (
            vec![(xmm3, reg(Xmm4)), (xmm4, reg(Xmm3))],
            vec![XmmCopy { dst: Xmm0, src: Xmm4 }, XmmCopy { dst: Xmm4, src: Xmm3 }, XmmCopy { dst: Xmm3, src: Xmm0 }],
            12,
        ),
        // Two frame words that change banks as they change places.
        (
            vec![(Stack(0), slot(Int, 8)), (Stack(8), slot(Float, 0))],
            vec![
                GprLoad { dst: Rax, offset: 8 },
                XmmLoad { dst: Xmm1, offset: 0 },
                XmmStore { offset: 8, src: Xmm1 },
                GprStore { offset: 0, src: Rax },
            ],
            34,
        ),
    ]
}

#[test]
fn each_kind_of_schedule_has_its_template() {
    let target = Label::from_u32(1);
    for (copy, mut ops, length) in kinds() {
        let content = Stages::chain(&[copy]).contents().remove(0);
        ops.push(Jump { target });
        assert_eq!(content.atoms.iter().map(|atom| atom.op).collect::<Vec<_>>(), ops);
        assert_eq!(content.atoms.last().unwrap().bytes, length..length + 5, "{ops:?}");
        assert_eq!(content.fixups, [Fixup { at: length + 1, target, width: 4, addend: 0 }]);
        assert!(content.transitions[0].clobbers.without(Regs::of(&[Rax, Rcx, Xmm0, Xmm1])).is_empty());
    }
}

#[test]
fn the_totals_count_each_kind_of_atom() {
    let verdict = Stages::chain(&kinds().into_iter().map(|kind| kind.0).collect::<Vec<_>>()).prove();
    let totals = verdict.totals();
    assert_eq!((totals.transitions, totals.fixups, totals.atoms), (15, 15, 42));
    assert_eq!((totals.gpr_atoms, totals.xmm_atoms), (16, 11));
    assert_eq!((totals.immediates, totals.loads, totals.stores), (4, 6, 8));
    assert_eq!((totals.bytes, totals.largest), (266, 39));
}

/// Every parallel copy over `places`, each of which starts with a word of its bank. A place may be left
/// alone, or take any place's word that it can hold. Gives how many there are.
fn exhaust(places: [Source; 5]) -> usize {
    let mut copies: Vec<Copy> = vec![Vec::new()];
    for place in places {
        let Source::At(own, dst) = place else { unreachable!() };
        let fits = |source: &Source| matches!(*source, Source::At(bank, _) if bank == own || matches!(dst, Stack(_)));
        let extended = copies.iter().flat_map(|copy| {
            places.into_iter().filter(fits).map(move |source| [&copy[..], &[(dst, source)]].concat())
        });
        copies.extend(extended.collect::<Vec<_>>());
    }
    let moving = copies
        .iter()
        .filter(|copy| copy.iter().any(|&(dst, source)| !matches!(source, Source::At(_, src) if src == dst)));
    assert_eq!(Stages::chain(&copies).prove().totals().transitions, moving.count() as u64);
    copies.len()
}

#[test]
fn every_copy_over_five_lanes_is_proved() {
    assert_eq!(exhaust([Rdi, Rsi, R9, R10, R11].map(reg)), 6usize.pow(5));
    assert_eq!(exhaust([Xmm3, Xmm4, Xmm5, Xmm6, Xmm7].map(reg)), 6usize.pow(5));
}

#[test]
fn every_copy_over_five_frame_words_is_proved() {
    assert_eq!(
        exhaust([slot(Int, 0), slot(Float, 8), slot(Int, 16), slot(Float, 24), slot(Int, 32)]),
        6usize.pow(5)
    );
}

#[test]
fn every_copy_over_five_mixed_places_is_proved() {
    assert_eq!(exhaust([reg(Rdi), reg(Rsi), reg(Xmm3), slot(Int, 0), slot(Float, 8)]), 4 * 4 * 3 * 6 * 6);
    assert_eq!(exhaust([reg(Rdi), reg(Xmm3), reg(Xmm4), slot(Int, 0), slot(Float, 8)]), 3 * 4 * 4 * 6 * 6);
    assert_eq!(
        exhaust([reg(Rdi), reg(Xmm3), slot(Int, 0), slot(Float, 8), slot(Int, 16)]),
        4 * 3 * 6 * 6 * 6
    );
}
