//! The generators keep their promises: valid, repeatable, varied, of the size asked for, and quick to end.

use std::collections::BTreeSet;

use xir_core::{BinOp, CastOp, CmpOp, UnOp};
use xir_gen::{Features, Growth, Large, Program, Recorder, random};
use xir_interp::{Event, Interpreter};

/// The events of a run. The last is [`Event::Returned`] unless it traps.
fn run(program: &Program) -> Vec<Event> {
    let mut buffers = program.buffers();
    let mut interpreter = Interpreter::new(&program.module, Recorder::default());
    let mut instance = interpreter.start(program.root(), &program.bind(&mut buffers)).unwrap();
    let mut events = Vec::new();
    while events.last() != Some(&Event::Returned) {
        match interpreter.step(&mut instance) {
            Ok(event) => events.push(event),
            Err(fault) if fault.trap().is_some() => break,
            Err(fault) => panic!("{fault}"),
        }
        assert!(events.len() < 10_000);
    }
    events
}

#[test]
fn random_programs_end_and_most_return() {
    let runs: Vec<_> = (0..150).map(|seed| run(&random(seed, &Features::default()))).collect();
    let returned = runs.iter().filter(|events| events.last() == Some(&Event::Returned)).count();
    assert!((100..150).contains(&returned), "{returned}");
    assert!(runs.iter().flatten().filter(|event| matches!(event, Event::Transferred { .. })).count() > 20);
    assert!(runs.iter().flatten().filter(|event| matches!(event, Event::Suspended { .. })).count() > 300);
}

#[test]
fn features_can_be_left_out() {
    let features = Features { suspends: false, externs: false, traps: false, ..Features::default() };
    for program in (0..100).map(|seed| random(seed, &features)) {
        assert_eq!(run(&program), [Event::Returned]);
        assert!(program.module.func("print_i64").is_none());
    }
}

#[test]
fn a_seed_gives_one_program_and_seeds_give_every_instruction() {
    let mut seen = BTreeSet::new();
    for seed in 0..40 {
        let module = random(seed, &Features::default()).module;
        assert_eq!(module.seal(), random(seed, &Features::default()).module.seal());
        let blocks = module.funcs.values().flat_map(|func| func.blocks.values());
        seen.extend(blocks.flat_map(|block| &block.insts).map(|inst| inst.op.name()));
    }
    let operators = UnOp::ALL.len() + BinOp::ALL.len() + CmpOp::ALL.len() + CastOp::ALL.len();
    let others = "select alloca gep refcast view load store assign splat len get set peek poke blit fill lookup init call";
    assert_eq!(seen.len(), operators + others.split(' ').count(), "{seen:?}");
}

#[test]
fn large_programs_have_about_their_size_and_return() {
    for &shape in Large::ALL {
        let program = shape.generate(10_000);
        let size = program.module.inst_count();
        assert!((9_000..11_000).contains(&size), "{shape} has {size}");
        assert_eq!(run(&program).last(), Some(&Event::Returned), "{shape}");
        assert_eq!(run(&shape.generate(0)).last(), Some(&Event::Returned), "{shape}");
    }
}

#[test]
fn the_renderer_meets_its_size_exactly() {
    for size in [10_000, 54_321, Large::Renderer.default_size()] {
        assert_eq!(Large::Renderer.generate(size).module.inst_count(), size);
    }
}

#[test]
fn shapes_for_measuring_growth_grow_evenly_and_suspend() {
    for (shape, in_callee) in Growth::ALL.iter().flat_map(|&shape| [(shape, false), (shape, true)]) {
        let [small, large] = [20, 200].map(|n| shape.generate(n, in_callee));
        assert!(
            (7..=10).contains(&(large.module.inst_count() / small.module.inst_count())),
            "{}",
            shape.name
        );
        assert!(matches!(run(&large)[0], Event::Suspended { .. }), "{}", shape.name);
    }
}
