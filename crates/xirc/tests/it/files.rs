//! Output files: what is replaced, what is written through, and what is never lost.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};

use crate::common::{Scratch, finish, fixture, process, text, xirc};

const COUNTER: &str = "workloads/counter.xir";

#[test]
fn an_open_descriptor_is_appended_to_and_its_file_stays() {
    let scratch = Scratch::new();
    let listing = xirc("emit", &fixture(COUNTER), "--asm").done();
    for redirected in ["/dev/stderr 2>>\"$2\"", "/dev/fd/3 3>>\"$2\"", "/dev/fd/2 2>>\"$2\""] {
        let log = scratch.write("log", "earlier\n");
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("\"$0\" emit --asm \"$1\" -o {redirected}"), env!("CARGO_BIN_EXE_xirc")]);
        finish(shell.arg(fixture(COUNTER)).arg(&log)).done();
        assert_eq!(fs::read_to_string(log).unwrap(), format!("earlier\n{listing}"), "{redirected}");
    }
}

#[test]
fn a_link_stays_and_its_target_is_written_even_if_it_dangles() {
    let scratch = Scratch::new();
    symlink("second", scratch.path("first")).unwrap();
    symlink("target", scratch.path("second")).unwrap();
    symlink("loop", scratch.path("loop")).unwrap();
    let capture = |name| xirc("capture", &fixture(COUNTER), &format!("-o {}", scratch.path(name).display()));
    for _ in 0..2 {
        capture("first").done();
        assert!(scratch.path("first").is_symlink() && scratch.path("second").is_symlink());
        assert!(xirc::xir::read(&fs::read(scratch.path("target")).unwrap()).is_ok());
    }
    capture("loop").assert_fails(1, "symbolic links");
}

#[test]
fn a_header_replaces_only_a_generated_one_and_goes_only_beside_a_file() {
    let scratch = Scratch::new();
    let emit = |options| finish(process("emit", &fixture(COUNTER), options).current_dir(scratch.path("")));
    let own = scratch.write("c.h", "int mine;\n");
    emit("--object -o c.o").assert_fails(1, "not a generated header");
    assert!(fs::read_to_string(&own).unwrap() == "int mine;\n" && !scratch.path("c.o").exists());

    emit("--object -o c.o --header d.h").done();
    assert!(fs::read_to_string(scratch.path("d.h")).unwrap().contains("c_step"));
    emit("--object -o d.o").done();
    assert!(fs::read_to_string(scratch.path("d.h")).unwrap().contains("d_step"));

    symlink("/dev/null", scratch.path("sink.o")).unwrap();
    emit("--object -o sink.o").done();
    assert!(!scratch.path("sink.h").exists());
}

#[test]
fn a_reader_that_leaves_early_does_not_cost_the_saved_instance() {
    let (scratch, counter) = (Scratch::new(), fixture(COUNTER));
    let saved = scratch.path("paused");
    let options = format!("--arg=20001 --stop-after 20000 --save {}", saved.display());
    let mut child = process("run", &counter, &options).stdout(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    assert!(child.wait().unwrap().success());
    let rest = xirc("run", &counter, &format!("--restore {}", saved.display())).done();
    assert!(rest.starts_with("suspend Item value=") && rest.lines().count() == 2, "{rest}");
}

#[test]
fn a_pool_that_cannot_be_allocated_names_its_frames_and_the_option() {
    let scratch = Scratch::new();
    let program = "coro @main(%i: i64) -> i8 { | s: | %a = alloca [1000000 x i8] | %p = gep %a, %i | store i8 %p, 1
        suspend Wait | t: | resume Wait | %j = xor i64 %i, 1 | %q = gep %a, %j | %v = load i8 %q | ret %v | }";
    let program = scratch.write("p.xir", text(program));
    let run = xirc(
        "run",
        &program,
        "--engine split --instances 4000000000 --pool 4000000000 --scheduler wavefront",
    );
    run.assert_fails(1, "4000000000 frames");
    run.assert_fails(1, "--pool");
}
