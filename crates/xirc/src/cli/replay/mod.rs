//! `xirc replay`.

mod report;

use std::io::{self, Write};
use std::path::PathBuf;

use super::compile::{CompileArgs, Layout, stages};
use super::{Console, Failure, files};
use crate::Pipeline;
use crate::dump::MOST_LISTED;
use report::{Front, Report, Transitions};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The module, or `-` for standard input.
    file: PathBuf,
    /// Print the report as one JSON object.
    #[arg(long)]
    json: bool,
    /// Write the evidence of the template proof, for `xirc verify`.
    #[arg(long, value_name = "OUT")]
    evidence: Option<PathBuf>,
    /// Split as for `run --scheduler fused`.
    #[arg(long)]
    fused: bool,
    #[command(flatten)]
    compile: CompileArgs,
}

pub(super) fn run(args: &Args, console: &Console<'_>) -> Result<(), Failure> {
    let mut input = args.compile.load(&args.file)?;
    let mut options = args.compile.options(&input, Layout::Aos);
    options.split.fused = args.fused;
    let mut pipeline = Pipeline::new(options);
    let source = input.take_module();
    let (front, (verdict, code), evidence) = stages(&mut pipeline, &input, console, |pipeline| {
        // Once recursion is lowered, the order of its tokens no longer shows, so the source is certified too. That
        // comes first to free its certificate early, but a refusal by the pipeline takes precedence over its own.
        let recurses = !source.coro_calls().cycles().is_empty();
        let own = recurses.then(|| Pipeline::new(pipeline.options().clone()).certify(&source)).transpose();
        let own = own.map(|own| own.map(|certificate| Transitions::new(&input.module, &certificate)));
        let continuations = pipeline.split(&source)?;
        let transitions = own?.unwrap_or_else(|| Transitions::new(&input.module, &continuations.certificate));
        let front = Front::new(&input, source.inst_count(), transitions, &continuations);
        let seal = args.evidence.as_ref().map(|_| source.seal());
        drop(source);
        let (split, interface) = pipeline.link(continuations);
        let Some(seal) = seal else {
            return Ok((front, pipeline.checked_code(split, &[interface.start(), interface.step()])?, None));
        };
        let code = pipeline.split_code(split, &interface)?;
        let evidence = code.evidence(seal)?;
        Ok((front, (code.verdict, code.checked), Some(evidence)))
    })?;
    if args.json && front.transitions.unlisted {
        let why = format!(
            "it has more than {MOST_LISTED} transitions, the most that `--json` lists; all stages passed"
        );
        return Err(Failure::refused(&input.name, why));
    }
    if let Some((path, evidence)) = args.evidence.as_ref().zip(evidence) {
        files::write(path, &evidence, console)?;
    }

    let report = Report::new(front, &verdict, &code, input.time, pipeline.times());
    if !args.json {
        return Ok(console.print(report)?);
    }
    let mut out = console.out();
    serde_json::to_writer(&mut *out, &report).map_err(io::Error::from)?;
    Ok(writeln!(out)?)
}
