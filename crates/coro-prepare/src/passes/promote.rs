//! Turns the scalar fields of slots into SSA values, and propagates copies.

use xir_core::{Op, Shapes};

use crate::draft::Draft;

/// Many flags that meet in one cleanup block would take flags times edges arguments. Those past this budget stay
/// slots, which can be resident in the frame.
fn argument_budget(size: usize) -> usize {
    2 * size + 8192
}

pub(crate) fn run(draft: &mut Draft, shapes: &Shapes) {
    let sources = &mut draft.sources.0;
    xir_analysis::promote_traced(&mut draft.func, shapes, argument_budget, |new, model| {
        sources[new] = sources[model]
    });
    // SSA construction keeps a variable in a slot if it would cost too many block arguments, and then stores it at
    // the end of each block that assigns it. A call of a coro must stay last.
    for block in draft.func.blocks.keys().filter(|&block| draft.origins[block].calls_coro) {
        let data = &mut draft.func.blocks[block];
        let past_call =
            data.insts.iter().rposition(|inst| matches!(inst.op, Op::Call(_))).map_or(0, |at| at + 1);
        let stores = data.insts.split_off(past_call);
        if let Some(after) = data.term.edges().first().map(|edge| edge.to) {
            draft.func.blocks[after].insts.splice(..0, stores);
        }
    }
}
