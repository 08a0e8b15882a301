//! Cuts each `alloca` into the parts that are used together.
//!
//! A part that is only loaded and stored as one scalar becomes a variable. Any other is a piece. Bytes that
//! nothing uses get no storage at all.

use std::ops::Range;

use xir_core::entity::SecondaryMap;
use xir_core::{Block, Const, Func, Inst, Op, Shape, Shapes, Type, UnOp, Value};

use super::lower::named_after;
use super::{Piece, Routine};

/// One use of a reference into an `alloca`.
struct Use {
    root: Value,
    range: Range<u32>,
    shape: Shape,
    reference: Value,
    /// Whether it is a `load` or `store` at a fixed place.
    direct: bool,
}

pub(super) fn cut(routine: &mut Routine, shapes: &Shapes, variables: &mut Vec<Value>) {
    let mut origins = SecondaryMap::<Value, Option<Func>>::new();
    let mut uses = Vec::new();
    for (block, data) in routine.func.blocks.iter() {
        for inst in &data.insts {
            let mut note = |reference| {
                let Some(place) = routine.places.get(reference) else { return };
                let direct = place.steps.is_empty() && matches!(inst.op, Op::Load { .. } | Op::Store { .. });
                let (range, shape) = place.extent(shapes);
                uses.push(Use { root: place.root, range, shape, reference, direct });
            };
            match inst.op {
                Op::Alloca { dst } => origins[dst] = routine.info[block].segment.map(|segment| segment.func),
                Op::Gep { dst, .. } => note(dst),
                _ => inst.op.each_use(note),
            }
        }
    }
    uses.sort_unstable_by_key(|used| (used.root, used.range.start, !used.range.end, used.reference));

    // For each `alloca`, the roots of its pieces and its variables. For each reference, its variable.
    let mut parts = SecondaryMap::<Value, Range<usize>>::new();
    let (mut all_parts, mut cells) = (Vec::new(), SecondaryMap::new());
    for uses in uses.chunk_by(|a, b| a.root == b.root) {
        let (alloca, first) = (uses[0].root, all_parts.len());
        let (Some(func), Some(whole)) = (origins[alloca], routine.func.values.ty(alloca).pointee()) else {
            continue;
        };
        for (start, shape, uses) in nests(uses, whole) {
            let cell = shape.scalar().filter(|_| uses.iter().all(|used| used.direct && used.shape == shape));
            let ty = cell.map_or(Type::Ref(shape), Type::Scalar);
            let model = if shape == whole { alloca } else { uses[0].reference };
            let part = named_after(&mut routine.func.values, model, ty);
            all_parts.push(part);
            if cell.is_some() {
                variables.push(part);
                uses.iter().for_each(|used| cells[used.reference] = Some(part));
                continue;
            }
            add_piece(routine, Piece { root: part, shape, start, func, items: 0..0 });
            for used in uses {
                if let Some(place) =
                    routine.places.get_mut(used.reference).filter(|place| place.root == alloca)
                {
                    place.rebase(part, start);
                }
            }
        }
        parts[alloca] = first..all_parts.len();
    }
    rewrite(routine, |alloca| &all_parts[parts[alloca].clone()], &cells);
}

fn add_piece(routine: &mut Routine, piece: Piece) {
    let root = piece.root;
    routine.piece_numbers[root] = routine.pieces.push(piece).as_u32() + 1;
    routine.places.add_root(root, &routine.func.values);
}

/// Makes pieces of the slots in which SSA construction has left the variables that would cost too many arguments.
pub(super) fn adopt_slots(routine: &mut Routine) {
    let entry = &mut routine.func.blocks[Block::ENTRY].insts;
    let count = entry.iter().take_while(|inst| matches!(inst.op, Op::Alloca { .. })).count();
    if count == 0 {
        return;
    }
    let byte = routine.func.values.literal(0i8);
    for at in 0..count {
        let op = &mut routine.func.blocks[Block::ENTRY].insts[at].op;
        let root = op.defs()[0];
        *op = Op::Splat { ptr: root, byte };
        let shape = routine.func.values.ty(root).pointee().expect("an `alloca` gives a reference");
        add_piece(routine, Piece { root, shape, start: 0, func: routine.source, items: 0..0 });
    }
    // A block stores what it has assigned at its end, but a call of a routine must stay last.
    for block in routine.func.blocks.keys().filter(|&block| routine.info[block].callee.is_some()) {
        let data = &mut routine.func.blocks[block];
        let past_call =
            data.insts.iter().rposition(|inst| matches!(inst.op, Op::Call(_))).map_or(0, |at| at + 1);
        let stores = data.insts.split_off(past_call);
        if let Some(after) = data.term.edges().first().map(|edge| edge.to) {
            routine.func.blocks[after].insts.splice(..0, stores);
        }
    }
}

/// Groups sorted uses under the outermost of them, with its start and shape. Only a `view` can overlap another
/// use without nesting, and then the `whole` slot stays together.
fn nests(uses: &[Use], whole: Shape) -> Vec<(u32, Shape, &[Use])> {
    let (mut nests, mut rest) = (Vec::new(), uses);
    while let Some(outer) = rest.first() {
        let (nest, later) = rest.split_at(rest.partition_point(|used| used.range.start < outer.range.end));
        if nest.iter().any(|used| used.range.end > outer.range.end) {
            return vec![(0, whole, uses)];
        }
        nests.push((outer.range.start, outer.shape, nest));
        rest = later;
    }
    nests
}

fn rewrite<'a>(
    routine: &mut Routine,
    parts: impl Fn(Value) -> &'a [Value],
    cells: &SecondaryMap<Value, Option<Value>>,
) {
    let values = &mut routine.func.values;
    let copy = |dst, a| Op::Unary { op: UnOp::Copy, dst, a };
    for block in routine.func.blocks.values_mut() {
        let old = std::mem::take(&mut block.insts);
        block.insts.reserve(old.len());
        for mut inst in old {
            match inst.op {
                Op::Alloca { dst } => {
                    let zero = |&part: &Value| match values.scalar(part) {
                        Some(ty) => copy(part, values.literal(Const::new(ty, 0))),
                        None => Op::Splat { ptr: part, byte: values.literal(0i8) },
                    };
                    block.insts.extend(parts(dst).iter().map(zero).map(|op| Inst::new(op, inst.pos)));
                    continue;
                }
                Op::Load { dst, ptr } => inst.op = cells[ptr].map_or(inst.op, |cell| copy(dst, cell)),
                Op::Store { ptr, value } => inst.op = cells[ptr].map_or(inst.op, |cell| copy(cell, value)),
                _ => {}
            }
            block.insts.push(inst);
        }
    }
}
