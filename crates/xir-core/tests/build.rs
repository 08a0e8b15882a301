//! The builder: what it makes, and how it refuses misuse.

use xir_core::Scalar::{Bool, F32, I8, I32, I64};
use xir_core::build::{Clauses, Error, FunctionBuilder, ModuleBuilder, Result};
use xir_core::{
    Access, BinOp, CastOp, CmpOp, FuncKind, Lifetime, Module, Pos, Scalar, TrapKind, Type, UnOp, Verified,
};

fn build(
    params: &[Type],
    results: &[Scalar],
    body: impl FnOnce(&mut FunctionBuilder) -> Result,
) -> Result<Verified> {
    let module = ModuleBuilder::new();
    let mut b = module.define(module.declare("main", FuncKind::Coro, params, results)?)?;
    body(&mut b)?;
    b.finish()?;
    module.finish()
}

#[track_caller]
fn assert_is(built: Result<Verified>, expected: &str) {
    assert_eq!(built.unwrap().to_string(), Module::parse(expected).unwrap().to_string());
}

#[test]
fn variables_and_structured_flow_become_ssa() {
    let built = build(&[I64.into()], &[I64], |b| {
        let (n, i) = (b.param(0)?, b.var(I64));
        b.name(i, "i")?;
        b.repeat(|b, each| {
            let done = b.compare(CmpOp::Sge, i, n)?;
            b.if_else(
                done,
                |b| b.break_loop(each),
                |b| b.suspend("Item", Clauses::new().export("value", i)),
            )?;
            b.update(i, BinOp::Add, 1)
        })?;
        b.ret([i])
    });
    assert_is(built, include_str!("built/structured.xir"));
}

#[test]
fn a_variable_that_merges_at_a_transfer_lives_in_a_slot() {
    let built = build(&[Bool.into()], &[I32], |b| {
        let (x, wait, resumed) = (b.var_from(1)?, b.block(), b.resume_block("Wait"));
        b.br(b.param(0)?, wait, resumed)?;
        b.switch_to(wait)?;
        b.write(x, 2)?;
        b.suspend_to(resumed, Clauses::new())?;
        b.switch_to(resumed)?;
        b.ret([x])
    });
    assert_is(built, include_str!("built/transfer.xir"));
}

#[test]
fn every_instruction_can_be_built() {
    let built = build(&[Type::Buf(I8)], &[], |b| {
        let (module, buf) = (b.module(), b.param(0)?);
        let record = module.record(&[I32.into(), module.array(4, I8)?])?;
        let table = module.table("bytes", I8, [1, 2, 3]);
        let host = module.declare("host", FuncKind::Extern, &[F32.into()], &[I64, Bool])?;
        let (slot, other) = (b.alloca(record)?, b.alloca(record)?);
        b.splat(other, 255)?;
        b.assign(slot, other)?;
        let field = b.gep(slot, 0)?;
        let float = b.refcast(field, F32)?;
        let x = b.load(float)?;
        let x = b.unary(UnOp::Sqrt, x)?;
        let x = b.binary(BinOp::Mul, 0.5, x)?;
        b.set_pos(Pos::new(module.source("main.c")?, 3, 7));
        let results = b.call(host, &[x.into()])?;
        b.set_pos(None);
        let (len, byte) = (b.len(buf)?, b.get(buf, results[0])?);
        let wide = b.cast(CastOp::Zext, byte, I64)?;
        let at = b.select(results[1], wide, 0)?;
        let word = b.peek(I32, buf, at, len)?;
        b.poke(I32, buf, 4, word, len)?;
        b.blit(buf, 0, buf, 1, 2)?;
        b.fill(buf, 0, byte, 2)?;
        b.init(buf, 0, table, 1, 2)?;
        let (view, entry) = (b.view(slot, 5, I8)?, b.lookup(table, at)?);
        b.store(view, entry)?;
        b.set(buf, 0, entry)?;
        let bindings = [(Access::Read, word), (Access::Write, field)];
        b.suspend("Ask", Clauses::new().extension("ask", Lifetime::Queued, bindings))?;
        let ((done, _), failed) = (b.block_with(&[I32]), b.block());
        b.switch(byte, failed, [(-1, done.with([word])), (1, done.with([7]))])?;
        b.switch_to(failed)?;
        b.trap(TrapKind::User, 9)?;
        b.switch_to(done)?;
        b.ret_void()
    });
    assert_is(built, include_str!("built/instructions.xir"));
}

#[test]
fn code_after_a_terminator_is_accepted_and_never_runs() {
    let built = build(&[], &[I32], |b| {
        let x = b.var_from(1)?;
        b.if_else(true, |b| b.ret([x]), |b| b.ret([2]))?;
        b.update(x, BinOp::Add, 1)
    });
    assert_eq!(xir_core::cfg::Cfg::of(&built.unwrap().funcs.values().as_slice()[0]).rpo().len(), 3);
}

