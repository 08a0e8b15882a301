//! Queues of a pool's slots, at four bytes a slot however many queues there are.

/// First-in first-out queues, linked through their slots. A slot is in at most one.
#[derive(Debug)]
pub(super) struct Queues {
    next: Vec<u32>,
    ends: Vec<Ends>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Ends {
    first: u32,
    last: u32,
    len: u32,
}

impl Queues {
    /// Empty queues, linked through `next`, which has an entry for each slot.
    pub(super) fn new(queues: usize, next: Vec<u32>) -> Self {
        Self { next, ends: vec![Ends::default(); queues] }
    }

    #[inline]
    pub(super) fn len(&self, queue: u32) -> u32 {
        self.ends[queue as usize].len
    }

    #[inline]
    pub(super) fn push(&mut self, queue: u32, slot: u32) {
        let ends = &mut self.ends[queue as usize];
        match ends.len {
            0 => ends.first = slot,
            _ => self.next[ends.last as usize] = slot,
        }
        (ends.last, ends.len) = (slot, ends.len + 1);
    }

    #[inline]
    pub(super) fn pop(&mut self, queue: u32) -> Option<u32> {
        let ends = &mut self.ends[queue as usize];
        ends.len = ends.len.checked_sub(1)?;
        let slot = ends.first;
        ends.first = self.next[slot as usize];
        Some(slot)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queues_keep_their_order_as_slots_move_between_them() {
        let mut queues = Queues::new(2, vec![0; 4]);
        [(0, 3), (1, 0), (0, 1), (0, 2)].into_iter().for_each(|(queue, slot)| queues.push(queue, slot));
        let moved = queues.pop(0).unwrap();
        queues.push(1, moved);
        let mut drain = |queue| std::iter::from_fn(|| queues.pop(queue)).collect::<Vec<_>>();
        assert_eq!([drain(0), drain(1)], [[1, 2], [0, 3]]);
    }
}
