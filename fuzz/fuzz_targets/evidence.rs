//! Evidence is refused, or verifies.

#![no_main]

libfuzzer_sys::fuzz_target!(init: xir_fuzz::init(), |file: &[u8]| {
    let Some(file) = xir_fuzz::mend(file) else { return };
    let shown = match x64_template_proof::verify_evidence(&file) {
        Ok(evidence) => evidence.verdict().totals().to_string(),
        Err(error) => error.to_string(),
    };
    assert!(!shown.is_empty());
});
