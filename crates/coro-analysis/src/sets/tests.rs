//! The three kinds of sets against each other.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const VARIABLES: u32 = 8;

/// An operation: which one, two earlier results, and a mask of variables.
type Step = (u8, usize, usize, u8);

/// Gives the members of each result, and the first result that is equal to it.
#[derive(Clone, Copy)]
struct Script<'a>(&'a [Step]);

impl Job for Script<'_> {
    type Output = Vec<(Vec<bool>, usize)>;

    fn run<S: Sets>(self, sets: &S) -> Result<Self::Output> {
        let mut made = vec![sets.constant(false), sets.constant(true)];
        for &(operation, a, b, mask) in self.0 {
            let (a, b, variable) =
                (&made[a % made.len()], &made[b % made.len()], u32::from(mask) % VARIABLES);
            made.push(match operation {
                0 => sets.and(a, b)?,
                1 => sets.or(a, b)?,
                2 => sets.given(a, variable, mask >= 128)?,
                3 => sets.and_exists(a, b, &sets.vars((0..VARIABLES).filter(|at| mask >> at & 1 == 1))?)?,
                _ => sets.choose(variable, a, b)?,
            });
        }
        let has = |set: &S::Set, bits: u32| {
            let rest =
                (0..VARIABLES).try_fold(set.clone(), |set, at| sets.given(&set, at, bits >> at & 1 == 1));
            Ok(!sets.is_empty(&rest?))
        };
        let describe = |set| {
            let members = (0..1 << VARIABLES).step_by(7).map(|bits| has(set, bits)).collect::<Result<_>>()?;
            Ok((members, made.iter().take_while(|&other| other != set).count()))
        };
        made.iter().map(describe).collect()
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn diagrams_agree_with_truth_tables(steps in prop::collection::vec((0..9u8, 0..99usize, 0..99usize, any::<u8>()), 0..60)) {
        let (job, allowance) = (Script(&steps), Allowance { nodes: 1 << 14, steps: usize::MAX, recycled: 0 });
        let expected = job.run(&Tables::<4>::new(usize::MAX));
        prop_assert_eq!(&job.run(&AppendOnly::new(allowance)), &expected);
        prop_assert_eq!(&collected::run(VARIABLES, allowance, job), &expected);
    }
}

/// Makes and drops each valuation of 16 variables in turn.
#[derive(Clone, Copy)]
struct Churn(u32);

impl Job for Churn {
    type Output = ();

    fn run<S: Sets>(self, sets: &S) -> Result<()> {
        let none = sets.constant(false);
        let valuation = |bits: u32| {
            (0..16).rev().try_fold(sets.constant(true), |rest, variable| match bits >> variable & 1 {
                0 => sets.choose(variable, &none, &rest),
                _ => sets.choose(variable, &rest, &none),
            })
        };
        (0..self.0).try_for_each(|bits| valuation(bits).map(drop))
    }
}

#[test]
fn garbage_is_collected_as_often_as_allowed_though_steps_remain() {
    let fits = |recycled, valuations| {
        with_diagrams(16, Allowance { nodes: 1000, steps: usize::MAX, recycled }, Churn(valuations)).is_ok()
    };
    assert!(fits(0, 50) && !fits(0, 1000));
    assert!(fits(50_000, 1000) && !fits(50_000, 1 << 16));
}
