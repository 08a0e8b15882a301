//! Both stages for one routine on its own.

use x64_target::Unit;
use xir_core::Seal;

use crate::{Error, Homes, TailState, allocate, allocation, logical};

/// The logical plan of one unit, verified and sealed.
#[derive(Debug)]
pub struct UnitLogical {
    unit: Seal,
    state: TailState,
    seal: Seal,
}

/// The allocation of one unit, checked and sealed.
#[derive(Debug)]
pub struct UnitAllocation {
    logical: UnitLogical,
    homes: Homes,
    seal: Seal,
}

/// As [`crate::plan`].
pub fn plan_unit(unit: &Unit) -> Result<UnitLogical, Error> {
    let state = logical::state(unit.routine());
    Ok(UnitLogical { unit: unit.seal(), seal: logical::seal(unit.routine(), &state)?, state })
}

/// As [`crate::allocate`].
pub fn allocate_unit(unit: &Unit, logical: UnitLogical) -> Result<UnitAllocation, Error> {
    if logical.unit != unit.seal() {
        return Err(Error::Foreign(allocation::STAGE));
    }
    let homes = allocate::routine(unit.routine(), &logical.state);
    Ok(UnitAllocation { seal: allocation::seal(unit.routine(), &logical.state, &homes)?, logical, homes })
}

impl UnitLogical {
    /// The routine's state at its edges.
    pub fn state(&self) -> &TailState {
        &self.state
    }

    /// What [`crate::Logical::routine_seal`] would give for it.
    pub fn seal(&self) -> Seal {
        self.seal
    }
}

impl UnitAllocation {
    /// Whether it was made for `unit`.
    pub fn belongs_to(&self, unit: &Unit) -> bool {
        self.logical.unit == unit.seal()
    }

    /// The logical plan that it was checked against.
    pub fn logical(&self) -> &UnitLogical {
        &self.logical
    }

    /// The routine's homes.
    pub fn homes(&self) -> &Homes {
        &self.homes
    }

    /// What [`crate::Allocation::routine_seal`] would give for it.
    pub fn seal(&self) -> Seal {
        self.seal
    }
}
