//! Programs print the same when interpreted, as machine code and as an executable.

use generator::{Error, interpret, split, translate};
use xir_core::TrapKind;
use xir_core::host::Fault;

const PRIMES: &str = include_str!("../programs/primes.gen");
const COMPOSE: &str = include_str!("../programs/compose.gen");
const TASKS: &str = include_str!("../programs/tasks.gen");

/// What the tasks print in 7 ticks: the first ticker is cancelled at 7, and the second at 14.
const TASKS_OUTPUT: &[i64] = &[1003, 2005, 1006, -1, 2010, -2, 14];

fn run(source: &str, args: &[i64]) -> Result<Vec<i64>, Error> {
    let (module, mut values) = (translate("test.gen", source)?, Vec::new());
    let result = interpret(&split(&module)?, args, |value| values.push(value));
    #[cfg(feature = "native")]
    {
        let mut native = Vec::new();
        assert_eq!(generator::execute(&module, args, |value| native.push(value)).is_ok(), result.is_ok());
        assert_eq!(native, values);
    }
    result.map(|()| values)
}

#[test]
fn programs_yield_their_values() {
    let cases: &[(&str, &[i64], &[i64])] = &[
        (PRIMES, &[20], &[2, 3, 5, 7, 11, 13, 17, 19]),
        (COMPOSE, &[5], &[1 + 4, 4 + 2, 9 + 5, 16 + 1, 25 + 3]),
        (TASKS, &[7], TASKS_OUTPUT),
        ("gen main() {}", &[], &[]),
        ("\u{feff}gen main() {\r\n yield 1;\r\n}", &[], &[1]),
        ("gen main() { yield 10 - 2 - 3 * (1 + 1); yield 7; }", &[], &[2, 7]),
        ("gen main(a, b) { if a < b { yield a; } else { yield b; } yield a + b; }", &[5, -4], &[-4, 1]),
        ("gen main(x) { if x != 0 { let x = x + 1; yield x; } yield x; }", &[1], &[2, 1]),
        ("gen main(größe) { let old = größe; größe = 0; yield old; yield größe; }", &[9], &[9, 0]),
        ("gen main() { while 0 == 0 { yield 1; break; yield 2; } yield 3; }", &[], &[1, 3]),
        ("gen main(n) { while n > 0 { if n == 1 { break; } else { break; } yield n; } }", &[1], &[]),
    ];
    for (source, args, values) in cases {
        assert_eq!(run(source, args).unwrap(), *values, "{source}");
    }
}

#[test]
fn cleanups_run_once_on_every_way_out() {
    let guarded = "gen guarded() { try { yield 1; yield 2; } finally { print(9); } }";
    let cases: &[(&str, &[i64])] = &[
        ("for x in guarded() { yield x; }", &[1, 2, 9]),
        ("for x in guarded() { yield x; break; } yield 3;", &[1, 9, 3]),
        ("for x in guarded() { return 0; }", &[9]),
        ("try { for x in guarded() { throw 5; } } catch e { yield e; }", &[9, 5]),
        ("try { try { throw 4; } finally { yield 1; } } catch e { yield e; }", &[1, 4]),
        ("while 0 == 0 { try { try { break; } finally { yield 1; } } finally { yield 2; } }", &[1, 2]),
    ];
    for (body, values) in cases {
        assert_eq!(run(&format!("{guarded} gen main() {{ {body} }}"), &[]).unwrap(), *values, "{body}");
    }
    let overridden =
        "fn f() { try { return 1; } finally { while 0 == 0 { try { return 2; } finally { break; } } } }";
    assert_eq!(run(&format!("{overridden} gen main() {{ yield f(); }}"), &[]).unwrap(), [1]);
}

#[test]
fn faults_name_their_line() {
    let deep = format!("gen main() {{ yield {}", "(".repeat(100_000));
    for (source, message) in [
        ("gen main() {\n break; }", "line 2: `break` outside a loop"),
        ("gen main() { if 1 < 2 { let x = 1; }\n yield x; }", "line 2: `x` is not declared"),
        ("gen main() { yield 1 }", "line 1: expected `;`"),
        ("gen main() {", "line 1: expected a value"),
        ("gen main() {} }", "line 1: expected `gen` or `fn`"),
        ("fn main() { yield 1; }", "line 1: `yield` outside a generator"),
        ("fn f() {} gen main() {\n f(1); }", "test.gen:2: expected 1 arguments, found 2"),
        (&deep, "line 1: this nests more than 100 deep"),
    ] {
        assert_eq!(run(source, &[]).unwrap_err().to_string(), message);
    }
}

#[test]
fn a_trap_has_the_position_that_the_front_end_gave() {
    let trap = |source| {
        let trap = run(source, &[0]).unwrap_err().downcast_ref::<Fault>().and_then(Fault::trap).unwrap();
        (trap.kind, trap.pos.unwrap().line())
    };
    assert_eq!(trap("gen main(n) {\n yield 1;\n yield 1 / n; }"), (TrapKind::DivZero, 3));
    assert_eq!(trap("gen g() {} gen main(n) { let h = g();\n free(h);\n free(h); }"), (TrapKind::Frame, 3));
}

#[test]
fn a_missing_argument_is_refused() {
    assert!(matches!(run("gen main(n) {}", &[]).unwrap_err().downcast_ref(), Some(Fault::Mismatch(_))));
}

#[test]
fn the_frame_holds_only_what_lives_across_a_yield() {
    let (_, interface) = split(&translate("primes.gen", PRIMES).unwrap()).unwrap();
    // `n`, `candidate` and the token.
    assert_eq!((interface.frame_bytes(), interface.has_arena()), (24, false));
}

#[test]
fn a_loop_over_a_bounded_generator_needs_no_arena() {
    let source = "gen one() { yield 1; } gen main() { for x in one() { yield x; } }";
    assert!(!split(&translate("test.gen", source).unwrap()).unwrap().1.has_arena());
}

#[cfg(feature = "native")]
#[test]
fn an_executable_prints_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("tasks");
    generator::build(&translate("tasks.gen", TASKS).unwrap(), &program).unwrap();
    let printed = std::process::Command::new(program).arg("7").output().unwrap().stdout;
    let values: Vec<i64> =
        String::from_utf8(printed).unwrap().lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(values, TASKS_OUTPUT);
}
