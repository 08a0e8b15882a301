//! Kernels on a Vulkan device, under the validation layer. Without one, these tests say that they are left out.

mod command_line;
mod operators;
mod schedulers;

use std::sync::LazyLock;

use xir_gen::tools;
use xirc::vulkan::spirv::{self, Scheduler};
use xirc::vulkan::{Device, DeviceOptions, Error, Program};
use xirc::xir::Verified;
use xirc::{Options, Pipeline, Storage};

use crate::common::Scratch;

const SCHEDULERS: [Scheduler; 2] = [Scheduler::Serial, Scheduler::Wavefront];

/// The device, or else the test is left out.
fn device() -> Option<&'static Device> {
    static DEVICE: LazyLock<Result<Device, Error>> = LazyLock::new(|| {
        let mut options = DeviceOptions::default();
        options.validate = true;
        Device::open(&options)
    });
    DEVICE.as_ref().inspect_err(|why| tools::leave_out(why)).ok().filter(|_| tools::have(&["spirv-val"]))
}

/// Gives `test` the program of `source` under `scheduler`, with the options that `adjust` leaves.
fn on_device(
    source: &Verified,
    scheduler: Scheduler,
    adjust: fn(&mut spirv::Options),
    test: impl FnOnce(&Program<'_>),
) {
    let Some(device) = device() else { return };
    let (mut options, mut kernel_options) = (Options::default(), device.description().kernel_options());
    if scheduler == Scheduler::Wavefront {
        options.split.storage = Storage::Soa { lanes: 5 };
    }
    kernel_options.scheduler = scheduler;
    adjust(&mut kernel_options);
    let mut pipeline = Pipeline::new(options);
    let (split, interface) = pipeline.split(source).unwrap().split.into_parts();
    let kernels = pipeline.kernels(split, &interface, &kernel_options).unwrap();

    let scratch = Scratch::new();
    let file = scratch
        .write("m.spv", kernels.words().iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>());
    tools::run(file.parent().unwrap(), "spirv-val", "--target-env vulkan1.2 m.spv");
    test(&Program::new(device, kernels).unwrap());
    assert_eq!(device.take_complaints(), [""; 0]);
}
