//! Unknown integers that are tested more than once, so that a later test can follow from an earlier one.
//!
//! The values of such a class are cut into ranges wherever one of its tests changes its answer, and a code is
//! a range. An unknown value has every code, so the first test still takes every arm.

use xir_core::cfg::Lists;
use xir_core::entity::EntityRef;
use xir_core::{CmpOp, Module, Scalar, Term};

use super::domain::Domain;
use super::{Domains, Model, Operator, Pred, Rule, Seg, Src, span};

/// The most ranges of one class.
const RANGES: usize = 64;

/// The least and the greatest of some values, as unsigned bits.
pub(crate) type Bounds = (u64, u64);

impl Operator {
    /// Its result, if that is the same for all operands within `a` and `b`.
    pub(crate) fn eval_within(self, a: Bounds, b: Bounds) -> Option<u64> {
        if a.0 == a.1 && b.0 == b.1 {
            return self.eval(a.0, b.0);
        }
        let Self::Compare(op, ty) = self else { return None };
        let in_order = |(low, high): Bounds| !is_signed(op, ty) || ty.signed(low) <= ty.signed(high);
        let decided = match op {
            CmpOp::Eq | CmpOp::Ne => a.1 < b.0 || b.1 < a.0,
            _ => in_order(a) && in_order(b) && op.eval(ty, a.0, b.1) == op.eval(ty, a.1, b.0),
        };
        decided.then(|| op.eval(ty, a.0, b.0).into())
    }
}

/// Whether `op` orders by sign.
pub(crate) fn is_signed(op: CmpOp, ty: Scalar) -> bool {
    op.eval(ty, ty.mask(), 0) != op.eval(ty, 1, 0)
}

/// The tests of each class with its type, and where they cut it.
struct Tests {
    places: Vec<(usize, (Seg, Scalar))>,
    cuts: Vec<(usize, u64)>,
}

/// Gives ranges to the classes that gain by them.
pub(super) fn refine(domains: &mut Domains, model: &Model, module: &Module) {
    let Tests { places, cuts } = tests(domains, model, module);
    if places.is_empty() {
        return;
    }
    let places = Lists::from_pairs(domains.len(), places.into_iter());
    let cuts = Lists::from_pairs(domains.len(), cuts.into_iter());
    for class in repeated(domains, model, &places) {
        let constants = domains.of_class(class).constants.iter().flat_map(|&at| [at, at.wrapping_add(1)]);
        let mut starts: Vec<u64> = cuts[class].iter().copied().chain(constants).chain([0]).collect();
        let last = places[class][0].1.mask();
        starts.retain(|&start| start <= last);
        starts.sort_unstable();
        starts.dedup();
        if starts.len() <= RANGES {
            domains.replace(class, Domain::ranges(starts, last));
        }
    }
}

fn tests(domains: &Domains, model: &Model, module: &Module) -> Tests {
    let mut tests = Tests { places: Vec::new(), cuts: Vec::new() };
    // A state number, which has overflowed, keeps its list.
    let candidate = |&pred: &Pred| domains[pred].unknown && !domains[pred].overflowed;
    for (seg, data) in &model.segs {
        for def in &model.defs[span(&data.defs)] {
            let Rule::Apply(Operator::Compare(op, ty), operands) = def.rule else { continue };
            let (pred, literal) = match operands {
                [Src::Pred(pred), Src::Literal(literal)] | [Src::Literal(literal), Src::Pred(pred)] => {
                    (pred, literal)
                }
                _ => continue,
            };
            if candidate(&pred) {
                let answer = |value| match operands[0] {
                    Src::Pred(_) => op.eval(ty, value & ty.mask(), literal),
                    _ => op.eval(ty, literal, value & ty.mask()),
                };
                let near = [literal, literal.wrapping_add(1) & ty.mask()];
                let changes = near.into_iter().filter(|&at| answer(at) != answer(at.wrapping_sub(1)));
                let sign = is_signed(op, ty).then_some(ty.mask() / 2 + 1);
                let class = domains.class_of(pred);
                tests.places.push((class, (seg, ty)));
                tests.cuts.extend(changes.chain(sign).map(|at| (class, at)));
            }
        }
        let func = &module.funcs[data.segment.func];
        if let Some(pred) = model.selector(seg).filter(candidate)
            && let Term::Switch(switch) = &func.blocks[data.segment.block].term
            && let Some(ty) = func.values.scalar(switch.value)
        {
            let class = domains.class_of(pred);
            tests.places.push((class, (seg, ty)));
            tests
                .cuts
                .extend(switch.cases().iter().flat_map(|&at| [(class, at), (class, at.wrapping_add(1))]));
        }
    }
    tests
}

/// The classes that have several tests, or one in a loop that gives them no new unknown value.
fn repeated(domains: &Domains, model: &Model, places: &Lists<(Seg, Scalar)>) -> Vec<usize> {
    let cycles = model.cycles(|_| true);
    let cycle_of = |places: &[(Seg, Scalar)]| places.first().and_then(|(seg, _)| cycles[seg.index()]);
    let mut invariant_in: Vec<_> = places.iter().map(cycle_of).collect();
    for (seg, data) in model.segs.iter().filter(|(seg, _)| cycles[seg.index()].is_some()) {
        let runs = model.links(seg).iter().map(|link| &link.defs).chain([&data.defs]);
        for def in runs.flat_map(|defs| &model.defs[span(defs)]) {
            if matches!(def.rule, Rule::Apply(..)) || def.rule.copied().contains(&Src::Unknown) {
                invariant_in[domains.class_of(def.dst)]
                    .take_if(|&mut cycle| Some(cycle) == cycles[seg.index()]);
            }
        }
    }
    (0..places.len()).filter(|&class| places[class].len() > 1 || invariant_in[class].is_some()).collect()
}
