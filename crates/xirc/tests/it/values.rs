//! Random programs of version 2 do on every engine, and after each pass of lowering, what the source does.

use std::ops::{ControlFlow, Range};

use coro_analysis::{Certificate, Owner};
use coro_lower::{SplitResult, Splitter};
use fastrand::Rng;
use xir_gen::property::for_all;
use xir_gen::{Program, Recorder, values};
use xir_interp::{Event, Instance, Interpreter};
use xirc::runtime::{Engine, Entry, Frame, Pool, Session, State};
use xirc::xir::host::{Buffer, Fault, Memory};
use xirc::xir::{Const, Func, Module, Scalar, Verified};
use xirc::{Options, Pipeline, Storage};

/// The layers and the seed of a program. A failure shrinks to the fewest layers.
const PROGRAMS: (Range<usize>, Range<u64>) = (2..5, 0..1 << 20);

/// All that a host can see of one run.
#[derive(Debug, Default, PartialEq)]
struct Run {
    /// Each token with what it exports or yields.
    suspensions: Vec<(String, Vec<Const>)>,
    calls: Vec<(String, Vec<Const>)>,
    outcome: String,
    buffers: Vec<Vec<u8>>,
}

impl Run {
    fn end(self, outcome: Result<Vec<Const>, Fault>, host: &Recorder, buffers: &[Buffer]) -> Self {
        let buffers = buffers.iter().map(|buffer| buffer.bytes().to_vec()).collect();
        Self { calls: host.log().to_vec(), outcome: format!("{outcome:?}"), buffers, ..self }
    }
}

/// What the host does at a suspension: it throws, or sends a value for each of `takes`.
fn reply(rng: &mut Rng, takes: &[Scalar]) -> Result<Vec<Const>, i64> {
    if rng.u8(..16) == 0 {
        Err(rng.i64(..))
    } else {
        Ok(takes.iter().map(|&ty| Const::new(ty, rng.u64(..))).collect())
    }
}

fn answer(instance: &mut Instance<'_>, takes: &[Scalar], rng: &mut Rng) {
    let yields = instance.yielded().is_some();
    match reply(rng, if yields { takes } else { &[] }) {
        Ok(values) if yields => instance.send(&values).unwrap(),
        Ok(_) => {}
        Err(thrown) => instance.throw(thrown).unwrap(),
    }
}

/// Interprets `root` of `module`, and holds each transition against the `certificate`.
fn interpreted(program: &Program, (module, root): (&Verified, Func), certificate: &Certificate) -> Run {
    let (mut buffers, mut host, mut run) = (program.buffers(), Recorder::default(), Run::default());
    let (mut rng, mut arena) = (Rng::with_seed(0), vec![0xa5; 1 << 16]);
    let mut interpreter = Interpreter::new(module, &mut host);
    let mut instance = interpreter.start(root, &program.bind(&mut buffers)).unwrap();
    instance.set_arena(Memory::new(&mut arena));
    let outcome = loop {
        let (from, token) = match interpreter.step(&mut instance) {
            Ok(Event::Suspended { from, token, .. }) => (from, token),
            end => break end.map(|_| instance.results().to_vec()),
        };
        let certified = certificate.transitions_from(from.map_or(Owner::Entry, Owner::Token));
        assert!(certified.iter().any(|edge| edge.to == token), "{from:?}->{token} is not certified");
        let yielded = instance.yielded().map(Vec::from_iter);
        answer(&mut instance, &module.funcs[root].takes, &mut rng);
        let shown = yielded.unwrap_or_else(|| instance.exports().map(|it| it.1).collect());
        run.suspensions.push((module.tokens[token].clone(), shown));
    };
    run.end(outcome, &host, &buffers)
}

