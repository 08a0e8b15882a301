//! Jump threading: an edge that decides its target's branch goes to a copy of the target without that branch.

use xir_core::{Block, BlockData, Function, Term};

use crate::edit::{Arm, Incoming, duplicate, has_slot_or_call, pinned_blocks, restore_ssa};
use crate::known::Known;

/// The most instructions and parameters in a block that is copied.
const INSTS: usize = 6;
const PARAMS: usize = 64;

/// Threads the edges into any block but a loop's header, since entering a loop past its header hides it from the
/// loop passes. Only a state machine gains more than that. Says whether anything changed.
pub(crate) fn thread_jumps(func: &mut Function) -> bool {
    thread(func, |func, incoming, id| {
        !incoming.is_reentered(id)
            || (matches!(func.blocks[id].term, Term::Switch(_)) && !is_reentry(func, incoming, id))
    })
}

/// Threads the edges into each header whose branch goes the same way whenever the loop repeats. That is how a
/// resumed activation finds its way back into a loop. Says whether anything changed.
pub(crate) fn thread_reentries(func: &mut Function) -> bool {
    thread(func, |func, incoming, id| incoming.is_reentered(id) && is_reentry(func, incoming, id))
}

/// Whether every edge that closes a cycle at `header` decides its branch, and decides it alike.
fn is_reentry(func: &Function, incoming: &Incoming, header: Block) -> bool {
    let latches = incoming[header].iter().filter(|arm| arm.from >= header);
    let mut selectors = latches.map(|&arm| selector(func, arm, header));
    selectors.next().flatten().is_some_and(|first| selectors.all(|other| other == Some(first)))
}

fn thread(func: &mut Function, is_worthwhile: impl Fn(&Function, &Incoming, Block) -> bool) -> bool {
    let incoming = Incoming::new(func);
    let (mut variables, mut pinned, mut changed) = (Vec::new(), None, false);
    // Later blocks go first, so that a copy takes over edges that are already threaded.
    for id in func.blocks.keys().rev() {
        let block = &func.blocks[id];
        if !matches!(block.term, Term::Br(..) | Term::Switch(_))
            || incoming[id].len() < 2
            || block.insts.len() > INSTS
            || block.params.len() > PARAMS
            || !is_worthwhile(func, &incoming, id)
        {
            continue;
        }
        let mut decided: Vec<(u64, Arm)> =
            incoming[id].iter().filter_map(|&arm| Some((selector(func, arm, id)?, arm))).collect();
        if decided.is_empty()
            || has_slot_or_call(block)
            || pinned.get_or_insert_with(|| pinned_blocks(func)).contains(id)
        {
            continue;
        }
        changed = true;
        decided.sort_by_key(|&(selector, _)| selector);
        let arms = Arms::new(&block.term);
        for group in decided.chunk_by(|a, b| a.0 == b.0) {
            let block = &func.blocks[id];
            let mut copy = BlockData::default();
            (copy.params, copy.insts) = (block.params.clone(), block.insts.clone());
            copy.term = Term::Jump(block.term.edges()[arms.taken(group[0].0)].clone());
            let copy = duplicate(func, id, copy, &mut variables);
            group.iter().for_each(|(_, arm)| arm.edge_mut(func).to = copy);
        }
    }
    restore_ssa(func, &variables);
    changed
}

/// The cases of a terminator, sorted, each with its arm. Arm 0 takes the rest.
struct Arms(Vec<(u64, usize)>);

impl Arms {
    fn new(term: &Term) -> Self {
        let Term::Switch(switch) = term else { return Self(vec![(0, 1)]) };
        let mut cases: Vec<_> = switch.cases().iter().copied().zip(1..).collect();
        cases.sort_unstable();
        Self(cases)
    }

    fn taken(&self, selector: u64) -> usize {
        self.0.binary_search_by_key(&selector, |&(case, _)| case).map_or(0, |at| self.0[at].1)
    }
}

/// What `id` branches on when it is entered along `arm`, if that is known.
fn selector(func: &Function, arm: Arm, id: Block) -> Option<u64> {
    let (block, edge) = (&func.blocks[id], arm.edge(func));
    let mut known = Known::new(&func.values);
    if let Term::Br(cond, _) = func.blocks[arm.from].term {
        known.set(cond, Some(u64::from(arm.index == 0)));
    }
    known.enter(block, &edge.args);
    let mut selector = None;
    block.term.each_operand(|value| selector = known.get(value));
    selector
}
