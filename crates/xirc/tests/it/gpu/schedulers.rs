//! Batches: pools, budgets, faults, handlers, the log, and memory that instances share.

use std::collections::BTreeMap;
use std::num::NonZero;

use xirc::runtime::Frame;
use xirc::runtime::schedule::{self, Batch, Supervisor};
use xirc::vulkan::spirv::Scheduler;
use xirc::vulkan::{Error, RunOptions};
use xirc::xir::host::{Arg, Buf, Buffer, Fault, Host, Link};
use xirc::xir::{Access, Const, Scalar, TrapKind, Type, Verified};
use xirc::{Options, Pipeline};

use super::{SCHEDULERS, on_device};
use crate::common::{load, parse};

fn small(pool: u32, steps: u32) -> RunOptions {
    let mut options = RunOptions::default();
    (options.pool, options.steps) = (NonZero::new(pool), NonZero::new(steps).unwrap());
    options
}

/// Notes each instance's events. Its handlers write what they read, plus 1.
#[derive(Debug, Default, PartialEq)]
struct Diary {
    events: BTreeMap<u32, Vec<(&'static str, Vec<Const>)>>,
    instance: u32,
    watches: bool,
}

impl Diary {
    fn note(&mut self, what: &'static str, values: impl IntoIterator<Item = Const>) -> Result<(), Fault> {
        self.events.entry(self.instance).or_default().push((what, values.into_iter().collect()));
        Ok(())
    }
}

impl Host for Diary {
    fn link_extern(&mut self, _: &str, _: &[Type], _: &[Scalar]) -> Option<Link> {
        Some(0)
    }

    fn link_handler(&mut self, _: &str, _: &[(Access, Scalar)]) -> Option<Link> {
        Some(0)
    }

    fn call(&mut self, _: Link, args: &[Arg<'_>], _: &mut [Const]) -> Result<(), Fault> {
        self.note("call", args.iter().filter_map(|arg| arg.scalar()))
    }

    fn handle(&mut self, _: Link, values: &mut [Const]) -> Result<(), Fault> {
        values.iter_mut().for_each(|value| *value = Const::new(value.ty(), value.bits() + 1));
        self.note("handler", values.to_vec())
    }
}

impl Supervisor for Diary {
    fn enter(&mut self, instance: u32) {
        self.instance = instance;
    }

    fn watches(&self) -> bool {
        self.watches
    }

    fn suspended(&mut self, _: u32, frame: &mut Frame<'_>) -> Result<(), Fault> {
        if self.watches { self.note("suspended", frame.exports().map(|export| export.1)) } else { Ok(()) }
    }

