//! The valuations found so far at each place, and the order in which new ones are passed on.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

use crate::sets::{Result, Sets};

/// Components are finished in rising order. Within one, places are swept in rising order until nothing is new,
/// so that all its loops advance together.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    component: u32,
    sweep: u32,
    place: u32,
}

pub(super) struct Worklist<'a, S: Sets> {
    sets: &'a S,
    reached: Vec<Option<S::Set>>,
    /// What has arrived since the place was last taken. Adding many small sets to a large one in turn would rebuild a
    /// path of its diagram for each, so they are first united with each other.
    pending: Vec<SmallVec<[S::Set; 1]>>,
    queue: BinaryHeap<Reverse<Position>>,
    now: Option<Position>,
    touched: Vec<u32>,
}

impl<'a, S: Sets> Worklist<'a, S> {
    pub(super) fn new(sets: &'a S, places: usize) -> Self {
        let (reached, pending) = (vec![None; places], vec![SmallVec::new(); places]);
        Self { sets, reached, pending, queue: BinaryHeap::new(), now: None, touched: Vec::new() }
    }

    /// Adds `set` to what reaches `place`, which is in `component`.
    pub(super) fn join(&mut self, component: u32, place: u32, set: S::Set) {
        let (pending, reached) = (&mut self.pending[place as usize], &self.reached[place as usize]);
        if self.sets.is_empty(&set) || reached.as_ref() == Some(&set) || pending.last() == Some(&set) {
            return;
        }
        if pending.is_empty() {
            let now = self.now.filter(|now| now.component == component);
            let sweep = now.map_or(0, |now| now.sweep + u32::from(place <= now.place));
            self.queue.push(Reverse(Position { component, sweep, place }));
            self.touched.extend(reached.is_none().then_some(place));
        }
        pending.push(set);
    }

    /// All that waits at `place`, united pair by pair.
    pub(super) fn pending(&mut self, place: u32) -> Result<S::Set> {
        let pending = &mut self.pending[place as usize];
        while pending.len() > 1 {
            let half = pending.len() / 2;
            for at in 0..half {
                pending[at] = self.sets.or(&pending[at], &pending[pending.len() - 1 - at])?;
            }
            pending.truncate(pending.len() - half);
        }
        Ok(pending[0].clone())
    }

    /// The next place, with what has arrived there, or with the empty set if none of that is new.
    pub(super) fn pop(&mut self) -> Result<Option<(u32, S::Set)>> {
        let Some(Reverse(position @ Position { place, .. })) = self.queue.pop() else { return Ok(None) };
        let set = self.pending(place)?;
        self.pending[place as usize].clear();
        self.now = Some(position);
        let is_new = grow(self.sets, &mut self.reached[place as usize], &set)?;
        Ok(Some((place, if is_new { set } else { self.sets.constant(false) })))
    }

    pub(super) fn reached(&self, place: u32) -> Option<&S::Set> {
        self.reached[place as usize].as_ref()
    }

    /// The next place, if it starts a component: then the future depends on [`Self::frontier`] alone.
    pub(super) fn next_afresh(&self) -> Option<u32> {
        let Reverse(next) = self.queue.peek()?;
        self.now.is_none_or(|now| now.component != next.component).then_some(next.place)
    }

    /// The places that wait, in no order.
    pub(super) fn frontier(&self) -> impl ExactSizeIterator<Item = u32> {
        self.queue.iter().map(|position| position.0.place)
    }

    /// Forgets everything, and gives the places that were reached.
    pub(super) fn reset(&mut self) -> Vec<u32> {
        for &place in &self.touched {
            (self.reached[place as usize], self.pending[place as usize]) = (None, SmallVec::new());
        }
        self.queue.clear();
        self.now = None;
        std::mem::take(&mut self.touched)
    }
}

/// Adds `set` to `total`, where `None` is the empty set, and says whether that added anything.
pub(super) fn grow<S: Sets>(sets: &S, total: &mut Option<S::Set>, set: &S::Set) -> Result<bool> {
    let union = match total {
        _ if sets.is_empty(set) => return Ok(false),
        Some(old) if old == set => return Ok(false),
        Some(old) => sets.or(old, set)?,
        None => set.clone(),
    };
    let grew = total.as_ref() != Some(&union);
    *total = Some(union);
    Ok(grew)
}
