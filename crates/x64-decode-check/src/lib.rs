//! Decodes an image with `iced-x86` and holds every byte against the target plan and the allocation.
//!
//! Each site is run on symbols, and what it did is compared with what the plan asks of it:
//!
//! - its result is the same term: the same operation, width, condition, immediate, address and operands;
//! - it touches memory, branches and calls exactly as asked, in that order;
//! - it writes nothing else but its row of the clobber catalog, and a copy nothing but scratch;
//! - control leaves it for the first byte of the right site, with the stack and saved registers in order.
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
mod machine;
mod map;
mod routine;
mod term;

use cranelift_entity::EntityRef;
use x64_alloc::Allocation;
use x64_image::Image;
use x64_target::{Bank, Lowered};
pub use x64_target::{Hook, Param, Signature, abi};
use xir_core::Trap;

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
        /// Where the site starts in the image.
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
    map::outline(plan, &image).map_err(Error::Outline)?;
    plan.try_each_routine(|id, routine| {
        routine::check(plan, routine, &allocation.routines[id], &image, &image.routines[id.index()])
            .map_err(|(offset, rule)| Error::Site { routine: routine.name.clone(), offset, rule })
    })?;
    Ok(Checked {
        image,
        names: plan.routines.values().map(|routine| routine.name.clone()).collect(),
        entries: plan.entries.clone(),
        externs: plan.externs.clone(),
        traps: plan.traps().collect(),
        uses_arena: plan.uses_arena(),
        uses_floats: plan
            .routines
            .values()
            .any(|it| it.words.keys().any(|word| it.bank(word) == Bank::Float)),
    })
}

impl Checked {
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
