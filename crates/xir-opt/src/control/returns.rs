//! Returns at once where a block would jump to a bare `ret`.

use xir_core::{Function, Term};

use crate::edit::Incoming;

/// The most edges into a block that is copied, and its most parameters. Each copy brings an epilogue with it.
const EDGES: usize = 8;
const PARAMS: usize = 16;

/// Says whether anything changed.
pub(crate) fn copy_returns(func: &mut Function) -> bool {
    let is_bare = |id| func.blocks[id].insts.is_empty() && matches!(func.blocks[id].term, Term::Ret(_));
    let exits: Vec<_> = func.blocks.keys().filter(|&id| is_bare(id)).collect();
    if exits.is_empty() {
        return false;
    }
    let (incoming, mut changed) = (Incoming::new(func), false);
    for exit in exits.into_iter().filter(|&exit| incoming[exit].len() <= EDGES) {
        if func.blocks[exit].params.len() > PARAMS {
            continue;
        }
        for arm in &incoming[exit] {
            let (Term::Jump(edge), block) = (&func.blocks[arm.from].term, &func.blocks[exit]) else {
                continue;
            };
            let mut term = block.term.clone();
            term.map_uses(|value| {
                block.params.iter().position(|&param| param == value).map_or(value, |at| edge.args[at])
            });
            func.blocks[arm.from].term = term;
            changed = true;
        }
    }
    changed
}
