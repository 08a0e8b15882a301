//! Turns a callee's simple slots into values, so that a loop is seen to count wherever it keeps its counter.

use xir_core::entity::SecondaryMap;
use xir_core::{Const, Function, Op, UnOp, Value};

/// `func` without copies, and without the slots that are only loaded and stored. `None` if it has neither.
pub(super) fn promoted(func: &Function) -> Option<Function> {
    let insts = || func.blocks.values().flat_map(|block| &block.insts);
    let mut escapes = SecondaryMap::<Value, bool>::new();
    for inst in insts().filter(|inst| !matches!(inst.op, Op::Load { .. } | Op::Store { .. })) {
        inst.op.each_use(|value| escapes[value] = true);
    }
    func.blocks.values().for_each(|block| block.term.each_operand(|value| escapes[value] = true));
    let cell = |op: &Op| match *op {
        Op::Alloca { dst } if !escapes[dst] => Some((dst, func.values.ty(dst).pointee()?.scalar()?)),
        _ => None,
    };
    insts().find(|inst| cell(&inst.op).is_some() || matches!(inst.op, Op::Unary { op: UnOp::Copy, .. }))?;

    let (mut new, mut cells, mut variables) = (func.clone(), SecondaryMap::new(), Vec::new());
    for (slot, ty) in insts().filter_map(|inst| cell(&inst.op)) {
        cells[slot] = Some((new.values.var(ty), new.values.literal(Const::new(ty, 0))));
    }
    for inst in new.blocks.values_mut().flat_map(|block| &mut block.insts) {
        let copy = match inst.op {
            Op::Alloca { dst } => cells[dst],
            Op::Load { dst, ptr } => cells[ptr].map(|(cell, _)| (dst, cell)),
            Op::Store { ptr, value } => cells[ptr].map(|(cell, _)| (cell, value)),
            Op::Unary { op: UnOp::Copy, dst, a } => Some((dst, a)),
            _ => None,
        };
        if let Some((dst, a)) = copy {
            inst.op = Op::Unary { op: UnOp::Copy, dst, a };
            variables.push(dst);
        }
    }
    xir_core::ssa::construct(&mut new, &variables).ok()?;
    Some(new)
}
