//! The scheduler: refilling, threads, hosts, and the command.

use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};

use xirc::runtime::schedule::{Batch, Supervisor, Threads, lanes, lanes_on_threads};
use xirc::runtime::{Frame, Lanes};
use xirc::xir::host::{Buf, Fault, Host, Registry};
use xirc::xir::{Const, Scalar};
use xirc::{Options, Pipeline};

use crate::common::{Job, buffer, compile, parse};

/// Counts the Collatz steps of `%id + 1`, and traps in instance `%fatal`.
const COLLATZ: &str = "coro @main(%id: i64, %fatal: i64, %out: buf<i32>) -> i32 { | start: | %first = add i64 %id, 1
    jump head(%first, 0) | head(%x: i64, %n: i32): | %one = eq i64 %x, 1 | %n1 = add i32 %n, 1 | br %one, done, step
    step: | %bit = and i64 %x, 1 | %odd = eq i64 %bit, 1 | br %odd, up, down
    up: | suspend Odd | a: | resume Odd | %t = mul i64 %x, 3 | %u = add i64 %t, 1 | jump head(%u, %n1)
    down: | suspend Even | b: | resume Even | %h = lshr i64 %x, 1 | jump head(%h, %n1)
    done: | %bad = eq i64 %id, %fatal | br %bad, fail, end | fail: | trap 7 | end: | set i32 %out, %id, %n | ret %n | }";

fn steps(id: usize) -> i32 {
    let next = |&x: &usize| (x != 1).then_some(if x % 2 == 1 { 3 * x + 1 } else { x / 2 });
    std::iter::successors(Some(id + 1), next).count() as i32 - 1
}

#[test]
fn finished_lanes_are_refilled_and_queues_keep_them_fuller() {
    let mut job = Job::numbered(601, vec![buffer(Scalar::I32, vec![0; 601])]);
    job.scalars.push((-1_i64).into());
    let share = |compact| {
        let ways = compile(&parse(COLLATZ), Some(compact));
        // Sixteen lanes, and eight on the processor if it has them.
        let ways: Vec<_> = ways.into_iter().filter(|way| way.0 != "emulated AVX2").collect();
        job.compare(&ways, 601, "collatz").lanes.unwrap().share().unwrap()
    };
    let (swept, queued) = (share(false), share(true));
    assert!(0.4 < swept && swept < queued, "{swept} and {queued}");
}

#[test]
fn threads_share_the_instances_and_report_the_lowest_fault() {
    let program = Pipeline::new(Options::default()).compile_lanes(&parse(COLLATZ), None).unwrap();
    assert_eq!(program.isa().ok(), Lanes::widest());
    let mut threads = Threads::default();
    threads.count = NonZero::new(3).unwrap();
    for (count, fatal) in [(0, -1), (1, -1), (1003, -1), (1003, 702_i64)] {
        let mut out = vec![0_i32; count];
        let (scalars, buffers) = ([0_i64.into(), fatal.into()], [Buf::new(&mut out)]);
        let report =
            lanes_on_threads(&program, &Batch::new(0..count as u32, &scalars, &buffers), &threads, || ());
        let end = usize::try_from(fatal).unwrap_or(count);
        assert_eq!(
            report.fault.map(|(at, fault)| (at as usize, fault.trap().unwrap().code)),
            (end < count).then_some((end, 7))
        );
        assert_eq!(out[..end], (0..end).map(steps).collect::<Vec<_>>());
        assert!(end < count || report.suspensions == out.iter().sum::<i32>() as u64);
    }
}

/// Gives each instance, at its first suspension, the frame of the first that waited at `Even`.
#[derive(Default)]
struct Swapper {
    frame: Option<Vec<u8>>,
    swapped: Vec<u32>,
    results: Vec<(u32, Const)>,
}

impl Host for Swapper {}

impl Supervisor for Swapper {
    fn suspended(&mut self, instance: u32, frame: &mut Frame<'_>) -> Result<(), Fault> {
        match &self.frame {
            None => self.frame = Some(frame.bytes()),
            Some(bytes) if instance != 7 && !self.swapped.contains(&instance) => {
                self.swapped.push(instance);
                frame.set_bytes(bytes)?;
            }
            Some(_) => {}
        }
        Ok(())
    }

    fn returned(&mut self, instance: u32, results: &[Const]) -> Result<(), Fault> {
        self.results.push((instance, results[0]));
        Ok(())
    }
}

