//! Many instances on one core: vector lanes against scalar `clang -O2`.

use std::path::Path;

use anyhow::{Context, Result};
use xirc::runtime::{Isa, Lanes};

use super::invocation::Invocation;
use super::outputs::check_outputs;
use super::run::{link, number_after};
use super::tools::Tools;
use super::{Args, bench_lines, fixture, fixtures, geometric_mean, read, stem};

/// Prints the part `lanes`, and says how many lines were measured.
pub(super) fn compare(tools: &Tools, args: &Args) -> Result<usize> {
    let files = args
        .files_or(|| Ok([vec![fixture("workloads/renderer.xir")], fixtures("batches", "xir")?].concat()))?;
    let mut ways = vec![("serial", vec![])];
    for (isa, name) in [(Isa::Avx2, "avx2"), (Isa::Avx512, "avx512")] {
        match Lanes::supports(isa) {
            true => ways.push((name, vec!["--scheduler", "lanes", "--lanes", name])),
            false => println!("\nLeft out: {isa}, which this processor lacks."),
        }
    }
    println!("\nMany instances on one core. Each figure is how many times faster it is than scalar -O2.");
    println!(
        "{:14}{:>9}{}",
        "",
        "LLVM s",
        ways.iter().map(|way| format!("{:>9}", way.0)).collect::<String>()
    );

    let mut rows = Vec::new();
    for file in &files {
        for options in bench_lines(file)? {
            let invocation = Invocation::parse(xir_core::Module::parse(&read(file)?)?, &options)?;
            if invocation.instances.is_some() {
                let (theirs, ratios) = measure(tools, args, file, &invocation, &ways)
                    .with_context(|| file.display().to_string())?;
                println!("{:14}{theirs:9.3}{}", stem(file), columns(&ratios));
                rows.push(ratios);
            }
        }
    }
    if rows.len() > 1 {
        let mean = |at| geometric_mean(&rows.iter().map(|row: &Vec<f64>| row[at]).collect::<Vec<_>>());
        println!("{:23}{}", "geometric mean", columns(&(0..ways.len()).map(mean).collect::<Vec<_>>()));
    }
    Ok(rows.len())
}

fn columns(ratios: &[f64]) -> String {
    ratios.iter().map(|ratio| format!("{ratio:9.2}")).collect()
}

/// The peer's best seconds, and their ratio to those of each of our `ways`. All must print the same.
fn measure(
    tools: &Tools,
    args: &Args,
    file: &Path,
    invocation: &Invocation,
    ways: &[(&str, Vec<&str>)],
) -> Result<(f64, Vec<f64>)> {
    let peer = link(tools, invocation, &tools.emit_llvm(file, invocation.entry())?)?;
    let (mut theirs, mut ours) = (f64::INFINITY, vec![f64::INFINITY; ways.len()]);
    for _ in 0..args.rounds.get() {
        let wanted = tools.complete(&mut tools.command(&peer))?;
        theirs = theirs.min(number_after("run", &wanted.stderr)?);
        for ((_, options), best) in ways.iter().zip(&mut ours) {
            let got = tools
                .complete(tools.xirc("run", file).args(invocation.options()).args(options).arg("--time"))?;
            check_outputs(&got.stdout, &wanted.stdout)?;
            *best = best.min(number_after("run", &got.stderr)?);
        }
    }
    Ok((theirs, ours.iter().map(|ours| theirs / ours).collect()))
}
