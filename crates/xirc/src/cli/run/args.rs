//! The options of `xirc run`.

use std::num::{IntErrorKind, NonZero, ParseIntError};
use std::path::PathBuf;
use std::str::FromStr;

use clap::ValueEnum;
use xir_core::{Const, Scalar};

use crate::Options;
use crate::cli::compile::{CompileArgs, Layout};
use crate::cli::input::Input;

const AFTER_HELP: &str = "\
Output, one item a line:
  ext NAME V ...              a handler ran on these values
  suspend TOKEN NAME=V ...    a suspension, with its exports
  yield TOKEN V ...           a yield of the root
  print V                     a call of @print_i64 or @print_f64, or of an import print_TYPE
  suspends COUNT              with --quiet or --instances
  return V ...                the outcome, or `trap KIND` or `throw V`
  buf NAME V ...              each buffer, at the end

Examples:
  xirc run counter.xir --arg=3
  xirc run renderer.xir --instances 64 --arg=8 --arg=6 '--arg=[0*192]' --scheduler persistent
  xirc run reader.wasm --entry sum --suspend env.read --ext env.read=4,2,0
  xirc run counter.xir --arg=9 --stop-after 4 --save paused; xirc run counter.xir --restore paused";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(in crate::cli) enum Engine {
    /// Interpret the module as written. It has no frames, so to save, restore or schedule it acts as `split`.
    Source,
    /// Interpret it after splitting.
    Split,
    /// Run checked machine code.
    Native,
    /// Run SPIR-V on a Vulkan device.
    Vulkan,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Scheduler {
    /// One instance after another.
    Serial,
    /// The same, but suspensions that nobody needs to see are jumps.
    Fused,
    /// A bounded pool of instances, token by token.
    Wavefront,
    /// Threads that take instances in batches.
    Persistent,
    /// 8 or 16 instances at a time, in vector code.
    Lanes,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum LaneSet {
    /// 8 lanes.
    Avx2,
    /// 16 lanes.
    Avx512,
}

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(in crate::cli) struct Args {
    /// The module, or `-` for standard input.
    pub(super) file: PathBuf,
    /// What runs the program.
    #[arg(long, default_value = "native")]
    pub(super) engine: Engine,
    /// The root's next parameter: a literal, or for a buffer `[1,2,3]`, `[]`, `[V*COUNT]`, `@FILE` (raw,
    /// little-endian) or, for bytes, `str:TEXT`.
    #[arg(long = "arg", value_name = "V", allow_hyphen_values = true)]
    pub(super) args: Vec<String>,
    /// Values handed in turn, over and over, to the writable bindings of an Extension.
    #[arg(long = "ext", value_name = "NAME=V,V,...", value_parser = pair::<String>)]
    pub(super) extensions: Vec<(String, String)>,
    /// Values handed in turn, over and over, to the `takes` of the root's yields [default: zeros].
    #[arg(long, value_name = "V,V,...", allow_hyphen_values = true)]
    pub(super) send: Option<String>,
    /// Continue an instance's Nth suspension, counted from 1, by throwing V into it. It may be repeated.
    #[arg(long = "throw", value_name = "N=V", value_parser = throw)]
    pub(super) throws: Vec<(NonZero<u64>, i64)>,
    /// Write a buffer parameter to a file, raw and little-endian, in place of printing it. WebAssembly has
    /// the buffer `memory`.
    #[arg(long = "out", value_name = "NAME=FILE", value_parser = pair::<PathBuf>)]
    pub(super) outputs: Vec<(String, PathBuf)>,
    /// Count the suspensions in place of printing them and the Extensions.
    #[arg(short, long)]
    quiet: bool,
    /// Report the compile time, the run time and the use of vector lanes on standard error.
    #[arg(long)]
    pub(super) time: bool,
    /// Write /tmp/perf-PID.map, from which `perf` names the machine code.
    #[arg(long)]
    pub(super) perf_map: bool,
    /// Fail, with status 1, if the program suspends more than N times.
    #[arg(long, value_name = "N", alias = "max-suspensions")]
    pub(super) max_suspends: Option<u64>,
    /// The most that an instance's arena can hold, in bytes or with K, M or G. Only used pages take room.
    #[arg(long, value_name = "SIZE", default_value = "256M", value_parser = crate::cli::wasm::size)]
    max_arena: u64,

    /// Run N instances over the same buffers. The first parameter is the instance's number, and has no --arg.
    #[arg(long, value_name = "N", help_heading = "Many instances")]
    pub(super) instances: Option<u32>,
    /// The order in which instances run.
    #[arg(long, default_value = "serial", help_heading = "Many instances")]
    pub(super) scheduler: Scheduler,
    /// The threads of the persistent or the lanes scheduler [default: one for each core, but 1 for lanes].
    #[arg(long, value_name = "N", value_parser = positive::<NonZero<usize>>, help_heading = "Many instances")]
    pub(super) threads: Option<NonZero<usize>>,
    /// The instruction set of the lanes scheduler [default: the widest that this processor has].
    #[arg(long, value_name = "SET", help_heading = "Many instances")]
    pub(super) lanes: Option<LaneSet>,
    /// The most instances that the wavefront scheduler keeps suspended, or that a device holds [default: 4096; on a
    /// device, 262144].
    #[arg(long, value_name = "N", value_parser = positive::<NonZero<u32>>, help_heading = "Many instances")]
    pub(super) pool: Option<NonZero<u32>>,
    /// Have the wavefront scheduler sort each wave by this export.
    #[arg(long, value_name = "EXPORT", alias = "sort", help_heading = "Many instances")]
    pub(super) sort_by: Option<String>,

    /// Stop at the Nth suspension of this run, once its queued handlers have run.
    #[arg(long, value_name = "N", value_parser = positive::<NonZero<u64>>, conflicts_with = "instances", help_heading = "Saving")]
    pub(super) stop_after: Option<NonZero<u64>>,
    /// Print the functions that wait in the stopped instance, innermost first, with their positions.
    #[arg(long, requires = "stop_after", help_heading = "Saving")]
    pub(super) trace: bool,
    /// Save the stopped instance, with its buffers.
    #[arg(
        long,
        value_name = "F",
        requires = "stop_after",
        conflicts_with = "instances",
        help_heading = "Saving"
    )]
    pub(super) save: Option<PathBuf>,
    /// Continue a saved instance of FILE. It needs no --arg; a buffer given anew replaces the saved one.
    #[arg(long, value_name = "F", conflicts_with = "instances", help_heading = "Saving")]
    pub(super) restore: Option<PathBuf>,

    /// The most that WebAssembly memory can grow to, in bytes or with K, M or G. Only used pages take room.
    #[arg(long, value_name = "SIZE", default_value = "4G", value_parser = crate::cli::wasm::size, help_heading = "WebAssembly")]
    pub(super) max_memory: u64,

    #[command(flatten)]
    pub(super) vulkan: super::vulkan::VulkanArgs,
    #[command(flatten)]
    pub(super) compile: CompileArgs,
}

