//! What must hold of any module that a reader lets through.

use xir_core::cfg::Cfg;
use xir_core::{Const, FuncKind, Function, Module, Scalar, Type, Verified};
use xir_gen::{Argument, Program};
use xirc::{Error, Options, Pipeline, Stage};

/// Holds `module` to its round trips, compiles it, and compares the engines if it is safe to run.
pub fn exercise(module: Verified) {
    let capture = module.capture();
    let printed = xir_core::read(&capture).expect("a capture opens").to_string();
    assert!(Module::parse(&printed).expect("printed text parses").capture() == capture, "{printed}");

    let mut pipeline = Pipeline::new(Options::default());
    let compiled = pipeline.split(&module).and_then(|front| {
        let native = pipeline.native(front.split.module().clone(), front.split.interface().clone())?;
        Ok((front, native))
    });
    match compiled {
        // With floats, the bits of a computed NaN could reach anything.
        Ok((front, native))
            if is_loop_free(front.split.module()) && !module.funcs.values().any(has_floats) =>
        {
            crate::compare(&with_arguments(module), &front.interpreted().unwrap(), &native);
        }
        Ok(_) => {}
        Err(error) => assert!(is_refusal(&error), "{error}\n{printed}"),
    }
}

/// Whether no function of `module` has a loop, so that a call ends whatever it is given.
pub fn is_loop_free(module: &Module) -> bool {
    module.funcs.values().filter(|func| func.kind != FuncKind::Extern).map(Cfg::of).all(|cfg| {
        cfg.rpo().iter().all(|&from| cfg.succs(from).iter().all(|&to| cfg.rank(to) > cfg.rank(from)))
    })
}

fn has_floats(func: &Function) -> bool {
    func.values.keys().any(|value| func.values.scalar(value).is_some_and(Scalar::is_float))
}

/// Whether the program is at fault. Any other error is a stage that failed its check.
fn is_refusal(error: &Error) -> bool {
    match error {
        Error::Stage { stage, cause, .. } => *stage == Stage::Analysis || cause.to_string().contains("limit"),
        _ => true,
    }
}

fn with_arguments(module: Verified) -> Program {
    let root = &module.funcs[module.func("main").unwrap()];
    let args = root.params.iter().zip(3..).map(|(&param, bits)| match root.values.ty(param) {
        Type::Buf(ty) => Argument::Buffer(ty, (0..16).map(|bits| Const::new(ty, bits)).collect()),
        ty => Argument::Scalar(Const::new(ty.scalar().unwrap(), bits)),
    });
    Program { args: args.collect(), module }
}
