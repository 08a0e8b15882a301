//! Coalescing. A parameter and its argument share a home if they are never live at once.

use std::cmp::Reverse;

use cranelift_entity::EntityRef;
use x64_target::{Routine, Word};

use super::ranges::{Lives, Span};

/// A join may shift or insert at most this many spans, which keeps coalescing linear.
const MOST_REWRITTEN: usize = 2048;

/// Sets of words, each named by one of them, its leader.
pub(super) struct Bundles<'a> {
    lives: &'a Lives,
    leaders: Vec<Word>,
    /// For the leader of several words, the place of their spans in `joined`.
    places: Vec<Option<u32>>,
    joined: Vec<Vec<Span>>,
}

impl<'a> Bundles<'a> {
    pub(super) fn join(routine: &Routine, lives: &'a Lives) -> Self {
        let leaders = routine.words.keys().collect();
        let mut bundles =
            Self { lives, leaders, places: vec![None; routine.words.len()], joined: Vec::new() };
        let mut pairs = Vec::new();
        for block in routine.blocks.values() {
            for edge in block.term.edges() {
                let target = &routine.blocks[edge.to];
                let weight = Reverse(block.weight.min(target.weight));
                pairs.extend(target.params.iter().zip(&edge.args).map(|(&param, &arg)| (weight, param, arg)));
            }
        }
        pairs.sort_by_key(|&(weight, ..)| weight);
        for &(_, param, arg) in &pairs {
            bundles.try_join(param, arg);
        }
        for (_, param, arg) in pairs {
            for word in [param, arg] {
                bundles.leaders[word.index()] = bundles.find(word);
            }
        }
        bundles
    }

    #[inline]
    pub(super) fn leader(&self, word: Word) -> Word {
        self.leaders[word.index()]
    }

    /// Where any word of the bundle is live, in order.
    #[inline]
    pub(super) fn spans(&self, leader: Word) -> &[Span] {
        self.places[leader.index()]
            .map_or(&self.lives.spans[leader.index()], |place| &self.joined[place as usize])
    }

    fn find(&mut self, mut word: Word) -> Word {
        while self.leader(word) != word {
            self.leaders[word.index()] = self.leader(self.leader(word));
            word = self.leader(word);
        }
        word
    }

    fn try_join(&mut self, a: Word, b: Word) {
        let (a, b) = (self.find(a), self.find(b));
        let (large, small) = if self.spans(a).len() < self.spans(b).len() { (b, a) } else { (a, b) };
        let (many, few) = (self.spans(large), self.spans(small));
        let after = |span: &Span| many.partition_point(|other| other.end <= span.start);
        let Some(first) = few.first().map(after).filter(|_| large != small) else { return };
        let overlaps = |span: &Span| many.get(after(span)).is_some_and(|other| other.start < span.end);
        if many.len() - first + few.len() > MOST_REWRITTEN || few.iter().any(overlaps) {
            return;
        }
        // The span before the first new one may come to touch it.
        let kept = first.saturating_sub(1);
        let mut tail = [&many[kept..], few].concat();
        tail.sort_by_key(|span| span.start);
        tail.dedup_by(|next, span| {
            let touches = span.end == next.start;
            span.end = if touches { next.end } else { span.end };
            touches
        });
        let place = *self.places[large.index()].get_or_insert_with(|| {
            self.joined.push(self.lives.spans[large.index()].to_vec());
            self.joined.len() as u32 - 1
        });
        self.joined[place as usize].splice(kept.., tail);
        self.leaders[small.index()] = large;
    }
}
