//! `cargo xtask bench`: this compiler against LLVM's coroutines.
//!
//! Both sides run as processes, turn by turn, and their outputs must agree. Each figure is the best of its rounds.

mod boundary;
mod compile;
mod depth;
mod generators;
mod gpu;
mod handlers;
mod host;
mod invocation;
mod lanes;
mod outputs;
mod programs;
mod run;
mod tools;
mod wasm;

use std::num::NonZero;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use tools::Tools;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    /// An extern from a Rust host, against one from a C host
    Boundary,
    /// Compile time and peak memory on large modules, against -O0
    Compile,
    /// One suspension and resumption, against -O2
    Resume,
    /// The `;; bench:` lines of the workloads, against -O2
    Run,
    /// One suspension and resumption at two depths of recursion
    Depth,
    /// Generators and tasks in XIR, against the same programs in C++20 at -O2
    Generators,
    /// C kernels through WebAssembly, plain and suspendable, against the same C at -O2
    Wasm,
    /// The renderer on Vulkan and as PTX, against the CPU. It runs only if it is named
    Gpu,
    /// The WASI programs in the folder of --programs, plain and suspendable, against wasmtime
    Programs,
    /// Many instances on vector lanes, against scalar -O2
    Lanes,
}

/// What LLVM is given.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Peer {
    /// The source, with `llvm.coro.*`
    Coro,
    /// Our split module, which compares the back ends alone. It cannot have Extensions
    Split,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Modules in place of the large shapes and the workloads. With them, the default part is `run`
    files: Vec<PathBuf>,
    /// The parts to run [default: all but gpu]
    #[arg(long, value_delimiter = ',')]
    part: Vec<Part>,
    /// A folder of NAME.wasm, each perhaps with NAME.args, NAME.stdin and NAME.data. With it, the default part is
    /// `programs`
    #[arg(long, value_name = "DIR", required_if_eq("part", "programs"))]
    programs: Option<PathBuf>,
    /// Only the shapes and files whose name holds one of these
    #[arg(long, value_name = "TEXT", value_delimiter = ',')]
    filter: Vec<String>,
    /// How often each side is measured
    #[arg(long, default_value = "3")]
    rounds: NonZero<u32>,
    /// The instructions in each large shape, or the side of the GPU's image [default: the shape's own]
    #[arg(long)]
    size: Option<usize>,
    /// What LLVM is given
    #[arg(long, default_value = "coro")]
    peer: Peer,
    /// The seconds after which a process is stopped
    #[arg(long, default_value_t = 120)]
    timeout: u32,
    /// The `xirc` to measure [default: a release build of this workspace's]
    #[arg(long)]
    xirc: Option<PathBuf>,
}

impl Args {
    fn wants(&self, part: Part) -> bool {
        let by_default = match part {
            Part::Programs => true,
            Part::Run if !self.files.is_empty() => true,
            _ => self.files.is_empty() && self.programs.is_none(),
        };
        self.part.contains(&part) || self.part.is_empty() && by_default
    }

    fn selects(&self, name: &str) -> bool {
        self.filter.is_empty() || self.filter.iter().any(|text| name.contains(text))
    }
}

pub(crate) fn run(args: Args) -> Result<()> {
    let tools = Tools::find(&args)?;
    let compiled = if args.wants(Part::Compile) { compile::compare(&tools, &args)? } else { 0 };
    let mut ran = run::compare(&tools, &args)?;
    if args.part.contains(&Part::Gpu) {
        ran += gpu::compare(&tools, &args)?;
    }
    if args.wants(Part::Boundary) {
        ran += boundary::compare(&tools, &args)?;
    }
    if args.wants(Part::Depth) {
        ran += depth::compare(&args)?;
    }
    if args.wants(Part::Generators) {
        ran += generators::compare(&tools, &args)?;
    }
    let kernels = if args.wants(Part::Wasm) { wasm::compare(&tools, &args)? } else { 0 };
    let batches = if args.wants(Part::Lanes) { lanes::compare(&tools, &args)? } else { 0 };
    let folder = args.programs.as_deref().filter(|_| args.wants(Part::Programs));
    let programs = folder.map_or(Ok(0), |folder| programs::compare(&tools, &args, folder))?;
    ensure!(
        compiled + ran + kernels + programs + batches > 0,
        "nothing was measured: no shape or `;; bench:` line is selected"
    );
    Ok(())
}

fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

/// The name of `file` in a table.
fn stem(file: &std::path::Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into()
}
