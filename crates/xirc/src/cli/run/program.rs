//! The engines: compiling as far as one needs, and handing it a job.

use std::cell::OnceCell;

use coro_runtime::schedule::LaneUse;
use coro_runtime::{Lanes, Native};
use xir_core::{Func, Verified};

use super::args::{Args, Engine};
use super::frames::Job;
use super::outcome::Outcome;
use super::saving::Restored;
use crate::cli::compile::stages;
use crate::cli::input::Input;
use crate::cli::{Console, Failure, perf_map};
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
                perf_map::write(|file| program.write_perf_map(file))?;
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
            perf_map::write(|file| native.executable().write_perf_map(file))?;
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
