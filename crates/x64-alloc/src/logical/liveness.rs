//! Liveness, one word at a time, walking back from its uses to its definition.
//!
//! The sets together can be quadratic in a routine's size. So the walks share a linear budget, hottest
//! word first, and a word whose walk is cut short is pinned instead.

use std::cmp::Reverse;

use cranelift_entity::EntityRef;
use x64_target::{Label, Routine, Word};
use xir_core::cfg::Lists;

/// Edges that the walks may follow: for any routine, and for each of its words.
const BASE_BUDGET: usize = 1 << 20;
const WORD_BUDGET: usize = 8;

/// Edges that one walk may follow even when the budget is spent.
const ALLOWANCE: usize = 32;

pub(super) fn find(routine: &Routine) -> (Lists<Word>, Vec<Word>) {
    let (blocks, words) = (routine.blocks.len(), routine.words.len());
    if blocks == 1 {
        return ([[]].into_iter().collect(), Vec::new());
    }
    let mut defined_in = vec![None::<Label>; words];
    for (label, block) in &routine.blocks {
        let defs = block.params.iter().chain(block.insts.iter().flat_map(|inst| inst.defs()));
        defs.for_each(|word| defined_in[word.index()] = Some(label));
    }
    let mut far_uses = Vec::with_capacity(words);
    for (label, block) in &routine.blocks {
        let mut note = |word: Word| {
            if defined_in[word.index()].is_some_and(|home| home != label) {
                far_uses.push((word.index(), label));
            }
        };
        block.insts.iter().for_each(|inst| inst.each_use(&mut note));
        block.term.each_use(note);
    }
    let far_uses = Lists::from_pairs(words, far_uses.iter().copied());
    let heat = |word: Word| {
        far_uses[word.index()].iter().map(|&label| u64::from(routine.blocks[label].weight)).sum::<u64>()
    };
    let travels = |word: &Word| !far_uses[word.index()].is_empty();
    let mut order: Vec<_> =
        routine.words.keys().filter(travels).map(|word| (Reverse(heat(word)), word)).collect();
    order.sort_unstable();

    let edges = routine
        .blocks
        .iter()
        .flat_map(|(from, block)| block.term.edges().iter().map(move |edge| (edge.to, from)));
    let edges: Vec<_> = edges.collect();
    let preds = Lists::from_pairs(blocks, edges.iter().map(|&(to, from)| (to.index(), from)));
    let mut budget = BASE_BUDGET + WORD_BUDGET * words;
    let (mut live, mut pinned, mut work) = (Vec::with_capacity(4 * blocks), Vec::new(), Vec::new());
    let mut visited_by = vec![None::<Word>; blocks];
    for (_, word) in order {
        let before = live.len();
        budget = budget.max(ALLOWANCE);
        work.extend_from_slice(&far_uses[word.index()]);
        while let Some(label) = work.pop() {
            if defined_in[word.index()] == Some(label)
                || visited_by[label.index()].replace(word) == Some(word)
            {
                continue;
            }
            if let Some(rest) = budget.checked_sub(preds[label.index()].len()) {
                budget = rest;
                live.push((label, word));
                work.extend_from_slice(&preds[label.index()]);
            } else {
                live.truncate(before);
                work.clear();
                pinned.push(word);
            }
        }
    }
    (Lists::from_pairs(blocks, live.iter().map(|&(label, word)| (label.index(), word))), pinned)
}
