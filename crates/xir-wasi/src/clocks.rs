//! A program's clocks. All but the real time are its own, and stand still while it is saved.

use rustix::time::{ClockId, clock_getres, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::abi::{NANOS_PER_SECOND, timestamp};
use crate::errno::Errno;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Clock {
    Real,
    Monotonic,
    /// The processor time of the host's process. A program is one thread, so its thread's is the same.
    Processor,
}

impl Clock {
    pub(crate) fn numbered(id: u32) -> Result<Self, Errno> {
        match id {
            0 => Ok(Self::Real),
            1 => Ok(Self::Monotonic),
            2 | 3 => Ok(Self::Processor),
            _ => Err(Errno::INVAL),
        }
    }

    pub(crate) fn resolution(self) -> u64 {
        let step = clock_getres(self.id());
        timestamp(step.tv_sec, step.tv_nsec).max(1)
    }

    fn of_system(self) -> u64 {
        let time = clock_gettime(self.id());
        timestamp(time.tv_sec, time.tv_nsec)
    }

    fn id(self) -> ClockId {
        match self {
            Self::Real => ClockId::Realtime,
            Self::Monotonic => ClockId::Monotonic,
            Self::Processor => ClockId::ProcessCPUTime,
        }
    }
}

/// What the program's own clocks show, in nanoseconds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Times {
    monotonic: u64,
    processor: u64,
}

/// What to add to the system's clocks, modulo 2⁶⁴.
#[derive(Debug)]
pub(crate) struct Clocks(Times);

impl Clocks {
    /// Clocks that show `times` now.
    pub(crate) fn showing(times: Times) -> Self {
        Self(Times {
            monotonic: times.monotonic.wrapping_sub(Clock::Monotonic.of_system()),
            processor: times.processor.wrapping_sub(Clock::Processor.of_system()),
        })
    }

    pub(crate) fn times(&self) -> Times {
        Times { monotonic: self.now(Clock::Monotonic), processor: self.now(Clock::Processor) }
    }

    pub(crate) fn now(&self, clock: Clock) -> u64 {
        clock.of_system().wrapping_add(match clock {
            Clock::Real => 0,
            Clock::Monotonic => self.0.monotonic,
            Clock::Processor => self.0.processor,
        })
    }
}

impl Default for Clocks {
    /// Go's runtime takes a monotonic time of 0 for a broken clock.
    fn default() -> Self {
        Self::showing(Times { monotonic: NANOS_PER_SECOND, processor: 0 })
    }
}
