//! Valid SPIR-V of linear size, and the refusals. The tests of `xirc` run kernels on a device.

use std::fs;

use xir_core::{Module, Verified};
use xir_gen::{Features, tools};
use xir_spirv::{Error, Kernels, Options, Scheduler};

fn compile(source: &Verified, options: &Options) -> Result<Kernels, Error> {
    let certificate =
        coro_analysis::analyze(source, source.func("main").unwrap(), &Default::default()).unwrap();
    let layout = frame_layout::layout(source, &certificate, &Default::default()).unwrap();
    let mut how = coro_split::Options::default();
    if options.scheduler == Scheduler::Wavefront {
        how.storage = coro_abi::Storage::Soa { lanes: 3 };
    }
    let split = coro_split::split(source, &certificate, &layout, &how).unwrap();
    xir_spirv::compile(split.module(), split.interface(), options)
}

fn parse(text: &str) -> Verified {
    Module::parse(&format!("xir 1\n{}\n", text.replace('|', "\n"))).unwrap()
}

fn validate(kernels: &Kernels) {
    let folder = tempfile::tempdir().unwrap();
    let bytes: Vec<u8> = kernels.words().iter().flat_map(|word| word.to_le_bytes()).collect();
    fs::write(folder.path().join("m.spv"), bytes).unwrap();
    tools::run(folder.path(), "spirv-val", "--target-env vulkan1.2 m.spv");
}

#[test]
fn random_programs_give_valid_modules_whatever_the_options() {
    if !tools::have(&["spirv-val"]) {
        return;
    }
    let compiled = (0..200).filter_map(|seed: u64| {
        let mut options = Options::default();
        options.scheduler = [Scheduler::Serial, Scheduler::Wavefront][seed as usize % 2];
        (options.fast_math, options.emulate_denormals, options.f64.denormals) =
            (seed % 3 == 1, seed % 5 < 2, seed % 7 == 1);
        match compile(
            &xir_gen::random(seed, &Features { extensions: false, ..Features::default() }).module,
            &options,
        ) {
            Err(Error::Recursion(_)) => None,
            other => Some(other.unwrap_or_else(|why| panic!("seed {seed}: {why}"))),
        }
    });
    assert_eq!(compiled.take(16).inspect(validate).count(), 16);
}

/// `count` branches, each inside the last, with a bounds check in each, and as many suspensions after them.
fn deep(count: usize) -> Verified {
    let level = |at| {
        format!(
            "b{at}: | %x{at} = get i64 %b, {at} | %c{at} = eq i64 %x{at}, 0 | br %c{at}, e0, b{} |",
            at + 1
        )
    };
    let wait = |at| format!("e{at}: | suspend T{at} | r{at}: | resume T{at} | jump e{} |", at + 1);
    let (levels, waits): (String, String) = (0..count).map(|at| (level(at), wait(at))).collect();
    parse(&format!("coro @main(%b: buf<i64>) {{ | {levels} b{count}: | ret | {waits} e{count}: | ret | }}"))
}

#[test]
fn size_is_linear_and_nesting_is_bounded() {
    let mut options = Options::default();
    options.scheduler = Scheduler::Wavefront;
    let [small, large] = [40, 400].map(|count| compile(&deep(count), &options).unwrap());
    assert!(large.words().len() < 10 * small.words().len());
    assert!(large.requirements().nesting <= 48, "{:?}", large.requirements());
    assert_eq!(
        (small.queue_kernels()[40].as_str(), large.queue_kernels()[400].as_str()),
        ("step.T39", "step")
    );
    if tools::have(&["spirv-val"]) {
        validate(&large);
    }
}

#[test]
fn what_a_device_cannot_do_is_refused_with_its_cause() {
    for (text, want) in [
        (
            "extern @read() -> i8 | fn @main() { | s: | %x = call @read() | ret | }",
            Error::Extern("read".into()),
        ),
        (
            "extern @see(buf<i8>) | fn @main(%b: buf<i8>) { | s: | call @see(%b) | ret | }",
            Error::Extern("see".into()),
        ),
        ("fn @main() { | s: | call @main() | ret | }", Error::Recursion("main".into())),
        (
            "coro @main() { | s: | suspend A, ext now boundary(read i8 1) | t: | resume A | ret | }",
            Error::Boundary("now".into()),
        ),
    ] {
        assert!(want.to_string().contains("cannot run"));
        assert_eq!(compile(&parse(text), &Options::default()).unwrap_err(), want);
    }
    let source = parse("fn @main() { | s: | ret | }");
    let interface = compile(&source, &Options::default()).unwrap().interface().clone();
    assert_eq!(xir_spirv::compile(&source, &interface, &Options::default()).unwrap_err(), Error::NotSplit);
}

#[test]
fn the_header_has_the_records_as_kernels_read_them() {
    if !tools::have(&[tools::CLANG]) {
        return;
    }
    let source = parse(
        "table @t: i16 = [258, 3] | extern @say(i16) | coro @main(%i: i64) { | s: | %x = lookup i16 @t, %i
         call @say(%x) | suspend A, export x i16 %x | t: | resume A | ret | }",
    );
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("m.h"), compile(&source, &Options::default()).unwrap().header("my-kernels"))
        .unwrap();
    let host = r#"#include <stdio.h>
        #include "m.h"
        int main(void) {
            printf("%zu %zu %d %s", sizeof(my_kernels_launch), sizeof(my_kernels_queue), my_kernels_constants[1], my_kernels_externs[0].name);
        }"#;
    fs::write(folder.path().join("host.c"), host).unwrap();
    tools::run(folder.path(), tools::CLANG, "-Wall -Werror host.c -o host");
    let sizes = [size_of::<xir_spirv::abi::Launch>(), size_of::<xir_spirv::abi::Queue>()];
    assert_eq!(
        tools::run(folder.path(), folder.path().join("host"), ""),
        format!("{} {} 1 say", sizes[0], sizes[1])
    );
}
