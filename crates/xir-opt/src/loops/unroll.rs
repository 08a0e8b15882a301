//! Unrolls tiny loops completely, which above all turns the indices of small arrays into literals.
//!
//! It only peels copies off the front of the loop. Folding then finds that the loop itself is never reached, so
//! a wrong count of iterations could waste space but not change the meaning.

use xir_core::entity::{EntityRef, EntitySet};
use xir_core::{Block, Function, Op, Term, Value};

use super::Nest;
use crate::edit::{duplicate, each_shared_ref, restore_ssa};
use crate::known::Known;

/// The most iterations, and the most instructions in all of them.
const TRIPS: usize = 8;
const INSTS: usize = 160;

/// Says whether anything changed.
pub(crate) fn unroll(func: &mut Function) -> bool {
    let nest = Nest::new(func);
    // A function may grow by half, or by a few loops.
    let mut allowance = 8 * INSTS + func.inst_count() / 2;
    let mut chosen = Vec::new();
    for &header in &nest.headers {
        if let Some(size) = size(func, &nest, header)
            && let Some(passes) = count_passes(func, &nest, header, (INSTS / size).min(TRIPS) + 1)
            && let Some(left) = allowance.checked_sub(passes * size)
        {
            allowance = left;
            chosen.push((header, passes));
        }
    }
    if !chosen.is_empty() {
        let mut pinned = EntitySet::new();
        each_shared_ref(func, |home, user| {
            pinned.extend(nest.loops.innermost(home).filter(|&header| !nest.is_member(header, user)));
        });
        chosen.retain(|&(header, _)| !pinned.contains(header));
    }
    let mut variables = Vec::new();
    // Later loops go first, so that the copies of a block that leads to one take over the new entry.
    for &(header, passes) in chosen.iter().rev() {
        let first =
            (0..passes).fold(header, |next, _| peel(func, nest.members(header), next, &mut variables));
        nest.entries(header).for_each(|entry| entry.edge_mut(func).to = first);
    }
    restore_ssa(func, &variables);
    !chosen.is_empty()
}

/// The instructions in an innermost loop that may be copied.
fn size(func: &Function, nest: &Nest, header: Block) -> Option<usize> {
    let sizes = nest.members(header).iter().map(|&id| {
        let block = &func.blocks[id];
        let has_slot = block.insts.iter().any(|inst| matches!(inst.op, Op::Alloca { .. }));
        (nest.loops.innermost(id) == Some(header) && !has_slot)
            .then(|| block.inst_count() + (block.params.len() + block.term.edges().len()) / 4)
    });
    sizes.sum::<Option<usize>>().filter(|&size| size <= INSTS)
}

/// How often the header runs, if its literal arguments decide that and it is at most `max`. This follows the
/// blocks that every iteration passes.
fn count_passes(func: &Function, nest: &Nest, header: Block, max: usize) -> Option<usize> {
    let (entry, latch) = (only(nest.entries(header))?, only(nest.latches(header))?);
    let mut args = &entry.edge(func).args;
    if !args.iter().any(|&arg| func.values.constant(arg).is_some()) {
        return None;
    }
    let mut known = Known::new(&func.values);
    for pass in 1..=max {
        for &id in nest.members(header).iter().filter(|&&id| nest.dominators.dominates(id, latch.from)) {
            let block = &func.blocks[id];
            known.enter(block, if id == header { args } else { &[] });
            if let Term::Br(cond, edges) = &block.term
                && let Some(truth) = known.get(*cond)
                && !nest.is_member(header, edges[usize::from(truth == 0)].to)
            {
                return Some(pass);
            }
        }
        args = &latch.edge(func).args;
    }
    None
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

/// Adds one iteration of the loop made of `blocks`, which goes on to `next`. Gives its first block.
fn peel(func: &mut Function, blocks: &[Block], next: Block, variables: &mut Vec<Value>) -> Block {
    let first = func.blocks.len();
    for &id in blocks {
        let mut copy = func.blocks[id].clone();
        for edge in copy.term.edges_mut() {
            match blocks.binary_search(&edge.to) {
                Ok(0) => edge.to = next,
                Ok(at) => edge.to = Block::new(first + at),
                Err(_) => {}
            }
        }
        duplicate(func, id, copy, variables);
    }
    Block::new(first)
}
