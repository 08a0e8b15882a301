//! Cuts, frontiers and regions.

use cranelift_entity::EntityRef;
use x64_target::{Edge, Frontier, Label, Routine, Term};
use xir_core::cfg::Lists;

use super::Cost;

/// Starts a new part whenever the budget would be passed.
pub(super) fn cuts(routine: &Routine) -> Vec<Label> {
    let (mut cuts, mut spent) = (vec![Routine::ENTRY], Cost::default());
    for (label, block) in &routine.blocks {
        let cost = Cost::of_block(block);
        spent = spent.plus(cost);
        if !spent.fits() {
            cuts.push(label);
            spent = cost;
        }
    }
    cuts
}

pub(super) fn classify(routine: &Routine, cuts: &[Label]) -> Lists<Option<Frontier>> {
    let part = |label: Label| cuts.partition_point(|&cut| cut <= label);
    let own = |from: Label, edge: &Edge| match routine.blocks[edge.to].term {
        _ if Cost::of_edge(edge).is_none() => Some(Frontier::Materialization),
        _ if cuts.len() > 1 && part(from) != part(edge.to) => Some(Frontier::Budget),
        Term::Trap(_) => Some(Frontier::Bounds),
        _ => None,
    };
    let mut shared = vec![false; routine.blocks.len()];
    for (from, block) in &routine.blocks {
        block.term.edges().iter().for_each(|edge| shared[edge.to.index()] |= own(from, edge).is_some());
    }
    let frontier =
        |from, edge: &Edge| own(from, edge).or(shared[edge.to.index()].then_some(Frontier::SharedJoin));
    routine
        .blocks
        .iter()
        .map(|(from, block)| block.term.edges().iter().map(move |edge| frontier(from, edge)))
        .collect()
}

pub(super) fn regions(routine: &Routine, frontiers: &Lists<Option<Frontier>>) -> Vec<Label> {
    fn find(regions: &mut [Label], mut label: Label) -> Label {
        while regions[label.index()] != label {
            regions[label.index()] = regions[regions[label.index()].index()];
            label = regions[label.index()];
        }
        label
    }
    let mut regions: Vec<Label> = routine.blocks.keys().collect();
    for (from, block) in &routine.blocks {
        for (edge, _) in
            block.term.edges().iter().zip(&frontiers[from.index()]).filter(|(_, frontier)| frontier.is_none())
        {
            let (a, b) = (find(&mut regions, from), find(&mut regions, edge.to));
            regions[a.max(b).index()] = a.min(b);
        }
    }
    routine.blocks.keys().map(|label| find(&mut regions, label)).collect()
}
