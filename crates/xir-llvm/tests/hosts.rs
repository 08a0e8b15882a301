//! C hosts that use the header: targets, symbols, line tables, and what version 2 adds to split modules.

use std::fs;

use coro_abi::Interface;
use tempfile::TempDir;
use xir_core::{Module, Verified};
use xir_gen::tools::{self, CLANG};
use xir_llvm::{Error, Options, Target};

fn parse(version: u32, text: &str) -> Verified {
    Module::parse(&format!("xir {version}\n{}\n", text.replace('|', "\n"))).unwrap()
}

fn split(text: &str) -> (Verified, Interface) {
    let module = parse(1, text);
    let certificate =
        coro_analysis::analyze(&module, module.func("main").unwrap(), &Default::default()).unwrap();
    let layout = frame_layout::layout(&module, &certificate, &Default::default()).unwrap();
    coro_split::split(&module, &certificate, &layout, &Default::default()).unwrap().into_parts()
}

/// A split module of version 2 whose `start` gives what `@run(%x: i64) -> i64` among `functions` does.
fn plain(functions: &str) -> (Verified, Interface) {
    let (_, interface) = split("fn @main(%x: i64) -> i64 { | start: | ret %x | }");
    let (start, step, bytes) = (interface.start(), interface.step(), interface.tile_bytes());
    let context = format!("%tile: ref<[{bytes} x i8]>, %lane: i64, %out: ref<{{i64}}>");
    let entries = format!(
        "fn @{start}({context}, %x: i64) -> i32 {{ | start: | %y = call @run(%x) | %word = gep %out, 0
         store i64 %word, %y | ret 0 | }} | fn @{step}({context}) -> i32 {{ | start: | trap frame | }}"
    );
    (parse(2, &format!("{functions} | {entries}")), interface)
}

/// A folder with `m.ll`, `m.h` and `host.c`.
fn files((module, interface): &(Verified, Interface), options: &Options, host: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("m.ll"), xir_llvm::split(module, interface, options).unwrap()).unwrap();
    fs::write(folder.path().join("m.h"), xir_llvm::header(module, interface, options).unwrap()).unwrap();
    fs::write(folder.path().join("host.c"), host).unwrap();
    folder
}

/// What `host`, which gets the header and a `xir_trap` that prints, prints with and without optimisation.
fn expect_output(split: &(Verified, Interface), options: &Options, host: &str, output: &str) {
    if !tools::have(&[CLANG]) {
        return;
    }
    let prelude = r#"#include <stdio.h>
        #include <stdlib.h>
        #include "m.h"
        void xir_trap(int32_t kind, uint32_t code) { printf("trap %s %u", xir_state_name(-1 - kind), code); exit(0); }
        xir_frame frame; uint64_t out[xir_OUT_WORDS];"#;
    let folder = files(split, options, &format!("{prelude}\n{host}"));
    for level in ["-O0", "-O2"] {
        tools::run(
            folder.path(),
            CLANG,
            &format!("{level} -Wall -Werror -Wno-override-module m.ll host.c -o host"),
        );
        assert_eq!(tools::run(folder.path(), folder.path().join("host"), ""), output, "{level}");
    }
}

fn options(target: Option<&str>, kernel: bool) -> Options {
    let mut options = Options::default();
    (options.target, options.kernel) = (target.map(|it| it.parse().unwrap()), kernel);
    options
}

