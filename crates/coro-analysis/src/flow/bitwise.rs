//! The relation of an operator on a flag word, built one bit at a time.

use xir_core::{CmpOp, Scalar};

use super::relation::Encoder;
use crate::model::{Bitwise, Pred, Rails, Src, is_signed};
use crate::sets::{Result, Sets};

impl<S: Sets> Encoder<'_, S> {
    /// `dst` is a word whose `varying` bits are its variables.
    pub(super) fn bitwise(&self, dst: Pred, varying: u64, op: Bitwise, [a, b]: [Src; 2]) -> Result<S::Set> {
        let sets = self.sets;
        let positions = (0..u64::BITS).filter(|at| varying >> at & 1 == 1);
        let mut relation = sets.constant(true);
        for (at, &variable) in positions.zip(self.variables.of(dst).iter().rev()) {
            let a = op.source(at).map_or(Ok(self.known(false)), |from| self.bit(a, from))?;
            let b = self.bit(b, at)?;
            let mut result = [sets.constant(false), sets.constant(false)];
            for (x, y) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
                let rail = &mut result[usize::from(op.table[x][y] && op.has(at))];
                *rail = sets.or(rail, &sets.and(&a[x], &b[y])?)?;
            }
            relation = sets.and(&sets.choose(variable, &result[1], &result[0])?, &relation)?;
        }
        Ok(relation)
    }

    pub(super) fn compare_bits(&self, dst: Pred, op: CmpOp, ty: Scalar, [a, b]: [Src; 2]) -> Result<S::Set> {
        let sets = self.sets;
        let answer = |a, b| self.copy(dst, Src::Literal(op.eval(ty, a, b).into()));
        let (less, greater) = (answer(0, 1)?, answer(1, 0)?);
        // The highest bit that differs decides.
        (0..ty.bits()).try_fold(answer(0, 0)?, |lower, at| {
            let (a, b) = (self.bit(a, at)?, self.bit(b, at)?);
            let is_sign = at + 1 == ty.bits() && is_signed(op, ty);
            let (rises, falls) = if is_sign { (&greater, &less) } else { (&less, &greater) };
            let rows = [(0, 0, &lower), (1, 1, &lower), (0, 1, rises), (1, 0, falls)];
            rows.into_iter().try_fold(sets.constant(false), |all, (x, y, then)| {
                sets.or(&all, &sets.and(&sets.and(&a[x], &b[y])?, then)?)
            })
        })
    }

    fn known(&self, bit: bool) -> Rails<S::Set> {
        [self.sets.constant(!bit), self.sets.constant(bit)]
    }

    /// The valuations in which bit `at` of `src` can be 0, and those in which it can be 1.
    fn bit(&self, src: Src, at: u32) -> Result<Rails<S::Set>> {
        let (sets, all, none) = (self.sets, self.sets.constant(true), self.sets.constant(false));
        let pred = match src {
            Src::Unknown => return Ok([all.clone(), all]),
            Src::Literal(value) => return Ok(self.known(value >> at & 1 == 1)),
            Src::Pred(pred) => pred,
        };
        if let Some((varying, ones)) = self.domains[pred].as_word() {
            if varying >> at & 1 == 0 {
                return Ok(self.known(ones >> at & 1 == 1));
            }
            let higher = (varying >> at).count_ones() as usize - 1;
            return Ok(match self.variables.of(pred).get(higher) {
                Some(&variable) => [sets.choose(variable, &none, &all)?, sets.choose(variable, &all, &none)?],
                None => [all.clone(), all],
            });
        }
        let (mut rails, mut first) = ([none.clone(), none], 0);
        for run in self.domains.values(&src).0.chunk_by(|a, b| (a ^ b) >> at & 1 == 0) {
            let (rail, next) = (&mut rails[(run[0] >> at & 1) as usize], first + run.len() as u32);
            *rail = sets.or(rail, &self.within(src, first..=next - 1)?)?;
            first = next;
            sets.spend(1)?;
        }
        Ok(rails)
    }
}
