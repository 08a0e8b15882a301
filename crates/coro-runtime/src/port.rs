//! What a host reads from a `yield`, and sends or throws back, whatever the token.

use coro_abi::Interface;
use xir_core::host::{Fault, Primitive};
use xir_core::{Const, TrapKind};

use crate::mismatch;

/// The values that cross between the host and the instance that has just suspended. They are no part of its frame.
#[derive(Debug)]
pub struct Port<'a> {
    interface: &'a Interface,
    pub(crate) token: u32,
    out: &'a mut [u64],
}

impl<'a> Port<'a> {
    /// The port in `out`, which a step that stopped at `token` had as its `%out`. The methods panic if that has fewer
    /// than [`Interface::out_words`].
    #[inline(always)]
    pub fn new(interface: &'a Interface, token: u32, out: &'a mut [u64]) -> Self {
        Self { interface, token, out }
    }

    /// The number of the token that the instance waits at.
    #[inline]
    pub fn token(&self) -> u32 {
        self.token
    }

    /// Whether that is the token of a `yield`.
    #[inline]
    pub fn is_yield(&self) -> bool {
        !self.out.is_empty()
            && self.interface.exchange(self.token).is_some_and(|exchange| exchange.is_yield())
    }

    /// What it yielded, if it waits at a `yield`.
    #[inline]
    pub fn yielded(&self) -> Option<impl ExactSizeIterator<Item = Const>> {
        let words = self.is_yield().then(|| &self.out[self.interface.yielded_words()])?;
        Some(self.interface.yields().iter().zip(words).map(|(&ty, &bits)| Const::new(ty, bits)))
    }

    /// The value at `index` of those that it yielded, if it waits at a `yield` and that is a `T`.
    #[inline]
    pub fn item<T: Primitive>(&self, index: usize) -> Option<T> {
        let fits = self.is_yield() && self.interface.yields().get(index) == Some(&T::SCALAR);
        fits.then(|| {
            T::from_const(Const::new(T::SCALAR, self.out[self.interface.yielded_words().start + index]))
        })
    }

    /// Sets what its `yield` takes in the next step. Without this, that is zeros.
    #[inline]
    pub fn send(&mut self, values: &[Const]) -> Result<(), Fault> {
        if !self.is_yield()
            || !values.iter().map(|value| value.ty()).eq(self.interface.takes().iter().copied())
        {
            return Err(mismatch("the instance does not wait at a `yield` that takes these values"));
        }
        self.sent().iter_mut().zip(values).for_each(|(word, value)| *word = value.bits());
        Ok(())
    }

    /// The same port, for a shorter time. A hot loop that hands this to its rare path can keep its own in registers.
    #[inline(always)]
    pub fn reborrow(&mut self) -> Port<'_> {
        Port::new(self.interface, self.token, self.out)
    }

    #[inline]
    pub(crate) fn sent(&mut self) -> &mut [u64] {
        &mut self.out[self.interface.sent_words()]
    }

    /// Makes the next step throw `value`. If no code could catch it, that throw is the fault.
    pub fn raise(&mut self, value: i64) -> Result<(), Fault> {
        let exchange = self.interface.exchange(self.token).ok_or(TrapKind::Frame)?;
        let flag = self.interface.port().filter(|_| exchange.catches()).ok_or(Fault::Throw(value))?;
        (self.out[flag], self.out[flag + 1]) = (1, value as u64);
        Ok(())
    }

    /// Takes back what a step that faulted may have left unread.
    pub(crate) fn reset(&mut self) {
        if let Some(flag) = self.interface.port() {
            self.out[flag..].fill(0);
        }
    }
}
