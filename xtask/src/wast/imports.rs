//! The host of an instance. An import that can throw is a suspension, since only that can be thrown into.

use xirc::xir::host::{Arg, Buf, Fault, Host, Link};
use xirc::xir::{Access, Const, Scalar, Type};

use super::instance::{Instance, Stop};

pub(super) struct Imports<'a> {
    instance: &'a Instance,
    own: Buf<'a>,
    /// The results of the import that was served last.
    results: Vec<Const>,
}

impl<'a> Imports<'a> {
    pub(super) fn new(instance: &'a Instance, own: Buf<'a>) -> Self {
        Self { instance, own, results: Vec::new() }
    }

    /// Serves the import that waits at `token`. A [`Fault::Throw`] is to be thrown into it.
    pub(super) fn serve<'n>(
        &mut self,
        token: &str,
        exports: impl Iterator<Item = (&'n str, Const)>,
    ) -> Result<(), Fault> {
        let link = self.instance.link(token).ok_or_else(|| Fault::NoHandler(token.into()))?;
        let args: Vec<_> = exports.map(|(_, value)| Some(value)).collect();
        self.results = self.instance.call_import(link, self.own, &args).map_err(|stop| match stop {
            Stop::Thrown(exception) => {
                self.instance.tags().write(self.own, exception).map_or_else(Fault::Trap, Fault::Throw)
            }
            other => Fault::host(other),
        })?;
        Ok(())
    }
}

impl Host for Imports<'_> {
    fn link_extern(&mut self, name: &str, _: &[Type], _: &[Scalar]) -> Option<Link> {
        self.instance.link(name)
    }

    fn link_handler(&mut self, name: &str, _: &[(Access, Scalar)]) -> Option<Link> {
        self.instance.link(name)
    }

    fn call(&mut self, link: Link, args: &[Arg<'_>], results: &mut [Const]) -> Result<(), Fault> {
        let args: Vec<_> = args[1..].iter().map(|arg| arg.scalar()).collect();
        results.copy_from_slice(&self.instance.call_import(link, self.own, &args).map_err(Fault::host)?);
        Ok(())
    }

    fn handle(&mut self, _: Link, values: &mut [Const]) -> Result<(), Fault> {
        values.iter_mut().zip(self.results.drain(..)).for_each(|(value, result)| *value = result);
        Ok(())
    }
}
