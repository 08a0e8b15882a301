//! What a segment, a link and a call do to a set of valuations.
//!
//! A dead predicate is unconstrained, and a predicate is dead just before it is defined. So a definition only
//! has to intersect the set with its relation, and then project out what dies there.

use std::ops::Range;

use xir_core::entity::{PrimaryMap, SecondaryMap};

use super::Attempt;
use super::relation::Encoder;
use crate::model::{Choice, Coro, End, Model, Pred, Seg, Test, span};
use crate::sets::{Result, Sets};
use crate::variables::Variables;

pub(super) struct Transfer<'a, S: Sets> {
    pub(super) model: &'a Model,
    pub(super) sets: &'a S,
    variables: &'a Variables,
    all: S::Set,
    /// For each definition, its relation and what dies.
    defs: Vec<(S::Set, S::Vars)>,
    /// What dies on each link.
    links: Vec<S::Vars>,
    tests: Vec<(Pred, Test)>,
    /// For a segment whose selector is tracked, its place in `tests`.
    test_of: SecondaryMap<Seg, Option<u32>>,
    /// For each callee, the variables of its inputs, and whether it is passed any variable either way.
    callees: PrimaryMap<Coro, (S::Vars, bool)>,
    /// The variables that a callee does not see.
    locals: S::Vars,
}

impl<'a, S: Sets> Transfer<'a, S> {
    pub(super) fn new(attempt: Attempt<'a>, sets: &'a S) -> Result<Self> {
        let Attempt { model, module, liveness, variables, .. } = attempt;
        let encoder = Encoder { sets, domains: &model.domains, variables };
        let bits = |&pred: &Pred| variables.of(pred).iter().copied();
        let vars = |preds: &[Pred]| sets.vars(preds.iter().flat_map(bits));
        let defs = model.defs.iter().enumerate().map(|(at, def)| {
            let relation =
                if liveness.holds(def.dst, at) { encoder.relation(def)? } else { sets.constant(true) };
            let dead = liveness.at_def[at].iter().filter(|&&pred| liveness.holds(pred, at));
            Ok((relation, sets.vars(dead.flat_map(bits))?))
        });
        let defs = defs.collect::<Result<_>>()?;
        let links = liveness.at_link.iter().map(vars).collect::<Result<_>>()?;
        let (mut tests, mut test_of) = (Vec::new(), SecondaryMap::new());
        for seg in model.segs.keys() {
            if let Some(selector) = model.selector(seg).filter(|&pred| !variables.of(pred).is_empty()) {
                test_of[seg] = Some(tests.len() as u32);
                tests.push((selector, Test::new(model, &model.domains, module, seg, selector)));
            }
        }
        let callees = model.coros.values().map(|coro| {
            let passes = coro.inputs.iter().chain(&coro.outputs).flatten().flat_map(bits).next().is_some();
            Ok((sets.vars(coro.inputs.iter().flatten().flat_map(bits))?, passes))
        });
        let (callees, locals) =
            (callees.collect::<Result<_>>()?, sets.vars(variables.passed..variables.count)?);
        Ok(Self {
            model,
            sets,
            variables,
            all: sets.constant(true),
            defs,
            links,
            tests,
            test_of,
            callees,
            locals,
        })
    }

    /// Whether the valuations have a say in where `seg` leads.
    pub(super) fn decides(&self, seg: Seg) -> bool {
        match self.model.segs[seg].end {
            End::Call(callee) => self.callees[callee].1,
            End::Ret => self.callees[self.model.segs[seg].coro].1,
            _ => self.test_of[seg].is_some(),
        }
    }

    fn define(&self, defs: &Range<u32>, set: S::Set) -> Result<S::Set> {
        self.sets.spend(1 + defs.len())?;
        self.defs[span(defs)]
            .iter()
            .try_fold(set, |set, (relation, dead)| self.sets.and_exists(&set, relation, dead))
    }

    /// The valuations at the end of `seg`, given those at its start.
    pub(super) fn body(&self, seg: Seg, set: S::Set) -> Result<S::Set> {
        self.define(&self.model.segs[seg].defs, set)
    }

