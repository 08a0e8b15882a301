//! The image as a whole: its routines and tables follow each other, and every reference leads to its symbol.

use cranelift_entity::EntityRef;
use x64_image::{Image, Piece, Relocation};
use x64_target::PlanData;

use crate::{Result, require};

/// So many `routines` and the tables of `plan` follow each other and fill the image.
pub(crate) fn outline(plan: &PlanData, routines: usize, image: &Image) -> Result {
    let counts = [image.routines.len(), image.tables.len(), image.call_tables.len()]
        == [routines, plan.tables.len(), plan.call_tables.len()];
    require(
        counts && i32::try_from(image.bytes.len()).is_ok(),
        "it does not have the plan's routines and tables",
    )?;
    let mut end = 0;
    for code in &image.routines {
        require(
            code.bytes.start as usize == end && !code.bytes.is_empty(),
            "its routines leave a gap or overlap",
        )?;
        end = code.bytes.end as usize;
    }
    let mut follows = |start: u32, table: &[u8]| {
        let start = start as usize;
        let padded = start == end.next_multiple_of(8)
            && image.bytes.get(end..start).is_some_and(|gap| gap.iter().all(|&byte| byte == 0));
        end = start + table.len();
        padded && image.bytes.get(start..end) == Some(table)
    };
    for (&start, table) in image.tables.iter().zip(plan.tables.values()) {
        require(follows(start, table), "a constant table differs")?;
    }
    for (&start, entries) in image.call_tables.iter().zip(plan.call_tables.values()) {
        let distances = entries.iter().map(|id| image.routines[id.index()].bytes.start.wrapping_sub(start));
        require(
            follows(start, &distances.flat_map(u32::to_le_bytes).collect::<Vec<_>>()),
            "a table of routines differs",
        )?;
    }
    require(end == image.bytes.len(), "some bytes belong to nothing")
}

/// Each of `references`, in the routine at `start`, holds the distance to its symbol.
pub(crate) fn resolved(image: &Image, start: u32, references: &[Relocation]) -> Result {
    let leads_there = |&Relocation { at, symbol }: &Relocation| {
        let field = image.bytes[(start + at) as usize..].first_chunk();
        let target = field.map(|&field| (start + at + 4).wrapping_add(u32::from_le_bytes(field)));
        target.is_some() && target == image.address(symbol)
    };
    require(references.iter().all(leads_there), "a call or the address of a table leads to the wrong place")
}

/// `linked` are the bytes of `piece`, but for its relocations.
pub(crate) fn unchanged(linked: &[u8], piece: &Piece) -> Result {
    let fields = || piece.relocations.iter().map(|it| it.at as usize);
    let mut between = [0].into_iter().chain(fields().map(|at| at + 4)).zip(fields().chain([linked.len()]));
    let same = linked.len() == piece.bytes.len()
        && between.all(|(from, to)| linked[from..to] == piece.bytes[from..to]);
    require(same, "a routine is not the one that was checked")
}
