//! What only the library shows: transfers, aliased arguments, limits and faults. The fixtures cover the rest.

use xir_core::host::{Arg, Buf, Fault, Memory, Registry};
use xir_core::{Const, Func, Scalar, TrapKind};
use xir_core::{Module, Verified};
use xir_interp::{Event, Interpreter, Limits};

fn parse(text: &str) -> (Verified, Func) {
    let module = Module::parse(&format!("xir 1\n{}\n", text.replace('|', "\n"))).unwrap();
    let main = module.func("main").unwrap();
    (module, main)
}

fn kind<T: std::fmt::Debug>(outcome: Result<T, Fault>) -> Option<TrapKind> {
    outcome.unwrap_err().trap().map(|trap| trap.kind)
}

#[test]
fn a_transfer_is_reported_and_a_loop_to_the_owner_is_not() {
    let (module, main) = parse(
        "coro @main() { | start: | %seen = alloca bool | jump a | a: | resume A | %again = load bool %seen
         store bool %seen, true | br %again, wait, a | wait: | suspend A | }",
    );
    let token = module.tokens.keys().next().unwrap();
    let mut interpreter = Interpreter::new(&module, ());
    let mut instance = interpreter.start(main, &[]).unwrap();
    let event = interpreter.step(&mut instance).unwrap();
    assert!(matches!(event, Event::Transferred { from: None, token: to, .. } if to == token));
    assert_eq!(instance.token(), None);
    let event = interpreter.step(&mut instance).unwrap();
    assert!(
        matches!(event, Event::Suspended { from: Some(from), token: to, .. } if [from, to] == [token; 2])
    );
    assert_eq!(instance.token(), Some(token));
}

#[test]
fn an_extern_sees_aliased_references_and_buffers() {
    let (module, main) = parse(
        "extern @both(ref<i32>, ref<i32>, buf<i32>, buf<i32>) -> i32
         fn @main(%b: buf<i32>) -> i32 { | start: | %p = alloca i32 | %r = call @both(%p, %p, %b, %b)
         %v = load i32 %p | %sum = add i32 %r, %v | ret %sum | }",
    );
    let params: Vec<_> = module.funcs[module.func("both").unwrap()].param_types().collect();
    let host = Registry::new().function("both", &params, &[Scalar::I32], |args, results| {
        let [p, q, a, b] = [0, 1, 2, 3].map(|at| args[at].memory().unwrap());
        p.store(0, 20_i32.into())?;
        a.store(4, q.load(0, Scalar::I32)?)?;
        results[0] = b.load(4, Scalar::I32)?;
        Ok(())
    });
    let mut values = [0_i32; 2];
    let mut interpreter = Interpreter::new(&module, host);
    assert_eq!(interpreter.call(main, &[Buf::new(&mut values).into()]).unwrap(), [Const::from(40_i32)]);
    assert_eq!(values, [0, 20]);
}

#[test]
fn a_reference_argument_is_the_hosts_bytes_and_must_be_long_enough() {
    let (module, main) =
        parse("fn @main(%p: ref<{i8, i16}>) { | start: | %q = gep %p, 1 | store i16 %q, 0x0102 | ret | }");
    let (mut interpreter, mut bytes) = (Interpreter::new(&module, ()), [9; 4]);
    let short = interpreter.call(main, &[Arg::Ref(Memory::new(&mut bytes[..3]))]);
    assert!(matches!(short, Err(Fault::Mismatch(_))));
    interpreter.call(main, &[Arg::Ref(Memory::new(&mut bytes))]).unwrap();
    assert_eq!(bytes, [9, 9, 2, 1]);
}

#[test]
fn each_limit_traps_stack_just_past_its_bound() {
    let (module, main) = parse(
        "fn @main(%n: i64) { | start: | %big = alloca [1000 x i8] | %last = eq i64 %n, 1 | br %last, done, more
         more: | %m = sub i64 %n, 1 | call @main(%m) | ret | done: | ret | }",
    );
    let (mut shallow, mut small) = (Limits::default(), Limits::default());
    (shallow.depth, small.stack_bytes) = (10, 11_000);
    for limits in [shallow, small] {
        let mut interpreter = Interpreter::new(&module, ()).with_limits(limits);
        assert!(interpreter.call(main, &[10_i64.into()]).is_ok());
        assert_eq!(kind(interpreter.call(main, &[11_i64.into()])), Some(TrapKind::Stack));
    }
}

#[test]
fn a_missing_handler_faults_when_reached_and_ends_the_instance() {
    let (module, main) =
        parse("coro @main() { | start: | suspend A, ext Wake resumed(read i8 1) | a: | resume A | ret | }");
    let mut interpreter = Interpreter::new(&module, ());
    let mut instance = interpreter.start(main, &[]).unwrap();
    interpreter.step(&mut instance).unwrap();
    assert!(matches!(interpreter.step(&mut instance), Err(Fault::NoHandler(name)) if &*name == "Wake"));
    assert_eq!(kind(interpreter.step(&mut instance)), Some(TrapKind::Frame));
}

#[test]
fn an_instance_of_another_module_is_refused() {
    let [(one, main), (other, _)] = [(); 2].map(|()| parse("fn @main() { | start: | ret | }"));
    let mut instance = Interpreter::new(&one, ()).start(main, &[]).unwrap();
    assert!(matches!(Interpreter::new(&other, ()).step(&mut instance), Err(Fault::Mismatch(_))));
}
