//! Running the split module, on any engine.

use std::ops::ControlFlow;

use coro_runtime::schedule::{self, Batch, Threads, Waves};
use coro_runtime::{Engine, Frame, NoRoom, Pool, Session, State};
use xir_core::Const;
use xir_core::host::{Buf, Fault};

use super::args::Scheduler;
use super::host::{Printer, Shared};
use super::saving::{Restored, Saver};
use super::{Ending, Outcome};
use crate::cli::{Failure, STACK_BYTES};

/// What to run.
pub(super) struct Job<'a, 'io> {
    pub(super) shared: &'a Shared<'a, 'io>,
    pub(super) scalars: &'a [Const],
    pub(super) buffers: &'a [Buf<'a>],
    pub(super) restored: Option<&'a Restored>,
    pub(super) saver: Option<Saver<'a>>,
}

impl Job<'_, '_> {
    pub(super) fn run<E: Engine + Sync>(&self, engine: &E) -> Result<Outcome, Failure> {
        match self.shared.args.instances {
            Some(count) => self.many(engine, count),
            None => self.one(engine),
        }
    }

    fn many<E: Engine + Sync>(&self, engine: &E, count: u32) -> Result<Outcome, Failure> {
        let (args, batch) = (self.shared.args, Batch::new(0..count, self.scalars, self.buffers));
        let report = match args.scheduler {
            Scheduler::Serial | Scheduler::Fused => schedule::serial(engine, &batch, self.shared.host()),
            Scheduler::Wavefront => {
                let mut waves = Waves::default();
                (waves.pool, waves.sort_by) = (args.pool.unwrap_or(waves.pool), args.sort_by.clone());
                schedule::wavefront(engine, &batch, &waves, self.shared.host())
            }
            Scheduler::Persistent => {
                let mut threads = Threads::default();
                (threads.count, threads.stack_bytes) = (args.threads.unwrap_or(threads.count), STACK_BYTES);
                schedule::persistent(engine, &batch, &threads, || self.shared.host())
            }
        };
        match report.fault {
            Some((_, Fault::Mismatch(why))) => Err(Failure::usage(why)),
            Some((_, Fault::Host(why))) if args.scheduler == Scheduler::Wavefront && why.is::<NoRoom>() => {
                Err(Failure::refused(why, "try a smaller --pool"))
            }
            fault => Ok(Outcome { suspensions: report.suspensions, ending: Ending::of_batch(fault) }),
        }
    }

    fn one<E: Engine>(&self, engine: &E) -> Result<Outcome, Failure> {
        let mut session = Session::new(engine, self.buffers, self.shared.host())?;
        let mut pool = Pool::new(engine.interface(), 1)?;
        let mut frame = pool.frame(0);
        if let Some(restored) = self.restored {
            restored.apply(&mut frame, &self.shared.scripts, &mut session.host().cursors)?;
        }
        let (suspensions, state) = self.drive(&mut session, &mut frame);
        let ending = match state {
            Ok(State::Returned) => Ending::Returned(session.results().to_vec()),
            Ok(State::Suspended(_)) => {
                let save = |saver: &Saver<'_>| {
                    saver.save(&frame, self.buffers, &self.shared.scripts, &session.host().cursors)
                };
                Ending::Stopped(self.saver.as_ref().map(save).transpose()?)
            }
            Err(fault) => Ending::Faulted(None, fault),
        };
        Ok(Outcome { suspensions: suspensions + session.jumped(), ending })
    }

    /// The loop that each suspension returns to. It stands alone so that its few values stay in registers.
    #[inline(never)]
    fn drive<E: Engine>(
        &self,
        session: &mut Session<'_, E, Printer<'_, '_>>,
        frame: &mut Frame<'_>,
    ) -> (u64, Result<State, Fault>) {
        let (mut count, notable) = (0, self.shared.first_notable());
        let state = session.run(frame, self.restored.is_none().then_some(self.scalars), |_, frame, _| {
            count += 1;
            let stop = count >= notable && self.note(count, frame.reborrow())?;
            Ok(if stop { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        });
        (count, state)
    }

    #[cold]
    #[inline(never)]
    fn note(&self, count: u64, frame: Frame<'_>) -> Result<bool, Fault> {
        self.shared.suspension(count, frame.token().map_or("?", |token| token.name()), frame.exports())
    }
}
