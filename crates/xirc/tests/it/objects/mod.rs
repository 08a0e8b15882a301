//! `xirc emit`: objects linked into C and C++ programs, their headers, and listings.
#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use xir_gen::tools;
use xirc::{Pipeline, Storage};

use crate::common::{Output, Scratch, finish, fixture, load, split, text, xirc};

const C: &str = "cc -std=c11";
const CXX: &str = "c++ -std=c++11";
const STRICT: &str = "-Wall -Wextra -Wconversion -Wshadow -pedantic -Werror";

/// Strict commands for C and, if there is such a compiler, for C++, each with its own `flags`.
fn c_and_cxx(flags: [&str; 2]) -> impl Iterator<Item = String> {
    let compilers = [C, CXX].into_iter().zip(flags).take(if tools::have(&["c++"]) { 2 } else { 1 });
    compilers.map(|(compiler, flags)| format!("{compiler} {STRICT} {flags}"))
}

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/objects").join(name)
}

/// Writes `NAME.o` and `NAME.h`.
fn emit(scratch: &Scratch, source: &Path, name: &str, options: &str) {
    let object = scratch.path(&format!("{name}.o"));
    assert_eq!(xirc("emit", source, &format!("--object -o {} {options}", object.display())).done(), "");
}

/// Runs the compiler `command` on `source`, in the scratch folder. Linker warnings are errors too.
fn compile(scratch: &Scratch, command: &str, source: &Path, objects: &str) -> Output {
    let mut words = command.split_whitespace();
    let mut compiler = Command::new(words.next().unwrap());
    compiler.args(words).args(["-I.", "-Wl,--fatal-warnings"]).arg(source).args(objects.split_whitespace());
    finish(compiler.current_dir(scratch.path("")))
}

#[track_caller]
fn passes(scratch: &Scratch, command: &str, source: &str, objects: &str) {
    compile(scratch, command, &sample(source), objects).done();
    assert_eq!(finish(&mut Command::new(scratch.path("a.out"))).done(), "ok\n");
}

#[test]
fn two_objects_run_in_one_program() {
    let scratch = Scratch::new();
    for name in ["squares", "hosted"] {
        emit(&scratch, &sample(&format!("{name}.xir")), name, "");
    }
    for command in c_and_cxx(["-O2", "-no-pie"]) {
        passes(&scratch, &command, "both.c", "squares.o hosted.o");
    }
}

#[test]
fn the_trace_is_the_same_in_c_in_rust_and_after_saving() {
    let levels = "at bottom t.gen:5\nat lent t.gen:4:9\nat walk t.gen:7\n  at count\nat walk t.gen:6\nat walk t.gen:6\n\
                  at twice t.gen:8\nat main t.gen:10\n  at wrap t.gen:3\n    at count t.gen:2\n";
    let (scratch, source) = (Scratch::new(), sample("traced.xir"));
    emit(&scratch, &source, "traced", "--trace");
    for command in c_and_cxx(["", ""]) {
        compile(&scratch, &command, &sample("traced.c"), "traced.o").done();
        assert_eq!(finish(&mut Command::new(scratch.path("a.out"))).done(), levels);
    }
    assert_eq!(
        xirc("run", &source, "--stop-after 2 --trace").done(),
        format!("suspend Bottom\nsuspend Bottom\n{levels}")
    );
    let saved = scratch.path("saved");
    xirc("run", &source, &format!("--stop-after 1 --trace --layout soa --save {}", saved.display())).done();
    let restored =
        xirc("run", &source, &format!("--stop-after 1 --trace --engine split --restore {}", saved.display()));
    assert_eq!(restored.done(), format!("suspend Bottom\n{levels}"));
}

#[test]
fn a_tile_runs_lane_by_lane_from_a_shared_library() {
    let scratch = Scratch::new();
    emit(&scratch, &sample("squares.xir"), "squares", "--layout soa");
    compile(&scratch, "cc -shared -Wl,-z,text -o squares.so", "squares.o".as_ref(), "").done();
    passes(&scratch, &format!("{C} {STRICT} -Wl,-rpath,$ORIGIN"), "lanes.c", "squares.so");
}