    fn returned(&mut self, _: u32, results: &[Const]) -> Result<(), Fault> {
        self.note("returned", results.to_vec())
    }
}

/// Runs a batch over one zeroed buffer, under each scheduler, and holds all that it does against the CPU's.
fn agrees_with_the_cpu(
    source: &Verified,
    count: u32,
    scalars: &[Const],
    (element, length): (Scalar, u64),
    options: &RunOptions,
    watches: bool,
) {
    let observe = |run: &dyn Fn(&Batch<'_>, &mut Diary) -> schedule::Report| {
        let mut buffer = Buffer::zeroed(element, length).unwrap();
        let mut diary = Diary { watches, ..Diary::default() };
        let suspensions =
            run(&Batch::new(3..count, scalars, &[buffer.share()]), &mut diary).into_result().unwrap();
        (suspensions, buffer.bytes().to_vec(), diary.events)
    };
    let engine = Pipeline::new(Options::default()).split(source).unwrap().interpreted().unwrap();
    let want = observe(&|batch, diary| schedule::serial(&engine, batch, diary));
    for scheduler in SCHEDULERS {
        // None of these programs makes a denormal, and the driver is much faster without their emulation.
        on_device(
            source,
            scheduler,
            |options| options.emulate_denormals = false,
            |program| {
                assert_eq!(
                    observe(&|batch, diary| program.run(batch, options, diary).unwrap()),
                    want,
                    "{scheduler:?}"
                );
            },
        );
    }
}

#[test]
fn the_renderers_image_is_the_cpus_bit_for_bit() {
    agrees_with_the_cpu(
        &load("workloads/renderer.xir"),
        144,
        &[0, 12, 3].map(Const::from),
        (Scalar::F32, 432),
        &small(70, 16),
        false,
    );
}

#[test]
fn handlers_and_logged_calls_keep_each_instances_order_through_refill_sorting_and_compaction() {
    let source = parse(
        "extern @say(i32, f64, bool)
         coro @main(%id: i32, %sums: buf<i16>) -> i32, bool { | start: | %cell = alloca i32 | %key = and i32 %id, 7
         %turns = urem i32 %id, 23 | jump head(0) | head(%i: i32): | %more = ult i32 %i, %turns | br %more, body, done
         body: | call @say(%i, 1.5, %more) | %odd = and i32 %i, 3 | switch i32 %odd, plain [0: ask]
         ask: | suspend Ask, export key i32 %key, ext one queued(read_write i32 %cell), ext two resumed(read_write i32 %cell)
         asked: | resume Ask | jump next | plain: | suspend Plain, export key i32 %key | woken: | resume Plain | jump next
         next: | %j = add i32 %i, 1 | jump head(%j)
         done: | %sum = load i32 %cell | %short = trunc i32 %sum to i16 | %at = zext i32 %id to i64
         set i16 %sums, %at, %short | ret %sum, true | }",
    );
    let mut options = small(67, 3);
    (options.sort_by, options.log_bytes) = (Some("key".into()), 1 << 14);
    for watches in [false, true] {
        agrees_with_the_cpu(&source, 200, &[0.into()], (Scalar::I16, 200), &options, watches);
    }
}

#[test]
fn slots_work_in_private_memory_in_scratch_memory_and_in_the_frame() {
    let source = parse(
        "fn @bump(%p: ref<[5 x i16]>, %i: i64) -> i64 { | s: | %e = gep %p, %i | %old = load i16 %e | %new = add i16 %old, 257
         store i16 %e, %new | %odd = view %p, 1 to ref<i64> | %all = load i64 %odd | ret %all | }
         coro @main(%id: i64, %out: buf<i64>) { | s: | %kept = alloca [5 x i16] | %i = urem i64 %id, 5 | %a = call @bump(%kept, %i)
         suspend A | t: | resume A | %huge = alloca [2000 x [5 x i16]] | %row = gep %huge, %id | assign %row, %kept
         %b = call @bump(%row, 1) | %small = alloca [300 x i8] | %byte = trunc i64 %id to i8 | splat %small, %byte
         %e = gep %small, %id | store i8 %e, 9 | %from = view %small, 1 to ref<[200 x i8]> | %to = view %small, 4 to ref<[200 x i8]>
         assign %to, %from | %word = view %small, 6 to ref<i64> | %c = load i64 %word | %ab = xor i64 %a, %b
         %abc = add i64 %ab, %c | set i64 %out, %id, %abc | ret | }",
    );
    agrees_with_the_cpu(&source, 40, &[0_i64.into()], (Scalar::I64, 40), &small(9, 1), false);
}

#[test]
fn long_loops_and_deep_nests_run_to_their_ends() {
    let level = |at: u32| {
        format!(
            "b{at}: | %x{at} = udiv i64 1000, %id | %c{at} = eq i64 %x{at}, {at} | br %c{at}, head(0, {at}), b{} |",
            at + 1
        )
    };
    let source = parse(&format!(
        "fn @main(%id: i64, %out: buf<i64>) {{ | {} b120: | jump head(0, %id) | head(%i: i64, %h: i64): | %j = add i64 %i, 1
         %k = mul i64 %h, 31 | %l = xor i64 %k, %i | %more = ult i64 %j, %end | br %more, head(%j, %l), done
         done: | set i64 %out, %id, %l | ret | }}",
        (0..120).map(level).collect::<String>().replacen("|", "| %first = eq i64 %id, 3 | %end = select i64 %first, 70000, 2 |", 1)
    ));
    agrees_with_the_cpu(&source, 14, &[0_i64.into()], (Scalar::I64, 14), &RunOptions::default(), false);
}

