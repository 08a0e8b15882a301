//! Ways to run many instances of one root over shared buffers.
//!
//! | Scheduler | Order |
//! |---|---|
//! | [`serial`] | one instance after another. On an engine for a *fused* module, this is the fused scheduler |
//! | [`wavefront`] | a bounded pool of instances, token by token |
//! | [`persistent`] | threads that take instances in batches |
//! | [`lanes`], [`lanes_on_threads`] | 8 or 16 instances at a time, in vector code |
//!
//! # Buffers that instances share
//!
//! If no instance writes an element that another reads or writes, every scheduler leaves the same buffers.
//! Otherwise the result depends on the order, and under [`persistent`] a read may mix the bytes of racing writes.
//! That is a wrong value and never undefined behaviour: see [`xir_core::host::Memory`].
//!
//! # Faults
//!
//! A fault ends the instances with higher numbers, at their next suspension, and lets the lower ones finish.
//! So every scheduler reports the fault of the lowest number, the one that [`serial`] meets first.

mod lanes;
mod persistent;
mod queues;
mod wavefront;

use std::ops::{ControlFlow, Range};

use xir_core::Const;
use xir_core::host::{Buf, Fault, Host, Registry};

pub use lanes::{LaneUse, lanes, lanes_on_threads};
pub use persistent::{Threads, persistent};
pub use wavefront::{Waves, wavefront};

use crate::{Arenas, Engine, Entry, Frame, Pool, Port, Session, State};

/// A [`Host`] that a scheduler tells about instances, each by its number. An error is that instance's fault.
#[allow(unused_variables, reason = "the defaults ignore what they are told")]
pub trait Supervisor: Host {
    /// Adapts the batch's scalar parameters to `instance`. By default the first becomes its number.
    #[inline]
    fn arguments(&mut self, instance: u32, scalars: &mut [Const]) {
        if let Some(first) = scalars.first_mut() {
            *first = Const::new(first.ty(), instance.into());
        }
    }

    /// The externs and handlers that run from now on are those of `instance`.
    #[inline]
    fn enter(&mut self, instance: u32) {}

    /// Whether it needs to hear of [`Self::yielded`] and [`Self::suspended`]. If not, [`lanes`] need not take each
    /// frame out of its vectors at each suspension, nor a GPU send it to the host. Either costs more than most steps do.
    #[inline]
    fn watches(&self) -> bool {
        true
    }

    /// `instance` has yielded, which [`Self::suspended`] hears of next. `port` has the values, and takes those to send.
    #[inline]
    fn yielded(&mut self, instance: u32, port: &mut Port<'_>) -> Result<(), Fault> {
        Ok(())
    }

    /// `instance` has suspended, and its `queued` handlers are about to run.
    ///
    /// To throw into it, give a [`Fault::Throw`]. It then continues at once, after its handlers.
    #[inline]
    fn suspended(&mut self, instance: u32, frame: &mut Frame<'_>) -> Result<(), Fault> {
        Ok(())
    }

    /// `instance` has returned.
    #[inline]
    fn returned(&mut self, instance: u32, results: &[Const]) -> Result<(), Fault> {
        Ok(())
    }
}

impl Supervisor for () {
    fn watches(&self) -> bool {
        false
    }
}

impl Supervisor for Registry<'_> {
    fn watches(&self) -> bool {
        false
    }
}

impl<S: Supervisor + ?Sized> Supervisor for &mut S {
    #[inline]
    fn arguments(&mut self, instance: u32, scalars: &mut [Const]) {
        S::arguments(self, instance, scalars);
    }

    #[inline]
    fn enter(&mut self, instance: u32) {
        S::enter(self, instance);
    }

    #[inline]
    fn watches(&self) -> bool {
        S::watches(self)
    }

    #[inline]
    fn yielded(&mut self, instance: u32, port: &mut Port<'_>) -> Result<(), Fault> {
        S::yielded(self, instance, port)
    }

    #[inline]
    fn suspended(&mut self, instance: u32, frame: &mut Frame<'_>) -> Result<(), Fault> {
        S::suspended(self, instance, frame)
    }

    #[inline]
    fn returned(&mut self, instance: u32, results: &[Const]) -> Result<(), Fault> {
        S::returned(self, instance, results)
    }
}

/// The instances to run.
#[derive(Clone, Debug)]
pub struct Batch<'a> {
    instances: Range<u32>,
    scalars: &'a [Const],
    buffers: &'a [Buf<'a>],
    arena_bytes: usize,
}

impl<'a> Batch<'a> {
    /// The `instances` of a root with these `scalars` and `buffers`, each in order.
    /// See [`Supervisor::arguments`] for how instances differ.
    pub fn new(instances: Range<u32>, scalars: &'a [Const], buffers: &'a [Buf<'a>]) -> Self {
        Self { instances, scalars, buffers, arena_bytes: Arenas::DEFAULT_LIMIT }
    }

    /// The same, where each instance may use `bytes` of arena.
    #[must_use]
    pub fn with_arena_limit(self, bytes: usize) -> Self {
        Self { arena_bytes: bytes, ..self }
    }

    /// The numbers of its instances.
    pub fn instances(&self) -> Range<u32> {
        self.instances.clone()
    }

    /// The root's scalar parameters, before [`Supervisor::arguments`] adapts them.
    pub fn scalars(&self) -> &'a [Const] {
        self.scalars
    }

