//! The options of `xirc run` that apply at a suspension, in the form that all its hosts share.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use xir_core::Const;
use xir_core::host::Fault;

use super::args::Args;
use super::scripts::Script;
use crate::cli::{Console, Failure};

/// What the hosts of one run have in common, on whichever thread.
pub(super) struct Shared<'a, 'io> {
    pub(super) args: &'a Args,
    pub(super) console: &'a Console<'io>,
    /// By the name of their Extension.
    pub(super) scripts: Vec<(String, Script)>,
    /// The real name of each WebAssembly import, by its name in XIR.
    pub(super) imports: HashMap<String, String>,
    pub(super) send: Option<Script>,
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

    /// Whether an option needs the suspensions of many instances counted.
    pub(super) fn counts(&self) -> bool {
        self.args.max_suspends.is_some() || !self.throws.is_empty()
    }

    /// Counts a suspension of one of many instances against the limit, if there is one.
    pub(super) fn count(&self) -> Result<(), Fault> {
        self.args.max_suspends.map_or(Ok(()), |_| self.allow(self.suspensions.fetch_add(1, Relaxed) + 1))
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
