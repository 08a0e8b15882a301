//! An independent check of a layout.
//!
//! It reads the routines and their certified paths, and believes nothing that was derived from them:
//!
//! 1. Every slot is aligned, inside the frame, and large enough.
//! 2. What is stored at a point overlaps nothing else there, nor the token, nor anything that a call can use.
//! 3. Nothing that the layout throws away is used. Layout goes backward from the uses; this goes forward from the
//!    losses. A wait loses all that is not stored, passed again, recomputed or known to be zero. A write to a piece
//!    in place loses the pieces that share its room.

mod below;
mod intact;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;

use coro_analysis::Certificate;
use xir_core::{Block, Scalar, Verified};

use crate::Layout;
use crate::frame::{Homes, Slot};
use crate::routine::{PieceId, RoutineId};
use crate::tour::Tally;
use below::Below;

/// What is wrong with a layout.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CheckError {
    /// It was made from another module or certificate, or changed since.
    #[error("the layout is not sealed to this module and certificate")]
    Seal,
    /// A slot is misaligned, too small or outside the frame.
    #[error("the slot at bits {0:?} is misaligned, too small or outside the frame")]
    Misplaced(Range<u64>),
    /// Something is used after the layout has thrown it away.
    #[error("{item} is used in {block}, but the frame has not kept it")]
    #[non_exhaustive]
    Lost {
        /// Its name.
        item: String,
        /// Where it is used.
        block: String,
    },
    /// Two things that are live together share a bit.
    #[error("two live values share bit {bit} of the frame at {point}")]
    #[non_exhaustive]
    Overlap {
        /// One shared bit.
        bit: u64,
        /// The token, call or block.
        point: String,
    },
}

/// Checks `layout` against `module` and `certificate`.
pub fn check(module: &Verified, certificate: &Certificate, layout: &Layout) -> Result<(), CheckError> {
    let _span = tracing::info_span!("layout_check").entered();
    if !layout.is_for(module, certificate) {
        return Err(CheckError::Seal);
    }
    let frame = &layout.frame;
    let mut checker = Checker { layout, below: Below::new(layout) };
    checker.placed(&frame.token, 1)?;
    if frame.token.width() < 32 && layout.program.numbers.suspending.len() >> frame.token.width() != 0 {
        return Err(CheckError::Misplaced(frame.token.range.clone()));
    }
    layout.program.routines.keys().rev().try_for_each(|id| checker.routine(id))
}

struct Checker<'a> {
    layout: &'a Layout,
    below: Below<'a>,
}

impl Checker<'_> {
    /// Rule 1.
    fn placed(&self, slot: &Slot, least_bits: u64) -> Result<(), CheckError> {
        let (Range { start, end }, frame) = (slot.range.clone(), &self.layout.frame);
        let (width, align) = (end.saturating_sub(start), u64::from(slot.align.max(1)));
        let aligned = match width {
            0..8 => start % 8 + width <= 8,
            _ => start.is_multiple_of(align * 8) && width.is_multiple_of(8),
        };
        let tiles =
            frame.bytes.is_multiple_of(frame.align.into()) && u64::from(frame.align).is_multiple_of(align);
        let fits = width >= least_bits.max(slot.bits) && end <= frame.bytes * 8;
        if aligned && tiles && fits { Ok(()) } else { Err(CheckError::Misplaced(start..end)) }
    }

    fn routine(&mut self, id: RoutineId) -> Result<(), CheckError> {
        let (program, homes) = (&self.layout.program, &self.layout.frame.homes[id]);
        let routine = &program.routines[id];
        if routine.points.is_empty() {
            return Ok(());
        }
        homes.slots.values().try_for_each(|slot| self.placed(slot, 1))?;
        for (piece, slot) in homes.in_place.iter().filter_map(|(piece, slot)| Some((piece, slot.expand()?))) {
            self.placed(
                &homes.slots[slot],
                u64::from(program.module.shapes.size(routine.pieces[piece].shape)) * 8,
            )?;
        }
        if let Some(selector) = homes.selector {
            self.placed(
                &homes.slots[selector],
                (routine.sites().count() as u64).next_power_of_two().ilog2().into(),
            )?;
        }
        self.points(id)?;
        intact::check(self.layout, id)?;
        self.below.add(id);
        Ok(())
    }

    /// Rule 2.
    fn points(&self, id: RoutineId) -> Result<(), CheckError> {
        let (program, homes) = (&self.layout.program, &self.layout.frame.homes[id]);
        let routine = &program.routines[id];
        let mut room = Room { homes, pieces: Tally::default(), taken: BTreeMap::new() };
        room.taken.insert(self.layout.frame.token.range.start, self.layout.frame.token.range.end);
        for (point, change) in program.waits[id].changes() {
            let (block, site) = (routine.points[point], routine.site(routine.points[point]));
            let overlap = |bit| CheckError::Overlap { bit, point: program.show_point(id, point) };
            for (item, is_in) in change.iter() {
                match routine.atom(item) {
                    Some(atom) if homes.in_place[atom.piece].is_some() => room.piece(atom.piece, is_in),
                    atom => {
                        let slot = homes.slot(item).ok_or_else(|| lost(self.layout, id, block, item))?;
                        let bytes = atom
                            .filter(|atom| atom.scalar != Some(Scalar::Bool))
                            .map_or(0, |atom| atom.range.len());
                        self.placed(&homes.slots[slot], bytes as u64 * 8)?;
                        room.put(&homes.slots[slot].range, is_in)
                    }
                }
                .map_err(overlap)?;
            }
            let Some((callee, call)) = site else { continue };
            let selector = homes.selector.map(|slot| &homes.slots[slot].range);
            for is_in in [true, false] {
                let handed = call.args.iter().filter_map(|&arg| routine.piece_of(arg));
                handed.into_iter().try_for_each(|piece| room.piece(piece, is_in)).map_err(overlap)?;
                let mut others = self.below.at(id, point, (callee, call)).ranges().iter().chain(selector);
                others.try_for_each(|range| room.put(range, is_in)).map_err(overlap)?;
            }
        }
        Ok(())
    }
}

/// What is in the frame at one point. Putting something in fails with a bit that is taken already.
struct Room<'a> {
    homes: &'a Homes,
    pieces: Tally,
    /// The end of each range, by its start.
    taken: BTreeMap<u64, u64>,
}

impl Room<'_> {
    fn put(&mut self, range: &Range<u64>, is_in: bool) -> Result<(), u64> {
        if !is_in {
            self.taken.remove(&range.start);
            return Ok(());
        }
        if let Some((&start, _)) =
            self.taken.range(..range.end).next_back().filter(|last| *last.1 > range.start)
        {
            return Err(start.max(range.start));
        }
        self.taken.insert(range.start, range.end);
        Ok(())
    }

    /// A piece in place is there once, for however many reasons.
    fn piece(&mut self, piece: PieceId, is_in: bool) -> Result<(), u64> {
        match self.homes.in_place[piece].expand() {
            Some(slot) if self.pieces.put(piece.as_u32(), is_in) => {
                self.put(&self.homes.slots[slot].range, is_in)
            }
            _ => Ok(()),
        }
    }
}

fn lost(layout: &Layout, id: RoutineId, block: Block, item: u32) -> CheckError {
    CheckError::Lost { item: layout.program.show_item(id, item), block: layout.program.show_block(id, block) }
}

/// Fails with a bit that two of `ranges` share.
fn disjoint(mut ranges: Vec<Range<u64>>) -> Result<(), u64> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.windows(2).find(|pair| pair[1].start < pair[0].end).map_or(Ok(()), |pair| Err(pair[1].start))
}
