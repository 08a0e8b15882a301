//! Seeded random programs, and the large shapes at a small size.

use proptest::prelude::*;
use xir_gen::property::{config, for_all};
use xir_gen::{Features, Large, Program};

use crate::harness::{Subject, options};

/// Runs `cases` subjects through each pass, split and with resident values. Gives the
/// number of suspensions that they took. A failure is shrunk.
pub(crate) fn agree<S: Strategy>(
    cases: u32,
    strategy: S,
    subject: impl Fn(S::Value) -> Option<Subject>,
) -> usize {
    let mut suspensions = 0;
    for_all(cases, (strategy, 0..12u64), |(value, seed)| {
        let Some(mut subject) = subject(value) else { return };
        match seed % 3 {
            0 => subject = subject.resident(),
            1 => subject.each_pass_agrees(),
            _ => {}
        }
        suspensions += subject.agrees(seed).suspensions.len();
    });
    suspensions
}

fn programs() -> impl Strategy<Value = (u64, Features)> {
    let features =
        |(extensions, traps, blocks)| Features { extensions, traps, blocks, ..Features::default() };
    let most = Features::default().blocks;
    (0..1u64 << 20, (prop::bool::weighted(0.7), prop::bool::weighted(0.25), 2..=most).prop_map(features))
}

#[test]
fn split_code_agrees_with_the_source() {
    let subject =
        |(seed, features)| Subject::new(xir_gen::random(seed, &features), "main", &Default::default()).ok();
    assert!(agree(90, programs(), subject) > 80);
}

/// In this program a value is computed again at one token and stored at another, where its operand is dead. Shared code
/// has a path from there to a use of the operand, which no run takes.
#[test]
fn an_operand_is_needed_only_where_its_result_is_computed_again() {
    let program = xir_gen::random(500_746, &Features::default());
    Subject::new(program, "main", &Default::default()).unwrap().agrees(0);
}

#[test]
fn it_agrees_when_the_analysis_widens() {
    let tiny = coro_analysis::Options::default().with_budget(1);
    assert!(
        agree(30, programs(), |(seed, features)| Subject::new(
            xir_gen::random(seed, &features),
            "main",
            &tiny
        )
        .ok())
            > 10
    );
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn boolean_programs_store_their_certified_tokens(seed in 0..1u64 << 20, blocks in 2..=18usize) {
        let program = Program { module: xir_gen::boolean_of_size(seed, blocks), args: Vec::new() };
        let subject = Subject::new(program, "main", &Default::default()).unwrap();
        for fused in [false, true] {
            subject.split(&options(0, fused));
        }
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
    let subject = |seed| Some(Subject::parse(&crate::tangle::tangle(seed), &[seed as i64 >> 1, 2]));
    assert!(agree(250, 0..1000u64, subject) > 100);
}

#[test]
fn frames_that_omit_what_they_can_agree_with_the_source() {
    let subject = |(seed, args): (u64, [i64; 3])| Some(Subject::parse(&crate::scratch::scratch(seed), &args));
    assert!(agree(100, (0..1u64 << 20, [0..2i64, 0..3i64, -128..1i64]), subject) > 100);
}
