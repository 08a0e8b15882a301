//! `--scheduler lanes`.

use coro_runtime::schedule::{self, Batch, LaneUse, Report, Threads};
use coro_runtime::{Engine, Isa, Lanes};

use super::args::{Args, LaneSet};
use super::frames::Job;
use super::host::Printer;
use super::single::SingleInstance;
use super::{Ending, Outcome};
use crate::cli::{Console, Failure, STACK_BYTES};

/// The instruction set that `--lanes` forces, which this processor must have.
pub(super) fn forced(args: &Args) -> Result<Option<Isa>, Failure> {
    let isa = args.lanes.map(|set| if set == LaneSet::Avx2 { Isa::Avx2 } else { Isa::Avx512 });
    match isa.filter(|&isa| !Lanes::supports(isa)) {
        Some(isa) => Err(Failure::refused("--lanes", format_args!("this processor cannot run {isa} code"))),
        None => Ok(isa),
    }
}

impl Job<'_, '_> {
    pub(super) fn on_lanes(&self, program: &Lanes) -> Result<(Outcome, Option<LaneUse>), Failure> {
        let (args, takes) = (self.shared.args, program.scalar().interface().takes());
        let batch = Batch::new(0..self.instances.unwrap_or(1), self.scalars, self.buffers);
        let (batch, host) = (batch.with_arena_limit(args.arena_bytes()), || Printer::new(self.shared, takes));
        let mut single = SingleInstance::new(self.shared, takes);
        let Report { suspensions, fault, lanes, .. } = match (self.instances, args.threads) {
            (None, _) => schedule::lanes(program, &batch, &mut single),
            (_, None) => schedule::lanes(program, &batch, host()),
            (_, Some(count)) => {
                let mut threads = Threads::default();
                (threads.count, threads.stack_bytes) = (count, STACK_BYTES);
                schedule::lanes_on_threads(program, &batch, &threads, host)
            }
        };
        let ending = Ending::of_scheduler(fault, self.instances.is_none().then_some(single.results))?;
        Ok((Outcome { suspensions, ending }, lanes))
    }
}

/// Says why there was no vector code, or under `--time` how it was used.
pub(super) fn report(used: &LaneUse, args: &Args, console: &Console<'_>) {
    match &used.isa {
        Err(reason) => {
            console.note(format_args!("warning: --scheduler lanes: running as `serial`, since {reason}"))
        }
        Ok(isa) if args.time => {
            let share = 100.0 * used.share().unwrap_or(0.0);
            console.note(format_args!("lanes {isa}, {share:.1}% in use"));
            used.lane_by_lane
                .iter()
                .for_each(|(what, count)| console.note(format_args!("lane by lane {count} {what}")));
        }
        Ok(_) => {}
    }
}