impl Args {
    /// Whether suspensions are counted and not printed.
    pub(super) fn quiet(&self) -> bool {
        self.quiet || self.instances.is_some()
    }

    /// The limit of each instance's arena.
    pub(super) fn arena_bytes(&self) -> usize {
        self.max_arena.try_into().unwrap_or(usize::MAX)
    }

    /// Whether anything is sent or thrown into an instance.
    pub(super) fn replies(&self) -> bool {
        self.send.is_some() || !self.throws.is_empty()
    }

    /// Whether the source engine will not do.
    pub(super) fn needs_frames(&self) -> bool {
        let interleaved =
            matches!(self.scheduler, Scheduler::Wavefront | Scheduler::Persistent | Scheduler::Lanes);
        self.trace || self.save.is_some() || self.restore.is_some() || interleaved && self.instances.is_some()
    }

    /// Whether the run is in vector code. An instance that stops or is restored needs its frame as it is.
    pub(super) fn on_lanes(&self) -> bool {
        let is_whole = self.stop_after.is_none() && self.restore.is_none();
        self.scheduler == Scheduler::Lanes && self.engine == Engine::Native && is_whole
    }

    /// How to compile `input`.
    pub(super) fn options(&self, input: &Input) -> Options {
        let mut options = self
            .compile
            .options(input, if self.scheduler == Scheduler::Wavefront { Layout::Soa } else { Layout::Aos });
        options.trace = self.trace;
        // A device's kernel keeps the frame in registers anyway, and needs the steps for its budget.
        if self.scheduler == Scheduler::Fused && self.engine != Engine::Vulkan {
            (options.split.fused, options.split.count) = (true, true);
            if !self.quiet() || self.stop_after.is_some() || self.max_suspends.is_some() || self.replies() {
                options.split.visible = input.module.tokens.values().cloned().collect();
            }
        }
        options
    }
}

fn pair<T: for<'a> From<&'a str>>(text: &str) -> Result<(String, T), &'static str> {
    let (name, value) = text.split_once('=').ok_or("it has no `=`")?;
    Ok((name.into(), value.into()))
}

fn throw(text: &str) -> Result<(NonZero<u64>, i64), String> {
    let (count, value) = pair::<String>(text)?;
    Ok((positive(&count)?, Const::parse(Scalar::I64, value.trim()).map_err(|why| why.to_string())?.signed()))
}

fn positive<T: FromStr<Err = ParseIntError>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|why: ParseIntError| match why.kind() {
        IntErrorKind::Zero => "it must be at least 1".into(),
        _ => why.to_string(),
    })
}
