//! Random programs do the same on every engine, storage and scheduler as the source does when interpreted.

use std::num::NonZero;
use std::ops::ControlFlow;

use coro_analysis::{Certificate, Owner};
use xir_gen::property::for_all;
use xir_gen::{Features, Program, Recorder, random};
use xir_interp::{Event, Interpreter};
use xirc::runtime::schedule::{self, Batch, Supervisor, Threads, Waves};
use xirc::runtime::{Engine, Frame, Pool, Session, State};
use xirc::xir::host::{Arg, Buffer, Fault, Host, Link};
use xirc::xir::{Const, Scalar, Trap, Type};
use xirc::{Options, Pipeline, Storage};

/// All that a host can see of one run.
#[derive(Debug, PartialEq)]
struct Trace {
    suspensions: Vec<(String, Vec<Const>)>,
    calls: Vec<(String, Vec<Const>)>,
    outcome: Result<Vec<Const>, Trap>,
    buffers: Vec<Vec<u8>>,
}

fn contents(buffers: &[Buffer]) -> Vec<Vec<u8>> {
    buffers.iter().map(|buffer| buffer.bytes().to_vec()).collect()
}

fn trap(fault: Fault) -> Trap {
    fault.trap().unwrap_or_else(|| panic!("{fault}"))
}

/// Interprets the source, and holds each transition that it takes against the `certificate`.
fn reference(program: &Program, certificate: &Certificate) -> Trace {
    let (mut buffers, mut host, mut suspensions) = (program.buffers(), Recorder::default(), Vec::new());
    let mut interpreter = Interpreter::new(&program.module, &mut host);
    let mut instance = interpreter.start(program.root(), &program.bind(&mut buffers)).unwrap();
    let outcome = loop {
        let (from, token, suspends) = match interpreter.step(&mut instance) {
            Ok(Event::Suspended { from, token, .. }) => (from, token, true),
            Ok(Event::Transferred { from, token, .. }) => (from, token, false),
            Ok(_) => break Ok(instance.results().to_vec()),
            Err(fault) => break Err(trap(fault)),
        };
        let mut edges = certificate.transitions_from(from.map_or(Owner::Entry, Owner::Token)).iter();
        let certified =
            edges.any(|edge| edge.to == token && if suspends { edge.suspends } else { edge.transfers });
        assert!(certified, "{from:?}->{token} is not certified in\n{}", program.module);
        if suspends {
            suspensions
                .push((program.module.tokens[token].clone(), instance.exports().map(|it| it.1).collect()));
        }
    };
    Trace { suspensions, calls: host.log().to_vec(), outcome, buffers: contents(&buffers) }
}

/// Steps one instance. At each suspension its frame moves to another slot, and every dead bit is poisoned.
fn stepped(program: &Program, engine: &impl Engine) -> (Trace, u64) {
    let (mut buffers, mut host, mut suspensions) = (program.buffers(), Recorder::default(), Vec::new());
    let shared: Vec<_> = buffers.iter_mut().map(Buffer::share).collect();
    let mut session = Session::new(engine, &shared, &mut host).unwrap();
    let (mut pool, mut slot, mut scalars) =
        (Pool::new(engine.interface(), 5).unwrap(), 0, Some(program.scalars()));
    let mut rng = fastrand::Rng::with_seed(1);
    (0..5).for_each(|slot| poison(&mut pool.frame(slot), &mut rng));
    let outcome = loop {
        let state = session.run(&mut pool.frame(slot), scalars.take().as_deref(), |_, frame, _| {
            suspensions
                .push((frame.token().unwrap().name().to_owned(), frame.exports().map(|it| it.1).collect()));
            poison(frame, &mut rng);
            Ok(ControlFlow::Break(()))
        });
        match state {
            Ok(State::Suspended(_)) => pool.relocate(slot, (slot + 2) % 5),
            Ok(State::Returned) => break Ok(session.results().to_vec()),
            Err(fault) => break Err(trap(fault)),
        }
        slot = (slot + 2) % 5;
    };
    let jumped = session.jumped();
    drop(session);
    (Trace { suspensions, calls: host.log().to_vec(), outcome, buffers: contents(&buffers) }, jumped)
}

fn poison(frame: &mut Frame<'_>, rng: &mut fastrand::Rng) {
    let live = frame.token().map_or(&[][..], |token| token.live_bits());
    let mut bytes = frame.bytes();
    for bit in (0..bytes.len() as u32 * 8).filter(|bit| !live.iter().any(|bits| bits.contains(bit))) {
        bytes[bit as usize / 8] ^= u8::from(rng.bool()) << (bit % 8);
    }
    frame.set_bytes(&bytes).unwrap();
}

