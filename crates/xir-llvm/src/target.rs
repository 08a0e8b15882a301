//! What depends on the target. Without one, the text suits every 64-bit little-endian CPU.

use std::fmt;
use std::str::FromStr;

use target_lexicon::{Architecture, Endianness, OperatingSystem, PointerWidth, Triple};

use crate::Error;

/// A 64-bit little-endian target of LLVM, parsed from its triple. `nvptx64` and `amdgcn` stand for
/// `nvptx64-nvidia-cuda` and `amdgcn-amd-amdhsa`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target(Triple);

/// The family of a GPU.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Gpu {
    Nvidia,
    Amd,
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let refuse = |why: String| Error::Target { triple: text.into(), why };
        let full = match text {
            "nvptx64" => "nvptx64-nvidia-cuda",
            "amdgcn" => "amdgcn-amd-amdhsa",
            other => other,
        };
        let target = Self(full.parse::<Triple>().map_err(|why| refuse(why.to_string()))?);
        // An AMD GPU has pointers of several widths, and its generic one has 64 bits.
        if target.gpu().is_none() && target.0.pointer_width() != Ok(PointerWidth::U64) {
            return Err(refuse("its pointers do not have 64 bits".into()));
        }
        if target.0.endianness() != Ok(Endianness::Little) {
            return Err(refuse("it is not little-endian".into()));
        }
        Ok(target)
    }
}

/// The triple, as LLVM spells it.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let triple = self.0.to_string();
        match (self.0.architecture, triple.split_once('-')) {
            // Rust's triples name the extensions too.
            (Architecture::Riscv64(_), Some((_, rest))) => write!(f, "riscv64-{rest}"),
            _ => f.write_str(&triple),
        }
    }
}

impl Target {
    /// Whether it is a GPU, for which a module is written as a kernel.
    pub(crate) fn is_gpu(&self) -> bool {
        self.gpu().is_some()
    }

    pub(crate) fn gpu(&self) -> Option<Gpu> {
        match self.0.architecture {
            Architecture::Nvptx64 => Some(Gpu::Nvidia),
            Architecture::AmdGcn => Some(Gpu::Amd),
            _ => None,
        }
    }
}

/// The attributes of every function that is defined.
pub(crate) fn attributes(target: Option<&Target>) -> &'static str {
    match target {
        Some(target) if target.is_gpu() => "nounwind",
        // Windows has probes of its own, and would take this attribute for the name of a function.
        Some(target) if target.0.operating_system == OperatingSystem::Windows => "nounwind uwtable",
        _ => r#"nounwind uwtable "probe-stack"="inline-asm""#,
    }
}

/// How C passes a `uint32_t`. RISC-V, MIPS and LoongArch keep all 32-bit values sign-extended in registers.
pub(crate) fn unsigned_extension(target: Option<&Target>) -> &'static str {
    match target.map(|target| target.0.architecture) {
        Some(Architecture::Powerpc64le) => "zeroext",
        _ => "signext",
    }
}
