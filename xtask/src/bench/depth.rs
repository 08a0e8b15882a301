//! One suspension and resumption at the bottom of a recursion, by its depth.

use std::ops::ControlFlow;
use std::time::Instant;

use anyhow::{Result, ensure};
use xir_core::{Const, Module};
use xirc::runtime::{Engine, Pool, Session};
use xirc::{Options, Pipeline};

use super::Args;

const DEPTHS: [i64; 2] = [10, 10_000];
const SUSPENSIONS: i64 = 20_000_000;

const RECURSION: &str = "xir 2
coro @main(%depth: i64, %count: i64) -> i64 {
start:
  %deep = sgt i64 %depth, 0
  br %deep, descend, head(%count)
descend:
  %less = sub i64 %depth, 1
  %below = call @main(%less, %count)
  %sum = add i64 %below, %depth
  ret %sum
head(%left: i64):
  suspend Bottom
woken:
  resume Bottom
  %rest = sub i64 %left, 1
  %more = sgt i64 %rest, 0
  br %more, head(%rest), done
done:
  ret 0
}";

/// Prints the part `depth`, and says how many depths were measured.
pub(super) fn compare(args: &Args) -> Result<usize> {
    let engine = Pipeline::new(Options::default()).compile(&Module::parse(RECURSION)?)?;
    let (mut session, mut pool) = (Session::new(&engine, &[], ())?, Pool::new(engine.interface(), 1)?);
    let mut best = [f64::INFINITY; DEPTHS.len()];
    for _ in 0..args.rounds.get() {
        for (depth, best) in DEPTHS.into_iter().zip(&mut best) {
            let (scalars, start) = ([depth, SUSPENSIONS].map(Const::from), Instant::now());
            session.run(&mut pool.frame(0), Some(&scalars), |_, _, _| Ok(ControlFlow::Continue(())))?;
            *best = best.min(start.elapsed().as_secs_f64() * 1e9 / SUSPENSIONS as f64);
            ensure!(
                session.results() == [Const::from(depth * (depth + 1) / 2)],
                "the recursion lost a level"
            );
        }
    }
    let [shallow, deep] = best;
    println!(
        "\nOne suspension and resumption under recursion: {shallow:.2} ns at depth {}, {deep:.2} ns at depth {}, ratio {:.2}",
        DEPTHS[0],
        DEPTHS[1],
        deep / shallow
    );
    Ok(DEPTHS.len())
}