/// Steps one instance. At each suspension it moves to another frame and arena, and `meddle` sees it.
fn stepped(
    program: &Program,
    engine: &impl Engine,
    mut meddle: impl FnMut(&mut Frame<'_>) -> ControlFlow<()>,
) -> Run {
    let (mut buffers, mut host, mut run) = (program.buffers(), Recorder::default(), Run::default());
    let shared: Vec<_> = buffers.iter_mut().map(Buffer::share).collect();
    let mut session = Session::new(engine, &shared, &mut host).unwrap();
    let mut pool = Pool::with_arena_limit(engine.interface(), 3, 1 << 16).unwrap();
    let (mut rng, mut slot, scalars, mut next) = (Rng::with_seed(0), 0, program.scalars(), None);
    let outcome = loop {
        let entry = match &next {
            None => Entry::Start(&scalars),
            Some((Ok(values), true)) => Entry::Send(Vec::as_slice(values)),
            Some((Ok(_), false)) => Entry::Resume,
            Some((Err(thrown), _)) => Entry::Throw(*thrown),
        };
        let state = session.run_from(&mut pool.frame(slot), entry, |_, frame, port| {
            let shown =
                port.yielded().map_or_else(|| frame.exports().map(|it| it.1).collect(), Vec::from_iter);
            run.suspensions.push((frame.token().unwrap().name().to_owned(), shown));
            Ok(ControlFlow::Break(()))
        });
        let mut frame = pool.frame(slot);
        if !matches!(state, Ok(State::Suspended(_))) || meddle(&mut frame).is_break() {
            break state.map(|_| session.results().to_vec());
        }
        let yields = frame.is_at_yield();
        next = Some((reply(&mut rng, if yields { engine.interface().takes() } else { &[] }), yields));
        let (bytes, arena) = (frame.bytes(), frame.arena_bytes().to_vec());
        slot = (slot + 1) % 3;
        pool.frame(slot).set_bytes(&bytes).unwrap();
        if engine.interface().has_arena() {
            pool.frame(slot).set_arena_bytes(&arena).unwrap();
        }
    };
    drop(session);
    run.end(outcome, &host, &buffers)
}

fn pipeline(seed: u64) -> Pipeline {
    let mut options = Options::default();
    options.split.storage = [Storage::Aos, Storage::Soa { lanes: 3 }][seed as usize % 2];
    Pipeline::new(options)
}

#[test]
fn the_engines_agree_and_take_only_certified_transitions() {
    let (mut suspensions, mut arenas) = (0, 0);
    for_all(48, PROGRAMS, |(layers, seed)| {
        let (program, mut pipeline) = (values(seed, layers), pipeline(seed));
        let certificate = pipeline.certify(&program.module).unwrap();
        let want = interpreted(&program, (&program.module, program.root()), &certificate);
        let front = pipeline.split(&program.module).unwrap();
        let leave = |_: &mut Frame<'_>| ControlFlow::Continue(());
        assert_eq!(stepped(&program, &front.interpreted().unwrap(), leave), want, "split");
        let (split, interface) = front.split.into_parts();
        let native = pipeline.native(split, interface).unwrap();
        assert_eq!(stepped(&program, &native, leave), want, "native");
        suspensions += want.suspensions.len();
        arenas += usize::from(native.interface().has_arena());
    });
    assert!(
        suspensions > 100 && arenas > 8,
        "the programs do too little: {suspensions} suspensions, {arenas} arenas"
    );
}

/// Verifies and interprets the module after each pass.
struct Observer<'a> {
    program: &'a Program,
    certificate: &'a Certificate,
    want: &'a Run,
    passes: &'a mut Vec<&'static str>,
}

impl Splitter for Observer<'_> {
    fn split_child(&mut self, module: &Verified, root: Func) -> SplitResult {
        let mut options = frame_layout::Options::default();
        options.ref_params = true;
        let certificate = coro_analysis::analyze(module, root, &Default::default())?;
        let layout = frame_layout::layout(module, &certificate, &options)?;
        Ok(coro_split::split(module, &certificate, &layout, &Default::default())?.into_parts())
    }

    fn after_pass(&mut self, pass: &'static str, module: &Module, root: Func) {
        let module = module.clone().verify().unwrap_or_else(|errors| panic!("after {pass}: {errors}"));
        assert_eq!(interpreted(self.program, (&module, root), self.certificate), *self.want, "after {pass}");
        self.passes.push(pass);
    }
}

