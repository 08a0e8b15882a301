//! Registers for a vector plan, and an independent check of them.
//!
//! Each virtual register has one [`Home`] for its whole life: a machine register, or a slot in memory. Under masks
//! both arms of a branch run, so lives have no holes to exploit, and most instructions can read a slot directly.
//!
//! These registers are the vector code's own. This crate knows nothing of the scalar bank, of bytes, or of the proof.

mod check;
mod linear;
mod pressure;

use lanes_target::{Class, Isa, Plan, Reg};
use xir_core::entity::PrimaryMap;

pub use check::{Error, check};

/// The general register that holds the address of the plan's memory: RDI.
pub const MEMORY: u8 = 7;

/// The registers of `bank` that are no home. One step of the plan may use them as it likes.
pub fn scratch(bank: Class) -> &'static [u8] {
    match bank {
        Class::Vector => &[0, 1],
        // K0 cannot mask an instruction.
        Class::Mask => &[1, 0],
        Class::Scalar => &[0, 1, 2],
    }
}

/// The registers of `bank` that can be homes.
pub fn allocatable(isa: Isa, bank: Class) -> impl Iterator<Item = u8> + Clone {
    const STACK: u8 = 4;
    let count = match (bank, isa) {
        (Class::Mask, _) => 8,
        (Class::Vector, Isa::Avx512) => 32,
        _ => 16,
    };
    (scratch(bank).len() as u8..count)
        .filter(move |&reg| bank != Class::Scalar || reg != STACK && reg != MEMORY)
}

/// Where a virtual register lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Home {
    /// The machine register of this number, in its bank.
    Register(u8),
    /// The vector of this number behind the plan's memory.
    Slot(u32),
}

/// The homes of one routine's registers. One that the routine never mentions has any.
pub type Homes = PrimaryMap<Reg, Home>;

/// A plan with homes that [`check`] has accepted.
#[derive(Clone, Debug)]
pub struct Allocation {
    plan: Plan,
    homes: Vec<Homes>,
    slots: u32,
}

impl Allocation {
    /// The plan.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The homes of each routine.
    pub fn homes(&self) -> &[Homes] {
        &self.homes
    }

    /// Where `slot` is in the memory.
    pub fn slot_offset(&self, slot: u32) -> u32 {
        self.plan.memory().bytes() as u32 + slot * self.plan.isa().vector_bytes()
    }

    /// The size of the memory, with the slots.
    pub fn memory_bytes(&self) -> u32 {
        self.slot_offset(self.slots)
    }
}

/// Homes for each routine of `plan`, which are still to be [checked](check).
pub fn allocate(plan: &Plan) -> Vec<Homes> {
    let _span = tracing::info_span!("lanes_alloc").entered();
    plan.routines().iter().map(|routine| linear::allocate(plan.isa(), routine)).collect()
}
