//! The builder's `try_finally`, by what its code does.

use xir_core::Scalar::{Bool, I64};
use xir_core::build::{FunctionBuilder, ModuleBuilder};
use xir_core::{BinOp, Const, FuncKind};
use xir_interp::Interpreter;

#[test]
fn a_cleanup_runs_once_after_the_body_and_before_the_handler() -> Result<(), Box<dyn std::error::Error>> {
    let module = ModuleBuilder::new();
    let main = module.declare("main", FuncKind::Fn, &[Bool.into()], &[I64])?;
    let mut b = module.define(main)?;
    let (throws, digits) = (b.param(0)?, b.var(I64));
    let log = |b: &mut FunctionBuilder, digit: i64| {
        b.update(digits, BinOp::Mul, 10_i64)?;
        b.update(digits, BinOp::Add, digit)
    };
    let body = |b: &mut FunctionBuilder| {
        log(b, 1)?;
        b.if_then(throws, |b| b.throw(7_i64))?;
        log(b, 2)
    };
    b.write(digits, 0_i64)?;
    b.try_catch(|b| b.try_finally(body, |b| log(b, 3)), |b, _| log(b, 4))?;
    b.ret([digits])?;
    b.finish()?;

    let module = module.finish()?;
    for (throws, digits) in [(false, 123_i64), (true, 134)] {
        assert_eq!(Interpreter::new(&module, ()).call(main, &[throws.into()])?, [Const::from(digits)]);
    }
    Ok(())
}
