//! The loader, the validation layer's reports, and what each device can do.

use std::ffi::{CStr, FromBytesUntilNulError, c_void};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use ash::ext::debug_utils;
use ash::vk;
use xir_spirv::FloatControls;

use crate::description::{Features, lavapipe_refusal};
use crate::error::failure;
use crate::{Description, Error, Kind, Result};

/// It is never unloaded, since drivers may leave threads behind.
static LOADER: LazyLock<Result<ash::Entry>> = LazyLock::new(|| {
    // SAFETY: the system's Vulkan loader is trusted, as its drivers are.
    unsafe { ash::Entry::load() }.map_err(|why| Error::NoLoader(why.to_string()))
});

type Complaints = Mutex<Vec<String>>;

pub(super) struct Instance {
    pub(super) raw: ash::Instance,
    messenger: Option<(debug_utils::Instance, vk::DebugUtilsMessengerEXT)>,
    /// The messenger holds its address.
    complaints: Arc<Complaints>,
}

pub(super) struct Found {
    pub(super) handle: vk::PhysicalDevice,
    /// The family of queues that can compute.
    pub(super) family: u32,
    pub(super) description: Description,
}

impl Instance {
    pub(super) fn new(validate: bool) -> Result<Self> {
        let loader = LOADER.as_ref().map_err(Error::clone)?;
        let application =
            vk::ApplicationInfo::default().engine_name(c"xirc").api_version(vk::API_VERSION_1_2);
        let (layers, extensions) = ([c"VK_LAYER_KHRONOS_validation".as_ptr()], [debug_utils::NAME.as_ptr()]);
        let mut info = vk::InstanceCreateInfo::default().application_info(&application);
        if validate {
            info = info.enabled_layer_names(&layers).enabled_extension_names(&extensions);
        }
        // SAFETY: the names are static C strings.
        let raw = unsafe { loader.create_instance(&info, None) }.map_err(failure)?;
        let mut instance = Self { raw, messenger: None, complaints: Arc::default() };
        if validate {
            use vk::{DebugUtilsMessageSeverityFlagsEXT as Severity, DebugUtilsMessageTypeFlagsEXT as Type};
            let functions = debug_utils::Instance::new(loader, &instance.raw);
            let info = vk::DebugUtilsMessengerCreateInfoEXT::default()
                .message_severity(Severity::WARNING | Severity::ERROR)
                .message_type(Type::VALIDATION | Type::PERFORMANCE)
                .pfn_user_callback(Some(complain))
                .user_data(Arc::as_ptr(&instance.complaints).cast_mut().cast());
            // SAFETY: the extension is enabled, and `drop` destroys the messenger before the complaints go.
            let messenger =
                unsafe { functions.create_debug_utils_messenger(&info, None) }.map_err(failure)?;
            instance.messenger = Some((functions, messenger));
        }
        Ok(instance)
    }

