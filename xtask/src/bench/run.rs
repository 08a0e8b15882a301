//! Run time: `xirc run` against `clang -O2`, without the time to compile.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::invocation::Invocation;
use super::outputs::check_outputs;
use super::tools::Tools;
use super::{Args, Part, bench_lines, fixtures, geometric_mean, read, stem};

/// The workload that does nothing but suspend.
const BARE_GENERATOR: &str = "counter";

/// One `;; bench:` line, with the seconds of each side.
pub(super) struct Row {
    name: String,
    ours: f64,
    theirs: f64,
    suspensions: u64,
}

/// Prints the parts `run` and `resume`, and says how many lines were measured.
pub(super) fn compare(tools: &Tools, args: &Args) -> Result<usize> {
    let mut files = args.files_or(|| fixtures("workloads", "xir"))?;
    let is_bare = |name: &str| args.wants(Part::Resume) && name == BARE_GENERATOR;
    files.retain(|file| args.wants(Part::Run) || is_bare(&stem(file)));
    if !files.is_empty() {
        println!("\nRun time, against -O2. A ratio is our time over LLVM's.");
        println!("{:14}{:>9}{:>9}{:>10}", "", "xirc s", "LLVM s", "ratio");
    }
    let mut rows = Vec::new();
    for file in &files {
        for options in bench_lines(file)? {
            let row = measure(tools, args, file, &options).with_context(|| file.display().to_string())?;
            println!("{:14}{:9.3}{:9.3}{:10.2}", row.name, row.ours, row.theirs, row.ours / row.theirs);
            rows.push(row);
        }
    }
    let ratios: Vec<_> = rows.iter().map(|row| row.ours / row.theirs).collect();
    if ratios.len() > 1 {
        println!("{:32}{:10.2}", "geometric mean", geometric_mean(&ratios));
    }
    for row in rows.iter().filter(|row| is_bare(&row.name)) {
        let [ours, theirs] = [row.ours, row.theirs].map(|seconds| seconds * 1e9 / row.suspensions as f64);
        println!(
            "\nOne suspension and resumption: xirc {ours:.2} ns, LLVM {theirs:.2} ns, ratio {:.2}",
            ours / theirs
        );
    }
    Ok(rows.len())
}

fn measure(tools: &Tools, args: &Args, file: &Path, options: &str) -> Result<Row> {
    let invocation = Invocation::parse(xir_core::Module::parse(&read(file)?)?, options)?;
    let peer = link(tools, &invocation, &tools.emit_llvm(file, invocation.entry())?)?;
    let mut best = race(tools, file, &invocation, &peer)?;
    for _ in 1..args.rounds.get() {
        let row = race(tools, file, &invocation, &peer)?;
        (best.ours, best.theirs) = (best.ours.min(row.ours), best.theirs.min(row.theirs));
    }
    Ok(best)
}

/// Builds the peer's program from `code` and a host. The two are compiled apart, so each step is a real call.
pub(super) fn link(tools: &Tools, invocation: &Invocation, code: &Path) -> Result<PathBuf> {
    let (host, program) = (tools.path("host.c"), tools.path("peer"));
    fs::write(&host, invocation.host(tools.peer)?)?;
    tools.complete(tools.clang("-O2", &program).arg(code).arg(host).arg("-lm"))?;
    Ok(program)
}

/// Runs each side once. They must print the same.
pub(super) fn race(tools: &Tools, file: &Path, invocation: &Invocation, peer: &Path) -> Result<Row> {
    let ours = tools.complete(tools.xirc("run", file).args(invocation.options()).arg("--time"))?;
    let theirs = tools.complete(&mut tools.command(peer))?;
    check_outputs(&ours.stdout, &theirs.stdout)?;
    let suspensions = number_after("suspends", &ours.stdout)? as u64;
    Ok(Row {
        name: stem(file),
        ours: number_after("run", &ours.stderr)?,
        theirs: number_after("run", &theirs.stderr)?,
        suspensions,
    })
}

pub(super) fn number_after(word: &str, text: &str) -> Result<f64> {
    let words: Vec<_> = text.split_whitespace().collect();
    let number = words.windows(2).find_map(|pair| pair[1].parse().ok().filter(|_| pair[0] == word));
    number.with_context(|| format!("no `{word}` and a number in: {text:.200}"))
}
