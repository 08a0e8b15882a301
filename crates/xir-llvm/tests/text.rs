//! What a C host sees, and what is refused. The tests of `xtask`'s comparison run random programs through LLVM.

use std::fs;
use std::process::Command;

use xir_core::{Module, Verified};
use xir_gen::tools::{self, CLANG};
use xir_llvm::{Error, Options};

fn parse(text: &str) -> Verified {
    Module::parse(&format!("xir 1\n{}\n", text.replace('|', "\n"))).unwrap()
}

fn split(module: &Verified) -> coro_split::Split {
    let certificate =
        coro_analysis::analyze(module, module.func("main").unwrap(), &Default::default()).unwrap();
    let layout = frame_layout::layout(module, &certificate, &Default::default()).unwrap();
    coro_split::split(module, &certificate, &layout, &Default::default()).unwrap()
}

/// Links `text` with the C program `host`, and expects `output` from it.
fn expect_output(text: &str, host: &str, output: &str) {
    if !tools::have(&[CLANG]) {
        return;
    }
    let dir = tempfile::tempdir().unwrap();
    let prelude = "#include <stdint.h>\n#include <stdio.h>\n#include <stdlib.h>\n";
    fs::write(dir.path().join("module.ll"), text).unwrap();
    fs::write(dir.path().join("host.c"), format!("{prelude}{host}")).unwrap();
    let built =
        Command::new(CLANG).current_dir(&dir).args(["-O2", "-w", "module.ll", "host.c"]).output().unwrap();
    assert!(built.status.success(), "{}\n{text}", String::from_utf8_lossy(&built.stderr));
    assert_eq!(Command::new(dir.path().join("a.out")).output().unwrap().stdout, output.as_bytes());
}

#[test]
fn names_that_mean_something_to_llvm_or_c_stay_text() {
    let module = parse(
        "extern @exit(i8) -> i8, f32
         fn @llvm.trap(%0: i8) -> i8 { | entry: | %t1 = add i8 %0, 1 | ret %t1 | }
         fn @memset(%v0: i8) -> i8 { | b0: | %frame = call @llvm.trap(%v0) | ret %frame | }
         fn @7(%x: i8) -> i8 { | leave: | %y = call @memset(%x) | ret %y | }
         coro @main(%x: i8) -> i8, f32 { | start: | %y = call @7(%x) | suspend define | next: | resume define
         %a, %b = call @exit(%y) | ret %a, %b | }",
    );
    let (split, mut options) = (split(&module), Options::default());
    options.prefix = "demo".into();
    let host = r#"
        int32_t demo_start(void *, int64_t, uint64_t *, int8_t), demo_step(void *, int64_t, uint64_t *);
        void demo_trap(int32_t kind, uint32_t code) { abort(); }
        void demo_extern_exit(int8_t x, uint64_t *results) { results[0] = -x; results[1] = 0x3f800000; }
        int main(void) {
            uint64_t frame[4], out[2];
            printf("%d ", demo_start(frame, 0, out, -6));
            printf("%d ", demo_step(frame, 0, out));
            printf("%lx %lx", out[0], out[1]);
        }"#;
    expect_output(
        &xir_llvm::split(split.module(), split.interface(), &options).unwrap(),
        host,
        "1 0 5 3f800000",
    );
}

#[test]
fn a_coroutine_shows_its_exports_runs_its_handlers_and_holds_no_buffer() {
    let module = parse(
        "coro @wait(%b: buf<i32>) -> i32 { | start: | %slot = alloca i32 | %first = get i32 %b, 0
         suspend W, export first i32 %first, ext give resumed(read i32 %first, write i32 %slot)
         next: | resume W | %given = load i32 %slot | %again = get i32 %b, 0 | %sum = add i32 %given, %again | ret %sum | }
         coro @main(%b: buf<i32>) -> i32 { | start: | %x = call @wait(%b) | %y = call @wait(%b) | trap user 9 | }",
    );
    let host = r#"
        extern struct { int32_t *data; int64_t length; } xir_buffers[];
        typedef struct Frame { void (*resume)(struct Frame *), *destroy; uint64_t exports[1]; } Frame;
        Frame *xir_start(void);
        void *xir_allocate(int64_t bytes) { return malloc(bytes); }
        void xir_extension_give(uint64_t *bindings) { printf("give %ld, ", bindings[0]); }
        void xir_trap(int32_t kind, uint32_t code) { printf("trap %d %d", kind, code); exit(0); }
        int main(void) {
            int32_t one = 3, other = 4;
            xir_buffers[0].data = &one, xir_buffers[0].length = 1;
            for (Frame *frame = xir_start();; frame->resume(frame)) {
                printf("first %ld, ", frame->exports[0]);
                xir_buffers[0].data = &other;
            }
        }"#;
    let text = xir_llvm::coroutine(&module, module.func("main").unwrap(), &Options::default()).unwrap();
    expect_output(&text, host, "first 3, give 3, first 4, give 4, trap 0 9");
}

#[test]
fn what_cannot_be_written_is_refused() {
    let level =
        |k: u32| format!("coro @f{k}() {{ | start: | call @f{0}() | call @f{0}() | ret | }} |", k + 1);
    let module = parse(&format!(
        "{} coro @f80() {{ | start: | ret | }} | fn @byref(%p: ref<i8>) {{ | start: | ret | }}
         coro @main() {{ | start: | ret | }}",
        (0..80).map(level).collect::<String>()
    ));
    let mut options = Options::default();
    let write = |name, options: &Options| xir_llvm::coroutine(&module, module.func(name).unwrap(), options);
    assert!(matches!(write("f0", &options), Err(Error::TooLarge(_))));
    assert_eq!(write("byref", &options), Err(Error::Root));
    assert_eq!(xir_llvm::split(&module, split(&module).interface(), &options), Err(Error::NotSplit));
    options.prefix = "llvm.x".into();
    assert_eq!(write("main", &options), Err(Error::Prefix("llvm.x".into())));
}
