//! The `queued` and `resumed` handlers, which the host runs on the frame.
//!
//! Linking decides, for each token, exactly which fields move and which of the host's functions run. A suspension
//! then only follows that plan.

use std::hint::cold_path;

use coro_abi::{Binding, Extension, Field, Interface, TokenInfo};
use smallvec::SmallVec;
use xir_core::host::{Fault, Host, Link, Linked};
use xir_core::{Access, Const, Lifetime};

use crate::Frame;

/// Each token's Extensions, linked to a host. A [`Session`](crate::Session) has its own; this is for a scheduler
/// that steps frames by other means.
///
/// At each suspension, call [`Self::suspended`], [`Self::queued`] and, before the next step, [`Self::resumed`].
/// They panic on a frame of another program. An invalid token has no handlers, and the next step traps.
#[derive(Debug)]
pub struct Handlers<'a> {
    /// From token 1. Empty if no token has anything to do.
    plans: Vec<Plan<'a>>,
    scratch: Scratch,
}

#[derive(Debug)]
struct Plan<'a> {
    /// The `write` bindings that have no handler, and that the host may leave unset.
    zeroed: Vec<Field>,
    queued: Run<'a>,
    resumed: Run<'a>,
}

/// The handlers of one lifetime at one token. With more variants, a match would cost an indirect jump.
#[derive(Debug)]
#[repr(u8)]
enum Run<'a> {
    Nothing,
    /// One shortcut, whose one binding is either read or written.
    One {
        writes: bool,
        link: Link,
        field: Field,
    },
    Each(Vec<(&'a Extension, Way)>),
}

/// How one handler is reached.
#[derive(Clone, Copy, Debug)]
enum Way {
    Words(Link),
    Values(Link),
    Missing,
}

/// Room for the bindings of the largest Extension, in either form.
#[derive(Debug, Default)]
struct Scratch {
    words: Vec<u64>,
    values: Vec<Const>,
}

impl<'a> Handlers<'a> {
    /// Links the `queued` and `resumed` Extensions of `interface` to `host`.
    pub fn link(interface: &'a Interface, host: &mut impl Host) -> Self {
        let mut scratch = Scratch::default();
        let tokens = interface.tokens();
        if tokens.iter().all(|token| token.extensions().is_empty()) {
            return Self { plans: Vec::new(), scratch };
        }
        Self { plans: tokens.iter().map(|token| Plan::link(token, host, &mut scratch)).collect(), scratch }
    }

    /// Whether there is nothing to do at any token.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.plans.is_empty()
    }

    /// Prepares a `frame` that has just suspended at `token`, before the host sees it.
    #[inline]
    pub fn suspended(&mut self, frame: &mut Frame<'_>, token: u32) {
        self.at(token).suspended(frame);
    }

    /// Runs the `queued` handlers of `token`.
    #[inline]
    pub fn queued(&mut self, host: &mut impl Host, frame: &mut Frame<'_>, token: u32) -> Result<(), Fault> {
        self.at(token).queued(host, frame)
    }

    /// Runs the `resumed` handlers of `token`.
    #[inline]
    pub fn resumed(&mut self, host: &mut impl Host, frame: &mut Frame<'_>, token: u32) -> Result<(), Fault> {
        self.at(token).resumed(host, frame)
    }

    #[inline(always)]
    pub(crate) fn at(&mut self, token: u32) -> AtToken<'_, 'a> {
        static NOTHING: Plan<'_> = Plan { zeroed: Vec::new(), queued: Run::Nothing, resumed: Run::Nothing };
        let plan = self.plans.get((token as usize).wrapping_sub(1)).unwrap_or_else(|| {
            cold_path();
            &NOTHING
        });
        AtToken { plan, scratch: &mut self.scratch }
    }
}

/// The handlers of one token, found once for a whole suspension.
pub(crate) struct AtToken<'h, 'a> {
    plan: &'h Plan<'a>,
    scratch: &'h mut Scratch,
}

impl AtToken<'_, '_> {
    #[inline(always)]
    pub(crate) fn suspended(&self, frame: &mut Frame<'_>) {
        if !self.plan.zeroed.is_empty() {
            cold_path();
            zero(&self.plan.zeroed, frame.tile, frame.lane);
        }
    }

    #[inline(always)]
    pub(crate) fn queued(&mut self, host: &mut impl Host, frame: &mut Frame<'_>) -> Result<(), Fault> {
        self.plan.queued.run(host, frame.tile, frame.lane, self.scratch)
    }

    #[inline(always)]
    pub(crate) fn resumed(&mut self, host: &mut impl Host, frame: &mut Frame<'_>) -> Result<(), Fault> {
        self.plan.resumed.run(host, frame.tile, frame.lane, self.scratch)
    }
}

