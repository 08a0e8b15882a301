//! Cuts the literal stores and `splat`s on a slot along the fields that are read from it.
//!
//! A slot of raw bytes, such as a child's frame, is cleared in words and then used in fields of any size. Once each
//! store matches a field, the slot can be promoted.

use std::ops::Range;

use hashbrown::{HashMap, HashSet};
use xir_analysis::effects;
use xir_core::{Const, Function, Inst, Op, Scalar, Type, Value};

use super::Places;
use crate::pipeline::Context;

/// The most stores that one becomes.
const MAX_FIELDS: usize = 128;

/// For each slot that is only written and read at literal offsets, the bytes that loads read, in order.
fn loaded_fields(func: &Function, places: &Places) -> HashMap<Value, Vec<(u32, u32)>> {
    let (mut fields, mut opaque) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
    for op in func.ops().filter(|op| !effects::is_computation(op)) {
        op.each_use(|value| {
            let place = places.get(value);
            match op {
                _ if !place.is_slot() => {}
                Op::Load { .. } if place.is_fixed() => {
                    fields.entry(place.root).or_default().push(place.bounds)
                }
                Op::Store { .. } | Op::Splat { .. } => {}
                _ => opaque.extend([place.root]),
            }
        });
    }
    fields.retain(|slot, _| !opaque.contains(slot));
    for fields in fields.values_mut() {
        fields.sort_unstable();
        fields.dedup();
    }
    fields
}

/// Those of `fields` that overlap `bytes`, if they are few, lie within it, and are not just it.
fn covered(fields: &[(u32, u32)], bytes: Range<u32>) -> Option<&[(u32, u32)]> {
    // No field is longer than a word.
    let near = &fields[fields.partition_point(|field| field.0 + 8 <= bytes.start)..];
    let (before, rest) = near.split_at(near.partition_point(|field| field.0 < bytes.start));
    let inside = &rest[..rest.partition_point(|field| field.0 < bytes.end)];
    let is_contained = || {
        before.iter().all(|field| field.1 <= bytes.start) && inside.iter().all(|field| field.1 <= bytes.end)
    };
    (inside.len() <= MAX_FIELDS && is_contained() && !inside.contains(&(bytes.start, bytes.end)))
        .then_some(inside)
}

pub(super) fn split_fills(func: &mut Function, cx: Context) {
    let places = Places::of(func, cx);
    let fields = loaded_fields(func, &places);
    let values = &mut func.values;
    for block in func.blocks.values_mut().filter(|_| !fields.is_empty()) {
        for inst in std::mem::take(&mut block.insts) {
            let fill = match inst.op {
                Op::Store { ptr, value } => values.constant(value).map(|it| (ptr, it.bits())),
                Op::Splat { ptr, byte } => {
                    values.constant(byte).map(|it| (ptr, it.bits() * (u64::MAX / 0xff)))
                }
                _ => None,
            };
            if let Some((base, pattern)) = fill
                && let Some(place) = Some(places.get(base)).filter(|place| place.is_fixed())
                && let Some(inside) =
                    fields.get(&place.root).and_then(|it| covered(it, place.bounds.0..place.bounds.1))
            {
                for &(start, end) in inside {
                    let (offset, sizes) =
                        (start - place.bounds.0, [Scalar::I8, Scalar::I16, Scalar::I32, Scalar::I64]);
                    let ty = sizes[(end - start).ilog2() as usize];
                    let value = values.literal(Const::new(ty, pattern.rotate_right(8 * (offset % 8))));
                    let dst = values.var(Type::Ref(ty.into()));
                    block.insts.extend(
                        [Op::View { offset, dst, base }, Op::Store { ptr: dst, value }].map(Inst::from),
                    );
                }
            } else {
                block.insts.push(inst);
            }
        }
    }
}
