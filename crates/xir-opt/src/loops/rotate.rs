//! Moves a loop's test from its top to its bottom, so that an iteration takes one branch.
//!
//! The entry gets a copy of the header. The header itself is then only reached at the end of an iteration.

use xir_core::{Block, Function, Op, Term};

use super::Nest;
use crate::edit::{add_jump, duplicate, pinned_blocks, restore_ssa};

/// The most instructions in a header that is copied.
const INSTS: usize = 16;

/// Says whether anything changed.
pub(crate) fn rotate(func: &mut Function) -> bool {
    let nest = Nest::new(func);
    let mut chosen: Vec<_> =
        nest.headers.iter().filter_map(|&id| Some((id, staying_arm(func, &nest, id)?))).collect();
    if !chosen.is_empty() {
        let pinned = pinned_blocks(func);
        chosen.retain(|&(header, _)| !pinned.contains(header));
    }
    let mut variables = Vec::new();
    // Later loops go first, so that the copy of a header that leads to one takes over the new entry.
    for &(header, arm) in chosen.iter().rev() {
        // The new header is a block of its own, lest it be an inner loop's as well.
        let body = add_jump(func, func.blocks[header].term.edges()[arm].clone());
        func.blocks[header].term.edges_mut()[arm] = body.into();
        let guard = duplicate(func, header, func.blocks[header].clone(), &mut variables);
        nest.entries(header).for_each(|entry| entry.edge_mut(func).to = guard);
    }
    restore_ssa(func, &variables);
    !chosen.is_empty()
}

/// The arm by which `header` stays in its loop, if the other leaves it and the loop is worth rotating.
fn staying_arm(func: &Function, nest: &Nest, header: Block) -> Option<usize> {
    let test = |block: Block| match &func.blocks[block].term {
        Term::Br(_, [yes, no]) if nest.loops.innermost(block) == Some(header) => {
            let stays = [yes, no].map(|edge| nest.is_member(header, edge.to));
            (stays[0] != stays[1]).then_some(usize::from(stays[1]))
        }
        _ => None,
    };
    let insts = &func.blocks[header].insts;
    let is_small = insts.len() <= INSTS && !insts.iter().any(|inst| matches!(inst.op, Op::Alloca { .. }));
    test(header).filter(|_| is_small && nest.latches(header).any(|latch| test(latch.from).is_none()))
}
