//! A capture is refused, or is a module that compiles.

#![no_main]

libfuzzer_sys::fuzz_target!(init: xir_fuzz::init(), |file: &[u8]| {
    _ = xir_core::read(file);
    match xir_fuzz::mend(file).map(|file| xir_core::read(&file)) {
        Some(Ok(module)) => xir_fuzz::exercise(module),
        Some(Err(error)) => assert!(!error.render("input.xirb").is_empty()),
        None => {}
    }
});
