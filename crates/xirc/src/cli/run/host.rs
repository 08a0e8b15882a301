//! The host that `xirc run` gives a program.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use coro_runtime::Frame;
use coro_runtime::schedule::Supervisor;
use xir_core::host::{Arg, Fault, Host, Link};
use xir_core::{Access, Const, Scalar, Type};

use super::args::Args;
use super::scripts::{Cursors, Script};
use crate::cli::{Console, Failure};

/// What the hosts of one run have in common, on whichever thread.
pub(super) struct Shared<'a, 'io> {
    pub(super) args: &'a Args,
    pub(super) console: &'a Console<'io>,
    pub(super) scripts: Vec<Script>,
    /// The suspensions of many instances so far, kept only under a limit.
    suspensions: AtomicU64,
}

impl<'a, 'io> Shared<'a, 'io> {
    pub(super) fn new(args: &'a Args, console: &'a Console<'io>) -> Result<Self, Failure> {
        Ok(Self {
            args,
            console,
            scripts: Script::parse_all(&args.extensions)?,
            suspensions: AtomicU64::new(0),
        })
    }

    /// A host for one thread.
    pub(super) fn host(&self) -> Printer<'_, 'io> {
        let (quiet, limited) = (self.args.quiet(), self.args.max_suspends.is_some());
        Printer {
            shared: self,
            quiet,
            limited,
            handlers: Vec::new(),
            cursors: Cursors::new(self.scripts.len()),
        }
    }

    /// Takes note of the `count`th suspension of the run, at `token`, and tells whether to stop there.
    #[cold]
    pub(super) fn suspension<'n>(
        &self,
        count: u64,
        token: &str,
        exports: impl Iterator<Item = (&'n str, Const)>,
    ) -> Result<bool, Fault> {
        self.allow(count)?;
        if !self.args.quiet() {
            let exports = exports.map(|(name, value)| fmt::from_fn(move |f| write!(f, "{name}={value}")));
            self.console.line(format_args!("suspend {token}"), exports).map_err(Failure::from)?;
        }
        Ok(self.args.stop_after.is_some_and(|last| count == last.get()))
    }

    /// The first count at which [`Self::suspension`] does anything.
    pub(super) fn first_notable(&self) -> u64 {
        let Args { stop_after, max_suspends, .. } = *self.args;
        let counts = [(!self.args.quiet()).then_some(1), stop_after.map(u64::from), max_suspends];
        counts.into_iter().flatten().min().unwrap_or(u64::MAX)
    }

    fn allow(&self, count: u64) -> Result<(), Fault> {
        match self.args.max_suspends {
            Some(limit) if count > limit => Err(Fault::host(format!(
                "the program is over the limit of {limit} suspensions (--max-suspends)"
            ))),
            _ => Ok(()),
        }
    }
}

/// One use of an Extension.
struct Handler {
    name: String,
    bindings: Vec<(Access, Scalar)>,
    script: Option<usize>,
}

/// Prints what a program does, and feeds its handlers from `--ext`.
pub(super) struct Printer<'a, 'io> {
    shared: &'a Shared<'a, 'io>,
    quiet: bool,
    limited: bool,
    handlers: Vec<Handler>,
    pub(super) cursors: Cursors,
}

impl Host for Printer<'_, '_> {
    fn link_extern(&mut self, name: &str, params: &[Type], results: &[Scalar]) -> Option<Link> {
        match (name, params, results) {
            ("print_i64", [Type::Scalar(Scalar::I64)], [])
            | ("print_f64", [Type::Scalar(Scalar::F64)], []) => Some(0),
            (_, _, []) if super::instance::prints(name, params) => Some(0),
            _ => None,
        }
    }

    fn link_handler(&mut self, name: &str, bindings: &[(Access, Scalar)]) -> Option<Link> {
        let script = self.shared.scripts.iter().position(|script| script.name == name);
        self.handlers.push(Handler { name: name.into(), bindings: bindings.into(), script });
        Some(self.handlers.len() - 1)
    }

    fn call(&mut self, _: Link, args: &[Arg<'_>], _: &mut [Const]) -> Result<(), Fault> {
        Ok(self
            .shared
            .console
            .line("print", args.iter().filter_map(|arg| arg.scalar()))
            .map_err(Failure::from)?)
    }

    #[inline]
    fn handle(&mut self, link: Link, values: &mut [Const]) -> Result<(), Fault> {
        let Handler { name, bindings, script } = &self.handlers[link];
        if !self.quiet {
            let read = bindings
                .iter()
                .zip(&*values)
                .filter_map(|((access, _), value)| access.reads().then_some(value));
            self.shared.console.line(format_args!("ext {name}"), read).map_err(Failure::from)?;
        }
        if let Some(script) = *script {
            for (&(_, ty), value) in bindings.iter().zip(values).filter(|((access, _), _)| access.writes()) {
                *value = self.shared.scripts[script].next(&mut self.cursors.current[script], ty)?;
            }
        }
        Ok(())
    }
}

impl Supervisor for Printer<'_, '_> {
    #[inline]
    fn enter(&mut self, instance: u32) {
        self.cursors.enter(instance);
    }

    #[inline]
    fn suspended(&mut self, _: u32, _: &mut Frame<'_>) -> Result<(), Fault> {
        if self.limited {
            self.shared.allow(self.shared.suspensions.fetch_add(1, Relaxed) + 1)
        } else {
            Ok(())
        }
    }

    #[inline]
    fn returned(&mut self, _: u32, _: &[Const]) -> Result<(), Fault> {
        self.cursors.leave();
        Ok(())
    }
}