#[test]
fn the_order_in_which_bodies_finish_does_not_matter() {
    let capture = |order: [usize; 2]| -> Result<Vec<u8>> {
        let module = ModuleBuilder::new();
        let funcs =
            [module.declare("a", FuncKind::Coro, &[], &[])?, module.declare("b", FuncKind::Coro, &[], &[])?];
        for at in order {
            let mut b = module.define(funcs[at])?;
            b.suspend(["A", "B"][at], Clauses::new())?;
            b.ret_void()?;
            b.finish()?;
        }
        Ok(module.finish()?.capture())
    };
    assert_eq!(capture([0, 1]).unwrap(), capture([1, 0]).unwrap());
}

#[test]
fn misuse_is_an_error() {
    type Body = fn(&mut FunctionBuilder) -> Result;
    let cases: &[(Body, &str)] = &[
        (|b| b.param(1).map(drop), "there is no parameter number 1"),
        (|b| b.binary(BinOp::Add, b.param(0)?, 256).map(drop), "expected i8, found 256"),
        (|b| b.binary(BinOp::Add, b.param(0)?, 1.5).map(drop), "expected i8, found f64"),
        (|b| b.unary(UnOp::Sqrt, 1).map(drop), "a type that `sqrt` takes, found i32"),
        (|b| b.cast(CastOp::Zext, 1i64, I8).map(drop), "`zext to i8`"),
        (|b| b.load(b.param(0)?).map(drop), "expected a ref to a scalar, found i8"),
        (|b| b.alloca(I8).and_then(|slot| b.gep(slot, 0)).map(drop), "a ref to an aggregate"),
        (
            |b| b.alloca(b.module().record(&[I8.into()])?).and_then(|slot| b.gep(slot, 1)).map(drop),
            "no field number 1",
        ),
        (|b| b.alloca(ModuleBuilder::new().array(2, I8)?).map(drop), "the type belongs to another"),
        (|b| b.lookup(ModuleBuilder::new().table("t", I8, [0]), 0).map(drop), "the table belongs to another"),
        (|b| b.ret([1]), "expected 0 results, found 1"),
        (|b| b.begin_else(), "does not follow the first arm"),
        (|b| b.begin_if(true).and_then(|()| b.end_loop()), "does not match a `begin_loop`"),
        (|b| b.begin_loop().and_then(|_| b.end_if()), "does not match a `begin_if`"),
        (|b| b.begin_loop().map(drop), "still open"),
        (|b| b.begin_loop().and_then(|it| b.end_loop().and_then(|()| b.break_loop(it))), "has already ended"),
        (|_| Ok(()), "can run but has no terminator"),
        (|b| b.jump(b.current().unwrap()), "branches to the entry"),
        (|b| b.suspend_to(b.current().unwrap(), Clauses::new()), "`resume_block`"),
        (
            |b| b.module().declare("later", FuncKind::Fn, &[], &[]).and_then(|_| b.ret_void()),
            "@later has no body",
        ),
        (
            |b| b.module().define(b.module().declare("e", FuncKind::Extern, &[], &[])?).map(drop),
            "@e is an extern",
        ),
        (
            |b| {
                let entry = b.current().unwrap();
                b.ret_void()?;
                b.switch_to(entry)
            },
            "the block has already ended",
        ),
        (
            |b| {
                b.begin_if(true)?;
                let inner = b.unary(UnOp::Neg, 1)?;
                b.end_if()?;
                b.unary(UnOp::Neg, inner)?;
                b.ret_void()
            },
            "dominate",
        ),
    ];
    for (body, expected) in cases {
        let message = build(&[I8.into()], &[], body).unwrap_err().to_string();
        assert!(message.contains(expected), "`{message}` lacks `{expected}`");
    }
}

#[test]
fn handles_of_another_function_are_refused() -> Result {
    let module = ModuleBuilder::new();
    let func = module.declare("f", FuncKind::Fn, &[I32.into()], &[])?;
    let (mut a, mut b) = (module.define(func)?, module.define(func)?);
    let (value, var, label, each) = (a.param(0)?, a.var(I32), a.block(), a.begin_loop()?);
    let results = [b.unary(UnOp::Neg, value).map(drop), b.write(var, 1), b.jump(label), b.break_loop(each)];
    assert!(results.iter().all(|result| matches!(result, Err(Error::Foreign(_)))), "{results:?}");

    a.end_loop()?;
    b.ret_void()?;
    b.finish()?;
    assert!(matches!(a.finish(), Err(Error::Redefined(_))));
    Ok(())
}
