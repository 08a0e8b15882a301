//! WASI programs against wasmtime's Cranelift, and the cost of making them suspendable.
//!
//! A program is `NAME.wasm`. Beside it there may be `NAME.args`, with one argument a line, `NAME.stdin`, and a
//! folder `NAME.data`, of which each run gets a new copy as `/data`.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::run::number_after;
use super::tools::{Tools, number_at};
use super::{Args, files_in, geometric_mean, stem};

const SUSPEND: [&str; 2] = ["--suspend", "wasi_snapshot_preview1.fd_read"];

/// Run time, processor time of compiling, peak memory of compiling, and code bytes.
type Figures = [f64; 4];
const COLUMNS: [&str; 4] = ["run", "compile", "memory", "code"];

/// Prints the part `programs`, and says how many were measured.
pub(super) fn compare(tools: &Tools, args: &Args) -> Result<usize> {
    let Some(folder) = &args.programs else { return Ok(0) };
    let mut modules = files_in(folder, "wasm")?;
    modules.retain(|file| args.selects(&stem(file)));
    if modules.is_empty() {
        return Ok(0);
    }
    tools
        .complete(tools.command("python3").args(["-c", "import wasmtime"]))
        .context("it needs `pip install wasmtime`")?;

    println!("\nWASI programs: xirc over Cranelift, then xirc with `fd_read` suspendable over xirc without.");
    let row = |name: &str, cells: &[String]| println!("{name:16}{}", cells.concat());
    let show = |ratios: &[f64]| ratios.iter().map(|ratio| format!("{ratio:9.2}")).collect::<Vec<_>>();
    row("", &[COLUMNS, COLUMNS].concat().iter().map(|name| format!("{name:>9}")).collect::<Vec<_>>());
    let mut columns = [const { Vec::new() }; 8];
    for module in &modules {
        let [peer, plain, suspendable] = measure(tools, args, module).with_context(|| stem(module))?;
        let pairs = plain.into_iter().zip(peer).chain(suspendable.into_iter().zip(plain));
        let ratios: Vec<_> = pairs.map(|(ours, base)| ours / base).collect();
        row(&stem(module), &show(&ratios));
        columns.iter_mut().zip(ratios).for_each(|(column, ratio)| column.push(ratio));
    }
    row("geometric mean", &show(&columns.map(|column| geometric_mean(&column))));
    Ok(modules.len())
}

/// The best figures of Cranelift, of ours, and of ours when suspendable. All must print the same.
fn measure(tools: &Tools, args: &Args, module: &Path) -> Result<[Figures; 3]> {
    let beside = |extension| Some(module.with_extension(extension)).filter(|path| path.exists());
    let words = beside("args").map(fs::read_to_string).transpose()?.unwrap_or_default();
    let (input, data) = (beside("stdin").unwrap_or("/dev/null".into()), tools.path("data"));
    let run = |command: &mut Command| -> Result<(f64, Vec<u8>)> {
        let _ = fs::remove_dir_all(&data);
        match beside("data") {
            Some(given) => drop(tools.complete(tools.command("cp").arg("-RL").arg(given).arg(&data))?),
            None => fs::create_dir(&data)?,
        }
        let finished = tools.complete_on(command.args(words.lines()), &input)?;
        let last = finished.stderr.lines().last().unwrap_or_default();
        Ok((number_after("run", last)?, finished.stdout_bytes))
    };

    let mut best = [[f64::INFINITY; 4]; 3];
    for _ in 0..args.rounds.get() {
        let object = tools.path("peer.cwasm");
        let cost = tools.complete(cranelift(tools, "compile").arg(module).arg(&object))?.stdout;
        let sections = tools.complete(tools.command("size").arg("-A").arg(&object))?.stdout;
        let name = module.file_name().unwrap_or_default();
        let (seconds, expected) = run(cranelift(tools, "run").args([&object, &data, &input]).arg(name))?;
        let (cpu, peak) = (number_after("seconds", &cost)?, number_after("kilobytes", &cost)? * 1024.0);
        let mut round = vec![[seconds, cpu, peak, number_after(".text", &sections)?]];

        for options in [&[][..], &SUSPEND] {
            let (compiled, report) = tools.replay(module, options)?;
            let code = number_at("code_bytes", &report)? as f64;
            let mut exec = tools.xirc("exec", "--time".as_ref());
            let (seconds, output) =
                run(exec.args(options).arg(format!("--dir={}::/data", data.display())).arg(module))?;
            ensure!(output == expected, "it prints something else than under wasmtime");
            round.push([seconds, compiled.cpu_seconds, compiled.peak_bytes as f64, code]);
        }
        best.as_flattened_mut()
            .iter_mut()
            .zip(round.as_flattened())
            .for_each(|(best, &new)| *best = best.min(new));
    }
    Ok(best)
}

fn cranelift(tools: &Tools, action: &str) -> Command {
    let mut command = tools.command("python3");
    command.args(["-c", include_str!("cranelift.py"), action]);
    command
}
