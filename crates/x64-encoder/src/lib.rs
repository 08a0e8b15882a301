//! Encodes a target plan and its allocation as x86-64 bytes, for processors with SSE4.1 and POPCNT.
//!
//! This crate knows nothing of the template proof, and nobody trusts its output until it has been decoded
//! and checked.
//!
//! ```
//! let module = xir_core::Module::parse("xir 1\nfn @nothing() {\ns:\nret\n}")?;
//! let plan = x64_target::lower(&module, &["nothing"])?;
//! let allocation = x64_alloc::allocate(&plan, &x64_alloc::plan(&plan)?)?;
//! let image = x64_encoder::encode(&plan, &allocation)?;
//! assert_eq!(image.bytes[..3], [0x31, 0xc0, 0xc3]); // xor eax, eax; ret
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod asm;
mod buffer;
mod control;
mod exits;
mod float;
mod int;
mod memory;
mod moves;
mod routine;
mod wrap;

use cranelift_entity::EntityRef;
use x64_alloc::Allocation;
use x64_image::{Code, Image, Site, SiteKind};
use x64_target::Plan;

use crate::buffer::{Link, Target};

/// The terms on which this encoder is admitted: see `adr/0002-encoder-policy.md`.
pub const POLICY: &str = "1.4.0";

/// Routines and inner loops start at multiples of this. More would cost the loops that run only once or twice.
const ALIGN: usize = 16;

/// An entry starts a cache line, since a short step may fit in one.
const ENTRY_ALIGN: usize = 64;

/// Why a plan cannot be encoded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The allocation was made for another plan.
    #[error("the allocation belongs to another plan")]
    Foreign,
    /// The routine holds an instruction that this release cannot encode.
    #[error("@{0} holds an instruction that the encoder does not know")]
    Unsupported(String),
    /// A 32-bit jump could not span the image.
    #[error("the code and tables are over the limit of 2 GiB")]
    TooLarge,
}

/// The image of `plan`.
pub fn encode(plan: &Plan, allocation: &Allocation) -> Result<Image, Error> {
    let _span = tracing::info_span!("encode").entered();
    if allocation.plan != plan.seal() {
        return Err(Error::Foreign);
    }
    let pieces = plan.try_each_routine(|id, routine| {
        routine::encode(plan, routine, &allocation.routines[id])
            .map_err(|routine::Unsupported| Error::Unsupported(routine.name.clone()))
    })?;
    let tables = plan.tables.values().map(|table| table.len() + 8);
    let tables = tables.chain(plan.call_tables.values().map(|entries| 4 * entries.len() + 8));
    let size: usize = pieces.values().map(|piece| piece.bytes.len() + ENTRY_ALIGN).chain(tables).sum();
    if i32::try_from(size).is_err() {
        return Err(Error::TooLarge);
    }

    let mut image = Image::default();
    image.bytes.reserve_exact(size);
    let mut links = Vec::new();
    for (id, mut piece) in pieces {
        let start = image.bytes.len() as u32;
        image.bytes.extend(piece.bytes);
        // The next routine's alignment.
        let align = if id.index() + 1 < plan.entries.len() { ENTRY_ALIGN } else { ALIGN };
        if !image.bytes.len().is_multiple_of(align) {
            piece.sites.push(Site::new(image.bytes.len() as u32 - start, SiteKind::Padding));
            image.bytes.resize(image.bytes.len().next_multiple_of(align), 0xcc);
        }
        image.routines.push(Code::new(start..image.bytes.len() as u32, piece.sites));
        links.push((start, piece.links));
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
        let distances = entries.iter().map(|id| image.routines[id.index()].bytes.start.wrapping_sub(start));
        image.bytes.extend(distances.flat_map(u32::to_le_bytes));
    }
    for (start, links) in links {
        for Link { at, target } in links {
            let address = match target {
                Target::Routine(id) => image.routines[id.index()].bytes.start,
                Target::Table(id) => image.tables[id.index()],
                Target::CallTable(id) => image.call_tables[id.index()],
                Target::Mark(_) => continue,
            };
            let distance = address.wrapping_sub(start + at + 4);
            image.bytes[(start + at) as usize..][..4].copy_from_slice(&distance.to_le_bytes());
        }
    }
    Ok(image)
}
