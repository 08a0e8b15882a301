//! The options of every command that compiles, and running stages on behalf of one.

use clap::ValueEnum;

use super::input::Input;
use super::{Console, Failure};
use crate::{Error, Options, Pipeline, Stage, Storage};

/// Frames in a tile of `--layout soa`: a column of bytes then fills a cache line.
const LANES: u32 = 64;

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
    /// The root: the fn or coro that the host starts [default: main].
    #[arg(long, value_name = "NAME")]
    pub(super) entry: Option<String>,
    /// How frames lie in memory [default: aos, but soa for the wavefront scheduler].
    #[arg(long)]
    layout: Option<Layout>,
    /// The decision-diagram nodes that the analysis may use before it widens.
    #[arg(long, value_name = "NODES")]
    budget: Option<u32>,
    /// Print the result of a stage on standard error. Repeat it, or separate stages with commas.
    #[arg(long, value_name = "STAGE", value_delimiter = ',')]
    dump: Vec<Stage>,
}

impl CompileArgs {
    /// The options that these ask for, with `layout` unless they name another.
    pub(super) fn options(&self, layout: Layout) -> Options {
        let mut options = Options { dump: self.dump.clone(), ..Options::default() };
        if let Some(entry) = &self.entry {
            options.entry = entry.strip_prefix('@').unwrap_or(entry).into();
        }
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
    for (stage, text) in pipeline.dumps() {
        console.note(format_args!("; after {stage}\n{}", text.trim_end()));
    }
    result.map_err(|error| input.refuse(&error, &pipeline.options().entry))
}
