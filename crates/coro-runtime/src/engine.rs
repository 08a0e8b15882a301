//! The seam between this crate and whatever executes a split module.

use coro_abi::Interface;
use xir_core::Const;
use xir_core::host::{Buf, Fault, Host};

/// A split module that can run. An engine knows its two entries and its externs, and nothing of tokens or
/// Extensions; [`crate::Session`] adds those.
///
/// Anyone may call these methods, so an engine checks for itself whatever its safety depends on.
pub trait Engine {
    /// The engine bound to buffers and a host.
    type Runner<'a, H: Host + 'a>: Runner<Host = H>
    where
        Self: 'a;

    /// What the host must know of the module.
    fn interface(&self) -> &Interface;

    /// Does all that a step should not: takes the root's `buffers`, in order, and links the module's externs.
    fn bind<'a, H: Host + 'a>(&'a self, buffers: &[Buf<'a>], host: H) -> Result<Self::Runner<'a, H>, Fault>;

    /// Whether its results depend on the processor's floating-point modes. It is asked only if they are not the default.
    fn uses_floats(&self) -> bool {
        false
    }
}

/// An [`Engine`] that is ready to run on the thread that bound it.
///
/// Both entries give the number of the token now waited at, or 0 if the root returned.
pub trait Runner {
    /// Who supplies the externs.
    type Host;

    /// Calls the entry [`Interface::start`] with the root's scalar parameters, in order.
    fn start(&mut self, tile: &mut [u8], lane: usize, scalars: &[Const]) -> Result<u32, Fault>;

    /// Calls the entry [`Interface::step`].
    fn step(&mut self, tile: &mut [u8], lane: usize) -> Result<u32, Fault>;

    /// [`Self::start`] if `scalars` are given, or else [`Self::step`], for a program that has an arena.
    #[allow(unused_variables, reason = "the default runs nothing")]
    fn with_arena(
        &mut self,
        tile: &mut [u8],
        lane: usize,
        scalars: Option<&[Const]>,
        arena: &mut [u8],
    ) -> Result<u32, Fault> {
        Err(crate::mismatch("this engine cannot run a program that has an arena"))
    }

    /// Starts an instance if `scalars` are given, or else steps it, and steps on for as long as `go_on` holds of
    /// the host, the tile and the token waited at. An engine can override this to check only once.
    #[inline]
    fn run(
        &mut self,
        tile: &mut [u8],
        lane: usize,
        scalars: Option<&[Const]>,
        mut go_on: impl FnMut(&mut Self::Host, &mut [u8], u32) -> Result<bool, Fault>,
    ) -> Result<u32, Fault> {
        let mut token = match scalars {
            Some(scalars) => self.start(tile, lane, scalars)?,
            None => self.step(tile, lane)?,
        };
        while token != 0 && go_on(self.host(), tile, token)? {
            token = self.step(tile, lane)?;
        }
        Ok(token)
    }

    /// The [`Interface::out_words`] that both entries get as `%out`. They are zero at first.
    fn out(&self) -> &[u64];

    /// The host.
    fn host(&mut self) -> &mut Self::Host;

    /// The host, and [`Self::out`] to write to. Only an engine that gives that can run a program with a
    /// [port](Interface::port).
    #[inline]
    fn host_and_out(&mut self) -> (&mut Self::Host, &mut [u64]) {
        (self.host(), &mut [])
    }
}
