//! C through WebAssembly against the same C built natively, and the cost of making it suspendable.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::run::number_after;
use super::tools::{CLANG, Tools};
use super::{Args, fixture, fixtures, geometric_mean, stem};

/// What both targets are built with, so that they compute the same floats with no C library.
const FLOATS: [&str; 2] = ["-fno-math-errno", "-ffp-contract=off"];

/// Prints the part `wasm`, and says how many kernels were measured.
pub(super) fn compare(tools: &Tools, args: &Args) -> Result<usize> {
    let mut kernels = fixtures("wasm/kernels", "c")?;
    kernels.retain(|file| args.selects(&stem(file)));
    if kernels.is_empty() {
        return Ok(0);
    }
    println!("\nC through WebAssembly, with a memory that is fixed or can grow, against the same C at -O2.");
    println!("The last ratio is the time with --suspend over the time without.");
    println!(
        "{:14}{:>10}{:>10}{:>10}{:>10}{:>12}",
        "", "native s", "xirc s", "fixed", "growable", "suspendable"
    );
    let mut columns = [Vec::new(), Vec::new(), Vec::new()];
    for kernel in &kernels {
        let [native, fixed, growable, suspendable] = measure(tools, args, kernel, &fixture("wasm/host.c"))
            .with_context(|| kernel.display().to_string())?;
        let ratios @ [a, b, c] = [fixed / native, growable / native, suspendable / fixed];
        println!("{:14}{native:10.3}{fixed:10.3}{a:10.2}{b:10.2}{c:12.2}", stem(kernel));
        columns.iter_mut().zip(ratios).for_each(|(column, ratio)| column.push(ratio));
    }
    let [a, b, c] = columns.map(|column| geometric_mean(&column));
    println!("{:34}{a:10.2}{b:10.2}{c:12.2}", "geometric mean");
    Ok(kernels.len())
}

/// The best seconds of the native program, then of each of ours. All must give the same checksum.
fn measure(tools: &Tools, args: &Args, kernel: &Path, host: &Path) -> Result<[f64; 4]> {
    let native = tools.path("kernel");
    tools.complete(tools.clang("-O2", &native).args(FLOATS).arg(kernel).arg(host))?;
    let (fixed, growable) = (build(tools, kernel, "FIXED")?, build(tools, kernel, "GROWS")?);
    let run = |module: &Path, options: &[&str]| -> Command {
        let mut command = tools.xirc("run", module);
        command.args(["--entry", "run", "--time", "--quiet"]).args(options);
        command
    };
    let suspendable = run(&fixed, &["--suspend", "env.print_i32"]);
    let mut sides = [tools.command(&native), run(&fixed, &[]), run(&growable, &[]), suspendable];

    let (mut best, mut checksum) = ([f64::INFINITY; 4], None);
    for _ in 0..args.rounds.get() {
        for (command, best) in sides.iter_mut().zip(&mut best) {
            let finished = tools.complete(command)?;
            let outcome = finished.stdout.lines().last().unwrap_or_default();
            let expected = checksum.get_or_insert_with(|| outcome.to_owned());
            ensure!(outcome == expected, "natively it gives `{expected}`, but xirc gives `{outcome}`");
            *best = best.min(number_after("run", &finished.stderr)?);
        }
    }
    Ok(best)
}

fn build(tools: &Tools, kernel: &Path, variant: &str) -> Result<PathBuf> {
    let (module, mut clang) = (tools.path(variant), tools.command(CLANG));
    clang.args(["--target=wasm32", "-O2", "-nostdlib", "-Wl,--no-entry", "-D", variant]).args(FLOATS);
    tools
        .complete(clang.arg(kernel).arg("-o").arg(&module))
        .context("it needs `wasm-ld`, from Debian's `lld-22`")?;
    Ok(module)
}
