//! A worklist solver for backward problems that join by union.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use xir_core::cfg::{Cfg, Lists, sccs};
use xir_core::entity::{EntityRef, SecondaryMap};

xir_core::id! {
    /// A node of a graph to solve on.
    pub(crate) Node, "n"
}

/// Calls `update` on every node, and again whenever it says that a successor's state grew.
///
/// Strongly connected components are finished bottom-up, each in sweeps in postorder from the first node.
pub(crate) fn backward<E>(
    succs: &Lists<Node>,
    mut update: impl FnMut(usize) -> Result<bool, E>,
) -> Result<(), E> {
    let edges =
        succs.iter().zip(0u32..).flat_map(|(succs, from)| succs.iter().map(move |to| (to.index(), from)));
    let preds = LazyCell::new(|| Lists::from_pairs(succs.len(), edges));
    let (components, mut ranks) = (sccs(succs), SecondaryMap::<Node, Option<usize>>::new());
    let (mut queue, mut queued) = (BinaryHeap::new(), vec![false; succs.len()]);
    let (cfg, mut members) = (LazyCell::new(|| Cfg::new(succs.clone())), Vec::new());
    for component in components.iter() {
        if let &[only] = component
            && !succs[only.index()].contains(&only)
        {
            update(only.index())?;
            continue;
        }
        component.clone_into(&mut members);
        members.reverse();
        members.sort_by_cached_key(|&member| Reverse(cfg.rank(member)));
        for (rank, &member) in members.iter().enumerate() {
            (ranks[member], queued[member.index()]) = (Some(rank), true);
            queue.push(Reverse((0u32, rank)));
        }
        while let Some(Reverse((sweep, rank))) = queue.pop() {
            let node = members[rank].index();
            queued[node] = false;
            if !update(node)? {
                continue;
            }
            // Predecessors in later components have no rank yet.
            for &pred in &preds[node] {
                if let Some(next) = ranks[Node::from_u32(pred)]
                    && !std::mem::replace(&mut queued[pred as usize], true)
                {
                    queue.push(Reverse((sweep + u32::from(next <= rank), next)));
                }
            }
        }
    }
    Ok(())
}
