//! What version 2 of XIR adds to an interface: yields, sent and thrown values, and the arena.
//!
//! Those values never wait in the frame. They pass through the *port*, which is the last words of `%out`:
//!
//! | Words | Written by | Content |
//! |---|---|---|
//! | 1 | the host, before a step | 1 to throw at the `resume`, else 0. The code clears it |
//! | 1 | the host, before a step | the value to throw |
//! | one for each of `yields` | the code, when it stops at a `yield` | the values, as zero-extended bits |
//! | one for each of `takes` | the host, before a step from a `yield` | the same |

use std::ops::Range;

use serde::{Deserialize, Serialize};
use xir_core::Scalar;

use crate::trace::TraceTables;
use crate::{Interface, InterfaceError, Parts};

/// How an instance that waits at one token uses the port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exchange {
    is_yield: bool,
    catches: bool,
}

impl Exchange {
    /// Whether the token is that of a `yield`.
    #[inline]
    pub fn is_yield(self) -> bool {
        self.is_yield
    }

    /// Whether its step looks for a thrown value. If not, nothing could catch one, and a throw just ends the instance.
    #[inline]
    pub fn catches(self) -> bool {
        self.catches
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Protocol {
    port: bool,
    yields: Vec<Scalar>,
    takes: Vec<Scalar>,
    arena: bool,
    /// One for each token, from number 1.
    exchanges: Vec<Exchange>,
    trace_tables: Option<TraceTables>,
}

/// The flag and the value of a throw.
const THROW_WORDS: usize = 2;

impl Protocol {
    pub(crate) fn none(tokens: usize) -> Self {
        Self { exchanges: vec![Exchange::default(); tokens], ..Self::default() }
    }

    pub(crate) fn validate(&self, parts: &Parts) -> Result<(), InterfaceError> {
        if self.exchanges.len() != parts.tokens.len() {
            return Err(InterfaceError::Token);
        }
        let typed = if self.yields.is_empty() { self.takes.is_empty() } else { self.port };
        let valid = typed && self.exchanges.iter().all(|&exchange| self.allows(exchange));
        valid.then_some(()).ok_or(InterfaceError::Protocol)
    }

    fn allows(&self, exchange: Exchange) -> bool {
        (!exchange.is_yield || !self.yields.is_empty()) && (!exchange.catches || self.port)
    }

    #[inline]
    pub(crate) fn port_words(&self) -> usize {
        if self.port { THROW_WORDS + self.yields.len() + self.takes.len() } else { 0 }
    }
}

impl Interface {
    /// The types of what the root yields.
    #[inline]
    pub fn yields(&self) -> &[Scalar] {
        &self.protocol.yields
    }

    /// The types of what the host sends to a yield.
    #[inline]
    pub fn takes(&self) -> &[Scalar] {
        &self.protocol.takes
    }

    /// Whether an instance needs an arena beside its frame.
    #[inline]
    pub fn has_arena(&self) -> bool {
        self.protocol.arena
    }

    /// How the token that has `number` uses the port.
    #[inline]
    pub fn exchange(&self, number: u32) -> Option<Exchange> {
        self.protocol.exchanges.get((number as usize).wrapping_sub(1)).copied()
    }

    /// The word of `%out` that the host sets to 1 to throw; the next holds the value. There is none if the root
    /// neither yields nor catches.
    #[inline]
    pub fn port(&self) -> Option<usize> {
        self.protocol.port.then(|| self.outcome_words())
    }

    /// The words of `%out` that hold what was just yielded.
    #[inline]
    pub fn yielded_words(&self) -> Range<usize> {
        let start = self.port().map_or(0, |port| port + THROW_WORDS);
        start..start + self.yields().len()
    }

    /// The words of `%out` that a step from a `yield` takes.
    #[inline]
    pub fn sent_words(&self) -> Range<usize> {
        let start = self.yielded_words().end;
        start..start + self.takes().len()
    }

    /// The tables from which a trace is read, if it was compiled with them.
    pub fn trace_tables(&self) -> Option<&TraceTables> {
        self.protocol.trace_tables.as_ref()
    }
}

/// Splitting meets only version 1. With these, the lowering of version 2 completes the interface that it gave.
impl Interface {
    /// Gives the root its name in the source.
    #[must_use]
    #[doc(hidden)]
    pub fn with_root(mut self, name: &str) -> Self {
        self.parts.root = name.into();
        self
    }

    /// Adds the port to `%out`, after the results and the counter.
    #[doc(hidden)]
    pub fn with_port(mut self, yields: &[Scalar], takes: &[Scalar]) -> Result<Self, InterfaceError> {
        self.protocol = Protocol { port: true, yields: yields.into(), takes: takes.into(), ..self.protocol };
        self.protocol.validate(&self.parts).map(|()| self)
    }

    /// States how the token that has `number` uses the port, which must have been added.
    #[doc(hidden)]
    pub fn with_exchange(
        mut self,
        number: u32,
        is_yield: bool,
        catches: bool,
    ) -> Result<Self, InterfaceError> {
        let exchange = Exchange { is_yield, catches };
        if !self.protocol.allows(exchange) {
            return Err(InterfaceError::Protocol);
        }
        let index = (number as usize).wrapping_sub(1);
        *self.protocol.exchanges.get_mut(index).ok_or(InterfaceError::Token)? = exchange;
        Ok(self)
    }

    /// States whether an instance needs an arena.
    #[must_use]
    #[doc(hidden)]
    pub fn with_arena(mut self, arena: bool) -> Self {
        self.protocol.arena = arena;
        self
    }

    /// Attaches the tables from which the trace of a waiting instance is read. They are saved with an instance.
    #[must_use]
    #[doc(hidden)]
    pub fn with_trace_tables(mut self, tables: TraceTables) -> Self {
        self.protocol.trace_tables = Some(tables);
        self
    }
}
