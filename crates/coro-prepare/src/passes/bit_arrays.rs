//! Packs an array of `bool`s that is only loaded and stored into bits, eight to a byte.

use xir_analysis::places::Places;
use xir_core::entity::SecondaryMap;
use xir_core::{BinOp, CastOp, CmpOp, Op, Scalar, ShapeData, Shapes, Type, UnOp, Value};

use crate::arrays::{Arrays, Emitter};
use crate::draft::Draft;

/// A shorter array saves less than a word, which does not pay for the shifts.
const MIN_ELEMENTS: u64 = 10;

/// What a reference into a packed array becomes.
#[derive(Clone, Copy)]
struct Bit {
    /// The number of its first element.
    number: Value,
    /// A reference to the byte that holds that element.
    byte: Value,
    /// The element's bit in that byte.
    mask: Value,
}

pub(crate) fn run(draft: &mut Draft, shapes: &mut Shapes) {
    let is_bool = |data: &ShapeData| *data == ShapeData::Scalar(Scalar::Bool);
    let allowed = |op: &Op| matches!(op, Op::Load { .. } | Op::Store { .. });
    let Some(mut arrays) = Arrays::find(draft, shapes, is_bool, allowed) else { return };
    // Elements that are only read at literal indices are slices of one bit already.
    let (places, mut is_indexed) = (Places::new(&draft.func, shapes), SecondaryMap::new());
    for op in draft.func.ops() {
        if let Some(place) = if let Op::Load { ptr, .. } = *op { places.get(ptr) } else { None } {
            is_indexed[place.root] |= !place.is_fixed();
        }
    }
    let mut roots = Vec::new();
    for array in &mut arrays.all {
        array.is_eligible &= is_indexed[array.root] && array.count(0) >= MIN_ELEMENTS;
        let bytes =
            shapes.array(array.count(0).div_ceil(8), Scalar::I8).expect("it is smaller than the array");
        roots.push(draft.sources.rearrange(&mut draft.func.values, array.root, Type::Ref(bytes)));
    }

    let (mut bits, dead_mark) = (SecondaryMap::<Value, Option<Bit>>::new(), draft.dead_mark);
    arrays.rewrite(draft, |op, out| match op {
        Op::Alloca { dst } if let Some((at, _)) = arrays.get(dst) => out.push(Op::Alloca { dst: roots[at] }),
        Op::Splat { ptr, byte } if let Some((at, _)) = arrays.get(ptr) => {
            let is_true =
                Some(byte) != dead_mark && out.values.constant(byte).is_some_and(|it| it.bits() != 0);
            let byte = if is_true { out.values.literal(-1i8) } else { byte };
            out.push(Op::Splat { ptr: roots[at], byte });
        }
        Op::Gep { dst, base, .. } if let Some((at, depth)) = arrays.get(base) => {
            let (array, outer) = (&arrays.all[at], bits[base].map(|outer| outer.number));
            let number =
                out.element_number(&op, (array, depth), outer, (array.count(0).next_multiple_of(8), shapes));
            bits[dst] = Some(locate(out, roots[at], number, dst));
        }
        Op::Load { dst, ptr } if let Some(Bit { byte: ptr, mask, .. }) = bits[ptr] => {
            let byte = out.define(Scalar::I8, |dst| Op::Load { dst, ptr });
            let (a, b) = (out.binary(BinOp::And, byte, mask), out.values.literal(0i8));
            out.push(Op::Compare { op: CmpOp::Ne, dst, a, b });
        }
        Op::Store { ptr, value: cond } if let Some(Bit { byte: ptr, mask, .. }) = bits[ptr] => {
            let byte = out.define(Scalar::I8, |dst| Op::Load { dst, ptr });
            let set = out.binary(BinOp::Or, byte, mask);
            let cleared = out.binary(BinOp::Xor, set, mask);
            let value = out.define(Scalar::I8, |dst| Op::Select { dst, cond, a: set, b: cleared });
            out.push(Op::Store { ptr, value });
        }
        op => out.push(op),
    });
}

/// The bit of element `number` in the bytes at `base`. Its `gep` traps if the number is out of range.
fn locate(out: &mut Emitter<'_>, base: Value, number: Value, name: Value) -> Bit {
    let [three, one] = [out.values.literal(3i64), out.values.literal(1i8)];
    let mut index = out.binary(BinOp::Lshr, number, three);
    let low = match out.values.constant(number) {
        Some(literal) => out.values.literal(literal.bits() as i8),
        None => {
            index = out.define(Scalar::I64, |dst| Op::Unary { op: UnOp::Copy, dst, a: index });
            out.values.names.share(name, index);
            out.define(Scalar::I8, |dst| Op::Cast { op: CastOp::Trunc, dst, a: number })
        }
    };
    let byte = out.define(Type::Ref(Scalar::I8.into()), |dst| Op::Gep { dst, base, index });
    // A shift counts modulo the width.
    Bit { number, byte, mask: out.binary(BinOp::Shl, one, low) }
}
