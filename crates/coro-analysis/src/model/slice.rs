//! Keeps only the definitions that can decide a branch. The rest cannot change the relation.

use xir_core::cfg::Lists;
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Module, Term};

use super::{Choice, Domains, End, Model, Operator, Pred, Rule, Seg, Src, span};

/// The arm that each code of a selector takes.
pub(crate) struct Test {
    /// Sorted by code. An arm of `None` is any arm.
    pub(crate) cases: Vec<(u32, Option<u32>)>,
    /// The arm of the other codes.
    pub(crate) default: u32,
}

impl Test {
    /// The test by which `selector` decides the branch of `seg`.
    pub(crate) fn new(model: &Model, domains: &Domains, module: &Module, seg: Seg, selector: Pred) -> Self {
        let (segment, domain) = (model.segs[seg].segment, &domains[selector]);
        let (values, first_arm, default) = match &module.funcs[segment.func].blocks[segment.block].term {
            Term::Switch(switch) => (switch.cases(), 1, 0),
            _ => (&[1][..], 0, 1),
        };
        let case = |(&value, arm)| Some((domain.code(value)?, Some(arm)));
        let mut cases: Vec<_> = values.iter().zip(first_arm..).filter_map(case).collect();
        cases.sort_unstable();
        cases.extend(domain.is_open().then(|| (domain.codes() - 1, None)));
        Self { cases, default }
    }
}

pub(super) fn slice(model: &mut Model, module: &Module) {
    simplify(model);
    let free = free_predicates(model, &needed(model));
    for seg in model.segs.keys() {
        let Some(selector) = model.selector(seg) else { continue };
        let domain = &model.domains[selector];
        let choice = if domain.width() == 0 {
            let test = Test::new(model, &model.domains, module, seg, selector);
            test.cases.first().map_or(Some(test.default), |case| case.1).map_or(Choice::Any, Choice::Only)
        } else if free[selector] && (model.preds[selector].is_bool || domain.unknown || domain.is_open()) {
            Choice::Any
        } else {
            continue;
        };
        model.segs[seg].end = End::Branch(choice);
    }
    retain(model, &needed(model));
}

/// Turns the operators that say nothing into [`Rule::FORGET`].
fn simplify(model: &mut Model) {
    for def in &mut model.defs {
        if let Rule::Apply(operator, operands) = &def.rule {
            let domains = &model.domains;
            let by_bits = domains[def.dst].as_word().is_some()
                || (matches!(operator, Operator::Compare(..)) && domains.are_words(operands));
            let empty = operands.iter().any(|src| domains.values(src).0.is_empty());
            if !by_bits && (empty || domains.is_opaque(*operator, operands)) {
                def.rule = Rule::FORGET;
            }
        }
    }
}

/// The predicates of more than one code on which a selector depends.
fn needed(model: &Model) -> SecondaryMap<Pred, bool> {
    feeding(model, model.segs.keys().filter_map(|seg| model.selector(seg)))
}

/// The predicates of more than one code on which one of `selectors` depends.
pub(super) fn feeding(model: &Model, selectors: impl Iterator<Item = Pred>) -> SecondaryMap<Pred, bool> {
    let varies = |&pred: &Pred| model.domains[pred].width() > 0;
    let mut stack: Vec<Pred> = selectors.filter(varies).collect();
    let mut needed = SecondaryMap::<Pred, bool>::new();
    if !stack.is_empty() {
        let defs = Lists::from_pairs(model.preds.len(), model.defs.iter().map(|def| (def.dst.index(), def)));
        while let Some(pred) = stack.pop() {
            if !std::mem::replace(&mut needed[pred], true) {
                stack.extend(defs[pred.index()].iter().flat_map(|def| def.rule.uses()).filter(varies));
            }
        }
    }
    needed
}

/// The predicates that can have any code whatever the others have, and are read once, in the segment that
/// defines them. Most conditions are such, and a branch on one needs no tracking.
fn free_predicates(model: &Model, needed: &SecondaryMap<Pred, bool>) -> SecondaryMap<Pred, bool> {
    let mut mentions = SecondaryMap::<Pred, u8>::new();
    let defs = model.defs.iter().filter(|def| needed[def.dst]);
    let selectors = model.segs.keys().filter_map(|seg| model.selector(seg));
    for pred in defs.flat_map(|def| def.rule.uses().chain([def.dst])).chain(selectors) {
        mentions[pred] = mentions[pred].saturating_add(1);
    }
    let (mut free_in, mut free) = (SecondaryMap::<Pred, Option<Seg>>::new(), SecondaryMap::new());
    for (seg, data) in &model.segs {
        for def in model.defs[span(&data.defs)].iter().filter(|def| mentions[def.dst] == 2) {
            let is_free = match &def.rule {
                Rule::Copy(Src::Unknown) => true,
                Rule::Apply(operator, operands) if model.domains[def.dst].as_word().is_none() => {
                    let covers = || {
                        let [(left, a_open), (right, b_open)] =
                            operands.each_ref().map(|src| model.domains.values(src));
                        let results =
                            || left.iter().flat_map(|&a| right.iter().map(move |&b| operator.eval(a, b)));
                        let dst = Src::Pred(def.dst);
                        let (wanted, open) = model.domains.values(&dst);
                        a_open
                            || b_open
                            || (!open && wanted.iter().all(|&value| results().any(|r| r == Some(value))))
                    };
                    def.rule.uses().all(|pred| free_in[pred] == Some(seg)) && covers()
                }
                _ => false,
            };
            free_in[def.dst] = is_free.then_some(seg);
        }
        if let Some(selector) = model.selector(seg) {
            free[selector] = free_in[selector] == Some(seg);
        }
    }
    free
}

/// Keeps the definitions of the `needed` predicates.
pub(super) fn retain(model: &mut Model, needed: &SecondaryMap<Pred, bool>) {
    let old = std::mem::take(&mut model.defs);
    let mut keep = |range: &mut std::ops::Range<u32>| {
        let start = model.defs.len() as u32;
        let kept = old[span(range)].iter().filter(|def| needed[def.dst]);
        model.defs.extend(kept.filter(|def| def.rule != Rule::Release || model.preds[def.dst].passed));
        *range = start..model.defs.len() as u32;
    };
    for seg in model.segs.values_mut() {
        keep(&mut seg.defs);
        model.links[span(&seg.links)].iter_mut().for_each(|link| keep(&mut link.defs));
    }
    for passed in model.coros.values_mut().flat_map(|coro| coro.inputs.iter_mut().chain(&mut coro.outputs)) {
        *passed = passed.filter(|&pred| needed[pred]);
    }
}
