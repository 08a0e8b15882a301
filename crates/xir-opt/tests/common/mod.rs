//! Runs a program before and after optimisation.

use xir_core::entity::EntityRef;
use xir_core::host::Fault;
use xir_core::{Const, Func, FuncKind, Function, Op, Term, Trap, Verified};
use xir_gen::{Program, Recorder};
use xir_interp::Interpreter;

/// Makes every coroutine a plain function, in which a suspension calls an extern on what the host could read.
pub(crate) fn flatten(module: Verified) -> Verified {
    let mut module = module.into_module();
    let (first, mut externs) = (module.funcs.len(), Vec::new());
    for func in module.funcs.values_mut().filter(|func| func.kind == FuncKind::Coro) {
        func.kind = FuncKind::Fn;
        for block in func.blocks.values_mut() {
            block.resume = None;
            let Term::Suspend(suspend) = &block.term else { continue };
            let mut args = Vec::new();
            block.term.each_operand(|value| args.extend(func.values.scalar(value).map(|_| value)));
            let types: Vec<_> = args.iter().map(|&arg| func.values.ty(arg)).collect();
            block.insts.push(Op::call(Func::new(first + externs.len()), args, []).into());
            externs.push(Function::new(format!("suspend.{}", externs.len()), FuncKind::Extern, &types, &[]));
            block.term = Term::Jump(suspend.resume.clone());
        }
    }
    externs.into_iter().for_each(|func| _ = module.funcs.push(func));
    module.verify().unwrap()
}

/// All that a host can see of a run.
#[derive(Debug, PartialEq)]
pub(crate) struct Observed {
    outcome: Result<Vec<Const>, Trap>,
    calls: Vec<(String, Vec<Const>)>,
    buffers: Vec<Vec<Const>>,
}

/// Runs `root` of `module` on the arguments of `program`. A computed NaN may have any bits, so all count as one.
pub(crate) fn observe(module: &Verified, root: &str, program: &Program) -> Observed {
    let plain = |value: Const| if value.is_nan() { Const::new(value.ty(), u64::MAX) } else { value };
    let (mut buffers, mut recorder) = (program.buffers(), Recorder::default());
    let outcome = match Interpreter::new(module, &mut recorder)
        .call(module.func(root).unwrap(), &program.bind(&mut buffers))
    {
        Ok(results) => Ok(results.iter().copied().map(plain).collect()),
        Err(Fault::Trap(trap)) => Err(trap),
        Err(fault) => panic!("{fault}"),
    };
    let buffers = buffers.iter_mut().map(|buffer| buffer.share().iter().map(plain).collect()).collect();
    Observed { outcome, calls: recorder.log().to_vec(), buffers }
}

pub(crate) fn optimized(module: &Verified, root: &str) -> Verified {
    xir_opt::optimize(module.clone(), &[root], &xir_opt::Options::default())
        .unwrap_or_else(|error| panic!("{error}\n{module}"))
}
