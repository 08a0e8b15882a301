//! The check must refuse code that was changed after splitting.

use xir_core::{Const, Function, Module, Op, Scalar, Term};

use super::*;

/// `entry->A`, `A->B`, a transfer `B->C`, and a return.
const SOURCE: &str = "xir 1
coro @main(%c: bool) {
start:
  suspend A
a:
  resume A
  suspend B
b:
  resume B
  jump c
never:
  suspend C
c:
  resume C
  ret
}";

fn compile(text: &str) -> (Certificate, Split) {
    let module = Module::parse(text).unwrap();
    let certificate =
        coro_analysis::analyze(&module, module.func("main").unwrap(), &Default::default()).unwrap();
    let layout = frame_layout::layout(&module, &certificate, &Default::default()).unwrap();
    let split = crate::split(&module, &certificate, &layout, &Default::default()).unwrap();
    assert_eq!(check(&certificate, &split), Ok(()));
    (certificate, split)
}

/// The refusal once `spoil` has changed the function whose name ends in `suffix`.
fn refusal(suffix: &str, spoil: impl FnOnce(&mut Function)) -> String {
    let (certificate, mut split) = compile(SOURCE);
    let mut module = split.module.clone().into_module();
    spoil(module.funcs.values_mut().find(|func| func.name.ends_with(suffix)).unwrap());
    split.module = module.verify().unwrap();
    check(&certificate, &split).unwrap_err().to_string()
}

/// Changes each literal `from` of the types `only` to `to`.
fn renumber(func: &mut Function, only: &[Scalar], from: u64, to: u64) {
    for value in func.values.keys() {
        if let Some(old) =
            func.values.constant(value).filter(|old| old.bits() == from && only.contains(&old.ty()))
        {
            func.values.set_literal(value, Const::new(old.ty(), to));
        }
    }
}

#[test]
fn a_store_of_another_token_is_refused() {
    let both = refusal("entry", |func| renumber(func, &[Scalar::I8, Scalar::I32], 1, 2));
    assert_eq!(both, "the split code cannot go from entry to A, which is certified");
    let back = refusal("at.A", |func| renumber(func, &[Scalar::I8, Scalar::I32], 2, 1));
    assert_eq!(back, "the split code can go from A to A, which is not certified");
}

#[test]
fn a_token_that_differs_from_the_status_is_refused() {
    assert!(
        refusal("at.A", |func| renumber(func, &[Scalar::I8], 2, 1))
            .contains("does not leave the right token")
    );
}

#[test]
fn a_missing_store_is_refused() {
    let drop = |ty| {
        move |func: &mut Function| {
            let is_dropped =
                |op: &Op| matches!(*op, Op::Store { value, .. } if func.values.scalar(value) == Some(ty));
            func.blocks.values_mut().for_each(|block| block.insts.retain(|inst| !is_dropped(&inst.op)));
        }
    };
    assert!(refusal("at.A", drop(Scalar::I8)).contains("does not leave the right token"));
    assert!(refusal("at.B", drop(Scalar::I8)).contains("does not leave the right token"));
    assert_eq!(
        refusal("at.B", drop(Scalar::I32)),
        "the split code can go from B to return, which is not certified"
    );
}

#[test]
fn a_continuation_that_is_cut_off_is_refused() {
    let cut = refusal("at.A", |func| {
        let block = func.blocks.values_mut().next().unwrap();
        (block.insts, block.term) = (Vec::new(), Term::Trap(xir_core::TrapKind::User, 0));
    });
    assert_eq!(cut, "the split code cannot go from A to B, which is certified");
}

#[test]
fn another_certificate_is_refused() {
    let other = compile(&SOURCE.replace("%c: bool", "%c: i8")).0;
    assert_eq!(check(&other, &compile(SOURCE).1), Err(CheckError::OtherCertificate));
}
