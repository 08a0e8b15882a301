//! Exports and bindings as Rust values, found by name once.

use std::marker::PhantomData;

use coro_abi::{Field, Interface, TokenInfo};
use xir_core::host::{Fault, Primitive};

use crate::{Frame, mismatch};

/// The place of an export, or of a `queued` or `resumed` binding, in the frames that wait at one token.
#[derive(Clone, Copy, Debug)]
pub struct Accessor<'a, T> {
    interface: &'a Interface,
    token: u32,
    field: &'a Field,
    writable: bool,
    ty: PhantomData<T>,
}

impl<'a, T: Primitive> Accessor<'a, T> {
    /// The export `name` of `token`.
    pub fn export(interface: &'a Interface, token: &str, name: &str) -> Result<Self, Fault> {
        Self::find(interface, token, &format!("export `{name}`"), |token| Some((token.export(name)?, false)))
    }

    /// The binding at `index`, from 0, of the first Extension of `token` that is called `extension`.
    pub fn binding(
        interface: &'a Interface,
        token: &str,
        extension: &str,
        index: usize,
    ) -> Result<Self, Fault> {
        Self::find(interface, token, &format!("binding {index} of `{extension}`"), |token| {
            let binding = token.extension(extension)?.bindings().get(index)?;
            Some((binding.field(), binding.access().writes()))
        })
    }

    /// The number of its token.
    pub fn token(&self) -> u32 {
        self.token
    }

    fn find(
        interface: &'a Interface,
        name: &str,
        what: &str,
        pick: impl FnOnce(&'a TokenInfo) -> Option<(&'a Field, bool)>,
    ) -> Result<Self, Fault> {
        let token = interface.token_number(name);
        let token =
            token.ok_or_else(|| mismatch(format_args!("no instance can wait at a token `{name}`")))?;
        let found = interface.token(token).and_then(pick);
        let (field, writable) = found.ok_or_else(|| mismatch(format_args!("`{name}` has no {what}")))?;
        if field.ty() != T::SCALAR {
            return Err(mismatch(format_args!(
                "the {what} at `{name}` is {}, not {}",
                field.ty(),
                T::SCALAR
            )));
        }
        Ok(Self { interface, token, field, writable, ty: PhantomData })
    }
}

impl Frame<'_> {
    /// The value at `place`, if the frame waits at its token.
    #[inline]
    pub fn get<T: Primitive>(&self, place: &Accessor<'_, T>) -> Option<T> {
        self.holds(place).then(|| T::from_const(place.field.read(self.tile, self.lane)))
    }

    /// Sets a writable binding of the token that the frame waits at. A `resumed` Extension that the host gave no
    /// handler keeps what is set here, so this and then [`crate::Session::resume`] sends a value.
    #[inline]
    pub fn set<T: Primitive>(&mut self, place: &Accessor<'_, T>, value: T) -> Result<(), Fault> {
        if !place.writable || !self.holds(place) {
            return Err(mismatch("that is no writable binding of the token that the frame waits at"));
        }
        place.field.write(self.tile, self.lane, value.to_const());
        Ok(())
    }

    #[inline]
    fn holds<T>(&self, place: &Accessor<'_, T>) -> bool {
        self.follows(place.interface) && self.waiting_at() == place.token
    }
}
