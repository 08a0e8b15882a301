//! A host made of closures.

use std::fmt;

use super::{Arg, Fault, Host, Link};
use crate::{Access, Const, Scalar, Type};

type Function<'a> = Box<dyn FnMut(&[Arg<'_>], &mut [Const]) -> Result<(), Fault> + 'a>;
type Handler<'a> = Box<dyn FnMut(&mut [Const]) -> Result<(), Fault> + 'a>;

struct Extern<'a> {
    name: String,
    params: Vec<Type>,
    results: Vec<Scalar>,
    run: Function<'a>,
}

/// A [`Host`] made of named closures. Of two with one name, the later is linked.
///
/// It panics on a [`Link`] that it did not give.
#[derive(Default)]
pub struct Registry<'a> {
    externs: Vec<Extern<'a>>,
    handlers: Vec<(String, Handler<'a>)>,
}

impl<'a> Registry<'a> {
    /// A host that supplies nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Supplies the extern `name`, for a module that declares it with exactly this signature. See [`Host::call`].
    #[must_use]
    pub fn function(
        mut self,
        name: &str,
        params: &[Type],
        results: &[Scalar],
        run: impl FnMut(&[Arg<'_>], &mut [Const]) -> Result<(), Fault> + 'a,
    ) -> Self {
        let (name, params, results) = (name.into(), params.into(), results.into());
        self.externs.push(Extern { name, params, results, run: Box::new(run) });
        self
    }

    /// Supplies the handler of every Extension called `name`. See [`Host::handle`].
    #[must_use]
    pub fn handler(mut self, name: &str, run: impl FnMut(&mut [Const]) -> Result<(), Fault> + 'a) -> Self {
        self.handlers.push((name.into(), Box::new(run)));
        self
    }
}

impl Host for Registry<'_> {
    fn link_extern(&mut self, name: &str, params: &[Type], results: &[Scalar]) -> Option<Link> {
        self.externs.iter().rposition(|it| it.name == name && it.params == params && it.results == results)
    }

    fn link_handler(&mut self, name: &str, _: &[(Access, Scalar)]) -> Option<Link> {
        self.handlers.iter().rposition(|(known, _)| known == name)
    }

    fn call(&mut self, link: Link, args: &[Arg<'_>], results: &mut [Const]) -> Result<(), Fault> {
        (self.externs[link].run)(args, results)
    }

    fn handle(&mut self, link: Link, values: &mut [Const]) -> Result<(), Fault> {
        (self.handlers[link].1)(values)
    }
}

impl fmt::Debug for Registry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.externs.iter().map(|it| &it.name).chain(self.handlers.iter().map(|(name, _)| name));
        f.debug_list().entries(names).finish()
    }
}
