//! Which of 32 places, registers or slots, are taken where.

use super::ranges::Span;

/// One bit for each place at each point.
pub(super) struct Occupancy(Vec<[u64; 32]>);

impl Occupancy {
    pub(super) fn new(points: usize) -> Self {
        Self(vec![[0; 32]; points.div_ceil(64)])
    }

    #[inline]
    fn chunks(span: Span) -> impl Iterator<Item = (usize, u64)> {
        let (first, last) = (span.start / 64, (span.end - 1) / 64);
        (first..last + 1).map(move |chunk| {
            let from_start = if chunk == first { u64::MAX << (span.start % 64) } else { u64::MAX };
            let to_end = if chunk == last { u64::MAX >> (63 - (span.end - 1) % 64) } else { u64::MAX };
            (chunk as usize, from_start & to_end)
        })
    }

    #[inline]
    pub(super) fn is_free(&self, place: usize, spans: &[Span]) -> bool {
        spans.iter().all(|&span| Self::chunks(span).all(|(chunk, bits)| self.0[chunk][place] & bits == 0))
    }

    /// Takes `place`, whether or not it is free.
    pub(super) fn insert(&mut self, place: usize, spans: &[Span]) {
        spans
            .iter()
            .flat_map(|&span| Self::chunks(span))
            .for_each(|(chunk, bits)| self.0[chunk][place] |= bits);
    }

    /// Takes `place` where it is free, or frees it where it is taken.
    pub(super) fn toggle(&mut self, place: usize, spans: &[Span]) {
        spans
            .iter()
            .flat_map(|&span| Self::chunks(span))
            .for_each(|(chunk, bits)| self.0[chunk][place] ^= bits);
    }
}