#[test]
fn each_pass_of_lowering_keeps_the_meaning() {
    let mut passes = Vec::new();
    for_all(24, PROGRAMS, |(layers, seed)| {
        let program = &values(seed, layers);
        let certificate = &pipeline(seed).certify(&program.module).unwrap();
        let want = &interpreted(program, (&program.module, program.root()), certificate);
        let mut observer = Observer { program, certificate, want, passes: &mut passes };
        coro_lower::lower(&program.module, program.root(), &mut observer).unwrap();
    });
    assert!(["outline", "buffers", "slots", "arena"].iter().all(|pass| passes.contains(pass)));
}

#[test]
fn a_trace_has_the_calls_that_wait_in_the_source() {
    let mut deepest = 0;
    for_all(16, PROGRAMS, |(layers, seed)| {
        let (program, mut options) = (values(seed, layers), Options::default());
        options.trace = true;
        let engine = Pipeline::new(options).split(&program.module).unwrap().interpreted().unwrap();
        let (mut buffers, mut rng) = (program.buffers(), Rng::with_seed(0));
        let mut interpreter = Interpreter::new(&program.module, Recorder::default());
        let mut instance = interpreter.start(program.root(), &program.bind(&mut buffers)).unwrap();
        stepped(&program, &engine, |frame| {
            interpreter.step(&mut instance).unwrap();
            let want: Vec<&str> =
                instance.trace().map(|(func, _)| program.module.funcs[func].name.as_str()).collect();
            let own = frame.trace().unwrap().into_iter().filter(|level| level.depth == 0);
            assert_eq!(own.rev().map(|level| level.function).collect::<Vec<_>>(), want);
            deepest = deepest.max(want.len());
            answer(&mut instance, engine.interface().takes(), &mut rng);
            ControlFlow::Continue(())
        });
    });
    assert!(deepest > 4);
}

#[test]
fn text_and_captures_keep_the_program() {
    for_all(24, PROGRAMS, |(layers, seed)| {
        let module = values(seed, layers).module;
        let (text, capture) = (module.to_string(), module.capture());
        assert_eq!(Module::parse(&text).unwrap().capture(), capture);
        assert_eq!(xirc::xir::read(&capture).unwrap().to_string(), text);
    });
}

/// The interpreter checks every access, and machine code that left the arena would differ from it or fault.
#[test]
fn a_damaged_arena_gives_the_same_wrong_result_or_trap_on_both_engines() {
    let mut changed = 0;
    for_all(12, PROGRAMS, |(layers, seed)| {
        let (program, mut pipeline) = (values(seed, layers), pipeline(0));
        let front = pipeline.split(&program.module).unwrap();
        if !front.split.interface().has_arena() {
            return;
        }
        let (split, (module, interface)) = (front.interpreted().unwrap(), front.split.into_parts());
        let native = pipeline.native(module, interface).unwrap();
        let intact = stepped(&program, &split, |_| ControlFlow::Continue(()));
        for round in 0..12 {
            let damage = || {
                let (mut rng, mut steps) = (Rng::with_seed(round), 0..40);
                move |frame: &mut Frame<'_>| {
                    let mut arena = frame.arena_bytes().to_vec();
                    for _ in 0..rng.u8(..4) {
                        let (at, word) = (4 * rng.usize(2..arena.len() / 4), rng.u32(..) >> rng.u8(..32));
                        arena[at..at + 4].copy_from_slice(&word.to_le_bytes());
                    }
                    frame.set_arena_bytes(&arena).unwrap();
                    steps.next().map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()))
                }
            };
            let damaged = stepped(&program, &split, damage());
            assert_eq!(stepped(&program, &native, damage()), damaged, "round {round}");
            changed += usize::from(damaged != intact);
        }
    });
    assert!(changed > 5, "the damage never mattered");
}

