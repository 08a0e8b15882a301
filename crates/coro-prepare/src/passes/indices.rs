//! Gives each `gep` that checks its index a `copy` of that index, which nothing else uses.
//!
//! A reference that is live across a suspension is rebuilt from its indices. The copy is known to be in range from
//! then on, so it is stored in few bits even where the original is not, and can be checked when it is loaded.

use xir_analysis::effects;
use xir_core::{Inst, Op, Scalar, Shapes, UnOp};

use crate::draft::Draft;

pub(crate) fn run(Draft { func, sources, .. }: &mut Draft, shapes: &Shapes) {
    let values = &mut func.values;
    for block in func.blocks.values_mut() {
        if block.insts.iter().all(|inst| effects::checked_length(&inst.op, values, shapes).is_none()) {
            continue;
        }
        for mut inst in std::mem::take(&mut block.insts) {
            if effects::checked_length(&inst.op, values, shapes).is_some()
                && let Op::Gep { dst: element, index, .. } = &mut inst.op
            {
                let dst = sources.derive(values, *element, Scalar::I64);
                let a = std::mem::replace(index, dst);
                block.insts.push(Inst::new(Op::Unary { op: UnOp::Copy, dst, a }, inst.pos));
            }
            block.insts.push(inst);
        }
    }
}
