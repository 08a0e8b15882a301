//! Turns an array that is set from literals and then only read into a constant table, which no instance stores.
//!
//! Each write must dominate the next, and the last must dominate every read. The last runs of the writes before any
//! read are then in that order, whatever loops there are, so every read sees the same content.

use xir_analysis::places::Places;
use xir_core::cfg::Dominators;
use xir_core::entity::SecondaryMap;
use xir_core::{Block, Const, Module, Op, Scalar, ShapeData, Table, TableData, UnOp, Value};

use crate::arrays::Arrays;
use crate::draft::Draft;

/// A table has at most this many bytes for each instruction that it replaces, so the module grows linearly.
const BYTES_PER_WRITE: usize = 4096;

/// What the writes so far have made of one array.
#[derive(Clone, Default)]
struct Content {
    /// The byte of the last `splat`.
    fill: u8,
    /// The stores since then, each with its offset.
    stores: Vec<(usize, Const)>,
    last_write: Option<Block>,
    is_read: bool,
}

pub(crate) fn run(draft: &mut Draft, module: &mut Module, prefix: &str) {
    let values = &draft.func.values;
    let allowed = |op: &Op| match *op {
        Op::Store { value, .. } => values.constant(value).is_some(),
        _ => matches!(op, Op::Load { .. }),
    };
    let is_scalar = |data: &ShapeData| matches!(data, ShapeData::Scalar(_));
    let Some(mut arrays) = Arrays::find(draft, &module.shapes, is_scalar, allowed) else { return };
    let contents = contents(draft, &mut arrays, module);
    let mut tables = Vec::<Option<Table>>::new();
    for (array, content) in arrays.all.iter_mut().zip(contents) {
        let ty = array.element.scalar().expect("it was chosen for its scalars");
        let size = array.count(0) as usize * ty.size() as usize;
        array.is_eligible &= content.is_read && size <= BYTES_PER_WRITE * (1 + content.stores.len());
        tables.push(array.is_eligible.then(|| {
            let mut bytes = vec![if ty == Scalar::Bool { content.fill.min(1) } else { content.fill }; size];
            for (offset, literal) in content.stores {
                let size = ty.size() as usize;
                bytes[offset..offset + size].copy_from_slice(&literal.bits().to_le_bytes()[..size]);
            }
            module.tables.push(TableData::new(format!("{prefix}table.{}", module.tables.len()), ty, bytes))
        }));
    }

    // For each reference: the number of its first element, and that element.
    let mut elements = SecondaryMap::<Value, Option<(Value, Value)>>::new();
    arrays.rewrite(draft, |op, out| match op {
        Op::Alloca { dst: ptr } | Op::Splat { ptr, .. } | Op::Store { ptr, .. }
            if arrays.get(ptr).is_some() => {}
        Op::Gep { dst, base, .. }
            if let Some((table, (at, depth))) = arrays.get(base).and_then(|it| Some((tables[it.0]?, it))) =>
        {
            let (data, outer) = (&module.tables[table], elements[base].map(|outer| outer.0));
            let index =
                out.element_number(&op, (&arrays.all[at], depth), outer, (data.count(), &module.shapes));
            let element = match out.values.constant(index).and_then(|index| data.get(index.bits())) {
                Some(literal) => out.values.literal(literal),
                None => out.define(data.element, |dst| Op::Lookup { table, dst, index }),
            };
            elements[dst] = Some((index, element));
        }
        Op::Load { dst, ptr } if let Some((_, a)) = elements[ptr] => {
            out.push(Op::Unary { op: UnOp::Copy, dst, a })
        }
        op => out.push(op),
    });
}

/// The content of each array. One whose content can differ between reads is no longer eligible.
fn contents(draft: &Draft, arrays: &mut Arrays, module: &Module) -> Vec<Content> {
    let (func, dominators) = (&draft.func, Dominators::new(&arrays.cfg));
    let (places, mut contents) =
        (Places::new(func, &module.shapes), vec![Content::default(); arrays.all.len()]);
    for &block in arrays.cfg.rpo() {
        for op in func.blocks[block].insts.iter().map(|inst| &inst.op) {
            let (Op::Load { ptr, .. } | Op::Store { ptr, .. } | Op::Splat { ptr, .. }) = *op else {
                continue;
            };
            let Some(((at, _), place)) = arrays.get(ptr).zip(places.get(ptr)) else { continue };
            let content = &mut contents[at];
            let mut is_constant = content.last_write.is_none_or(|last| dominators.dominates(last, block));
            if let Op::Store { value, .. } | Op::Splat { byte: value, .. } = *op {
                let literal = func.values.constant(value).expect("only literals are written");
                is_constant &= !content.is_read && place.is_fixed();
                content.last_write = Some(block);
                match op {
                    Op::Splat { .. } => (content.fill, content.stores) = (literal.bits() as u8, Vec::new()),
                    _ => content.stores.push((place.offset as usize, literal)),
                }
            } else {
                content.is_read = true;
            }
            arrays.all[at].is_eligible &= is_constant;
        }
    }
    contents
}
