//! Vulkan's objects, each owned by a value that destroys it.
//!
//! Every submission is waited for before it returns. So between calls the device is idle: whatever is dropped is
//! not in use, and mapped memory is the host's alone.

mod commands;
mod instance;
mod memory;
mod pipelines;

use std::fmt;
use std::sync::{Mutex, PoisonError};

use ash::vk;

pub(crate) use commands::Commands;
use instance::Instance;
pub(crate) use memory::{Allocation, Mapped};
pub(crate) use pipelines::Pipelines;

use crate::description::choose;
use crate::error::failure;
use crate::{Description, Result};

/// The devices of the system, usable or not, in the order of their numbers.
pub fn devices() -> Result<Vec<Description>> {
    Ok(Instance::new(false)?.devices()?.into_iter().map(|found| found.description).collect())
}

/// Which device to open, and how.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DeviceOptions {
    /// Its number among [`devices`], or a part of its name. By default it is the usable one of the best [`Kind`](crate::Kind).
    pub choice: Option<String>,
    /// Run under Khronos's validation layer: see [`Device::take_complaints`].
    pub validate: bool,
}

/// An open device. Threads may share it; their submissions take turns.
pub struct Device {
    raw: ash::Device,
    description: Description,
    memory: vk::PhysicalDeviceMemoryProperties,
    submitter: Mutex<Submitter>,
    instance: Instance,
}

/// What Vulkan lets only one thread use at a time.
#[derive(Default)]
struct Submitter {
    queue: vk::Queue,
    pool: vk::CommandPool,
    commands: vk::CommandBuffer,
}

impl Device {
    /// Loads Vulkan, and opens a device.
    pub fn open(options: &DeviceOptions) -> Result<Self> {
        let instance = Instance::new(options.validate)?;
        let mut found = instance.devices()?;
        let descriptions: Vec<_> = found.iter().map(|it| it.description.clone()).collect();
        let found = found.swap_remove(choose(&descriptions, options.choice.as_deref())?);
        let has = found.description.features;

        let core = vk::PhysicalDeviceFeatures::default()
            .shader_int64(true)
            .shader_int16(has.int16)
            .shader_float64(has.float64);
        let mut one =
            vk::PhysicalDeviceVulkan11Features::default().storage_buffer16_bit_access(has.storage16);
        let mut two = vk::PhysicalDeviceVulkan12Features::default()
            .buffer_device_address(true)
            .shader_int8(has.int8)
            .storage_buffer8_bit_access(has.storage8);
        let queues =
            [vk::DeviceQueueCreateInfo::default().queue_family_index(found.family).queue_priorities(&[1.0])];
        let info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_features(&core)
            .push_next(&mut one)
            .push_next(&mut two);
        // SAFETY: the device belongs to the instance, and has that family and each feature, or it would be refused.
        let (raw, memory) = unsafe {
            let raw = instance.raw.create_device(found.handle, &info, None).map_err(failure)?;
            (raw, instance.raw.get_physical_device_memory_properties(found.handle))
        };
        let mut device =
            Self { raw, description: found.description, memory, submitter: Mutex::default(), instance };

        let submitter = device.submitter.get_mut().unwrap_or_else(PoisonError::into_inner);
        let pool = vk::CommandPoolCreateInfo::default().queue_family_index(found.family);
        // SAFETY: the device was made with one queue of this family, and nobody else has the pool yet.
        unsafe {
            submitter.queue = device.raw.get_device_queue(found.family, 0);
            submitter.pool = device.raw.create_command_pool(&pool, None).map_err(failure)?;
            let one =
                vk::CommandBufferAllocateInfo::default().command_pool(submitter.pool).command_buffer_count(1);
            submitter.commands = device.raw.allocate_command_buffers(&one).map_err(failure)?[0];
        }
        Ok(device)
    }

    /// What it is and can do.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// Takes the warnings and errors that the validation layer has reported, if it was asked for.
    pub fn take_complaints(&self) -> Vec<String> {
        self.instance.take_complaints()
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        let submitter = self.submitter.get_mut().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: all else that was made from the device borrows it, and so is gone. The pool may be null.
        unsafe {
            self.raw.destroy_command_pool(submitter.pool, None);
            self.raw.destroy_device(None);
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device").field("name", &self.description.name).finish_non_exhaustive()
    }
}