#[test]
fn several_roots_yield_throw_and_recurse_in_one_object() {
    let scratch = Scratch::new();
    emit(&scratch, &fixture("formats/tally.xir"), "tally", "--roots tally,dive,span --c-externs");
    for command in c_and_cxx(["-O2", ""]) {
        passes(&scratch, &command, "tally.c", "tally.o -lm");
    }
    let notes = finish(Command::new("readelf").arg("-n").arg(scratch.path("tally.o"))).done();
    assert!(notes.contains("SHSTK") && !notes.contains("IBT"), "{notes}");
}

#[test]
fn the_code_after_a_resume_has_its_source_line_and_function() {
    let scratch = Scratch::new();
    emit(&scratch, &fixture("formats/tally.xir"), "tally", "--roots tally,dive,span --c-externs");
    compile(&scratch, C, &sample("tally.c"), "tally.o -lm").done();
    let tool =
        |name, args: &[&str]| finish(Command::new(name).args(args).current_dir(scratch.path(""))).done();
    let code = tool("objdump", &["-d", "--no-show-raw-insn", "a.out"]);
    // Where each instruction of one entry that has `word` in it comes from.
    let origins = |entry: &str, word: &str| {
        let routine =
            code.split("\n\n").find(|it| it.lines().next().is_some_and(|head| head.contains(entry))).unwrap();
        let found = routine.lines().filter(|line| line.contains(word));
        let addresses: Vec<_> = found.map(|line| line.split(':').next().unwrap().trim()).collect();
        assert!(!addresses.is_empty(), "{routine}");
        tool("addr2line", &[&["-fsp", "-e", "a.out"], &addresses[..]].concat())
    };
    let step =
        code.lines().find_map(|line| line.split_once("<tally_step_span_")?.1.strip_suffix(">:")).unwrap();
    let step = format!("<tally_step_span_{step}>");
    assert_eq!(origins(&step, "call   *"), "span at tally.src:22\n");
    assert_eq!(origins(&step, "idiv"), "weigh at tally.src:2\n");

    emit(&scratch, &fixture("formats/tally.xir"), "bare", "--entry span --strip");
    assert!(!tool("objdump", &["-h", "bare.o"]).contains(".debug"));
}

#[test]
fn calls_that_nest_through_an_extern_share_the_stack_limit() {
    let scratch = Scratch::new();
    let source =
        scratch.write("in.xir", text("extern @again() | fn @main() { | s: | call @again() | ret | }"));
    emit(&scratch, &source, "nested", "");
    passes(&scratch, &format!("{C} {STRICT} -O1"), "nested.c", "nested.o");
}

#[test]
fn only_an_extern_with_a_c_name_can_be_a_c_function() {
    let scratch = Scratch::new();
    let source = scratch.write("in.xir", text("extern @a.b() | fn @main() { | s: | call @a.b() | ret | }"));
    let emit =
        |option| xirc("emit", &source, &format!("--object -o {} {option}", scratch.path("p.o").display()));
    emit("--c-externs").assert_fails(1, "`@a.b` cannot be called as a C function");
    emit("--c-externs=main").assert_fails(2, "no extern `@main`");
}

#[test]
fn the_stack_unwinds_from_every_instruction() {
    let scratch = Scratch::new();
    emit(&scratch, &sample("deep.xir"), "deep", "");
    passes(&scratch, "cc -O1", "unwind.c", "deep.o");
}

#[test]
fn a_stale_header_does_not_link() {
    let scratch = Scratch::new();
    emit(&scratch, &sample("squares.xir"), "squares", "--layout soa");
    emit(&scratch, &sample("squares.xir"), "newer", "--prefix squares");
    compile(&scratch, C, &sample("lanes.c"), "newer.o").assert_fails(1, "squares_start_");
}

