//! Seeded random programs, and the large shapes at a small size.

use xir_gen::{Features, Large, Program};

use crate::harness::{Subject, options};

/// Set `SEEDS` for a longer search.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("SEEDS").map_or(usual, |count| count.parse().unwrap())
}

fn random(seed: u64, analysis: &coro_analysis::Options) -> Option<Subject> {
    println!("seed {seed}");
    let features = Features {
        extensions: !seed.is_multiple_of(3),
        traps: seed.is_multiple_of(4),
        ..Features::default()
    };
    Subject::new(xir_gen::random(seed, &features), "main", analysis).ok()
}

#[test]
fn split_code_agrees_with_the_source() {
    let traces = seeds(80).filter_map(|seed| Some(random(seed, &Default::default())?.agrees(seed)));
    assert!(traces.map(|trace| trace.suspensions.len()).sum::<usize>() > 80);
}

#[test]
fn it_agrees_when_the_analysis_widens() {
    let tiny = coro_analysis::Options::default().with_budget(1);
    assert!(seeds(30).filter_map(|seed| Some(random(1000 + seed, &tiny)?.agrees(seed))).count() > 10);
}

#[test]
fn boolean_programs_store_their_certified_tokens() {
    for seed in seeds(200) {
        println!("seed {seed}");
        let subject = Subject::new(
            Program { module: xir_gen::boolean(seed), args: Vec::new() },
            "main",
            &Default::default(),
        )
        .unwrap();
        [false, true].into_iter().for_each(|fused| _ = subject.split(&options(0, fused)));
    }
}

#[test]
fn large_shapes_agree_and_stay_in_proportion() {
    for &shape in Large::ALL {
        println!("{shape}");
        let subject = Subject::new(shape.generate(2000), "main", &Default::default()).unwrap();
        subject.agrees(0);
        if shape == Large::Live {
            let values = &frame_layout::explain(&subject.layout).tokens[0].values;
            assert!(values.iter().filter(|kept| kept.reason.contains("= add")).count() >= values.len() - 1);
        }
        let (before, after) =
            (subject.program.module.inst_count(), subject.split(&options(0, false)).module().inst_count());
        println!("{before} -> {after}");
        assert!(after * 2 <= before * if shape == Large::Tail { 3 } else { 8 });
    }
}

#[test]
fn tangled_calls_agree_with_the_source() {
    let agrees = |seed| {
        println!("seed {seed}");
        Subject::parse(&crate::tangle::tangle(seed), &[seed as i64 >> 1, 2]).agrees(seed).suspensions.len()
    };
    assert!(seeds(250).map(agrees).sum::<usize>() > 100);
}

#[test]
fn frames_that_omit_what_they_can_agree_with_the_source() {
    let agrees = |seed| {
        println!("seed {seed}");
        let args = [seed as i64 & 1, seed as i64 & 2, -(seed as i64)];
        Subject::parse(&crate::scratch::scratch(seed), &args).agrees(seed).suspensions.len()
    };
    assert!(seeds(150).map(agrees).sum::<usize>() > 150);
}
