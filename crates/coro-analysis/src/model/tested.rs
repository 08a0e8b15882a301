//! Which values might be tested against literals more than once. An unknown integer needs a predicate only then.

use xir_core::entity::{EntitySet, SecondaryMap};
use xir_core::{Block, Function, Op, Term, UnOp, Value};

/// The values of `func` that have several tests, or one outside the block that defines them. `blocks` are the
/// reachable ones, each after its dominators.
pub(super) fn retested(func: &Function, blocks: &[Block]) -> EntitySet<Value> {
    let (mut tested_in, mut retested) = (SecondaryMap::<Value, Option<Block>>::new(), EntitySet::new());
    let is_literal = |value| func.values.constant(value).is_some();
    // Backward, so that a value's tests come before its definition.
    for &block in blocks.iter().rev() {
        let data = &func.blocks[block];
        if let Term::Switch(switch) = &data.term {
            retested.extend(tested_in[switch.value].replace(block).map(|_| switch.value));
        }
        for inst in data.insts.iter().rev() {
            let elsewhere = |&value: &Value| tested_in[value].is_some_and(|other| other != block);
            retested.extend(inst.op.defs().iter().copied().filter(elsewhere));
            let tested = match inst.op {
                Op::Compare { a, b, .. } if is_literal(a) => b,
                Op::Compare { a, b, .. } if is_literal(b) => a,
                Op::Unary { op: UnOp::Copy, dst, a } if tested_in[dst].is_some() => {
                    retested.extend(retested.contains(dst).then_some(a));
                    a
                }
                _ => continue,
            };
            retested.extend(tested_in[tested].replace(block).map(|_| tested));
        }
        let params = if block == Block::ENTRY { &func.params[..] } else { &data.params[..] };
        retested
            .extend(params.iter().copied().filter(|&at| tested_in[at].is_some_and(|other| other != block)));
    }
    retested
}
