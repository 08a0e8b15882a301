//! `xirc explain`.

use std::path::PathBuf;

use super::compile::{CompileArgs, Layout, stages, warn_of_missing_dumps};
use super::{Console, Failure};
use crate::Pipeline;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The module, or `-` for standard input.
    file: PathBuf,
    /// Draw the transitions for Graphviz, with the bytes stored on each.
    #[arg(long)]
    dot: bool,
    #[command(flatten)]
    compile: CompileArgs,
}

pub(super) fn run(args: &Args, console: &Console<'_>) -> Result<(), Failure> {
    let input = args.compile.load(&args.file)?;
    let mut pipeline = Pipeline::new(args.compile.options(&input, Layout::Aos));
    let front = stages(&mut pipeline, &input, console, |pipeline| pipeline.split(&input.module))?;
    warn_of_missing_dumps(&pipeline, console);
    let explanation = frame_layout::explain(&front.layout);
    if args.dot {
        return Ok(console.print(explanation.dot())?);
    }
    console.print(explanation)?;
    for child in &front.children {
        console.print(format_args!("\n{}", frame_layout::explain(child)))?;
    }
    Ok(())
}
