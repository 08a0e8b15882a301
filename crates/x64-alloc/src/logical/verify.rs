//! The logical plan's verifier:
//!
//! - the parts cover the blocks in order, and each is within the budget;
//! - a persistent edge is small enough to prove, and stays within one part and one region;
//! - every frontier has the reason that it names, and a block entered by one is entered by no persistent edge;
//! - a region lies within one part;
//! - what is said to be live or pinned is a variable and is said once, and nothing is live into the routine.

use std::mem::replace;

use cranelift_entity::EntityRef;
use x64_target::{Frontier, Label, Routine, Term, Word, WordData};

use super::{Cost, TailState};
use crate::{Check, require};

pub(super) fn routine(routine: &Routine, state: &TailState) -> Result<(), (Label, &'static str)> {
    outline(routine, state).map_err(|rule| (Routine::ENTRY, rule))?;
    let mut parts = Vec::with_capacity(routine.blocks.len());
    for (number, part) in state.parts().enumerate() {
        let blocks = &routine.blocks.values().as_slice()[part.clone()];
        let cost = blocks.iter().map(Cost::of_block).fold(Cost::default(), Cost::plus);
        require(cost.fits(), "a part is over the budget").map_err(|rule| (Label::new(part.start), rule))?;
        parts.resize(part.end, number);
    }
    let mut has_reason = vec![false; routine.blocks.len()];
    let mut claims = Vec::new();
    for (from, block) in &routine.blocks {
        let (edges, frontiers) = (block.term.edges(), &state.frontiers[from.index()]);
        let region = |label: Label| state.regions[label.index()];
        let named = region(from) <= from
            && region(region(from)) == region(from)
            && parts[region(from).index()] == parts[from.index()];
        require(named && edges.len() == frontiers.len(), "a region or an edge is missing")
            .map_err(|rule| (from, rule))?;
        for (edge, &frontier) in edges.iter().zip(frontiers) {
            let (provable, inside) =
                (Cost::of_edge(edge).is_some(), parts[from.index()] == parts[edge.to.index()]);
            let holds = match frontier {
                None => provable && inside && region(from) == region(edge.to),
                Some(Frontier::SharedJoin) => provable && inside,
                Some(Frontier::Bounds) => provable && matches!(routine.blocks[edge.to].term, Term::Trap(_)),
                Some(Frontier::Budget) => provable && !inside,
                Some(Frontier::Materialization) => !provable,
                Some(_) => false,
            };
            require(holds, "an edge is misclassified").map_err(|rule| (from, rule))?;
            match frontier {
                None | Some(Frontier::SharedJoin) => claims.push((edge.to, frontier.is_some())),
                Some(_) => has_reason[edge.to.index()] = true,
            }
        }
    }
    let wrong = claims.iter().find(|&&(join, shared)| shared != has_reason[join.index()]);
    wrong.map_or(Ok(()), |&(join, _)| Err((join, "a join is shared exactly when a frontier enters it")))
}

fn outline(routine: &Routine, state: &TailState) -> Check {
    let blocks = routine.blocks.len();
    let sized = [state.live_in.len(), state.frontiers.len(), state.regions.len()] == [blocks; 3];
    require(sized, "it does not have the routine's blocks")?;
    let ordered = state.cuts.first() == Some(&Routine::ENTRY) && state.cuts.is_sorted_by(|a, b| a < b);
    require(ordered && state.cuts.iter().all(|cut| cut.index() < blocks), "the cuts are out of order")?;
    let variable = |&word: &Word| matches!(routine.words.get(word), Some(WordData::Var(_)));
    require(state.live_in.items().iter().chain(&state.pinned).all(variable), "a live word is no variable")?;
    require(state.live_in[0].is_empty(), "a word is live into the routine")?;
    // Every edge pays for its target's list, so a padded list would make the next checker quadratic.
    let mut said_until = vec![0; routine.words.len()];
    let mut say = |word: &Word, from: u32, until: u32| replace(&mut said_until[word.index()], until) <= from;
    let once = state.pinned.iter().all(|word| say(word, 0, u32::MAX))
        && state.live_in.iter().zip(0..).all(|(live, at)| live.iter().all(|word| say(word, at, at + 1)));
    require(once, "a word is said to be live twice")
}
