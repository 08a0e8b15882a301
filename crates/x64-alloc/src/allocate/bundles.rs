//! Coalescing, at two levels.
//!
//! A *bundle* is all that could share one home: a word, its copies, and the parameters that it is passed to, where no
//! two different values are live at once. Its *pieces* are what stays together if no register is free for the whole.
//! They part at copies, and at edges that are much colder than the code on one side.

use std::cmp::Reverse;

use cranelift_entity::EntityRef;
use x64_target::{Routine, Word};
use xir_core::cfg::Lists;

use super::classes::Classes;
use super::ranges::{Demand, Lives};

/// Pieces part at an edge that runs this many times less often than the hottest use in one of them.
const COLDER: f32 = 6.0;

/// The most points of a word that is only defined for an edge.
const MOMENT: u32 = 8;

pub(super) struct Bundles<'a> {
    pub(super) wholes: Classes<'a>,
    pub(super) pieces: Classes<'a>,
    /// For the leader of each piece, its demand.
    pub(super) demands: Vec<Demand>,
    /// For the leader of each bundle, its pieces, and the weights of the edges between them.
    members: Lists<Word>,
    pub(super) seams: Vec<f32>,
}

impl<'a> Bundles<'a> {
    pub(super) fn join(routine: &Routine, lives: &'a Lives) -> Self {
        let (mut wholes, mut pieces) = (Classes::new(lives), Classes::new(lives));
        let originals = routine.originals();
        wholes
            .join_copies(originals.iter().map(|(copy, &original)| (copy, original)).filter(|(a, b)| a != b));
        let mut pairs = Vec::new();
        for block in routine.blocks.values() {
            for edge in block.term.edges() {
                let target = &routine.blocks[edge.to];
                let weight = Reverse(block.weight.min(target.weight));
                pairs.extend(target.params.iter().zip(&edge.args).map(|(&param, &arg)| (weight, param, arg)));
            }
        }
        pairs.sort_by_key(|&(weight, ..)| weight);
        let mut demands = lives.demands.clone();
        let mut cuts = Vec::new();
        for (Reverse(weight), param, arg) in pairs {
            wholes.try_join(param, arg);
            let (a, b) = (pieces.find(param), pieces.find(arg));
            if a == b || wholes.find(param) != wholes.find(arg) {
                continue;
            }
            let both = demands[a.index()].plus(demands[b.index()]);
            // What is only defined to be passed on has nothing to gain from a place of its own.
            let is_trivial = matches!(pieces.spans(b), [span] if span.end - span.start <= MOMENT);
            if is_trivial || weight as f32 * COLDER > both.peak {
                pieces.try_join(a, b);
            }
            if pieces.find(a) == pieces.find(b) {
                demands[pieces.find(a).index()] = both;
            } else {
                cuts.push((param, weight as f32));
            }
        }
        wholes.settle();
        pieces.settle();
        let mut seams = vec![0.0; routine.words.len()];
        cuts.into_iter().for_each(|(word, weight)| seams[wholes.leader(word).index()] += weight);
        let leaders = routine
            .words
            .keys()
            .filter(|&word| pieces.leader(word) == word && !pieces.spans(word).is_empty());
        let members: Vec<_> = leaders.map(|piece| (wholes.leader(piece).index(), piece)).collect();
        Self {
            members: Lists::from_pairs(routine.words.len(), members.iter().copied()),
            wholes,
            pieces,
            demands,
            seams,
        }
    }

    /// The pieces of the bundle that `word` leads, or none.
    pub(super) fn members(&self, word: Word) -> &[Word] {
        &self.members[word.index()]
    }
}
