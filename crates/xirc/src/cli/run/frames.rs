//! Running the split module, on any engine.

use std::ops::ControlFlow;

use coro_runtime::schedule::{self, Batch, Threads, Waves};
use coro_runtime::{Engine, Entry, Frame, NoRoom, Pool, Port, Session, State};
use xir_core::Const;
use xir_core::host::{Buf, Fault};

use super::args::Scheduler;
use super::host::Printer;
use super::saving::{Restored, Saver};
use super::shared::Shared;
use super::{Ending, Outcome};
use crate::cli::{Failure, STACK_BYTES};

/// What to run.
pub(super) struct Job<'a, 'io> {
    pub(super) shared: &'a Shared<'a, 'io>,
    /// How many instances, unless there is only the one that has no number.
    pub(super) instances: Option<u32>,
    /// Whether each of many instances must end before the next begins, whatever the scheduler.
    pub(super) in_turn: bool,
    pub(super) source: &'a xir_core::Verified,
    pub(super) scalars: &'a [Const],
    pub(super) buffers: &'a [Buf<'a>],
    pub(super) restored: Option<&'a Restored>,
    pub(super) saver: Option<Saver<'a>>,
}

impl Job<'_, '_> {
    pub(super) fn run<E: Engine + Sync>(&self, engine: &E) -> Result<Outcome, Failure> {
        match self.instances {
            Some(count) => self.many(engine, count),
            None => self.one(engine),
        }
    }

    fn many<E: Engine + Sync>(&self, engine: &E, count: u32) -> Result<Outcome, Failure> {
        let (args, takes) = (self.shared.args, engine.interface().takes());
        let batch = Batch::new(0..count, self.scalars, self.buffers).with_arena_limit(args.arena_bytes());
        let host = || Printer::new(self.shared, takes);
        let report = match args.scheduler {
            _ if self.in_turn => schedule::serial(engine, &batch, host()),
            // The interpreters have no lanes.
            Scheduler::Serial | Scheduler::Fused | Scheduler::Lanes => {
                schedule::serial(engine, &batch, host())
            }
            Scheduler::Wavefront => {
                let mut waves = Waves::default();
                (waves.pool, waves.sort_by) = (args.pool.unwrap_or(waves.pool), args.sort_by.clone());
                schedule::wavefront(engine, &batch, &waves, host())
            }
            Scheduler::Persistent => {
                let mut threads = Threads::default();
                (threads.count, threads.stack_bytes) = (args.threads.unwrap_or(threads.count), STACK_BYTES);
                schedule::persistent(engine, &batch, &threads, host)
            }
        };
        match report.fault {
            Some((_, Fault::Host(why))) if args.scheduler == Scheduler::Wavefront && why.is::<NoRoom>() => {
                Err(Failure::refused(why, "try a smaller --pool"))
            }
            fault => {
                Ok(Outcome { suspensions: report.suspensions, ending: Ending::of_scheduler(fault, None)? })
            }
        }
    }

    pub(super) fn one<E: Engine>(&self, engine: &E) -> Result<Outcome, Failure> {
        let mut session =
            Session::new(engine, self.buffers, Printer::new(self.shared, engine.interface().takes()))?;
        let mut pool = Pool::with_arena_limit(engine.interface(), 1, self.shared.args.arena_bytes())?;
        let mut frame = pool.frame(0);
        let sent;
        let mut entry = Entry::Start(self.scalars);
        if let Some(restored) = self.restored {
            let host = session.host();
            restored.apply(&mut frame, &self.shared.scripts, &mut host.cursors.current)?;
            entry = match self.shared.thrown(host.cursors.current.suspensions) {
                Some(value) => Entry::Throw(value),
                None if frame.is_at_yield() => {
                    sent = host.next_sent()?.map(<[Const]>::to_vec);
                    sent.as_deref().map_or(Entry::Resume, Entry::Send)
                }
                None => Entry::Resume,
            };
        }
        let (suspensions, state) = self.drive(&mut session, &mut frame, entry);
        let ending = match state {
            Ok(State::Returned) => Ending::Returned(session.results().to_vec()),
            Ok(State::Suspended(_)) => {
                if self.shared.args.trace {
                    self.print_trace(&frame)?;
                }
                let place = &mut session.host().cursors.current;
                place.suspensions = place.suspensions.saturating_add(suspensions);
                let save = |saver: &Saver<'_>| saver.save(&frame, self.buffers, &self.shared.scripts, place);
                Ending::Stopped(self.saver.as_ref().map(save).transpose()?)
            }
            Err(fault) => Ending::Faulted(None, fault),
        };
        Ok(Outcome { suspensions: suspensions + session.jumped(), ending })
    }

    fn print_trace(&self, frame: &Frame<'_>) -> Result<(), Failure> {
        let untraced = || Failure::usage("--trace needs an instance that was saved with --trace");
        for level in frame.trace().ok_or_else(untraced)? {
            let pos = level.pos.map(|pos| format!(" {}", self.source.show_pos(pos))).unwrap_or_default();
            self.shared.console.print(format_args!(
                "{:1$}at {2}{pos}\n",
                "",
                2 * level.depth,
                level.function
            ))?;
        }
        Ok(())
    }

    /// The loop that each suspension returns to. It stands alone so that its few values stay in registers.
    #[inline(never)]
    fn drive<E: Engine>(
        &self,
        session: &mut Session<'_, E, Printer<'_, '_>>,
        frame: &mut Frame<'_>,
        entry: Entry<'_>,
    ) -> (u64, Result<State, Fault>) {
        let earlier = session.host().cursors.current.suspensions;
        let notable = self.shared.next_notable(0, earlier);
        let mut clock = Clock { left: notable, notable, earlier };
        let state = session.run_from(
            frame,
            entry,
            #[inline(always)]
            |host, frame, port| {
                clock.left -= 1;
                if clock.left == 0 && self.note(&mut clock, frame.reborrow(), port.reborrow())? {
                    return Ok(ControlFlow::Break(()));
                }
                if port.is_yield() {
                    // Were `port` itself lent, the loop would keep it in memory.
                    host.send(&mut port.reborrow())?;
                }
                Ok(ControlFlow::Continue(()))
            },
        );
        (clock.notable - clock.left, state)
    }

    /// Prints a notable suspension, and tells whether to stop there. The fault may be one to throw in.
    #[cold]
    #[inline(never)]
    fn note(&self, clock: &mut Clock, frame: Frame<'_>, port: Port<'_>) -> Result<bool, Fault> {
        let count = clock.notable;
        clock.notable = self.shared.next_notable(count, clock.earlier);
        clock.left = clock.notable - count;
        let token = frame.token().map_or("?", |token| token.name());
        if self.shared.suspension(count, token, frame.exports(), port.yielded())? {
            return Ok(true);
        }
        self.shared
            .thrown(clock.earlier.saturating_add(count))
            .map_or(Ok(false), |value| Err(Fault::Throw(value)))
    }
}

/// Counts the suspensions of a run down to the next at which anything is to be done.
struct Clock {
    left: u64,
    /// The count of that one.
    notable: u64,
    /// The instance's suspensions before this run.
    earlier: u64,
}
