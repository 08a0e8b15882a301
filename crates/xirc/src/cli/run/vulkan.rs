//! `xirc run --engine vulkan`.

use std::cell::OnceCell;
use std::num::NonZero;

use coro_runtime::Engine;
use coro_runtime::schedule::Batch;
use frame_layout::Interface;
use xir_core::Verified;
use xir_vulkan::{Device, DeviceOptions, Program, RunOptions};

use super::args::{Args, Scheduler};
use super::frames::Job;
use super::host::Printer;
use super::single::SingleInstance;
use super::{Ending, Outcome};
use crate::Pipeline;
use crate::cli::compile::stages;
use crate::cli::gpu::{FloatArgs, unpromised};
use crate::cli::input::Input;
use crate::cli::{Console, Failure};

#[derive(clap::Args)]
#[command(next_help_heading = "Vulkan")]
pub(super) struct VulkanArgs {
    /// The device: its number in `xirc devices`, or a part of its name [default: the best].
    #[arg(long, value_name = "DEVICE")]
    device: Option<String>,
    /// The most steps of an instance in one dispatch [default: 1024].
    #[arg(long, value_name = "N")]
    steps: Option<NonZero<u32>>,
    /// Run under Vulkan's validation layer, and fail if it reports anything.
    #[arg(long)]
    validate: bool,
    #[command(flatten)]
    floats: FloatArgs,
}

/// Opens the device into `opened`, and has it compile the split module.
pub(super) fn compile<'d>(
    args: &Args,
    input: &Input,
    (split, interface): (Verified, Interface),
    pipeline: &mut Pipeline,
    opened: &'d OnceCell<Device>,
    console: &Console<'_>,
) -> Result<Program<'d>, Failure> {
    let scheduler = match args.scheduler {
        Scheduler::Serial | Scheduler::Fused => xir_spirv::Scheduler::Serial,
        Scheduler::Wavefront => xir_spirv::Scheduler::Wavefront,
        _ => return Err(Failure::usage("--engine vulkan has the schedulers serial, fused and wavefront")),
    };
    let mut choice = DeviceOptions::default();
    (choice.choice, choice.validate) = (args.vulkan.device.clone(), args.vulkan.validate);
    let device = Device::open(&choice)?;
    let device = opened.get_or_init(|| device);

    let options = args.vulkan.floats.apply(device.description().kernel_options(), scheduler);
    let kernels = stages(pipeline, input, console, |pipeline| pipeline.kernels(split, &interface, &options))?;
    let needs = kernels.requirements();
    let used = [(needs.float32, "f32", options.f32), (needs.float64, "f64", options.f64)];
    for (_, ty, controls) in used.into_iter().filter(|it| it.0 && !args.vulkan.floats.is_fast()) {
        for what in unpromised(controls, options.emulate_denormals) {
            console.note(format_args!(
                "warning: in {ty}, {} does not promise {what}",
                device.description().name
            ));
        }
    }
    Ok(Program::new(device, kernels)?)
}

pub(super) fn run(job: &Job<'_, '_>, program: &Program<'_>) -> Result<Outcome, Failure> {
    let outcome = launch(job, program)?;
    match &program.device().take_complaints()[..] {
        [] => Ok(outcome),
        complaints => Err(Failure::refused("the validation layer", complaints.join("\n"))),
    }
}

fn launch(job: &Job<'_, '_>, program: &Program<'_>) -> Result<Outcome, Failure> {
    let args = job.shared.args;
    if job.instances.is_none() && (!args.quiet() || args.stop_after.is_some() || job.restored.is_some()) {
        return job.one(program);
    }
    let takes = program.interface().takes();
    let mut single = SingleInstance::new(job.shared, takes);
    let mut options = RunOptions::default();
    options.pool = if job.in_turn { NonZero::new(1) } else { args.pool };
    options.sort_by = args.sort_by.clone();
    options.steps = args.vulkan.steps.unwrap_or(options.steps);
    let batch = Batch::new(0..job.instances.unwrap_or(1), job.scalars, job.buffers);
    let report = match job.instances {
        Some(_) => program.run(&batch, &options, Printer::new(job.shared, takes)),
        None => program.run(&batch, &options, &mut single),
    }?;
    let ending = Ending::of_scheduler(report.fault, job.instances.is_none().then_some(single.results))?;
    Ok(Outcome { suspensions: report.suspensions, ending })
}
