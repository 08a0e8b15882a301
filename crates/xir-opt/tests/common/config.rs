//! How the property tests run.

use proptest::prelude::ProptestConfig;
use proptest::test_runner::RngSeed;

/// So many cases, or as many as `XIR_SEEDS` says, the same on every run.
pub(crate) fn config(cases: u32) -> ProptestConfig {
    let cases = std::env::var("XIR_SEEDS").map_or(cases, |count| count.parse().unwrap());
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}
