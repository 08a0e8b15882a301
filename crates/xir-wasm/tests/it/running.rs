//! The mapping, seen from a host. The official suite covers each instruction: see `cargo xtask wast`.

use xir_core::host::{Buffer, Registry};
use xir_core::{Const, FuncKind, Scalar, TrapKind, Type};
use xir_interp::{Event, Interpreter};
use xir_wasm::{ANY_EXPORT, Item, Options, PAGE_BYTES, translate, trap};

use crate::instance::Instance;

#[test]
fn state_lasts_between_calls_and_is_set_up_once() {
    let mut it = Instance::new(
        r#"(module (memory 1) (data (i32.const 4) "\05") (global $n (export "n") (mut i32) (i32.const 10))
           (func $bump (global.set $n (i32.add (global.get $n) (i32.load8_u (i32.const 4))))) (start $bump)
           (func (export "next") (result i32 i64) (call $bump) (i32.store8 (i32.const 4) (i32.const 1))
             (global.get $n) (i64.const -1)))"#,
    );
    assert_eq!(it.call("next", &[]), Ok(vec![20, -1]));
    assert_eq!(it.call("next", &[]), Ok(vec![21, -1]));
    let Item::Global(n) = it.manifest.exports()[0].item else { panic!("not a global") };
    n.set(it.buffer.share(), 100.into()).unwrap();
    assert_eq!(it.call("next", &[]), Ok(vec![101, -1]));
    assert_eq!(n.get(it.buffer.share()), Ok(101.into()));
}

#[test]
fn memory_ends_at_its_size_and_a_caller_sees_it_grow() {
    let mut it = Instance::new(
        r#"(module (memory 1) (func $grow (param i32) (result i32) (memory.grow (local.get 0)))
           (func $probe (export "probe") (param $more i32) (param $at i32) (result i32 i32)
             (call $grow (local.get $more)) (i32.load (local.get $at)))
           (func (export "fill") (param i32) (memory.fill (local.get 0) (i32.const 1) (i32.const 2))))"#,
    );
    assert_eq!(it.call("probe", &[0, 65532]), Ok(vec![1, 0]));
    let past = it.call("probe", &[0, 65533]).unwrap_err();
    assert_eq!(past.kind, TrapKind::Bounds);
    assert!(it.module.show_pos(past.pos.unwrap()).to_string().starts_with("probe:"));
    assert!(it.call("fill", &[65535]).is_err() && it.call("probe", &[0, -4]).is_err());
    assert_eq!(it.call("probe", &[3, 4 * 65536 - 4]), Ok(vec![1, 0]));
    assert_eq!(it.call("probe", &[1, 65535]), Ok(vec![-1, 0]));
    assert_eq!(it.manifest.memory(it.buffer.share()).len(), 4 * PAGE_BYTES);
}

#[test]
fn a_memory_that_cannot_grow_refuses_a_buffer_of_another_size() {
    let mut it = Instance::new(r#"(module (memory 1) (func (export "f")))"#);
    it.buffer = Buffer::zeroed(Scalar::I8, 2 * PAGE_BYTES).unwrap();
    assert_eq!(it.call("f", &[]).unwrap_err().code, trap::INSTANCE_SIZE);
    assert!(it.manifest.instance(PAGE_BYTES - 1).is_err());
}

#[test]
fn a_passive_segment_is_empty_once_dropped() {
    let mut it = Instance::new(
        r#"(module (memory 1) (data $d "abc") (func (export "drop") (data.drop $d))
           (func (export "init") (param i32 i32) (result i32)
             (memory.init $d (i32.const 0) (local.get 0) (local.get 1)) (i32.load (i32.const 0))))"#,
    );
    assert_eq!(it.call("init", &[1, 2]), Ok(vec![0x6362]));
    assert!(it.call("init", &[2, 2]).is_err());
    it.call("drop", &[]).unwrap();
    assert!(it.call("init", &[0, 0]).is_ok() && it.call("init", &[0, 1]).is_err());
}

#[test]
fn an_indirect_call_tells_its_faults_apart() {
    let mut it = Instance::new(
        r#"(module (table 4 funcref) (elem (i32.const 1) $two $other $one)
           (func $one (result i32) (i32.const 1)) (func $two (result i32) (i32.const 2)) (func $other)
           (func (export "f") (param i32) (result i32) (call_indirect (result i32) (local.get 0))))"#,
    );
    let outcomes = [0, 1, 2, 3, 4].map(|at| it.call("f", &[at]).map_err(|trap| (trap.kind, trap.code)));
    let (null, wrong) = (Err((TrapKind::User, trap::NULL_ENTRY)), Err((TrapKind::User, trap::WRONG_TYPE)));
    assert_eq!(outcomes, [null, Ok(vec![2]), wrong, Ok(vec![1]), Err((TrapKind::Bounds, 0))]);
}

