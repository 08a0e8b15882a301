//! Recursion among functions that suspend, tables, and tail calls.

use xir_core::TrapKind;
use xir_core::host::Registry;
use xir_interp::{Interpreter, Limits};

use crate::instance::Instance;

#[test]
fn functions_that_suspend_may_recurse_directly_and_through_a_table() {
    let mut it = Instance::waiting(
        r#"(module (import "env" "wait" (func $wait (param i32) (result i32)))
           (table funcref (elem $wait $walk $plain))
           (func $plain (param i32) (result i32) (local.get 0))
           (func $walk (export "walk") (param $n i32) (result i32)
             (i32.add (local.get $n) (call_indirect (param i32) (result i32)
               (i32.sub (local.get $n) (i32.const 1)) (i32.ne (local.get $n) (i32.const 0))))))"#,
    );
    assert_eq!(it.drive("walk", &[100], |_| Ok(7)).unwrap(), [5057]);
}

#[test]
fn each_function_is_in_one_table_however_many_types_there_are() {
    let params = |count| "(param i32)".repeat(count);
    let functions: String = (0..40).map(|at| format!("(func {})", params(at / 2))).collect();
    let call = |count| format!("(call_indirect {} {})", params(count), "(local.get 0)".repeat(count + 1));
    let (entries, calls): (String, String) =
        ((0..40).map(|at| format!(" {at}")).collect(), (0..20).map(call).collect());
    let text = format!(
        r#"(module (table funcref (elem{entries})) {functions} (func (export "f") (param i32) {calls}))"#
    );
    let module = Instance::new(&text).module;
    assert_eq!(module.func_tables.values().map(|table| table.entries.len()).sum::<usize>(), 40);
}

const TAIL_CALLS: &str = r#"(module (import "env" "wait" (func $wait (result i32)))
    (type $step (func (param i32 f64) (result i32))) (table funcref (elem $last $odd))
    (func $even (type $step)
      (return_call_indirect (type $step) (local.get 0) (f64.add (local.get 1) (f64.const 0.5)) (i32.ne (local.get 0) (i32.const 0))))
    (func $odd (type $step) (return_call $third (local.get 1) (i64.const 1) (local.get 0)))
    (func $third (param f64 i64 i32) (result i32)
      (if (i32.eq (local.get 2) (i32.const 5)) (then (drop (call $wait))))
      (return_call $even (i32.sub (local.get 2) (i32.wrap_i64 (local.get 1))) (local.get 0)))
    (func $last (type $step) (i32.trunc_f64_s (local.get 1)))
    (func (export "count") (param i32) (result i32) (return_call $even (local.get 0) (f64.const 0)))
    (func $again (export "again") (result i32) (i32.add (call $again) (i32.const 1))))"#;

#[test]
fn a_cycle_of_tail_calls_takes_no_stack() {
    let mut it = Instance::new(TAIL_CALLS);
    let (count, again, instance) = (it.root("count"), it.root("again"), it.buffer.share());
    let mut limits = Limits::default();
    limits.depth = 8;
    let host = Registry::new().function(
        "env.wait",
        &[xir_core::Type::Buf(xir_core::Scalar::I8)],
        &[xir_core::Scalar::I32],
        |_, _| Ok(()),
    );
    let mut interpreter = Interpreter::new(&it.module, host).with_limits(limits);
    assert_eq!(interpreter.call(count, &[999.into(), instance.into()]).unwrap(), [500.into()]);
    assert_eq!(
        interpreter.call(again, &[instance.into()]).unwrap_err().trap().unwrap().kind,
        TrapKind::Stack
    );
}

#[test]
fn a_cycle_of_tail_calls_can_suspend() {
    assert_eq!(Instance::waiting(TAIL_CALLS).drive("count", &[9], |_| Ok(0)).unwrap(), [5]);
}
