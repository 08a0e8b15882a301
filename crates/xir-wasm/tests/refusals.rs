//! What is refused, and in what words.

use xir_wasm::{Error, Item, Limits, Manifest, Options, Supply, is_wasm, translate};

fn refusal(text: &str, options: &Options) -> String {
    translate(text.as_bytes(), options).expect_err(text).to_string()
}

fn suspending(name: &str) -> Options {
    let mut options = Options::default();
    options.suspend.push(name.into());
    options
}

#[test]
fn each_other_feature_is_refused_by_name() {
    for (fields, name) in [
        ("(func (drop (v128.const i64x2 0 0)))", "SIMD"),
        ("(global (import \"a\" \"b\") v128)", "SIMD"),
        ("(memory 1 1 shared)", "threads"),
        ("(memory 1) (func (drop (i32.atomic.load (i32.const 0))))", "threads"),
        ("(type (struct (field i32)))", "GC"),
        ("(func (drop (ref.i31 (i32.const 0))))", "GC"),
        ("(tag $e) (func (throw $e))", "exceptions"),
        ("(func try catch_all end)", "exceptions"),
        ("(func (param externref))", "reference values"),
        ("(func (local funcref))", "reference values"),
        ("(func (drop (ref.null func)))", "reference values"),
        ("(import \"a\" \"b\" (func (result externref)))", "reference values"),
        ("(table 1 externref)", "reference values"),
        ("(global funcref (ref.null func))", "reference values"),
        (
            "(table 1 funcref) (func (table.copy (i32.const 0) (i32.const 0) (i32.const 0)))",
            "reference values",
        ),
        ("(type $t (func)) (func (param (ref $t)) (call_ref $t (local.get 0)))", "reference values"),
        ("(func $f (return_call $f))", "tail calls"),
        ("(memory i64 1)", "memory64"),
        ("(memory 1) (memory 1)", "multiple memories"),
        ("(global i32 (i32.add (i32.const 1) (i32.const 2)))", "extended constant expressions"),
    ] {
        let message = refusal(&format!("(module {fields})"), &Options::default());
        assert!(
            message.starts_with(&format!("unsupported WebAssembly feature: {name} (")),
            "{fields}: {message}"
        );
    }
}

#[test]
fn a_broken_module_is_not_blamed_on_a_feature() {
    let invalid = translate(b"(module (func (result i32) (i64.const 0)))", &Options::default());
    assert!(matches!(invalid, Err(Error::Invalid { .. })));
    let misspelt = translate(b"(module\n  (func i32.frob))", &Options::default());
    assert!(matches!(misspelt, Err(Error::Text { place: Some((2, 9)), .. })), "{misspelt:?}");
}

#[test]
fn no_truncation_or_changed_byte_panics() {
    let binary = wat::parse_str(
        r#"(module (import "env" "f" (func $f (param i32) (result i32))) (import "env" "g" (global i32))
           (memory 1) (table 2 funcref) (elem (i32.const 0) $f $main) (data "ab") (data (global.get 0) "c")
           (global $m (mut i64) (i64.const 3))
           (func $main (export "main") (param $n i32) (result i32) (local f64)
             (memory.init 0 (i32.const 0) (i32.const 0) (i32.const 2)) (global.set $m (i64.load (local.get $n)))
             (block (result i32) (loop (br_table 1 1 (i32.const 1) (local.get $n))) (i32.const 2))
             (if (param i32) (result i32) (memory.grow (local.get $n))
               (then (call_indirect (param i32) (result i32) (i32.const 0))))))"#,
    )
    .unwrap();
    let mut accepted = 0;
    for at in 0..binary.len() {
        for change in [1, 2, 0x10, 0x40, 0x7f, 0x80] {
            let mut changed = binary.clone();
            changed[at] ^= change;
            for bytes in [&changed[..], &changed[..at]] {
                let outcome = translate(bytes, &Options::default());
                assert!(!matches!(outcome, Err(Error::Build(_))), "byte {at} ^ {change}: {outcome:?}");
                accepted += usize::from(outcome.is_ok());
            }
        }
    }
    assert!(accepted > 100, "only {accepted} variants reached the translator");
}

#[test]
fn recursion_is_refused_only_where_it_can_suspend() {
    let text = r#"(module (import "env" "wait" (func $wait)) (import "env" "log" (func $log))
        (table funcref (elem $visit))
        (func $plain (call $plain) (call $log))
        (func $walk (export "main") (call $wait) (call $plain) (call_indirect (i32.const 0)))
        (func $visit (call $walk)))"#;
    assert_eq!(
        refusal(text, &suspending("env.wait")),
        "functions that can suspend must not recurse: walk -> call_indirect (type 0) -> visit -> walk"
    );
    assert!(refusal(text, &suspending("env.log")).ends_with(": plain -> plain"));
    assert!(translate(text.as_bytes(), &Options::default()).is_ok());
    assert!(refusal(text, &suspending("wait")).ends_with("it imports env.wait, env.log"));
}

#[test]
fn only_an_export_without_effects_is_omitted() {
    let mut options = Options::default();
    options.omit_references = true;
    let text = |body| format!("(module (memory 1) (func (export \"f\") (param externref) {body}))");
    let (_, manifest) = translate(text("").as_bytes(), &options).unwrap();
    assert_eq!(manifest.exports()[0].item, Item::Omitted);
    assert!(refusal(&text("(i32.store (i32.const 0) (i32.const 1))"), &options).contains("reference values"));
}

#[test]
fn a_supply_must_match_its_import() {
    let text = r#"(module (import "env" "it" (memory 2 4)))"#;
    let with = |supply| {
        let mut options = Options::default();
        options.supplies.insert(("env".into(), "it".into()), supply);
        translate(text.as_bytes(), &options)
    };
    let memory = |min, max| Supply::Memory(Limits::new(min, max));
    assert!(with(memory(3, Some(3))).is_ok());
    for wrong in [memory(1, Some(4)), memory(2, None), memory(9, Some(4)), Supply::Global(1.into())] {
        assert!(matches!(with(wrong), Err(Error::Mismatch(_))), "{wrong:?}");
    }
}

#[test]
fn a_damaged_manifest_is_refused() {
    let (module, manifest) = translate(b"(module (func (export \"f\")))", &Options::default()).unwrap();
    let mut module = xir_core::read(module.to_string().as_bytes()).unwrap().into_module();
    assert_eq!(Manifest::of(&module).unwrap(), Some(manifest));
    module.tables.values_mut().for_each(|table| table.bytes = table.bytes[..30].into());
    assert!(matches!(Manifest::of(&module), Err(Error::Manifest(_))));
}

#[test]
fn xir_is_not_taken_for_webassembly() {
    assert!(is_wasm(b"\0asm") && is_wasm(b";; a comment\n(module)"));
    assert!(!is_wasm(b"xir 1") && !is_wasm(b"; (a comment)\nxir 1") && !is_wasm(b""));
}
