//! From a binary module to an object file: every stage and check of ours, against `clang -O0` on bitcode.

use std::path::Path;

use anyhow::Result;
use xir_gen::Large;

use super::invocation::Invocation;
use super::tools::{Finished, Tools};
use super::{Args, geometric_mean, run, stem};

/// Prints a row for each module, and says how many there were.
pub(super) fn compare(tools: &Tools, args: &Args) -> Result<usize> {
    println!("\nCompile time and peak memory, against -O0. A ratio is LLVM's figure over ours.");
    println!(
        "{:14}{:>9}{:>9}{:>10}{:>9}{:>9}{:>8}",
        "", "xirc s", "LLVM s", "ratio", "xirc MB", "LLVM MB", "ratio"
    );
    let (capture, mut ratios) = (tools.path("module.xirb"), Vec::new());
    for file in args.files.iter().filter(|file| args.selects(&stem(file))) {
        tools.complete(tools.xirc("capture", file).arg("-o").arg(&capture))?;
        ratios.push(row(tools, args, &stem(file), &capture)?.0);
    }
    for shape in Large::ALL.iter().filter(|shape| args.files.is_empty() && args.selects(shape.name())) {
        // Another process builds the module, because a child's peak memory starts at its parent's.
        let size = args.size.unwrap_or(shape.default_size()).to_string();
        let mut generate = tools.command(std::env::current_exe()?);
        let options =
            tools.complete(generate.args(["gen", shape.name(), "--size", &size, "-o"]).arg(&capture))?.stdout;
        let (ratio, has_object) = row(tools, args, shape.name(), &capture)?;
        ratios.push(ratio);
        if has_object {
            // A shape's root has the same signature at every size.
            let invocation = Invocation::parse(shape.generate(0).module, &options)?;
            let peer = run::link(tools, &invocation, &tools.path("peer.o"))?;
            run::race(tools, &capture, &invocation, &peer)?;
        }
    }
    if !ratios.is_empty() {
        println!("{:32}{:>10.1}", "geometric mean", geometric_mean(&ratios));
    }
    Ok(ratios.len())
}

/// Gives the ratio of times, and whether LLVM made `peer.o` in time.
fn row(tools: &Tools, args: &Args, name: &str, capture: &Path) -> Result<(f64, bool)> {
    let (text, bitcode) = (tools.emit_llvm(capture, "main")?, tools.path("peer.bc"));
    tools.complete(
        tools.clang("-O0", &bitcode).args(["-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes"]).arg(text),
    )?;
    let (mut ours, mut theirs) = (Vec::new(), Vec::<Finished>::new());
    for _ in 0..args.rounds.get() {
        ours.push(
            tools.complete(tools.xirc("emit", capture).args(["--object", "-o"]).arg(tools.path("ours.o")))?,
        );
        if theirs.iter().all(|round| !round.timed_out) {
            theirs.push(tools.measure(tools.clang("-O0", &tools.path("peer.o")).arg("-c").arg(&bitcode))?);
        }
    }
    let best = |rounds: &[Finished], figure: fn(&Finished) -> f64| {
        rounds.iter().map(figure).fold(f64::MAX, f64::min)
    };
    let [our_time, their_time] = [&ours, &theirs].map(|rounds| best(rounds, |round| round.seconds));
    let [our_peak, their_peak] =
        [&ours, &theirs].map(|rounds| best(rounds, |round| round.peak_bytes as f64 / 1e6));
    let (ratio, stopped) = (their_time / our_time, theirs.iter().any(|round| round.timed_out));
    let note = if stopped { "  LLVM was stopped" } else { "" };
    println!(
        "{name:14}{our_time:9.3}{their_time:9.3}{ratio:10.1}{our_peak:9.0}{their_peak:9.0}{:8.1}{note}",
        their_peak / our_peak
    );
    Ok((ratio, !stopped))
}
