//! `xirc exec`, as a process, since the program has its streams.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use crate::common::{ENGINES, FRAMED, Output, Scratch, finish, fixture};

const SUSPEND: &str = "--suspend wasi_snapshot_preview1.fd_read --suspend wasi_snapshot_preview1.fd_write";

/// Runs `xirc exec OPTIONS FILE ARGS` in `scratch`. Spaces separate the words.
fn exec(scratch: &Scratch, options: &str, file: &Path, args: &str, input: &str) -> Output {
    let mut process = Command::new(env!("CARGO_BIN_EXE_xirc"));
    process.arg("exec").args(options.split_whitespace()).arg(file).args(args.split_whitespace());
    let input = File::open(scratch.write("input", input)).unwrap();
    finish(process.current_dir(scratch.path("")).env("INHERITED", "yes").stdin(input))
}

fn nest(scratch: &Scratch, options: &str, input: &str) -> (u8, String) {
    let output = exec(scratch, options, &fixture("wasi/nest.wat"), "", input);
    assert_eq!(output.err, "");
    (output.status, output.out)
}

fn append(scratch: &Scratch, options: &str, args: &str, input: &str) -> Output {
    exec(scratch, options, &fixture("wasi/append.wat"), args, input)
}

fn with_folder() -> Scratch {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("data")).unwrap();
    scratch
}

#[test]
fn a_program_does_the_same_on_each_engine_whether_or_not_it_suspends() {
    for (engine, suspend) in ENGINES.iter().flat_map(|engine| ["", SUSPEND].map(|it| (engine, it))) {
        let outcome = nest(&Scratch::new(), &format!("--engine {engine} {suspend}"), "((\n)\n(((!.(((");
        assert_eq!(outcome, (3, "2\n1\n1004\n".into()), "{engine} {suspend}");
    }
}

#[test]
fn a_program_hops_from_deep_calls_and_with_an_exception_in_hand() {
    let (scratch, down, up) = (Scratch::new(), "(".repeat(3000), ")".repeat(2990));
    assert_eq!(nest(&scratch, "--save saved", &format!("{down}\n")), (75, "3000\n".into()));
    let pieces = [("", ""), (&*format!("{up}\n"), "10\n"), ("(!", ""), (".((\n", "1011\n2\n")];
    for ((input, output), engine) in pieces.into_iter().zip(FRAMED.iter().cycle()) {
        let options = format!("--restore saved --save saved --engine {engine}");
        assert_eq!(nest(&scratch, &options, input), (75, output.into()));
    }
    assert_eq!(nest(&scratch, "--restore saved", ")))"), (0, String::new()));
}

#[test]
fn all_that_follows_the_file_is_the_programs_and_it_inherits_nothing() {
    let scratch = with_folder();
    let output =
        append(&scratch, "--dir data --env A=b=c --env INHERITED --env UNSET", "--time -- --dir", "text");
    assert_eq!(output.done(), "append.wat\0--time\0--\0--dir\0A=b=c\0INHERITED=yes\0");
    assert_eq!(fs::read(scratch.path("data/log")).unwrap(), b"text");
    assert_eq!(append(&scratch, "--dir data", "", "").done(), "append.wat\0");
    assert_eq!(append(&scratch, "", "", "").status, 8, "it has no folder");
    let timed = append(&scratch, "--time --dir data", "", "").err;
    assert!(timed.starts_with("compile ") && timed.contains(" s\nrun "), "{timed}");
}

#[test]
fn a_saved_program_has_its_files_in_a_folder_that_has_moved() {
    let scratch = with_folder();
    assert_eq!(append(&scratch, "--dir data::/d --env A=b --save saved", "arg", "one ").status, 75);
    fs::rename(scratch.path("data"), scratch.path("moved")).unwrap();
    assert_eq!(
        append(&scratch, "--dir moved::/d --restore saved", "", "two").done(),
        "append.wat\0arg\0A=b\0"
    );
    assert_eq!(fs::read(scratch.path("moved/log")).unwrap(), b"one two");
}

#[test]
fn a_refused_restore_says_why_and_leaves_the_file() {
    let scratch = with_folder();
    assert_eq!(append(&scratch, "--dir data::/d --save saved", "", "").status, 75);
    let (saved, hop) = (fs::read(scratch.path("saved")).unwrap(), "--restore saved --save saved");
    exec(&scratch, hop, &fixture("wasi/nest.wat"), "", "").assert_fails(125, "it belongs to another program");
    append(&scratch, &format!("{hop} --dir data"), "", "")
        .assert_fails(125, "the folder `/d`, which was not given");
    fs::remove_file(scratch.path("data/log")).unwrap();
    append(&scratch, &format!("{hop} --dir data::/d"), "", "").assert_fails(125, "`/d/log`: No such file");
    assert!(fs::read(scratch.path("saved")).unwrap() == saved && !scratch.path("data/log").exists());
    scratch.write("saved", &saved[..saved.len() / 2]);
    append(&scratch, hop, "", "").assert_fails(125, "truncated");
}

#[test]
fn a_program_that_an_earlier_release_saved_continues() {
    let scratch = with_folder();
    scratch.write("data/log", "one ");
    fs::copy(fixture("formats/version-1.wasi.saved"), scratch.path("saved")).unwrap();
    let output =
        exec(&scratch, "--dir data::/d --restore saved", &fixture("formats/sample.wasi.wat"), "", "two");
    assert_eq!(output.done(), "sample.wasi.wat\0arg\0A=b\0");
    assert_eq!(fs::read(scratch.path("data/log")).unwrap(), b"one two");
}

#[test]
fn the_status_tells_a_trap_from_a_refusal() {
    let scratch = Scratch::new();
    let run = |options: &str, fields: &str| {
        exec(&scratch, options, &scratch.write("m.wat", format!("(module {fields})")), "", "")
    };
    let start = |body: &str| format!(r#"(func (export "_start") {body})"#);
    exec(&scratch, "", &fixture("wasi/nest.wat"), "", "(?").assert_fails(134, "nest:");
    run("", &format!("(tag) {}", start("(throw 0)"))).assert_fails(134, "uncaught exception");
    run("", &format!("(table 1 funcref) {}", start("(call_indirect (i32.const 0))")))
        .assert_fails(134, "null entry");
    assert_eq!(run(&format!("{SUSPEND} --save saved"), &start("")).done(), "", "it need not import them");
    assert!(!scratch.path("saved").exists());

    run("", "").assert_fails(125, "no function `_start`");
    run("", &format!(r#"(import "env" "f" (func)) {}"#, start(""))).assert_fails(125, "imports `env.f`");
    run("--suspend wasi_snapshot_preview1.fd_reed", &start("")).assert_fails(125, "no such function");
    run("--dir none", &start("")).assert_fails(125, "--dir none");
    run("--save none/saved", &start("")).assert_fails(125, "its folder does not exist");
    run("--engine vulkan", &start("")).assert_fails(125, "source, split, native");
    run("--frob", &start("")).assert_fails(125, "--frob");
    exec(&scratch, "", &fixture("formats/sample.xir"), "", "").assert_fails(125, "not WebAssembly");
}
