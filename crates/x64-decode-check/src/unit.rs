//! The check in two steps, so that a routine's plan can be dropped before the image exists.

use x64_alloc::UnitAllocation;
use x64_image::{Image, Piece};
use x64_target::{Outline, Unit, UnitId};

use crate::{Checked, Error, Notes, link, require, routine};

/// A piece that does what its unit says, once its relocations are filled in.
#[derive(Debug)]
pub struct CheckedUnit {
    unit: UnitId,
    piece: Piece,
    notes: Notes,
}

impl CheckedUnit {
    /// The piece.
    pub fn piece(&self) -> &Piece {
        &self.piece
    }
}

/// Checks that `piece` is the code of `unit` under `allocation`.
pub fn check_unit(unit: &Unit, allocation: &UnitAllocation, piece: Piece) -> Result<CheckedUnit, Error> {
    if !allocation.belongs_to(unit) {
        return Err(Error::Foreign);
    }
    let (plan, routine) = (unit.id().outline().data(), unit.routine());
    let refuse = |(offset, rule)| Error::Site { routine: routine.name.clone(), offset, rule };
    let references =
        routine::check(plan, routine, allocation.homes(), &piece.bytes, &piece.sites).map_err(refuse)?;
    require(references == piece.relocations, "its relocations are not its references")
        .map_err(|rule| refuse((0, rule)))?;
    Ok(CheckedUnit { unit: unit.id().clone(), piece, notes: Notes::of(routine) })
}

/// Checks that `image` is all `units` of `outline`, linked in order, and gives it their sites.
pub fn check_linked(outline: &Outline, units: Vec<CheckedUnit>, mut image: Image) -> Result<Checked, Error> {
    if !outline.is_covered_by(units.iter().map(|it| &it.unit)) {
        return Err(Error::Foreign);
    }
    link::outline(outline.data(), units.len(), &image).map_err(Error::Outline)?;
    let mut routines = Vec::with_capacity(units.len());
    for (at, CheckedUnit { piece, notes, .. }) in units.into_iter().enumerate() {
        let bytes = image.routines[at].bytes.clone();
        link::unchanged(&image.bytes[bytes.start as usize..bytes.end as usize], &piece)
            .and_then(|()| link::resolved(&image, bytes.start, &piece.relocations))
            .map_err(|rule| Error::Site { routine: notes.name.clone(), offset: bytes.start, rule })?;
        image.routines[at].sites = piece.sites;
        routines.push(notes);
    }
    Ok(Checked::new(outline.data(), outline.uses_arena(), image, routines))
}
