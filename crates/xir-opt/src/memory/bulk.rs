//! Scalar replacement: takes small `assign`s and `splat`s on slots apart, and promotes the slots' fields.

use std::ops::Range;

use xir_core::{Const, Function, Inst, Op, Scalar, Shape, ShapeData, Shapes, Type, Value, Values};

use super::Places;
use super::fills::split_fills;
use crate::pipeline::Context;

/// The most scalars that one instruction becomes.
const MAX_SLICES: usize = 16;

/// Says whether anything changed. The slots and addresses that are left unused are for `dead` to remove.
pub(crate) fn promote(func: &mut Function, cx: Context) -> bool {
    if !func.ops().any(|op| matches!(op, Op::Alloca { .. })) {
        return false;
    }
    if func.ops().any(|op| matches!(op, Op::Assign { .. } | Op::Splat { .. })) {
        split_bulk(func, cx);
    }
    if func.ops().any(|op| matches!(op, Op::View { .. } | Op::Splat { .. })) {
        split_fills(func, cx);
    }
    xir_analysis::promote(func, cx.shapes)
}

fn split_bulk(func: &mut Function, cx: Context) {
    let places = Places::of(func, cx);
    let in_slot = |ptr| Some(places.get(ptr)).filter(|place| place.is_slot() && place.is_fixed());
    let values = &mut func.values;
    for block in func.blocks.values_mut() {
        for inst in std::mem::take(&mut block.insts) {
            let operands = match inst.op {
                Op::Assign { ptr, src } => in_slot(ptr).or(in_slot(src)).map(|place| (place, ptr, src)),
                Op::Splat { ptr, byte } => {
                    values.constant(byte).and(in_slot(ptr)).map(|place| (place, ptr, byte))
                }
                _ => None,
            };
            // The slot's own type says how it will be used, whatever type the copy sees it as.
            if let Some((place, ptr, source)) = operands
                && let Some(slot) = values.ty(place.root).pointee()
                && let Some(slices) = slices(cx.shapes, slot, place.bounds.0..place.bounds.1)
            {
                expand(values, &mut block.insts, ptr, source, &slices);
            } else {
                block.insts.push(inst);
            }
        }
    }
}

/// Stores each slice of `ptr` from `source`, which is a `ref` or a literal byte.
fn expand(values: &mut Values, out: &mut Vec<Inst>, ptr: Value, source: Value, slices: &[(u32, Scalar)]) {
    // The two sides may overlap, so every load comes before the first store.
    let mut stores = Vec::new();
    for &(offset, ty) in slices {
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

/// Scalars that cover the `bytes` of `shape`, padding included, if few enough do. Offsets count from the first.
fn slices(shapes: &Shapes, shape: Shape, bytes: Range<u32>) -> Option<Vec<(u32, Scalar)>> {
    let (mut slices, mut at) = (Vec::new(), bytes.start);
    while at < bytes.end && slices.len() < MAX_SLICES {
        let (scalar, end) = field_at(shapes, shape, at);
        let fits = |ty: &Scalar| at.is_multiple_of(ty.size()) && at + ty.size() <= end.min(bytes.end);
        // A `bool` in memory may be any byte.
        let own = scalar.filter(|&scalar| scalar != Scalar::Bool);
        let ty = own.into_iter().chain([Scalar::I32, Scalar::I16]).find(fits).unwrap_or(Scalar::I8);
        slices.push((at - bytes.start, ty));
        at += ty.size();
    }
    (at == bytes.end).then_some(slices)
}

/// The scalar of `shape` that holds byte `at`, unless that is padding, and where either ends.
fn field_at(shapes: &Shapes, mut shape: Shape, at: u32) -> (Option<Scalar>, u32) {
    let mut start = 0;
    loop {
        let index = match shapes.data(shape) {
            &ShapeData::Array(_, element) => u64::from((at - start) / shapes.size(element)),
            ShapeData::Struct(fields) => {
                let (mut low, mut high) = (0, fields.len() as u64);
                while high - low > 1 {
                    let middle = low.midpoint(high);
                    let is_past = shapes.part(shape, middle).is_none_or(|(offset, _)| start + offset > at);
                    (low, high) = if is_past { (low, middle) } else { (middle, high) };
                }
                low
            }
            _ => return (shape.scalar(), start + shapes.size(shape)),
        };
        match shapes.part(shape, index) {
            Some((offset, part)) if at < start + offset + shapes.size(part) => {
                (start, shape) = (start + offset, part);
            }
            _ => {
                return (
                    None,
                    start + shapes.part(shape, index + 1).map_or(shapes.size(shape), |next| next.0),
                );
            }
        }
    }
}
