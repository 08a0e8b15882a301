//! Dead argument elimination, on the caller's side: a scalar that the callee never mentions is passed as zero.

use rayon::prelude::*;
use xir_core::entity::{EntityRef, EntitySet, SecondaryMap};
use xir_core::{Const, Func, FuncKind, Function, Op, Value};

use crate::draft::Program;

pub(crate) fn run(program: &mut Program<'_>) {
    let mut called = EntitySet::<Func>::new();
    let callee = |op: &Op| if let Op::Call(call) = op { Some(call.callee) } else { None };
    called.extend(program.drafts.iter().flat_map(|draft| draft.func.ops()).filter_map(callee));
    let unused: Vec<_> = {
        let bodies = program.bodies();
        let of = |id: Func| if called.contains(id) { unmentioned(bodies[id.index()]) } else { Vec::new() };
        (0..program.module.funcs.len()).into_par_iter().map(Func::new).map(of).collect()
    };
    program.each(|draft, _, _| {
        let values = &mut draft.func.values;
        for inst in draft.func.blocks.values_mut().flat_map(|block| &mut block.insts) {
            let Op::Call(call) = &mut inst.op else { continue };
            for &at in &unused[call.callee.index()] {
                if let Some(ty) = values.scalar(call.args[at]) {
                    call.args[at] = values.literal(Const::new(ty, 0));
                }
            }
        }
    });
}

/// The positions of the parameters that `func` does not mention.
fn unmentioned(func: &Function) -> Vec<usize> {
    let mut mentioned = SecondaryMap::<Value, bool>::with_default(func.kind == FuncKind::Extern);
    func.blocks.values().for_each(|block| block.each_use(|value| mentioned[value] = true));
    (0..func.params.len()).filter(|&at| !mentioned[func.params[at]]).collect()
}