#[test]
fn narrow_integers_cross_the_c_abi_of_other_targets() {
    let split = split(
        "extern @show(i32, i16, i8, bool) -> i8
         coro @main(%wide: i64, %byte: i8) { | start: | %a = trunc i64 %wide to i32 | %b = trunc i64 %wide to i16
         %c = trunc i64 %wide to i8 | %d = slt i8 %byte, 0 | %e = call @show(%a, %b, %c, %d) | %f = eq i8 %e, -2
         br %f, good, bad | good: | trap user 4294967295 | bad: | ret | }",
    );
    // It has no C library. Its exit status has a bit for each thing that was right.
    let host = r#"
        #include <stdint.h>
        int32_t xir_start(void *, int64_t, uint64_t *, int64_t, int8_t);
        static volatile long right, all_ones = -1;
        static void leave(void) {
        #if __riscv
            __asm__ volatile("mv a0, %0; li a7, 93; ecall" :: "r"(31 - right));
        #elif __aarch64__
            __asm__ volatile("mov x0, %0; mov x8, 93; svc 0" :: "r"(31 - right));
        #else
            __asm__ volatile("mr 3, %0; li 0, 1; sc" :: "r"(31 - right));
        #endif
        }
        int8_t xir_extern_show(int32_t a, int16_t b, int8_t c, _Bool d) {
            right = (a == all_ones) | (b == all_ones) << 1 | (c == all_ones) << 2 | (d == -all_ones) << 3;
            return -2;
        }
        void xir_trap(int32_t kind, uint32_t code) { right |= (kind == 0 && code > 0xfffffffe && code % 7 == 3) << 4; leave(); }
        void _start(void) { uint64_t frame[2], out[2]; xir_start(frame, 0, out, 0x12345678ffffffff, -1); leave(); }"#;
    for (triple, given, qemu) in [
        ("riscv64-linux-gnu", true, "qemu-riscv64"),
        ("riscv64-linux-gnu", false, "qemu-riscv64"),
        ("aarch64-linux-gnu", true, "qemu-aarch64"),
        ("powerpc64le-linux-gnu", true, "qemu-ppc64le"),
    ] {
        if !tools::have(&[CLANG, "ld.lld-22", qemu]) {
            return;
        }
        let folder = files(&split, &options(given.then_some(triple), false), host);
        let warnings = if given { "-Werror=override-module" } else { "-w" };
        let flags = "-O2 -ffreestanding -nostdlib -static -fuse-ld=lld m.ll host.c -o host";
        tools::run(folder.path(), CLANG, &format!("--target={triple} {warnings} {flags}"));
        tools::run(folder.path(), qemu, "./host");
    }
}

#[test]
fn targets_that_cannot_hold_xir_are_refused() {
    for (triple, cause) in [
        ("i686-linux-gnu", "64 bits"),
        ("x86_64-linux-gnux32", "64 bits"),
        ("s390x-linux-gnu", "little-endian"),
        ("x86_64\"\n", "architecture"),
    ] {
        assert!(triple.parse::<Target>().unwrap_err().to_string().contains(cause), "{triple}");
    }
    assert_eq!(
        "riscv64gc-unknown-linux-gnu".parse::<Target>().unwrap().to_string(),
        "riscv64-unknown-linux-gnu"
    );
}

const HOSTED: &str = "extern @env.twice(i32) -> i32 | extern @env_twice(i32) -> i32
    coro @main(%x: i32) -> i32 { | start: | %slot = alloca i32 | %y = call @env.twice(%x) | %z = call @env_twice(%y)
    suspend Ask, export z i32 %z, ext fill boundary(read i32 %z, write i32 %slot)
    next: | resume Ask | %given = load i32 %slot | ret %given | }";

const HOSTED_MAIN: &str = r#"
    int32_t xir_extern_env_twice(int32_t x) { return x + 1; }
    int main(void) {
        printf("%s ", xir_state_name(xir_start(&frame, 0, out, 10)));
        printf("%d ", xir_get_Ask_z(&frame));
        if (xir_step(&frame, 0, out) == xir_returned) printf("%d ", xir_result(out));
        xir_step(&frame, 0, out);
    }"#;

#[test]
fn c_can_define_a_boundary_handler_and_a_name_with_dots() {
    let host = "int32_t xir_extern_env_twice_2(int32_t x) { return 2 * x; }
                int32_t xir_extern_fill(int32_t z) { return -z; }";
    expect_output(
        &split(HOSTED),
        &options(None, false),
        &[host, HOSTED_MAIN].concat(),
        "Ask 21 -21 trap frame 0",
    );
}

