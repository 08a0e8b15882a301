//! The two patterns that motivate the analysis, as a front end writes them: loops, `if`s and variables.

use coro_analysis::{Options, Transition, analyze, path_insensitive};
use xir_core::Scalar::{Bool, I32};
use xir_core::build::{Clauses, FunctionBuilder, ModuleBuilder, Result};
use xir_core::{BinOp, CmpOp, FuncKind, Type, UnOp};

/// The certified relation of `coro @main(buf<i32>)` with `body`, and what only a raw walk finds.
fn relations(body: impl FnOnce(&mut FunctionBuilder) -> Result) -> Result<[String; 2]> {
    let module = ModuleBuilder::new();
    let main = module.declare("main", FuncKind::Coro, &[Type::Buf(I32)], &[])?;
    let mut b = module.define(main)?;
    body(&mut b)?;
    b.ret_void()?;
    b.finish()?;
    let module = module.finish()?;
    let certified = analyze(&module, main, &Options::default()).unwrap().transitions().to_vec();
    let mut spurious = path_insensitive(&module, main).unwrap();
    spurious.retain(|way| !certified.contains(way));
    let name = |way: &Transition| format!("{}->{}", way.from.name(&module), module.tokens[way.to]);
    Ok([certified, spurious].map(|ways| ways.iter().map(name).collect::<Vec<_>>().join(" ")))
}

#[test]
fn a_mandatory_yield_is_never_skipped() -> Result {
    let [certified, spurious] = relations(|b| {
        let (samples, i, searching) = (b.get(b.param(0)?, 0)?, b.var(I32), b.var(Bool));
        b.while_loop(
            |b| b.compare(CmpOp::Slt, i, samples),
            |b, _| {
                b.write(searching, true)?;
                b.while_loop(
                    |b| b.read(searching),
                    |b, _| {
                        b.suspend("Resolve", Clauses::new())?;
                        b.write(searching, false)
                    },
                )?;
                b.suspend("Shade", Clauses::new())?;
                b.update(i, BinOp::Add, 1)
            },
        )
    })?;
    assert_eq!(certified, "entry->Resolve Resolve->Shade Shade->Resolve");
    assert_eq!(spurious, "entry->Shade Resolve->Resolve Shade->Shade");
    Ok(())
}

#[test]
fn a_path_that_ends_in_the_background_is_never_shaded() -> Result {
    let [certified, spurious] = relations(|b| {
        let (scene, searching, ended) = (b.param(0)?, b.var_from(true)?, b.var_from(false)?);
        let finds = |b: &mut FunctionBuilder, what: i32| {
            let hit = b.get(scene, 0)?;
            b.compare(CmpOp::Eq, hit, what)
        };
        b.repeat(|b, search| {
            let alive = b.unary(UnOp::Not, ended)?;
            let go = b.binary(BinOp::And, searching, alive)?;
            b.break_unless(search, go)?;
            b.suspend("Resolve", Clauses::new())?;
            let lamp = finds(b, 0)?;
            b.if_then(lamp, |b| {
                b.suspend("Lamp", Clauses::new())?;
                let absorbed = finds(b, 2)?;
                b.write(ended, absorbed)?;
                b.continue_loop(search)
            })?;
            b.write(searching, false)?;
            let missed = finds(b, 1)?;
            b.if_then(missed, |b| {
                b.suspend("Background", Clauses::new())?;
                b.write(ended, true)
            })
        })?;
        let alive = b.unary(UnOp::Not, ended)?;
        b.if_then(alive, |b| b.suspend("Shade", Clauses::new()))
    })?;
    assert_eq!(certified, "entry->Resolve Resolve->Lamp Resolve->Background Resolve->Shade Lamp->Resolve");
    assert_eq!(spurious, "entry->Shade Resolve->Resolve Lamp->Shade Background->Resolve Background->Shade");
    Ok(())
}

#[test]
fn a_walk_that_joins_all_tokens_gives_up() {
    let module = xir_gen::Large::States.generate(10_000).module;
    let main = module.func("main").unwrap();
    assert!(analyze(&module, main, &Options::default()).unwrap().transitions().len() < 2_000);
    assert!(matches!(path_insensitive(&module, main), Err(coro_analysis::Error::WalkTooLarge)));
}
