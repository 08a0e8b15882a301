//! Block weights and block order: loops stay together, and traps go last.

use std::cell::OnceCell;
use std::cmp::Reverse;

use cranelift_entity::EntityRef;
use xir_core::cfg::{Cfg, Dominators, Lists, Loops};

use crate::{Cond, Label, Routine, Term, Test, TestOp};

/// The weight of a routine's first block.
const ONCE: u32 = 64;

/// How often a loop is taken to repeat.
const REPEATS: u32 = 8;

/// The same for a cycle with several entries. Where a coroutine resumes, one loop looks like many nested ones.
const TANGLED_REPEATS: u32 = 2;

/// Deeper loops weigh no more.
const HEAVIEST: u32 = ONCE * REPEATS.pow(7);

/// Where a branch goes if two integers are equal, which they seldom are.
fn if_equal(term: &Term) -> Option<Label> {
    match term {
        Term::Branch(Test { op: TestOp::Cmp, cond: Cond::E, .. }, [edge, _])
        | Term::Branch(Test { op: TestOp::Cmp, cond: Cond::Ne, .. }, [_, edge]) => Some(edge.to),
        _ => None,
    }
}

pub(super) fn lay_out(routine: &mut Routine) {
    if routine.blocks.len() == 1 {
        routine.blocks[Routine::ENTRY].weight = ONCE;
        return;
    }
    let cfg = routine.cfg();
    let loops = Loops::with_irreducible(&cfg);
    let cold = |label: Label| label != Routine::ENTRY && matches!(routine.blocks[label].term, Term::Trap(_));
    let mut is_outer = vec![false; routine.blocks.len()];
    let inner = routine.blocks.keys().filter(|&label| loops.is_header(label));
    inner.filter_map(|header| loops.parent(header)).for_each(|header| is_outer[header.index()] = true);
    // An inner loop may well run while two are equal. An outer one that does is a coroutine's, and is mostly left
    // by a suspension before it turns.
    let seldom_turns = |from: Label| {
        loops.innermost(from).is_some_and(|header| is_outer[header.index()])
            && if_equal(&routine.blocks[from].term).is_some_and(|to| loops.depth(to) >= loops.depth(from))
    };
    let odds = |from, to| match loops.depth(to) < loops.depth(from) && !seldom_turns(from) {
        _ if cold(to) => 0,
        true => 2,
        false if if_equal(&routine.blocks[from].term) == Some(to) => REPEATS,
        false => 2 * (REPEATS - 1),
    };

    let dominators = OnceCell::new();
    let repeats = |label: Label| {
        let is_natural = |&pred: &Label| {
            cfg.rank(pred) < cfg.rank(label)
                || dominators.get_or_init(|| Dominators::new(&cfg)).dominates(label, pred)
        };
        match loops.is_header(label) {
            false => 1,
            true if cfg.preds(label).iter().all(is_natural) => REPEATS,
            true => TANGLED_REPEATS,
        }
    };

    let (mut weights, mut ceilings) = (vec![0u32; routine.blocks.len()], vec![ONCE; routine.blocks.len()]);
    weights[0] = ONCE;
    for &label in cfg.rpo() {
        let (around, repeats) =
            (loops.parent(label).map_or(ONCE, |header| ceilings[header.index()]), repeats(label));
        let most = (around * repeats).min(HEAVIEST);
        ceilings[label.index()] = most;
        // Long runs of branches would otherwise leave nothing to tell deep loops from shallow ones.
        let weight = if cold(label) {
            1
        } else {
            weights[label.index()].saturating_mul(repeats).clamp(most / 32, most)
        };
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
