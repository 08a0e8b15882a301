//! Any calls with any arguments give an error number, and leave a state that can be saved and restored.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let sandbox = xir_fuzz::Sandbox::new();
    let mut wasi = xir_wasi::Wasi::new();
    wasi.arg("fuzz").env("A", "b").folder(sandbox.folder());
    sandbox.make_calls(&mut wasi, input);
    if sandbox.holds_little() {
        let saved = wasi.save().expect("nothing has left the folder");
        xir_wasi::Wasi::restore(&saved, &[sandbox.folder()]).expect("nothing has changed since it was saved");
    }
});
