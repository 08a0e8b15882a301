//! Stepping: an engine's two entries, with the handlers that run on the frame between them.

use std::fmt;
use std::ops::ControlFlow;

use coro_abi::Interface;
use smallvec::SmallVec;
use xir_core::host::{Buf, Fault, Host};
use xir_core::{Const, Scalar, Type};

use crate::bridge::Bridge;
use crate::frame::no_arena;
use crate::visit::{once, visit};
use crate::{Engine, Frame, Handlers, Port, Runner, mismatch, native};

/// Where a step left an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It waits at the token of this number: see [`Interface::token`].
    Suspended(u32),
    /// The root returned [`Session::results`].
    Returned,
}

impl State {
    #[inline]
    fn of(token: u32) -> Self {
        if token == 0 { Self::Returned } else { Self::Suspended(token) }
    }
}

/// How [`Session::run_from`] enters an instance.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Entry<'a> {
    /// Starts one with the root's scalar parameters.
    Start(&'a [Const]),
    /// Continues the one that waits.
    Resume,
    /// Continues it from a `yield`, with one value for each of the root's `takes`.
    Send(&'a [Const]),
    /// Continues it by throwing this value at its `resume`, after the `resumed` handlers.
    Throw(i64),
}

/// An engine bound to buffers and a host, which can step any number of frames on this thread.
///
/// Names are resolved when it is made. Stepping and running handlers look nothing up, and allocate only for an arena.
/// A fault finishes the frame, and stepping a finished frame traps `frame`.
pub struct Session<'a, E: Engine + 'a, H: Host + 'a> {
    runner: E::Runner<'a, Bridge<'a, H>>,
    interface: &'a Interface,
    handlers: Handlers<'a>,
    /// Where the last step stopped; 0 unless it suspended.
    token: u32,
    results: SmallVec<[Const; 2]>,
}