#[test]
fn a_host_may_define_their_exact_symbols_instead() {
    let host = r#"int32_t one(int32_t) __asm__("xir_extern_env.twice"), other(int32_t) __asm__("xir_extern_coro.boundary.0.fill");
                  int32_t one(int32_t x) { return 3 * x; }
                  int32_t other(int32_t z) { return z + 1; }"#;
    expect_output(
        &split(HOSTED),
        &options(None, false),
        &[host, HOSTED_MAIN].concat(),
        "Ask 31 32 trap frame 0",
    );
}

/// `@run(x)` calls entry `x % 8` of a table under `try`, and from 8 on without.
const THROWING: &str = "extern @negate(i64) -> i64, bool | table @t: func = [@same, @negate, @raise, @divide]
    fn @same(%x: i64) -> i64, bool { | start: | ret %x, true | }
    fn @raise(%x: i64) -> i64, bool { | start: | call @deep(%x) | ret 1, true | }
    fn @deep(%x: i64) { | start: | %y = mul i64 %x, 100 | throw %y | }
    fn @divide(%x: i64) -> i64, bool { | start: | trap overflow 9 | }
    fn @run(%x: i64) -> i64 { | start: | %at = and i64 %x, 7 | %bare = uge i64 %x, 8 | br %bare, bare, guarded
    bare: | %y, %unused = call @t[%at](%x) | ret %y
    guarded: | %threw, %thrown, %z, %flag = try call @t[%at](%x) | %caught = zext bool %threw to i64
    %some = add i64 %thrown, %z | %sum = add i64 %some, %caught | ret %sum | }";

const NEGATE: &str =
    "void xir_extern_negate(int64_t x, uint64_t results[2]) { results[0] = -x, results[1] = 1; }";

#[test]
fn throws_are_caught_or_leave_the_entry_and_tables_are_checked() {
    let host = r#"int main(void) {
        for (int64_t *x = (int64_t[]){0, 1, 2, 9, 10, 4};; x++) {
            int state = xir_start(&frame, 0, out, *x);
            printf("%s %ld, ", xir_state_name(state), state == xir_threw ? xir_thrown(out) : xir_result(out));
        }
    }"#;
    let output = "returned 0, returned -1, returned 201, returned -9, threw 1000, trap bounds 0";
    expect_output(&plain(THROWING), &options(None, false), &[NEGATE, host].concat(), output);
}

#[test]
fn a_kernel_gives_each_instance_its_own_state() {
    let host = r#"int main(void) {
        xir_frame frames[9]; int32_t states[9]; uint64_t outs[9][xir_OUT_WORDS];
        xir_kernel(frames, states, outs[0], 9, 1, 5, 2);
        for (int at = 0; at < 9; at++) printf("%s %ld, ", xir_state_name(states[at]), xir_result(outs[at]) + xir_thrown(outs[at]));
    }"#;
    let output = "returned 201, overflow 9, bounds 0, bounds 0, bounds 0, bounds 0, returned 8, returned -9, threw 1000, ";
    expect_output(&plain(THROWING), &options(None, true), &[NEGATE, host].concat(), output);
    for (gpu, flags) in
        [("nvptx64", "nvptx64-nvidia-cuda -march=sm_75"), ("amdgcn", "amdgcn-amd-amdhsa -mcpu=gfx1030")]
    {
        if tools::have(&[CLANG]) {
            let folder = files(&plain(THROWING), &options(Some(gpu), false), "");
            tools::run(folder.path(), CLANG, &format!("-Werror --target={flags} -nogpulib -S m.ll"));
        }
    }
}

#[test]
fn the_arena_is_checked_against_its_length() {
    let (module, interface) = plain(
        "fn @run(%x: i64) -> i64 { | start: | %used = arena 0 to ref<i64> | %any = arena %x to ref<i64>
         store i64 %any, %x | %first = load i64 %used | ret %first | }",
    );
    assert_eq!(xir_llvm::split(&module, &interface, &Options::default()), Err(Error::NotSplit));
    let host = r#"int main(void) {
        static uint64_t arena[xir_ARENA_MIN_BYTES / 8];
        for (int64_t *x = (int64_t[]){1, sizeof arena - 8, sizeof arena - 7};; x++) {
            xir_start(&frame, 0, out, arena, sizeof arena, *x);
            printf("%ld ", xir_result(out));
        }
    }"#;
    expect_output(&(module, interface.with_arena(true)), &options(None, false), host, "256 256 trap stack 0");
}