#[test]
fn the_long_encoding_of_call_indirect_is_read() {
    let sections: [&[u8]; 6] = [
        b"\0asm\x01\0\0\0\x01\x05\x01\x60\0\x01\x7f\x03\x03\x02\0\0",
        b"\x04\x04\x01\x70\0\x01",
        b"\x07\x05\x01\x01f\0\x01",
        b"\x09\x07\x01\0\x41\0\x0b\x01\0",
        b"\x0a\x16\x02\x04\0\x41\x07\x0b",
        b"\x0f\0\x41\0\x11\x80\x80\x80\x80\0\x80\x80\x80\x80\0\x0b",
    ];
    let (module, manifest) = translate(&sections.concat(), &Options::default()).unwrap();
    let mut it = Instance { buffer: manifest.instance(0).unwrap(), module, manifest };
    assert_eq!(it.call("f", &[]), Ok(vec![7]));
}

#[test]
fn an_import_reaches_memory_and_can_grow_it() {
    let mut options = Options::default();
    options.host_grows = true;
    let mut it = Instance::with(
        r#"(module (import "env" "more-room" (func $more)) (import "env" "base" (global $base i32)) (memory 1)
           (data (global.get $base) "\02")
           (func (export "f") (result i32) (i32.load (i32.const 8)) (call $more) (i32.load (i32.const 65536)) i32.add))"#,
        &options,
    );
    let manifest = it.manifest.clone();
    let host = Registry::new()
        .function("env.base", &[], &[Scalar::I32], |_, results| {
            results[0] = 8.into();
            Ok(())
        })
        .function("env.more_room", &[Type::Buf(Scalar::I8)], &[], |args, _| {
            let instance = args[0].buf().unwrap();
            assert_eq!((manifest.grow(instance, 4), manifest.grow(instance, 1)), (None, Some(1)));
            Ok(manifest.memory(instance).store(PAGE_BYTES, 40.into())?)
        });
    assert_eq!(it.call_with(host, "f", &[]).unwrap(), [42]);
}

#[test]
fn only_what_can_reach_a_suspension_is_a_coro() {
    let mut options = Options::default();
    options.suspend.push("env.ask".into());
    let Instance { module, mut buffer, .. } = Instance::with(
        r#"(module (import "env" "ask" (func $ask (param i32) (result i32))) (table funcref (elem $ask $pure))
           (func $pure (param i32 i32) (result i32) (i32.sub (local.get 0) (local.get 1)))
           (func $deep (param i32) (result i32) (call_indirect (param i32) (result i32) (local.get 0) (i32.const 0)))
           (func $both (export "main") (param i32) (result i32) (call $pure (call $deep (local.get 0)) (call $ask (i32.const 6)))))"#,
        &options,
    );
    let coros: Vec<_> =
        module.funcs.values().filter(|it| it.kind == FuncKind::Coro).map(|it| &it.name).collect();
    assert_eq!(coros, ["env.ask", "deep.2", "both.3", "main", ANY_EXPORT]);
    let pure = &module.funcs[module.func("pure.1").unwrap()];
    assert!(pure.param_types().all(|ty| ty.scalar().is_some()), "it does not need the instance");

    let mut answers = [50, 8].into_iter();
    let host = Registry::new().handler("env.ask", |results| {
        results[0] = Const::from(answers.next().unwrap());
        Ok(())
    });
    let mut words = [5_i64];
    let args = [0.into(), xir_core::host::Buf::new(&mut words).into(), buffer.share().into()];
    let mut interpreter = Interpreter::new(&module, host);
    let mut call = interpreter.start(module.func(ANY_EXPORT).unwrap(), &args).unwrap();
    let events = [(); 3].map(|()| interpreter.step(&mut call).unwrap());
    assert!(matches!(events, [Event::Suspended { .. }, Event::Suspended { .. }, Event::Returned]));
    drop((call, interpreter));
    assert_eq!(words, [42]);
}

#[test]
fn any_names_give_distinct_symbols() {
    let mut it = Instance::new(
        r#"(module (func (export "a-b") (result i32) i32.const 1) (func (export "a_b") (result i32) i32.const 2)
           (func (export "") (result i32) i32.const 3) (func (export "wasm.call") (result i32) i32.const 4))"#,
    );
    let results = ["a-b", "a_b", "", "wasm.call"].map(|name| it.call(name, &[]).unwrap()[0]);
    assert_eq!(results, [1, 2, 3, 4]);
}

