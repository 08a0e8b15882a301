//! Block weights and block order: loops stay together, and traps go last.

use std::cmp::Reverse;

use cranelift_entity::EntityRef;
use xir_core::cfg::{Cfg, Lists, Loops};

use crate::{Label, Routine, Term};

/// The weight of a routine's first block.
const ONCE: u32 = 64;

/// How often a loop is taken to repeat.
const REPEATS: u32 = 8;

/// Deeper loops weigh no more.
const DEEPEST: u32 = 7;

pub(super) fn lay_out(routine: &mut Routine) {
    if routine.blocks.len() == 1 {
        routine.blocks[Routine::ENTRY].weight = ONCE;
        return;
    }
    let cfg = routine.cfg();
    let loops = Loops::with_irreducible(&cfg);
    let cold = |label: Label| label != Routine::ENTRY && matches!(routine.blocks[label].term, Term::Trap(_));
    let odds = |from, to| match loops.depth(to) < loops.depth(from) {
        _ if cold(to) => 0,
        true => 1,
        false => REPEATS - 1,
    };

    let mut weights = vec![0u32; routine.blocks.len()];
    weights[0] = ONCE;
    for &label in cfg.rpo() {
        // Long runs of branches would otherwise leave nothing to tell deep loops from shallow ones.
        let most = ONCE * REPEATS.pow(loops.depth(label).min(DEEPEST));
        let entering =
            weights[label.index()].saturating_mul(if loops.is_header(label) { REPEATS } else { 1 });
        let weight = if cold(label) { 1 } else { entering.clamp(most / 16, most) };
        weights[label.index()] = weight;
        let total: u64 = cfg.succs(label).iter().map(|&to| u64::from(odds(label, to))).sum();
        for &to in cfg.succs(label).iter().filter(|&&to| cfg.rank(to) > cfg.rank(label)) {
            let share = u64::from(weight) * u64::from(odds(label, to)) / total.max(1);
            weights[to.index()] = weights[to.index()].saturating_add(share as u32);
        }
    }

    let mut by_odds = Lists::default();
    let mut succs = Vec::new();
    for label in routine.blocks.keys() {
        succs.extend_from_slice(cfg.succs(label));
        succs.sort_by_key(|&to| Reverse(odds(label, to)));
        by_odds.push(succs.drain(..));
    }
    let mut order = Cfg::new(by_odds).rpo().to_vec();
    order.sort_by_key(|&label| cold(label));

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
