//! `--ext`, `--send` and `--throw`: what the host hands an instance, and how far each instance has come through it.

use std::collections::{BTreeMap, HashMap};

use xir_core::{Const, LiteralError, Scalar};

use crate::cli::Failure;

/// The values for one Extension, or for the root's yields. Each is read in every type beforehand, since what takes
/// it decides which holds.
pub(super) struct Script {
    /// The option, for messages.
    option: String,
    values: Vec<Vec<Result<Const, LiteralError>>>,
}

impl Script {
    /// One script for each name; of two `--ext` for one name, the later holds.
    pub(super) fn parse_all(given: &[(String, String)]) -> Result<Vec<(String, Self)>, Failure> {
        let latest: BTreeMap<_, _> = given.iter().map(|(name, list)| (name, list)).collect();
        latest
            .into_iter()
            .map(|(name, list)| Ok((name.clone(), Self::parse(format!("--ext {name}"), list)?)))
            .collect()
    }

    pub(super) fn parse(option: String, list: &str) -> Result<Self, Failure> {
        let read = |text: &str| {
            let readings: Vec<_> = Scalar::ALL.iter().map(|&ty| Const::parse(ty, text.trim())).collect();
            match readings.iter().any(Result::is_ok) {
                true => Ok(readings),
                false => Err(Failure::usage(format_args!("{option}: `{text}` is not a literal"))),
            }
        };
        Ok(Self { values: list.split(',').map(read).collect::<Result<_, _>>()?, option })
    }

    /// The value at `cursor` as a `ty`. The cursor moves on.
    #[inline]
    pub(super) fn next(&self, cursor: &mut usize, ty: Scalar) -> Result<Const, Failure> {
        advance(&self.values, cursor)[ty as usize].as_ref().copied().map_err(|why| self.refuse(why))
    }

    /// The bits of all its values, if each is a `ty`.
    pub(super) fn bits(&self, ty: Scalar) -> Option<Vec<u64>> {
        self.values.iter().map(|readings| Some(readings[ty as usize].as_ref().ok()?.bits())).collect()
    }

    #[cold]
    fn refuse(&self, why: &LiteralError) -> Failure {
        Failure::usage(format_args!("{}: {why}", self.option))
    }
}

/// The item at `cursor`, or after the last the first. The cursor moves on.
#[inline(always)]
pub(super) fn advance<'a, T>(items: &'a [T], cursor: &mut usize) -> &'a T {
    if let Some(item) = items.get(*cursor) {
        *cursor += 1;
        return item;
    }
    std::hint::cold_path();
    *cursor = 1;
    &items[0]
}

/// One instance's place in each option.
#[derive(Clone)]
pub(super) struct Place {
    /// In each `--ext`.
    pub(super) scripts: Vec<usize>,
    pub(super) sent: usize,
    /// How often it has suspended, for `--throw`. A single instance counts only its earlier runs here.
    pub(super) suspensions: u64,
}

impl Place {
    pub(super) fn rewind(&mut self) {
        self.scripts.fill(0);
        (self.sent, self.suspensions) = (0, 0);
    }
}

/// Each instance's [`Place`].
pub(super) struct Cursors {
    /// That of the instance that runs now.
    pub(super) current: Place,
    /// Whether any option has a place in it.
    needed: bool,
    instance: Option<u32>,
    waiting: HashMap<u32, Place>,
}

impl Cursors {
    pub(super) fn new(scripts: usize, replies: bool) -> Self {
        let current = Place { scripts: vec![0; scripts], sent: 0, suspensions: 0 };
        Self { current, needed: scripts != 0 || replies, instance: None, waiting: HashMap::new() }
    }

    /// Makes `instance` the one that runs.
    #[inline]
    pub(super) fn enter(&mut self, instance: u32) {
        if self.needed && self.instance != Some(instance) {
            self.switch_to(instance);
        }
    }

    fn switch_to(&mut self, instance: u32) {
        let previous = match self.waiting.remove(&instance) {
            Some(own) => Some(std::mem::replace(&mut self.current, own)),
            None => {
                let previous = self.instance.map(|_| self.current.clone());
                self.current.rewind();
                previous
            }
        };
        self.waiting.extend(self.instance.replace(instance).zip(previous));
    }

    /// Forgets the instance that ran, which has ended.
    #[inline]
    pub(super) fn leave(&mut self) {
        self.instance = None;
    }
}
