//! The names of the stages.

use std::fmt;

/// A stage of the [`crate::Pipeline`], with the check of its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// The certificate: the transitions that can run.
    Analysis,
    /// The frame.
    Layout,
    /// One function for each continuation.
    Split,
    /// The split module, optimised.
    Opt,
    /// The target plan.
    Target,
    /// The logical plan of the state that edges carry.
    Logical,
    /// Registers and spill slots.
    Alloc,
    /// The template proof.
    Proof,
    /// Machine code.
    Encode,
    /// Executable memory.
    Map,
    /// The module without version 2 of XIR in its coros. It comes first.
    Lower,
    /// The coros after each pass that prepares them for layout. Its time counts as that of [`Self::Layout`].
    Prepare,
    /// SPIR-V kernels.
    Spirv,
    /// Vector code.
    Lanes,
}

impl Stage {
    /// Its name in reports and for `--dump`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Lower => "lower",
            Self::Prepare => "prepare",
            Self::Analysis => "analysis",
            Self::Layout => "layout",
            Self::Split => "split",
            Self::Opt => "opt",
            Self::Target => "target",
            Self::Logical => "logical",
            Self::Alloc => "alloc",
            Self::Proof => "proof",
            Self::Encode => "encode",
            Self::Map => "map",
            Self::Spirv => "spirv",
            Self::Lanes => "lanes",
        }
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