#[test]
fn a_host_may_replace_a_frame_with_one_at_another_token() {
    for (way, program) in
        [false, true].into_iter().flat_map(|compact| compile(&parse(COLLATZ), Some(compact)))
    {
        let (mut out, mut host) = ([0_i32; 30], Swapper::default());
        let (scalars, buffers) = ([0_i64.into(), (-1_i64).into()], [Buf::new(&mut out)]);
        for instances in [7..8, 8..30] {
            lanes(&program, &Batch::new(instances, &scalars, &buffers), &mut host).into_result().unwrap();
        }
        host.results.sort_by_key(|result| result.0);
        assert_eq!(host.results, (7..30).map(|instance| (instance, 3.into())).collect::<Vec<_>>(), "{way}");
    }
}

#[test]
fn a_panic_in_the_host_reaches_the_caller() {
    let source = parse(
        "extern @boom(i64) | fn @main(%id: i64) { | start: | jump spin | spin: | call @boom(%id) | jump spin | }",
    );
    for (_, program) in compile(&source, None) {
        let host =
            Registry::new().function("boom", &[Scalar::I64.into()], &[], |_, _| panic!("from the host"));
        let run = || lanes(&program, &Batch::new(0..20, &[0_i64.into()], &[]), host);
        assert_eq!(catch_unwind(AssertUnwindSafe(run)).unwrap_err().downcast_ref(), Some(&"from the host"));
    }
}

#[test]
fn a_batch_that_does_not_fit_the_root_runs_nothing() {
    let program = Pipeline::new(Options::default()).compile_lanes(&parse(COLLATZ), None).unwrap();
    let (mut words, mut bytes) = ([0_i32; 9], [0_i8; 9]);
    let (scalars, right, wrong) = ([Const::from(0_i64); 2], [Buf::new(&mut words)], [Buf::new(&mut bytes)]);
    for batch in [
        Batch::new(0..9, &scalars[..1], &right),
        Batch::new(0..9, &scalars, &wrong),
        Batch::new(0..9, &scalars, &[]),
    ] {
        assert!(matches!(lanes(&program, &batch, ()).fault, Some((0, Fault::Mismatch(_)))));
    }
    assert_eq!((words, bytes), ([0; 9], [0; 9]));
}

#[test]
fn a_program_that_does_not_suit_vectors_runs_one_at_a_time_and_says_why() {
    let source = parse(
        "coro @main(%id: i64) -> i8 { | start: | %a = alloca [400000 x i8] | %p = gep %a, %id | store i8 %p, 5
         suspend Wait | on: | resume Wait | %j = xor i64 %id, 1 | %q = gep %a, %j | %v = load i8 %q | ret %v | }",
    );
    let program =
        Pipeline::new(Options::default()).compile_lanes(&source, Some(xirc::runtime::Isa::Avx2)).unwrap();
    let report = lanes(&program, &Batch::new(0..3, &[0_i64.into()], &[]), ());
    assert_eq!((report.suspensions, report.lanes.unwrap().isa), (3, Err("its frame is too large".into())));
}

#[cfg(feature = "cli")]
#[test]
fn the_command_prints_what_serial_does_even_after_a_trap() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, parse(COLLATZ).to_string()).unwrap();
    let run = |options: &str| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_xirc"));
        let output = command.arg("run").arg(file.path()).args(options.split(' ')).output().unwrap();
        (
            output.status.code(),
            String::from_utf8(output.stdout).unwrap(),
            String::from_utf8(output.stderr).unwrap(),
        )
    };
    for given in [
        "--instances 45 --arg=-1 --arg=[0*45]",
        "--instances 45 --arg=26 --arg=[0*45]",
        "--arg=2 --arg=0 --arg=[0*3]",
    ] {
        let wanted = run(given);
        for more in ["", " --threads 2"] {
            let got = run(&format!("{given} --scheduler lanes{more}"));
            assert_eq!((got.0, got.1), (wanted.0, wanted.1.clone()), "{given}{more}");
        }
    }
    for (name, isa) in ["avx2", "avx512"].into_iter().zip(crate::common::SETS) {
        let (status, _, notes) =
            run(&format!("--instances 9 --arg=-1 --arg=[0*9] --scheduler lanes --time --lanes {name}"));
        let wanted = if Lanes::supports(isa) {
            (0, format!("\nlanes {isa}, "))
        } else {
            (1, format!("cannot run {isa}"))
        };
        assert!(status == Some(wanted.0) && notes.contains(&wanted.1), "{notes}");
    }
}
