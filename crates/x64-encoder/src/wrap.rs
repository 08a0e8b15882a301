//! Whether the frame can wait for the plan's prologue.

use x64_alloc::{Homes, Loc, Step};
use x64_target::abi::{self, CALLEE_SAVED};
use x64_target::{Framed, Routine, Word};

/// What follows the prologue, if the allocation keeps all that comes before it out of the frame and out of the
/// registers that must be saved.
pub(crate) fn deferred_frame(routine: &Routine, homes: &Homes) -> Option<Framed> {
    let framed = routine.framed()?;
    let is_free = |loc: Loc| match loc {
        Loc::Reg(reg) => !CALLEE_SAVED.contains(reg),
        Loc::Stack(_) => false,
        Loc::Imm(_) | Loc::Unused => true,
    };
    let are_free = |words: &[Word]| words.iter().all(|&word| is_free(homes.words[word]));
    let stay_free =
        |steps: &[Step]| steps.iter().map(|step| step.as_move()).all(|it| is_free(it.dst) && is_free(it.src));
    let mut before = routine.blocks.iter().filter(|&(label, _)| !framed.contains(label));
    let fits = before.all(|(label, block)| {
        let mut edges = homes.blocks[label].edges.iter();
        are_free(&block.params)
            && block.insts.iter().all(|inst| are_free(inst.defs()))
            && edges.all(|edge| stay_free(&edge.steps) && edge.early.iter().all(|it| is_free(it.dst)))
    });
    let in_registers = stay_free(&homes.entry) && abi::stack_bytes(routine.results.iter().copied()) == 0;
    (fits && in_registers && are_free(&routine.blocks[framed.start()].params)).then_some(framed)
}