#[test]
fn deep_nesting_takes_no_stack() {
    let (open, close) = ("block (result i32) ".repeat(20_000), "local.get 0 br_if 0 end ".repeat(20_000));
    let text = format!("(module (func (export \"f\") (param i32) (result i32) {open} i32.const 9 {close}))");
    assert_eq!(Instance::new(&text).call("f", &[1]), Ok(vec![9]));
}

#[test]
fn the_origin_names_the_bytes_and_the_options_in_any_order() {
    let text = r#"(module (import "a" "f" (func)) (import "b" "f" (func)))"#;
    let origin = |text: &str, suspend: &[&str]| {
        let mut options = Options::default();
        options.suspend = suspend.iter().map(|&path| path.into()).collect();
        Instance::with(text, &options).manifest.origin()
    };
    let both = origin(text, &["a.f", "b.f"]);
    assert_eq!(both, origin(text, &["b.f", "a.f"]));
    assert_ne!(both, origin(text, &["a.f"]));
    assert_ne!(both, origin(&text.replace("(func)", "(func (param i32))"), &["a.f", "b.f"]));
}

#[test]
fn a_reactors_constructors_run_once_before_its_first_export() {
    let text = r#"(module (global $n (mut i32) (i32.const 1)) (start $start)
        (func $start (global.set $n (i32.mul (global.get $n) (i32.const 10))))
        (func (export "_initialize") (global.set $n (i32.add (global.get $n) (i32.const 1))))
        (func (export "get") (result i32) (global.get $n)))"#;
    assert_eq!(Instance::new(text).call("get", &[]), Ok(vec![11]));
    let mut it = Instance::new(text);
    it.call("_initialize", &[]).unwrap();
    assert_eq!(it.call("get", &[]), Ok(vec![11]), "a host may call it too");
}

#[test]
fn constant_expressions_are_folded_or_else_computed_at_the_start() {
    let text = r#"(module (import "env" "base" (global $base i32)) (memory 1)
        (global $a i32 (i32.sub (i32.mul (global.get $base) (i32.const 3)) (i32.const 1)))
        (global $b i32 (i32.mul (i32.const 0x7fffffff) (i32.const 2)))
        (data (offset (i32.add (global.get $base) (i32.const 2))) "\09")
        (func (export "f") (result i32 i32 i32) (global.get $a) (global.get $b) (i32.load (i32.const 6))))"#;
    let host = Registry::new().function("env.base", &[], &[Scalar::I32], |_, results| {
        results[0] = 4.into();
        Ok(())
    });
    assert_eq!(Instance::new(text).call_with(host, "f", &[]).unwrap(), [11, -2, 9]);
    let mut options = Options::default();
    options.supplies.insert(("env".into(), "base".into()), xir_wasm::Supply::Global(4.into()));
    assert_eq!(Instance::with(text, &options).call("f", &[]), Ok(vec![11, -2, 9]));
}

#[test]
fn a_call_that_is_resumed_on_a_moved_c_stack_traps() {
    // Its global has no name, so it is known by the prologue.
    let mut it = Instance::waiting(
        r#"(module (import "env" "wait" (func $wait)) (global (mut i32) (i32.const 64))
           (func (export "f") (local i32) (global.set 0 (local.tee 0 (i32.sub (global.get 0) (i32.const 16))))
             (call $wait) (global.set 0 (i32.add (local.get 0) (i32.const 16)))))"#,
    );
    let pointer = it.manifest.stack_pointer().unwrap();
    assert!(it.drive("f", &[], |_| Ok(0)).is_ok());
    let moved = it.drive("f", &[], |instance| pointer.set(instance, 32.into()).map(|()| 0).map_err(|_| 0));
    assert_eq!(moved.unwrap_err().trap().unwrap().code, trap::SHARED_STACK);
    assert!(Instance::new("(module (global (mut i32) (i32.const 64)))").manifest.stack_pointer().is_none());
}

#[test]
fn a_local_on_the_stack_keeps_its_value_when_the_local_is_set() {
    let mut it = Instance::new(
        r#"(module (func (export "f") (param $x i32) (param $c i32) (result i32 i32 i32 i32)
             (local.get $x) (local.set $x (i32.const 1))
             (local.get $x) (if (local.get $c) (then (local.set $x (i32.const 2))))
             (local.get $x) (loop (br_if 0 (i32.lt_u (local.tee $x (i32.add (local.get $x) (i32.const 1))) (i32.const 9))))
             (local.get $x)))"#,
    );
    assert_eq!([0, 1].map(|c| it.call("f", &[7, c]).unwrap()), [[7, 1, 1, 9], [7, 1, 2, 9]]);
}
