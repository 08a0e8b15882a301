//! Arguments that a callee never looks at. They are passed as zeros, and so need not wait.

use rayon::prelude::*;
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{Const, Func, FuncKind, Function, Op, Value};

use super::Routine;
use crate::code::Code;

/// For each function that a `coro` calls, the positions of the scalar parameters that it does not mention.
pub(crate) struct Unused(Vec<Vec<usize>>);

impl Unused {
    pub(crate) fn new(code: &Code<'_>) -> Self {
        let (funcs, mut called) = (&code.module.funcs, SecondaryMap::<Func, bool>::new());
        let blocks = code.certificate.coros().iter().flat_map(|&func| funcs[func].blocks.values());
        for inst in blocks.flat_map(|block| &block.insts) {
            if let Op::Call(call) = &inst.op {
                called[call.callee] = funcs[call.callee].kind != FuncKind::Extern;
            }
        }
        let of = |id: Func| if called[id] { unmentioned(&funcs[id]) } else { Vec::new() };
        Self((0..funcs.len()).into_par_iter().map(Func::new).map(of).collect())
    }

    pub(super) fn drop_from(&self, routine: &mut Routine) {
        let values = &mut routine.func.values;
        for inst in routine.func.blocks.values_mut().flat_map(|block| &mut block.insts) {
            let Op::Call(call) = &mut inst.op else { continue };
            for &at in self.0.get(call.callee.index()).into_iter().flatten() {
                if let Some(ty) = values.scalar(call.args[at]) {
                    call.args[at] = values.literal(Const::new(ty, 0));
                }
            }
        }
    }
}

fn unmentioned(func: &Function) -> Vec<usize> {
    let mut mentioned = SecondaryMap::<Value, bool>::with_capacity(func.values.len());
    func.blocks.values().for_each(|block| block.each_use(|value| mentioned[value] = true));
    (0..func.params.len()).filter(|&at| !mentioned[func.params[at]]).collect()
}
