//! Spill slots. All the spilled pieces of a bundle share one, so that no copy goes from memory to memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use x64_target::Word;

use super::classes::Classes;
use super::occupancy::Occupancy;

/// The first slots are packed tightly, since a displacement below 128 is three bytes shorter.
const PACKED: usize = 32;

/// Gives each of `bundles`, the most used first, a slot's number. Says how many slots that takes.
pub(super) fn assign(
    bundles: &[Word],
    wholes: &Classes,
    points: usize,
    mut give: impl FnMut(Word, u32),
) -> u32 {
    let mut occupancy = Occupancy::new(if bundles.is_empty() { 0 } else { points });
    let (mut count, mut rest) = (0, Vec::new());
    for &bundle in bundles {
        let spans = wholes.spans(bundle);
        match (0..PACKED).find(|&slot| occupancy.is_free(slot, spans)) {
            Some(slot) => {
                occupancy.toggle(slot, spans);
                give(bundle, slot as u32);
                count = count.max(slot as u32 + 1);
            }
            None => rest.push(bundle),
        }
    }
    // Linear scan: a slot is free again after its bundle's last span.
    rest.sort_by_key(|&bundle| wholes.spans(bundle)[0].start);
    let mut busy = BinaryHeap::new();
    for bundle in rest {
        let spans = wholes.spans(bundle);
        let is_free = busy.peek().is_some_and(|&Reverse((until, _))| until <= spans[0].start);
        let slot = is_free.then(|| busy.pop()).flatten().map_or(count, |Reverse((_, slot))| slot);
        count = count.max(slot + 1);
        busy.push(Reverse((spans[spans.len() - 1].end, slot)));
        give(bundle, slot);
    }
    count
}