#[test]
fn code_is_refused_with_another_programs_interface() {
    let [ours, other] =
        ["workloads/counter.xir", "workloads/lexer.xir"].map(|name| split(&load(name), Storage::Aos));
    let (module, interface) = ours.split.into_parts();
    let code = Pipeline::new(Default::default())
        .machine_code(module, &[interface.start(), interface.step()])
        .unwrap();
    assert!(x64_object::object(&code.checked, &interface, "p").is_ok());
    let refused = x64_object::object(&code.checked, other.split.interface(), "p");
    assert_eq!(refused, Err(x64_object::Error::Entry(interface.start().into())));
}

/// Compiles the headers `names` in one file, as C and as C++, with `rest` after them.
fn include(scratch: &Scratch, names: &[String], rest: &str) {
    let includes: String = names.iter().map(|name| format!("#include \"{name}.h\"\n").repeat(2)).collect();
    let source = scratch.write("all.c", includes + rest);
    for command in c_and_cxx(["-fsyntax-only"; 2]) {
        compile(scratch, &command, &source, "").done();
    }
}

#[test]
fn the_header_of_any_program_is_valid() {
    let scratch = Scratch::new();
    let random = (0..8).map(|seed| xir_gen::random(seed, &Default::default()).module.to_string());
    let semantics =
        fs::read_dir(fixture("semantics")).unwrap().map(|file| fs::read_to_string(file.unwrap().path()));
    let rooted = semantics.map(Result::unwrap).filter(|text| text.contains(" @main("));
    let emit = |(at, source): (usize, String)| {
        let (name, layout) = (format!("p{at}"), ["--layout aos", "--layout soa"][at % 2]);
        emit(&scratch, &scratch.write("in.xir", source), &name, layout);
        name
    };
    include(&scratch, &random.chain(rooted).enumerate().map(emit).collect::<Vec<_>>(), "");
}

#[test]
fn names_stay_text() {
    let scratch = Scratch::new();
    let source = text(
        "extern @main.(i8)|extern @main_(i8)|coro @main(%class: i8, %frame: buf<bool>, %NULL: i8, %_: i8, %.: i8) {|s:
         call @main.(%class)|call @main_(%NULL)|suspend a.b, export c i8 %_, export c_ i8 %.|t:|resume a.b
         suspend a_b, export c i8 %_, ext if queued(read i8 %_), ext if boundary()|u:|resume a_b|ret|}",
    );
    emit(&scratch, &scratch.write("in.xir", source), "9-é*", "");
    let uses = "int tokens[] = {xir9_token_a_b, xir9_token_a_b_2};";
    include(&scratch, &["9-é*".into()], uses);
    assert!(fs::read_to_string(scratch.path("9-é*.h")).unwrap().contains("return \"a.b\";"));
}

#[test]
fn the_listing_has_each_plan_instruction_above_its_code() {
    let listing = xirc("emit", &sample("deep.xir"), "--asm").done();
    let lines: Vec<_> = listing.lines().collect();
    let at = lines.iter().position(|line| line.contains("; ") && line.contains("= Sdiv.W64")).unwrap();
    assert!(
        lines[at + 1..].iter().take_while(|line| !line.contains(';')).any(|line| line.contains(" idiv "))
    );
    assert!(["@descend:", "; jump table of L", "; trap user"].iter().all(|words| listing.contains(words)));
}

#[test]
fn an_object_needs_a_name_and_a_valid_module() {
    let (scratch, source) = (Scratch::new(), sample("deep.xir"));
    let path = |name| scratch.path(name).display().to_string();
    for options in ["", "--object", "--object --asm", "--asm --prefix p"] {
        xirc("emit", &source, options).assert_fails(2, "error");
    }
    for output in ["-".into(), path("deep.h")] {
        xirc("emit", &source, &format!("--object -o {output}")).assert_fails(2, "NAME.o");
    }
    xirc("emit", &source, &format!("--object --entry nobody -o {}", path("deep.o")))
        .assert_fails(1, "@nobody");
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 0);
}
