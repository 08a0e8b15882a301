//! Replaces the instructions that make references by places, and writable bindings by values.

use xir_core::cfg::Cfg;
use xir_core::{BinOp, Block, Const, Edge, Inst, Op, Scalar, ShapeData, Shapes, Term, Type, Value, Values};

use super::Routine;
use super::flatten::bound_type;
use crate::place::literal_part;

pub(super) fn resolve_references(routine: &mut Routine, shapes: &Shapes) {
    for &param in &routine.func.params {
        routine.places.add_root(param, &routine.func.values);
    }
    for &block in Cfg::of(&routine.func).rpo() {
        let old = std::mem::take(&mut routine.func.blocks[block].insts);
        let mut insts = Vec::with_capacity(old.len());
        for mut inst in old {
            match inst.op {
                Op::Alloca { dst } => routine.places.add_root(dst, &routine.func.values),
                Op::Gep { .. } | Op::RefCast { .. } | Op::View { .. } => {
                    let checks = own_index(routine, shapes, &mut inst.op, &mut insts);
                    routine.places.follow(&inst.op, &routine.func.values, shapes);
                    if !checks {
                        continue;
                    }
                }
                _ => {}
            }
            insts.push(inst);
        }
        routine.func.blocks[block].insts = insts;
        bind(routine, block);
    }
}

/// If `op` indexes an array at run time, gives it an index that nothing else uses. Once the `gep` has passed,
/// that one is in range, so it can wait in few bits and be checked when it is loaded.
fn own_index(routine: &mut Routine, shapes: &Shapes, op: &mut Op, insts: &mut Vec<Inst>) -> bool {
    let values = &mut routine.func.values;
    let Op::Gep { dst, base, index } = op else { return false };
    let Some(array) = values.ty(*base).pointee() else { return false };
    let (&ShapeData::Array(len, _), None) = (shapes.data(array), literal_part(array, *index, values, shapes))
    else {
        return false;
    };
    let (own, zero) = (named_after(values, *dst, Scalar::I64.into()), values.literal(0i64));
    // A `copy` would not survive SSA construction.
    insts.push(Op::Binary { op: BinOp::Or, dst: own, a: *index, b: zero }.into());
    (routine.bounds[own], *index) = (len, own);
    true
}

/// If `block` suspends, gives it a block of its own to wake in. Each place that a handler can write is passed
/// there, and stored back from the parameter, which the binding then names.
fn bind(routine: &mut Routine, block: Block) {
    let Term::Suspend(suspend) = &routine.func.blocks[block].term else { return };
    let mut suspend = suspend.clone();
    let woken = routine.add_edge_block(Term::Jump(suspend.resume.clone()));
    suspend.resume = Edge::from(woken);

    let func = &mut routine.func;
    let mut writable: Vec<_> = (suspend.extensions.iter_mut().enumerate())
        .flat_map(|(turn, ext)| ext.bindings.iter_mut().map(move |bound| (turn, bound)))
        .filter_map(|(turn, bound)| {
            routine
                .places
                .get(bound.value)
                .map(|place| ((place.root, place.offset, place.shape), bound, turn))
        })
        .collect();
    writable.sort_by_key(|(place, ..)| *place);
    for same in writable.chunk_by_mut(|a, b| a.0 == b.0) {
        let (ptr, ty) = (same[0].1.value, bound_type(func, same[0].1.value));
        // The first handler reads all its bindings before it writes any.
        let read = same.iter().any(|(_, bound, turn)| *turn == same[0].2 && bound.access.reads());
        let old = if read { func.values.var(ty) } else { func.values.literal(Const::new(ty, 0)) };
        if read {
            func.blocks[block].insts.push(Op::Load { dst: old, ptr }.into());
        }
        let value = named_after(&mut func.values, ptr, ty.into());
        suspend.resume.args.push(old);
        func.blocks[woken].params.push(value);
        func.blocks[woken].insts.push(Op::Store { ptr, value }.into());
        same.iter_mut().for_each(|(_, bound, _)| bound.value = value);
    }
    func.blocks[block].term = Term::Suspend(suspend);
}

/// A new variable of type `ty` with the name of `model`.
pub(super) fn named_after(values: &mut Values, model: Value, ty: Type) -> Value {
    let value = values.var(ty);
    if let Some(name) = values.names.get(model).map(str::to_owned) {
        values.names.set(value, &name);
    }
    value
}
