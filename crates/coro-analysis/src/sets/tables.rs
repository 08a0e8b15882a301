//! Truth tables. Most coroutines have few predicates live at once, and these need no nodes.

use std::array::from_fn;

use super::{Fuel, Result, Sets};

/// Bit `k` says whether the valuation whose variables are the bits of `k` is in the set.
type Table<const WORDS: usize> = [u64; WORDS];

/// Within a word, the valuations in which each of the first six variables is true.
const IN_WORD: [u64; 6] = [
    0xaaaa_aaaa_aaaa_aaaa,
    0xcccc_cccc_cccc_cccc,
    0xf0f0_f0f0_f0f0_f0f0,
    0xff00_ff00_ff00_ff00,
    0xffff_0000_ffff_0000,
    0xffff_ffff_0000_0000,
];

pub(crate) struct Tables<const WORDS: usize>(Fuel);

impl<const WORDS: usize> Tables<WORDS> {
    pub(crate) const VARIABLES: u32 = (WORDS * 64).ilog2();

    pub(crate) fn new(steps: usize) -> Self {
        Self(Fuel(steps.into()))
    }
}

fn exists<const WORDS: usize>(table: Table<WORDS>, variable: usize) -> Table<WORDS> {
    match IN_WORD.get(variable) {
        Some(&ones) => {
            table.map(|word| word | (word & ones) >> (1 << variable) | (word & !ones) << (1 << variable))
        }
        None => from_fn(|at| table[at] | table[at ^ (1 << (variable - IN_WORD.len()))]),
    }
}

impl<const WORDS: usize> Sets for Tables<WORDS> {
    type Set = Table<WORDS>;
    type Vars = u8;

    fn constant(&self, full: bool) -> Self::Set {
        [if full { u64::MAX } else { 0 }; WORDS]
    }

    fn is_empty(&self, set: &Self::Set) -> bool {
        *set == [0; WORDS]
    }

    fn choose(&self, variable: u32, then: &Self::Set, otherwise: &Self::Set) -> Result<Self::Set> {
        Ok(from_fn(|at| {
            let across = || (at as u64 >> (variable as usize - IN_WORD.len()) & 1).wrapping_neg();
            let ones = IN_WORD.get(variable as usize).copied().unwrap_or_else(across);
            then[at] & ones | otherwise[at] & !ones
        }))
    }

    fn given(&self, set: &Self::Set, variable: u32, value: bool) -> Result<Self::Set> {
        let none = self.constant(false);
        let (then, otherwise) = if value { (set, &none) } else { (&none, set) };
        Ok(exists(self.choose(variable, then, otherwise)?, variable as usize))
    }

    fn and(&self, a: &Self::Set, b: &Self::Set) -> Result<Self::Set> {
        Ok(from_fn(|at| a[at] & b[at]))
    }

    fn or(&self, a: &Self::Set, b: &Self::Set) -> Result<Self::Set> {
        Ok(from_fn(|at| a[at] | b[at]))
    }

    fn vars(&self, variables: impl Iterator<Item = u32>) -> Result<u8> {
        Ok(variables.fold(0, |mask, variable| mask | 1 << variable))
    }

    fn and_exists(&self, a: &Self::Set, b: &Self::Set, vars: &u8) -> Result<Self::Set> {
        let (mut table, mut vars) = (self.and(a, b)?, *vars);
        while vars != 0 {
            table = exists(table, vars.trailing_zeros() as usize);
            vars &= vars - 1;
        }
        Ok(table)
    }

    fn spend(&self, steps: usize) -> Result<()> {
        self.0.spend(steps)
    }
}