/// A recursive coro in which each of `count` values is live across each of `count` calls.
fn wide_recursion(count: usize) -> Verified {
    let mut text = String::from("xir 2\ncoro @main(%depth: i64) -> i64 {\nstart:\n");
    text.extend((0..count).map(|at| format!("%v{at} = mul i64 %depth, {}\n", at + 3)));
    text += "%less = sub i64 %depth, 1\n%deep = sgt i64 %depth, 0\nbr %deep, call0, leaf\n";
    text += "leaf:\nsuspend Leaf\nwoken:\nresume Leaf\nret 1\n";
    text.extend((0..count).map(|at| format!("call{at}:\ncall @main(%less)\njump call{}\n", at + 1)));
    text += &format!("call{count}:\n%sum0 = copy i64 0\n");
    text.extend((0..count).map(|at| format!("%sum{} = add i64 %sum{at}, %v{at}\n", at + 1)));
    Module::parse(&format!("{text}ret %sum{count}\n}}")).unwrap()
}

#[test]
fn many_values_across_many_recursive_calls_take_linear_code() {
    let sizes = [200, 800].map(|count| {
        let front = pipeline(0).split(&wide_recursion(count)).unwrap();
        let engine = front.interpreted().unwrap();
        let (mut session, mut pool) =
            (Session::new(&engine, &[], ()).unwrap(), Pool::new(engine.interface(), 1).unwrap());
        let state =
            session.run(&mut pool.frame(0), Some(&[1_i64.into()]), |_, _, _| Ok(ControlFlow::Continue(())));
        assert_eq!(state.unwrap(), State::Returned);
        assert_eq!(session.results(), [Const::from((3..count as i64 + 3).sum::<i64>())]);
        front.split.module().inst_count()
    });
    assert!(sizes[1] < 6 * sizes[0], "{sizes:?}");
}

/// A root that calls a coro of `padding` more instructions and a slot of type `slot`, which calls a recursive one.
fn above_a_cycle(padding: usize, slot: &str) -> Verified {
    let adds: String = (0..padding).map(|at| format!("%x{} = add i64 %x{at}, %n\n", at + 1)).collect();
    let text = format!(
        "xir 2
        coro @down(%n: i64) -> i64 {{
        start:
          %deeper = sgt i64 %n, 0
          br %deeper, descend, bottom
        descend:
          %less = sub i64 %n, 1
          %below = call @down(%less)
          %sum = add i64 %below, %n
          ret %sum
        bottom:
          suspend Bottom
        woken:
          resume Bottom
          ret 0
        }}
        coro @caller(%n: i64) -> i64 {{
        start:
          %slot = alloca {slot}
          %first = call @down(%n)
          %x0 = call @down(%first)
          {adds}
          ret %x{padding}
        }}
        coro @main(%n: i64) -> i64 {{
        start:
          %result = call @caller(%n)
          ret %result
        }}"
    );
    Module::parse(&text).unwrap()
}

#[test]
fn large_callers_of_a_cycle_unwind_unless_they_have_an_aggregate_slot() {
    struct NoChildren;
    impl Splitter for NoChildren {
        fn split_child(&mut self, _: &Verified, _: Func) -> SplitResult {
            unreachable!("there is no child")
        }
    }
    for (padding, slot, unwinds) in [(10, "i64", false), (5000, "i64", true), (5000, "[9 x i64]", false)] {
        let source = above_a_cycle(padding, slot);
        let [root, caller] = ["main", "caller"].map(|name| source.func(name).unwrap());
        let lowered = coro_lower::lower(&source, root, &mut NoChildren).unwrap();
        assert_eq!(lowered.activations().iter().any(|activation| activation.func == caller), unwinds);

        let scratch = crate::common::Scratch::new();
        let output =
            crate::common::xirc("run", &scratch.write("m.xir", source.to_string()), "--arg=3 --quiet");
        assert_eq!(output.done(), format!("suspends 2\nreturn {}\n", 21 + 3 * padding));
    }
}
