//! `xirc emit --llvm`: its header, and kernels for CUDA and HIP. `xir-llvm` tests the calling conventions.

use std::fs;
use std::path::{Path, PathBuf};

use xir_gen::tools::{self, CLANG};

use crate::common::{Scratch, fixture, text, xirc};

/// Writes the renderer to `renderer.ll` and its header.
fn emit(scratch: &Scratch, options: &str) -> PathBuf {
    let path = scratch.path("renderer.ll");
    xirc("emit", &fixture("workloads/renderer.xir"), &format!("--llvm -o {} {options}", path.display()))
        .done();
    path.parent().unwrap().into()
}

#[test]
fn the_renderer_compiles_to_ptx_with_whole_words_and_no_contraction() {
    if !tools::have(&[CLANG, "ptxas"]) {
        return;
    }
    let scratch = Scratch::new();
    let folder = emit(&scratch, "--target nvptx64");
    tools::run(
        &folder,
        CLANG,
        "-Werror -O2 --target=nvptx64-nvidia-cuda -march=sm_75 --cuda-feature=+ptx63 -nogpulib -S renderer.ll -o r.ptx",
    );
    tools::run(&folder, "ptxas", "-arch=sm_75 r.ptx -o r.cubin");
    let ptx = fs::read_to_string(scratch.path("r.ptx")).unwrap();
    let count = |word| ptx.matches(word).count();
    assert_eq!((count(".entry xir_kernel"), count(".extern"), count("fma."), count(".approx")), (1, 0, 0, 0));
    // Only the frame's token and flags are bytes.
    assert!(4 * count("8 \t") < count("ld.") + count("st."), "{ptx}");
}

#[test]
fn the_renderer_compiles_to_an_amd_code_object() {
    if !tools::have(&[CLANG, "ld.lld-22"]) {
        return;
    }
    let scratch = Scratch::new();
    let folder = emit(&scratch, "--target amdgcn --layout soa");
    tools::run(
        &folder,
        CLANG,
        "-Werror -O2 --target=amdgcn-amd-amdhsa -mcpu=gfx1030 -nogpulib renderer.ll -o r.hsaco",
    );
    let object = fs::read(scratch.path("r.hsaco")).unwrap();
    assert!(object.windows(13).any(|bytes| bytes == b"xir_kernel.kd"));
}

#[test]
fn the_example_hosts_get_the_interpreters_image_from_the_kernel_on_the_cpu() {
    if !tools::have(&[CLANG]) {
        return;
    }
    let (scratch, here) = (Scratch::new(), Path::new(env!("CARGO_MANIFEST_DIR")));
    let options = format!(
        "--instances 81 --arg=9 --arg=2 --arg=[0*243] --out image={}",
        scratch.path("want").display()
    );
    xirc("run", &fixture("workloads/renderer.xir"), &format!("--engine source {options}")).done();
    for file in ["cuda.c", "hip.c", "job.h"] {
        fs::copy(here.join("../../examples/gpu").join(file), scratch.path(file)).unwrap();
    }
    fs::create_dir(scratch.path("hip")).unwrap();
    for file in ["device.h", "cuda.h", "hip/hip_runtime_api.h"] {
        fs::copy(here.join("tests/it/llvm").join(file), scratch.path(file)).unwrap();
    }
    for (host, options) in [("cuda.c", "--layout soa"), ("hip.c", "--fused")] {
        let folder = emit(&scratch, &format!("--kernel {options}"));
        tools::run(&folder, CLANG, &format!("-w -I. renderer.ll {host} -lm -o render"));
        tools::run(&folder, scratch.path("render"), "none 9 2 got");
        assert_eq!(fs::read(scratch.path("got")).unwrap(), fs::read(scratch.path("want")).unwrap(), "{host}");
    }
}

#[test]
fn a_header_is_written_beside_the_text_but_never_over_somebodys_own() {
    let scratch = Scratch::new();
    let source = scratch.write("m.xir", text("fn @main() { | start: | ret | }"));
    let options = format!("--llvm -o {}", scratch.path("m.ll").display());
    xirc("emit", &source, &options).done();
    assert!(fs::read_to_string(scratch.path("m.h")).unwrap().contains("int32_t xir_start("));

    scratch.write("m.h", "/* mine */");
    let output = xirc("emit", &source, &options);
    assert!(output.status == 0 && output.err.contains("warning"), "{output:?}");
    assert_eq!(fs::read_to_string(scratch.path("m.h")).unwrap(), "/* mine */");
    xirc("emit", &source, "--llvm --target i686-linux-gnu").assert_fails(2, "64 bits");
    xirc("emit", &source, "--llvm --unsplit --target nvptx64").assert_fails(1, "a kernel");
}

/// What the C `main` prints, which gets the header of `source`, a frame and `out`.
fn hosted(source: &Path, main: &str) -> String {
    let scratch = Scratch::new();
    xirc("emit", source, &format!("--llvm -o {}", scratch.path("m.ll").display())).done();
    let prelude = r#"#include <stdio.h>
        #include <stdlib.h>
        #include "m.h"
        void xir_trap(int32_t kind, uint32_t code) { printf("trap %s", xir_state_name(-1 - kind)); exit(0); }
        void xir_extern_print_i64(int64_t x) { printf("print %ld, ", x); }
        xir_frame frame; uint64_t out[xir_OUT_WORDS];"#;
    let host = scratch.write("host.c", format!("{prelude}\nint main(void) {{ {main} }}"));
    tools::run(host.parent().unwrap(), CLANG, "-O1 -Wall -Werror -Wno-override-module m.ll host.c -o host");
    tools::run(host.parent().unwrap(), scratch.path("host"), "")
}

#[test]
fn a_c_host_reads_yields_and_sends_and_throws() {
    if !tools::have(&[CLANG]) {
        return;
    }
    let main = r#"int state = xir_start(&frame, 0, out, 9);
        for (int turn = 0; state > 0; turn++, state = xir_step(&frame, 0, out)) {
            printf("%ld, ", xir_yielded(out));
            xir_send(out, 1);
            if (turn == 2 && !xir_throw(out, state, 42)) abort();
        }
        printf("%s %ld", xir_state_name(state), xir_result(out));"#;
    assert_eq!(hosted(&fixture("gpu/values.xir"), main), "0, print 0, 0, print 1, 1, returned 42");
}

#[test]
fn recursive_coros_wait_in_the_hosts_arena_until_it_is_full() {
    if !tools::have(&[CLANG]) {
        return;
    }
    let source =
        "xir 2 | coro @main(%n: i64) -> i64 { | start: | %last = eq i64 %n, 0 | br %last, wait, deeper
        wait: | suspend Bottom | woken: | resume Bottom | ret 0
        deeper: | %m = sub i64 %n, 1 | %below = call @main(%m) | %sum = add i64 %below, %n | ret %sum | } |";
    let main = r#"static uint64_t arena[xir_ARENA_MIN_BYTES];
        for (int64_t n = 10;; n *= 1000) {
            printf("%s ", xir_state_name(xir_start(&frame, 0, out, arena, sizeof arena, n)));
            if (xir_step(&frame, 0, out, arena, sizeof arena) == xir_returned) printf("%ld, ", xir_result(out));
        }"#;
    let scratch = Scratch::new();
    assert_eq!(hosted(&scratch.write("deep.xir", source.replace('|', "\n")), main), "Bottom 55, trap stack");
}
