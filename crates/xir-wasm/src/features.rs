//! Which features are accepted, and the names of the others.

use std::fmt;

use wasmparser::{Validator, WasmFeatures as Flags};

use crate::Error;

/// Reference types are on, because compilers use that proposal's encodings without its values.
pub(crate) const ACCEPTED: Flags = Flags::WASM2.difference(Flags::SIMD);

/// A feature that is not translated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Feature {
    /// Vectors.
    Simd,
    /// Shared memory and atomics.
    Threads,
    /// Structs, arrays and subtyping.
    Gc,
    /// Tags and throwing.
    Exceptions,
    /// References as values, and the instructions that read or change a table.
    References,
    /// Another proposal, by its name.
    Other(&'static str),
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Simd => "SIMD",
            Self::Threads => "threads",
            Self::Gc => "GC",
            Self::Exceptions => "exceptions",
            Self::References => "reference values",
            Self::Other(name) => name,
        })
    }
}

/// A proposal comes before those that it builds on.
const PROPOSALS: &[(Flags, Feature)] = &[
    (Flags::SIMD.union(Flags::RELAXED_SIMD), Feature::Simd),
    (Flags::THREADS.union(Flags::SHARED_EVERYTHING_THREADS), Feature::Threads),
    (Flags::STACK_SWITCHING, Feature::Other("stack switching")),
    (Flags::EXCEPTIONS.union(Flags::LEGACY_EXCEPTIONS), Feature::Exceptions),
    (Flags::GC, Feature::Gc),
    (Flags::FUNCTION_REFERENCES, Feature::References),
    (Flags::TAIL_CALL, Feature::Other("tail calls")),
    (Flags::MEMORY64, Feature::Other("memory64")),
    (Flags::MULTI_MEMORY, Feature::Other("multiple memories")),
    (Flags::EXTENDED_CONST, Feature::Other("extended constant expressions")),
    (Flags::WIDE_ARITHMETIC, Feature::Other("wide arithmetic")),
    (Flags::CUSTOM_PAGE_SIZES, Feature::Other("custom page sizes")),
    (Flags::COMPACT_IMPORTS, Feature::Other("compact imports")),
];

/// Explains why `binary` did not validate. The validator's own words do not always tell a broken module from
/// one that needs a proposal, so this finds a proposal that it cannot do without.
pub(crate) fn diagnose(binary: &[u8], error: wasmparser::Error) -> Error {
    let place = format!("at byte {}", error.offset());
    if wasmparser::Parser::is_component(binary) {
        return Error::Unsupported { feature: Feature::Other("the component model"), place };
    }
    let validate = |flags| Validator::new_with_features(flags).validate_all(binary).map(drop);
    if let Err(error) = validate(Flags::all()) {
        return Error::invalid(error);
    }
    let mut enabled = Flags::all();
    for &(flags, feature) in PROPOSALS {
        enabled.remove(flags);
        if validate(enabled).is_err() {
            return Error::Unsupported { feature, place };
        }
    }
    Error::invalid(error)
}
