//! The options of every command that compiles, and running stages on behalf of one.

use std::path::Path;

use clap::ValueEnum;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::blame::blame;
use super::input::Input;
use super::wasm::WasmArgs;
use super::{Console, Failure};
use crate::{Error, Options, Pipeline, Stage, Storage};

/// Frames in a tile of `--layout soa`: a column of bytes then fills a cache line.
const LANES: u32 = 64;

/// The values of `--dump`. Deriving them would make `clap` a part of the library's API.
const DUMPS: &[(Stage, &str)] = &[
    (Stage::Lower, "The module after each pass that lowers version 2 of XIR"),
    (Stage::Analysis, "The certificate: the transitions that can run"),
    (Stage::Prepare, "The coros after each pass that changes them, before layout"),
    (Stage::Layout, "The frame"),
    (Stage::Split, "One function for each continuation"),
    (Stage::Opt, "The split module, optimised"),
    (Stage::Target, "The target plan"),
    (Stage::Logical, "The logical plan of the state that edges carry"),
    (Stage::Alloc, "Registers and spill slots"),
    (Stage::Proof, "The template proof"),
    (Stage::Encode, "Machine code"),
    (Stage::Lanes, "The vector plan, under --scheduler lanes"),
];

fn dump_parser() -> impl TypedValueParser<Value = Stage> {
    PossibleValuesParser::new(DUMPS.iter().map(|(stage, help)| PossibleValue::new(stage.name()).help(help)))
        .try_map(|name| {
            DUMPS.iter().map(|dump| dump.0).find(|stage| stage.name() == name).ok_or("no such stage")
        })
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Layout {
    /// Frame after frame.
    Aos,
    /// Tiles of frames, field by field.
    Soa,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Compiling")]
pub(super) struct CompileArgs {
    /// The root: the fn or coro that the host starts, or a WebAssembly export [default: main].
    #[arg(long, value_name = "NAME")]
    pub(super) entry: Option<String>,
    /// How frames lie in memory [default: aos, but soa for the wavefront scheduler].
    #[arg(long)]
    layout: Option<Layout>,
    /// The decision-diagram nodes that the analysis may use before it widens.
    #[arg(long, value_name = "NODES")]
    budget: Option<u32>,
    /// Print the result of a stage on standard error. Repeat it, or separate stages with commas.
    #[arg(long, value_name = "STAGE", value_delimiter = ',', value_parser = dump_parser())]
    dump: Vec<Stage>,
    #[command(flatten)]
    pub(super) wasm: WasmArgs,
}

impl CompileArgs {
    /// Reads the module at `path` as these ask.
    pub(super) fn load(&self, path: &Path) -> Result<Input, Failure> {
        Input::load(path, self.entry.as_deref(), &self.wasm.suspend)
    }

    /// The options that these ask for `input`, with `layout` unless they name another.
    pub(super) fn options(&self, input: &Input, layout: Layout) -> Options {
        let root = input.root.as_deref().or(input.manifest.as_ref().map(|_| xir_wasm::ANY_EXPORT));
        self.options_for(root, input.manifest.is_some(), layout)
    }

    /// The same for any module, given its `root` and whether it was WebAssembly.
    pub(super) fn options_for(&self, root: Option<&str>, is_wasm: bool, layout: Layout) -> Options {
        let mut options = Options { dump: self.dump.clone(), ..Options::default() };
        if let Some(root) = root {
            options.entry = root.into();
        }
        // Endless recursion must trap in WebAssembly.
        options.opt.loop_tail_calls = !is_wasm;
        if let Some(nodes) = self.budget {
            options.analysis = options.analysis.with_budget(nodes);
        }
        if let Layout::Soa = self.layout.unwrap_or(layout) {
            options.split.storage = Storage::Soa { lanes: LANES };
        }
        options
    }
}

/// Runs `stages`, prints the dumps that were asked for, and turns an error into a refusal of `input`.
pub(super) fn stages<T>(
    pipeline: &mut Pipeline,
    input: &Input,
    console: &Console<'_>,
    stages: impl FnOnce(&mut Pipeline) -> Result<T, Error>,
) -> Result<T, Failure> {
    let result = stages(pipeline);
    print_dumps(pipeline, console);
    result.map_err(|error| input.refuse(&error, blame(&error, &input.module, &pipeline.options().entry)))
}

/// Prints the dumps of the stages that have run.
pub(super) fn print_dumps(pipeline: &mut Pipeline, console: &Console<'_>) {
    for (stage, text) in pipeline.take_dumps() {
        console.note(format_args!("; after {stage}\n{}", text.trim_end()));
    }
}

/// Says which of the dumps that were asked for never came.
pub(super) fn warn_of_missing_dumps(pipeline: &Pipeline, console: &Console<'_>) {
    for &stage in &pipeline.options().dump {
        let timed_as = if stage == Stage::Prepare { Stage::Layout } else { stage };
        if pipeline.times().iter().all(|&(name, _)| name != timed_as.name()) {
            console.note(format_args!(
                "warning: --dump {stage}: that stage does not run here; `replay` runs them all"
            ));
        }
    }
}
