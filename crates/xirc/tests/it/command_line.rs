//! The command's options, files and exit statuses.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::process::Stdio;

use crate::common::{ENGINES, Scratch, finish, fixture, process, text, xirc};

const SHOUT: &str = "fn @main(%text: buf<i8>, %sums: buf<i16>) { | start: | %c = get i8 %text, 0
    %upper = sub i8 %c, 32 | set i8 %text, 0, %upper | %s = get i16 %sums, 0 | set i16 %sums, 1, %s | ret | }";

#[test]
fn buffers_come_from_strings_and_files_and_go_to_files() {
    let scratch = Scratch::new();
    let (program, sums) = (scratch.write("shout.xir", text(SHOUT)), scratch.write("sums", [1, 2, 0, 0]));
    let options =
        format!("--arg str:hi --arg @{} --out text={}", sums.display(), scratch.path("out").display());
    for engine in ENGINES {
        assert_eq!(
            xirc("run", &program, &format!("{options} --engine {engine}")).done(),
            "return\nbuf sums 513 513\n"
        );
        assert_eq!(fs::read(scratch.path("out")).unwrap(), b"Hi");
    }
}

#[test]
fn wrong_usage_is_status_2_and_names_the_fault() {
    let scratch = Scratch::new();
    let (shout, counter) = (scratch.write("shout.xir", text(SHOUT)), fixture("workloads/counter.xir"));
    let odd = format!("--arg=[] --arg=@{}", scratch.write("odd", [0; 3]).display());
    for (file, options, words) in [
        (&counter, "", "%n"),
        (&counter, "--arg=1 --arg=2", "got 2 --arg"),
        (&counter, "--arg=1.5", "`1.5`"),
        (&counter, "--arg=1 --engine jit", "jit"),
        (&counter, "--arg=1 --ext A", "`=`"),
        (&counter, "--arg=1 --ext A=x", "`x`"),
        (&counter, "--arg=1 --out n=f", "no buffer `%n`"),
        (&counter, "--arg=1 --save f", "--stop-after"),
        (&counter, "--instances 2 --scheduler wavefront --sort-by size", "`size`"),
        (&shout, "--arg=[] --arg=str:a", "buf<i16>"),
        (&shout, "--arg=[300] --arg=[]", "`300`"),
        (&shout, "--instances 2 --arg=[]", "integer"),
        (&shout, &odd, "whole number"),
    ] {
        xirc("run", file, options).assert_fails(2, words);
    }
}

#[test]
fn refused_input_is_status_1_and_names_the_fault() {
    let scratch = Scratch::new();
    let program = "extern @tick() | fn @main() { | s: | call @tick() | ret | } | fn @by_ref(%p: ref<i8>) { | s: | ret | }";
    let program = scratch.write("p.xir", text(program));
    for engine in ENGINES {
        let run = |options| xirc("run", &program, &format!("--engine {engine} {options}"));
        run("").assert_fails(1, "@tick");
        run("--entry nothing").assert_fails(1, "@nothing");
        run("--entry tick").assert_fails(1, "@tick");
        run("--entry by_ref").assert_fails(1, "p.xir:8:");
    }
    xirc("print", &scratch.path("absent.xir"), "").assert_fails(1, "absent.xir");
}

