//! Code outside the proof crate.

use xtask_audit::Rule::{Authority, Opaque, Unsafe};

use crate::sample::{DRIVER, sample};

const CONSUMER: &str = "fn f() { x64_template_proof::realization::build(); } // REFUSED";

#[test]
fn innocent_code_passes() {
    let code = r##"
        // x64_template_proof::realization::X64TailTemplateRealization, unsafe
        /* VerifiedRealization */
        /// [`x64_template_proof::realization`] holds `VerifiedRealization`,
        ///     which is not unsafe.
        /// ```text
        /// use x64_template_proof::realization::*;
        /// ```
        /// ```
        /// x64_template_proof::prove();
        /// ```
        #[cfg_attr(test, instrument(fields(path = 1)))]
        fn f(realization: u32, include: bool, r#unsafe: bool) {
            if !(include) { println!("VerifiedRealization unsafe {}", realization) }
            assert_eq!(x64_template_proof::POLICY, r#"x64_template_proof::realization"#);
        }
        #[path = "../support/mod.rs"]
        mod support;
        include!("table.in");
        macro_rules! suite { ($name:ident) => { mod $name {} } }"##;
    sample()
        .add(DRIVER, code)
        .add("crates/xirc/support/mod.rs", "")
        .add("crates/xirc/src/table.in", "const N: u32 = 1;")
        .add("crates/xir-core/src/lib.rs", "mod realization { pub fn f() {} } use realization::f;")
        .add("crates/x64-template-proof/tests/own.rs", CONSUMER)
        .add("target/debug/generated.rs", CONSUMER)
        .passes();
}

#[test]
fn every_way_to_name_the_realization_is_refused() {
    let code = "
        fn by_name(_: X64TailTemplateRealization) {} // REFUSED
        fn raw(_: r#VerifiedRealization) {} // REFUSED
        fn unnamed() { let _ = ::r#x64_template_proof::r#realization::build(); } // REFUSED
        use x64_template_proof::realization::*; // REFUSED
        use x64_template_proof::{prove, realization as r}; // REFUSED
        use x64_template_proof::{self as p}; // REFUSED
        use x64_template_proof::{{*}}; // REFUSED
        pub use x64_template_proof::*; // REFUSED
        pub use x64_template_proof; // REFUSED
        extern crate x64_template_proof as q; // REFUSED
        use q::{realization}; // REFUSED
        type Alias = q::realization::Holder; // REFUSED
        #[cfg(any())] fn off() { x64_template_proof::unlisted() } // REFUSED
        #[cfg(feature = \"x\")] fn gated() { realization::build(); } // REFUSED
        macro_rules! split { ($c:ident :: $f:ident, $m:ident) => { $c::$m::build() } }
        fn forwarded() { split!(x64_template_proof::prove, realization); } // REFUSED";
    sample().add(DRIVER, code).breaks(Authority);
}

#[test]
fn a_macro_of_a_crate_that_cannot_see_the_proof_is_refused() {
    let code = "#[macro_export] macro_rules! m { ($c:ident) => { $c::realization::build() } } // REFUSED";
    sample().add("crates/xir-core/src/lib.rs", code).breaks(Authority);
}

#[test]
fn a_renamed_dependency_is_followed() {
    sample()
        .package("crates/new", &[])
        .manifest("new", "p = { package = 'x64-template-proof', path = '../x64-template-proof' }")
        .add("crates/new/src/lib.rs", "pub use p::*; // REFUSED")
        .breaks(Authority);
}

#[test]
fn every_file_of_every_package_is_scanned() {
    let files = [
        "crates/xirc/build.rs",
        "crates/xirc/tests/t.rs",
        "crates/xirc/benches/b.rs",
        "crates/xirc/examples/e/main.rs",
        "crates/xirc/src/target/mod.rs",
        "crates/xirc/target/mod.rs",
        "crates/xir-core/src/decoy/target/mod.rs",
        "crates/xirc/odd.txt",
        "crates/new/src/lib.rs",
        "crates/x64-template-proof/nested/src/lib.rs",
        "fuzz/fuzz_targets/f.rs",
        "outside/.hidden/src/lib.rs",
        "examples/loose.rs",
    ];
    let sample = sample()
        .package("crates/new", &[])
        .package("fuzz", &["xirc"])
        .add("crates/xir-core/src/decoy/Cargo.toml", "[workspace]")
        .package("crates/x64-template-proof/nested", &[])
        .add("crates/x64-template-proof/nested/Cargo.toml", "[workspace]")
        .add("outside/.hidden/Cargo.toml", "[package]\nname = 'hidden'")
        .manifest("xirc", "hidden.path = '../../outside/.hidden'\n[[bin]]\nname = 'odd'\npath = 'odd.txt'");
    files.iter().fold(sample, |sample, file| sample.add(file, CONSUMER)).breaks(Authority);
}

#[test]
fn loaded_files_are_scanned_whatever_their_name() {
    sample()
        .add(DRIVER, r#"include!("a.txt"); #[cfg_attr(a, cfg_attr(b, path = "../b.dat"))] mod b;"#)
        .add("crates/xirc/src/a.txt", r#"std::include! { "c.inc" }"#)
        .add("crates/xirc/src/c.inc", CONSUMER)
        .add("crates/xirc/b.dat", CONSUMER)
        .breaks(Authority);
}

#[test]
fn doc_tests_are_code() {
    let code = r#"
        //! ```no_run
        //! # use x64_template_proof::realization; // REFUSED
        //! ```
        #![cfg_attr(doctest, doc = include_str!("../README.md"))]
        /// Indented:
        ///
        ///     let _: VerifiedRealization; // REFUSED
        fn a() {}
        /// - In a list:
        ///   ~~~
        #[inline]
        ///   let _: VerifiedRealization; // REFUSED
        ///   ~~~
        fn b() {}
        /**
         * ```
         * let _: VerifiedRealization; // REFUSED
         * ```
         */
        fn c() {}"#;
    sample()
        .replace(DRIVER, code)
        .add("crates/xirc/README.md", &format!("Text.\n\n```rust\n{CONSUMER}\n```"))
        .breaks(Authority);
}

#[test]
fn code_that_cannot_be_followed_is_refused() {
    let code = r#"
        #[path = "../../x64-template-proof/src/realization/mod.rs"] mod a; // REFUSED
        #[cfg_attr(all(), r#path = "../../coro-runtime/src/lib.rs")] mod b; // REFUSED
        mod c { #[path = "lib.rs"] mod d; } // REFUSED
        #[path = "missing.rs"] mod e; // REFUSED
        include!("../../x64-template-proof/src/prove.rs"); // REFUSED
        include!(concat!(env!("OUT_DIR"), "/generated.rs")); // REFUSED
        use std::include as paste; // REFUSED
        call!(include, "x.txt"); // REFUSED
        macro_rules! load { () => { include!("lib.rs"); } } // REFUSED
        macro_rules! declare { ($a:meta) => { #[$a] mod f; } } // REFUSED
        macro_rules! vec { () => {} } // REFUSED
        use split as format; // REFUSED
        #[doc = concat!("```\n", "f()")] fn g() {} // REFUSED"#;
    sample()
        .add(DRIVER, code)
        .add("crates/xirc/src/shebang.rs", "#!/* REFUSED\nfn f() {} // */")
        .add("crates/xirc/src/broken.rs", "fn f() {}\n) // REFUSED")
        .manifest("xirc", "[[bin]]\nname = 'b'\npath = '../x64-template-proof/src/prove.rs' # REFUSED")
        .breaks(Opaque);
}

#[test]
fn symbolic_links_are_refused() {
    sample()
        .link("crates/xirc/src/a", "crates/x64-template-proof/src/realization")
        .link("crates/xirc/src/b.rs", "crates/x64-template-proof/src/prove.rs")
        .breaks_at(Opaque, &[("crates/xirc/src/a", 1), ("crates/xirc/src/b.rs", 1)]);
}

#[test]
fn unsafe_code_stays_in_the_runtime() {
    let code = "
        fn block() { unsafe {} } // REFUSED
        unsafe impl Send for T {} // REFUSED
        macro_rules! m { () => { unsafe {} } } // REFUSED
        #[unsafe(no_mangle)] fn a() {} // REFUSED
        #[no_mangle] fn b() {} // REFUSED
        core::arch::global_asm!(\"nop\"); // REFUSED
        /// ```
        /// unsafe {} // REFUSED
        /// ```
        fn c() {}";
    let runtime = "
        #[macro_export]
        macro_rules! exported { () => { unsafe {} } } // REFUSED
        macro_rules! private { () => { unsafe {} } }";
    sample()
        .add(DRIVER, code)
        .add("crates/coro-runtime/src/lib.rs", runtime)
        .add("crates/x64-template-proof/tests/t.rs", "unsafe fn f() {} // REFUSED")
        .package("outside/coro-runtime", &[])
        .add("outside/coro-runtime/src/lib.rs", "unsafe fn namesake() {} // REFUSED")
        .breaks(Unsafe);
}
