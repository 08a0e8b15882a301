//! The seven frozen limits.

use std::fmt;

use crate::Fault;

/// Something that one realization may have only so much of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// Sites of the census.
    Sites,
    /// Transitions.
    Transitions,
    /// Atoms of all transitions.
    Atoms,
    /// Fixups.
    Fixups,
    /// Bytes that the atoms would take.
    LayoutBytes,
    /// Units of work for the verifier.
    ReplayWork,
    /// Bytes of the canonical encoding.
    EvidenceBytes,
}

impl Limit {
    /// The most that is allowed.
    pub const fn most(self) -> u64 {
        match self {
            Self::Sites => 1_000_000,
            Self::Transitions | Self::Fixups => 4_096,
            Self::Atoms => 65_536,
            Self::LayoutBytes => 64 << 20,
            Self::ReplayWork => 2_000_000,
            Self::EvidenceBytes => 32 << 20,
        }
    }

    /// `count + more`, if that is allowed.
    #[inline]
    pub(crate) fn add(self, count: u64, more: usize) -> Result<u64, Fault> {
        count.checked_add(more as u64).filter(|&sum| sum <= self.most()).ok_or(Fault::Limit(self))
    }

    /// `count`, if that is allowed.
    pub(crate) fn admit(self, count: usize) -> Result<u64, Fault> {
        self.add(0, count)
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sites => "sites",
            Self::Transitions => "transitions",
            Self::Atoms => "atoms",
            Self::Fixups => "fixups",
            Self::LayoutBytes => "bytes of transitions",
            Self::ReplayWork => "units of replay work",
            Self::EvidenceBytes => "bytes of evidence",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Limit::*;
    use super::*;

    #[test]
    fn each_counter_stops_at_its_frozen_bound_and_never_wraps() {
        let frozen = [
            (Sites, 1_000_000),
            (Transitions, 4_096),
            (Atoms, 65_536),
            (Fixups, 4_096),
            (LayoutBytes, 67_108_864),
            (ReplayWork, 2_000_000),
            (EvidenceBytes, 33_554_432),
        ];
        for (limit, most) in frozen {
            assert_eq!(limit.add(most - 1, 1), Ok(most));
            assert_eq!(limit.admit(most as usize), Ok(most));
            for refused in [limit.add(most, 1), limit.admit(most as usize + 1), limit.add(u64::MAX, 2)] {
                assert_eq!(refused, Err(Fault::Limit(limit)));
            }
        }
    }
}
