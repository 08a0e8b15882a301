//! Classes of words, as a union-find that knows where each class is live.

use cranelift_entity::EntityRef;
use x64_target::Word;

use super::ranges::{Lives, Span};

/// A join may shift or insert at most this many spans, which keeps coalescing linear.
const MAX_REWRITTEN: usize = 2048;

/// Each class is named by one of its words, its leader.
pub(super) struct Classes<'a> {
    lives: &'a Lives,
    leaders: Vec<Word>,
    /// For the leader of several words, the place of their spans in `joined`.
    places: Vec<Option<u32>>,
    joined: Vec<Vec<Span>>,
    /// Room for the spans that a join rewrites.
    tail: Vec<Span>,
}

/// Sorts `spans`, and makes one of those that touch or overlap.
fn normalize(spans: &mut Vec<Span>) {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, span| {
        let touches = span.end >= next.start;
        span.end = span.end.max(if touches { next.end } else { 0 });
        touches
    });
}

impl<'a> Classes<'a> {
    /// Each word is alone.
    pub(super) fn new(lives: &'a Lives) -> Self {
        let count = lives.spans.len();
        Self {
            lives,
            leaders: (0..count).map(Word::new).collect(),
            places: vec![None; count],
            joined: Vec::new(),
            tail: Vec::new(),
        }
    }

    /// Puts each word that is still alone into the class of its `original`, though their lives overlap.
    pub(super) fn join_copies(&mut self, copies: impl Iterator<Item = (Word, Word)>) {
        let lives = self.lives;
        for (copy, original) in copies {
            let spans = &lives.spans[copy.index()];
            if !spans.is_empty() && !lives.spans[original.index()].is_empty() {
                self.own_spans(original).extend_from_slice(spans);
                self.leaders[copy.index()] = original;
            }
        }
        self.joined.iter_mut().for_each(normalize);
    }

    /// Makes [`Self::leader`] final.
    pub(super) fn settle(&mut self) {
        for at in 0..self.leaders.len() {
            self.leaders[at] = self.find(Word::new(at));
        }
    }

    fn own_spans(&mut self, leader: Word) -> &mut Vec<Span> {
        let place = *self.places[leader.index()].get_or_insert_with(|| {
            let own = &self.lives.spans[leader.index()];
            self.joined.push_mut(Vec::with_capacity(own.len() + 8)).extend_from_slice(own);
            self.joined.len() as u32 - 1
        });
        &mut self.joined[place as usize]
    }

    #[inline]
    pub(super) fn leader(&self, word: Word) -> Word {
        self.leaders[word.index()]
    }

    /// Where any word of the class is live, in order.
    #[inline]
    pub(super) fn spans(&self, leader: Word) -> &[Span] {
        self.places[leader.index()]
            .map_or(&self.lives.spans[leader.index()], |place| &self.joined[place as usize])
    }

    pub(super) fn find(&mut self, mut word: Word) -> Word {
        while self.leader(word) != word {
            self.leaders[word.index()] = self.leader(self.leader(word));
            word = self.leader(word);
        }
        word
    }

    /// Joins the classes of `a` and `b`, if they are never live at once.
    pub(super) fn try_join(&mut self, a: Word, b: Word) {
        let (a, b) = (self.find(a), self.find(b));
        let (large, small) = if self.spans(a).len() < self.spans(b).len() { (b, a) } else { (a, b) };
        let (many, few) = (self.spans(large), self.spans(small));
        let after = |span: &Span| many.partition_point(|other| other.end <= span.start);
        let Some(first) = few.first().map(after).filter(|_| large != small) else { return };
        let overlaps = |span: &Span| many.get(after(span)).is_some_and(|other| other.start < span.end);
        if many.len() - first + few.len() > MAX_REWRITTEN || few.iter().any(overlaps) {
            return;
        }
        // The span before the first new one may come to touch it.
        let kept = first.saturating_sub(1);
        let mut tail = std::mem::take(&mut self.tail);
        tail.extend_from_slice(&self.spans(large)[kept..]);
        tail.extend_from_slice(self.spans(small));
        normalize(&mut tail);
        let spans = self.own_spans(large);
        spans.truncate(kept);
        spans.append(&mut tail);
        self.tail = tail;
        self.leaders[small.index()] = large;
    }
}
