//! What a proof covered, in numbers.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The counts of one realization, or of all. They describe templates, not the size of any code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Totals {
    /// Realizations: one for each part of each routine.
    pub realizations: u64,
    /// Sites of the census.
    pub sites: u64,
    /// The sites that are frontiers.
    pub frontiers: u64,
    /// Transitions.
    pub transitions: u64,
    /// Atoms, with the jumps.
    pub atoms: u64,
    /// Atoms that copy, load or store a general register, or give one an immediate.
    pub gpr_atoms: u64,
    /// Atoms that read or write an XMM register.
    pub xmm_atoms: u64,
    /// Atoms that hold an immediate.
    pub immediates: u64,
    /// Atoms that read the frame.
    pub loads: u64,
    /// Atoms that write the frame.
    pub stores: u64,
    /// Fixups.
    pub fixups: u64,
    /// Bytes that the atoms would take.
    pub bytes: u64,
    /// Bytes that the largest transition would take.
    pub largest: u64,
    /// The verifier's work: a unit for each site, each atom, and each word that an edge carries.
    pub work: u64,
}

impl Totals {
    /// The counts of both. Verified counts are within the limits, so their sums cannot overflow.
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            realizations: self.realizations + other.realizations,
            sites: self.sites + other.sites,
            frontiers: self.frontiers + other.frontiers,
            transitions: self.transitions + other.transitions,
            atoms: self.atoms + other.atoms,
            gpr_atoms: self.gpr_atoms + other.gpr_atoms,
            xmm_atoms: self.xmm_atoms + other.xmm_atoms,
            immediates: self.immediates + other.immediates,
            loads: self.loads + other.loads,
            stores: self.stores + other.stores,
            fixups: self.fixups + other.fixups,
            bytes: self.bytes + other.bytes,
            largest: self.largest.max(other.largest),
            work: self.work + other.work,
        }
    }
}

/// One line for each kind of count.
impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { gpr_atoms, xmm_atoms, immediates, loads, stores, .. } = self;
        writeln!(f, "realizations {}", self.realizations)?;
        writeln!(f, "sites {} ({} frontiers)", self.sites, self.frontiers)?;
        writeln!(f, "transitions {}", self.transitions)?;
        write!(f, "atoms {} ({gpr_atoms} GPR, {xmm_atoms} XMM; ", self.atoms)?;
        writeln!(f, "{immediates} immediates, {loads} loads, {stores} stores)")?;
        writeln!(f, "fixups {}", self.fixups)?;
        writeln!(f, "bytes {} (largest transition {})", self.bytes, self.largest)?;
        write!(f, "work {}", self.work)
    }
}
