//! Instances on vector lanes.
//!
//! A round starts new instances in the free positions of the pool, runs each token's routine in the tokens' order,
//! and retires what has returned. The routines do the rest, and call back only for a trap or for scalar work.

mod scalar;

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use lanes_target::Isa;
use lanes_target::memory::{RETURNED, STEPS, WINDOWS};

use self::scalar::Scalar;
use super::persistent::spread;
use super::{Batch, Report, Supervisor, Threads, run_each};
use crate::native::{self, RowPool};
use crate::{Lanes, Session};

/// How a batch used the vector lanes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LaneUse {
    /// The instruction set, or why the instances ran one at a time.
    pub isa: Result<Isa, Box<str>>,
    /// How many times a routine ran on a vector of instances.
    pub vectors: u64,
    /// How many instances those vectors held in all.
    pub steps: u64,
    /// What was done lane by lane, and for how many lanes, by name.
    pub lane_by_lane: std::collections::BTreeMap<String, u64>,
}

impl LaneUse {
    fn new(isa: Result<Isa, &str>) -> Self {
        Self { isa: isa.map_err(Box::from), vectors: 0, steps: 0, lane_by_lane: Default::default() }
    }

    /// The share of lanes that held an instance as a routine began, from 0 to 1. Branches within it idle more.
    pub fn share(&self) -> Option<f64> {
        let lanes = self.vectors * u64::from(self.isa.as_ref().ok()?.lanes());
        (lanes != 0).then(|| self.steps as f64 / lanes as f64)
    }

    pub(super) fn add(&mut self, other: Self) {
        self.vectors += other.vectors;
        self.steps += other.steps;
        other
            .lane_by_lane
            .into_iter()
            .for_each(|(what, count)| *self.lane_by_lane.entry(what).or_default() += count);
    }
}

/// Runs the instances on this thread's vector lanes, or one at a time if [`Report::lanes`] says why.
///
/// An instance's suspension is shown to `host`, and its `queued` handlers run, only just before its next step.
pub fn lanes(program: &Lanes, batch: &Batch<'_>, host: impl Supervisor) -> Report {
    let _span = tracing::info_span!("lanes").entered();
    work(program, batch, host, batch.instances(), &AtomicU32::new(batch.instances.end), usize::MAX)
}

/// As [`lanes`], on threads that each have a pool, and a host from `host`.
pub fn lanes_on_threads<H: Supervisor>(
    program: &Lanes,
    batch: &Batch<'_>,
    options: &Threads,
    host: impl Fn() -> H + Sync,
) -> Report {
    let _span = tracing::info_span!("lanes").entered();
    let width = program.isa().map_or(1, |isa| isa.lanes() as usize);
    // No thread may fill its pool while others have nothing.
    let most = batch.instances.len().div_ceil(options.count.get()).next_multiple_of(width);
    spread(batch, options, width, |instances, end| work(program, batch, host(), instances, end, most))
}

/// Runs `instances` while they are below `end`, with at most `most` of them at once.
fn work(
    program: &Lanes,
    batch: &Batch<'_>,
    host: impl Supervisor,
    instances: impl Iterator<Item = u32>,
    end: &AtomicU32,
    most: usize,
) -> Report {
    let pool = program.vector().and_then(|vector| match RowPool::new(vector, batch.buffers) {
        _ if !native::floats_are_default() => Err("this thread's floating-point modes are not the default"),
        Some(pool) if host.watches() && pool.columns().frame.len() > scalar::WATCHED_WORDS => {
            Err("the host watches each suspension of a large frame")
        }
        pool => pool.ok_or("a buffer has 2^31 elements or more"),
    });
    let pool = match pool {
        Ok(pool) => pool,
        Err(reason) => {
            let report =
                run_each(program.scalar(), batch, host, instances, |instance| instance < end.load(Relaxed));
            return Report { lanes: Some(LaneUse::new(Err(reason))), ..report };
        }
    };
    match Session::new(program.scalar(), batch.buffers, host) {
        Ok(session) => {
            rounds(&pool, Scalar::new(program, &pool, session, batch, end), instances.fuse(), most)
        }
        Err(fault) => Report::failed(batch, fault),
    }
}

/// With more tokens than this, a round first finds out at which of them any instance waits.
const FEW_TOKENS: u32 = 16;

fn rounds<H: Supervisor>(
    pool: &RowPool<'_>,
    mut scalar: Scalar<'_, H>,
    mut instances: impl Iterator<Item = u32>,
    most: usize,
) -> Report {
    let (start, most, mut starts) = (*pool.states().end(), most.min(pool.capacity()), 0);
    loop {
        scalar.catch_up();
        let room = most.saturating_sub(pool.len());
        let admitted =
            instances.by_ref().take(room).map_while(|instance| scalar.admit(instance, start)).count();
        if admitted != 0 {
            let before = pool.long(STEPS);
            pool.run(start, &mut || scalar.serve());
            starts += pool.long(STEPS) - before;
        } else if pool.len() == 0 {
            break;
        } else if room != 0 {
            pool.close_up();
        }
        for token in (1..start).filter(|&token| start <= FEW_TOKENS || pool.holds(token)) {
            scalar.attend(token);
            pool.run(token, &mut || scalar.serve());
            scalar.readmit();
        }
        pool.take(RETURNED, |at| scalar.retire(at));
    }
    let (mut report, lane_by_lane) = scalar.finish();
    // Each step but the first of an instance follows a suspension.
    report.suspensions += pool.long(STEPS) - starts;
    let (vectors, steps) = (pool.long(WINDOWS), pool.long(STEPS));
    Report { lanes: Some(LaneUse { isa: Ok(pool.isa()), vectors, steps, lane_by_lane }), ..report }
}
