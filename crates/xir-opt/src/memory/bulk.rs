//! Takes small `assign`s and `splat`s on slots apart, so that their fields can be promoted.

use xir_core::{Const, Function, Inst, Op, Scalar, Shape, Shapes, Type, Value, Values};

use super::Places;
use crate::pipeline::Context;

/// The most scalars that one instruction becomes.
const PIECES: usize = 16;

pub(super) fn split_bulk(func: &mut Function, cx: Context) {
    let places = Places::of(func, cx);
    let in_slot = |ptr| places.get(ptr).is_slot() && places.get(ptr).is_fixed();
    let values = &mut func.values;
    for block in func.blocks.values_mut() {
        for inst in std::mem::take(&mut block.insts) {
            let operands = match inst.op {
                Op::Assign { ptr, src } if in_slot(ptr) || in_slot(src) => Some((ptr, src)),
                Op::Splat { ptr, byte } if in_slot(ptr) && values.constant(byte).is_some() => {
                    Some((ptr, byte))
                }
                _ => None,
            };
            if let Some((ptr, source)) = operands
                && let Some(pieces) = values.ty(ptr).pointee().and_then(|shape| pieces(cx.shapes, shape))
            {
                expand(values, &mut block.insts, ptr, source, &pieces);
            } else {
                block.insts.push(inst);
            }
        }
    }
}

/// Stores each piece of `ptr` from `source`, which is a `ref` or a literal byte.
fn expand(values: &mut Values, out: &mut Vec<Inst>, ptr: Value, source: Value, pieces: &[(u32, Scalar)]) {
    // The two sides may overlap, so every load comes before the first store.
    let mut stores = Vec::new();
    for &(offset, ty) in pieces {
        let value = match values.constant(source) {
            Some(byte) => values.literal(Const::new(ty, byte.bits() * (u64::MAX / 0xff))),
            None => {
                let (ptr, dst) = (values.var(Type::Ref(ty.into())), values.var(ty));
                out.extend(
                    [Op::View { offset, dst: ptr, base: source }, Op::Load { dst, ptr }].map(Inst::from),
                );
                dst
            }
        };
        let dst = values.var(Type::Ref(ty.into()));
        stores.extend([Op::View { offset, dst, base: ptr }, Op::Store { ptr: dst, value }].map(Inst::from));
    }
    out.append(&mut stores);
}

/// Scalars that cover every bit of `shape`, padding included, if few enough do.
fn pieces(shapes: &Shapes, shape: Shape) -> Option<Vec<(u32, Scalar)>> {
    if shapes.size(shape) as usize > 8 * PIECES {
        return None;
    }
    let (mut pieces, mut covered) = (Vec::new(), 0);
    let mut work = vec![(shapes.size(shape), None), (0, Some(shape))];
    while let Some((offset, shape)) = work.pop() {
        while covered < offset {
            let fits = |ty: &Scalar| covered % ty.size() == 0 && covered + ty.size() <= offset;
            let padding = [Scalar::I32, Scalar::I16].into_iter().find(fits).unwrap_or(Scalar::I8);
            pieces.push((covered, padding));
            covered += padding.size();
        }
        let Some(shape) = shape else { break };
        if let Some(scalar) = shape.scalar() {
            pieces.push((offset, if scalar == Scalar::Bool { Scalar::I8 } else { scalar }));
            covered += scalar.size();
        } else {
            let first = work.len();
            work.extend(
                (0..).map_while(|at| shapes.part(shape, at)).map(|(at, part)| (offset + at, Some(part))),
            );
            work[first..].reverse();
        }
    }
    (pieces.len() <= PIECES).then_some(pieces)
}
