//! Decodes an image with `iced-x86` and holds every byte against the target plan and the allocation.
//!
//! Each site is run on symbols, and what it did is compared with what the plan asks of it:
//!
//! - its result is the same term: the same operation, width, condition, immediate, address and operands;
//! - it touches memory, branches and calls exactly as asked, in that order;
//! - it writes nothing else but its row of the clobber catalog, and a copy nothing but scratch;
//! - control leaves it for the first byte of the right site, with the stack and saved registers in order.
//!
//! A routine is checked on its own, with its references to other routines and to tables as symbols. Those are then
//! held against the image.
//!
//! This crate knows nothing of the encoder or of the template proof, and reads none of the allocation's steps.
//!
//! ```
//! let module = xir_core::Module::parse("xir 1\nfn @nothing() {\ns:\nret\n}")?;
//! let plan = x64_target::lower(&module, &["nothing"])?;
//! let allocation = x64_alloc::allocate(&plan, &x64_alloc::plan(&plan)?)?;
//! let mut image = x64_encoder::encode(&plan, &allocation)?;
//! assert!(x64_decode_check::check(&plan, &allocation, image.clone()).is_ok());
//! image.bytes[0] ^= 8;
//! assert!(x64_decode_check::check(&plan, &allocation, image).is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod call;
mod control;
mod execute;
mod exits;
mod inst;
mod jumps;
mod link;
mod machine;
mod map;
mod routine;
mod term;
mod unit;

use std::ops::Range;

use cranelift_entity::EntityRef;
use x64_alloc::Allocation;
use x64_image::{Code, Image};
use x64_target::{Bank, Lowered, PlanData, Routine};
pub use x64_target::{Hook, Param, Signature, abi};
use xir_core::Trap;

pub use crate::unit::{CheckedUnit, check_linked, check_unit};

/// Why an image is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The allocation was made for another plan.
    #[error("the allocation belongs to another plan")]
    Foreign,
    /// The image does not consist of the plan's routines and tables.
    #[error("the image is malformed: {0}")]
    Outline(&'static str),
    /// A site is not what the plan calls for.
    #[error("the code of @{routine} is wrong in the site at {offset:#x}: {rule}")]
    #[non_exhaustive]
    Site {
        /// The routine's name.
        routine: String,
        /// Where the site starts in the image, or in its unit if that is not yet linked.
        offset: u32,
        /// What is wrong.
        rule: &'static str,
    },
}

type Result<T = (), E = &'static str> = std::result::Result<T, E>;

#[inline]
fn require(holds: bool, rule: &'static str) -> Result {
    if holds { Ok(()) } else { Err(rule) }
}

/// An image that does what its plan says, made from verified XIR. Only this can be mapped.
#[derive(Clone, Debug)]
pub struct Checked {
    image: Image,
    names: Vec<String>,
    entries: Vec<Signature>,
    externs: Vec<Signature>,
    traps: Vec<Trap>,
    uses_arena: bool,
    uses_floats: bool,
}

/// Checks that `image` is the code of `plan` under `allocation`.
pub fn check(plan: &Lowered, allocation: &Allocation, image: Image) -> Result<Checked, Error> {
    let _span = tracing::info_span!("decode_check").entered();
    if allocation.plan != plan.seal() {
        return Err(Error::Foreign);
    }
    link::outline(plan, plan.routines.len(), &image).map_err(Error::Outline)?;
    let notes = plan.try_each_routine(|id, routine| {
        let Code { bytes: Range { start, end }, ref sites, .. } = image.routines[id.index()];
        let refuse = |(offset, rule): (u32, _)| Error::Site {
            routine: routine.name.clone(),
            offset: start + offset,
            rule,
        };
        let bytes = &image.bytes[start as usize..end as usize];
        let references =
            routine::check(plan, routine, &allocation.routines[id], bytes, sites).map_err(refuse)?;
        link::resolved(&image, start, &references).map_err(|rule| refuse((0, rule)))?;
        Ok(Notes::of(routine))
    })?;
    Ok(Checked::new(plan, plan.uses_arena(), image, notes.into()))
}

/// What a host needs to know of one routine.
#[derive(Debug)]
struct Notes {
    name: String,
    traps: Vec<Trap>,
    uses_floats: bool,
}

impl Notes {
    fn of(routine: &Routine) -> Self {
        Self {
            name: routine.name.clone(),
            traps: routine.traps.values().copied().collect(),
            uses_floats: routine.words.keys().any(|word| routine.bank(word) == Bank::Float),
        }
    }
}

impl Checked {
    fn new(plan: &PlanData, uses_arena: bool, image: Image, routines: Vec<Notes>) -> Self {
        Self {
            image,
            entries: plan.entries.clone(),
            externs: plan.externs.clone(),
            traps: routines.iter().flat_map(|it| &it.traps).copied().collect(),
            uses_arena,
            uses_floats: routines.iter().any(|it| it.uses_floats),
            names: routines.into_iter().map(|it| it.name).collect(),
        }
    }

    /// The code.
    pub fn image(&self) -> &Image {
        &self.image
    }

    /// The name of each of the image's routines.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The entry called `name`, and where it starts in the image.
    pub fn entry(&self, name: &str) -> Option<(&Signature, u32)> {
        let mut entries = self.entries.iter().zip(&self.image.routines);
        entries.find(|(entry, _)| entry.name == name).map(|(entry, code)| (entry, code.bytes.start))
    }

    /// What the host must supply, by the number that [`Hook::Extern`] is given.
    pub fn externs(&self) -> &[Signature] {
        &self.externs
    }

    /// Whether the code reaches the arena. If so, the host must give it one: see [`abi::ENV_ARENA_LEN`].
    pub fn uses_arena(&self) -> bool {
        self.uses_arena
    }

    /// Whether the code holds a float anywhere, and so may depend on the processor's floating-point modes.
    pub fn uses_floats(&self) -> bool {
        self.uses_floats
    }

    /// Every trap, by the number in its [`abi::status`].
    pub fn traps(&self) -> &[Trap] {
        &self.traps
    }
}
