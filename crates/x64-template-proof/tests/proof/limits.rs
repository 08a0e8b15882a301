//! The frozen limits, as the verifier applies them. The limit on atoms binds before those on layout bytes
//! and on replay work, so the library's unit test takes those two counters to their bounds.

use x64_alloc::Loc;
use x64_target::Reg;
use x64_template_proof::realization::Content;
use x64_template_proof::{Fault, Limit};

use crate::stages::{Stages, reg};

fn transitions(count: usize) -> Stages {
    Stages::chain(&vec![vec![(Loc::Reg(Reg::Rdi), reg(Reg::Rsi))]; count])
}

#[test]
fn a_part_may_have_all_its_transitions_and_fixups_but_no_more() {
    let stages = transitions(4096);
    let totals = stages.contents()[0].totals;
    assert_eq!((totals.transitions, totals.fixups), (Limit::Transitions.most(), Limit::Fixups.most()));
    let one_more = stages.resealed(|it| it.transitions.push(it.transitions[0].clone()));
    assert_eq!(one_more, Err(Fault::Limit(Limit::Transitions)));
    assert_eq!(stages.resealed(|it| it.fixups.push(it.fixups[0])), Err(Fault::Limit(Limit::Fixups)));
}

/// Padded to the bound, a realization passes the limit and falls to `next`, the rule against padding.
fn binds(limit: Limit, next: Fault, pad: impl Fn(&mut Content, usize)) {
    let (stages, most) = (transitions(1), limit.most() as usize);
    assert_eq!(stages.resealed(|it| pad(it, most)), Err(next));
    assert_eq!(stages.resealed(|it| pad(it, most + 1)), Err(Fault::Limit(limit)));
}

#[test]
fn the_limit_on_sites_binds() {
    binds(Limit::Sites, Fault::Census, |it, count| it.sites.resize(count, it.sites[0]));
}

#[test]
fn the_limit_on_atoms_binds() {
    binds(Limit::Atoms, Fault::Layout, |it, count| it.atoms.resize(count, it.atoms[0].clone()));
}

#[test]
fn the_limit_on_evidence_binds() {
    binds(Limit::EvidenceBytes, Fault::Policy, |it, bytes| {
        it.policy = "".into();
        // A length near 32 Mi takes three bytes more than a length of 0.
        it.policy = "x".repeat(bytes - postcard::to_stdvec(it).unwrap().len() - 3).into();
    });
}