#[test]
fn a_limit_that_a_late_stage_meets_names_the_roots_line() {
    let scratch = Scratch::new();
    let big = format!("[{} x i8]", xirc::xir::limits::SLOT_BYTES);
    let slots: String = (0..3).map(|at| format!("%s{at} = alloca {big} | ")).collect();
    let uses: String = (0..3).map(|at| format!("call @use(%s{at}) | ")).collect();
    let joined = format!(
        "coro @main() {{ | s: | call @inner() | ret | }} | extern @use(ref<{big}>)
         coro @inner() {{ | s: | {slots} {uses} suspend A | t: | resume A | {uses} ret | }}"
    );
    let refusal = xirc("replay", &scratch.write("joined.xir", text(&joined)), "");
    refusal.assert_fails(1, "over the limit");
    refusal.assert_fails(1, "joined.xir:2:");

    let twice = |at| format!("coro @c{at}() {{ | s: | call @c{0}() | call @c{0}() | ret | }} | ", at + 1);
    let doubling = (0..30).map(twice).collect::<String>() + "coro @c30() { | s: | ret | }";
    let refusal =
        xirc("emit", &scratch.write("doubling.xir", text(&doubling)), "--entry c0 --llvm --unsplit");
    refusal.assert_fails(1, "over the limit");
    refusal.assert_fails(1, "doubling.xir:2:");
}

#[test]
fn a_file_over_the_limit_is_refused() {
    let scratch = Scratch::new();
    File::create(scratch.path("huge")).unwrap().set_len(xirc::xir::limits::FILE_BYTES + 1).unwrap();
    xirc("replay", &scratch.path("huge"), "").assert_fails(1, "file size limit");
}

#[test]
fn the_limit_on_suspensions_allows_exactly_that_many() {
    let counter = fixture("workloads/counter.xir");
    for engine in ENGINES {
        for mode in ["--arg=3", "--arg=3 --quiet --scheduler fused", "--instances 3 --scheduler persistent"] {
            let run =
                |limit| xirc("run", &counter, &format!("--engine {engine} {mode} --max-suspends {limit}"));
            run(3).done();
            run(2).assert_fails(1, "limit of 2 suspensions");
        }
    }
}

#[test]
fn a_traps_position_and_code_go_to_standard_error() {
    let scratch = Scratch::new();
    let program =
        scratch.write("p.xir", text("source 1 \"a.c\" | fn @main() { | s: | trap user 7 !1:12:3 | }"));
    for engine in ENGINES {
        let run = xirc("run", &program, &format!("--engine {engine}"));
        run.assert_fails(3, "a.c:12:3: trap user 7");
        assert_eq!(run.out, "trap user\n");
    }
}

#[test]
fn a_capture_prints_and_captures_to_the_same_bytes() {
    let scratch = Scratch::new();
    let capture = |from: &Path, name| {
        xirc("capture", from, &format!("-o {}", scratch.path(name).display())).done();
        fs::read(scratch.path(name)).unwrap()
    };
    let first = capture(&fixture("workloads/lexer.xir"), "first");
    let printed = scratch.write("printed.xir", xirc("print", &scratch.path("first"), "").done());
    assert_eq!(first, capture(&printed, "second"));
}

#[test]
fn a_failed_command_leaves_the_old_output_and_nothing_else() {
    let scratch = Scratch::new();
    let (bad, old) = (scratch.write("bad.xir", "xir 1\nfn"), scratch.write("old", "kept"));
    xirc("capture", &bad, &format!("-o {}", old.display())).assert_fails(1, "bad.xir:2:");
    let nowhere = format!("-o {}", scratch.path("no/such/folder").display());
    xirc("capture", &fixture("workloads/counter.xir"), &nowhere).assert_fails(1, "cannot write");
    assert_eq!(fs::read(old).unwrap(), b"kept");
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 2);
}

#[test]
fn replay_reports_the_renderers_gain_and_the_files_digest() {
    let scratch = Scratch::new();
    let report = xirc("replay", &fixture("workloads/renderer.xir"), "").done();
    assert!(report.contains("12 certified; a path-insensitive walk finds 21"), "{report}");

    // What `sha256sum` gives for this text.
    let report =
        xirc("replay", &scratch.write("p.xir", "xir 1\nfn @main() {\ns:\nret\n}\n"), "--json").done();
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    assert_eq!(report["sha256"], "a52bf2ed52240cc7a40aebf2cd8cd8582963629e0ff6e91d5667580fdebc6d17");
    assert!(["analysis", "split", "save_check", "total"].iter().all(|line| report["seconds"][line].is_f64()));
}

