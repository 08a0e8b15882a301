//! Dependencies, and the encoder's policy.

use xtask_audit::Rule::{Graph, Policy};

use crate::sample::sample;

const PROOF: &str = "x64-template-proof";
const ENCODER: &str = "x64-encoder";

/// A table of a manifest that holds one refused dependency.
fn refused(table: &str, name: &str) -> String {
    format!("{table}\n{name}.path = '../{name}' # REFUSED")
}

#[test]
fn innocent_edges_pass() {
    sample()
        .package("crates/new", &["xir-core", ENCODER])
        .package("crates/judge", &[PROOF])
        .package("fuzz", &["xirc", ENCODER])
        .manifest(PROOF, "[dev-dependencies]\nx64-encoder.path = '../x64-encoder'")
        .manifest("xir-wasm", "[dev-dependencies]\nxirc.path = '../xirc'")
        .passes();
}

#[test]
fn encoder_and_proof_stay_apart_in_every_table() {
    for table in ["", "[build-dependencies]", "[target.'cfg(windows)'.dependencies]"] {
        sample().manifest(ENCODER, &refused(table, PROOF)).breaks(Graph);
        sample().manifest(PROOF, &refused(table, ENCODER)).breaks(Graph);
    }
    sample().manifest(ENCODER, &refused("[dev-dependencies]", PROOF)).breaks(Graph);
    sample().manifest(ENCODER, &refused("[dev-dependencies]", "xirc")).breaks(Graph);
}

#[test]
fn vector_code_stays_apart_from_the_scalar_back_end_and_its_check_from_its_encoder() {
    let vectors = || sample().package("crates/lanes-encoder", &[]).package("crates/lanes-decode-check", &[]);
    vectors().passes();
    for to in [PROOF, "x64-target", "xirc"] {
        vectors().manifest("lanes-encoder", &refused("[dev-dependencies]", to)).breaks(Graph);
    }
    vectors().manifest("lanes-decode-check", &refused("[dev-dependencies]", "lanes-encoder")).breaks(Graph);
}

#[test]
fn renamed_and_optional_dependencies_count() {
    let table =
        "[dependencies.e] # REFUSED\npackage = 'x64-encoder'\npath = '../x64-encoder'\noptional = true";
    sample().manifest(PROOF, table).breaks(Graph);
}

#[test]
fn a_cycle_is_named_though_cargo_cannot_resolve_it() {
    sample().manifest(ENCODER, &refused("", PROOF)).manifest(PROOF, &refused("", ENCODER)).breaks(Graph);
}

#[test]
fn a_bridge_outside_the_workspace_is_followed() {
    sample()
        .package("outside/bridge", &[])
        .add(
            "outside/bridge/Cargo.toml",
            "x64-template-proof = { path = '../../crates/x64-template-proof', optional = true }",
        )
        .manifest(ENCODER, "[dev-dependencies]\nbridge.path = '../../outside/bridge' # REFUSED")
        .breaks(Graph);
}

#[test]
fn the_proof_links_no_machine_code_library() {
    for library in ["iced-x86", "dynasmrt", "memmap2", "libc"] {
        let edge = format!("{library}.path = '../../outside/{library}' # REFUSED");
        let with_library = || sample().package(&format!("outside/{library}"), &[]);
        with_library().manifest(PROOF, &format!("[build-dependencies]\n{edge}")).breaks(Graph);
        let manifests = [("crates/x64-target/Cargo.toml", 7), ("crates/x64-template-proof/Cargo.toml", 6)];
        with_library().manifest("x64-target", &edge).breaks_at(Graph, &manifests);
    }
}

#[test]
fn outside_libraries_of_the_proof_are_listed_and_followed() {
    let vendored = |sample: crate::sample::Sample, name: &str, dependencies: &str| {
        let manifest =
            format!("[package]\nname = '{name}'\nversion = '1.0.0'\n[dependencies]\n{dependencies}");
        sample
            .add(&format!(".vendor/{name}/Cargo.toml"), &manifest)
            .add(&format!(".vendor/{name}/src/lib.rs"), "")
            .add(&format!(".vendor/{name}/.cargo-checksum.json"), r#"{"files":{}}"#)
    };
    let libraries = [
        ("memmap2", ""),
        ("libc", ""),
        ("blake3", "memmap2 = '1'"),
        ("sha2", "libc = '1'"),
        ("tiny-jit", ""),
    ];
    libraries
        .iter()
        .fold(sample(), |sample, (name, dependencies)| vendored(sample, name, dependencies))
        .add(".cargo/config.toml", "source.crates-io.replace-with = 'v'\nsource.v.directory = '.vendor'")
        .manifest(PROOF, "sha2 = '1'\nblake3 = '1' # REFUSED\ntiny-jit = '1' # REFUSED")
        .breaks(Graph);
}

#[test]
fn the_table_forbids_other_edges() {
    sample()
        .package("crates/new", &[])
        .manifest("coro-runtime", &refused("", ENCODER))
        .manifest("coro-runtime", &refused("", "new"))
        .manifest("xir-wasm", &refused("[dev-dependencies]", PROOF))
        .breaks(Graph);
}

#[test]
fn a_new_crate_may_not_link_encoder_and_proof() {
    sample()
        .package("crates/bytes", &[ENCODER])
        .package("crates/both", &["bytes"])
        .manifest("both", &refused("", PROOF))
        .breaks(Graph);
}

#[test]
fn the_proof_keeps_its_name_and_meets_no_pasting_macro() {
    sample()
        .package("crates/paste", &[])
        .package("crates/derive", &[])
        .manifest("derive", "[lib]\nproc-macro = true")
        .manifest("xirc", &refused("", "paste"))
        .manifest("xirc", &refused("", "derive"))
        .package("crates/new", &[])
        .manifest("new", "p = { package = 'x64-template-proof', path = '../x64-template-proof' } # REFUSED")
        .breaks(Graph);
}

#[test]
fn no_package_takes_a_project_name() {
    sample().package("outside/xirc", &[]).breaks_at(Graph, &[("outside/xirc/Cargo.toml", 1)]);
}

#[test]
fn a_driver_with_an_encoder_needs_the_proof() {
    let without_proof = || sample().remove("crates/x64-template-proof").remove("crates/xirc");
    without_proof().passes();
    without_proof().package("crates/xirc", &[ENCODER]).breaks_at(Graph, &[("crates/xirc/Cargo.toml", 1)]);
}

#[test]
fn the_policy_is_the_one_in_the_adr() {
    let (library, adr) = ("crates/x64-encoder/src/lib.rs", "adr/0002-encoder-policy.md");
    for code in [
        "// POLICY: &str = \"1.4.0\"\npub const POLICY: &str = \"1.5.0\"; // REFUSED",
        "pub const POLICY: &str = OTHER; // REFUSED",
        "#[cfg(any())] pub const POLICY: &str = \"1.4.0\"; // REFUSED",
        "pub use other::POLICY; // REFUSED",
    ] {
        sample().replace(library, code).breaks(Policy);
    }
    sample().replace(adr, "Encoder policy: 1.5.0").breaks_at(Policy, &[(library, 2)]);
    sample().remove(adr).breaks_at(Policy, &[(adr, 1)]);
}
