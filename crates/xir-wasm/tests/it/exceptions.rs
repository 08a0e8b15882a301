//! Exceptions. The official suite has the plain cases; these are the ones that the translation could get wrong.

use xir_core::Const;
use xir_core::host::Fault;
use xir_wasm::{Item, Tag, trap};

use crate::instance::Instance;

/// `$keep` gives an exception of three words, made from its argument. `$open` adds up the payload of one.
const WIDE: &str = r#"(import "env" "wait" (func $wait (result i32)))
    (tag $wide (export "wide") (param i32 i64 f64)) (tag $bare (export "bare"))
    (func $throw (export "throw") (param i32)
      (throw $wide (local.get 0) (i64.extend_i32_s (i32.mul (local.get 0) (i32.const 10))) (f64.const 1000)))
    (func $keep (param i32) (result exnref)
      (try_table (catch_all_ref 0) (call $throw (local.get 0))) (ref.null exn))
    (func $open (param exnref) (result i32) (local i32)
      (block (result i32 i64 f64) (try_table (catch $wide 0) (throw_ref (local.get 0))) (unreachable))
      (local.set 1 (i32.trunc_f64_s)) (i32.wrap_i64) (i32.add) (i32.add (local.get 1)))"#;

fn with_wide(fields: &str) -> Instance {
    Instance::waiting(&format!("(module {WIDE} (memory 1) {fields})"))
}

fn tag(it: &Instance, name: &str) -> Tag {
    match &it.manifest.exports().iter().find(|export| export.name == name).unwrap().item {
        Item::Tag(tag) => tag.clone(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn an_exnref_keeps_its_payload_wherever_it_waits() {
    let mut it = with_wide(
        r#"(global $held (mut exnref) (ref.null exn)) (global $none exnref (ref.null exn))
           (func (export "f") (result i32 i32 i32 i32 i32) (local $a exnref) (local $unset exnref)
             (local.set $a (call $keep (i32.const 1))) (global.set $held (call $keep (i32.const 2)))
             (call $keep (i32.const 3))
             (loop (param exnref) (result exnref) (drop (call $keep (i32.const 4))) (br_if 0 (call $wait)))
             (call $open) (call $open (global.get $held))
             (call $open (select (result exnref) (local.get $unset) (local.tee $a (local.get $a)) (i32.const 0)))
             (i32.and (ref.is_null (local.get $unset)) (ref.is_null (global.get $none))) (ref.is_null (local.get $a)))"#,
    );
    let mut turns = [1, 1, 0].into_iter();
    assert_eq!(it.drive("f", &[], |_| Ok(turns.next().unwrap())).unwrap(), [1033, 1022, 1011, 1, 0]);
}

#[test]
fn throwing_takes_no_room() {
    let mut it = with_wide(
        r#"(func (export "f") (param $n i32) (result i32) (local $sum i32)
             (loop (local.set $sum (i32.add (local.get $sum) (call $open (call $keep (local.get $n)))))
               (br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1))))) (local.get $sum))"#,
    );
    assert_eq!(it.call("f", &[2000]), Ok(vec![11 * 2_001_000 + 2_000_000]));
    assert_eq!(it.manifest.memory_offset(), 64);
    assert!(it.buffer.bytes()[64..].iter().all(|&byte| byte == 0));
}

#[test]
fn a_handler_sees_the_locals_and_the_memory_as_they_were_at_the_throw() {
    let mut it = with_wide(
        r#"(func $grow_and_throw (drop (memory.grow (i32.const 1))) (throw $bare))
           (func (export "f") (result i32 i32) (local $at i32)
             (block $outer (try_table (catch $bare $outer)
               (block (result i32 i64 f64) (try_table (catch $wide 0)
                 (local.set $at (i32.const 65536)) (call $grow_and_throw) (local.set $at (i32.const 1))) (unreachable))
               (unreachable)))
             (local.get $at) (i32.load (local.get $at)))
           (func (export "null") (throw_ref (ref.null exn)))
           (func (export "tail") (try_table (catch_all 0) (return_call $grow_and_throw)))"#,
    );
    assert_eq!(it.call("f", &[]), Ok(vec![65536, 0]));
    assert_eq!(it.call("null", &[]).unwrap_err().code, trap::NULL_EXCEPTION);
    assert!(
        matches!(it.call_with((), "tail", &[]), Err(Fault::Throw(_))),
        "a tail call has left the handler"
    );
}

#[test]
fn a_host_reads_an_exception_that_leaves() {
    let mut it = with_wide("");
    let Err(Fault::Throw(thrown)) = it.call_with((), "throw", &[-5]) else { panic!("nothing was thrown") };
    let (wide, bare) = (tag(&it, "wide"), tag(&it, "bare"));
    let payload = [Const::from(-5), Const::from(-50_i64), Const::from(1000.0)];
    assert_eq!(wide.payload(it.buffer.share(), thrown), Some(payload.into()));
    assert_eq!(bare.payload(it.buffer.share(), thrown), None);
}

#[test]
fn a_host_throws_into_an_import_that_waits() {
    let mut it = with_wide(
        r#"(func (export "f") (result i32)
             (call $open (block (result exnref) (try_table (catch_all_ref 0) (return (call $wait))) (unreachable))))"#,
    );
    let (wide, payload) = (tag(&it, "wide"), [1.into(), 20_i64.into(), 300.0.into()]);
    assert_eq!(
        it.drive("f", &[], |instance| Err(wide.exception(instance, &payload).unwrap())).unwrap(),
        [321]
    );
    assert!(wide.exception(it.buffer.share(), &payload[1..]).is_err());
    // A value that is no tag's passes through an `exnref` unchanged, even 0.
    assert!(matches!(it.drive("f", &[], |_| Err(0)), Err(Fault::Throw(0))));
}
