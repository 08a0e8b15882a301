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
        ("(tag $e (param exnref)) (func (throw $e (ref.null exn)))", "reference values"),
        ("(table 1 exnref)", "reference values"),
        ("(func try catch_all end)", "legacy exceptions"),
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
        ("(memory i64 1)", "memory64"),
        ("(memory 1) (memory 1)", "multiple memories"),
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
           (memory 1) (table 3 funcref) (elem (i32.const 0) $f $main $round) (data "ab") (data (global.get 0) "c")
           (global $m (mut i64) (i64.const 3))
           (tag $t (param f32 i64)) (global $e (mut exnref) (ref.null exn))
           (global i32 (i32.mul (global.get 0) (i32.const 3)))
           (func (export "catch") (param exnref) (result i32)
             (block (result f32 i64 exnref) (try_table (catch_ref $t 0) (throw_ref (local.get 0))) (unreachable))
             (global.set $e (select (result exnref) (global.get $e) (ref.is_null (local.get 0))))
             (drop (global.get $e)) (throw $t))
           (func $round (export "round") (param i32) (result i32)
             (if (local.get 0) (then (return_call $round (i32.const 0))))
             (return_call_indirect (param i32) (result i32) (i32.const 1) (local.get 0)))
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
fn a_refusal_points_at_the_feature_that_it_names() {
    let text = r#"(module (tag) (memory 1) (func (throw 0))
        (func $_ZN4core4sync6atomic4load17h0123456789abcdefE (drop (i32.atomic.load (i32.const 0)))))"#;
    let binary = wat::parse_str(text).unwrap();
    let offset = binary.iter().position(|&byte| byte == 0xfe).unwrap();
    assert_eq!(
        refusal(text, &Options::default()),
        format!("unsupported WebAssembly feature: threads (in `core::sync::atomic::load`, at byte {offset})")
    );
    let text = "(module (func $_ZNSt3__26vectorIiE5clearEv (drop (ref.null func))))";
    assert!(refusal(text, &Options::default()).contains("(in `std::__2::vector::clear`, at byte "));
}

#[test]
fn an_import_that_is_to_suspend_must_exist_unless_it_is_optional() {
    let text = r#"(module (import "env" "wait" (func)) (import "env" "log" (func)))"#;
    assert!(refusal(text, &suspending("wait")).ends_with("it imports env.wait, env.log"));
    let mut optional = Options::default();
    optional.suspend_if_imported = vec!["env.wait".into(), "env.other".into()];
    let manifest = |options| translate(text.as_bytes(), options).unwrap().1;
    assert_eq!(manifest(&optional), manifest(&suspending("env.wait")));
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

#[test]
fn each_version_of_the_manifest_opens() {
    let open = |capture| Manifest::of(&xir_core::read(capture).unwrap()).unwrap().unwrap();
    let read = |name| {
        std::fs::read(format!("{}/../../fixtures/formats/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    };
    let [first, second] = ["version-1.wasm.capture", "version-2.wasm.capture"].map(read);
    let (first, second) = (open(&first), open(&second));
    assert!(first.function("decode").is_some() && first.stack_pointer().is_none());
    assert!(matches!(&second.exports()[0].item, Item::Tag(tag) if tag.params().len() == 2));
    assert!(second.stack_pointer().is_some());
}