    /// The buffers that the instances share.
    pub fn buffers(&self) -> &'a [Buf<'a>] {
        self.buffers
    }
}

/// How a batch went.
#[derive(Debug, Default)]
#[must_use = "it may hold a fault"]
#[non_exhaustive]
pub struct Report {
    /// All suspensions, with those that fused code counted as it jumped over them.
    pub suspensions: u64,
    /// The lowest instance that did not return, and why. A batch that cannot begin blames its first.
    pub fault: Option<(u32, Fault)>,
    /// How the vector lanes were used, under [`lanes`].
    pub lanes: Option<LaneUse>,
}

impl Report {
    /// The number of suspensions, if every instance returned.
    pub fn into_result(self) -> Result<u64, Fault> {
        self.fault.map_or(Ok(self.suspensions), |(_, fault)| Err(fault))
    }

    fn failed(batch: &Batch<'_>, fault: Fault) -> Self {
        Self { fault: Some((batch.instances.start, fault)), ..Self::default() }
    }

    fn blame(&mut self, instance: u32, fault: Fault) {
        if self.spares(instance) {
            self.fault = Some((instance, fault));
        }
    }

    /// Whether no fault so far ends `instance`.
    #[inline]
    fn spares(&self, instance: u32) -> bool {
        self.fault.as_ref().is_none_or(|&(first, _)| instance < first)
    }
}

/// Runs each instance to its end, in order, in one frame.
pub fn serial<E: Engine>(engine: &E, batch: &Batch<'_>, host: impl Supervisor) -> Report {
    let _span = tracing::info_span!("serial").entered();
    run_each(engine, batch, host, batch.instances.clone(), |_| true)
}

/// Runs `instances` in order until one faults. One that is no longer `wanted` is left at its next suspension.
fn run_each<E: Engine>(
    engine: &E,
    batch: &Batch<'_>,
    host: impl Supervisor,
    instances: impl Iterator<Item = u32>,
    wanted: impl Fn(u32) -> bool,
) -> Report {
    let (mut worker, mut pool) = match Worker::new(engine, batch, host, 1) {
        Ok(parts) => parts,
        Err(fault) => return Report::failed(batch, fault),
    };
    let mut frame = pool.frame(0);
    for instance in instances {
        let waits = worker.advance(instance, &mut frame, Move::Start, || wanted(instance)).is_some();
        if waits || worker.report.fault.is_some() {
            break;
        }
    }
    worker.finish()
}

#[derive(Clone, Copy, PartialEq)]
enum Move {
    Start,
    Resume,
}

/// What every scheduler does to an instance, on one thread.
struct Worker<'a, E: Engine, H: Supervisor> {
    session: Session<'a, E, H>,
    batch: &'a Batch<'a>,
    scalars: Vec<Const>,
    report: Report,
}

impl<'a, E: Engine, H: Supervisor> Worker<'a, E, H> {
    fn new(engine: &'a E, batch: &'a Batch<'a>, host: H, frames: usize) -> Result<(Self, Pool<'a>), Fault> {
        let session = Session::new(engine, batch.buffers, host)?;
        let worker = Self { session, batch, scalars: batch.scalars.to_vec(), report: Report::default() };
        Ok((worker, Pool::with_arena_limit(engine.interface(), frames, batch.arena_bytes)?))
    }

    /// Runs `instance` through each suspension at which `go_on` holds. Gives the token, if it then waits.
    #[inline]
    fn advance(
        &mut self,
        instance: u32,
        frame: &mut Frame<'_>,
        how: Move,
        go_on: impl Fn() -> bool,
    ) -> Option<u32> {
        self.session.host().enter(instance);
        if how == Move::Start {
            self.scalars.copy_from_slice(self.batch.scalars);
            self.session.host().arguments(instance, &mut self.scalars);
        }
        let mut suspensions = 0;
        let entry = if how == Move::Start { Entry::Start(&self.scalars) } else { Entry::Resume };
        let state = self.session.run_from(
            frame,
            entry,
            #[inline(always)]
            |host, frame, port| {
                suspensions += 1;
                if port.is_yield() {
                    host.yielded(instance, port)?;
                }
                host.suspended(instance, frame)?;
                Ok(if go_on() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
            },
        );
        self.report.suspensions += suspensions;
        let ended = match state {
            Ok(State::Suspended(token)) => return Some(token),
            Ok(State::Returned) => {
                let (host, results) = self.session.host_and_results();
                host.returned(instance, results)
            }
            Err(fault) => Err(fault),
        };
        if let Err(fault) = ended {
            self.report.blame(instance, fault);
        }
        None
    }

    fn finish(mut self) -> Report {
        self.report.suspensions = self.report.suspensions.wrapping_add(self.session.jumped());
        self.report
    }
}
