//! The three engines agree on a generated program of version 2, and a damaged arena leads nowhere outside it. The input
//! gives the seed, the number of steps before the damage, and the words to overwrite.

#![no_main]

use xirc::{Options, Pipeline};

libfuzzer_sys::fuzz_target!(init: xir_fuzz::init(), |input: (u16, u8, Vec<(u16, u32)>)| {
    let (seed, steps, damage) = input;
    let program = xir_gen::values(seed.into(), 2 + usize::from(seed % 3));
    let mut pipeline = Pipeline::new(Options::default());
    let front = pipeline.split(&program.module).unwrap();
    let split = front.interpreted().unwrap();
    let (module, interface) = front.split.into_parts();
    let native = pipeline.native(module, interface).unwrap();
    xir_fuzz::compare(&program, &split, &native);
    xir_fuzz::compare_damaged(&program, &split, &native, steps % 16, &damage);
});