#[test]
fn dumps_and_times_leave_standard_output_alone() {
    let run = xirc("run", &fixture("workloads/counter.xir"), "--arg=1 --time --dump analysis,split");
    assert_eq!(run.out, "suspend Item value=0\nreturn 0\n");
    for words in [
        "; after analysis",
        "\nstates ",
        "\nchosen arms ",
        "Item->Item",
        "; after split\nxir 1",
        "\ncompile ",
        "\nrun ",
    ] {
        assert!(run.err.contains(words), "no `{words}` in {}", run.err);
    }
}

#[test]
fn every_stage_can_be_dumped_and_one_that_does_not_run_is_named() {
    let counter = fixture("workloads/counter.xir");
    for stage in ["analysis", "layout", "split", "opt", "target", "logical", "alloc", "proof", "encode"] {
        let dump = xirc("replay", &counter, &format!("--dump {stage}")).err;
        assert!(dump.starts_with(&format!("; after {stage}\n")) && dump.lines().count() > 2, "{dump}");
    }
    assert!(xirc("run", &counter, "--arg=0 --engine split --dump alloc").err.contains("does not run"));
    assert!(!xirc("run", &counter, "--arg=0 --dump prepare").err.contains("does not run"));
}

#[test]
fn a_later_option_overrides_an_earlier_one_but_arguments_add_up() {
    let options = "--quiet --arg=[] --engine split --quiet --engine source --arg=1";
    assert_eq!(
        xirc("run", &fixture("workloads/branchmix.xir"), options).done(),
        "suspends 0\nreturn 0.0\nbuf a\n"
    );
}

#[test]
fn explain_and_completions_print() {
    let counter = fixture("workloads/counter.xir");
    assert!(xirc("explain", &counter, "").done().contains("%sum"));
    assert!(xirc("explain", &counter, "--dot").done().starts_with("digraph"));
    assert!(xirc("completions", Path::new("bash"), "").done().contains("--stop-after"));
}

#[test]
fn a_dash_is_standard_input() {
    let input = File::open(fixture("workloads/counter.xir")).unwrap();
    let run = finish(process("run", Path::new("-"), "--quiet --arg=4").stdin(input));
    assert_eq!(run.done(), "suspends 4\nreturn 6\n");
}

#[test]
fn a_closed_pipe_ends_an_endless_run_quietly() {
    let mut command = process("run", &fixture("workloads/counter.xir"), "--arg=0x7fffffffffffffff");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 16]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &[][..]));
}

#[test]
fn another_process_verifies_evidence_unless_it_is_damaged_or_for_another_module() {
    let scratch = Scratch::new();
    let (lexer, file) = (fixture("workloads/lexer.xir"), scratch.path("evidence"));
    let report = xirc("replay", &lexer, &format!("--json --evidence {}", file.display())).done();
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    let verified = finish(&mut process("verify", &file, &format!("--source {}", lexer.display()))).done();
    assert!(verified.contains(&format!("root {}\n", report["proof_root"].as_str().unwrap())), "{verified}");

    let counter = fixture("workloads/counter.xir");
    xirc("verify", &file, &format!("--source {}", counter.display())).assert_fails(1, "another module");
    let mut bytes = fs::read(&file).unwrap();
    bytes[100] ^= 1;
    xirc("verify", &scratch.write("evidence", bytes), "").assert_fails(1, "damaged");
}

#[test]
fn the_perf_map_names_each_routine() {
    let mut command = process("run", &fixture("workloads/counter.xir"), "--arg=0 --perf-map");
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    assert!(child.wait().unwrap().success());
    let path = format!("/tmp/perf-{}.map", child.id());
    let map = fs::read_to_string(&path).unwrap();
    fs::remove_file(path).unwrap();
    assert!(map.contains("start\n") && map.contains("step\n"), "{map}");
}
