//! How the property tests run.

use std::cell::RefCell;

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed};

/// So many `cases`, the same on every run. Under `proptest!`, `PROPTEST_CASES` and `PROPTEST_RNG_SEED` ask for others.
pub fn config(cases: u32) -> Config {
    let rng_seed = RngSeed::Fixed(1);
    Config { cases, rng_seed, failure_persistence: None, max_shrink_iters: 200, ..Config::default() }
}

/// Runs `test` on so many values of `strategy`, and shrinks the first on which it panics. Unlike a test that is written
/// in `proptest!`, it may count what the cases did.
pub fn for_all<S: Strategy>(cases: u32, strategy: S, test: impl FnMut(S::Value)) {
    let test = RefCell::new(test);
    proptest::proptest!(config(cases), |(value in strategy)| test.borrow_mut()(value));
}
