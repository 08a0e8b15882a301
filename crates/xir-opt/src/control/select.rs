//! If-conversion: a branch whose arms are cheap and meet at once becomes `select`s.

use xir_analysis::effects;
use xir_core::entity::SecondaryMap;
use xir_core::{BinOp, Block, Edge, Function, Op, Term, Value};

use crate::cost;
use crate::edit::{count_entries, same};
use crate::pipeline::Context;

/// The most that both arms and the `select`s may cost together. A mispredicted branch costs about 15.
const BUDGET: u32 = 6;
/// How many instructions before a branch are searched for what it tests.
const LOOKBACK: usize = 16;

/// Says whether anything changed.
pub(crate) fn convert_to_selects(func: &mut Function, cx: Context) -> bool {
    let mut entries = count_entries(func);
    let mut changed = false;
    // Inner branches go first: one that is converted may make its own arm cheap.
    for id in func.blocks.keys().rev() {
        let Term::Br(cond, [yes, no]) = &func.blocks[id].term else { continue };
        // The test of a call's status is a branch in any case.
        if func.blocks[id].insts.last().and_then(|inst| inst.op.caught()).is_some() {
            continue;
        }
        let sides =
            |edge| [Side::through(func, cx, &entries, edge), Some(Side { block: None, edge, cost: 0 })];
        let (yes, no) = (sides(yes), sides(no));
        let mut pairs = yes.iter().flatten().flat_map(|yes| no.iter().flatten().map(move |no| (yes, no)));
        let Some((yes, no)) = pairs.find(|(yes, no)| yes.edge.to == no.edge.to) else { continue };
        let args = yes.edge.args.iter().zip(&no.edge.args).filter(|&(&a, &b)| !same(&func.values, a, b));
        let selects: u32 = args.map(|(&a, &b)| select_cost(func, id, *cond, a, b)).sum();
        if yes.cost + no.cost + selects > BUDGET || wraps_a_counter(func, id, *cond, [yes, no]) {
            continue;
        }
        let (cond, arms, mut edge, others) =
            (*cond, [yes.block, no.block], yes.edge.clone(), no.edge.args.clone());
        for arm in arms.into_iter().flatten() {
            let insts = std::mem::take(&mut func.blocks[arm]).insts;
            func.blocks[id].insts.extend(insts);
        }
        for (arg, b) in edge.args.iter_mut().zip(others) {
            if !same(&func.values, *arg, b) {
                let dst = func.values.var(func.values.ty(b));
                func.blocks[id].insts.push(Op::Select { dst, cond, a: *arg, b }.into());
                *arg = dst;
            }
        }
        entries[edge.to] -= 1;
        func.blocks[id].term = Term::Jump(edge);
        changed = true;
    }
    changed
}

/// One arm of a branch: an optional block that may run regardless, and the edge that leaves it.
struct Side<'a> {
    block: Option<Block>,
    edge: &'a Edge,
    cost: u32,
}

impl<'a> Side<'a> {
    fn through(
        func: &'a Function,
        cx: Context,
        entries: &SecondaryMap<Block, u32>,
        edge: &Edge,
    ) -> Option<Self> {
        let block = &func.blocks[edge.to];
        let Term::Jump(onward) = &block.term else { return None };
        if entries[edge.to] != 1 || !block.params.is_empty() || block.insts.len() > 2 * BUDGET as usize {
            return None;
        }
        let harmless =
            |op: &Op| effects::is_pure(op, &func.values, cx.shapes) || matches!(op, Op::Load { .. });
        let costs =
            block.insts.iter().map(|inst| harmless(&inst.op).then(|| cost::of(&inst.op, &func.values)));
        Some(Self { block: Some(edge.to), edge: onward, cost: costs.sum::<Option<u32>>()? })
    }
}

/// Whether the branch tests a counter that steps by a literal, and one arm starts it over. Such a branch is
/// predicted well, and a `select` would put its latency into every step.
fn wraps_a_counter(func: &Function, block: Block, cond: Value, [yes, no]: [&Side; 2]) -> bool {
    let blocks = [Some(block), yes.block, no.block].into_iter().flatten();
    let nearby = blocks.flat_map(|id| func.blocks[id].insts.iter().rev().take(LOOKBACK));
    let definition = |value| nearby.clone().map(|inst| &inst.op).find(|op| op.defs() == [value]);
    let before_step = |value| match definition(value) {
        Some(&Op::Binary { op: BinOp::Add, a, b, .. }) => func.values.constant(b).map(|_| a),
        _ => None,
    };
    let Some(&Op::Compare { a: tested, .. }) = definition(cond) else { return false };
    let wraps = |stepped, reset| {
        before_step(stepped).is_some_and(|counter| {
            let starts_over = func.values.constant(reset).is_some()
                || (tested == stepped
                    && before_step(reset).is_some_and(|from| from == counter || from == stepped));
            starts_over && (tested == stepped || tested == counter)
        })
    };
    yes.edge.args.iter().zip(&no.edge.args).any(|(&a, &b)| a != b && (wraps(a, b) || wraps(b, a)))
}

/// Machines have no conditional move for floats, except to take the lesser or greater of two. A comparison of like
/// floats gives a mask, with which three instructions do; its outcome is seldom one that a machine can predict.
fn select_cost(func: &Function, block: Block, cond: Value, a: Value, b: Value) -> u32 {
    let values = &func.values;
    match func.blocks[block].insts.last().map(|inst| &inst.op) {
        _ if values.scalar(a).is_some_and(|ty| !ty.is_float()) => 1,
        Some(&Op::Compare { dst, a: x, b: y, .. }) if dst == cond && values.ty(x) == values.ty(a) => {
            let is_extreme =
                (same(values, a, x) && same(values, b, y)) || (same(values, a, y) && same(values, b, x));
            if is_extreme { 1 } else { 3 }
        }
        _ => BUDGET + 1,
    }
}
