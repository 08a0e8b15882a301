//! An independent check of a layout.
//!
//! 1. Every slot is aligned and inside the frame. Those of memory, selectors and the token are large enough.
//! 2. What is stored at a point overlaps nothing else there, nor the token, nor anything that a call can use.
//! 3. Nothing that the layout throws away is used. Layout goes backward from the uses; this goes forward from the
//!    losses.
//!
//! It trusts the prepared code, its certified paths, and which slices each instruction touches. It takes from the
//! layout only its claims, and calls none of its liveness, purity, folding or packing. That a narrow number fits
//! its slot is for the check of the split code, which sees the stores and loads.

mod error;
mod footprints;
mod intact;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;

use coro_analysis::Certificate;
use xir_analysis::items::Local;
use xir_core::{Scalar, Verified};

pub use error::CheckError;
use footprints::Footprints;

use crate::coro::CoroLayout;
use crate::delta::Multiset;
use crate::homes::Slot;
use crate::layout::Layout;
use crate::names;

/// Checks `layout` against `module` and `certificate`.
pub fn check(module: &Verified, certificate: &Certificate, layout: &Layout) -> Result<(), CheckError> {
    let _span = tracing::info_span!("layout_check").entered();
    if !layout.is_for(module, certificate) {
        return Err(CheckError::Seal);
    }
    let bits_to_count = |count: usize| u64::from(count.next_power_of_two().ilog2());
    check_slot(layout, layout.token_slot(), bits_to_count(layout.prepared().numbers().suspending.len() + 1))?;
    let mut footprints = Footprints::new(layout);
    for coro in layout.coros().rev().filter(|coro| !coro.points.is_empty()) {
        coro.homes.slots.values().try_for_each(|slot| check_slot(layout, slot, 1))?;
        for (local, slot) in coro.homes.locals_in_place() {
            let size = coro.shapes.size(coro.items.locals[local].shape);
            check_slot(layout, &coro.homes.slots[slot], u64::from(size) * 8)?;
        }
        if let sites @ 2.. = coro.sites().count() {
            check_slot(layout, coro.selector().unwrap_or(&Slot::default()), bits_to_count(sites))?;
        }
        check_points(layout, coro, &footprints)?;
        intact::check(layout, coro)?;
        footprints.add(coro);
    }
    Ok(())
}

/// Rule 1.
fn check_slot(layout: &Layout, slot: &Slot, min_bits: u64) -> Result<(), CheckError> {
    let (Range { start, end }, frame) = (slot.range.clone(), &layout.frame);
    let (width, align) = (end.saturating_sub(start), u64::from(slot.align.max(1)));
    let is_aligned = match width {
        0..8 => start % 8 + width <= 8,
        _ => start.is_multiple_of(align * 8) && width.is_multiple_of(8),
    };
    let tiles =
        frame.bytes.is_multiple_of(frame.align.into()) && u64::from(frame.align).is_multiple_of(align);
    let fits = width >= min_bits.max(slot.bits) && end <= frame.bytes * 8;
    if is_aligned && tiles && fits { Ok(()) } else { Err(CheckError::Misplaced(start..end)) }
}

/// Rule 2.
fn check_points(
    layout: &Layout,
    coro: CoroLayout<'_>,
    footprints: &Footprints<'_>,
) -> Result<(), CheckError> {
    let (source, token) = (layout.certificate.module(), &layout.token_slot().range);
    let mut used =
        Used { coro, locals: Multiset::default(), ends: BTreeMap::from([(token.start, token.end)]) };
    for (point, delta) in coro.saves.deltas() {
        let block = coro.points[point].block;
        let overlap = |bit| CheckError::Overlap { bit, point: names::point(source, coro.coro, point) };
        for (item, is_in) in delta.iter() {
            let slice = coro.items.slice(item);
            if let Some(slice) = slice.filter(|slice| coro.in_place(slice.local).is_some()) {
                used.put_local(slice.local, is_in).map_err(overlap)?;
                continue;
            }
            let slot = coro.slot(item).ok_or_else(|| CheckError::lost(source, coro.coro, block, item))?;
            let bytes =
                slice.filter(|slice| slice.scalar != Some(Scalar::Bool)).map_or(0, |slice| slice.range.len());
            check_slot(layout, slot, bytes as u64 * 8)?;
            used.put(&slot.range, is_in).map_err(overlap)?;
        }
        let Some((callee, call)) = coro.site(block) else { continue };
        for is_in in [true, false] {
            let mut passed = call.args.iter().filter_map(|&arg| coro.items.local(arg));
            passed.try_for_each(|local| used.put_local(local, is_in)).map_err(overlap)?;
            let callee = footprints.of_call(coro, point, callee, call).ranges().iter();
            callee
                .chain(coro.selector().map(|it| &it.range))
                .try_for_each(|it| used.put(it, is_in))
                .map_err(overlap)?;
        }
    }
    Ok(())
}

/// The bits that are in use at one point. Putting something in fails with a bit that is in use already.
struct Used<'a> {
    coro: CoroLayout<'a>,
    locals: Multiset,
    /// The end of each range, by its start.
    ends: BTreeMap<u64, u64>,
}

impl Used<'_> {
    fn put(&mut self, range: &Range<u64>, is_in: bool) -> Result<(), u64> {
        if !is_in {
            self.ends.remove(&range.start);
        } else if let Some((&start, _)) =
            self.ends.range(..range.end).next_back().filter(|it| *it.1 > range.start)
        {
            return Err(start.max(range.start));
        } else {
            self.ends.insert(range.start, range.end);
        }
        Ok(())
    }

    /// An `alloca` in place is there once, for however many reasons.
    fn put_local(&mut self, local: Local, is_in: bool) -> Result<(), u64> {
        match self.coro.in_place(local) {
            Some(slot) if self.locals.put(local.as_u32(), is_in) => self.put(&slot.range, is_in),
            _ => Ok(()),
        }
    }
}