#[test]
fn a_million_instances_write_neighbouring_bytes_from_a_bounded_pool() {
    let source = parse(
        "coro @main(%id: i64, %out: buf<i8>) { | s: | %low = and i64 %id, 15 | switch i64 %low, done [0: wait]
         wait: | suspend A | t: | resume A | jump done | done: | %byte = trunc i64 %id to i8 | set i8 %out, %id, %byte | ret | }",
    );
    for (scheduler, count) in [(Scheduler::Serial, 10_000), (Scheduler::Wavefront, 1_000_000)] {
        on_device(
            &source,
            scheduler,
            |_| {},
            |program| {
                let mut out = vec![0_i8; count as usize];
                let report = program.run(
                    &Batch::new(0..count, &[0_i64.into()], &[Buf::new(&mut out)]),
                    &small(4096, 8),
                    (),
                );
                assert_eq!(report.unwrap().into_result().unwrap(), u64::from(count / 16));
                assert!(out.iter().zip(0..).all(|(&byte, id): (_, u32)| byte == id as i8));
            },
        );
    }
}

#[test]
fn the_lowest_fault_wins_and_ends_higher_instances_that_would_never_finish() {
    // Instance 5 traps late, 9 at once, and those above suspend for ever.
    let source = parse(
        r#"source 1 "a.c" | coro @main(%id: i32) { | s: | switch i32 %id, head(0) [9: early] | early: | trap user 9
         head(%i: i32): | suspend A | t: | resume A | %j = add i32 %i, 1 | %late = eq i32 %j, 50 | %low = ule i32 %id, 5
         %ends = and bool %late, %low | br %ends, done, head(%j) | done: | %d = sub i32 %id, 5 | %q = udiv i32 1, %d !1:77 | ret | }"#,
    );
    for scheduler in SCHEDULERS {
        on_device(
            &source,
            scheduler,
            |_| {},
            |program| {
                let (mut diary, scalars) = (Diary::default(), [0.into()]);
                let (instance, fault) = program
                    .run(&Batch::new(0..1000, &scalars, &[]), &small(20, 7), &mut diary)
                    .unwrap()
                    .fault
                    .unwrap();
                let trap = fault.trap().unwrap();
                assert_eq!((instance, trap.kind, trap.pos.unwrap().line()), (5, TrapKind::DivZero, 77));
                assert!(diary.events.into_keys().eq(0..5));
                let wrong = program.run(&Batch::new(0..1, &[], &[]), &RunOptions::default(), ()).unwrap();
                assert!(matches!(wrong.fault, Some((0, Fault::Mismatch(_)))));
            },
        );
    }
}

#[test]
fn buffers_that_overlap_stay_one_memory_and_a_full_log_is_an_error() {
    let source = parse(
        "extern @say(i64) | fn @main(%n: i64, %bytes: buf<i8>, %words: buf<i32>) { | s: | set i32 %words, 0, 0x04030201
         blit %bytes, 0, %bytes, 3, 4 | jump head(0) | head(%i: i64): | call @say(%i) | %j = add i64 %i, 1
         %more = ult i64 %j, 100 | br %more, head(%j), done | done: | ret | }",
    );
    on_device(
        &source,
        Scheduler::Serial,
        |_| {},
        |program| {
            let mut memory = [0_i32; 2];
            let (scalars, words) = ([0_i64.into()], Buf::new(&mut memory));
            let buffers = [
                Buf::from_memory(Scalar::I8, words.memory().slice(1, 7).unwrap()),
                words.slice(1, 1).unwrap(),
            ];
            let (batch, mut options) = (Batch::new(0..1, &scalars, &buffers), RunOptions::default());
            assert!(matches!(
                program.run(&batch, &options, ()).unwrap().fault,
                Some((0, Fault::NoExtern(_)))
            ));
            options.log_bytes = 800;
            assert_eq!(program.run(&batch, &options, Diary::default()).unwrap_err(), Error::LogOverflow(800));
            assert_eq!(memory, [0x0302_0100, 0x0403_0204]);
        },
    );
}
