//! `--ext`: the values that handlers write, and how far each instance has come through them.

use std::collections::{BTreeMap, HashMap};

use xir_core::{Const, LiteralError, Scalar};

use crate::cli::Failure;

/// The values for one Extension. Each is read in every type beforehand, since its binding decides which holds.
pub(super) struct Script {
    pub(super) name: String,
    values: Vec<Vec<Result<Const, LiteralError>>>,
}

impl Script {
    /// One script for each name; of two `--ext` for one name, the later holds.
    pub(super) fn parse_all(given: &[(String, String)]) -> Result<Vec<Self>, Failure> {
        let latest: BTreeMap<_, _> = given.iter().map(|(name, list)| (name, list)).collect();
        latest.into_iter().map(|(name, list)| Self::parse(name, list)).collect()
    }

    fn parse(name: &str, list: &str) -> Result<Self, Failure> {
        let read = |text: &str| {
            let readings: Vec<_> = Scalar::ALL.iter().map(|&ty| Const::parse(ty, text.trim())).collect();
            match readings.iter().any(Result::is_ok) {
                true => Ok(readings),
                false => Err(Failure::usage(format_args!("--ext {name}: `{text}` is not a literal"))),
            }
        };
        Ok(Self { name: name.into(), values: list.split(',').map(read).collect::<Result<_, _>>()? })
    }

    /// The value at `cursor` as a `ty`. The cursor moves on.
    pub(super) fn next(&self, cursor: &mut usize, ty: Scalar) -> Result<Const, Failure> {
        if *cursor >= self.values.len() {
            *cursor = 0;
        }
        *cursor += 1;
        let value = self.values[*cursor - 1][ty as usize].as_ref();
        value.copied().map_err(|why| Failure::usage(format_args!("--ext {}: {why}", self.name)))
    }
}

/// Each instance's place in each script.
pub(super) struct Cursors {
    /// Those of the instance that runs now.
    pub(super) current: Vec<usize>,
    instance: Option<u32>,
    waiting: HashMap<u32, Vec<usize>>,
}

impl Cursors {
    pub(super) fn new(scripts: usize) -> Self {
        Self { current: vec![0; scripts], instance: None, waiting: HashMap::new() }
    }

    /// Makes `instance` the one that runs.
    #[inline]
    pub(super) fn enter(&mut self, instance: u32) {
        if !self.current.is_empty() && self.instance != Some(instance) {
            let own = self.waiting.remove(&instance).unwrap_or_else(|| vec![0; self.current.len()]);
            let previous = std::mem::replace(&mut self.current, own);
            self.waiting.extend(self.instance.replace(instance).map(|other| (other, previous)));
        }
    }

    /// Forgets the instance that ran, which has ended.
    #[inline]
    pub(super) fn leave(&mut self) {
        self.instance = None;
    }
}
