//! Stepping: an engine's two entries, with the handlers that run on the frame between them.

use std::fmt;
use std::ops::ControlFlow;

use coro_abi::Interface;
use xir_core::host::{Buf, Fault, Host};
use xir_core::{Const, Lifetime, Type};

use crate::bridge::Bridge;
use crate::handlers::Handlers;
use crate::{Engine, Frame, Runner, mismatch};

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

/// An engine bound to buffers and a host, which can step any number of frames on this thread.
///
/// Names are resolved when it is made. Stepping and running handlers allocate nothing and look nothing up.
/// A fault finishes the frame, and stepping a finished frame traps `frame`.
pub struct Session<'a, E: Engine + 'a, H: Host + 'a> {
    runner: E::Runner<'a, Bridge<'a, H>>,
    interface: &'a Interface,
    handlers: Handlers<'a>,
    results: Vec<Const>,
}

impl<'a, E: Engine, H: Host> Session<'a, E, H> {
    /// Binds `engine` to the root's `buffers`, in order, and to `host`.
    pub fn new(engine: &'a E, buffers: &[Buf<'a>], mut host: H) -> Result<Self, Fault> {
        let interface = engine.interface();
        let given = buffers.iter().map(|buf| Type::Buf(buf.element()));
        if !interface.params().iter().map(|param| param.ty()).filter(|ty| ty.element().is_some()).eq(given) {
            return Err(mismatch(format_args!("these are not the buffers of `@{}`", interface.root())));
        }
        let handlers = Handlers::link(interface, &mut host);
        let runner = engine.bind(buffers, Bridge::new(interface, host))?;
        Ok(Self { runner, interface, handlers, results: Vec::with_capacity(interface.results().len()) })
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

    /// What the root returned in the last step that gave [`State::Returned`].
    pub fn results(&mut self) -> &[Const] {
        self.host_and_results().1
    }

    /// How many suspensions fused code has jumped over, if it counts them.
    pub fn jumped(&self) -> u64 {
        self.interface.counter().map_or(0, |at| self.runner.out()[at])
    }

    /// Starts an instance in `frame` with the root's scalar parameters, and runs it to its first suspension.
    /// The `queued` handlers have run when this returns.
    pub fn start(&mut self, frame: &mut Frame<'_>, scalars: &[Const]) -> Result<State, Fault> {
        self.run(frame, Some(scalars), |_, _, _| Ok(ControlFlow::Break(())))
    }

    /// Runs the `resumed` handlers, continues to the next suspension, and runs its `queued` handlers.
    #[inline]
    pub fn resume(&mut self, frame: &mut Frame<'_>) -> Result<State, Fault> {
        self.run(frame, None, |_, _, _| Ok(ControlFlow::Break(())))
    }

    /// Starts an instance if `scalars` are given, or else resumes one, and goes on until it returns or `watch`
    /// breaks. `watch` sees each suspension, with its token's number, before the `queued` handlers run.
    #[inline]
    pub fn run(
        &mut self,
        frame: &mut Frame<'_>,
        scalars: Option<&[Const]>,
        watch: impl FnMut(&mut H, &mut Frame<'_>, u32) -> Result<ControlFlow<()>, Fault>,
    ) -> Result<State, Fault> {
        if !frame.follows(self.interface) {
            return Err(mismatch("the frame belongs to another program or layout"));
        }
        if let Some(scalars) = scalars {
            self.check(scalars)?;
        }
        let token = match self.handlers.is_empty() {
            true => self.drive::<false>(frame, scalars, watch),
            false => self.drive::<true>(frame, scalars, watch),
        };
        token.map(State::of).inspect_err(|_| self.interface.finish(frame.tile, frame.lane))
    }

    /// Without `HANDLERS`, the loop has nothing in it but the step and `watch`.
    #[inline]
    fn drive<const HANDLERS: bool>(
        &mut self,
        frame: &mut Frame<'_>,
        scalars: Option<&[Const]>,
        mut watch: impl FnMut(&mut H, &mut Frame<'_>, u32) -> Result<ControlFlow<()>, Fault>,
    ) -> Result<u32, Fault> {
        let (interface, lane, handlers) = (self.interface, frame.lane, &mut self.handlers);
        if HANDLERS && scalars.is_none() {
            handlers.run(&mut self.runner.host().host, frame, frame.waiting_at(), Lifetime::Resumed)?;
        }
        self.runner.run(frame.tile, lane, scalars, |Bridge { host, .. }, tile, token| {
            let go_on = watch(host, &mut Frame { interface, tile, lane }, token)?.is_continue();
            if HANDLERS {
                let frame = &mut Frame { interface, tile, lane };
                handlers.run(host, frame, token, Lifetime::Queued)?;
                if go_on {
                    handlers.run(host, frame, frame.waiting_at(), Lifetime::Resumed)?;
                }
            }
            Ok(go_on)
        })
    }

    fn check(&self, scalars: &[Const]) -> Result<(), Fault> {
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
