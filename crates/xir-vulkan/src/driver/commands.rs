//! Recording commands, and running them to their end.

use std::marker::PhantomData;
use std::sync::PoisonError;

use ash::vk::{self, AccessFlags as Access, PipelineStageFlags as Stage};
use xir_spirv::abi::{GROUP, Launch};
use zerocopy::IntoBytes;

use super::{Allocation, Device, Pipelines};
use crate::Result;
use crate::error::failure;

/// A command buffer that is being recorded. All that it mentions is borrowed for `'a`, until it has run.
pub(crate) struct Commands<'a> {
    device: &'a ash::Device,
    raw: vk::CommandBuffer,
    /// So that `'a` cannot shrink.
    borrows: PhantomData<fn(&'a ()) -> &'a ()>,
}

impl Device {
    /// Runs the commands that `record` gives, after all earlier ones, and waits until the host can see their writes.
    pub(crate) fn submit<'a>(&'a self, record: impl FnOnce(&Commands<'a>)) -> Result {
        let submitter = self.submitter.lock().unwrap_or_else(PoisonError::into_inner);
        let commands = Commands { device: &self.raw, raw: submitter.commands, borrows: PhantomData };
        let once = vk::CommandBufferBeginInfo::default().flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        // SAFETY: the lock makes the pool ours, and its last submission has ended.
        unsafe {
            self.raw
                .reset_command_pool(submitter.pool, vk::CommandPoolResetFlags::empty())
                .map_err(failure)?;
            self.raw.begin_command_buffer(commands.raw, &once).map_err(failure)?;
        }
        commands.barrier();
        record(&commands);
        commands.barrier_before(Stage::HOST, Access::HOST_READ);
        let buffers = [commands.raw];
        // SAFETY: the lock makes the queue ours, and what the commands mention outlives the wait.
        unsafe {
            self.raw.end_command_buffer(commands.raw).map_err(failure)?;
            let submission = vk::SubmitInfo::default().command_buffers(&buffers);
            self.raw.queue_submit(submitter.queue, &[submission], vk::Fence::null()).map_err(failure)?;
            self.raw.queue_wait_idle(submitter.queue).map_err(failure)
        }
    }
}

impl<'a> Commands<'a> {
    /// Lets what follows see all that came before.
    pub(crate) fn barrier(&self) {
        let access = Access::MEMORY_READ | Access::MEMORY_WRITE;
        self.barrier_before(Stage::COMPUTE_SHADER | Stage::DRAW_INDIRECT | Stage::TRANSFER, access);
    }

    /// Copies `bytes` between two allocations, each from an offset.
    pub(crate) fn copy(&self, to: (&'a Allocation<'_>, u64), from: (&'a Allocation<'_>, u64), bytes: u64) {
        assert!(to.0.buffer != from.0.buffer && [to, from].iter().all(|(it, at)| at + bytes <= it.len()));
        if bytes > 0 {
            let region = vk::BufferCopy { src_offset: from.1, dst_offset: to.1, size: bytes };
            // SAFETY: the range is not empty, and lies within two different buffers.
            unsafe { self.device.cmd_copy_buffer(self.raw, from.0.buffer, to.0.buffer, &[region]) }
        }
    }

    pub(crate) fn zero(&self, allocation: &'a Allocation<'_>) {
        // SAFETY: the buffer's size is a multiple of 4.
        unsafe { self.device.cmd_fill_buffer(self.raw, allocation.buffer, 0, vk::WHOLE_SIZE, 0) }
    }

    /// Runs a kernel in at least `invocations`, which fill at most 65,535 groups.
    ///
    /// # Safety
    /// `launch` must describe memory that is as `xir_spirv::abi` says when the kernel runs.
    pub(crate) unsafe fn dispatch(
        &self,
        pipelines: &'a Pipelines<'_>,
        kernel: &str,
        launch: &Launch,
        invocations: u32,
    ) {
        self.bind(pipelines, kernel, launch);
        // SAFETY: the kernel is bound, and the caller vouches for its memory.
        unsafe { self.device.cmd_dispatch(self.raw, invocations.div_ceil(GROUP), 1, 1) }
    }

    /// Runs a kernel in as many groups as `arguments` say, at an offset.
    ///
    /// # Safety
    /// As for [`Self::dispatch`], and a kernel must have written the arguments.
    pub(crate) unsafe fn dispatch_indirect(
        &self,
        pipelines: &'a Pipelines<'_>,
        kernel: &str,
        launch: &Launch,
        arguments: (&'a Allocation<'_>, u64),
    ) {
        self.bind(pipelines, kernel, launch);
        // SAFETY: the kernel is bound, and the caller vouches for its memory and its arguments.
        unsafe { self.device.cmd_dispatch_indirect(self.raw, arguments.0.buffer, arguments.1) }
    }

    fn bind(&self, pipelines: &'a Pipelines<'_>, kernel: &str, launch: &Launch) {
        // SAFETY: the pipeline is this device's, and the layout's push constants are a launch.
        unsafe {
            self.device.cmd_bind_pipeline(
                self.raw,
                vk::PipelineBindPoint::COMPUTE,
                pipelines.by_name[kernel],
            );
            self.device.cmd_push_constants(
                self.raw,
                pipelines.layout,
                vk::ShaderStageFlags::COMPUTE,
                0,
                launch.as_bytes(),
            );
        }
    }

    fn barrier_before(&self, stages: Stage, access: Access) {
        let barrier =
            vk::MemoryBarrier::default().src_access_mask(Access::MEMORY_WRITE).dst_access_mask(access);
        let earlier = Stage::COMPUTE_SHADER | Stage::DRAW_INDIRECT | Stage::TRANSFER;
        // SAFETY: the buffer is recording, and a queue that computes has these stages.
        unsafe {
            self.device.cmd_pipeline_barrier(
                self.raw,
                earlier,
                stages,
                vk::DependencyFlags::empty(),
                &[barrier],
                &[],
                &[],
            )
        }
    }
}
