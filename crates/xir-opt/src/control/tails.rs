//! Tail duplication: a jump to a short block becomes a copy of that block.

use xir_core::{Block, BlockData, Function, Term};

use crate::edit::{Incoming, duplicate, has_slot_or_call, pinned_blocks, restore_ssa};
use crate::known::Known;

/// The most jumps into a block that is copied, and its most parameters.
const JUMPS: usize = 8;
const PARAMS: usize = 16;
/// The most instructions that all copies of an exit may have together. Each copy brings an epilogue as well.
const EXIT_INSTS: usize = 32;
/// The most instructions in a test that is copied: a step and a comparison.
const TEST_INSTS: usize = 2;

/// Copies the blocks that return, so that what a jump would pass goes straight to its place, and those that decide
/// whether a cycle goes on, so that an iteration takes one branch. Says whether anything changed.
pub(crate) fn copy_tails(func: &mut Function) -> bool {
    let incoming = Incoming::new(func);
    let (mut variables, mut pinned, mut changed) = (Vec::new(), None, false);
    for id in func.blocks.keys().filter(|&id| incoming[id].len() > 1) {
        let is_jump = |&from: &Block| matches!(func.blocks[from].term, Term::Jump(_));
        let jumps: Vec<_> = incoming[id].iter().map(|arm| arm.from).filter(is_jump).take(JUMPS + 1).collect();
        let block = &func.blocks[id];
        let is_short = match &block.term {
            Term::Ret(_) => block.insts.len() * jumps.len() <= EXIT_INSTS,
            Term::Br(_, edges) => {
                let repeats = incoming.is_reentered(id) || edges.iter().any(|edge| edge.to < id);
                repeats && block.insts.len() <= TEST_INSTS && edges.iter().all(|edge| edge.to != id)
            }
            _ => false,
        };
        if !is_short
            || !(1..=JUMPS).contains(&jumps.len())
            || block.params.len() > PARAMS
            || has_slot_or_call(block)
            || !block.term.edges().is_empty()
                && pinned.get_or_insert_with(|| pinned_blocks(func)).contains(id)
        {
            continue;
        }
        changed = true;
        for from in jumps {
            let copy = duplicate(func, id, entered_from(func, id, from), &mut variables);
            func.blocks[from].term.edges_mut()[0].to = copy;
        }
    }
    restore_ssa(func, &variables);
    changed
}

/// A copy of `id`, without its branch if the jump that ends `from` decides that.
fn entered_from(func: &Function, id: Block, from: Block) -> BlockData {
    let mut copy = func.blocks[id].clone();
    if let Term::Br(cond, edges) = &copy.term {
        let mut known = Known::new(&func.values);
        known.enter(&copy, &func.blocks[from].term.edges()[0].args);
        if let Some(truth) = known.get(*cond) {
            copy.term = Term::Jump(edges[usize::from(truth == 0)].clone());
        }
    }
    copy
}