#[inline(never)]
fn zero(fields: &[Field], tile: &mut [u8], lane: usize) {
    fields.iter().for_each(|field| field.write_bits(tile, lane, 0));
}

impl<'a> Plan<'a> {
    fn link(token: &'a TokenInfo, host: &mut impl Host, scratch: &mut Scratch) -> Self {
        let (mut zeroed, mut queued, mut resumed) = (Vec::new(), Vec::new(), Vec::new());
        for ext in token.extensions() {
            match (ext.lifetime(), Way::link(ext, host, scratch)) {
                (Lifetime::Queued, way) => queued.push((ext, way)),
                // The host sets these bindings itself, while the frame waits.
                (_, Way::Missing) if ext.bindings().iter().any(|it| it.access().writes()) => {
                    let unread = |field: &&Field| !is_read(token, field);
                    zeroed.extend(ext.bindings().iter().map(Binding::field).filter(unread));
                }
                (_, way) => resumed.push((ext, way)),
            }
        }
        Self { zeroed, queued: Run::new(queued), resumed: Run::new(resumed) }
    }
}

/// Whether the host can read `field` at `token`.
fn is_read(token: &TokenInfo, field: &Field) -> bool {
    let mut bindings = token.extensions().iter().flat_map(Extension::bindings);
    bindings.any(|it| it.access().reads() && it.field() == field)
        || token.exports().iter().any(|it| it.field() == field)
}

impl<'a> Run<'a> {
    fn new(handlers: Vec<(&'a Extension, Way)>) -> Self {
        match handlers[..] {
            [] => Self::Nothing,
            [(ext, Way::Words(link))] => match ext.bindings() {
                [only] if only.access() != Access::ReadWrite => {
                    Self::One { writes: only.access().writes(), link, field: *only.field() }
                }
                _ => Self::Each(handlers),
            },
            _ => Self::Each(handlers),
        }
    }

    #[inline(always)]
    fn run(
        &self,
        host: &mut impl Host,
        tile: &mut [u8],
        lane: usize,
        scratch: &mut Scratch,
    ) -> Result<(), Fault> {
        // Each arm passes its own fault on. Results that met in memory would stall the load that tests them.
        match self {
            Self::Nothing => {}
            Self::One { writes: true, link, field } => {
                let mut word = [0];
                host.call_words(*link, &mut word)?;
                field.write_bits(tile, lane, word[0]);
            }
            Self::One { writes: false, link, field } => {
                host.call_words(*link, &mut [field.read_bits(tile, lane)])?
            }
            Self::Each(handlers) => {
                cold_path();
                scratch.run(handlers, host, tile, lane)?;
            }
        }
        Ok(())
    }
}

impl Way {
    fn link(ext: &Extension, host: &mut impl Host, scratch: &mut Scratch) -> Self {
        let bindings = ext.bindings().iter().map(|it| (it.access(), it.field().ty()));
        let bindings: SmallVec<[_; 16]> = bindings.collect();
        let Some(link) = host.link_handler(ext.name(), &bindings) else { return Self::Missing };
        match host.shortcut(Linked::Handler(link)) {
            Some(link) => {
                scratch.words.resize(scratch.words.len().max(bindings.len()), 0);
                Self::Words(link)
            }
            None => {
                scratch.values.resize(scratch.values.len().max(bindings.len()), false.into());
                Self::Values(link)
            }
        }
    }
}

impl Scratch {
    #[inline(never)]
    fn run(
        &mut self,
        handlers: &[(&Extension, Way)],
        host: &mut impl Host,
        tile: &mut [u8],
        lane: usize,
    ) -> Result<(), Fault> {
        for &(ext, way) in handlers {
            let bindings = ext.bindings();
            match way {
                Way::Words(link) => {
                    let words = &mut self.words[..bindings.len()];
                    for (binding, word) in bindings.iter().filter(|it| it.access().reads()).zip(&mut *words) {
                        *word = binding.field().read_bits(tile, lane);
                    }
                    host.call_words(link, words)?;
                    for (binding, word) in bindings.iter().filter(|it| it.access().writes()).zip(words) {
                        binding.field().write_bits(tile, lane, *word);
                    }
                }
                Way::Values(link) => {
                    let values = &mut self.values[..bindings.len()];
                    for (binding, value) in bindings.iter().zip(&mut *values) {
                        let bits =
                            if binding.access().reads() { binding.field().read_bits(tile, lane) } else { 0 };
                        *value = Const::new(binding.field().ty(), bits);
                    }
                    host.handle(link, values)?;
                    for (binding, value) in bindings.iter().zip(values).filter(|(it, _)| it.access().writes())
                    {
                        binding.field().write(tile, lane, Const::new(binding.field().ty(), value.bits()));
                    }
                }
                Way::Missing => return Err(Fault::NoHandler(ext.name().into())),
            }
        }
        Ok(())
    }
}
