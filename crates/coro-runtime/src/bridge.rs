//! Turns the calls that stand for `boundary` Extensions back into runs of their handlers.

use std::collections::BTreeMap;

use coro_abi::{Boundary, Interface};
use xir_core::host::{Arg, Direct, Fault, Host, Link, Linked};
use xir_core::{Access, Const, Scalar, Type};

enum Target<'a> {
    Extern(Link),
    Handler(&'a Boundary, Option<Link>),
}

/// The host as an engine sees it.
pub(crate) struct Bridge<'a, H> {
    pub(crate) host: H,
    by_symbol: BTreeMap<&'a str, &'a Boundary>,
    targets: Vec<Target<'a>>,
    values: Vec<Const>,
    /// The name, parameters and results of each extern that the host did not link.
    missing: Vec<(String, Vec<Type>, Vec<Scalar>)>,
}

impl<'a, H> Bridge<'a, H> {
    #[inline(always)]
    pub(crate) fn new(interface: &'a Interface, host: H) -> Self {
        let mut by_symbol = BTreeMap::new();
        by_symbol.extend(interface.boundaries().iter().map(|boundary| (boundary.symbol(), boundary)));
        Self { host, by_symbol, targets: Vec::new(), values: Vec::new(), missing: Vec::new() }
    }

    pub(crate) fn missing(&self) -> impl Iterator<Item = (&str, &[Type], &[Scalar])> {
        self.missing.iter().map(|(name, params, results)| (&**name, &**params, &**results))
    }
}

impl<H: Host> Host for Bridge<'_, H> {
    fn link_extern(&mut self, name: &str, params: &[Type], results: &[Scalar]) -> Option<Link> {
        self.targets.push(match self.by_symbol.get(name) {
            Some(boundary) => {
                self.values.reserve(boundary.bindings().len());
                Target::Handler(boundary, self.host.link_handler(boundary.name(), boundary.bindings()))
            }
            None => {
                let Some(link) = self.host.link_extern(name, params, results) else {
                    self.missing.push((name.into(), params.into(), results.into()));
                    return None;
                };
                Target::Extern(link)
            }
        });
        Some(self.targets.len() - 1)
    }

    #[inline(always)]
    fn call(&mut self, link: Link, args: &[Arg<'_>], results: &mut [Const]) -> Result<(), Fault> {
        match self.targets[link] {
            Target::Extern(link) => self.host.call(link, args, results),
            Target::Handler(boundary, link) => self.run_handler(boundary, link, args, results),
        }
    }

    /// The words of a boundary's extern are those of its handler's shortcut, so that needs no bridge.
    fn shortcut(&mut self, linked: Linked) -> Option<Link> {
        let Linked::Extern(link) = linked else { return None };
        self.host.shortcut(match self.targets[link] {
            Target::Extern(link) => Linked::Extern(link),
            Target::Handler(_, link) => Linked::Handler(link?),
        })
    }

    #[inline]
    fn call_words(&mut self, link: Link, words: &mut [u64]) -> Result<(), Fault> {
        self.host.call_words(link, words)
    }

    #[inline]
    fn direct(&mut self, link: Link) -> Option<Direct<'_>> {
        self.host.direct(link)
    }
}

impl<H: Host> Bridge<'_, H> {
    #[inline(never)]
    fn run_handler(
        &mut self,
        boundary: &Boundary,
        link: Option<Link>,
        args: &[Arg<'_>],
        results: &mut [Const],
    ) -> Result<(), Fault> {
        let link = link.ok_or_else(|| Fault::NoHandler(boundary.name().into()))?;
        let mut reads = args.iter().filter_map(|arg| arg.scalar());
        let value = |&(access, ty): &(Access, Scalar)| {
            Const::new(ty, if access.reads() { reads.next().map_or(0, Const::bits) } else { 0 })
        };
        self.values.clear();
        self.values.extend(boundary.bindings().iter().map(value));
        self.host.handle(link, &mut self.values)?;
        let written = boundary.bindings().iter().zip(&self.values).filter(|((access, _), _)| access.writes());
        results.iter_mut().zip(written).for_each(|(result, (_, &value))| *result = value);
        Ok(())
    }
}
