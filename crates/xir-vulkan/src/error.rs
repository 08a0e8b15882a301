//! What can go wrong outside the program.

use ash::vk;

/// Why a device cannot be opened, or a run cannot go on. A program's own faults are no such error.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system has no Vulkan loader.
    #[error("Vulkan is not installed: {0}")]
    NoLoader(String),
    /// The loader finds no driver, or the drivers find no device.
    #[error("Vulkan has no driver with a device; install one for your GPU, or Mesa's lavapipe 25 or later")]
    NoDevice,
    /// [`DeviceOptions::choice`](crate::DeviceOptions::choice) fits no device.
    #[error("no Vulkan device has the number or name `{0}`")]
    NoSuchDevice(String),
    /// Validation was asked for, and its layer is not installed.
    #[error("Vulkan's validation layers are not installed")]
    NoValidation,
    /// The device cannot run these kernels, or any.
    #[error("{device} cannot run this program: {why}")]
    Unsuitable {
        /// Its name.
        device: String,
        /// The missing feature, the limit, or the fault of its driver.
        why: String,
    },
    /// Buffers overlap in such a way that no one copy aligns the elements of all.
    #[error("a GPU cannot run on buffers that overlap at offsets that their elements' sizes do not divide")]
    Misaligned,
    /// Steps, which cannot pause, called externs more often than the log holds. Those calls are lost.
    #[error(
        "a GPU cannot run this program: the calls of externs within one dispatch overflow the log of {0} bytes"
    )]
    LogOverflow(u64),
    /// The device or the host has no memory left.
    #[error("there is no memory left for Vulkan on the {}", if *on_device { "device" } else { "host" })]
    OutOfMemory {
        /// Which of the two.
        on_device: bool,
    },
    /// The device was reset or removed. It must be opened again.
    #[error("the Vulkan device was lost; a step may have run for longer than the system allows")]
    DeviceLost,
    /// The driver failed otherwise, with this `VkResult`.
    #[error("the Vulkan driver failed: {}", vk::Result::from_raw(*.0))]
    Driver(i32),
}

/// The error for a call's `result`.
pub(crate) fn failure(result: vk::Result) -> Error {
    match result {
        vk::Result::ERROR_INCOMPATIBLE_DRIVER => Error::NoDevice,
        vk::Result::ERROR_LAYER_NOT_PRESENT => Error::NoValidation,
        vk::Result::ERROR_OUT_OF_HOST_MEMORY => Error::OutOfMemory { on_device: false },
        vk::Result::ERROR_OUT_OF_DEVICE_MEMORY => Error::OutOfMemory { on_device: true },
        vk::Result::ERROR_DEVICE_LOST => Error::DeviceLost,
        other => Error::Driver(other.as_raw()),
    }
}
