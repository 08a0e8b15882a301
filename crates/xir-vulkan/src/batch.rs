//! Running many instances: the host's part between turns.

use std::num::NonZero;

use coro_abi::Interface;
use coro_runtime::schedule::{Batch, Report, Supervisor};
use coro_runtime::{Frame, Handlers, Port};
use xir_core::Const;
use xir_core::host::Fault;
use xir_spirv::{Scheduler, abi};

use crate::log::Externs;
use crate::plan::{MOST_SLOTS, Plan};
use crate::pool::{Pool, Turn};
use crate::{Program, Result};

/// The default pool is enough to fill the largest GPUs, but takes no more than this for frames and slots.
const DEFAULT_SLOTS: u32 = 1 << 18;
const DEFAULT_POOL_BYTES: u64 = 256 << 20;

/// The default pool of a program that calls externs, since all its instances share the log.
const LOGGING_SLOTS: u32 = 1 << 12;

/// The wavefront's most dispatches in one turn, and how often it can refill a slot there.
const MOST_DISPATCHES: u32 = 512;
const REFILLS: u32 = 4;

/// How to run a batch. The scheduler is that of the kernels.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunOptions {
    /// The most instances that are on the device at once. By default it is 262,144, or fewer for large frames, and
    /// 4,096 if the program calls externs.
    pub pool: Option<NonZero<u32>>,
    /// The most steps of an instance before the host gets a turn. The default is 1,024.
    pub steps: NonZero<u32>,
    /// The export by which the wavefront orders each queue: by the low 8 bits of an integer, or the high 8 of a float.
    pub sort_by: Option<String>,
    /// The room for the calls of externs in one turn. The default is 64 MiB; a call takes 8 bytes, and 8 for each
    /// argument.
    pub log_bytes: u64,
}

impl Default for RunOptions {
    fn default() -> Self {
        let steps = const { NonZero::new(1024).unwrap() };
        Self { pool: None, steps, sort_by: None, log_bytes: 64 << 20 }
    }
}

impl Program<'_> {
    /// Runs the instances of `batch` to their ends, all at once as far as the pool allows.
    ///
    /// `host` is called between turns. It sees each instance's events in that instance's order. After a fault,
    /// higher instances are dropped and lower ones finish, so the report has the lowest fault, as on the CPU.
    ///
    /// If the host [watches](Supervisor::watches), each instance waits for the next turn at each suspension.
    /// Otherwise it waits only at tokens with handlers, and each `yield` takes zeros.
    pub fn run(&self, batch: &Batch<'_>, options: &RunOptions, mut host: impl Supervisor) -> Result<Report> {
        let _span = tracing::info_span!("vulkan").entered();
        let (interface, instances, mut report) =
            (self.kernels.interface(), batch.instances(), Report::default());
        if let Err(fault) = self.check_batch(batch, options) {
            report.fault = Some((instances.start, fault));
        }
        if report.fault.is_some() || instances.is_empty() {
            return Ok(report);
        }
        let watches = host.watches();
        let is_watched =
            |number| watches || interface.token(number).is_some_and(|it| !it.extensions().is_empty());
        let (slots, rows, most_steps) = self.sizes(instances.len() as u32, options);
        let plan = Plan {
            slots,
            rows,
            log_bytes: options.log_bytes,
            is_watched: &is_watched,
            sort_by: options.sort_by.as_deref(),
        };
        let mut pool = Pool::new(self, batch.buffers(), &plan)?;
        let (handlers, externs) =
            (Handlers::link(interface, &mut host), Externs::link(self.kernels.externs(), &mut host));
        let mut visitor = Visitor { program: self, interface, host, handlers, externs, report };

        pool.buffers.upload()?;
        let (mut next, mut prepared, mut scalars) =
            (instances.start, instances.start, batch.scalars().to_vec());
        // The wavefront's rounds cost time even when all is done, so its turns begin short.
        let mut steps = if self.is_wavefront() { 1 } else { most_steps };
        loop {
            let stop = visitor.report.fault.as_ref().map_or(instances.end, |&(instance, _)| instance);
            let fresh = stop.saturating_sub(next).min(rows);
            if fresh == 0 && pool.live() == 0 {
                break;
            }
            for instance in prepared..next + fresh {
                scalars.copy_from_slice(batch.scalars());
                visitor.host.enter(instance);
                visitor.host.arguments(instance, &mut scalars);
                pool.set_arguments(instance, &scalars);
            }
            prepared = prepared.max(next + fresh);
            next += pool.turn(&Turn { first: next, fresh, is_final: next + fresh >= stop, stop, steps })?;
            let were_held = visitor.visit(&mut pool);
            if self.is_wavefront() {
                steps = if were_held { 1 } else { steps.saturating_mul(2).min(most_steps) };
            }
        }
        pool.buffers.download()?;
        Ok(visitor.report)
    }

    fn is_wavefront(&self) -> bool {
        self.kernels.options().scheduler == Scheduler::Wavefront
    }

    fn check_batch(&self, batch: &Batch<'_>, options: &RunOptions) -> std::result::Result<(), Fault> {
        self.check_buffers(batch.buffers())?;
        self.check_scalars(batch.scalars())?;
        let is_exported =
            |name: &str| self.kernels.interface().tokens().iter().any(|token| token.export(name).is_some());
        match options.sort_by.as_deref().filter(|name| self.is_wavefront() && !is_exported(name)) {
            Some(name) => {
                Err(Fault::Mismatch(format!("no suspension has an export `{name}` to sort by").into()))
            }
            None => Ok(()),
        }
    }

    /// The slots, the most instances that start in a turn, and the most steps of one in a turn.
    fn sizes(&self, count: u32, options: &RunOptions) -> (u32, u32, u32) {
        let logs = !self.kernels.externs().is_empty();
        let fitting = DEFAULT_POOL_BYTES
            / (self.kernels.interface().frame_bytes() as u64 + self.kernels.scratch_bytes());
        let default = if logs { LOGGING_SLOTS } else { DEFAULT_SLOTS }.min(fitting as u32).max(1);
        let slots = options.pool.map_or(default, NonZero::get).min(count).min(MOST_SLOTS);
        if !self.is_wavefront() {
            return (slots, slots, options.steps.get());
        }
        // A round cannot wait for room in the log.
        let rounds = if logs { 1 } else { MOST_DISPATCHES / (3 + self.kernels.queue_kernels().len() as u32) };
        (slots, count.min(REFILLS * slots), rounds.clamp(1, options.steps.get()))
    }
}

