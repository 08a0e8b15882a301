//! Stepping: an engine's two entries, with the handlers that run on the frame between them.

use std::fmt;
use std::ops::ControlFlow;

use frame_layout::{Extension, Interface};
use xir_core::host::{Buf, Fault, Host, Link};
use xir_core::{Const, Lifetime, Type};

use crate::bridge::Bridge;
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
    /// By token, from number 1. Empty if no token has an Extension, which is what the fast path tests.
    handlers: Vec<Vec<(&'a Extension, Option<Link>)>>,
    values: Vec<Const>,
}

impl<'a, E: Engine, H: Host> Session<'a, E, H> {
    /// Binds `engine` to the root's `buffers`, in order, and to `host`.
    pub fn new(engine: &'a E, buffers: &[Buf<'a>], mut host: H) -> Result<Self, Fault> {
        let interface = engine.interface();
        let given = buffers.iter().map(|buf| Type::Buf(buf.element()));
        if !interface.params().iter().map(|param| param.ty()).filter(|ty| ty.element().is_some()).eq(given) {
            return Err(mismatch(format_args!("these are not the buffers of `@{}`", interface.root())));
        }
        let mut widest = interface.results().len();
        let mut link = |ext: &'a Extension| {
            let bindings: Vec<_> = ext.bindings().iter().map(|it| (it.access(), it.field().ty())).collect();
            widest = widest.max(bindings.len());
            (ext, host.link_handler(ext.name(), &bindings))
        };
        let tokens = interface.tokens().iter();
        let mut handlers: Vec<Vec<_>> =
            tokens.map(|token| token.extensions().iter().map(&mut link).collect()).collect();
        if handlers.iter().all(Vec::is_empty) {
            handlers.clear();
        }
        let runner = engine.bind(buffers, Bridge::new(interface, host))?;
        Ok(Self { runner, interface, handlers, values: Vec::with_capacity(widest) })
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
        // A view of our own, so that tile and lane can stay in registers across steps.
        let mut own = Frame { interface: self.interface, tile: frame.tile, lane: frame.lane };
        let token = match self.handlers.is_empty() {
            true => self.drive::<false>(&mut own, scalars, watch),
            false => self.drive::<true>(&mut own, scalars, watch),
        };
        token.map(State::of).inspect_err(|_| self.interface.finish(frame.tile, frame.lane))
    }

    #[inline]
    fn drive<const HANDLERS: bool>(
        &mut self,
        frame: &mut Frame<'_>,
        scalars: Option<&[Const]>,
        mut watch: impl FnMut(&mut H, &mut Frame<'_>, u32) -> Result<ControlFlow<()>, Fault>,
    ) -> Result<u32, Fault> {
        let mut token = match scalars {
            Some(scalars) => self.runner.start(frame.tile, frame.lane, scalars)?,
            None => self.step::<HANDLERS>(frame)?,
        };
        while token != 0 {
            let flow = watch(self.host(), frame, token)?;
            if HANDLERS {
                self.handle(frame, token, Lifetime::Queued)?;
            }
            if flow.is_break() {
                break;
            }
            token = self.step::<HANDLERS>(frame)?;
        }
        Ok(token)
    }

    #[inline]
    fn step<const HANDLERS: bool>(&mut self, frame: &mut Frame<'_>) -> Result<u32, Fault> {
        if HANDLERS {
            self.handle(frame, frame.waiting_at(), Lifetime::Resumed)?;
        }
        self.runner.step(frame.tile, frame.lane)
    }

    /// Runs one group of `token`'s handlers. An invalid token has none, and the next step traps.
    #[inline]
    fn handle(&mut self, frame: &mut Frame<'_>, token: u32, lifetime: Lifetime) -> Result<(), Fault> {
        let handlers = self.handlers.get((token as usize).wrapping_sub(1)).map_or(&[][..], Vec::as_slice);
        for &(ext, link) in handlers.iter().filter(|(ext, _)| ext.lifetime() == lifetime) {
            let link = link.ok_or_else(|| Fault::NoHandler(ext.name().into()))?;
            self.values.clear();
            self.values.extend(ext.bindings().iter().map(|binding| match binding.access().reads() {
                true => binding.field().read(frame.tile, frame.lane),
                false => Const::new(binding.field().ty(), 0),
            }));
            self.runner.host().host.handle(link, &mut self.values)?;
            for (binding, value) in ext.bindings().iter().zip(&self.values) {
                if binding.access().writes() {
                    binding.field().write(
                        frame.tile,
                        frame.lane,
                        Const::new(binding.field().ty(), value.bits()),
                    );
                }
            }
        }
        Ok(())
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
        self.values.clear();
        self.values.extend(results.map(|(&ty, &bits)| Const::new(ty, bits)));
        (&mut self.runner.host().host, &self.values)
    }
}

impl<E: Engine, H: Host> fmt::Debug for Session<'_, E, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("root", &self.interface.root()).finish_non_exhaustive()
    }
}
