//! WebAssembly through the command line.

use std::path::{Path, PathBuf};

use crate::common::{ENGINES, FRAMED, Scratch, finish, fixture, process, xirc};

/// Decodes to `aaabb`. The allocator of these tests writes every byte that it gives, hence the small maximum.
const DECODE: &str = "--entry decode --arg=7 --suspend env.read --ext env.read=3,97,2,98,0 --max-memory 1M";

fn reader() -> PathBuf {
    fixture("wasm/reader.wat")
}

/// The events of [`DECODE`] after `done` suspensions, and its outcome.
fn events_after(done: usize) -> String {
    let hash = b"aaabb".iter().fold(7_i32, |hash, &byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    let reads: String = (done..5).map(|at| format!("suspend env.read arg0={at}\next env.read\n")).collect();
    format!("{}{reads}print 5\nreturn {hash}\n", if done > 0 { "ext env.read\n" } else { "" })
}

fn run(file: &Path, options: &str) -> String {
    xirc("run", file, options).done()
}

#[test]
fn blocking_code_suspends_at_each_read() {
    for engine in ENGINES {
        assert_eq!(run(&reader(), &format!("{DECODE} --engine {engine}")), events_after(0), "{engine}");
    }
}

#[test]
fn a_saved_instance_finishes_in_a_new_process_with_its_memory() {
    let scratch = Scratch::new();
    let (saved, memory) = (scratch.path("saved"), scratch.path("memory"));
    for (stop, engine) in (1..=5).zip(FRAMED.iter().cycle()) {
        let options =
            format!("{} --stop-after {stop} --save {}", DECODE.replace("1M", "4G"), saved.display());
        finish(&mut process("run", &reader(), &options)).done();
        assert!(saved.metadata().unwrap().len() < 1 << 16, "only pages in use are saved");
        let (saved, out) = (saved.display(), memory.display());
        let options =
            format!("--restore {saved} --ext env.read=3,97,2,98,0 --engine {engine} --out memory={out}");
        assert_eq!(finish(&mut process("run", &reader(), &options)).done(), events_after(stop));
        let memory = std::fs::read(&memory).unwrap();
        assert_eq!((memory.len(), &memory[1 << 16..][..6]), (2 << 16, &b"aaabb\0"[..]));
    }
}

#[test]
fn a_capture_and_its_text_run_as_the_module_does() {
    let scratch = Scratch::new();
    let capture = scratch.path("reader.xirb");
    xirc("capture", &reader(), &format!("--suspend env.read -o {}", capture.display())).done();
    let text = scratch.write("reader.xir", xirc("print", &capture, "").done());
    for file in [&capture, &text] {
        assert_eq!(run(file, DECODE), events_after(0));
        assert_eq!(run(file, &DECODE.replace("--suspend env.read", "")), events_after(0));
    }
    xirc("run", &capture, "--suspend env.print_i32").assert_fails(2, "applies to WebAssembly");
}

#[test]
fn replay_and_explain_need_no_import_and_no_entry() {
    let report = xirc("replay", &reader(), "--suspend env.read --json").done();
    assert!(report.contains(r#""edges":[["entry","env.read"],["env.read","env.read"]]"#), "{report}");
    assert!(xirc("replay", &reader(), "").done().contains("wasm.call"));
    let explanation = xirc("explain", &reader(), "--suspend env.read --entry decode").done();
    assert!(explanation.contains("%seed") && explanation.contains("%count"), "{explanation}");
}

#[test]
fn the_header_of_an_object_describes_the_instance() {
    let scratch = Scratch::new();
    xirc("emit", &reader(), &format!("--object --entry decode -o {}", scratch.path("a-b.o").display()))
        .done();
    let header = std::fs::read_to_string(scratch.path("a-b.h")).unwrap();
    assert!(header.contains("a_b_INSTANCE_MIN_BYTES 65600\n") && header.contains("a_b_MEMORY_OFFSET 64\n"));
}

#[test]
fn a_start_function_can_suspend() {
    let scratch = Scratch::new();
    let file = scratch.write(
        "start",
        r#"(module (import "host" "ask" (func $ask (result i64 f32))) (global $g (mut i64) (i64.const 0))
           (func $start (call $ask) (drop) (global.set $g)) (start $start)
           (func (export "main") (result i64 i64 f32) (global.get $g) (call $ask)))"#,
    );
    for engine in ENGINES {
        let output = run(&file, &format!("--suspend host.ask --ext host.ask=1,0,2,0.5 -q --engine {engine}"));
        assert_eq!(output, "suspends 2\nreturn 1 2 0.5\n");
    }
}

#[test]
fn memory_grows_only_to_the_maximum() {
    let scratch = Scratch::new();
    let file = scratch.write(
        "grow",
        r#"(module (memory 2) (func (export "_start") (param i32) (result i32) (memory.grow (local.get 0))))"#,
    );
    assert_eq!(run(&file, "--arg=14 --max-memory 1M"), "return 2\n");
    assert_eq!(run(&file, "--arg=15 --max-memory 1M"), "return -1\n");
    xirc("run", &file, "--arg=0 --max-memory 64K").assert_fails(1, "starts with 131072 bytes");
    xirc("run", &file, "--arg=0 --max-memory 1X").assert_fails(2, "a size is");
}

#[test]
fn a_trap_names_its_function_and_offset() {
    let scratch = Scratch::new();
    let file = scratch
        .write("trap", r#"(module (memory 1) (func $far (export "main") (drop (i32.load (i32.const -1)))))"#);
    for engine in ENGINES {
        let output = xirc("run", &file, &format!("--engine {engine}"));
        assert_eq!(
            (output.status, &*output.out, &*output.err),
            (3, "trap bounds\n", "far:40: trap bounds\n")
        );
    }
}

#[test]
fn endless_recursion_traps_even_in_tail_position() {
    let scratch = Scratch::new();
    let output = xirc("run", &scratch.write("again", r#"(module (func $f (export "main") (call $f)))"#), "");
    assert_eq!((output.status, &*output.out), (3, "trap stack\n"));
}

#[test]
fn each_refusal_says_what_to_do() {
    let scratch = Scratch::new();
    xirc("run", &reader(), "").assert_fails(1, "--entry can name decode");
    xirc("replay", &reader(), "--entry hash").assert_fails(1, "no function `hash`");
    xirc("run", &reader(), "--entry decode --max-memory 1M").assert_fails(2, "needs 1: %seed\n");
    xirc("run", &reader(), "--entry decode --arg=0 --max-memory 1M")
        .assert_fails(1, "try --suspend env.read");
    xirc("run", &fixture("wasi/nest.wat"), "").assert_fails(1, "only `xirc exec` supplies WASI");
    xirc("print", &reader(), "--suspend env.reed").assert_fails(1, "it imports env.read, env.print_i32");
    xirc("print", &scratch.write("bad.wat", "(module\n (fun))"), "").assert_fails(1, "bad.wat:2:3: ");
    xirc("print", &scratch.write("cut.wasm", b"\0asm\x01"), "").assert_fails(1, "invalid WebAssembly");
}

#[test]
fn a_fixture_prints_what_its_comments_say() {
    for name in ["wasm/layered-readers.wat", "wasm/shared-c-stack.wat"] {
        let text = std::fs::read_to_string(fixture(name)).unwrap();
        let after = |start| text.lines().filter_map(move |line| line.strip_prefix(start));
        let expected: String = after(";; > ").map(|line| format!("{line}\n")).collect();
        for (options, engine) in
            after(";; run: ").flat_map(|it| ENGINES.iter().map(move |engine| (it, engine)))
        {
            assert_eq!(
                run(&fixture(name), &format!("{options} --engine {engine}")),
                expected,
                "{name} {engine}"
            );
        }
    }
}

#[test]
fn ext_takes_an_imports_real_name_or_its_name_in_xir() {
    for name in ["my-host.read-byte", "my_host.read_byte"] {
        let options = format!("--suspend my-host.read-byte --ext {name}=7 -q");
        let output = xirc("run", &fixture("wasm/respelt-import.wat"), &options);
        assert_eq!((&*output.out, &*output.err), ("suspends 1\nreturn 7\n", ""));
    }
}
