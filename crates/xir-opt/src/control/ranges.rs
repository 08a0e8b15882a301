//! Makes one test of two in a row that ask whether a number lies between literals.

use xir_core::entity::SecondaryMap;
use xir_core::{BinOp, Block, CmpOp, Const, Function, Op, Scalar, Term, Value};

use crate::edit::{count_entries, same_edge};
use crate::interval::Interval;

/// Says whether anything changed.
pub(crate) fn merge_range_tests(func: &mut Function) -> bool {
    let entries = count_entries(func);
    let mut changed = false;
    for id in func.blocks.keys() {
        let Some((x, ty, both, [onward, inside])) = (0..4).find_map(|arms| pair(func, &entries, id, arms))
        else {
            continue;
        };
        let second = func.blocks[id].term.edges()[onward].to;
        let second = std::mem::take(&mut func.blocks[second]);
        let [first, span] = [both.first, both.span].map(|bits| func.values.literal(Const::new(ty, bits)));
        let (offset, cond) = (func.values.var(ty), func.values.var(Scalar::Bool));
        let block = &mut func.blocks[id];
        block.insts.extend(second.insts);
        block.insts.push(Op::Binary { op: BinOp::Sub, dst: offset, a: x, b: first }.into());
        block.insts.push(Op::Compare { op: CmpOp::Ule, dst: cond, a: offset, b: span }.into());
        block.term = Term::Br(cond, [inside, 1 - inside].map(|arm| second.term.edges()[arm].clone()));
        changed = true;
    }
    changed
}

/// Whether one arm of `id` leads to a block that only tests the same number again, and the other to where an arm
/// of that does. The low bits of `arms` are the two that go on. Gives the numbers that take both, and those arms.
fn pair(
    func: &Function,
    entries: &SecondaryMap<Block, u32>,
    id: Block,
    arms: usize,
) -> Option<(Value, Scalar, Interval, [usize; 2])> {
    let (onward, inside) = (arms & 1, arms >> 1);
    let Term::Br(_, edges) = &func.blocks[id].term else { return None };
    let (second, block) = (edges[onward].to, &func.blocks[edges[onward].to]);
    let Term::Br(_, next) = &block.term else { return None };
    let agree = same_edge(&func.values, &edges[1 - onward], &next[1 - inside]);
    if !agree || entries[second] != 1 || block.insts.len() != 1 || !block.params.is_empty() {
        return None;
    }
    let ((x, outer), (y, inner)) = (taking(func, id, onward)?, taking(func, second, inside)?);
    Some((x, func.values.scalar(x)?, outer.meet(inner).filter(|_| x == y)?, [onward, inside]))
}

/// The number that `id` ends by testing, and its values that take `arm`.
fn taking(func: &Function, id: Block, arm: usize) -> Option<(Value, Interval)> {
    let block = &func.blocks[id];
    let (&Term::Br(cond, _), &Op::Compare { op, dst, a, b }) = (&block.term, &block.insts.last()?.op) else {
        return None;
    };
    let literal = func.values.constant(b).filter(|_| dst == cond)?;
    let passing = Interval::of(op, literal.ty(), literal.bits())?;
    Some((a, if arm == 0 { passing } else { passing.complement() }))
}
