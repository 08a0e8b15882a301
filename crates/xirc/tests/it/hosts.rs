//! What a Rust host supplies: typed closures, bindings that it sets itself, and what it leaves out.

use std::cell::Cell;

use xirc::runtime::{Accessor, Engine, Pool, Session, State};
use xirc::xir::host::{Fault, Registry};
use xirc::xir::{Const, Scalar, TrapKind};

use crate::common::{Scratch, each_engine, parse, text, xirc};

const TALK: &str = "extern @mix(i8, f32) -> f64 | extern @halves(i32) -> i16, bool | extern @tick()
    coro @main(%n: i32) -> f64, i16, bool, i8, i32 { | start: | %key = alloca i8 | %price = alloca i32
    store i32 %price, 7 | call @tick() | %mixed = call @mix(-3, 0.5) | %high, %odd = call @halves(%n)
    suspend Ask, ext Price boundary(read i32 %n, read_write i32 %price), ext Log queued(read f64 %mixed), ext Key resumed(write i8 %key)
    asked: | resume Ask | suspend Again, ext Price queued(read i32 2, read_write i32 %price) | again: | resume Again
    %k = load i8 %key | %p = load i32 %price | ret %mixed, %high, %odd, %k, %p | }";

#[test]
fn typed_closures_serve_externs_and_handlers_of_every_lifetime() -> Result<(), Fault> {
    each_engine!(&parse(TALK), |engine| {
        let (ticks, logged) = (Cell::new(0), Cell::new(0.0));
        let host = Registry::new()
            .typed_function("tick", || ticks.set(ticks.get() + 1))
            .typed_function("mix", |a: i8, b: f32| f64::from(f32::from(a) * b))
            .typed_function("halves", |n: i32| ((n >> 16) as i16, n % 2 != 0))
            .typed_handler("Price", |count: i32, price: i32| count.wrapping_mul(price))
            .typed_handler("Log", |value: f64| logged.set(value))
            .typed_handler("Key", || -9_i8)
            .typed_handler("Key", || 1_i64);
        let (mut session, mut pool) = (Session::new(engine, &[], host)?, Pool::new(engine.interface(), 2)?);
        session.start(&mut pool.frame(1), &[(-65537).into()])?;
        session.resume(&mut pool.frame(1))?;
        assert_eq!(session.resume(&mut pool.frame(1))?, State::Returned);
        let results: [Const; 5] =
            [(-1.5).into(), (-2_i16).into(), true.into(), (-9_i8).into(), (-65537 * 14).into()];
        assert_eq!((session.results(), ticks.get(), logged.get()), (&results[..], 1, -1.5));
    });
    Ok(())
}

#[test]
fn a_typed_closure_can_fail_or_panic_and_one_of_another_type_is_not_linked() -> Result<(), Fault> {
    let source = "extern @f(i64) -> i64 | fn @main(%n: i64) -> i64 { | s: | %r = call @f(%n) | ret %r | }";
    each_engine!(&parse(source), |engine| {
        let mut pool = Pool::new(engine.interface(), 1)?;
        let inverse = |n: i64| if n == 1 { Err(Fault::from(TrapKind::User)) } else { Ok(1 / n) };
        let mut session = Session::new(engine, &[], Registry::new().typed_function("f", inverse))?;
        let mut start = |n: i64| session.start(&mut pool.frame(0), &[n.into()]);
        assert_eq!(start(1).unwrap_err().trap(), Some(TrapKind::User.into()));
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| start(0))).is_err());

        let mut session = Session::new(engine, &[], Registry::new().typed_function("f", |n: i32| n))?;
        let missing: Vec<_> = session.missing_externs().collect();
        assert_eq!(missing, [("f", &[Scalar::I64.into()][..], &[Scalar::I64][..])]);
        let fault = session.start(&mut pool.frame(0), &[2_i64.into()]);
        assert!(matches!(fault, Err(Fault::NoExtern(name)) if &*name == "f"));
    });
    let scratch = Scratch::new();
    xirc("run", &scratch.write("p.xir", text(source)), "--arg=1").assert_fails(1, "`@f(i64) -> i64`");
    Ok(())
}

#[test]
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
fn a_shortcut_cannot_give_the_code_bits_beyond_a_type() -> Result<(), Fault> {
    struct Careless;
    impl xir_core::host::Host for Careless {
        fn link_extern(&mut self, _: &str, _: &[xir_core::Type], _: &[Scalar]) -> Option<usize> {
            Some(0)
        }

        fn shortcut(&mut self, _: xir_core::host::Linked) -> Option<usize> {
            Some(0)
        }

        fn call_words(&mut self, _: usize, words: &mut [u64]) -> Result<(), Fault> {
            words.fill(u64::MAX);
            Ok(())
        }
    }
    let source = "extern @f() -> i8, bool | fn @main() -> i64, i64 { | s: | %a, %b = call @f()
        %x = zext i8 %a to i64 | %y = zext bool %b to i64 | ret %x, %y | }";
    let engine = xirc::Pipeline::new(Default::default()).compile(&parse(source)).unwrap();
    let (mut session, mut pool) = (Session::new(&engine, &[], Careless)?, Pool::new(engine.interface(), 1)?);
    session.start(&mut pool.frame(0), &[])?;
    assert_eq!(session.results(), [255_i64.into(), 1_i64.into()]);
    Ok(())
}

#[test]
fn a_resumed_binding_that_the_host_sets_needs_no_handler() -> Result<(), Fault> {
    let source = "coro @main() { | s: | %x = alloca i64 | jump ask(0) | ask(%last: i64):
        suspend Y, export last i64 %last, ext Send resumed(write i64 %x) | y: | resume Y | %v = load i64 %x | jump ask(%v) | }";
    each_engine!(&parse(source), |engine| {
        let interface = engine.interface();
        let (sent, last) = (
            Accessor::<i64>::binding(interface, "Y", "Send", 0)?,
            Accessor::<i64>::export(interface, "Y", "last")?,
        );
        let (mut session, mut pool) = (Session::new(engine, &[], ())?, Pool::new(interface, 2)?);
        session.start(&mut pool.frame(0), &[])?;
        pool.frame(0).set(&sent, 42)?;
        let file = pool.frame(0).save().unwrap();
        let mut frame = pool.frame(1);
        frame.restore(&file).unwrap();
        session.resume(&mut frame)?;
        assert_eq!(frame.get(&last), Some(42));
        session.resume(&mut frame)?;
        assert_eq!(frame.get(&last), Some(0), "what is not set is zero");

        frame.set(&sent, 42)?;
        Session::new(engine, &[], Registry::new().typed_handler("Send", || 7_i64))?.resume(&mut frame)?;
        assert_eq!(frame.get(&last), Some(7), "a handler has the last word");
    });
    Ok(())
}
