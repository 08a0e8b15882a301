//! The `queued` and `resumed` handlers, which the host runs on the frame.

use coro_abi::{Extension, Interface, TokenInfo};
use xir_core::host::{Fault, Host, Link};
use xir_core::{Const, Lifetime};

use crate::Frame;

/// Each token's Extensions, linked to a host.
pub(crate) struct Handlers<'a> {
    /// From token 1. Empty if no token has an Extension.
    by_token: Vec<Vec<(&'a Extension, Option<Link>)>>,
    values: Vec<Const>,
}

impl<'a> Handlers<'a> {
    pub(crate) fn link(interface: &'a Interface, host: &mut impl Host) -> Self {
        let mut values = Vec::new();
        let mut link = |ext: &'a Extension| {
            let bindings: Vec<_> = ext.bindings().iter().map(|it| (it.access(), it.field().ty())).collect();
            values.reserve(bindings.len());
            (ext, host.link_handler(ext.name(), &bindings))
        };
        let link_all = |token: &'a TokenInfo| token.extensions().iter().map(&mut link).collect();
        let mut by_token: Vec<Vec<_>> = interface.tokens().iter().map(link_all).collect();
        if by_token.iter().all(Vec::is_empty) {
            by_token.clear();
        }
        Self { by_token, values }
    }

    /// Whether there are none at any token.
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.by_token.is_empty()
    }

    /// Runs one group of `token`'s handlers. An invalid token has none, and the next step traps.
    #[inline]
    pub(crate) fn run(
        &mut self,
        host: &mut impl Host,
        frame: &mut Frame<'_>,
        token: u32,
        lifetime: Lifetime,
    ) -> Result<(), Fault> {
        let handlers = self.by_token.get((token as usize).wrapping_sub(1)).map_or(&[][..], Vec::as_slice);
        for &(ext, link) in handlers.iter().filter(|(ext, _)| ext.lifetime() == lifetime) {
            let link = link.ok_or_else(|| Fault::NoHandler(ext.name().into()))?;
            self.values.clear();
            self.values.extend(ext.bindings().iter().map(|binding| match binding.access().reads() {
                true => binding.field().read(frame.tile, frame.lane),
                false => Const::new(binding.field().ty(), 0),
            }));
            host.handle(link, &mut self.values)?;
            for (binding, value) in ext.bindings().iter().zip(&self.values) {
                if binding.access().writes() {
                    binding.field().write(
                        frame.tile,
                        frame.lane,
                        Const::new(binding.field().ty(), value.bits()),
                    );
                }
            }
        }
        Ok(())
    }
}
