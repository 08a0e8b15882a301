//! Turns the calls that stand for `boundary` Extensions back into runs of their handlers.

use std::collections::HashMap;

use coro_abi::{Boundary, Interface};
use xir_core::host::{Arg, Fault, Host, Link};
use xir_core::{Access, Const, Scalar, Type};

enum Target<'a> {
    Extern(Link),
    Handler(&'a Boundary, Option<Link>),
}

/// The host as an engine sees it.
pub(crate) struct Bridge<'a, H> {
    pub(crate) host: H,
    by_symbol: HashMap<&'a str, &'a Boundary>,
    targets: Vec<Target<'a>>,
    values: Vec<Const>,
}

impl<'a, H> Bridge<'a, H> {
    pub(crate) fn new(interface: &'a Interface, host: H) -> Self {
        let by_symbol = interface.boundaries().iter().map(|boundary| (boundary.symbol(), boundary)).collect();
        Self { host, by_symbol, targets: Vec::new(), values: Vec::new() }
    }
}

impl<H: Host> Host for Bridge<'_, H> {
    fn link_extern(&mut self, name: &str, params: &[Type], results: &[Scalar]) -> Option<Link> {
        self.targets.push(match self.by_symbol.get(name) {
            Some(boundary) => {
                self.values.reserve(boundary.bindings().len());
                Target::Handler(boundary, self.host.link_handler(boundary.name(), boundary.bindings()))
            }
            None => Target::Extern(self.host.link_extern(name, params, results)?),
        });
        Some(self.targets.len() - 1)
    }

    #[inline]
    fn call(&mut self, link: Link, args: &[Arg<'_>], results: &mut [Const]) -> Result<(), Fault> {
        let (bindings, link) = match self.targets[link] {
            Target::Extern(link) => return self.host.call(link, args, results),
            Target::Handler(boundary, Some(link)) => (boundary.bindings(), link),
            Target::Handler(boundary, None) => return Err(Fault::NoHandler(boundary.name().into())),
        };
        let mut reads = args.iter().filter_map(|arg| arg.scalar());
        let value = |&(access, ty): &(Access, Scalar)| {
            Const::new(ty, if access.reads() { reads.next().map_or(0, Const::bits) } else { 0 })
        };
        self.values.clear();
        self.values.extend(bindings.iter().map(value));
        self.host.handle(link, &mut self.values)?;
        let written = bindings.iter().zip(&self.values).filter(|((access, _), _)| access.writes());
        results.iter_mut().zip(written).for_each(|(result, (_, &value))| *result = value);
        Ok(())
    }
}
