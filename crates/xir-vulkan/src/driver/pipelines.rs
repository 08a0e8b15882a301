//! A pipeline for each kernel of a module.

use std::collections::HashMap;
use std::ffi::CString;

use ash::vk;
use xir_spirv::Kernels;
use xir_spirv::abi::Launch;

use super::Device;
use crate::Result;
use crate::error::failure;

pub(crate) struct Pipelines<'d> {
    device: &'d Device,
    module: vk::ShaderModule,
    pub(super) layout: vk::PipelineLayout,
    pub(super) by_name: HashMap<String, vk::Pipeline>,
}

impl<'d> Pipelines<'d> {
    /// Has the driver compile every kernel, if the device has what they need.
    pub(crate) fn new(device: &'d Device, kernels: &Kernels) -> Result<Self> {
        device.description.admit(kernels)?;
        let (module, layout, by_name) = Default::default();
        let mut this = Self { device, module, layout, by_name };
        let constants = [vk::PushConstantRange::default()
            .stage_flags(vk::ShaderStageFlags::COMPUTE)
            .size(size_of::<Launch>() as u32)];
        let layout = vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&constants);
        // SAFETY: `xir-spirv` writes valid SPIR-V, whose capabilities were just checked. A launch is within the 128
        // bytes of push constants that every device has.
        unsafe {
            let module = vk::ShaderModuleCreateInfo::default().code(kernels.words());
            this.module = device.raw.create_shader_module(&module, None).map_err(failure)?;
            this.layout = device.raw.create_pipeline_layout(&layout, None).map_err(failure)?;
        }
        for name in kernels.entry_points() {
            let entry = CString::new(name.as_str()).expect("a kernel's name has no NUL");
            let stage = vk::PipelineShaderStageCreateInfo::default()
                .stage(vk::ShaderStageFlags::COMPUTE)
                .module(this.module)
                .name(&entry);
            let info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(this.layout);
            // SAFETY: the module has this entry point, which takes only the layout's push constants.
            let made =
                unsafe { device.raw.create_compute_pipelines(vk::PipelineCache::null(), &[info], None) };
            this.by_name.insert(name.clone(), made.map_err(|(_, result)| failure(result))?[0]);
        }
        Ok(this)
    }
}

impl Drop for Pipelines<'_> {
    fn drop(&mut self) {
        // SAFETY: no submission that uses them is pending. The layout and the module may be null.
        unsafe {
            self.by_name.values().for_each(|&pipeline| self.device.raw.destroy_pipeline(pipeline, None));
            self.device.raw.destroy_pipeline_layout(self.layout, None);
            self.device.raw.destroy_shader_module(self.module, None);
        }
    }
}

const _: () = assert!(size_of::<Launch>() <= 128);
