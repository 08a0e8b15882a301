//! What a device can do, and whether that is enough.

use xir_spirv::{FloatControls, Kernels, Options};

use crate::{Error, Result};

/// Earlier releases of lavapipe compute wrong results: in 22.3, loops silently end after 65,535 turns.
const FIRST_GOOD_LAVAPIPE: u32 = 25;

/// Lavapipe ignores the conditions of loops and selections that are nested deeper than 80, and adds some itself.
const LAVAPIPE_NESTING: usize = 72;

/// A driver inlines every call. Past this many instructions it would take gigabytes, if it ever ended.
const MOST_INLINED: u64 = 1 << 22;

/// What sort of device it is, from the one that is preferred most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Kind {
    /// A GPU with memory of its own.
    Discrete,
    /// A GPU that shares the host's memory.
    Integrated,
    /// A virtual GPU, or an unknown sort.
    Other,
    /// Software on the host's processor.
    Cpu,
}

/// The optional features that kernels may need.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Features {
    pub(crate) int8: bool,
    pub(crate) int16: bool,
    pub(crate) float64: bool,
    pub(crate) storage8: bool,
    pub(crate) storage16: bool,
}

/// A device, as its driver reports it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Description {
    /// Its name.
    pub name: String,
    /// Its driver's name and version.
    pub driver: String,
    /// Its sort.
    pub kind: Kind,
    /// What it can promise of `f32`.
    pub f32: FloatControls,
    /// What it can promise of `f64`.
    pub f64: FloatControls,
    /// The most bytes in one buffer.
    pub buffer_bytes: u64,
    /// Why it can run nothing, if so.
    pub refusal: Option<String>,
    pub(crate) features: Features,
    pub(crate) is_lavapipe: bool,
}

impl Description {
    /// The options that keep XIR's meaning best on it: all that it can promise is asked for. A device that is a
    /// CPU is used for its results and not for its speed, so there denormals are emulated if need be.
    pub fn kernel_options(&self) -> Options {
        let mut options = Options::default();
        (options.f32, options.f64, options.emulate_denormals) = (self.f32, self.f64, self.kind == Kind::Cpu);
        options
    }

    /// The Vulkan names of the features that it lacks, of those that some kernels need.
    pub fn missing_features(&self) -> impl Iterator<Item = &'static str> {
        self.features.named().into_iter().filter(|&(_, has)| !has).map(|(name, _)| name)
    }

    pub(crate) fn unsuitable(&self, why: impl Into<String>) -> Error {
        Error::Unsuitable { device: self.name.clone(), why: why.into() }
    }

    /// Checks all that `kernels` need.
    pub(crate) fn admit(&self, kernels: &Kernels) -> Result {
        let (needs, options) = (kernels.requirements(), kernels.options());
        let xir_spirv::Requirements { int8, int16, float64, storage8, storage16, .. } = needs;
        let needed = Features { int8, int16, float64, storage8, storage16 }.named();
        if let Some(name) = self.missing_features().find(|&name| needed.contains(&(name, true))) {
            return Err(self.unsuitable(format!("it lacks the feature {name}")));
        }
        for (ty, asked, given) in [("f32", options.f32, self.f32), ("f64", options.f64, self.f64)] {
            let promises = |it: FloatControls| [it.denormals, it.special_values, it.ties_to_even];
            let is_used = if ty == "f32" { needs.float32 } else { float64 };
            if is_used
                && promises(asked).into_iter().zip(promises(given)).any(|(asked, given)| asked && !given)
            {
                return Err(self.unsuitable(format!("it lacks a float control that is asked of {ty}")));
            }
        }
        if needs.inlined_size > MOST_INLINED {
            return Err(self.unsuitable(format!(
                "with every call inlined, it is over the limit of {MOST_INLINED} instructions"
            )));
        }
        if self.is_lavapipe && needs.nesting > LAVAPIPE_NESTING {
            return Err(self.unsuitable(format!(
                "its calls and loops nest deeper than lavapipe's limit of {LAVAPIPE_NESTING}"
            )));
        }
        Ok(())
    }
}