/// Storage, fusing and budget, each changing with the seed at its own pace.
fn options(seed: u64) -> Options {
    let mut options = Options::default();
    options.split.storage = [Storage::Aos, Storage::Soa { lanes: 3 }][seed as usize % 2];
    (options.split.fused, options.split.count) = (seed.is_multiple_of(3), true);
    if seed.is_multiple_of(7) {
        options.analysis = options.analysis.with_budget(4);
    }
    options
}

/// Whether `result` is the one refusal that a valid program can get, and only under a tiny budget.
fn widened_away<T>(result: &Result<T, xirc::Error>) -> bool {
    let Err(xirc::Error::Stage { cause, .. }) = result else { return false };
    matches!(cause.downcast_ref(), Some(coro_analysis::Error::ExportBypassed { widened: true, .. }))
}

#[test]
fn the_engines_agree_and_take_only_certified_transitions() {
    let mut suspensions = 0;
    for_all(84, (4..=24usize, 0..1u64 << 20), |(blocks, seed)| {
        let (program, mut pipeline) =
            (random(seed, &Features { blocks, ..Features::default() }), Pipeline::new(options(seed)));
        let front = pipeline.split(&program.module);
        if widened_away(&front) {
            return;
        }
        let front = front.unwrap();
        let (want, interpreted) = (reference(&program, &front.certificate), front.interpreted().unwrap());
        let (split, interface) = front.split.into_parts();
        let native = pipeline.native(split, interface).unwrap();

        for (engine, (mut got, jumped)) in
            [("split", stepped(&program, &interpreted)), ("native", stepped(&program, &native))]
        {
            if pipeline.options().split.fused {
                let mut all = want.suspensions.iter();
                assert!(got.suspensions.iter().all(|seen| all.any(|it| it == seen)), "{engine}");
                assert_eq!(got.suspensions.len() + jumped as usize, want.suspensions.len(), "{engine}");
                got.suspensions.clone_from(&want.suspensions);
            }
            assert_eq!(got, want, "{engine}");
        }
        suspensions += want.suspensions.len();
    });
    assert!(suspensions > 0);
}

/// A host whose externs do nothing, and that gives every instance the same arguments.
struct Mute;

impl Host for Mute {
    fn link_extern(&mut self, _: &str, _: &[Type], _: &[Scalar]) -> Option<Link> {
        Some(0)
    }

    fn call(&mut self, _: Link, _: &[Arg<'_>], _: &mut [Const]) -> Result<(), Fault> {
        Ok(())
    }
}

impl Supervisor for Mute {
    fn arguments(&mut self, _: u32, _: &mut [Const]) {}
}

/// Random programs write all over their buffers, so the schedulers are kept to one instance at a time.
fn scheduled(
    program: &Program,
    engine: &(impl Engine + Sync),
    scheduler: usize,
) -> (u64, Option<Trap>, Vec<Vec<u8>>) {
    let (mut buffers, scalars) = (program.buffers(), program.scalars());
    let shared: Vec<_> = buffers.iter_mut().map(Buffer::share).collect();
    let (batch, mut waves, mut threads) =
        (Batch::new(0..3, &scalars, &shared), Waves::default(), Threads::default());
    (waves.pool, threads.count) = (NonZero::<u32>::MIN, NonZero::<usize>::MIN);
    let report = match scheduler {
        0 => schedule::serial(engine, &batch, Mute),
        1 => schedule::wavefront(engine, &batch, &waves, Mute),
        _ => schedule::persistent(engine, &batch, &threads, || Mute),
    };
    (report.suspensions, report.fault.map(|(_, fault)| trap(fault)), contents(&buffers))
}

#[test]
fn the_schedulers_agree_with_the_source_run_thrice() {
    for_all(24, (4..=24usize, 0..1u64 << 20), |(blocks, seed)| {
        let program = random(seed, &Features { blocks, extensions: false, ..Features::default() });
        let (mut buffers, mut suspensions) = (program.buffers(), 0);
        let (args, mut interpreter) = (program.bind(&mut buffers), Interpreter::new(&program.module, Mute));
        let outcome = (0..3).try_for_each(|_| {
            let mut instance = interpreter.start(program.root(), &args)?;
            loop {
                match interpreter.step(&mut instance)? {
                    Event::Returned => return Ok(()),
                    event => suspensions += u64::from(matches!(event, Event::Suspended { .. })),
                }
            }
        });
        let want = (suspensions, outcome.err().map(trap), contents(&buffers));

        let mut options = options(seed);
        options.analysis = Default::default();
        let mut pipeline = Pipeline::new(options);
        let front = pipeline.split(&program.module).unwrap();
        let interpreted = front.interpreted().unwrap();
        let (split, interface) = front.split.into_parts();
        let native = pipeline.native(split, interface).unwrap();
        for scheduler in 0..3 {
            assert_eq!(scheduled(&program, &interpreted, scheduler), want, "split, scheduler {scheduler}");
            assert_eq!(scheduled(&program, &native, scheduler), want, "native, scheduler {scheduler}");
        }
    });
}