/// Tells the host what a turn did.
struct Visitor<'a, H> {
    program: &'a Program<'a>,
    interface: &'a Interface,
    host: H,
    handlers: Handlers<'a>,
    externs: Externs<'a>,
    report: Report,
}

impl<H: Supervisor> Visitor<'_, H> {
    /// Makes the logged calls and acts on the reports, in the order of instances. Says whether any instance waits
    /// for the host.
    fn visit(&mut self, pool: &mut Pool<'_>) -> bool {
        let (mut reports, mut outs, words) = (Vec::new(), Vec::new(), self.interface.out_words());
        for (report, out) in pool.reports() {
            reports.push((report, outs.len()));
            outs.extend_from_slice(out);
        }
        reports.sort_unstable_by_key(|(report, _)| report.instance);
        let log = pool.log().to_vec();
        let mut calls = self.externs.calls(&log).into_iter().peekable();
        let mut results = Vec::new();
        for report in reports.iter().map(Some).chain([None]) {
            while let Some(call) =
                calls.next_if(|call| report.is_none_or(|(report, _)| call.instance <= report.instance))
            {
                self.on_behalf_of(call.instance, |this| this.externs.make(call, &mut this.host));
            }
            let Some(&(report, at)) = report else { break };
            let out = &mut outs[at..at + words];
            if report.token == 0 {
                self.report.suspensions = self.report.suspensions.wrapping_add(report.suspensions);
            }
            self.on_behalf_of(report.instance, |this| match (this.program.fault(&report), report.token) {
                (Some(fault), _) => Err(fault),
                (None, 0) => {
                    results.clear();
                    results.extend(
                        this.interface.results().iter().zip(out).map(|(&ty, bits)| Const::new(ty, *bits)),
                    );
                    this.host.returned(report.instance, &results)
                }
                (None, _) => this.suspended(pool, &report, out),
            });
        }
        reports.iter().any(|(report, _)| report.token != 0)
    }

    /// Runs `event` unless a fault has ended `instance`, and blames that for the event's own.
    fn on_behalf_of(
        &mut self,
        instance: u32,
        event: impl FnOnce(&mut Self) -> std::result::Result<(), Fault>,
    ) {
        if self.report.fault.as_ref().is_none_or(|&(first, _)| instance < first) {
            self.host.enter(instance);
            if let Err(fault) = event(self) {
                self.report.fault = Some((instance, fault));
            }
        }
    }

    fn suspended(
        &mut self,
        pool: &mut Pool<'_>,
        report: &abi::Report,
        out: &mut [u64],
    ) -> std::result::Result<(), Fault> {
        let (abi::Report { instance, token, slot, .. }, host) = (*report, &mut self.host);
        out[self.interface.sent_words()].fill(0);
        let (tile, lane) = pool.frame(slot);
        let (frame, mut port) =
            (&mut Frame::new(self.interface, tile, lane)?, Port::new(self.interface, token, out));
        self.handlers.suspended(frame, token);
        let answer = match (host.watches(), port.is_yield()) {
            (false, _) => Ok(()),
            (true, false) => host.suspended(instance, frame),
            (true, true) => host.yielded(instance, &mut port).and_then(|()| host.suspended(instance, frame)),
        };
        let thrown = match answer {
            Err(Fault::Throw(value)) => Some(value),
            other => other.map(|()| None)?,
        };
        self.handlers.queued(host, frame, token)?;
        self.handlers.resumed(host, frame, token)?;
        thrown.map_or(Ok(()), |value| port.raise(value))?;
        pool.reply(slot, out);
        Ok(())
    }
}
