//! Memory that kernels can address: the device's own, or the host's.

use std::ops::Deref;
use std::ptr::NonNull;

use ash::vk::{self, BufferUsageFlags as Usage, MemoryPropertyFlags as Property};

use super::Device;
use crate::error::failure;
use crate::{Error, Result};

/// A buffer with memory of its own, whose content is unspecified at first.
pub(crate) struct Allocation<'d> {
    device: &'d Device,
    pub(super) buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    address: u64,
    bytes: u64,
}

impl<'d> Allocation<'d> {
    /// At least `bytes` of the device's own memory. `what` names it in a refusal.
    pub(crate) fn new(device: &'d Device, bytes: u64, what: &str) -> Result<Self> {
        Self::with(device, bytes, what, [Property::DEVICE_LOCAL, Property::empty()])
    }

    /// Its address on the device, which is aligned to 8.
    pub(crate) fn address(&self) -> u64 {
        self.address
    }

    pub(crate) fn len(&self) -> u64 {
        self.bytes
    }

    /// Takes the first type of memory that has the first of `choices`, or else the second.
    fn with(device: &'d Device, bytes: u64, what: &str, choices: [Property; 2]) -> Result<Self> {
        let limit = device.description.buffer_bytes;
        if bytes > limit {
            return Err(device
                .description
                .unsuitable(format!("{what} takes {bytes} bytes, over its limit of {limit}")));
        }
        let bytes = bytes.max(1).next_multiple_of(8);
        let usage = Usage::STORAGE_BUFFER
            | Usage::SHADER_DEVICE_ADDRESS
            | Usage::INDIRECT_BUFFER
            | Usage::TRANSFER_SRC
            | Usage::TRANSFER_DST;
        let mut this =
            Self { device, buffer: vk::Buffer::null(), memory: vk::DeviceMemory::null(), address: 0, bytes };
        // SAFETY: the size is not 0, and the feature for addresses is enabled.
        let needs = unsafe {
            this.buffer = device
                .raw
                .create_buffer(&vk::BufferCreateInfo::default().size(bytes).usage(usage), None)
                .map_err(failure)?;
            device.raw.get_buffer_memory_requirements(this.buffer)
        };
        let types = (0..).zip(device.memory.memory_types_as_slice()).filter(|&(index, ty)| {
            let heap = device.memory.memory_heaps[ty.heap_index as usize];
            needs.memory_type_bits >> index & 1 == 1 && needs.size <= heap.size.min(limit)
        });
        let fitting = choices
            .iter()
            .find_map(|&wanted| types.clone().find(|(_, ty)| ty.property_flags.contains(wanted)));
        let (index, _) = fitting.ok_or(Error::OutOfMemory { on_device: true })?;
        let mut flags = vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
        let info = vk::MemoryAllocateInfo::default()
            .allocation_size(needs.size)
            .memory_type_index(index)
            .push_next(&mut flags);
        // SAFETY: the memory has the size and a type that the buffer asks for, and is bound once.
        unsafe {
            this.memory = device.raw.allocate_memory(&info, None).map_err(failure)?;
            device.raw.bind_buffer_memory(this.buffer, this.memory, 0).map_err(failure)?;
            this.address = device
                .raw
                .get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(this.buffer));
        }
        Ok(this)
    }
}

impl Drop for Allocation<'_> {
    fn drop(&mut self) {
        // SAFETY: no submission that uses them is pending. Either may be null.
        unsafe {
            self.device.raw.destroy_buffer(self.buffer, None);
            self.device.raw.free_memory(self.memory, None);
        }
    }
}

/// An allocation that the host reads and writes in place.
pub(crate) struct Mapped<'d> {
    allocation: Allocation<'d>,
    start: NonNull<u8>,
}

impl<'d> Mapped<'d> {
    pub(crate) fn new(device: &'d Device, bytes: u64, what: &str) -> Result<Self> {
        let coherent = Property::HOST_VISIBLE | Property::HOST_COHERENT;
        let allocation = Allocation::with(device, bytes, what, [coherent | Property::HOST_CACHED, coherent])?;
        // SAFETY: the memory is visible to the host, and not mapped yet. Freeing it unmaps it.
        let start = unsafe {
            device.raw.map_memory(allocation.memory, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty())
        };
        let start =
            NonNull::new(start.map_err(failure)?.cast()).ok_or(Error::OutOfMemory { on_device: false })?;
        Ok(Self { allocation, start })
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping is this long and lives as long as `self`. Its owner submits work that writes it only
        // while holding no slice of it.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.allocation.bytes as usize) }
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `bytes`, and `self` is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.allocation.bytes as usize) }
    }
}

impl<'d> Deref for Mapped<'d> {
    type Target = Allocation<'d>;

    fn deref(&self) -> &Allocation<'d> {
        &self.allocation
    }
}