impl Features {
    fn named(self) -> [(&'static str, bool); 5] {
        [
            ("shaderInt8", self.int8),
            ("shaderInt16", self.int16),
            ("shaderFloat64", self.float64),
            ("storageBuffer8BitAccess", self.storage8),
            ("storageBuffer16BitAccess", self.storage16),
        ]
    }
}

/// Why the lavapipe whose driver information is `info`, as in `Mesa 22.3.6 (LLVM 15.0.6)`, must not be used.
pub(crate) fn lavapipe_refusal(info: &str) -> Option<String> {
    let version = info.split(' ').nth(1)?;
    let major: u32 = version.split('.').next()?.parse().ok()?;
    let why = || format!("lavapipe {version} computes wrong results; use {FIRST_GOOD_LAVAPIPE} or later");
    (major < FIRST_GOOD_LAVAPIPE).then(why)
}

/// The index of the device that `choice` names by number or by a part of its name, or else of the best.
pub(crate) fn choose(devices: &[Description], choice: Option<&str>) -> Result<usize> {
    let best = |fits: &dyn Fn(usize) -> bool| {
        (0..devices.len())
            .filter(|&at| fits(at))
            .min_by_key(|&at| (devices[at].refusal.is_some(), devices[at].kind))
    };
    let any = best(&|_| true).ok_or(Error::NoDevice)?;
    let index = match choice.map(|text| (text, text.parse::<usize>(), text.to_lowercase())) {
        None => any,
        Some((text, number, part)) => {
            let is_named = |at: usize| {
                let device = &devices[at];
                device.name.to_lowercase().contains(&part) || device.is_lavapipe && part == "lavapipe"
            };
            // A number that is no index may be a part of a name, as 4090 is.
            let numbered = number.ok().filter(|&number| number < devices.len());
            numbered
                .or_else(|| best(&is_named).filter(|_| part.len() > 2))
                .ok_or_else(|| Error::NoSuchDevice(text.into()))?
        }
    };
    devices[index].refusal.as_ref().map_or(Ok(index), |why| Err(devices[index].unsuitable(why)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn device(name: &str, kind: Kind, refusal: Option<String>) -> Description {
        let features = Features { int8: true, int16: true, float64: false, storage8: true, storage16: true };
        let (name, (driver, f32, f64, buffer_bytes)) = (name.into(), Default::default());
        Description {
            name,
            driver,
            kind,
            f32,
            f64,
            buffer_bytes,
            refusal,
            features,
            is_lavapipe: kind == Kind::Cpu,
        }
    }

    #[test]
    fn the_best_usable_device_is_chosen_and_an_old_lavapipe_is_refused_by_name() {
        assert_eq!(lavapipe_refusal("Mesa 25.0.7-2~bpo12+1 (LLVM 15.0.6)"), None);
        let old = device("llvmpipe", Kind::Cpu, lavapipe_refusal("Mesa 22.3.6 (LLVM 15.0.6)"));
        let devices =
            [old, device("Arc 140", Kind::Integrated, None), device("RTX 4090", Kind::Discrete, None)];
        assert_eq!(
            [None, Some("1"), Some("arc"), Some("4090")].map(|it| choose(&devices, it)),
            [2, 1, 1, 2].map(Ok)
        );
        assert_eq!(choose(&devices, Some("4")), Err(Error::NoSuchDevice("4".into())));
        assert_eq!(choose(&[], None), Err(Error::NoDevice));
        for refusal in [choose(&devices, Some("lavapipe")), choose(&devices[..1], None)] {
            let message = refusal.unwrap_err().to_string();
            assert!(message.contains("cannot run") && message.contains("lavapipe 22.3.6"), "{message}");
        }
    }

    #[test]
    fn a_missing_feature_or_promise_is_named() {
        let admit = |ty: &str, denormals| {
            let text =
                format!("xir 1\nfn @main(%x: {ty}) -> {ty} {{\nstart:\n%y = add {ty} %x, 1\nret %y\n}}");
            let source = xir_core::Module::parse(&text).unwrap();
            let certificate =
                coro_analysis::analyze(&source, source.func("main").unwrap(), &Default::default()).unwrap();
            let layout = frame_layout::layout(&source, &certificate, &Default::default()).unwrap();
            let split = coro_split::split(&source, &certificate, &layout, &Default::default()).unwrap();
            let mut options = Options::default();
            options.f32.denormals = denormals;
            let kernels = xir_spirv::compile(split.module(), split.interface(), &options).unwrap();
            device("Arc", Kind::Integrated, None).admit(&kernels).map_err(|why| why.to_string())
        };
        assert_eq!((admit("f32", false), admit("i32", true)), (Ok(()), Ok(())));
        assert_eq!(
            admit("f64", false).unwrap_err(),
            "Arc cannot run this program: it lacks the feature shaderFloat64"
        );
        assert!(admit("f32", true).unwrap_err().contains("float control"));
    }
}
