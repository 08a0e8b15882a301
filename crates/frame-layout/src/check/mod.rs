//! An independent check of a layout.
//!
//! It reads the routines and their certified paths, and believes nothing that was derived from them:
//!
//! 1. Every slot is aligned, inside the frame, and large enough.
//! 2. What is stored at a point overlaps nothing else there, nor the token, nor anything of a callee.
//! 3. Nothing that the layout throws away is used. Layout goes backward from the uses; this goes forward from the
//!    losses. A wait loses all that is not stored, passed again or recomputed. A write to a piece in place loses
//!    the pieces that share its room.

mod intact;
#[cfg(test)]
mod tests;

use std::ops::Range;

use coro_analysis::Certificate;
use xir_core::entity::SecondaryMap;
use xir_core::{Block, Scalar, Verified};

use crate::Layout;
use crate::frame::{Bits, Slot};
use crate::routine::{PieceId, PointId, RoutineId};
use crate::set::Set;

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
    let mut checker = Checker { layout, below: SecondaryMap::new() };
    checker.placed(&frame.token, 1)?;
    if frame.token.width() < 32 && layout.program.numbers.suspending.len() >> frame.token.width() != 0 {
        return Err(CheckError::Misplaced(frame.token.range.clone()));
    }
    layout.program.routines.keys().rev().try_for_each(|id| checker.routine(id))
}

struct Checker<'a> {
    layout: &'a Layout,
    /// For each routine that is checked, the bits of all its slots and of its callees'.
    below: SecondaryMap<RoutineId, Bits>,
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
        routine.points.keys().try_for_each(|point| self.point(id, point))?;
        intact::check(self.layout, id)?;

        let own = homes.slots.values().map(|slot| slot.range.clone());
        let mut below: Bits = own.collect();
        routine.sites().for_each(|(_, callee)| below.unite(&self.below[callee]));
        self.below[id] = below;
        Ok(())
    }

    /// Rule 2.
    fn point(&self, id: RoutineId, point: PointId) -> Result<(), CheckError> {
        let (program, homes) = (&self.layout.program, &self.layout.frame.homes[id]);
        let routine = &program.routines[id];
        let (block, site) = (routine.points[point], routine.site(routine.points[point]));
        let (mut slots, mut pieces) = (Vec::new(), Set::default());
        for item in program.waits[id].points[point].stored.iter() {
            match routine.atom(item) {
                Some(atom) if homes.in_place[atom.piece].is_some() => _ = pieces.insert(atom.piece.as_u32()),
                atom => {
                    let slot = homes.slot(item).ok_or_else(|| lost(self.layout, id, block, item))?;
                    let bytes = atom
                        .filter(|atom| atom.scalar != Some(Scalar::Bool))
                        .map_or(0, |atom| atom.range.len());
                    self.placed(&homes.slots[slot], bytes as u64 * 8)?;
                    slots.push(slot);
                }
            }
        }
        let handed = site.iter().flat_map(|(_, call)| &call.args).filter_map(|&arg| routine.places.get(arg));
        pieces.extend(handed.filter_map(|place| Some(routine.piece(place.root)?.as_u32())));
        slots.extend(pieces.iter().filter_map(|piece| homes.in_place[PieceId::from_u32(piece)].expand()));
        slots.extend(site.and(homes.selector));
        let mut ranges: Vec<_> = slots.iter().map(|&slot| homes.slots[slot].range.clone()).collect();
        ranges.extend(site.iter().flat_map(|&(callee, _)| self.below[callee].ranges()).cloned());
        ranges.push(self.layout.frame.token.range.clone());
        disjoint(ranges).map_err(|bit| CheckError::Overlap { bit, point: program.show_point(id, point) })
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
