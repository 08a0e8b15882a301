//! The host's boundary: an extern from each kind of Rust host against one from a C host, and making a session.

use std::fs;
use std::hint::black_box;
use std::time::Instant;

use anyhow::{Result, ensure};
use xir_core::host::{Arg, Fault, Host, Link, Registry};
use xir_core::{Const, Module, Scalar, Type};
use xirc::runtime::{Engine, Native, Pool, Session};
use xirc::{Options, Pipeline};

use super::Args;
use super::run::number_after;
use super::tools::Tools;

const CALLS: i64 = 20_000_000;
const SUM: i64 = CALLS * (CALLS - 1) / 2;
const SESSIONS: u32 = 200_000;

const LOOP: &str = "xir 1
extern @mix(i64, i64) -> i64
coro @main(%calls: i64) -> i64 {
start:
  jump head(0, 0)
head(%turn: i64, %sum: i64):
  %more = slt i64 %turn, %calls
  br %more, body, done
body:
  %mixed = call @mix(%sum, %turn)
  %next = add i64 %turn, 1
  jump head(%next, %mixed)
done:
  ret %sum
}";

/// A host that implements only [`Host::call`].
struct Plain;

impl Host for Plain {
    fn link_extern(&mut self, _: &str, _: &[Type], _: &[Scalar]) -> Option<Link> {
        Some(0)
    }

    #[inline]
    fn call(&mut self, _: Link, args: &[Arg<'_>], results: &mut [Const]) -> Result<(), Fault> {
        mix(args, results)
    }
}

#[inline]
fn mix(args: &[Arg<'_>], results: &mut [Const]) -> Result<(), Fault> {
    let word = |at: usize| args[at].scalar().map_or(0, |value| value.bits() as i64);
    results[0] = word(0).wrapping_add(word(1)).into();
    Ok(())
}

/// Prints the part `boundary`, and says how many lines were measured.
pub(super) fn compare(tools: &Tools, args: &Args) -> Result<usize> {
    let [source, object, host, program] =
        ["calls.xir", "calls.o", "calls.c", "calls"].map(|name| tools.path(name));
    fs::write(&source, LOOP)?;
    fs::write(&host, include_str!("boundary.c"))?;
    tools.complete(tools.xirc("emit", &source).args(["--object", "-o"]).arg(&object))?;
    tools.complete(tools.clang("-O2", &program).arg(host).arg(object))?;
    let in_c = || {
        let printed = tools.complete(tools.command(&program).arg(CALLS.to_string()))?.stdout;
        ensure!(number_after("return", &printed)? == SUM as f64, "the C host printed {printed}");
        number_after("run", &printed)
    };

    let engine = Pipeline::new(Options::default()).compile(&Module::parse(LOOP)?)?;
    let word = [Scalar::I64.into(); 2];
    let hosts: [(&str, &dyn Fn() -> Result<f64>); 4] = [
        ("C", &in_c),
        ("typed closure", &|| time(&engine, Registry::new().typed_function("mix", i64::wrapping_add))),
        ("`Host::call`", &|| time(&engine, Plain)),
        ("general closure", &|| time(&engine, Registry::new().function("mix", &word, &[Scalar::I64], mix))),
    ];
    let (mut best, mut session) = ([f64::INFINITY; 4], f64::INFINITY);
    for _ in 0..args.rounds.get() {
        for (best, (_, run)) in best.iter_mut().zip(hosts) {
            *best = best.min(run()?);
        }
        let start = Instant::now();
        for _ in 0..SESSIONS {
            black_box(&Session::new(black_box(&engine), &[], Plain)?);
        }
        session = session.min(start.elapsed().as_secs_f64());
    }
    println!("\nOne call of an extern. A ratio is the time over the C host's.");
    for (seconds, (name, _)) in best.iter().zip(hosts) {
        println!("{name:16}{:7.2} ns{:10.2}", seconds * 1e9 / CALLS as f64, seconds / best[0]);
    }
    println!("\nMaking and dropping a session: {:.0} ns", session * 1e9 / f64::from(SESSIONS));
    Ok(hosts.len())
}

/// The seconds that the loop takes under `host`.
fn time(engine: &Native, host: impl Host) -> Result<f64> {
    let (mut session, mut pool) = (Session::new(engine, &[], host)?, Pool::new(engine.interface(), 1)?);
    let start = Instant::now();
    session.start(&mut pool.frame(0), &[CALLS.into()])?;
    let seconds = start.elapsed().as_secs_f64();
    ensure!(session.results() == [SUM.into()], "the loop returned {:?}", session.results());
    Ok(seconds)
}