#[test]
fn recursion_traps_at_the_hosts_limit_and_is_refused_on_a_gpu() {
    let split = split(
        "fn @main(%n: i64) -> i64 { | start: | %last = eq i64 %n, 0 | br %last, done, more | done: | ret 1
         more: | %m = sub i64 %n, 1 | %r = call @main(%m) | %s = rotl i64 %r, %n | ret %s | }",
    );
    let host = r#"uintptr_t xir_stack_limit(void) { return (uintptr_t)__builtin_frame_address(0) - 100000; }
        int main(void) {
            xir_start(&frame, 0, out, 3);
            printf("%ld ", xir_result(out));
            xir_start(&frame, 0, out, -1);
        }"#;
    expect_output(&split, &options(None, false), host, "64 trap stack 0");
    let refusal = xir_llvm::split(&split.0, &split.1, &options(Some("amdgcn"), false));
    assert_eq!(refusal, Err(Error::Recursion("main".into())));
}

#[test]
fn code_has_lines_after_a_resume_unwind_tables_and_probes() {
    if !tools::have(&[CLANG, "readelf"]) {
        return;
    }
    let split = split(
        r#"source 1 "one \22q\22.py" | source 2 "two.py" | extern @see(ref<[65536 x i8]>)
           coro @main(%x: i64) -> i64 { | start: | %y = udiv i64 7, %x !1:11:3 | suspend Wait !1:12 | next: | resume Wait
           %big = alloca [65536 x i8] | call @see(%big) !2:4321:5 | ret %y !1:14 | }"#,
    );
    let folder = files(&split, &options(Some("x86_64-linux-gnu"), false), "");
    tools::run(folder.path(), CLANG, "-Werror -O1 --target=x86_64-linux-gnu -c m.ll");
    let lines = tools::run(folder.path(), "readelf", "--wide --debug-dump=decodedline m.o");
    let has = |file, line| {
        lines.lines().any(|it| it.starts_with(file) && it.split_whitespace().any(|word| word == line))
    };
    assert!(has("one \"q\".py", "11") && has("two.py", "4321"), "{lines}");
    let code = tools::run(folder.path(), CLANG, "-O1 --target=x86_64-linux-gnu -S m.ll -o -");
    assert!(
        code.contains("subq\t$4096, %rsp")
            && code.contains(".cfi_startproc")
            && !code.contains(".cfi_sections"),
        "{code}"
    );
}

#[test]
fn an_access_claims_the_alignment_that_every_caller_gives() {
    let (module, interface) = plain(
        "fn @even(%p: ref<i32>) { | start: | store i32 %p, 1001 | ret | }
         fn @odd(%p: ref<i32>) { | start: | store i32 %p, 1002 | ret | }
         fn @run(%x: i64) -> i64 { | start: | %slot = alloca [16 x i8] | %a = view %slot, 4 to ref<i32>
         %b = view %slot, 6 to ref<i32> | call @even(%a) | call @odd(%a) | call @odd(%b) | ret 0 | }",
    );
    let text = xir_llvm::split(&module, &interface, &Options::default()).unwrap();
    let align = |value| text.lines().find(|line| line.contains(value)).unwrap().split(", ").nth(2).unwrap();
    assert_eq!([align("i32 1001"), align("i32 1002")], ["align 4", "align 2"]);
}

#[test]
fn llvms_coroutines_are_refused_for_version_2() {
    let module = parse(2, "coro @main() yields i64 { | start: | yield A(1) | next: | resume A | ret | }");
    let refusal = xir_llvm::coroutine(&module, module.func("main").unwrap(), &Options::default());
    assert!(refusal.unwrap_err().to_string().contains("version 2"));
}
