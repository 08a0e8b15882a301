//! The host of a run without `--instances`, where a scheduler runs it as a batch of one.

use coro_runtime::schedule::Supervisor;
use coro_runtime::{Frame, Port};
use xir_core::host::{Arg, Fault, Host, Link};
use xir_core::{Access, Const, Scalar, Type};

use super::host::Printer;
use super::shared::Shared;

/// Prints each suspension and keeps the results. The first argument is not replaced by the instance's number.
pub(super) struct SingleInstance<'a, 'io> {
    printer: Printer<'a, 'io>,
    shared: &'a Shared<'a, 'io>,
    count: u64,
    yielded: Option<Vec<Const>>,
    pub(super) results: Vec<Const>,
}

impl<'a, 'io> SingleInstance<'a, 'io> {
    /// The host of a root that `takes` these.
    pub(super) fn new(shared: &'a Shared<'a, 'io>, takes: &'a [Scalar]) -> Self {
        Self { printer: Printer::new(shared, takes), shared, count: 0, yielded: None, results: Vec::new() }
    }
}

impl Host for SingleInstance<'_, '_> {
    fn link_extern(&mut self, name: &str, params: &[Type], results: &[Scalar]) -> Option<Link> {
        self.printer.link_extern(name, params, results)
    }

    fn link_handler(&mut self, name: &str, bindings: &[(Access, Scalar)]) -> Option<Link> {
        self.printer.link_handler(name, bindings)
    }

    fn call(&mut self, link: Link, args: &[Arg<'_>], results: &mut [Const]) -> Result<(), Fault> {
        self.printer.call(link, args, results)
    }

    fn handle(&mut self, link: Link, values: &mut [Const]) -> Result<(), Fault> {
        self.printer.handle(link, values)
    }
}

impl Supervisor for SingleInstance<'_, '_> {
    fn arguments(&mut self, _: u32, _: &mut [Const]) {}

    fn watches(&self) -> bool {
        !self.shared.args.quiet() || self.printer.watches()
    }

    fn yielded(&mut self, _: u32, port: &mut Port<'_>) -> Result<(), Fault> {
        self.yielded = port.yielded().map(Iterator::collect);
        // A throw uses up no value.
        self.shared.thrown(self.count + 1).map_or_else(|| self.printer.send(port), |_| Ok(()))
    }

    fn suspended(&mut self, _: u32, frame: &mut Frame<'_>) -> Result<(), Fault> {
        self.count += 1;
        let token = frame.token().map_or("?", |token| token.name());
        self.shared.suspension(
            self.count,
            token,
            frame.exports(),
            self.yielded.take().map(Vec::into_iter),
        )?;
        self.shared.thrown(self.count).map_or(Ok(()), |value| Err(Fault::Throw(value)))
    }

    fn returned(&mut self, _: u32, results: &[Const]) -> Result<(), Fault> {
        self.results = results.to_vec();
        Ok(())
    }
}
