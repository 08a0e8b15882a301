//! What kernels to write, and what they may assume of floats.

/// How instances share a device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scheduler {
    /// One kernel, in which each invocation steps its instance within a budget. A small frame in AoS stays in
    /// registers meanwhile.
    #[default]
    Serial,
    /// A kernel for each continuation, over a queue of the instances that wait at its token. It suits SoA.
    Wavefront,
}

/// What the device is asked to promise of one float type. Each needs the like property of
/// `VkPhysicalDeviceFloatControlsProperties`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FloatControls {
    /// Denormals are kept. By default they are left to the device, since some cannot promise it.
    pub denormals: bool,
    /// Signed zeros, infinities and NaNs are kept. The default is true.
    pub special_values: bool,
    /// Results round to nearest even. The default is true.
    pub ties_to_even: bool,
}

impl Default for FloatControls {
    fn default() -> Self {
        Self { denormals: false, special_values: true, ties_to_even: true }
    }
}

/// How to compile.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Which kernels to write.
    pub scheduler: Scheduler,
    /// Take the device's own division and square root, which may be a few units in the last place off.
    pub fast_math: bool,
    /// Keep denormals by integer arithmetic, in each type whose [`FloatControls::denormals`] is false. An addition,
    /// multiplication or comparison then takes tens of instructions.
    pub emulate_denormals: bool,
    /// The promises about `f32`.
    pub f32: FloatControls,
    /// The promises about `f64`.
    pub f64: FloatControls,
}
