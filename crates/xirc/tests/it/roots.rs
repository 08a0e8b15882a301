//! Several roots in one compilation.

use std::fmt::Write;

use xirc::runtime::{Engine, Pool, Session, State};
use xirc::xir::host::{Fault, Registry};
use xirc::xir::{Module, Verified};
use xirc::{Interpreted, Options, Pipeline};

use crate::common::{Scratch, xirc};

/// `count` roots with frames of different sizes, which call a cycle of plain functions through a table. The even
/// ones recurse, so only they have an arena.
fn source(count: usize) -> Verified {
    let mut text = "xir 2
        table @steps: func = [@halve, @triple]
        table @digits: i64 = [3, 1, 4, 1]
        fn @collatz(%n: i64) -> i64 {
        s:\n %end = sle i64 %n, 1\n br %end, done, more
        done:\n %d = lookup i64 @digits, %n\n ret %d
        more:\n %odd = and i64 %n, 1\n %r = call @steps[%odd](%n)\n %c = add i64 %r, 1\n ret %c
        }
        fn @halve(%n: i64) -> i64 {\n s:\n %m = sdiv i64 %n, 2\n %r = call @collatz(%m)\n ret %r\n }
        fn @triple(%n: i64) -> i64 {\n s:\n %t = mul i64 %n, 3\n %m = add i64 %t, 1\n %r = call @collatz(%m)\n ret %r\n }
        coro @down(%n: i64) {
        s:\n %end = eq i64 %n, 0\n br %end, done, more
        more:\n %m = sub i64 %n, 1\n call @down(%m)\n suspend Level\n next:\n resume Level\n ret
        done:\n ret
        }\n"
        .to_owned();
    for root in 0..count {
        let (cells, down) = (root + 1, if root % 2 == 0 { "call @down(2)" } else { "" });
        let body = format!(
            "s:\n %a = alloca [{cells} x i64]\n %x = alloca i64\n %p = gep %a, %i\n store i64 %p, {root}\n {down}
            suspend Ask{root}, ext Ask boundary(write i64 %x)\n t:\n resume Ask{root}\n %j = add i64 %i, 0\n %q = gep %a, %j\n %v = load i64 %q
            %n = load i64 %x\n %c = call @collatz(%n)\n %r = add i64 %c, %v\n ret %r"
        );
        writeln!(text, "coro @r{root}(%i: i64) -> i64 {{\n{body}\n}}").unwrap();
    }
    Module::parse(&text).unwrap()
}

fn result(engine: &impl Engine) -> Result<i64, Fault> {
    let mut session = Session::new(engine, &[], Registry::new().typed_handler("Ask", || 27_i64))?;
    let mut pool = Pool::new(engine.interface(), 1)?;
    let mut state = session.start(&mut pool.frame(0), &[0_i64.into()])?;
    while state != State::Returned {
        state = session.resume(&mut pool.frame(0))?;
    }
    Ok(session.results()[0].signed())
}

#[test]
fn roots_share_their_functions_and_keep_their_own_frames() -> Result<(), Box<dyn std::error::Error>> {
    let (source, roots) = (source(4), ["r0", "r1", "r2", "r3"]);
    let mut pipeline = Pipeline::new(Options::default());
    let (linked, interfaces) = pipeline.split_roots(&source, &roots)?;
    let copies = |name| linked.funcs.values().filter(|func| func.name.starts_with(name)).count();
    assert_eq!(["collatz", "halve", "triple"].map(copies), [1; 3]);
    assert_eq!(linked.tables.values().filter(|table| table.name.starts_with("digits")).count(), 1);
    assert!(interfaces[1].frame_bytes() < interfaces[3].frame_bytes());
    assert!(interfaces[0].has_arena() && !interfaces[1].has_arena());

    let engines = pipeline.compile_roots(&source, &roots)?;
    assert!(std::ptr::eq(engines[0].executable(), engines[3].executable()));
    for ((native, interface), expected) in engines.iter().zip(interfaces).zip(112..) {
        assert_eq!([result(native)?, result(&Interpreted::new(linked.clone(), interface)?)?], [expected; 2]);
    }
    Ok(())
}

#[test]
fn the_command_refuses_a_root_that_is_missing_or_named_twice() {
    let scratch = Scratch::new();
    let file = scratch.write("p.xir", source(2).to_string());
    assert!(xirc("emit", &file, "--asm --roots r0,@r1").done().contains("@r1."));
    xirc("emit", &file, "--asm --roots r0,nobody").assert_fails(1, "@nobody");
    xirc("emit", &file, "--asm --roots r0,r1,r0").assert_fails(2, "twice");
    xirc("emit", &file, "--asm --roots r0 --entry r1").assert_fails(2, "--entry");
    xirc("emit", &file, "--spirv --roots r0,r1").assert_fails(2, "--spirv");
}
