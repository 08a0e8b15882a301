//! The arenas of many instances, of which only the running and the large ones take a reservation.
//!
//! Code cannot ask for more arena in the middle of a step, so the instance that runs is *resident*: it has address
//! space for the whole limit, whose pages take memory once they are touched. When another instance is to run, one
//! that uses little is *parked*: its bytes in use are copied to the heap, and its reservation serves the next. One
//! that uses more stays resident, so no step copies more than [`PARKED_BYTES`], however deep the instance waits.

use std::{fmt, io};

use memmap2::{MmapMut, MmapOptions};
use xir_core::host::Fault;
use xir_core::limits;

use crate::mismatch;

/// The most bytes in use with which an instance is parked. A resident one costs about this much anyway, in its
/// first page and the page table for it.
const PARKED_BYTES: usize = 8 << 10;

/// The most reservations that are kept for the instances to come.
const SPARES: usize = 4;

/// An arena starts with the number of its bytes that are in use.
const HEADER_BYTES: usize = 8;

/// One arena for each of any number of instances, by index. Until an instance runs it takes no memory.
///
/// A [`Pool`](crate::Pool) has its own. A frame in the caller's memory needs
/// [`Frame::with_arena`](crate::Frame::with_arena).
pub struct Arenas {
    limit: usize,
    slots: Vec<Slot>,
    /// The instance that ran last, which may be resident though it is small.
    last: usize,
    spares: Vec<MmapMut>,
}

#[derive(Default)]
struct Slot {
    resident: Option<MmapMut>,
    /// The bytes in use, unless it is resident.
    parked: Vec<u8>,
}

impl Arenas {
    /// The limit of each arena unless the host states another: 256 MiB.
    pub const DEFAULT_LIMIT: usize = 256 << 20;

    /// Arenas that each hold `limit` bytes, but at least 4 KiB and less than 4 GiB. A full one traps `stack`.
    pub fn new(limit: usize) -> Self {
        let limit = limit.clamp(limits::ARENA_MIN_BYTES as usize, limits::ARENA_BYTES as usize);
        Self { limit, slots: Vec::new(), last: 0, spares: Vec::new() }
    }

    /// Moves the arena at `from` to `to`, and leaves `from` empty. No bytes are copied.
    pub fn relocate(&mut self, from: usize, to: usize) {
        if from == to {
            return;
        }
        self.clear(to);
        if let Some(slot) = self.slots.get_mut(from).map(std::mem::take) {
            *self.slot(to) = slot;
            self.last = if self.last == from { to } else { self.last };
        }
    }

    /// Gives back all that waiting instances do not need. Call it before a long wait: a small arena then costs
    /// just its bytes in use, and no address space.
    pub fn trim(&mut self) {
        self.park(self.last, PARKED_BYTES);
        self.spares = Vec::new();
    }

    /// The bytes in use at `index`. A damaged count gives the wrong bytes, never more than there are.
    pub(crate) fn in_use(&self, index: usize) -> &[u8] {
        match self.slots.get(index) {
            Some(Slot { resident: Some(bytes), .. }) => in_use(bytes),
            Some(Slot { parked, .. }) => parked,
            None => &[],
        }
    }

    /// Replaces the bytes in use at `index`, if they fit.
    pub(crate) fn load(&mut self, index: usize, bytes: &[u8]) -> Result<(), Fault> {
        if bytes.len() > self.limit {
            let (used, limit) = (bytes.len(), self.limit);
            return Err(mismatch(format_args!(
                "its arena has {used} bytes in use, over the limit of {limit}"
            )));
        }
        self.clear(index);
        self.slot(index).parked.extend(bytes);
        Ok(())
    }

    /// Empties the arena at `index`, whose instance has finished.
    pub(crate) fn clear(&mut self, index: usize) {
        let Some(slot) = self.slots.get_mut(index) else { return };
        slot.parked.clear();
        self.spares.extend(slot.resident.take().filter(|_| self.spares.len() < SPARES));
    }

    /// The whole arena at `index`, for a step.
    #[inline]
    pub(crate) fn resident(&mut self, index: usize) -> Result<&mut [u8], Fault> {
        if self.last != index || self.slots.get(index).is_none_or(|slot| slot.resident.is_none()) {
            self.switch_to(index)?;
        }
        Ok(self.slots[index].resident.as_deref_mut().unwrap_or_default())
    }

    fn switch_to(&mut self, index: usize) -> Result<(), Fault> {
        self.park(self.last, PARKED_BYTES);
        if self.slot(index).resident.is_none() {
            let mut bytes = self.reservation()?;
            let slot = &mut self.slots[index];
            bytes[..HEADER_BYTES].fill(0);
            bytes[..slot.parked.len()].copy_from_slice(&slot.parked);
            slot.parked.clear();
            slot.parked.shrink_to(2 * PARKED_BYTES);
            slot.resident = Some(bytes);
        }
        self.last = index;
        Ok(())
    }

