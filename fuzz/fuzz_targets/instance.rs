//! A saved instance is refused, or continues on both engines, even if its code and interface disagree.

#![no_main]

use xirc::runtime::Saved;
use xirc::{Interpreted, Options, Pipeline};

/// The fuzzer counts a larger allocation as a finding, though untouched pages cost nothing.
const TILE_BYTES: usize = 1 << 20;

libfuzzer_sys::fuzz_target!(init: xir_fuzz::init(), |file: &[u8]| {
    let Some(Ok(saved)) = xir_fuzz::mend(file).map(|file| Saved::from_bytes(&file)) else { return };
    Saved::from_bytes(&saved.to_bytes()).expect("what opened can be saved again");
    saved.buffers().for_each(drop);

    let (module, interface) = (saved.module(), saved.interface());
    let native = Pipeline::new(Options::default()).native(module.clone(), interface.clone());
    if !xir_fuzz::is_loop_free(module) || interface.tile_bytes() > TILE_BYTES {
        return;
    }
    if let Ok(engine) = Interpreted::new(module.clone(), interface.clone()) {
        xir_fuzz::continue_briefly(&engine, |frame| saved.restore(frame).is_ok());
    }
    if let Ok(engine) = native {
        xir_fuzz::continue_briefly(&engine, |frame| saved.restore(frame).is_ok());
    }
});
