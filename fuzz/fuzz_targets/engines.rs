//! The three engines agree on a generated program. The input gives its seed, its features and the storage.

#![no_main]

use xir_gen::Features;
use xirc::{Options, Pipeline, Storage};

libfuzzer_sys::fuzz_target!(init: xir_fuzz::init(), |input: (u64, [bool; 4], u8, u8)| {
    let (seed, [suspends, extensions, externs, traps], blocks, lanes) = input;
    let features = Features { suspends, extensions, externs, traps, blocks: 4 + usize::from(blocks % 28) };
    let program = xir_gen::random(seed, &features);

    let mut options = Options::default();
    if lanes % 8 != 0 {
        options.split.storage = Storage::Soa { lanes: u32::from(lanes % 8) };
    }
    let mut pipeline = Pipeline::new(options);
    let front = pipeline.split(&program.module).unwrap();
    let split = front.interpreted().unwrap();
    let (module, interface) = front.split.into_parts();
    xir_fuzz::compare(&program, &split, &pipeline.native(module, interface).unwrap());
});
