//! Wrong logical plans.

use std::fmt::Write;

use x64_alloc::TailState;
use x64_target::{Frontier, Label, Word};
use xir_core::cfg::Lists;
use xir_core::entity::EntityRef;

use crate::{SAMPLE, compile, main_id, rule};

type Change<'a> = &'a dyn Fn(&mut TailState);

/// The state of `@main`, and a function that gives the rule which a change to it breaks.
fn checker(text: &str) -> (TailState, impl Fn(Change<'_>) -> Option<&'static str> + use<>) {
    let (plan, logical, _) = compile(text);
    (logical.routines[main_id()].clone(), move |change: Change<'_>| {
        let mut data = (*logical).clone();
        change(&mut data.routines[main_id()]);
        rule(data.verify(&plan))
    })
}

pub(crate) fn edit<T: Clone>(lists: &mut Lists<T>, at: usize, change: impl FnOnce(&mut Vec<T>)) {
    let mut all: Vec<Vec<T>> = lists.iter().map(<[T]>::to_vec).collect();
    change(&mut all[at]);
    *lists = all.into_iter().collect();
}

#[test]
fn its_outline_is_checked() {
    let (state, check) = checker(SAMPLE);
    let (live, nowhere) = (state.live_in[1][0], Label::new(999));
    assert_eq!(check(&|_| {}), None);
    assert_eq!(check(&|it| _ = it.regions.pop()), Some("it does not have the routine's blocks"));
    assert_eq!(check(&|it| it.live_in.push([])), Some("it does not have the routine's blocks"));
    assert_eq!(check(&|it| it.cuts.clear()), Some("the cuts are out of order"));
    assert_eq!(check(&|it| it.cuts.push(it.cuts[0])), Some("the cuts are out of order"));
    assert_eq!(check(&|it| it.cuts.push(nowhere)), Some("the cuts are out of order"));
    assert_eq!(check(&|it| it.pinned.push(Word::new(999))), Some("a live word is no variable"));
    assert_eq!(
        check(&|it| edit(&mut it.live_in, 0, |it| it.push(live))),
        Some("a word is live into the routine")
    );
    assert_eq!(
        check(&|it| edit(&mut it.live_in, 1, |it| it.push(live))),
        Some("a word is said to be live twice")
    );
    assert_eq!(check(&|it| it.pinned.push(live)), Some("a word is said to be live twice"));
    assert_eq!(check(&|it| it.regions[0] = nowhere), Some("a region or an edge is missing"));
    assert_eq!(check(&|it| edit(&mut it.frontiers, 0, Vec::clear)), Some("a region or an edge is missing"));
    assert_eq!(check(&|it| it.regions[1] = Label::new(1)), Some("an edge is misclassified"));
}

#[test]
fn no_edge_can_be_given_a_frontier_without_a_reason() {
    use Frontier::*;
    let (state, check) = checker(SAMPLE);
    assert!(state.frontiers.items().contains(&Some(Bounds)));
    for (block, frontiers) in state.frontiers.iter().enumerate() {
        for (arm, &right) in frontiers.iter().enumerate() {
            let kinds = [Entry, Bounds, Return, Call, SharedJoin, Budget, Materialization];
            // Where a trap has several ways in, one bounds exit makes the rest a shared join.
            let is_wrong =
                |&it: &Option<Frontier>| it != right && (right, it) != (Some(Bounds), Some(SharedJoin));
            for wrong in kinds.map(Some).into_iter().chain([None]).filter(is_wrong) {
                let verdict = check(&|it| edit(&mut it.frontiers, block, |it| it[arm] = wrong));
                assert!(verdict.is_some(), "L{block} arm {arm} as {wrong:?}");
            }
        }
    }
}

#[test]
fn a_part_keeps_within_the_budget_and_its_edges_within_it() {
    let mut text = "xir 1\nfn @main(%x: i64) -> i64 {\nstart:\njump b0(%x)\n".to_string();
    for at in 0..2500 {
        let next = at + 1;
        writeln!(
            text,
            "b{at}(%x{at}: i64):\n%c{at} = eq i64 %x{at}, %x\nbr %c{at}, b{next}(%x{at}), b{next}(%x)"
        )
        .unwrap();
    }
    let (state, check) = checker(&(text + "b2500(%last: i64):\nret %last\n}"));
    let [_, cut] = state.cuts[..] else { panic!("{:?}", state.cuts) };
    let before = cut.index() - 1;
    assert_eq!(state.frontiers[before], [Some(Frontier::Budget); 2]);
    assert_eq!(check(&|it| it.cuts.truncate(1)), Some("a part is over the budget"));
    assert_eq!(check(&|it| it.cuts[1] = Label::new(cut.index() + 1)), Some("a part is over the budget"));
    assert_eq!(check(&|it| it.cuts[1] = Label::new(before)), Some("an edge is misclassified"));
    assert_eq!(
        check(&|it| edit(&mut it.frontiers, before, |it| it.fill(None))),
        Some("an edge is misclassified")
    );
    assert_eq!(check(&|it| it.regions.fill(Label::new(0))), Some("a region or an edge is missing"));
}