    fn reservation(&mut self) -> Result<MmapMut, Fault> {
        let limit = self.limit;
        self.spares.pop().map_or_else(|| reserve(limit), Ok).or_else(|error| {
            // With no address space left, the instances take turns in what there is, and pay by copying.
            self.park(self.last, limit);
            let why = || Fault::host(format!("there is no room for an arena of {limit} bytes: {error}"));
            self.spares.pop().ok_or_else(why)
        })
    }

    /// Parks the instance at `index`, if it is resident and uses at most `most` bytes.
    fn park(&mut self, index: usize, most: usize) {
        let Some(slot) = self.slots.get_mut(index) else { return };
        let Some(bytes) = slot.resident.take_if(|bytes| in_use(bytes).len() <= most) else { return };
        slot.parked.extend(in_use(&bytes));
        if self.spares.len() < SPARES {
            self.spares.push(bytes);
        }
    }

    fn slot(&mut self, index: usize) -> &mut Slot {
        if index >= self.slots.len() {
            self.slots.resize_with(index + 1, Slot::default);
        }
        &mut self.slots[index]
    }
}

fn in_use(arena: &[u8]) -> &[u8] {
    let used = arena.first_chunk().map_or(0, |&header| u64::from_le_bytes(header));
    &arena[..used.clamp(HEADER_BYTES as u64, arena.len() as u64) as usize]
}

fn reserve(bytes: usize) -> io::Result<MmapMut> {
    let reservation = MmapOptions::new().len(bytes).no_reserve_swap().map_anon()?;
    // With huge pages, the first byte would cost 2 MiB. A kernel that has none refuses the advice.
    #[cfg(target_os = "linux")]
    let _ = reservation.advise(memmap2::Advice::NoHugePage);
    Ok(reservation)
}

impl Default for Arenas {
    fn default() -> Self {
        Self::new(Self::DEFAULT_LIMIT)
    }
}

/// A clone has the bytes in use, all parked.
impl Clone for Arenas {
    fn clone(&self) -> Self {
        let slot = |index| Slot { resident: None, parked: self.in_use(index).to_vec() };
        Self { slots: (0..self.slots.len()).map(slot).collect(), ..Self::new(self.limit) }
    }
}

impl fmt::Debug for Arenas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Arenas").field("limit", &self.limit).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const LIMIT: usize = 4 * PARKED_BYTES;

    /// Uses `used` bytes of the arena at `index`, as a step would, and gives them.
    fn step(arenas: &mut Arenas, index: usize, used: usize, fill: u8) -> Vec<u8> {
        let bytes = &mut arenas.resident(index).unwrap()[..used];
        bytes.fill(fill);
        bytes[..HEADER_BYTES].copy_from_slice(&(used as u64).to_le_bytes());
        bytes.to_vec()
    }

    fn reservations(arenas: &Arenas) -> usize {
        arenas.slots.iter().filter(|slot| slot.resident.is_some()).count() + arenas.spares.len()
    }

    #[test]
    fn small_arenas_share_one_reservation_and_a_large_one_is_never_copied() {
        let mut arenas = Arenas::new(LIMIT);
        (0..1000).for_each(|index| drop(step(&mut arenas, index, 100, 1)));
        assert_eq!(reservations(&arenas), 1);
        step(&mut arenas, 7, PARKED_BYTES + 1, 2);
        let large = arenas.in_use(7).as_ptr();
        (8..1000).for_each(|index| drop(step(&mut arenas, index, 100, 1)));
        arenas.relocate(7, 3);
        arenas.trim();
        assert_eq!((reservations(&arenas), arenas.in_use(3).as_ptr()), (1, large));
    }

    #[test]
    fn a_damaged_count_stays_within_the_arena() {
        let mut arenas = Arenas::new(LIMIT);
        arenas.resident(0).unwrap().fill(0xff);
        assert_eq!(arenas.in_use(0).len(), LIMIT);
        assert!(arenas.load(0, &[0; LIMIT + 1]).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn each_arena_keeps_its_bytes(
            actions in prop::collection::vec((0..8_u8, 0..6_usize, 0..6_usize, HEADER_BYTES..2 * PARKED_BYTES), 1..60)
        ) {
            let (mut arenas, mut model) = (Arenas::new(LIMIT), vec![Vec::new(); 6]);
            for (fill, (action, index, other, used)) in (1..).zip(actions) {
                match action {
                    0 => {
                        arenas.relocate(index, other);
                        model[other] = std::mem::take(&mut model[index]);
                    }
                    1 => {
                        arenas.clear(index);
                        model[index].clear();
                    }
                    2 => arenas.trim(),
                    3 => arenas = arenas.clone(),
                    _ => {
                        prop_assert!(arenas.resident(index).unwrap().starts_with(&model[index]));
                        model[index] = step(&mut arenas, index, used, fill);
                    }
                }
                prop_assert!((0..6).all(|index| arenas.in_use(index) == model[index]));
            }
        }
    }
}
