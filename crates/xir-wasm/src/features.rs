//! Which features are accepted, and the names of the others.

use std::fmt;

use wasmparser::{Validator, WasmFeatures as Flags};

use crate::Error;
use crate::read::Wasm;

/// Reference types are on, because compilers use that proposal's encodings without its values.
pub(crate) const ACCEPTED: Flags = Flags::WASM2
    .difference(Flags::SIMD)
    .union(Flags::EXCEPTIONS)
    .union(Flags::EXTENDED_CONST)
    .union(Flags::TAIL_CALL);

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
    /// Exceptions in their form before the standard: `try`, `catch`, `rethrow` and `delegate`.
    Exceptions,
    /// References other than `exnref` as values, and the instructions that read or change a table.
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
            Self::Exceptions => "legacy exceptions",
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
    (Flags::LEGACY_EXCEPTIONS, Feature::Exceptions),
    (Flags::GC, Feature::Gc),
    (Flags::FUNCTION_REFERENCES, Feature::References),
    (Flags::MEMORY64, Feature::Other("memory64")),
    (Flags::MULTI_MEMORY, Feature::Other("multiple memories")),
    (Flags::WIDE_ARITHMETIC, Feature::Other("wide arithmetic")),
    (Flags::CUSTOM_PAGE_SIZES, Feature::Other("custom page sizes")),
    (Flags::COMPACT_IMPORTS, Feature::Other("compact imports")),
];

/// Explains why `binary` did not validate. The validator's own words do not always tell a broken module from
/// one that needs a proposal, so this finds a proposal that it cannot do without, and where it first needs that.
pub(crate) fn diagnose(binary: &[u8], error: wasmparser::Error) -> Error {
    if wasmparser::Parser::is_component(binary) {
        return Error::Unsupported {
            feature: Feature::Other("the component model"),
            place: "at byte 0".into(),
        };
    }
    let validate = |flags| Validator::new_with_features(flags).validate_all(binary).map(drop);
    if let Err(error) = validate(Flags::all()) {
        return Error::invalid(error);
    }
    let mut enabled = Flags::all();
    for &(flags, feature) in PROPOSALS {
        enabled.remove(flags);
        if let Err(offset) = validate(enabled).map_err(|error| error.offset()) {
            let function = Wasm::function_at(binary, offset).map(|name| format!("in `{name}`, "));
            let place = format!("{}at byte {offset}", function.unwrap_or_default());
            return Error::Unsupported { feature, place };
        }
    }
    Error::invalid(error)
}
