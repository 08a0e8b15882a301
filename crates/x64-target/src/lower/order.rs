//! Block order: the likeliest successor follows its block, loops stay together, and rare blocks go last.

use std::cmp::Reverse;

use cranelift_entity::EntityRef;
use xir_core::cfg::{Cfg, Lists};

use super::frequency::{Estimate, ONCE};
use crate::{Label, Routine};

/// Orders the blocks, gives them their weights, and drops those that nothing reaches.
pub(super) fn lay_out(routine: &mut Routine) {
    if routine.blocks.len() == 1 {
        routine.blocks[Routine::ENTRY].weight = ONCE;
        return;
    }
    let cfg = routine.cfg();
    let estimate = Estimate::new(routine, &cfg);
    let weights = estimate.weights();

    let mut by_odds = Lists::with_capacity(weights.len(), 2 * weights.len());
    let mut succs = Vec::new();
    for label in routine.blocks.keys() {
        succs.extend_from_slice(cfg.succs(label));
        succs.sort_by_key(|&to| Reverse(estimate.odds(label, to)));
        by_odds.push(succs.drain(..));
    }
    let mut order = Cfg::new(by_odds).rpo().to_vec();
    order.sort_by_key(|&label| (estimate.is_cold(label), estimate.is_aside(label)));

    let mut renamed = vec![Routine::ENTRY; weights.len()];
    order.iter().enumerate().for_each(|(at, old)| renamed[old.index()] = Label::new(at));
    let mut old: Vec<_> = Vec::from(std::mem::take(&mut routine.blocks)).into_iter().map(Some).collect();
    routine.blocks.reserve_exact(order.len());
    for (mut block, weight) in
        order.iter().filter_map(|label| Some((old[label.index()].take()?, weights[label.index()])))
    {
        block.weight = weight;
        block.term.edges_mut().iter_mut().for_each(|edge| edge.to = renamed[edge.to.index()]);
        routine.blocks.push(block);
    }
}