    pub(super) fn take_complaints(&self) -> Vec<String> {
        std::mem::take(&mut self.complaints.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn devices(&self) -> Result<Vec<Found>> {
        // SAFETY: the instance is alive.
        match unsafe { self.raw.enumerate_physical_devices() } {
            Ok(handles) if !handles.is_empty() => {
                Ok(handles.into_iter().map(|handle| self.describe(handle)).collect())
            }
            // That is how the loader says that its drivers found nothing.
            Ok(_) | Err(vk::Result::ERROR_INITIALIZATION_FAILED) => Err(Error::NoDevice),
            Err(other) => Err(failure(other)),
        }
    }

    fn describe(&self, handle: vk::PhysicalDevice) -> Found {
        let (mut limits, mut more) = (
            vk::PhysicalDeviceVulkan11Properties::default(),
            vk::PhysicalDeviceVulkan12Properties::default(),
        );
        let (mut one, mut two) =
            (vk::PhysicalDeviceVulkan11Features::default(), vk::PhysicalDeviceVulkan12Features::default());
        // SAFETY: the handle is this instance's, and the structures of version 1.2 go only to a device that has it.
        let (basic, core, families) = unsafe {
            let basic = self.raw.get_physical_device_properties(handle);
            if basic.api_version >= vk::API_VERSION_1_2 {
                let mut properties =
                    vk::PhysicalDeviceProperties2::default().push_next(&mut limits).push_next(&mut more);
                self.raw.get_physical_device_properties2(handle, &mut properties);
                let mut features =
                    vk::PhysicalDeviceFeatures2::default().push_next(&mut one).push_next(&mut two);
                self.raw.get_physical_device_features2(handle, &mut features);
            }
            (
                basic,
                self.raw.get_physical_device_features(handle),
                self.raw.get_physical_device_queue_family_properties(handle),
            )
        };
        let family = families.iter().position(|family| family.queue_flags.contains(vk::QueueFlags::COMPUTE));
        let (info, is_lavapipe) =
            (text(more.driver_info_as_c_str()), more.driver_id == vk::DriverId::MESA_LLVMPIPE);
        let essentials = [
            (basic.api_version >= vk::API_VERSION_1_2, "Vulkan 1.2"),
            (family.is_some(), "a queue that can compute"),
            (core.shader_int64 != 0, "the feature shaderInt64"),
            (two.buffer_device_address != 0, "the feature bufferDeviceAddress"),
        ];
        let lack = essentials
            .iter()
            .find(|essential| !essential.0)
            .map(|essential| format!("it lacks {}", essential.1));
        let [f32, f64] = float_controls(&more);
        let description = Description {
            name: text(basic.device_name_as_c_str()),
            driver: format!("{} {info}", text(more.driver_name_as_c_str())),
            kind: match basic.device_type {
                vk::PhysicalDeviceType::DISCRETE_GPU => Kind::Discrete,
                vk::PhysicalDeviceType::INTEGRATED_GPU => Kind::Integrated,
                vk::PhysicalDeviceType::CPU => Kind::Cpu,
                _ => Kind::Other,
            },
            f32,
            f64,
            buffer_bytes: limits.max_memory_allocation_size,
            refusal: lavapipe_refusal(&info).filter(|_| is_lavapipe).or(lack),
            features: Features {
                int8: two.shader_int8 != 0,
                int16: core.shader_int16 != 0,
                float64: core.shader_float64 != 0,
                storage8: two.storage_buffer8_bit_access != 0,
                storage16: one.storage_buffer16_bit_access != 0,
            },
            is_lavapipe,
        };
        Found { handle, family: family.unwrap_or(0) as u32, description }
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: a `Device` destroys what it made before it drops its instance.
        unsafe {
            if let Some((functions, messenger)) = &self.messenger {
                functions.destroy_debug_utils_messenger(*messenger, None);
            }
            self.raw.destroy_instance(None);
        }
    }
}

/// For `f32` and `f64`. Where a device cannot set the two apart, a promise counts only if it holds of both.
fn float_controls(it: &vk::PhysicalDeviceVulkan12Properties<'_>) -> [FloatControls; 2] {
    let pair = |single: vk::Bool32, double: vk::Bool32, independence| match independence {
        vk::ShaderFloatControlsIndependence::NONE => [single != 0 && double != 0; 2],
        _ => [single != 0, double != 0],
    };
    let denormals = pair(
        it.shader_denorm_preserve_float32,
        it.shader_denorm_preserve_float64,
        it.denorm_behavior_independence,
    );
    let ties = pair(
        it.shader_rounding_mode_rte_float32,
        it.shader_rounding_mode_rte_float64,
        it.rounding_mode_independence,
    );
    let special =
        [it.shader_signed_zero_inf_nan_preserve_float32, it.shader_signed_zero_inf_nan_preserve_float64];
    [0, 1].map(|at| {
        let mut controls = FloatControls::default();
        (controls.denormals, controls.ties_to_even, controls.special_values) =
            (denormals[at], ties[at], special[at] != 0);
        controls
    })
}

fn text(name: std::result::Result<&CStr, FromBytesUntilNulError>) -> String {
    name.unwrap_or_default().to_string_lossy().into()
}

unsafe extern "system" fn complain(
    _: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
    complaints: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: Vulkan passes valid data, and the address that `Instance::new` gave it.
    let (message, complaints) = unsafe { ((*data).message_as_c_str(), &*complaints.cast::<Complaints>()) };
    complaints
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .push(message.unwrap_or_default().to_string_lossy().into());
    vk::FALSE
}
