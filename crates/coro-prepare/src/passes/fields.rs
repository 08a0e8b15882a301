//! Structure splitting: an array of structs that is only used field by field becomes one array for each field, so
//! that each is live or dead on its own. A field that is never read is dropped, with its stores.

use std::collections::BTreeMap;

use xir_analysis::effects;
use xir_core::entity::SecondaryMap;
use xir_core::{Op, Shape, ShapeData, Shapes, Type, Value};

use crate::arrays::{Arrays, Emitter};
use crate::draft::Draft;

/// Each round splits one more level of nested structs.
const MAX_ROUNDS: usize = 4;

/// Each `splat` of an array is repeated for each field, so a wider struct stays whole.
const MAX_FIELDS: usize = 64;

/// An array's position, and the number of one of its fields.
type Field = (usize, u64);

pub(crate) fn run(draft: &mut Draft, shapes: &mut Shapes) {
    let is_struct =
        |data: &ShapeData| matches!(data, ShapeData::Struct(fields) if fields.len() <= MAX_FIELDS);
    for _ in 0..MAX_ROUNDS {
        let Some(arrays) = Arrays::find(draft, shapes, is_struct, |op| matches!(op, Op::Gep { .. })) else {
            return;
        };
        split(draft, arrays, shapes);
    }
}

/// The new slot for one field.
struct Column {
    root: Value,
    /// The shape behind a reference into it, by the number of indices on the way.
    shapes: Vec<Shape>,
}

fn split(draft: &mut Draft, mut arrays: Arrays, shapes: &mut Shapes) {
    // The `gep`s down to each element, the field behind each `gep` from there, and the fields that are read.
    let (mut geps, mut fields) = (SecondaryMap::new(), SecondaryMap::<Value, Option<Field>>::new());
    let (mut read, mut first_read) =
        (BTreeMap::<Field, Value>::new(), SecondaryMap::<Value, Option<Field>>::new());
    for op in arrays.cfg.rpo().iter().flat_map(|&block| &draft.func.blocks[block].insts).map(|inst| &inst.op)
    {
        if let Op::Gep { dst, base, index } = *op
            && let Some((at, depth)) = arrays.get(base)
        {
            geps[dst] = Some((base, index));
            let number = draft.func.values.constant(index).filter(|_| depth == arrays.all[at].dims.len());
            fields[dst] = number.map(|number| (at, number.bits()));
        } else if !matches!(op, Op::Store { .. }) {
            op.each_use(|ptr| {
                if let Some((field, (element, _))) = fields[ptr].zip(geps[ptr]) {
                    read.entry(field).or_insert(ptr);
                    first_read[element].get_or_insert(field);
                }
            });
        }
    }
    let mut columns = BTreeMap::new();
    for (field, ptr) in read {
        let mut levels = Vec::from_iter(draft.func.values.ty(ptr).pointee());
        for &len in arrays.all[field.0].dims.iter().rev() {
            levels.insert(
                0,
                shapes.array(len.into(), levels[0]).expect("it is smaller than the array of structs"),
            );
        }
        let root = draft.sources.rearrange(&mut draft.func.values, ptr, Type::Ref(levels[0]));
        columns.insert(field, Column { root, shapes: levels });
    }
    let columns_of = |at: usize| columns.range((at, 0)..(at + 1, 0)).map(|(_, column)| column);
    arrays
        .all
        .iter_mut()
        .enumerate()
        .for_each(|(at, array)| array.is_eligible &= columns_of(at).next().is_some());

    // The last `gep` of the chain into `column` that has the indices which lead to `old`.
    let chain = |out: &mut Emitter<'_>, column: &Column, old: Value, dst: Value| {
        let indices: Vec<_> = std::iter::successors(geps[old], |gep| geps[gep.0]).map(|gep| gep.1).collect();
        let mut base = column.root;
        for (&index, &shape) in indices[1..].iter().rev().zip(&column.shapes[1..]) {
            base = out.define(Type::Ref(shape), |dst| Op::Gep { dst, base, index });
        }
        out.values.set_type(dst, Type::Ref(column.shapes[indices.len()]));
        out.push(Op::Gep { dst, base, index: indices[0] });
    };
    let is_dropped = |ptr: Value| {
        fields[ptr].is_some_and(|field| arrays.all[field.0].is_eligible && !columns.contains_key(&field))
    };
    arrays.rewrite(draft, |op, out| match op {
        Op::Alloca { dst } if let Some((at, _)) = arrays.get(dst) => {
            columns_of(at).for_each(|column| out.push(Op::Alloca { dst: column.root }));
        }
        Op::Splat { ptr, byte } if let Some((at, _)) = arrays.get(ptr) => {
            columns_of(at).for_each(|column| out.push(Op::Splat { ptr: column.root, byte }));
        }
        Op::Gep { dst: ptr, .. } | Op::Store { ptr, .. } if is_dropped(ptr) => {}
        Op::Gep { dst, base, .. } if let Some((at, _)) = arrays.get(base) => match fields[dst] {
            Some(field) => chain(out, &columns[&field], base, dst),
            // The index is still checked here, on a column that the code is about to use anyway.
            None if effects::checked_length(&op, out.values, shapes).is_some() => {
                let column = first_read[dst].map(|field| &columns[&field]).or(columns_of(at).next());
                let unused = out.values.var(out.values.ty(dst));
                column.into_iter().for_each(|column| chain(out, column, dst, unused));
            }
            None => {}
        },
        op => out.push(op),
    });
}
