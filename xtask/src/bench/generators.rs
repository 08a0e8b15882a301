//! Coroutines as values: each program against the C++20 one beside it, under the faster of g++ and clang++.

use std::path::Path;

use anyhow::{Context, Result};

use super::outputs::check_outputs;
use super::run::number_after;
use super::tools::Tools;
use super::{Args, bench_lines, fixtures, geometric_mean, stem};

const COMPILERS: [&str; 2] = ["g++", "clang++-22"];

/// Prints the part `generators`, and says how many programs were measured.
pub(super) fn compare(tools: &Tools, args: &Args) -> Result<usize> {
    let files = args.files_or(|| fixtures("generators", "xir"))?;
    println!("\nCoroutines as values, against C++20 at -O2. A ratio is our time over the faster compiler's.");
    println!("{:14}{:>9}{:>9}{:>12}{:>10}", "", "xirc s", "g++ s", "clang++ s", "ratio");
    let mut ratios = Vec::new();
    for file in &files {
        let [ours, gcc, clang] = measure(tools, args, file).with_context(|| file.display().to_string())?;
        let ratio = ours / gcc.min(clang);
        println!("{:14}{ours:9.3}{gcc:9.3}{clang:12.3}{ratio:10.2}", stem(file));
        ratios.push(ratio);
    }
    if ratios.len() > 1 {
        println!("{:44}{:10.2}", "geometric mean", geometric_mean(&ratios));
    }
    Ok(ratios.len())
}

/// The best seconds of `xirc`, and then of each of the [`COMPILERS`]. The C++ program takes the values of the `--arg`s.
fn measure(tools: &Tools, args: &Args, file: &Path) -> Result<[f64; 3]> {
    let line = bench_lines(file)?.into_iter().next().context("it has no `;; bench:` line")?;
    let options: Vec<&str> = line.split_whitespace().collect();
    for compiler in COMPILERS {
        let mut command = tools.command(compiler);
        command.args(["-O2", "-std=c++20", "-o"]).arg(tools.path(compiler)).arg(file.with_extension("cpp"));
        tools.complete(&mut command)?;
    }
    let mut best = [f64::INFINITY; 3];
    for _ in 0..args.rounds.get() {
        let ours = tools.complete(tools.xirc("run", file).args(&options).arg("--time"))?;
        best[0] = best[0].min(number_after("run", &ours.stderr)?);
        for (compiler, best) in COMPILERS.iter().zip(&mut best[1..]) {
            let values = options.iter().filter_map(|option| option.strip_prefix("--arg="));
            let theirs = tools.complete(tools.command(tools.path(compiler)).args(values))?;
            check_outputs(&ours.stdout, &theirs.stdout)?;
            *best = best.min(theirs.seconds);
        }
    }
    Ok(best)
}
