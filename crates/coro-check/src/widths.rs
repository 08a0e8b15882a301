//! Checks that each scalar that is saved fits its home. The witness claims a width for every value, and those that a narrow home
//! depends on must be inductive: each follows from the claims for its operands, from a bounds check, or from a counter.

use std::cell::LazyCell;

use hashbrown::HashMap;
use xir_core::cfg::Lists;
use xir_core::entity::{EntityRef, EntitySet, SecondaryMap};
use xir_core::{BinOp, Block, CastOp, Op, ShapeData, UnOp, Value, Values};

use crate::counters::Counters;
use crate::demands::Event;
use crate::error::{Error, Fault};
use crate::items::{Item, Items};
use crate::trace::Trace;
use crate::word::low;

pub(crate) fn check(items: &Items, trace: &Trace) -> Result<(), Error> {
    let (func, routine) = (items.func, items.routine);
    let full = |value| func.values.scalar(value).map_or(0, |ty| ty.bits());
    let claim = |value| match func.values.constant(value) {
        Some(literal) => literal.bits(),
        None => low(full(value).min(routine.widths[value].into())),
    };
    let narrow = trace.events.iter().filter_map(|event| {
        let &Event::Save(item) = event else { return None };
        let (Item::Value(value), bits) = (items.get(item), items.home(item)?.len() as u32) else {
            return None;
        };
        (bits < full(value)).then_some((value, low(bits)))
    });
    let mut work: Vec<(Value, u64)> = narrow.collect();
    if work.is_empty() {
        return Ok(());
    }
    let (blocks, incoming) = (defining_blocks(items), incoming(items));
    let (indices, counters) =
        (checked_indices(items, &blocks), LazyCell::new(|| Counters::new(items, &incoming)));
    let mut proved = EntitySet::new();
    while let Some((value, room)) = work.pop() {
        let fail =
            || Err(items.error(blocks[value].unwrap_or(Block::ENTRY), items.of(value), Fault::TooNarrow));
        let bound = claim(value);
        if bound > room {
            return fail();
        }
        let is_free = bound == low(full(value)) || func.values.constant(value).is_some();
        if is_free || !proved.insert(value) || indices.get(&value).is_some_and(|&last| last <= bound) {
            continue;
        }
        let args = &incoming[value.index()];
        let derived = match items.definitions[value] {
            Some(op) => greatest(op, &func.values, claim),
            None if func.params.contains(&value) => u64::MAX,
            None => args.iter().map(|&(_, arg)| claim(arg)).max().unwrap_or(0),
        };
        if derived <= bound {
            work.extend(args.iter().map(|&(_, arg)| (arg, u64::MAX)));
            items.definitions[value].inspect(|op| op.each_use(|operand| work.push((operand, u64::MAX))));
        } else if counters.greatest(value).is_none_or(|greatest| greatest > bound) {
            return fail();
        }
    }
    Ok(())
}

/// An upper bound on the result of `op` as an unsigned number, given one on each operand.
fn greatest(op: &Op, values: &Values, of: impl Fn(Value) -> u64) -> u64 {
    let full = |value| values.scalar(value).map_or(0, |ty| ty.bits());
    let literal = |value| values.constant(value).map(|literal| literal.bits());
    let smeared = |bound: u64| low(u64::BITS - bound.leading_zeros());
    match *op {
        Op::Unary { op: UnOp::Copy, a, .. } | Op::Cast { op: CastOp::Zext, a, .. } => of(a),
        Op::Cast { op: CastOp::Trunc, dst, a } => of(a) & low(full(dst)),
        Op::Cast { op: CastOp::Sext, a, .. } if of(a) <= low(full(a) - 1) => of(a),
        Op::Select { a, b, .. } => of(a).max(of(b)),
        // A claim is a run of ones, and a literal's bound is its own bits.
        Op::Binary { op: BinOp::And, a, b, .. } => of(a) & of(b),
        Op::Binary { op: BinOp::Umin, a, b, .. } => of(a).min(of(b)),
        Op::Binary { op: BinOp::Or | BinOp::Xor | BinOp::Umax, a, b, .. } => smeared(of(a) | of(b)),
        Op::Binary { op: BinOp::Urem, a, b, .. } => of(a).min(of(b).saturating_sub(1)),
        Op::Binary { op: BinOp::Lshr, a, b, .. } => of(a) >> (literal(b).unwrap_or(0) % u64::from(full(a))),
        Op::Binary { op: BinOp::Udiv, a, .. } => of(a),
        _ => u64::MAX,
    }
}

fn defining_blocks(items: &Items) -> SecondaryMap<Value, Option<Block>> {
    let mut blocks = SecondaryMap::new();
    for (block, data) in &items.func.blocks {
        data.each_def(|value| blocks[value] = Some(block));
    }
    blocks
}

/// For each block parameter, the blocks that assign it and their arguments.
fn incoming(items: &Items) -> Lists<(Block, Value)> {
    let func = items.func;
    let edges = items
        .cfg
        .rpo()
        .iter()
        .flat_map(|&from| func.blocks[from].term.edges().iter().map(move |edge| (from, edge)));
    let pairs = edges.flat_map(|(from, edge)| {
        func.blocks[edge.to]
            .params
            .iter()
            .zip(&edge.args)
            .map(move |(param, &arg)| (param.index(), (from, arg)))
    });
    Lists::from_pairs(func.values.len(), pairs)
}

/// The greatest that each value can be which a `gep` checks, as it is or extended, in the block that defines it.
/// Nothing waits within a block.
fn checked_indices(items: &Items, blocks: &SecondaryMap<Value, Option<Block>>) -> HashMap<Value, u64> {
    let (func, mut bounds) = (items.func, HashMap::<Value, u64>::new());
    for (block, data) in &func.blocks {
        for inst in data.insts.iter().rev() {
            let (value, last) = match inst.op {
                Op::Gep { base, index, .. } => {
                    match func.values.ty(base).pointee().map(|it| items.witness.shapes.data(it)) {
                        Some(&ShapeData::Array(len, _)) => (index, u64::from(len) - 1),
                        _ => continue,
                    }
                }
                Op::Unary { op: UnOp::Copy, dst, a }
                | Op::Cast { op: CastOp::Zext | CastOp::Sext, dst, a }
                    if let Some(&last) = bounds.get(&dst) =>
                {
                    (a, last)
                }
                _ => continue,
            };
            if blocks[value] == Some(block) {
                bounds.entry(value).and_modify(|bound| *bound = last.min(*bound)).or_insert(last);
            }
        }
    }
    bounds
}
