//! Worker threads that take instances in batches.

use std::num::NonZero;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::{iter, panic, thread};

use super::{Batch, Report, Supervisor, run_each};
use crate::Engine;

/// The options of [`persistent`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Threads {
    /// How many workers there are at most; by default one for each core.
    pub count: NonZero<usize>,
    /// The size of each worker's stack, which bounds recursion in machine code.
    pub stack_bytes: usize,
}

impl Default for Threads {
    fn default() -> Self {
        Self {
            count: thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN),
            stack_bytes: 256 << 20,
        }
    }
}

/// Each worker takes about this many shares, so that the last ones end close together.
const SHARES: u64 = 64;

/// The most instances in one share.
const SHARE_LIMIT: u64 = 1024;

/// Runs the instances on threads, each with a host of its own from `host`.
///
/// A panic in a host ends the other workers at their next suspension, and then goes on in the caller.
pub fn persistent<E: Engine + Sync, H: Supervisor>(
    engine: &E,
    batch: &Batch<'_>,
    options: &Threads,
    host: impl Fn() -> H + Sync,
) -> Report {
    let _span = tracing::info_span!("persistent").entered();
    spread(batch, options, 1, |instances, end| {
        run_each(engine, batch, host(), instances, |instance| instance < end.load(Relaxed))
    })
}

/// Runs `worker` on threads. Each gets instances in shares that are multiples of `unit`, and the number from which
/// faults have ended them.
pub(super) fn spread(
    batch: &Batch<'_>,
    options: &Threads,
    unit: usize,
    worker: impl Fn(&mut dyn Iterator<Item = u32>, &AtomicU32) -> Report + Sync,
) -> Report {
    let total = batch.instances.len();
    let workers = options.count.get().min(total.div_ceil(unit)).max(1);
    let share =
        (total as u64 / (workers as u64 * SHARES)).clamp(1, SHARE_LIMIT).next_multiple_of(unit as u64);
    let (next, end) = (AtomicU64::new(batch.instances.start.into()), AtomicU32::new(batch.instances.end));

    let work = || {
        let wanted = |instance| instance < end.load(Relaxed);
        let shares =
            iter::repeat_with(|| next.fetch_add(share, Relaxed)).flat_map(|first| first..first + share);
        let mut instances =
            shares.map_while(|instance| u32::try_from(instance).ok().filter(|&it| wanted(it)));
        // Until the worker says otherwise, as it does not when it panics, its end is the end of all.
        let mut ending = EndAt { end: &end, instance: 0 };
        let report = worker(&mut instances, &end);
        ending.instance = report.fault.as_ref().map_or(u32::MAX, |&(instance, _)| instance);
        report
    };
    thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().stack_size(options.stack_bytes).spawn_scoped(scope, work).ok();
        // Where the system gives fewer threads, those that it gave do all the work.
        let threads: Vec<_> = (0..workers).map_while(spawn).collect();
        let mut all = if threads.is_empty() { work() } else { Report::default() };
        for thread in threads {
            let report = thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
            all.suspensions = all.suspensions.wrapping_add(report.suspensions);
            match (&mut all.lanes, report.lanes) {
                (Some(all), Some(more)) => all.add(more),
                (all, more) => *all = all.take().or(more),
            }
            if let Some((instance, fault)) = report.fault {
                all.blame(instance, fault);
            }
        }
        all
    })
}

/// When dropped, ends the instances from `instance` on.
struct EndAt<'a> {
    end: &'a AtomicU32,
    instance: u32,
}

impl Drop for EndAt<'_> {
    fn drop(&mut self) {
        self.end.fetch_min(self.instance, Relaxed);
    }
}
