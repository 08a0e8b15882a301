//! The proof crate's own API.

use xtask_audit::Rule::Api;

use crate::sample::{PROOF, sample};

const PRIVATE: &str = "crates/x64-template-proof/src/prove.rs";
const SEALED: &str = "crates/x64-template-proof/src/realization/mod.rs";

#[test]
fn private_code_may_use_the_module() {
    let code = "
        pub struct Error(Box<Fault>);
        enum Fault { Bad(Atom), Nested(Box<Fault>) }
        type Result<T> = std::result::Result<T, Error>;
        pub fn verify_evidence(plan: &x64_target::Atom) -> Result<Verdict> { todo!() }
        pub fn not_exported() -> VerifiedRealization { build() }
        trait Encode { fn encode(&self, to: &mut Holder); }
        impl Encode for Verdict { fn encode(&self, to: &mut Holder) {} }
        impl From<Fault> for Error { fn from(fault: Fault) -> Self { Self(fault.into()) } }
        impl std::fmt::Display for Error { fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result { Ok(()) } }
        impl Holder { pub fn iter(&self) -> impl Iterator<Item = &VerifiedRealization> { self.0.iter() } }
        impl Verdict {
            pub(crate) fn of(_: &VerifiedRealization) -> Self { todo!() }
            pub fn sites(&self) -> u32 { self.sites }
        }
        #[cfg(test)]
        mod tests { proptest! { use super::*; } }";
    sample()
        .add(PRIVATE, code)
        .add(PROOF, "pub use prove::{Error, verify_evidence};\npub const POLICY: &str = \"1.2.0\";")
        .add(SEALED, "impl From<&Holder> for crate::Verdict { fn from(_: &Holder) -> Self { todo!() } }")
        .passes();
}

#[test]
fn the_root_exports_only_the_audited_list() {
    let code = "
        pub fn leak() -> realization::Holder { todo!() } // REFUSED
        pub fn harmless() {} // REFUSED
        pub mod other {} // REFUSED
        pub trait Peek {} // REFUSED
        pub static STATE: u32 = 0; // REFUSED
        pub use realization::*; // REFUSED
        pub use realization as inner; // REFUSED
        pub use realization::build as evidence; // REFUSED
        pub use realization::Atom as Error; // REFUSED
        pub type Evidence = realization::Holder; // REFUSED
        pub use x64_target::Totals; // REFUSED
        #[cfg(feature = \"x\")] pub use realization::Holder; // REFUSED
        pub extern crate x64_target; // REFUSED
        generate!(); // REFUSED";
    sample().add(PROOF, code).breaks(Api);
}

#[test]
fn audited_items_mention_only_plain_data() {
    let code = "
        use realization::Holder as Plain;
        type Alias = Vec<Plain>;
        struct Wrapper(Alias);
        pub const POLICY: fn() -> Plain = todo!(); // REFUSED
        pub fn evidence() -> Alias { todo!() } // REFUSED
        pub fn verify_evidence<F>(f: F)
        where F: Fn(&realization::Atom) {} // REFUSED
        pub enum Error {
            Plain(u32),
            Leaky(Plain), // REFUSED
        }
        pub struct Totals {
            pub count: u32,
            pub atom: realization::Atom, // REFUSED
            hidden: Wrapper, // REFUSED
            erased: Box<dyn std::any::Any>, // REFUSED
            pasted: ty!(), // REFUSED
        }
        pub struct Evidence<T = Plain>(T); // REFUSED";
    sample().add(PROOF, code).breaks(Api);
}

#[test]
fn impls_on_nameable_types_mention_only_plain_data() {
    let code = "
        impl Verdict {
            pub fn get(&self) -> VerifiedRealization { build() } // REFUSED
            pub fn opaque(&self) -> impl std::fmt::Debug { build() } // REFUSED
            pub async fn later(&self) {} // REFUSED
            pub const EMPTY: Option<Holder> = None; // REFUSED
            methods!(); // REFUSED
        }
        impl std::ops::Deref for Verdict {
            type Target = Holder; // REFUSED
            fn deref(&self) -> &Self::Target { todo!() }
        }
        impl AsRef<Holder> for Vec<u8> {} // REFUSED
        impl From<Holder> for Verdict {} // REFUSED
        impl From<Verdict> for Holder {} // REFUSED
        const _: () = {
            use {Holder as H, Verdict as V};
            impl V { pub fn h() -> H { todo!() } } // REFUSED
        };
        mod shadow {
            use {crate::realization::*, x64_target::Atom};
            impl AsRef<Holder> for Atom {} // REFUSED
        }
        #[cfg(any())] struct String;
        impl AsMut<Holder> for String {} // REFUSED
        type Same = Verdict;
        impl Same { pub fn same() -> Holder { todo!() } } // REFUSED";
    sample()
        .add(PRIVATE, code)
        .add(SEALED, "impl super::Verdict { pub fn inside() -> Holder { todo!() } } // REFUSED")
        .breaks(Api);
}

#[test]
fn nothing_is_defined_out_of_sight() {
    let code = r#"
        #[macro_export] macro_rules! get { () => { $crate::realization::build() } } // REFUSED
        macro_rules! extend { ($t:ty) => { impl $t {} } } // REFUSED
        include!("more.rs"); // REFUSED
        #[cfg_attr(unix, path = "more.rs")] mod elsewhere {} // REFUSED
        extern crate self as me; // REFUSED"#;
    sample().add(PRIVATE, code).breaks(Api);
}

#[test]
fn the_sealed_types_must_be_in_the_module() {
    sample().replace(SEALED, "pub struct Renamed;").breaks_at(Api, &[(PROOF, 1)]);
}
