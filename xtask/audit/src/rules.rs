//! Every list that the audit applies. A change here is a change to the architecture.

pub(crate) const CORE: &str = "xir-core";
pub(crate) const PROOF: &str = "x64-template-proof";
pub(crate) const ENCODER: &str = "x64-encoder";
pub(crate) const RUNTIME: &str = "coro-runtime";
pub(crate) const VULKAN: &str = "xir-vulkan";
pub(crate) const DRIVER: &str = "xirc";

/// The project crates that a crate may have as normal or build dependencies.
pub(crate) enum Edges {
    /// These, and [`CORE`].
    Only(&'static [&'static str]),
    All,
}
use Edges::{All, Only};

/// The table of crates.
const CRATES: &[(&str, Edges)] = &[
    (CORE, Only(&[])),
    ("xir-interp", Only(&[])),
    ("coro-abi", Only(&[])),
    ("xir-analysis", Only(&[])),
    ("coro-lower", Only(&["coro-abi"])),
    ("coro-analysis", Only(&["xir-analysis"])),
    ("coro-prepare", Only(&["coro-analysis", "xir-analysis"])),
    ("frame-layout", Only(&["coro-abi", "coro-analysis", "coro-prepare", "xir-analysis"])),
    ("coro-check", Only(&["coro-abi"])),
    (
        "coro-split",
        Only(&["coro-abi", "coro-analysis", "frame-layout", "coro-prepare", "xir-analysis", "coro-check"]),
    ),
    ("coro-link", Only(&["coro-abi"])),
    ("xir-opt", Only(&["xir-analysis"])),
    ("xir-structure", Only(&[])),
    ("x64-target", Only(&[])),
    ("x64-alloc", Only(&["x64-target"])),
    (PROOF, Only(&["x64-target", "x64-alloc"])),
    ("x64-image", Only(&[])),
    (ENCODER, Only(&["x64-target", "x64-alloc", "x64-image"])),
    ("x64-decode-check", Only(&["x64-target", "x64-alloc", "x64-image"])),
    ("x64-object", Only(&["x64-target", "x64-alloc", "x64-image", "x64-decode-check", "coro-abi"])),
    ("lanes-target", Only(&["coro-abi", "xir-analysis", "xir-opt", "xir-structure"])),
    ("lanes-alloc", Only(&["lanes-target"])),
    ("lanes-encoder", Only(&["lanes-target", "lanes-alloc"])),
    ("lanes-decode-check", Only(&["lanes-target", "lanes-alloc"])),
    (RUNTIME, Only(&["lanes-target", "lanes-decode-check", "coro-abi", "x64-image", "x64-decode-check"])),
    ("xir-llvm", Only(&["coro-abi", "xir-analysis"])),
    ("xir-spirv", Only(&["coro-abi", "xir-analysis", "xir-structure"])),
    (VULKAN, Only(&["coro-abi", RUNTIME, "xir-spirv"])),
    ("xir-wasm", Only(&[])),
    ("xir-wasi", Only(&["xir-wasm"])),
    ("xir-gen", Only(&[])),
    (DRIVER, All),
    ("xtask", All),
    ("xtask-audit", Only(&[])),
];

/// The row of the table for `name`.
pub(crate) fn edges(name: &str) -> Option<&'static Edges> {
    CRATES.iter().find(|row| row.0 == name).map(|row| &row.1)
}

/// Direct dev-dependencies that are forbidden. The encoder may not even reach the proof by one.
pub(crate) const FORBIDDEN_DEV_EDGES: &[(&str, &str)] = &[("xir-wasm", PROOF)];

/// Crates whose names start with the first may reach none whose name starts with the second, even in their tests:
/// vector code knows nothing of the scalar bank or of the proof, and its check nothing of its encoder.
pub(crate) const APART: &[(&str, &str)] = &[("lanes-", "x64-"), ("lanes-decode-check", "lanes-encoder")];

/// The module of the proof crate that no other package may name.
pub(crate) const SEALED_MODULE: &str = "realization";

/// The types that only the proof crate and its tests may consume.
pub(crate) const SEALED_TYPES: &[&str] = &["X64TailTemplateRealization", "VerifiedRealization"];

/// What an audited item must be.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Function,
    /// A struct or an enum.
    Type,
    Const,
}

/// All that the proof crate exports besides [`SEALED_MODULE`].
const AUDITED_API: &[(&str, Kind)] = &[
    ("prove", Kind::Function),
    ("prove_unit", Kind::Function),
    ("evidence", Kind::Function),
    ("verify_evidence", Kind::Function),
    ("Verdict", Kind::Type),
    ("UnitVerdict", Kind::Type),
    ("Totals", Kind::Type),
    ("Evidence", Kind::Type),
    ("Error", Kind::Type),
    ("Fault", Kind::Type),
    ("Limit", Kind::Type),
    ("POLICY", Kind::Const),
];

/// The kind of the audited item `name`, if there is one.
pub(crate) fn audited(name: &str) -> Option<Kind> {
    AUDITED_API.iter().find(|item| item.0 == name).map(|item| item.1)
}

/// The only outside libraries that the proof crate may depend on directly: no list of assemblers is complete.
#[rustfmt::skip]
pub(crate) const PROOF_LIBRARIES: &[&str] = &[
    "arrayvec", "bitflags", "blake3", "cranelift-entity", "fixedbitset", "hashbrown", "indexmap", "itertools",
    "petgraph", "postcard", "rayon", "serde", "sha2", "smallvec", "thiserror", "tracing",
];

/// Encoders, assemblers and mappers, by the start of their names. The proof links none, at any depth.
#[rustfmt::skip]
pub(crate) const MACHINE_CODE_LIBRARIES: &[&str] = &[
    "asmjit", "asmkit", "capstone", "cranelift-assembler", "cranelift-codegen", "cranelift-jit", "dynasm",
    "faerie", "iced-x86", "inkwell", "keystone", "libloading", "llvm-sys", "memmap", "mmap", "nasm", "object",
    "region", "xed", "yaxpeax", "zydis",
];

/// System interfaces that can map memory. The proof may link them only through an outside library.
pub(crate) const SYSTEM_LIBRARIES: &[&str] = &["libc", "nix", "rustix", "winapi", "windows", "windows-sys"];

/// Macro libraries that make an identifier out of pieces.
pub(crate) const PASTING_LIBRARIES: &[&str] =
    &["concat-idents", "compose-idents", "crabtime", "mashup", "paste", "pastey", "seq-macro"];

/// Standard macros that use their arguments as they stand. Any other macro may take them apart.
#[rustfmt::skip]
pub(crate) const PLAIN_MACROS: &[&str] = &[
    "assert", "assert_eq", "assert_ne", "dbg", "debug_assert", "debug_assert_eq", "debug_assert_ne", "eprint",
    "eprintln", "format", "format_args", "matches", "panic", "print", "println", "stringify", "unreachable",
    "vec", "write", "writeln",
];

/// The encoder's policy is this constant of its root module, and follows this label in this record.
pub(crate) const POLICY_CONST: &str = "POLICY";
pub(crate) const POLICY_LABEL: &str = "Encoder policy:";
pub(crate) const POLICY_ADR: &str = "adr/0002-encoder-policy.md";
