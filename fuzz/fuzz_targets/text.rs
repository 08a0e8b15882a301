//! Text is refused with a message that renders, or is a module that compiles.

#![no_main]

libfuzzer_sys::fuzz_target!(init: xir_fuzz::init(), |text: &[u8]| {
    match xir_core::read(text) {
        Ok(module) => xir_fuzz::exercise(module),
        Err(error) => assert!(!error.render("input.xir").is_empty()),
    }
});
