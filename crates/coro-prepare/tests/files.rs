//! Runs each file of `tests/passes` through the passes, as far as the one that it is named after.
//!
//! A file is a module, the line `;; becomes`, and the module after that pass. `XIR_BLESS=1` rewrites that part.

use std::path::Path;

use coro_prepare::{Error, Pass, prepare, prepare_observed};
use xir_core::Module;

const DIVIDER: &str = ";; becomes\n";

fn certify(text: &str) -> coro_analysis::Certificate {
    let module = Module::parse(text).unwrap();
    coro_analysis::analyze(&module, module.func("main").unwrap(), &Default::default()).unwrap()
}

#[test]
fn each_pass_changes_its_file_as_the_file_says() {
    for (at, pass) in Pass::ALL.iter().enumerate() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/passes/{}.xir", pass.name()));
        let text = std::fs::read_to_string(&path).unwrap();
        let (input, expected) = text.split_once(DIVIDER).unwrap();
        let certificate = certify(input);
        let mut printed = vec![certificate.module().to_string()];
        prepare_observed(&certificate, |_, module| printed.push(module.to_string())).unwrap();
        let (before, after) = (&printed[at], &printed[at + 1]);
        assert_ne!(before, after, "{} changes nothing", pass.name());
        if std::env::var_os("XIR_BLESS").is_some() {
            std::fs::write(&path, [input, DIVIDER, after].concat()).unwrap();
        } else {
            assert!(after == expected, "{} becomes:\n{after}", pass.name());
        }
    }
}

#[test]
fn a_coro_of_version_2_is_refused() {
    for body in ["throw 1", "call @main()\nret"] {
        let error = prepare(&certify(&format!("xir 2\ncoro @main() {{\nstart:\n{body}\n}}"))).unwrap_err();
        assert_eq!(error, Error::NotLowered("main".into()));
    }
}
