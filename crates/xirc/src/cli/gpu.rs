//! `xirc devices`, `xirc emit --spirv`, and the options that they share with `xirc run --engine vulkan`.

use xir_spirv::{FloatControls, Kernels, Scheduler};
use xir_vulkan::{Description, Kind};

use super::compile::{CompileArgs, Layout, stages};
use super::input::Input;
use super::{Console, Failure};
use crate::Pipeline;

#[derive(clap::Args)]
#[command(next_help_heading = "Vulkan")]
pub(super) struct FloatArgs {
    /// Take the device's own division and square root, which are faster and not exact, and its own denormals.
    #[arg(long)]
    fast_math: bool,
    /// Keep denormals by integer arithmetic, where the device does not promise to.
    #[arg(long, conflicts_with = "fast_math")]
    exact_denormals: bool,
}

impl FloatArgs {
    pub(super) fn is_fast(&self) -> bool {
        self.fast_math
    }

    /// `options`, with what these ask for.
    pub(super) fn apply(&self, mut options: xir_spirv::Options, scheduler: Scheduler) -> xir_spirv::Options {
        options.emulate_denormals = self.exact_denormals || options.emulate_denormals && !self.fast_math;
        (options.fast_math, options.scheduler) = (self.fast_math, scheduler);
        options
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum KernelSet {
    /// One kernel, which steps each instance within a budget.
    #[value(alias = "fused")]
    Serial,
    /// A kernel for each continuation, and those that keep the queues.
    Wavefront,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Vulkan")]
pub(super) struct SpirvArgs {
    /// With --spirv, which kernels to write.
    #[arg(long, default_value = "serial")]
    scheduler: KernelSet,
    #[command(flatten)]
    floats: FloatArgs,
}

impl SpirvArgs {
    pub(super) fn compile(
        &self,
        input: &Input,
        compile: &CompileArgs,
        console: &Console<'_>,
    ) -> Result<Kernels, Failure> {
        let (scheduler, layout) = match self.scheduler {
            KernelSet::Serial => (Scheduler::Serial, Layout::Aos),
            KernelSet::Wavefront => (Scheduler::Wavefront, Layout::Soa),
        };
        stages(&mut Pipeline::new(compile.options(input, layout)), input, console, |pipeline| {
            let (split, interface) = pipeline.split(&input.module)?.split.into_parts();
            pipeline.kernels(split, &interface, &self.floats.apply(Default::default(), scheduler))
        })
    }
}

/// Lists each device with what it cannot do or promise.
pub(super) fn devices(console: &Console<'_>) -> Result<(), Failure> {
    for (number, device) in xir_vulkan::devices()?.iter().enumerate() {
        let kind = match device.kind {
            Kind::Discrete => "discrete GPU",
            Kind::Integrated => "integrated GPU",
            Kind::Cpu => "CPU",
            _ => "other",
        };
        console.print(format_args!("{number}: {} ({kind}; {})\n", device.name, device.driver))?;
        for note in notes(device) {
            console.print(format_args!("   {note}\n"))?;
        }
    }
    Ok(())
}

fn notes(device: &Description) -> Vec<String> {
    if let Some(why) = &device.refusal {
        return vec![format!("refused: {why}")];
    }
    let mut notes = vec![format!("a buffer has at most {} bytes", device.buffer_bytes)];
    notes.extend(device.missing_features().map(|name| format!("it lacks {name}")));
    for (ty, controls) in [("f32", device.f32), ("f64", device.f64)] {
        notes.extend(unpromised(controls, false).map(|what| format!("in {ty}, it does not promise {what}")));
    }
    notes
}

/// What `controls` leave to the device, unless that is denormals and they are `emulated`.
pub(super) fn unpromised(controls: FloatControls, emulated: bool) -> impl Iterator<Item = &'static str> {
    let promises = [
        (controls.denormals || emulated, "to keep denormals"),
        (controls.special_values, "to keep signed zeros, infinities and NaNs"),
        (controls.ties_to_even, "to round to nearest even"),
    ];
    promises.into_iter().filter(|promise| !promise.0).map(|promise| promise.1)
}

impl From<xir_vulkan::Error> for Failure {
    fn from(error: xir_vulkan::Error) -> Self {
        Self::Refused(format!("error: {error}"))
    }
}
