//! `xirc run --engine vulkan`, `xirc devices` and `xirc emit --spirv`.

use std::path::Path;
use std::process::Command;

use xir_gen::property::for_all;
use xir_gen::{Features, random};

use super::device;
use crate::common::{Output, Scratch, finish, fixture, process, text, xirc};

fn on_vulkan(file: &Path, options: &str) -> Output {
    xirc("run", file, &format!("{options} --engine vulkan --validate"))
}

/// Holds a run against the interpreter's, unless it is refused for recursion or a `boundary` handler.
#[track_caller]
fn agrees(file: &Path, options: &str) -> bool {
    let got = on_vulkan(file, options);
    if got.err.contains("cannot run recursion") || got.err.contains("cannot run the `boundary`") {
        return false;
    }
    let want = xirc("run", file, &format!("{options} --engine source"));
    assert_eq!((got.status, got.out), (want.status, want.out), "{options}: {}", got.err);
    true
}

#[test]
fn random_programs_agree_with_the_interpreter() {
    let (Some(_), scratch) = (device(), Scratch::new()) else { return };
    let mut agreeing = 0;
    for_all(16, (4..=8usize, 0..1u64 << 20), |(blocks, seed)| {
        let program = random(seed, &Features { extensions: seed % 4 == 3, blocks, ..Features::default() });
        let file = scratch.write("random.xir", program.module.to_string());
        let args: String = program.args.iter().map(|arg| format!("--arg={arg} ")).collect();
        let how = ["", "--scheduler wavefront", "--quiet --steps 2"][seed as usize % 3];
        agreeing += usize::from(agrees(&file, &format!("{args} {how} --exact-denormals")));
    });
    assert!(agreeing >= 5);
}

#[test]
fn children_tables_throws_and_sent_values_work() {
    if device().is_none() {
        return;
    }
    for options in [
        "--arg=3 --send=0,1,2",
        "--arg=3 --send=3",
        "--arg=5 --send=1 --throw 3=42 --quiet --scheduler wavefront",
        "--arg=5 --quiet",
        "--instances 4 --send=0,2 --throw 3=7 --scheduler wavefront --pool 3",
    ] {
        assert!(agrees(&fixture("gpu/values.xir"), options));
    }
}

#[test]
fn a_trap_among_many_instances_leaves_what_it_does_on_the_cpu() {
    let (Some(_), scratch) = (device(), Scratch::new()) else { return };
    let source = "coro @main(%id: i64, %b: buf<i64>) { | s: | set i64 %b, %id, 7 | suspend A | t: | resume A
                  %d = sub i64 %id, 2 | %q = udiv i64 1, %d | ret | }";
    assert!(agrees(&scratch.write("trap.xir", text(source)), "--instances 6 --arg=[0*6]"));
}

#[test]
fn instances_that_share_a_c_stack_take_turns() {
    let (Some(_), scratch) = (device(), Scratch::new()) else { return };
    // Each instance traps unless the stack is as the last one left it.
    let source = r#"(module (memory 1 1) (global $__stack_pointer (mut i32) (i32.const 1024))
        (func (export "main") (param i32)
          (global.set 0 (i32.sub (global.get 0) (i32.const 16)))
          (if (i32.ne (i32.load (global.get 0)) (local.get 0)) (then unreachable))
          (i32.store (global.get 0) (i32.add (local.get 0) (i32.const 1)))
          (global.set 0 (i32.add (global.get 0) (i32.const 16)))))"#;
    let output = on_vulkan(&scratch.write("stack.wat", source), "--instances 20");
    assert!(output.err.contains("one after another"), "{}", output.err);
    assert_eq!((output.status, &*output.out), (0, "suspends 0\n"));
}

#[test]
fn an_instance_moves_between_the_device_and_the_cpu() {
    let (Some(_), scratch) = (device(), Scratch::new()) else { return };
    let (counter, saved) = (fixture("workloads/counter.xir"), scratch.path("saved").display().to_string());
    let first = on_vulkan(&counter, &format!("--arg=6 --stop-after 2 --save {saved}")).done();
    let second = xirc("run", &counter, &format!("--restore {saved} --stop-after 2 --save {saved}")).done();
    let third = on_vulkan(&counter, &format!("--restore {saved}")).done();
    assert_eq!([first, second, third].concat(), xirc("run", &counter, "--arg=6").done());
}

#[test]
fn what_a_device_cannot_do_is_refused() {
    let (Some(device), scratch) = (device(), Scratch::new()) else { return };
    let boxed = "xir 2\ncoro @idle() {\ns:\nret\n}\nfn @main() {\ns:\n%h = new @idle()\nret\n}\n";
    on_vulkan(&scratch.write("boxed.xir", boxed), "")
        .assert_fails(1, "cannot run a program that needs the arena");
    let file = scratch.write("buffer.xir", text("fn @main(%b: buf<i8>) { | start: | ret | }"));
    if let Some(bytes) = Some(device.description().buffer_bytes + 1).filter(|&bytes| bytes < 1 << 33) {
        on_vulkan(&file, &format!("--arg=[0*{bytes}]"))
            .assert_fails(1, "cannot run this program: a buffer takes");
    }
    on_vulkan(&file, "--arg=[] --device nonesuch")
        .assert_fails(1, "no Vulkan device has the number or name `nonesuch`");
    on_vulkan(&file, "--arg=[] --scheduler persistent").assert_fails(2, "serial, fused and wavefront");
    let listed = finish(Command::new(env!("CARGO_BIN_EXE_xirc")).arg("devices")).done();
    assert!(listed.contains(&device.description().name), "{listed}");
}

#[test]
fn without_a_driver_only_running_fails() {
    let (counter, scratch) = (fixture("workloads/counter.xir"), Scratch::new());
    let bare = |command, options: &str| {
        let nothing = ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"].map(|name| (name, scratch.path("none.json")));
        finish(process(command, &counter, options).envs(nothing))
    };
    bare("run", "--engine vulkan --arg=1").assert_fails(1, "error: Vulkan");
    bare("emit", &format!("--spirv --scheduler wavefront -o {}", scratch.path("k.spv").display())).done();
    assert!(std::fs::read(scratch.path("k.spv")).unwrap().starts_with(&[3, 2, 0x23, 7]));
    assert!(std::fs::read_to_string(scratch.path("k.h")).unwrap().contains("\"step.Item\""));
}
