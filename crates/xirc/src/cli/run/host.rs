//! The host that `xirc run` gives a program.

use coro_runtime::schedule::Supervisor;
use coro_runtime::{Frame, Port};
use xir_core::host::{Arg, Fault, Host, Link, Linked};
use xir_core::{Access, Const, Scalar, Type};

use super::scripts::{Cursors, advance};
use super::shared::Shared;
use crate::cli::Failure;

/// One use of an Extension.
struct Handler {
    name: String,
    bindings: Vec<(Access, Scalar)>,
    script: Option<usize>,
}

/// The shortcut of a handler that does nothing. Any other only hands out the values of the script of that number.
const IDLE: Link = Link::MAX;

/// Prints what a program does, and feeds it from `--ext`, `--send` and `--throw`.
pub(super) struct Printer<'a, 'io> {
    shared: &'a Shared<'a, 'io>,
    quiet: bool,
    /// See [`Shared::counts`].
    counts: bool,
    handlers: Vec<Handler>,
    /// For each script that a shortcut hands out, the bits of its values.
    feeds: Vec<Vec<u64>>,
    takes: &'a [Scalar],
    sent: Vec<Const>,
    pub(super) cursors: Cursors,
}

impl<'a, 'io> Printer<'a, 'io> {
    /// A host for one thread, and a root that `takes` these.
    pub(super) fn new(shared: &'a Shared<'a, 'io>, takes: &'a [Scalar]) -> Self {
        Self {
            shared,
            quiet: shared.args.quiet(),
            counts: shared.counts(),
            handlers: Vec::new(),
            feeds: vec![Vec::new(); shared.scripts.len()],
            takes,
            sent: Vec::new(),
            cursors: Cursors::new(shared.scripts.len(), shared.args.replies()),
        }
    }

    /// The next values of `--send`, if it is given.
    #[inline]
    pub(super) fn next_sent(&mut self) -> Result<Option<&[Const]>, Fault> {
        let Some(script) = &self.shared.send else { return Ok(None) };
        self.sent.clear();
        for &ty in self.takes {
            self.sent.push(script.next(&mut self.cursors.current.sent, ty)?);
        }
        Ok(Some(&self.sent))
    }

    /// Counts a suspension of one of many instances, and gives the fault that this brings.
    fn count(&mut self) -> Result<(), Fault> {
        self.shared.count()?;
        self.cursors.current.suspensions += 1;
        self.shared.thrown(self.cursors.current.suspensions).map_or(Ok(()), |value| Err(Fault::Throw(value)))
    }

    /// Answers a `yield` from `--send`.
    #[inline]
    pub(super) fn send(&mut self, port: &mut Port<'_>) -> Result<(), Fault> {
        self.next_sent()?.map_or(Ok(()), |values| port.send(values))
    }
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
        let script = self.shared.script_for(name);
        self.handlers.push(Handler { name: name.into(), bindings: bindings.into(), script });
        Some(self.handlers.len() - 1)
    }

    fn call(&mut self, _: Link, args: &[Arg<'_>], _: &mut [Const]) -> Result<(), Fault> {
        if self.shared.is_repeated {
            return Ok(());
        }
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
                *value = self.shared.scripts[script].1.next(&mut self.cursors.current.scripts[script], ty)?;
            }
        }
        Ok(())
    }

    fn shortcut(&mut self, linked: Linked) -> Option<Link> {
        let (true, Linked::Handler(link)) = (self.quiet, linked) else { return None };
        let Handler { bindings, script, .. } = &self.handlers[link];
        let mut written = bindings.iter().filter(|(access, _)| access.writes());
        match (written.next(), written.next(), *script) {
            (None, ..) => Some(IDLE),
            (Some(&(_, ty)), None, Some(script)) => {
                let (bits, feed) = (self.shared.scripts[script].1.bits(ty)?, &mut self.feeds[script]);
                if feed.is_empty() {
                    feed.clone_from(&bits);
                }
                // A binding of another type may read the script otherwise.
                (*feed == bits).then_some(script)
            }
            // The words are the bindings, which keep their values.
            _ => (script.is_none() && bindings.iter().all(|it| it.0 == Access::ReadWrite)).then_some(IDLE),
        }
    }

    #[inline(always)]
    fn call_words(&mut self, link: Link, words: &mut [u64]) -> Result<(), Fault> {
        if let (Some(feed), [word, ..]) = (self.feeds.get(link), words) {
            *word = *advance(feed, &mut self.cursors.current.scripts[link]);
        }
        Ok(())
    }
}

impl Supervisor for Printer<'_, '_> {
    #[inline]
    fn enter(&mut self, instance: u32) {
        self.cursors.enter(instance);
    }

    fn watches(&self) -> bool {
        self.counts || self.shared.send.is_some()
    }

    #[inline]
    fn yielded(&mut self, _: u32, port: &mut Port<'_>) -> Result<(), Fault> {
        // A throw uses up no value.
        match self.shared.thrown(self.cursors.current.suspensions + 1) {
            Some(_) => Ok(()),
            None => self.send(port),
        }
    }

    #[inline]
    fn suspended(&mut self, _: u32, _: &mut Frame<'_>) -> Result<(), Fault> {
        if self.counts { self.count() } else { Ok(()) }
    }

    #[inline]
    fn returned(&mut self, _: u32, _: &[Const]) -> Result<(), Fault> {
        self.cursors.leave();
        Ok(())
    }
}
