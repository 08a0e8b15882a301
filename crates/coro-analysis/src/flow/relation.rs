//! A definition as a relation between the codes of its operands and of its result.
//!
//! Bit patterns past a domain's last code mean that code, so every pattern is valid and an unconstrained
//! predicate is an unknown one. A predicate with no variables meets every condition.

use std::ops::RangeInclusive;

use crate::model::{Bitwise, Bounds, Def, Domains, Operator, Pred, Rule, Src};
use crate::sets::{Result, Sets};
use crate::variables::Variables;

pub(super) struct Encoder<'a, S> {
    pub(super) sets: &'a S,
    pub(super) domains: &'a Domains,
    pub(super) variables: &'a Variables,
}

impl<S: Sets> Encoder<'_, S> {
    pub(super) fn relation(&self, def: &Def) -> Result<S::Set> {
        match def.rule {
            _ if self.variables.of(def.dst).is_empty() => Ok(self.sets.constant(true)),
            Rule::Release => Ok(self.sets.constant(true)),
            Rule::Copy(src) => self.copy(def.dst, src),
            Rule::Select([cond, a, b]) => {
                let arm = |value, src| self.sets.and(&self.is(cond, value)?, &self.copy(def.dst, src)?);
                self.sets.or(&arm(1, a)?, &arm(0, b)?)
            }
            Rule::Apply(Operator::Compare(op, ty), operands) if self.domains.are_words(&operands) => {
                self.compare_bits(def.dst, op, ty, operands)
            }
            Rule::Apply(operator, operands) => {
                match self.domains[def.dst].as_word().zip(Bitwise::of(operator, &operands)) {
                    Some(((varying, _), op)) => self.bitwise(def.dst, varying, op, operands),
                    None => self.apply(def.dst, operator, operands),
                }
            }
        }
    }

    pub(super) fn copy(&self, dst: Pred, src: Src) -> Result<S::Set> {
        let (sets, none) = (self.sets, self.sets.constant(false));
        match src {
            Src::Unknown => Ok(sets.constant(true)),
            Src::Literal(value) => self.is(Src::Pred(dst), value),
            Src::Pred(src) => {
                let mut bits = self.variables.of(dst).iter().zip(self.variables.of(src)).rev();
                bits.try_fold(sets.constant(true), |rest, (&to, &from)| {
                    sets.choose(from, &sets.choose(to, &rest, &none)?, &sets.choose(to, &none, &rest)?)
                })
            }
        }
    }

    /// The valuations in which `src` can be `value`.
    fn is(&self, src: Src, value: u64) -> Result<S::Set> {
        match src {
            Src::Unknown => Ok(self.sets.constant(true)),
            Src::Literal(literal) => Ok(self.sets.constant(literal == value)),
            Src::Pred(pred) => match self.domains[pred].code(value) {
                Some(code) => self.within(src, code..=code),
                None => Ok(self.sets.constant(self.domains[pred].is_open())),
            },
        }
    }

    /// The valuations in which `src` has one of `codes`.
    pub(super) fn within(&self, src: Src, codes: RangeInclusive<u32>) -> Result<S::Set> {
        let (sets, all, none) = (self.sets, self.sets.constant(true), self.sets.constant(false));
        let Some(pred) = src.pred() else { return Ok(all) };
        let low = *codes.start();
        let high = if codes.end() + 1 == self.domains[pred].codes() { u32::MAX } else { *codes.end() };
        // Where the bits are those of `bound`, or the first that differs leads to `if_less` or `if_greater`.
        let against = |bound: u32, if_less: &S::Set, if_greater: &S::Set| {
            let mut bits = self.variables.of(pred).iter().rev().enumerate();
            bits.try_fold(all.clone(), |rest, (bit, &variable)| match bound >> bit & 1 {
                0 => sets.choose(variable, if_greater, &rest),
                _ => sets.choose(variable, &rest, if_less),
            })
        };
        if low == high {
            against(low, &none, &none)
        } else {
            sets.and(&against(low, &none, &all)?, &against(high, &all, &none)?)
        }
    }

    fn apply(&self, dst: Pred, operator: Operator, operands: [Src; 2]) -> Result<S::Set> {
        let sets = self.sets;
        // Each operand's values by code. `None` is any value.
        let values = |at: usize| {
            let codes = operands[at].pred().map_or(1, |pred| self.domains[pred].codes());
            (0..codes).map(move |code| match operands[at] {
                Src::Unknown => None,
                Src::Literal(value) => Some((value, value)),
                Src::Pred(pred) => self.domains[pred].bounds(code),
            })
        };
        // The operand with more codes varies fastest, so that a comparison is a few long runs.
        let inner = usize::from(values(1).size_hint().0 > values(0).size_hint().0);
        let mut relation = sets.constant(false);
        for (fixed, code) in values(1 - inner).zip(0..) {
            let result = |value: Option<Bounds>| {
                let [a, b] = if inner == 0 { [value?, fixed?] } else { [fixed?, value?] };
                operator.eval_within(a, b)
            };
            let mut rows = sets.constant(false);
            let mut results = values(inner).map(result).zip(0..).peekable();
            while let Some((result, first)) = results.next() {
                let last = std::iter::from_fn(|| results.next_if(|next| next.0 == result)).last();
                let codes = self.within(operands[inner], first..=last.map_or(first, |last| last.1))?;
                rows = sets.or(
                    &rows,
                    &sets.and(&codes, &self.copy(dst, result.map_or(Src::Unknown, Src::Literal))?)?,
                )?;
                sets.spend(1)?;
            }
            relation =
                sets.or(&relation, &sets.and(&self.within(operands[1 - inner], code..=code)?, &rows)?)?;
        }
        Ok(relation)
    }
}
