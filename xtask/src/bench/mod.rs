//! `cargo xtask bench`: this compiler against LLVM's coroutines.
//!
//! Both sides run as processes, turn by turn, and their outputs must agree. Each figure is the best of its rounds.

mod boundary;
mod compile;
mod depth;
mod frames;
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

use std::fs;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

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
    /// The size of a frame, against -O2
    Frames,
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
            Part::Gpu => false,
            Part::Programs => true,
            Part::Run if !self.files.is_empty() => true,
            _ => self.files.is_empty() && self.programs.is_none(),
        };
        self.part.contains(&part) || self.part.is_empty() && by_default
    }

    fn selects(&self, name: &str) -> bool {
        self.filter.is_empty() || self.filter.iter().any(|text| name.contains(text))
    }

    /// The selected files among those that were given, or else among the part's `own`.
    fn files_or(&self, own: impl FnOnce() -> Result<Vec<PathBuf>>) -> Result<Vec<PathBuf>> {
        let mut files = if self.files.is_empty() { own()? } else { self.files.clone() };
        files.retain(|file| self.selects(&stem(file)));
        Ok(files)
    }
}

/// Prints a table, and says how many rows it has.
type Comparison = fn(&Tools, &Args) -> Result<usize>;

/// Each comparison with the parts that ask for it, in the order in which they run.
const COMPARISONS: [(&[Part], Comparison); 10] = [
    (&[Part::Compile], compile::compare),
    (&[Part::Resume, Part::Run], run::compare),
    (&[Part::Frames], frames::compare),
    (&[Part::Gpu], gpu::compare),
    (&[Part::Boundary], boundary::compare),
    (&[Part::Depth], |_, args| depth::compare(args)),
    (&[Part::Generators], generators::compare),
    (&[Part::Wasm], wasm::compare),
    (&[Part::Lanes], lanes::compare),
    (&[Part::Programs], programs::compare),
];

pub(crate) fn run(args: Args) -> Result<()> {
    let (tools, mut rows) = (Tools::find(&args)?, 0);
    for (parts, compare) in COMPARISONS {
        if parts.iter().any(|&part| args.wants(part)) {
            rows += compare(&tools, &args)?;
        }
    }
    ensure!(rows > 0, "nothing was measured: no shape or `;; bench:` line is selected");
    Ok(())
}

/// The files with this `extension` in `folder`, by name.
fn files_in(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut files = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|it| it == extension));
    files.sort();
    Ok(files)
}

/// The same, for a folder of the project's fixtures.
fn fixtures(folder: &str, extension: &str) -> Result<Vec<PathBuf>> {
    files_in(&fixture(folder), extension)
}

fn fixture(path: &str) -> PathBuf {
    crate::workspace_root().join("fixtures").join(path)
}

fn read(file: &Path) -> Result<String> {
    fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))
}

/// The options of `xirc run` in each `;; bench:` line of `file`.
fn bench_lines(file: &Path) -> Result<Vec<String>> {
    Ok(read(file)?.lines().filter_map(|line| line.strip_prefix(";; bench:")).map(String::from).collect())
}

fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

/// The name of `file` in a table.
fn stem(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into()
}