    /// Visits each arm of the branch or suspension of `seg` that `set` can take, with the valuations that arrive.
    /// An arm can be visited more than once.
    pub(super) fn follow(&self, seg: Seg, set: S::Set, mut visit: impl FnMut(u32, S::Set)) -> Result<()> {
        let data = &self.model.segs[seg];
        let mut take = |arm: Option<u32>, set: &S::Set| {
            arm.map_or(0..data.links.len() as u32, |arm| arm..arm + 1).try_for_each(|arm| {
                let link = (data.links.start + arm) as usize;
                let set = self.sets.and_exists(set, &self.all, &self.links[link])?;
                self.define(&self.model.links[link].defs, set).map(|set| visit(arm, set))
            })
        };
        match (self.test_of[seg], &data.end) {
            (Some(test), _) => {
                let (selector, test) = &self.tests[test as usize];
                let last = self.model.domains[*selector].codes() - 1;
                let bits = self.variables.of(*selector);
                Split { sets: self.sets, bits, last, default: test.default }.by(
                    0,
                    0,
                    &test.cases,
                    &set,
                    &mut take,
                )
            }
            (None, End::Branch(Choice::Only(arm))) => take(Some(*arm), &set),
            (None, _) => take(None, &set),
        }
    }

    /// What a callee starts with, given the valuations at a call.
    pub(super) fn enter(&self, at_call: &S::Set) -> Result<S::Set> {
        self.sets.and_exists(at_call, &self.all, &self.locals)
    }

    /// The valuations after a call. A callee cannot reach its caller's predicates, so they are as at the call,
    /// joined to the results by the inputs that both sets speak of.
    pub(super) fn leave(&self, callee: Coro, at_call: &S::Set, at_ret: &S::Set) -> Result<S::Set> {
        self.sets.spend(1)?;
        self.sets.and_exists(at_call, at_ret, &self.callees[callee].0)
    }
}

/// Divides a set among a test's arms one bit of the selector at a time, at a cost that follows the arms taken.
///
/// The bits that are decided are left out of the set until an arm is reached. Otherwise each further bit
/// would rebuild the diagram's nodes for all of them.
struct Split<'a, S> {
    sets: &'a S,
    /// The selector's variables, the most significant first.
    bits: &'a [u32],
    last: u32,
    default: u32,
}

impl<S: Sets> Split<'_, S> {
    /// Divides `set`, given that its codes have the first `decided` bits of `first`. `cases` are those among them.
    fn by(
        &self,
        decided: usize,
        first: u32,
        cases: &[(u32, Option<u32>)],
        set: &S::Set,
        take: &mut impl FnMut(Option<u32>, &S::Set) -> Result<()>,
    ) -> Result<()> {
        let sets = self.sets;
        match (&self.bits[decided..], cases) {
            _ if sets.is_empty(set) => Ok(()),
            (_, []) => take(Some(self.default), &self.restore(decided, first, set)?),
            ([top, rest @ ..], _) if first < self.last => {
                let middle = first + (1 << rest.len());
                let low = &cases[..cases.partition_point(|case| case.0 < middle)];
                let high = &cases[cases.partition_point(|case| case.0 < middle.min(self.last))..];
                sets.spend(1)?;
                self.by(decided + 1, first, low, &sets.given(set, *top, false)?, take)?;
                self.by(decided + 1, middle, high, &sets.given(set, *top, true)?, take)
            }
            (_, [(_, arm), ..]) => take(*arm, &self.restore(decided, first, set)?),
        }
    }

    /// The part of `set` in which the first `decided` bits are those of `code`.
    fn restore(&self, decided: usize, code: u32, set: &S::Set) -> Result<S::Set> {
        let none = self.sets.constant(false);
        let mut bits = self.bits[..decided].iter().rev().zip(self.bits.len() - decided..);
        bits.try_fold(set.clone(), |set, (&variable, bit)| match code >> bit & 1 {
            0 => self.sets.choose(variable, &none, &set),
            _ => self.sets.choose(variable, &set, &none),
        })
    }
}
