//! Shrink-wrapping: finds a block before which a routine needs no stack frame, on a path that often returns early.

use cranelift_entity::EntitySet;

use super::zones::Zones;
use crate::{Addr, Base, Block, Inst, Label, Routine, Word, abi};

/// How many dominators of the calls are tried.
const TRIES: usize = 6;

/// Seven integer registers need no saving. With more words than this to hand over, the way there would spill.
const MAX_HANDED_OVER: usize = 4;

/// The frame must be spared in at least one of this many runs.
const SPARED: u32 = 4;

fn needs_frame(block: &Block) -> bool {
    block.insts.iter().any(|inst| match inst {
        Inst::Lea { addr, .. } | Inst::Load { addr, .. } | Inst::Store { addr, .. } => {
            addr.base == Base::Locals
        }
        _ => matches!(inst, Inst::Call(_)),
    })
}

/// Whether `inst` loads a word of the ambient buffer, which is the same throughout a call.
pub(super) fn is_reloadable(routine: &Routine, inst: &Inst) -> bool {
    let at = |offset| Addr::new(Base::Word(routine.params()[0]), abi::ENV_BUFFER + offset);
    matches!(*inst, Inst::Load { addr, .. } if addr == at(0) || addr == at(8))
}

/// The block that should start with the prologue, if not the first.
pub(super) fn find(routine: &Routine, zones: &Zones) -> Option<Label> {
    let mut needy =
        zones.dominators.preorder().iter().copied().filter(|&label| needs_frame(&routine.blocks[label]));
    let (first, last) = (needy.next()?, needy.next_back());
    let entry = routine.blocks[Routine::ENTRY].weight;
    let candidates =
        zones.climb(first).filter(|&label| zones.dominators.dominates(label, last.unwrap_or(first)));
    let mut candidates =
        candidates.take(TRIES).filter(|&label| routine.blocks[label].weight <= entry - entry / SPARED);
    candidates
        .find(|&start| is_closed(routine, zones, start))
        .filter(|&start| hands_over_few(routine, zones, start))
}

/// Whether no edge leaves what `start` dominates, or comes back to `start`.
fn is_closed(routine: &Routine, zones: &Zones, start: Label) -> bool {
    let inside = |label| zones.dominators.dominates(start, label);
    let mut edges =
        routine.blocks.iter().filter(|&(label, _)| inside(label)).flat_map(|(_, block)| block.term.edges());
    edges.all(|edge| inside(edge.to) && edge.to != start)
}

fn hands_over_few(routine: &Routine, zones: &Zones, start: Label) -> bool {
    let (after, before): (Vec<_>, Vec<_>) =
        routine.blocks.iter().partition(|&(label, _)| zones.dominators.dominates(start, label));
    let mut earlier = EntitySet::<Word>::new();
    earlier.extend(routine.blocks[start].params.iter().copied());
    for (_, block) in before {
        let kept = block.insts.iter().filter(|inst| !is_reloadable(routine, inst));
        earlier.extend(block.params.iter().chain(kept.flat_map(Inst::defs)).copied());
    }
    let mut count = 0;
    for (_, block) in after {
        let mut note = |word| count += usize::from(earlier.remove(word));
        block.insts.iter().for_each(|inst| inst.each_use(&mut note));
        block.term.each_use(note);
    }
    count <= MAX_HANDED_OVER
}
