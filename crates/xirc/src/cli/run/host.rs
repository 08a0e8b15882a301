//! The host that `xirc run` gives a program.

use std::collections::BTreeMap;
use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use coro_runtime::schedule::Supervisor;
use coro_runtime::{Frame, Port};
use xir_core::host::{Arg, Fault, Host, Link, Linked};
use xir_core::{Access, Const, Scalar, Type};

use super::args::Args;
use super::scripts::{Cursors, Script, advance};
use crate::cli::{Console, Failure};

/// What the hosts of one run have in common, on whichever thread.
pub(super) struct Shared<'a, 'io> {
    pub(super) args: &'a Args,
    pub(super) console: &'a Console<'io>,
    /// By the name of their Extension.
    pub(super) scripts: Vec<(String, Script)>,
    /// The real name of each WebAssembly import, by its name in XIR.
    pub(super) imports: HashMap<String, String>,
    send: Option<Script>,
    /// What to throw, by the count of an instance's suspensions.
    throws: BTreeMap<u64, i64>,
    /// Whether the program has printed all this before.
    pub(super) is_repeated: bool,
    /// The suspensions of many instances so far, kept only under a limit.
    suspensions: AtomicU64,
}

impl<'a, 'io> Shared<'a, 'io> {
    pub(super) fn new(args: &'a Args, console: &'a Console<'io>) -> Result<Self, Failure> {
        Ok(Self {
            args,
            console,
            scripts: Script::parse_all(&args.extensions)?,
            send: args.send.as_ref().map(|list| Script::parse("--send".into(), list)).transpose()?,
            throws: args.throws.iter().map(|&(count, value)| (count.get(), value)).collect(),
            imports: HashMap::new(),
            is_repeated: false,
            suspensions: AtomicU64::new(0),
        })
    }

    /// The place in `scripts` of the one for the Extension `name`. That of an import may go by its real name.
    pub(super) fn script_for(&self, name: &str) -> Option<usize> {
        let named = |name: &str| self.scripts.iter().position(|script| script.0 == name);
        let is_another_import = || self.imports.values().any(|path| path == name);
        match self.imports.get(name) {
            Some(path) => named(path).or_else(|| named(name).filter(|_| !is_another_import())),
            None => named(name),
        }
    }

    /// A host for one thread, and a root that `takes` these.
    pub(super) fn host<'s>(&'s self, takes: &'s [Scalar]) -> Printer<'s, 'io> {
        let (quiet, counts) =
            (self.args.quiet(), self.args.max_suspends.is_some() || !self.throws.is_empty());
        Printer {
            shared: self,
            quiet,
            counts,
            handlers: Vec::new(),
            feeds: vec![Vec::new(); self.scripts.len()],
            takes,
            sent: Vec::new(),
            cursors: Cursors::new(self.scripts.len(), self.args.replies()),
        }
    }

    /// Takes note of the `count`th suspension of the run, at `token`, and tells whether to stop there.
    #[cold]
    pub(super) fn suspension<'n>(
        &self,
        count: u64,
        token: &str,
        exports: impl Iterator<Item = (&'n str, Const)>,
        yielded: Option<impl Iterator<Item = Const>>,
    ) -> Result<bool, Fault> {
        self.allow(count)?;
        if !self.args.quiet() {
            let exports = exports.map(|(name, value)| fmt::from_fn(move |f| write!(f, "{name}={value}")));
            let printed = match yielded {
                Some(values) => self.console.line(format_args!("yield {token}"), values),
                None => self.console.line(format_args!("suspend {token}"), exports),
            };
            printed.map_err(Failure::from)?;
        }
        Ok(self.args.stop_after.is_some_and(|last| count == last.get()))
    }

    /// What to throw into an instance at its `count`th suspension.
    #[inline]
    pub(super) fn thrown(&self, count: u64) -> Option<i64> {
        self.throws.get(&count).copied()
    }

    /// The first count of the run after `count` at which [`Self::suspension`] or [`Self::thrown`] does anything, for
    /// an instance that suspended `earlier` times before the run.
    #[cold]
    pub(super) fn next_notable(&self, count: u64, earlier: u64) -> u64 {
        let Args { stop_after, max_suspends, .. } = *self.args;
        let thrown =
            self.throws.range(earlier.saturating_add(count + 1)..).next().map(|(at, _)| at - earlier);
        let counts = [(!self.args.quiet()).then_some(1), stop_after.map(u64::from), max_suspends, thrown];
        counts.into_iter().flatten().min().map_or(u64::MAX, |first| first.max(count + 1))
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

/// The shortcut of a handler that does nothing. Any other only hands out the values of the script of that number.
const IDLE: Link = Link::MAX;

/// Prints what a program does, and feeds it from `--ext`, `--send` and `--throw`.
pub(super) struct Printer<'a, 'io> {
    shared: &'a Shared<'a, 'io>,
    quiet: bool,
    /// Whether an option needs the suspensions of many instances counted.
    counts: bool,
    handlers: Vec<Handler>,
    /// For each script that a shortcut hands out, the bits of its values.
    feeds: Vec<Vec<u64>>,
    takes: &'a [Scalar],
    sent: Vec<Const>,
    pub(super) cursors: Cursors,
}

impl Printer<'_, '_> {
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
        if self.shared.args.max_suspends.is_some() {
            self.shared.allow(self.shared.suspensions.fetch_add(1, Relaxed) + 1)?;
        }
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
