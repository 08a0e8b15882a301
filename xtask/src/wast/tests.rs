//! The runner is a checker, so it is fed claims that are wrong.

use super::{Verdict, run_script};

/// A letter for each verdict on `script`.
fn letters(script: &str) -> String {
    let letter = |(_, verdict)| match verdict {
        Verdict::Passed => 'p',
        Verdict::Failed(_) => 'F',
        Verdict::Skipped(_) => 's',
    };
    run_script(Ok(script.into())).into_iter().map(letter).collect()
}

#[test]
fn each_kind_of_claim_can_pass_and_fail() {
    let script = r#"
        (module
          (func (export "div") (param i32) (result i32) (i32.div_u (i32.const 6) (local.get 0)))
          (func (export "same") (param f32) (result f32) (local.get 0))
          (func $again (export "again") (call $again)))
        (assert_return (invoke "div" (i32.const 2)) (i32.const 3))
        (assert_return (invoke "div" (i32.const 2)) (i64.const 3))
        (assert_trap (invoke "div" (i32.const 0)) "integer divide by zero")
        (assert_trap (invoke "div" (i32.const 0)) "integer overflow")
        (assert_return (invoke "same" (f32.const -nan)) (f32.const nan:canonical))
        (assert_return (invoke "same" (f32.const nan:0x400001)) (f32.const nan:canonical))
        (assert_return (invoke "same" (f32.const nan:0x400001)) (f32.const nan:arithmetic))
        (assert_return (invoke "same" (f32.const nan:0x1)) (f32.const nan:arithmetic))
        (assert_exhaustion (invoke "again") "call stack exhausted")
        (assert_exhaustion (invoke "div" (i32.const 1)) "call stack exhausted")
        (assert_invalid (module (func (result i32))) "type mismatch")
        (assert_invalid (module (func)) "type mismatch")
        (assert_malformed (module quote "(fun)") "unknown")
        (assert_malformed (module binary "\00asm\01\00\00\00") "unknown")
        (assert_unlinkable (module (import "spectest" "print" (func (param i32)))) "incompatible")
        (assert_unlinkable (module (import "spectest" "print" (func))) "incompatible")"#;
    assert_eq!(letters(script), format!("p{}", "pF".repeat(8)));
    assert_eq!(letters("(module"), "F");
}

#[test]
fn instances_share_memory_and_globals_until_one_is_skipped() {
    let script = r#"
        (module $owner (memory (export "memory") 1) (global $g (export "g") (mut i32) (i32.const 1))
          (func (export "sum") (result i32) (i32.add (global.get $g) (i32.load (i32.const 65536)))))
        (register "owner")
        (module (import "owner" "memory" (memory 1)) (import "owner" "g" (global $g (mut i32)))
          (import "owner" "sum" (func $sum (result i32)))
          (func (export "run") (result i32) (drop (memory.grow (i32.const 1)))
            (i32.store (i32.const 65536) (i32.const 40)) (global.set $g (i32.const 2)) (call $sum)))
        (assert_return (invoke "run") (i32.const 42))
        (assert_return (get $owner "g") (i32.const 2))
        (module (import "owner" "memory" (memory 1)) (func (local v128)))
        (assert_return (invoke $owner "sum") (i32.const 0))"#;
    assert_eq!(letters(script), "ppppss");
}

#[test]
fn an_exception_keeps_its_tag_and_payload_through_an_instance_that_does_not_know_them() {
    let script = r#"
        (module (tag $e (export "e") (param i64)) (func (export "throw") (throw $e (i64.const 7))) (func (export "ok")))
        (assert_exception (invoke "throw"))
        (assert_exception (invoke "ok"))
        (assert_return (invoke "throw"))
        (register "first")
        (module (func $throw (import "first" "throw")) (tag $own (param i64))
          (func (export "pass") (result i64)
            (throw_ref (block (result exnref) (try_table (catch $own 1) (catch_all_ref 0) (call $throw)) (unreachable)))))
        (register "second")
        (module (tag $e (import "first" "e") (param i64)) (func $pass (import "second" "pass") (result i64))
          (func (export "catch") (result i64) (try_table (catch $e 0) (drop (call $pass))) (i64.const 0)))
        (assert_return (invoke "catch") (i64.const 7))
        (assert_unlinkable (module (tag (import "first" "e") (param i32))) "incompatible")"#;
    assert_eq!(letters(script), "ppFFpppp");
}
