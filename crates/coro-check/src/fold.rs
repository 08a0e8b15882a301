//! Constant folding, and the blocks that a call can reach given some literal arguments.

use xir_core::entity::{EntitySet, SecondaryMap};
use xir_core::{Block, Const, Op, Term, Value, Values};

use crate::items::Items;

/// The result of `op`, if it is arithmetic that does not trap on the operands that are `known`.
pub(crate) fn fold(op: &Op, values: &Values, known: impl Fn(Value) -> Option<u64>) -> Option<u64> {
    match *op {
        Op::Select { cond, a, b, .. } => known(if known(cond)? == 0 { b } else { a }),
        Op::Unary { op, dst, a } => Some(op.eval(values.scalar(dst)?, known(a)?)),
        Op::Binary { op, dst, a, b } => op.eval(values.scalar(dst)?, known(a)?, known(b)?).ok(),
        Op::Cast { op, dst, a } => Some(op.eval(values.scalar(a)?, values.scalar(dst)?, known(a)?)),
        Op::Compare { op, a, b, .. } => Some(u64::from(op.eval(values.scalar(a)?, known(a)?, known(b)?))),
        _ => None,
    }
}

/// The blocks of the coro that can run if it is called with `args`.
pub(crate) fn reachable(items: &Items, args: &[(usize, Const)]) -> EntitySet<Block> {
    let (func, mut folded) = (items.func, SecondaryMap::<Value, Option<u64>>::new());
    let known = |folded: &SecondaryMap<_, Option<u64>>, value| {
        folded[value].or(func.values.constant(value).map(Const::bits))
    };
    args.iter().for_each(|&(at, literal)| folded[func.params[at]] = Some(literal.bits()));
    for inst in items.cfg.rpo().iter().flat_map(|&block| &func.blocks[block].insts) {
        if let Some(bits) = fold(&inst.op, &func.values, |value| known(&folded, value)) {
            folded[inst.op.defs()[0]] = Some(bits);
        }
    }
    let (mut reached, mut work) = (EntitySet::new(), vec![Block::ENTRY]);
    while let Some(block) = work.pop() {
        if reached.insert(block) {
            let term = &func.blocks[block].term;
            let only = match term {
                Term::Br(cond, _) => known(&folded, *cond).map(|cond| 1 - cond as usize),
                Term::Switch(switch) => known(&folded, switch.value).map(|bits| switch.arm(bits)),
                _ => None,
            };
            let taken =
                term.edges().iter().enumerate().filter(|(arm, _)| only.is_none_or(|only| only == *arm));
            work.extend(taken.map(|(_, edge)| edge.to));
        }
    }
    reached
}
