//! `Verified::with_functions` skips bodies, and must still refuse all that the whole verifier refuses.

use xir_core::{Function, Module, Verified, VerifyErrors};

const CALLER: &str = "xir 1\nfn @main() -> i64 {\nstart:\n%r = call @f(1)\nret %r\n}\n";
const CALLEE: &str = "fn @f(%x: i64) -> i64 {\nstart:\n%y = add i64 %x, 1\nret %y\n}";

/// The `@f` of `definition`.
fn function(definition: &str) -> Function {
    let module = Module::parse(&format!("xir 1\n{definition}")).unwrap();
    module.funcs[module.func("f").unwrap()].clone()
}

/// Puts `func` in the place of an extern from `i64` to `i64`.
fn define(func: Function) -> Result<Verified, VerifyErrors> {
    let declared = Module::parse(&format!("{CALLER}extern @f(i64) -> i64")).unwrap();
    let id = declared.func("f").unwrap();
    declared.with_functions(vec![(id, func)])
}

#[test]
fn a_body_of_the_declared_type_gives_the_module_as_if_written_whole() {
    let whole = Module::parse(&format!("{CALLER}{CALLEE}")).unwrap();
    assert_eq!(define(function(CALLEE)).unwrap().to_string(), whole.to_string());
}

#[test]
fn an_invalid_body_is_refused() {
    let mut func = function(CALLEE);
    func.blocks.values_mut().for_each(|block| block.insts.clear());
    let errors = define(func).unwrap_err();
    assert!(errors.to_string().contains("@f"), "{errors}");
}

#[test]
fn another_type_is_refused_at_the_call() {
    for definition in [
        "fn @f(%x: i32) -> i64 {\nstart:\nret 0\n}",
        "fn @f(%x: i64) -> i32 {\nstart:\nret 0\n}",
        "coro @f(%x: i64) -> i64 {\nstart:\nret %x\n}",
    ] {
        let errors = define(function(definition)).unwrap_err();
        assert!(errors.to_string().contains("@main"), "{errors}");
    }
}
