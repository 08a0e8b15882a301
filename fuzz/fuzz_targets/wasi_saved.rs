//! A saved WASI state is refused, or gives a program that still reaches only its folder.
//!
//! The rest of a file that `xirc exec` saves is an ordinary instance, which the target `instance` covers.

#![no_main]

use xir_wasi::{Call, Wasi};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let Some(state) = xir_fuzz::mend(file) else { return };
    let sandbox = xir_fuzz::Sandbox::new();
    let Ok(mut wasi) = Wasi::restore(&state, &[sandbox.folder()]) else { return };
    // Each call once on each of the first descriptors, with small numbers for the other arguments.
    let calls =
        Call::all().enumerate().filter(|(_, call)| !matches!(call.name(), "fd_close" | "fd_renumber"));
    let script = calls.flat_map(|(number, call)| {
        (0..8).flat_map(move |fd| {
            [number as u8]
                .into_iter()
                .chain([fd, 1, 1, 1, 1, 1, 1, 1, 1].into_iter().take(call.params().len()))
        })
    });
    sandbox.make_calls(&mut wasi, &script.collect::<Vec<_>>());
});
