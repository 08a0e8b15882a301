//! Many instances, under every scheduler.

use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};

use xirc::runtime::Frame;
use xirc::runtime::schedule::{Batch, Supervisor, Threads, Waves, persistent, serial, wavefront};
use xirc::xir::host::{Buf, Fault, Host, Registry};
use xirc::xir::{Const, Scalar};

use crate::common::{
    ENGINES, FRAMED, LAYOUTS, SCHEDULERS, Scratch, each_engine, fixture, load, parse, text, xirc,
};

/// Each scheduler's options: a pool and a thread count that divide nothing evenly.
const MANY: &str = "--pool 7 --threads 3";

#[test]
fn every_scheduler_renders_the_same_bits() {
    let render = |options: String| {
        let scene = "--instances 16 --arg=4 --arg=2 --arg=[0*48] --sort-by material";
        xirc("run", &fixture("workloads/renderer.xir"), &format!("{scene} {MANY} {options}")).done()
    };
    let reference = render("--engine source".into());
    for engine in FRAMED {
        for (layout, scheduler) in LAYOUTS.iter().flat_map(|layout| SCHEDULERS.map(|it| (layout, it))) {
            let options = format!("--engine {engine} --layout {layout} --scheduler {scheduler}");
            assert_eq!(render(options.clone()), reference, "{options}");
        }
    }
}

/// Instance `id` asks its handler `id % 5 + 1` times, stores the sum, and traps if that is `%fatal`.
const ASK: &str = "coro @main(%id: i64, %fatal: i64, %sums: buf<i64>) { | start: | %x = alloca i64
    %turns = urem i64 %id, 5 | jump head(%turns, %id) | head(%left: i64, %sum: i64):
    suspend Ask, ext Put resumed(write i64 %x) | got: | resume Ask | %v = load i64 %x | %more = add i64 %sum, %v
    %next = sub i64 %left, 1 | %again = sge i64 %next, 0 | br %again, head(%next, %more), done
    done: | set i64 %sums, %id, %more | %bad = sge i64 %more, %fatal | br %bad, fail, end | fail: | trap | end: | ret | }";

#[test]
fn each_instance_has_its_own_turn_of_values_and_the_lowest_trap_is_reported() {
    let scratch = Scratch::new();
    let program = scratch.write("ask.xir", text(ASK));
    let run = |options: &str| {
        xirc("run", &program, &format!("--instances 40 --ext Put=100,0,1000 {MANY} {options}"))
    };
    let reference = run("--arg=9999 --arg=[0*40] --engine source").done();
    assert!(reference.starts_with("suspends 120\nbuf sums 100 101 1102 1203 1204 105 "), "{reference}");
    for (engine, scheduler) in ENGINES.iter().flat_map(|engine| SCHEDULERS.map(|it| (engine, it))) {
        let way = format!("--engine {engine} --scheduler {scheduler}");
        assert_eq!(run(&format!("--arg=9999 --arg=[0*40] {way}")).done(), reference, "{way}");
        // Instance 5 ends sooner and is out of bounds, but 4 comes first.
        let trapped = run(&format!("--arg=1204 --arg=[0*5] {way}"));
        trapped.assert_fails(3, "trap user in instance 4");
        assert!(
            trapped.out.ends_with("trap user\nbuf sums 100 101 1102 1203 1204\n"),
            "{way}: {}",
            trapped.out
        );
    }
}

/// Writes down who was resumed, and the most that were suspended at once.
#[derive(Default)]
struct Log {
    order: Vec<u32>,
    live: usize,
    most: usize,
}

impl Host for Log {}

impl Supervisor for Log {
    fn suspended(&mut self, _: u32, _: &mut Frame<'_>) -> Result<(), Fault> {
        self.live += 1;
        self.most = self.most.max(self.live);
        Ok(())
    }

    fn returned(&mut self, instance: u32, results: &[Const]) -> Result<(), Fault> {
        assert_eq!(results, [Const::from(instance as i32)]);
        self.order.push(instance);
        self.live -= 1;
        Ok(())
    }
}

#[test]
fn a_wave_is_bounded_by_the_pool_and_sorted_by_the_export() {
    let source = parse(
        "coro @main(%id: i32) -> i32 { | start: | %f = sitof i32 %id to f32 | %key = sub f32 1.5, %f
         suspend Wait, export key f32 %key | go: | resume Wait | ret %id | }",
    );
    let (scalars, mut waves) = ([0_i32.into()], Waves::default());
    (waves.pool, waves.sort_by) = (NonZero::new(4).unwrap(), Some("key".into()));
    each_engine!(&source, |engine| {
        let mut log = Log::default();
        let report = wavefront(engine, &Batch::new(0..10, &scalars, &[]), &waves, &mut log);
        assert_eq!(report.into_result().unwrap(), 10);
        assert_eq!((log.order, log.most), (vec![3, 2, 1, 0, 7, 6, 5, 4, 9, 8], 4));
    });
}

#[test]
fn threads_that_race_on_a_buffer_stay_within_it() {
    let source = parse(
        "coro @main(%id: i64, %b: buf<i64>) { | start: | set i64 %b, 1, %id | suspend Wait | go: | resume Wait
         %seen = get i64 %b, 1 | set i64 %b, 1, %seen | ret | }",
    );
    let mut threads = Threads::default();
    threads.count = NonZero::new(4).unwrap();
    each_engine!(&source, |engine| {
        let mut values = [-1_i64, 0, -1];
        let (scalars, buffers) = ([0_i64.into()], [Buf::new(&mut values)]);
        let report = persistent(engine, &Batch::new(0..256, &scalars, &buffers), &threads, || ());
        assert_eq!(report.into_result().unwrap(), 256);
        assert!(matches!(values, [-1, 0..256, -1]));
    });
}

#[test]
fn a_panic_in_the_host_reaches_the_caller_and_ends_the_other_workers() {
    // Only instance 0 calls the host. The others would never end.
    let source = parse(
        "extern @boom(i32) | coro @main(%id: i32) { | start: | %first = eq i32 %id, 0 | br %first, call, wait
         call: | call @boom(%id) | ret | wait: | suspend Spin | again: | resume Spin | jump wait | }",
    );
    let host =
        || Registry::new().function("boom", &[Scalar::I32.into()], &[], |_, _| panic!("from the host"));
    let scalars = [0_i32.into()];
    let batch = Batch::new(0..8, &scalars, &[]);
    each_engine!(&source, |engine| {
        let runs: [&dyn Fn() -> _; 3] = [
            &|| serial(engine, &batch, host()),
            &|| wavefront(engine, &batch, &Waves::default(), host()),
            &|| persistent(engine, &batch, &Threads::default(), host),
        ];
        for run in runs {
            let payload = catch_unwind(AssertUnwindSafe(run)).unwrap_err();
            assert_eq!(payload.downcast_ref(), Some(&"from the host"));
        }
    });
}

#[test]
fn a_batch_that_does_not_fit_the_root_runs_nothing() {
    each_engine!(&load("workloads/counter.xir"), |engine| {
        let mut values = [0_i8];
        let (scalars, buffers) = ([1_i64.into()], [Buf::new(&mut values)]);
        for batch in [Batch::new(0..2, &[], &[]), Batch::new(0..2, &scalars, &buffers)] {
            assert!(matches!(serial(engine, &batch, ()).into_result(), Err(Fault::Mismatch(_))));
        }
    });
}