impl<'a, E: Engine, H: Host> Session<'a, E, H> {
    /// Binds `engine` to the root's `buffers`, in order, and to `host`.
    ///
    /// A program with floats needs the default floating-point environment on this thread, now and in every step:
    /// rounding to nearest, denormals kept, exceptions masked. On x86-64 any other is refused here.
    #[inline]
    pub fn new(engine: &'a E, buffers: &[Buf<'a>], mut host: H) -> Result<Self, Fault> {
        let interface = engine.interface();
        let given = buffers.iter().map(|buf| Type::Buf(buf.element()));
        if !interface.params().iter().map(|param| param.ty()).filter(|ty| ty.element().is_some()).eq(given) {
            return Err(mismatch(format_args!("these are not the buffers of `@{}`", interface.root())));
        }
        if !native::floats_are_default() && engine.uses_floats() {
            return Err(mismatch(
                "this thread flushes denormals, rounds otherwise than to nearest, or traps on floating-point \
                 exceptions; linking with -Ofast or -ffast-math can cause that",
            ));
        }
        let handlers = Handlers::link(interface, &mut host);
        let mut runner = engine.bind(buffers, Bridge::new(interface, host))?;
        if interface.port().is_some() && runner.host_and_out().1.len() < interface.out_words() {
            return Err(mismatch("this engine cannot run a program that yields or catches"));
        }
        Ok(Self {
            runner,
            interface,
            handlers,
            token: 0,
            results: SmallVec::with_capacity(interface.results().len()),
        })
    }

    /// The program that it runs.
    pub fn interface(&self) -> &'a Interface {
        self.interface
    }

    /// The host.
    #[inline]
    pub fn host(&mut self) -> &mut H {
        &mut self.runner.host().host
    }

    /// The name, parameters and results of each extern that the host did not link. To call one is a
    /// [`Fault::NoExtern`].
    pub fn missing_externs(&mut self) -> impl Iterator<Item = (&str, &[Type], &[Scalar])> {
        self.runner.host().missing()
    }

    /// What the root returned in the last step that gave [`State::Returned`].
    pub fn results(&mut self) -> &[Const] {
        self.host_and_results().1
    }

    /// What the last step yielded, and what the next will be sent. Read it before stepping any frame again.
    #[inline]
    pub fn port(&mut self) -> Port<'_> {
        Port::new(self.interface, self.token, self.runner.host_and_out().1)
    }

    /// How many suspensions fused code has jumped over, if it counts them.
    pub fn jumped(&self) -> u64 {
        self.interface.counter().map_or(0, |at| self.runner.out()[at])
    }

    /// Starts an instance in `frame` with the root's scalar parameters, and runs it to its first suspension.
    /// The `queued` handlers have run when this returns.
    pub fn start(&mut self, frame: &mut Frame<'_>, scalars: &[Const]) -> Result<State, Fault> {
        self.run_from(frame, Entry::Start(scalars), once)
    }

    /// Runs the `resumed` handlers, continues to the next suspension, and runs its `queued` handlers.
    #[inline]
    pub fn resume(&mut self, frame: &mut Frame<'_>) -> Result<State, Fault> {
        self.run_from(frame, Entry::Resume, once)
    }

    /// As [`Self::resume`], from a `yield`, with one value for each of the root's `takes`.
    #[inline]
    pub fn send(&mut self, frame: &mut Frame<'_>, values: &[Const]) -> Result<State, Fault> {
        self.run_from(frame, Entry::Send(values), once)
    }

    /// As [`Self::resume`], but the `resume` throws `value`: this is how an instance is cancelled. Code that catches
    /// it may suspend again or return. If none does, the fault is [`Fault::Throw`].
    pub fn throw(&mut self, frame: &mut Frame<'_>, value: i64) -> Result<State, Fault> {
        self.run_from(frame, Entry::Throw(value), once)
    }

    /// Starts an instance if `scalars` are given, or else resumes one, and goes on as [`Self::run_from`] does.
    /// `watch` sees the token's number in place of the port.
    #[inline]
    pub fn run(
        &mut self,
        frame: &mut Frame<'_>,
        scalars: Option<&[Const]>,
        mut watch: impl FnMut(&mut H, &mut Frame<'_>, u32) -> Result<ControlFlow<()>, Fault>,
    ) -> Result<State, Fault> {
        let entry = scalars.map_or(Entry::Resume, Entry::Start);
        self.run_from(
            frame,
            entry,
            #[inline(always)]
            |host, frame, port| watch(host, frame, port.token()),
        )
    }

    /// Enters an instance, and goes on until it returns or `watch` breaks. `watch` sees each suspension before the
    /// `queued` handlers run.
    ///
    /// To send, `watch` calls [`Port::send`]. To throw into the instance, it gives a [`Fault::Throw`]. Any other
    /// fault ends the instance.
    #[inline]
    pub fn run_from(
        &mut self,
        frame: &mut Frame<'_>,
        entry: Entry<'_>,
        watch: impl FnMut(&mut H, &mut Frame<'_>, &mut Port<'_>) -> Result<ControlFlow<()>, Fault>,
    ) -> Result<State, Fault> {
        let interface = self.interface;
        if !frame.follows(interface) {
            return Err(mismatch("the frame belongs to another program or layout"));
        }
        if interface.has_arena() && frame.arena.is_none() {
            return Err(no_arena());
        }
        match entry {
            Entry::Start(scalars) => self.check(scalars)?,
            // A finished frame traps, as it does for any other step.
            Entry::Send(values) if frame.token().is_some() => self.port_of(frame).send(values)?,
            _ => {}
        }
        let token = match (interface.has_arena() || interface.port().is_some(), self.handlers.is_empty()) {
            (false, true) => self.drive::<false>(frame, entry, watch),
            (false, false) => self.drive_with_handlers(frame, entry, watch),
            (true, _) => self.drive_step_by_step(frame, entry, watch),
        };
        match token {
            Ok(token) => {
                self.token = token;
                Ok(State::of(token))
            }
            Err(fault) => {
                self.abandon(frame);
                Err(fault)
            }
        }
    }

    /// The loop for a program with no port and no arena, which the engine checks only once. Without `HANDLERS`,
    /// it has nothing in it but the step and `watch`.
    #[inline(always)]
    fn drive<const HANDLERS: bool>(
        &mut self,
        frame: &mut Frame<'_>,
        entry: Entry<'_>,
        mut watch: impl FnMut(&mut H, &mut Frame<'_>, &mut Port<'_>) -> Result<ControlFlow<()>, Fault>,
    ) -> Result<u32, Fault> {
        let scalars = self.prepare::<HANDLERS>(frame, entry)?;
        let (interface, lane, handlers) = (self.interface, frame.lane, &mut self.handlers);
        self.runner.run(
            frame.tile,
            lane,
            scalars,
            #[inline(always)]
            |Bridge { host, .. }, tile, token| {
                let (frame, port) = (Frame::of(interface, tile, lane), Port::new(interface, token, &mut []));
                visit::<HANDLERS, H>(handlers, host, frame, port, &mut watch)
            },
        )
    }

    /// Each of the larger loops is a function of its own, so that it has the registers to itself.
    #[inline(never)]
    fn drive_with_handlers(
        &mut self,
        frame: &mut Frame<'_>,
        entry: Entry<'_>,
        watch: impl FnMut(&mut H, &mut Frame<'_>, &mut Port<'_>) -> Result<ControlFlow<()>, Fault>,
    ) -> Result<u32, Fault> {
        self.drive::<true>(frame, entry, watch)
    }

    /// The loop for any program. The arena and `%out` are lent anew for each step, since `watch` uses them between.
    #[inline(never)]
    fn drive_step_by_step(
        &mut self,
        frame: &mut Frame<'_>,
        entry: Entry<'_>,
        mut watch: impl FnMut(&mut H, &mut Frame<'_>, &mut Port<'_>) -> Result<ControlFlow<()>, Fault>,
    ) -> Result<u32, Fault> {
        let (interface, mut scalars) = (self.interface, self.prepare::<true>(frame, entry)?);
        let (has_arena, sent) = (interface.has_arena(), interface.sent_words());
        loop {
            let (tile, lane) = (&mut *frame.tile, frame.lane);
            let token = match (frame.arena.as_mut().filter(|_| has_arena), scalars.take()) {
                (Some((arenas, index)), scalars) => {
                    self.runner.with_arena(tile, lane, scalars, arenas.resident(*index)?)
                }
                (None, Some(scalars)) => self.runner.start(tile, lane, scalars),
                (None, None) => self.runner.step(tile, lane),
            }?;
            let (Bridge { host, .. }, out) = self.runner.host_and_out();
            match &mut out[sent.clone()] {
                [] => {}
                // The usual case is spared a call of `memset`.
                [word] => *word = 0,
                words => words.fill(0),
            }
            if token == 0 {
                frame.finish();
                return Ok(token);
            }
            let port = Port::new(interface, token, out);
            let go_on = match self.handlers.is_empty() {
                true => visit::<false, H>(&mut self.handlers, host, frame.reborrow(), port, &mut watch)?,
                false => visit::<true, H>(&mut self.handlers, host, frame.reborrow(), port, &mut watch)?,
            };
            if !go_on {
                return Ok(token);
            }
        }
    }

    /// Does all that comes before the first step, and gives its scalars if it is a start.
    #[inline(always)]
    fn prepare<'e, const HANDLERS: bool>(
        &mut self,
        frame: &mut Frame<'_>,
        entry: Entry<'e>,
    ) -> Result<Option<&'e [Const]>, Fault> {
        if let Entry::Start(scalars) = entry {
            return Ok(Some(scalars));
        }
        if HANDLERS && !self.handlers.is_empty() {
            self.handlers.resumed(&mut self.runner.host().host, frame, frame.waiting_at())?;
        }
        if let Entry::Throw(value) = entry {
            self.port_of(frame).raise(value)?;
        }
        Ok(None)
    }

    /// The port for the next step of `frame`, which need not be the last that was stepped.
    #[inline]
    fn port_of(&mut self, frame: &Frame<'_>) -> Port<'_> {
        Port::new(self.interface, frame.waiting_at(), self.runner.host_and_out().1)
    }

    #[cold]
    fn abandon(&mut self, frame: &mut Frame<'_>) {
        frame.finish();
        self.token = 0;
        self.port().reset();
    }

    pub(crate) fn parts(&mut self) -> (&mut E::Runner<'a, Bridge<'a, H>>, &mut Handlers<'a>) {
        (&mut self.runner, &mut self.handlers)
    }

    #[inline]
    pub(crate) fn check(&self, scalars: &[Const]) -> Result<(), Fault> {
        let wanted = self.interface.params().iter().filter_map(|param| param.ty().scalar());
        match wanted.eq(scalars.iter().map(|value| value.ty())) {
            true => Ok(()),
            false => Err(mismatch(format_args!(
                "these are not the scalar parameters of `@{}`",
                self.interface.root()
            ))),
        }
    }

    pub(crate) fn host_and_results(&mut self) -> (&mut H, &[Const]) {
        let results = self.interface.results().iter().zip(self.runner.out());
        self.results.clear();
        self.results.extend(results.map(|(&ty, &bits)| Const::new(ty, bits)));
        (&mut self.runner.host().host, &self.results)
    }
}

impl<E: Engine, H: Host> fmt::Debug for Session<'_, E, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("root", &self.interface.root()).finish_non_exhaustive()
    }
}
