//! Moves scalars into one slot (reg2mem), so that none of them is live across blocks.

use xir_core::entity::SecondaryMap;
use xir_core::{Block, Function, Inst, Op, Scalar, ShapeError, Shapes, Type, Value, Values};

/// Stores each of `values` where it is defined, and loads it at the start of each other block that uses it.
pub(super) fn demote(func: &mut Function, shapes: &mut Shapes, values: &[Value]) -> Result<(), ShapeError> {
    let slot = func.values.var(Type::Ref(shapes.array(values.len() as u64, Scalar::I64)?));
    let offsets: SecondaryMap<Value, Option<u32>> =
        values.iter().copied().zip((0..).step_by(8).map(Some)).collect();
    let place = |values: &mut Values, code: &mut Vec<Inst>, value: Value| {
        let (offset, dst) = (offsets[value]?, values.var(Type::Ref(values.scalar(value)?.into())));
        code.push(Op::View { offset, dst, base: slot }.into());
        Some(dst)
    };
    // For each value, the last block that has it at hand, and as what.
    let mut at_hand: SecondaryMap<Value, Option<(Block, Value)>> =
        func.params.iter().map(|&param| (param, Some((Block::ENTRY, param)))).collect();
    for (block, data) in &mut func.blocks {
        data.each_def(|value| at_hand[value] = Some((block, value)));
        let mut code: Vec<Inst> =
            (block == Block::ENTRY).then_some(Op::Alloca { dst: slot }.into()).into_iter().collect();
        data.map_uses(|value| match at_hand[value] {
            Some((last, loaded)) if last == block => loaded,
            _ => place(&mut func.values, &mut code, value).map_or(value, |ptr| {
                let dst = func.values.var(func.values.ty(value));
                code.push(Op::Load { dst, ptr }.into());
                at_hand[value] = Some((block, dst));
                dst
            }),
        });
        code.append(&mut data.insts);
        let mut defined = if block == Block::ENTRY { func.params.clone() } else { data.params.clone() };
        defined.extend(code.iter().flat_map(|inst| inst.op.defs()));
        for value in defined {
            let store = place(&mut func.values, &mut code, value).map(|ptr| Op::Store { ptr, value });
            code.extend(store.map(Inst::from));
        }
        data.insts = code;
    }
    Ok(())
}
