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
mod link;
mod memory;
mod moves;
mod routine;
mod traps;
mod wrap;

use cranelift_entity::EntityRef;
use x64_alloc::{Allocation, Homes, UnitAllocation};
use x64_image::{Image, Piece};
use x64_target::{Outline, Plan, PlanData, Routine, RoutineId, Unit};

/// The terms on which this encoder is admitted: see `adr/0002-encoder-policy.md`.
pub const POLICY: &str = "1.4.0";

/// Routines and inner loops start at multiples of this. More would cost the loops that run only once or twice.
const ALIGN: u32 = 16;

/// An entry starts a cache line, since a short step may fit in one.
const ENTRY_ALIGN: u32 = 64;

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
    let pieces = plan.try_each_routine(|id, routine| piece(plan, id, routine, &allocation.routines[id]))?;
    let mut image = link::image(plan, &pieces.values().collect::<Vec<_>>())?;
    image.routines.iter_mut().zip(pieces).for_each(|(code, (_, piece))| code.sites = piece.sites);
    Ok(image)
}

/// The bytes of `unit`, to be [linked](link).
pub fn encode_unit(unit: &Unit, allocation: &UnitAllocation) -> Result<Piece, Error> {
    if !allocation.belongs_to(unit) {
        return Err(Error::Foreign);
    }
    piece(unit.id().outline().data(), unit.id().routine(), unit.routine(), allocation.homes())
}

/// The image of the `pieces` of all units of `outline`, in order. Its routines have no sites: those stay in the pieces.
pub fn link(outline: &Outline, pieces: &[&Piece]) -> Result<Image, Error> {
    link::image(outline.data(), pieces)
}

fn piece(plan: &PlanData, id: RoutineId, routine: &Routine, homes: &Homes) -> Result<Piece, Error> {
    // The entries come first, so each routine need only pad itself for the next.
    let align = if id.index() + 1 < plan.entries.len() { ENTRY_ALIGN } else { ALIGN };
    routine::encode(plan, routine, homes, align)
        .map_err(|routine::Unsupported| Error::Unsupported(routine.name.clone()))
}
