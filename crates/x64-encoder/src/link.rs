//! Lays the routines end to end, adds the tables, and fills in the distances between them.

use cranelift_entity::EntityRef;
use x64_image::{Code, Image, Piece, Relocation};
use x64_target::PlanData;

use crate::Error;

/// The image of the `pieces` of `plan`, without their sites.
pub(crate) fn image(plan: &PlanData, pieces: &[&Piece]) -> Result<Image, Error> {
    let tables = plan.tables.values().map(|table| table.len() + 8);
    let tables = tables.chain(plan.call_tables.values().map(|entries| 4 * entries.len() + 8));
    let size: usize = pieces.iter().map(|piece| piece.bytes.len()).chain(tables).sum();
    if i32::try_from(size).is_err() {
        return Err(Error::TooLarge);
    }

    let mut image = Image::default();
    image.bytes.reserve_exact(size);
    for piece in pieces {
        let start = image.bytes.len() as u32;
        image.bytes.extend_from_slice(&piece.bytes);
        image.routines.push(Code::new(start..image.bytes.len() as u32, Vec::new()));
    }
    for table in plan.tables.values() {
        image.bytes.resize(image.bytes.len().next_multiple_of(8), 0);
        image.tables.push(image.bytes.len() as u32);
        image.bytes.extend_from_slice(table);
    }
    for entries in plan.call_tables.values() {
        image.bytes.resize(image.bytes.len().next_multiple_of(8), 0);
        let start = image.bytes.len() as u32;
        image.call_tables.push(start);
        for entry in entries {
            let routine = image.routines.get(entry.index()).ok_or(Error::Foreign)?;
            image.bytes.extend(routine.bytes.start.wrapping_sub(start).to_le_bytes());
        }
    }
    let mut start = 0;
    for piece in pieces {
        for &Relocation { at, symbol } in &piece.relocations {
            let (at, address) = (start + at as usize, image.address(symbol).ok_or(Error::Foreign)?);
            let field = image.bytes.get_mut(at..at + 4).ok_or(Error::Foreign)?;
            field.copy_from_slice(&address.wrapping_sub(at as u32 + 4).to_le_bytes());
        }
        start += piece.bytes.len();
    }
    Ok(image)
}
