//! What the builder and the readers say of version 2, and of source positions in errors.

use xir_core::Scalar::{I32, I64};
use xir_core::build::{Clauses, Error, ModuleBuilder};
use xir_core::{BinOp, CaptureError, Envelope, FuncKind, Module, Pos, Protocol, ReadError};

#[test]
fn a_module_is_written_in_the_earliest_version_that_has_all_it_uses() {
    let plain = Module::parse("xir 2\nfn @f() {\ns:\nret\n}").unwrap();
    assert!(plain.to_string().starts_with("xir 1\n"));
    assert_eq!(plain.capture(), Module::parse("xir 1\nfn @f() {\ns:\nret\n}").unwrap().capture());

    let throwing = Module::parse("xir 2\nfn @f() {\ns:\nthrow 1\n}").unwrap();
    assert!(throwing.to_string().starts_with("xir 2\n"));
    let (capture, format) = (throwing.capture(), |version| Envelope::new(*b"\x89XIRCAP\n", version));
    let (version, payload) = format(2).open(&capture).unwrap();
    assert_eq!(version, 2);
    let mislabelled = xir_core::read(&format(1).wrap(payload)).unwrap_err();
    assert_eq!(mislabelled, ReadError::Capture(CaptureError::Malformed("version")));
}

#[test]
fn version_1_text_refuses_each_novelty_and_names_version_2() {
    for body in [
        "table @t: func = [@f]\nfn @f() {\ns:\nret\n}",
        "coro @f() yields i64 {\ns:\nret\n}",
        "fn @f() {\ns:\nthrow 1\n}",
        "fn @f() {\ns:\n%a, %b = try call @f()\nret\n}",
        "fn @f() {\ns:\nfree 0\nret\n}",
        "fn @f() {\ns:\n%r = arena 0 to ref<i8>\nret\n}",
        "coro @g() {\ns:\nret\n}\nfn @f(%g: ref<frame<@g>>) {\ns:\nret\n}",
        "coro @f() {\ns:\ncall @f()\nret\n}",
        "coro @f() {\ns:\nsuspend T\nt:\n%a, %b = try resume T\nret\n}",
    ] {
        assert_eq!(Module::parse(&format!("xir 2\n{body}")).unwrap().version(), 2, "{body}");
        let refusal = Module::parse(&format!("xir 1\n{body}")).unwrap_err().to_string();
        assert!(refusal.contains("begin the file with `xir 2`"), "{refusal}");
    }
}

#[test]
fn a_frame_is_reached_only_by_its_own_instructions() {
    for misuse in [
        "splat %g, 0",
        "assign %g, %g",
        "%v = view %g, 0 to ref<i8>",
        "%v = view %word, 0 to ref<frame<@g>>",
        "%v = arena 0 to ref<frame<@g>>",
    ] {
        let text = format!(
            "xir 2\ncoro @g() {{\ns:\nret\n}}\nfn @f() {{\ns:\n%g = alloca frame<@g>\n%word = alloca i64\n{misuse}\nret\n}}"
        );
        assert!(Module::parse(&text).unwrap_err().to_string().contains("other than a frame"), "{misuse}");
    }
}

#[test]
fn a_loop_over_a_generator_steps_it_until_it_returns() -> Result<(), Error> {
    let (module, protocol) = (ModuleBuilder::new(), Protocol::new(&[I64], &[], &[I32]));
    let (one, main) = (
        module.declare_generator("one", &[], &protocol)?,
        module.declare("main", FuncKind::Fn, &[], &[I64, I32])?,
    );
    let mut b = module.define(one)?;
    b.yield_values("One", &[1.into()])?;
    b.ret([2])?;
    b.finish()?;
    let mut b = module.define(main)?;
    let (slot, sum) = (b.alloca(module.frame(one)?)?, b.var(I64));
    b.start(slot, &[])?;
    let results = b.for_each(slot, &protocol, |b, _, yielded| b.update(sum, BinOp::Add, yielded[0]))?;
    let sum = b.read(sum)?;
    b.ret([sum, results[0]])?;
    b.finish()?;
    let expected = "b1(%1: i64):\n  %2, %3, %4 = step %0() yields i64 -> i32\n  br %2, b3, b2\nb2:\n  ret %1, %4\nb3:\n  %5 = add i64 %1, %3\n  jump b1(%5)\n";
    let text = module.finish()?.to_string();
    assert!(text.contains(expected), "{text}");
    Ok(())
}

#[test]
fn a_resume_that_could_not_catch_is_refused_within_a_try() -> Result<(), Error> {
    let module = ModuleBuilder::new();
    let mut b = module.define(module.declare("main", FuncKind::Coro, &[], &[])?)?;
    let resume = b.resume_block("Wait");
    b.begin_try();
    assert!(matches!(b.suspend_to(resume, Clauses::new()), Err(Error::Nesting(_))));
    assert!(matches!(b.begin_finally(), Err(Error::Nesting(_))));
    Ok(())
}

#[test]
fn the_builder_says_where_in_the_source_an_error_is() -> Result<(), Error> {
    let module = ModuleBuilder::new();
    let (callee, pos) =
        (module.declare("wait", FuncKind::Coro, &[], &[])?, Pos::new(module.source("main.py")?, 3, 7));
    let mut b = module.define(callee)?;
    b.ret_void()?;
    b.finish()?;
    let mut b = module.define(module.declare("main", FuncKind::Fn, &[], &[])?)?;
    b.set_pos(pos);
    let error = b.binary(BinOp::Add, true, true).unwrap_err();
    assert_eq!(
        (error.pos(), error.to_string()),
        (Some(pos), "main.py:3:7: expected a type that `add` takes, found bool".into())
    );
    b.call(callee, &[])?;
    b.ret_void()?;
    b.finish()?;
    let error = module.finish().unwrap_err();
    assert!(error.pos() == Some(pos) && error.to_string().starts_with("main.py:3:7: @main"), "{error}");
    Ok(())
}

#[test]
fn a_name_that_cannot_be_spelt_is_refused_at_once_with_the_rule() {
    let error = ModuleBuilder::new().declare("List<int>::map", FuncKind::Fn, &[], &[]).unwrap_err();
    assert!(error.to_string().contains("ASCII letters, digits, `_` and `.`"), "{error}");
}
