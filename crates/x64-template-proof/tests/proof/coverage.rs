//! Every site and every transition is covered once, in small routines and in ones that must be cut.

use std::fmt::Write;

use x64_alloc::Loc;
use x64_target::{BANK, Bank, Frontier, Reg, Routine, Term};
use x64_template_proof::realization::{Content, Promise, Role};

use crate::stages::{Copy, Source, Stages, reg, slot};

/// Holds the realizations against a plain walk of the plan, and gives them.
fn covered(stages: &Stages) -> Vec<Content> {
    let (mut sites, mut transitions) = (Vec::new(), Vec::new());
    for (id, routine) in &stages.plan.routines {
        sites.push((id, Routine::ENTRY, Role::Entry));
        for (label, block) in &routine.blocks {
            let mut roles = vec![Role::Inst; block.insts.len()];
            roles.push(Role::Term);
            roles.extend(matches!(block.term, Term::Branch(..)).then_some(Role::Else));
            for (moves, arm) in stages.allocation.routines[id].blocks[label].edges.iter().zip(0..) {
                roles.extend(moves.early.iter().map(|_| Role::Early(arm)));
                transitions.extend(moves.steps.first().map(|_| (id, label, arm)));
            }
            sites.extend(roles.into_iter().map(|role| (id, label, role)));
        }
    }
    let contents = stages.contents();
    let (mut sites, mut transitions) = (sites.into_iter(), transitions.into_iter());
    for content in &contents {
        let id = content.provenance.routine;
        content.sites.iter().for_each(|it| assert_eq!(sites.next(), Some((id, it.block, it.role))));
        content
            .transitions
            .iter()
            .for_each(|it| assert_eq!(transitions.next(), Some((id, it.block, it.arm))));
    }
    assert_eq!((sites.next(), transitions.next()), (None, None));
    contents
}

#[test]
fn every_site_is_covered_once_and_spares_the_lanes() {
    let (mut early, mut frontiers) = (0, Vec::new());
    for site in Stages::samples().flat_map(|stages| covered(&stages)).flat_map(|content| content.sites) {
        early += usize::from(matches!(site.role, Role::Early(_)));
        match site.promise {
            Promise::Writes { clobbers, .. } => assert!(clobbers.and(BANK).is_empty(), "{site:?}"),
            Promise::Frontier(frontier) => frontiers.push(frontier),
        }
    }
    assert!(early > 0);
    assert!([Frontier::Entry, Frontier::Call, Frontier::Return].iter().all(|kind| frontiers.contains(kind)));
}

#[test]
fn a_routine_with_too_many_transitions_is_cut_at_budget_frontiers() {
    let stages = Stages::chain(&vec![vec![(Loc::Reg(Reg::Rdi), reg(Reg::Rsi))]; 10_000]);
    let contents = covered(&stages);
    assert_eq!(contents.iter().map(|it| it.transitions.len()).collect::<Vec<_>>(), [4096, 4096, 1808]);
    let transitions = contents.iter().flat_map(|it| &it.transitions);
    assert_eq!(transitions.filter_map(|it| it.frontier).collect::<Vec<_>>(), [Frontier::Budget; 2]);
}

#[test]
fn a_large_function_compiles() {
    let mut text = "xir 1\nfn @entry(%x0: i64) -> i64 {\nstart:\njump b0\n".to_string();
    for at in 0..3000 {
        let next = at + 1;
        writeln!(text, "b{at}:\n%c{at} = eq i64 %x{at}, {at}\nbr %c{at}, j{at}({next}), j{at}(-{next})")
            .unwrap();
        writeln!(text, "j{at}(%y{at}: i64):\n%x{next} = mul i64 %x{at}, %y{at}\njump b{next}").unwrap();
    }
    let stages = Stages::compile(&(text + "b3000:\nret %x3000\n}"));
    assert!(covered(&stages).len() > 1);
    x64_encoder::encode(&stages.plan, &stages.allocation).unwrap();
}

#[test]
fn a_copy_too_large_to_realize_is_a_materialization_frontier() {
    let words = |count: u32| -> Copy {
        (0..count).map(|at| (Loc::Stack(8 * at), slot(Bank::Int, 8 * ((at + 1) % count)))).collect()
    };
    let stages =
        Stages::chain(&[words(11_000), words(10_000), vec![(Loc::Stack(0), Source::Imm(Bank::Int, 1))]]);
    let content = &stages.contents()[0];
    let site = content.sites.iter().find(|site| site.role == Role::Materialized(0)).unwrap();
    assert_eq!((site.block, site.promise), (Routine::ENTRY, Promise::Frontier(Frontier::Materialization)));
    assert_eq!(content.transitions.iter().map(|it| it.atoms.len()).collect::<Vec<_>>(), [20_001, 3]);
}
