//! What passes between an instance and its host with no handler: yielded, sent and thrown values.

use serde::{Deserialize, Serialize};
use xir_core::Scalar;

use crate::{Binding, Field, Interface, InterfaceError, Parts, TokenInfo};

/// The fields through which the host talks to an instance that waits at one token.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exchange {
    yielded: Vec<Field>,
    sent: Vec<Field>,
    catcher: Option<Catcher>,
}

/// Where the host puts a value that it throws into an instance. The code clears the flag before it suspends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Catcher {
    flag: Field,
    value: Field,
}

impl Catcher {
    /// The `bool` that makes the next step throw at the `resume`.
    #[inline]
    pub fn flag(&self) -> &Field {
        &self.flag
    }

    /// The `i64` that it throws.
    #[inline]
    pub fn value(&self) -> &Field {
        &self.value
    }
}

impl Exchange {
    /// Whether the token is that of a `yield`.
    #[inline]
    pub fn is_yield(&self) -> bool {
        !self.yielded.is_empty()
    }

    /// At a `yield`, one field for each of the root's `yields`.
    #[inline]
    pub fn yielded(&self) -> &[Field] {
        &self.yielded
    }

    /// At a `yield`, one field for each of the root's `takes`, or none if its `resume` ignores them.
    #[inline]
    pub fn sent(&self) -> &[Field] {
        &self.sent
    }

    /// Where a thrown value goes, if any code could catch it. If none could, a throw just finishes the instance.
    #[inline]
    pub fn catcher(&self) -> Option<&Catcher> {
        self.catcher.as_ref()
    }

    /// Removes the exports `yielded` and the Extension `reply` from `token`, and gives their fields.
    fn take(token: &mut TokenInfo, yielded: &[&str], reply: Option<&str>, catches: bool) -> Option<Self> {
        let fields = yielded.iter().map(|name| token.export(name).copied()).collect::<Option<_>>()?;
        let bindings = match reply {
            Some(name) => token.extension(name)?.bindings(),
            None => &[],
        };
        let mut sent: Vec<Field> = bindings.iter().map(Binding::field).copied().collect();
        let catcher = match catches {
            true => Some(Catcher { value: sent.pop()?, flag: sent.pop()? }),
            false => None,
        };
        token.exports.retain(|export| !yielded.contains(&export.name()));
        token.extensions.retain(|extension| Some(extension.name()) != reply);
        Some(Self { yielded: fields, sent, catcher })
    }

    /// Checks its types against the root's protocol, and each of its fields by `fits`.
    fn validate(
        &self,
        yields: &[Scalar],
        takes: &[Scalar],
        fits: impl Fn(&Field) -> bool,
    ) -> Result<(), InterfaceError> {
        let typed = |fields: &[Field], types: &[Scalar]| {
            fields.is_empty() || fields.iter().map(Field::ty).eq(types.iter().copied())
        };
        let thrown = self.catcher.map(|catcher| [catcher.flag, catcher.value]);
        let thrown = thrown.as_slice().as_flattened();
        let takes = if self.is_yield() { takes } else { &[] };
        if !(typed(&self.yielded, yields)
            && typed(&self.sent, takes)
            && typed(thrown, &[Scalar::Bool, Scalar::I64]))
        {
            return Err(InterfaceError::Protocol);
        }
        match self.yielded.iter().chain(&self.sent).chain(thrown).all(fits) {
            true => Ok(()),
            false => Err(InterfaceError::Field),
        }
    }
}

/// What version 2 of XIR adds to an interface.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Protocol {
    pub(crate) yields: Vec<Scalar>,
    pub(crate) takes: Vec<Scalar>,
    pub(crate) arena: bool,
    /// One for each token, from number 1.
    pub(crate) exchanges: Vec<Exchange>,
    trace_tables: Vec<u8>,
}

impl Protocol {
    pub(crate) fn none(tokens: usize) -> Self {
        Self { exchanges: vec![Exchange::default(); tokens], ..Self::default() }
    }

    pub(crate) fn validate(&self, parts: &Parts) -> Result<(), InterfaceError> {
        if self.exchanges.len() != parts.tokens.len() {
            return Err(InterfaceError::Token);
        }
        self.exchanges
            .iter()
            .try_for_each(|it| it.validate(&self.yields, &self.takes, |field| parts.holds(field)))
    }
}

/// The lowering of version 2 expresses yields and throws as exports and Extensions. These methods restore their
/// meaning in the interface of the split module.
impl Interface {
    /// States the root's protocol, which comes before any [`Self::with_exchange`].
    pub fn with_protocol(mut self, yields: &[Scalar], takes: &[Scalar]) -> Result<Self, InterfaceError> {
        (self.protocol.yields, self.protocol.takes) = (yields.to_vec(), takes.to_vec());
        self.protocol.validate(&self.parts).map(|()| self)
    }

    /// States whether an instance needs an arena.
    #[must_use]
    pub fn with_arena(mut self, arena: bool) -> Self {
        self.protocol.arena = arena;
        self
    }

    /// Makes the [`Exchange`] of the token `number` out of some of its exports and Extensions, which then no longer
    /// show among them.
    ///
    /// `yielded` names one export for each of the root's `yields`, or none. The Extension `reply` binds the sent
    /// values, all or none, and then, if the token `catches`, the `bool` flag and the `i64` value of a throw.
    pub fn with_exchange(
        mut self,
        number: u32,
        yielded: &[&str],
        reply: Option<&str>,
        catches: bool,
    ) -> Result<Self, InterfaceError> {
        let index = (number as usize).wrapping_sub(1);
        let token = self.parts.tokens.get_mut(index).ok_or(InterfaceError::Token)?;
        let exchange = Exchange::take(token, yielded, reply, catches).ok_or(InterfaceError::Protocol)?;
        exchange.validate(self.yields(), self.takes(), |field| self.parts.holds(field))?;
        self.protocol.exchanges[index] = exchange;
        Ok(self)
    }

    /// Attaches the tables from which the trace of a waiting instance is read. They are saved with an instance.
    #[must_use]
    pub fn with_trace_tables(mut self, tables: Vec<u8>) -> Self {
        self.protocol.trace_tables = tables;
        self
    }

    /// What [`Self::with_trace_tables`] attached. Whoever reads them must validate them.
    pub fn trace_tables(&self) -> &[u8] {
        &self.protocol.trace_tables
    }
}
