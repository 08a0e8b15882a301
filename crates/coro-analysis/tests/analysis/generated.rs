//! Soundness on random programs, and exactness and sharing on large ones.

use std::collections::HashSet;

use coro_analysis::{Certificate, Exit, Options, Owner, analyze};
use proptest::prelude::*;
use xir_core::{Const, Func, FuncKind, Function, Op, Scalar};
use xir_gen::{Features, Growth, Large, Program, Recorder};
use xir_interp::{Event, Interpreter};

use xir_gen::property::config;

/// `program`, calling `@visit(function, block)` at the start of each block of a `coro`.
fn traced(program: &Program) -> Program {
    let mut module = program.module.clone().into_module();
    let visit = module.funcs.push(Function::new("visit", FuncKind::Extern, &[Scalar::I32.into(); 2], &[]));
    for (id, func) in module.funcs.iter_mut().filter(|(_, func)| func.kind == FuncKind::Coro) {
        for (block, data) in func.blocks.iter_mut() {
            let args = [id.as_u32(), block.as_u32()].map(|number| func.values.literal(number as i32));
            data.insts.insert(0, Op::call(visit, args.into(), []).into());
        }
    }
    Program { module: module.verify().unwrap(), args: program.args.clone() }
}

/// Runs `program`, and holds every block and transition against `certificates`.
fn check_run(program: &Program, certificates: &[Certificate]) {
    let mut buffers = program.buffers();
    let mut interpreter = Interpreter::new(&program.module, Recorder::default());
    let mut instance = interpreter.start(program.root(), &program.bind(&mut buffers)).unwrap();
    let (mut owner, mut checked) = (Owner::Entry, 0);
    loop {
        let event = interpreter.step(&mut instance);
        let log = interpreter.host().log();
        for certificate in certificates {
            let place = |func: Func, block: xir_core::Block| {
                [func.as_u32(), block.as_u32()].map(|n| Const::from(n as i32))
            };
            let segments = certificate.scope(owner).into_iter().map(|node| certificate.graph().segment(node));
            let scope: HashSet<_> = segments.map(|segment| place(segment.func, segment.block)).collect();
            let mut visits = log[checked..].iter().filter(|(name, _)| name == "visit");
            assert!(visits.all(|(_, at)| scope.contains(&at[..])));
            let mut ways = certificate.transitions_from(owner).iter();
            let certified = match event {
                Ok(Event::Suspended { token, .. }) => ways.any(|way| way.to == token && way.suspends),
                Ok(Event::Transferred { token, .. }) => ways.any(|way| way.to == token && way.transfers),
                Ok(_) => certificate.finishes(owner),
                Err(ref fault) => fault.trap().is_some(),
            };
            assert!(certified, "{event:?}");
        }
        let Ok(Event::Suspended { token, .. } | Event::Transferred { token, .. }) = event else { return };
        (owner, checked) = (Owner::Token(token), log.len());
    }
}

/// A failure shrinks to a program of fewer blocks.
fn programs() -> impl Strategy<Value = (u64, Features)> {
    (
        0..1u64 << 20,
        (2..=Features::default().blocks).prop_map(|blocks| Features { blocks, ..Features::default() }),
    )
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn every_block_and_transition_of_a_run_is_certified_under_any_budget(
        (seed, features) in programs(),
        budget in 0..250u32,
    ) {
        let program = traced(&xir_gen::random(seed, &features));
        let options = [Options::default(), Options::default().with_budget(budget)];
        let certificates = options.map(|options| analyze(&program.module, program.root(), &options).unwrap());
        prop_assert!(!certificates[0].widened());
        check_run(&program, &certificates);
    }

    #[test]
    fn a_scope_has_each_segment_once_and_no_dead_ends((seed, features) in programs()) {
        let program = xir_gen::random(seed, &features);
        let certificate = analyze(&program.module, program.root(), &Options::default()).unwrap();
        let graph = certificate.graph();
        for scope in certificate.owners().map(|owner| certificate.scope(owner)) {
            let points: HashSet<_> =
                scope.iter().map(|&node| (graph.segment(node), graph.is_called(node))).collect();
            prop_assert_eq!(points.len(), scope.len());
        }
        for node in graph.nodes() {
            let continues = matches!(graph.exit(node), Exit::Branch | Exit::Call | Exit::Unwind);
            prop_assert_eq!(graph.arms(node).is_empty(), !continues);
        }
    }
}

#[test]
fn large_shapes_are_not_widened_and_their_certificates_stay_linear() {
    const SIZE: usize = 30_000;
    for &shape in Large::ALL {
        let program = shape.generate(SIZE);
        let certificate = analyze(&program.module, program.root(), &Options::default()).unwrap();
        let blocks: usize = program.module.funcs.values().map(|func| func.blocks.len()).sum();
        assert!(!certificate.widened(), "{shape}");
        assert!(certificate.graph().nodes().count() < SIZE, "{shape}");
        assert!(certificate.transitions().len() < blocks, "{shape}");
        match shape {
            Large::Renderer => {
                assert_eq!((certificate.owners().len(), certificate.transitions().len()), (6, 10))
            }
            Large::Flags => assert_eq!(certificate.transitions().len(), 2),
            Large::Tail => assert!(certificate.census().states > 100 * SIZE as u64),
            _ => {}
        }
    }
}

#[test]
fn certificates_stay_linear_where_relations_do_not() {
    const PARTS: usize = 300;
    for (shape, in_callee) in Growth::ALL.iter().flat_map(|&shape| [(shape, false), (shape, true)]) {
        let (name, program) = (shape.name, shape.generate(PARTS, in_callee));
        let certificate = analyze(&program.module, program.root(), &Options::default()).unwrap();
        assert!(certificate.graph().nodes().count() < 2 * program.module.inst_count(), "{name}");
        assert!(!certificate.widened() || name == "machine", "{name}");
        if name == "interpreter" {
            assert_eq!(certificate.transitions_within(PARTS * PARTS), None);
            assert_eq!(certificate.transitions_from(Owner::Entry).len(), PARTS);
            assert_eq!(certificate.transitions().len(), PARTS * (PARTS + 1));
        }
    }
}
