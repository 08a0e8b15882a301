//! The engines: compiling as far as one needs, and handing it a job.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::process;

use coro_runtime::schedule::LaneUse;
use coro_runtime::{Lanes, Native};
use xir_core::{Func, Verified};

use super::args::{Args, Engine};
use super::frames::Job;
use super::outcome::Outcome;
use super::saving::Restored;
use crate::cli::compile::stages;
use crate::cli::input::Input;
use crate::cli::{Console, Failure};
use crate::{Interpreted, Pipeline};

/// What runs the program.
pub(super) enum Program<'d> {
    Source,
    Split(Box<Interpreted>),
    Native(Box<Native>),
    Vulkan(Box<xir_vulkan::Program<'d>>),
    Lanes(Box<Lanes>),
}

impl<'d> Program<'d> {
    /// The engine that `args` ask for, and the split module if it is to be saved.
    pub(super) fn compile(
        args: &Args,
        input: &Input,
        restored: Option<&Restored>,
        pipeline: &mut Pipeline,
        device: &'d OnceCell<xir_vulkan::Device>,
        console: &Console<'_>,
    ) -> Result<(Self, Option<Verified>), Failure> {
        if args.engine == Engine::Source && !args.needs_frames() {
            // The certificate is not used, but whether the module is valid is judged on it.
            stages(pipeline, input, console, |pipeline| pipeline.certify(&input.module))?;
            return Ok((Self::Source, None));
        }
        if args.on_lanes() {
            let isa = super::lanes::forced(args)?;
            let program =
                stages(pipeline, input, console, |pipeline| pipeline.compile_lanes(&input.module, isa))?;
            if args.perf_map {
                write_lines(|file| program.write_perf_map(file))?;
            }
            return Ok((Self::Lanes(program.into()), None));
        }
        let (split, interface) = match restored {
            Some(Restored { saved, .. }) => (saved.module().clone(), saved.interface().clone()),
            None => {
                stages(pipeline, input, console, |pipeline| pipeline.split(&input.module))?.split.into_parts()
            }
        };
        let kept = args.save.as_ref().map(|_| split.clone());
        if args.engine == Engine::Vulkan {
            let program = super::vulkan::compile(args, input, (split, interface), pipeline, device, console)?;
            return Ok((Self::Vulkan(program.into()), kept));
        }
        if args.engine != Engine::Native {
            return Ok((Self::Split(Interpreted::new(split, interface)?.into()), kept));
        }
        let native = stages(pipeline, input, console, |pipeline| pipeline.native(split, interface))?;
        if args.perf_map {
            write_perf_map(&native)?;
        }
        Ok((Self::Native(native.into()), kept))
    }

    /// Runs `job`, which starts at `root`, and says how it used the vector lanes if it asked for them.
    pub(super) fn run(&self, job: &Job<'_, '_>, root: Func) -> Result<(Outcome, Option<LaneUse>), Failure> {
        let outcome = match self {
            Self::Source => super::source::run(job.shared, job.source, root, job.scalars, job.buffers),
            Self::Split(engine) => job.run(&**engine)?,
            Self::Native(engine) => job.run(&**engine)?,
            Self::Vulkan(program) => super::vulkan::run(job, program)?,
            Self::Lanes(program) if job.in_turn => job.run(program.scalar())?,
            Self::Lanes(program) => return job.on_lanes(program),
        };
        Ok((outcome, None))
    }
}

/// Anyone can put a link where the map belongs, so it is always a new file.
fn write_lines(lines: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<(), Failure> {
    let path = &format!("/tmp/perf-{}.map", process::id());
    let file =
        File::create_new(path).or_else(|_| fs::remove_file(path).and_then(|()| File::create_new(path)));
    let written = file.map(BufWriter::new).and_then(|mut file| lines(&mut file).and_then(|()| file.flush()));
    written.map_err(|why| Failure::refused(format_args!("cannot write {path}"), why))
}

pub(in crate::cli) fn write_perf_map(native: &Native) -> Result<(), Failure> {
    write_lines(|file| native.executable().write_perf_map(file))
}
