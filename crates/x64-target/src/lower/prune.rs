//! Drops the instructions that their users folded in.

use cranelift_entity::EntityRef;

use crate::{Inst, Routine, Word};

/// Blocks are in an order in which definitions come before their uses, so one sweep from the end is enough.
pub(super) fn unused(routine: &mut Routine) {
    let mut used = vec![false; routine.words.len()];
    for block in routine.blocks.values_mut().rev() {
        block.term.each_use(|word| used[word.index()] = true);
        let mut first_kept = block.insts.len();
        for at in (0..block.insts.len()).rev() {
            let inst = &block.insts[at];
            let has_effect =
                matches!(inst, Inst::Store { .. } | Inst::Get { .. } | Inst::Guard { .. } | Inst::Call(_));
            if has_effect || inst.defs().iter().any(|dst: &Word| used[dst.index()]) {
                inst.each_use(|word| used[word.index()] = true);
                first_kept -= 1;
                block.insts.swap(at, first_kept);
            }
        }
        block.insts.drain(..first_kept);
    }
}
