//! Programs yield the same when interpreted and as machine code.

use generator::{Error, interpret, split, translate};
use xir_core::TrapKind;
use xir_core::host::Fault;

fn run(source: &str, args: &[i64]) -> Result<Vec<i64>, Error> {
    let (split, mut values) = (split(&translate("test.gen", source)?)?, Vec::new());
    let result = interpret(&split, args, |value| values.push(value));
    #[cfg(feature = "native")]
    {
        let mut native = Vec::new();
        assert_eq!(generator::execute(split, args, |value| native.push(value)).is_ok(), result.is_ok());
        assert_eq!(native, values);
    }
    result.map(|()| values)
}

#[test]
fn programs_yield_their_values() {
    let cases: &[(&str, &[i64], &[i64])] = &[
        (include_str!("../primes.gen"), &[20], &[2, 3, 5, 7, 11, 13, 17, 19]),
        ("gen() {}", &[], &[]),
        ("gen() { yield 10 - 2 - 3 * (1 + 1); yield 7; }", &[], &[2, 7]),
        ("gen(a, b) { if a < b { yield a; } else { yield b; } yield a + b; }", &[5, -4], &[-4, 1]),
        ("gen(x) { if x != 0 { let x = x + 1; yield x; } yield x; }", &[1], &[2, 1]),
        ("gen(größe) { let old = größe; größe = 0; yield old; yield größe; }", &[9], &[9, 0]),
        ("gen() { while 0 == 0 { yield 1; break; yield 2; } yield 3; }", &[], &[1, 3]),
        ("gen(n) { while n > 0 { if n == 1 { break; } else { break; } yield n; } }", &[1], &[]),
    ];
    for (source, args, values) in cases {
        assert_eq!(run(source, args).unwrap(), *values, "{source}");
    }
}

#[test]
fn faults_name_their_line() {
    let deep = format!("gen() {{ yield {}", "(".repeat(100_000));
    for (source, message) in [
        ("gen() {\n break; }", "line 2: `break` outside a loop"),
        ("gen() { if 1 < 2 { let x = 1; }\n yield x; }", "line 2: `x` is not declared"),
        ("gen() { yield 1 }", "line 1: expected `;`"),
        ("gen() {", "line 1: expected a name"),
        ("gen() {} }", "line 1: expected the end of the file"),
        (&deep, "line 1: this nests more than 100 deep"),
    ] {
        assert_eq!(run(source, &[]).unwrap_err().to_string(), message);
    }
}

#[test]
fn a_trap_has_the_position_that_the_front_end_gave() {
    let error = run("gen(n) {\n yield 1;\n yield 1 / n; }", &[0]).unwrap_err();
    let trap = error.downcast_ref::<Fault>().and_then(Fault::trap).unwrap();
    assert_eq!((trap.kind, trap.pos.unwrap().line()), (TrapKind::DivZero, 3));
}

#[test]
fn a_missing_argument_is_refused() {
    assert!(matches!(run("gen(n) {}", &[]).unwrap_err().downcast_ref(), Some(Fault::Mismatch(_))));
}

#[test]
fn the_frame_holds_only_what_lives_across_a_yield() {
    let split = split(&translate("primes.gen", include_str!("../primes.gen")).unwrap()).unwrap();
    // `n`, `candidate` and the token.
    assert_eq!(split.interface().frame_bytes(), 24);
}
