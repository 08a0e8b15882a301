//! A host made of closures.

use std::fmt;
use std::marker::PhantomData;

use super::direct::{OnWords, Wrapped};
use super::typed::MOST_WORDS;
use super::{Arg, Direct, Fault, Host, Link, Linked, Typed};
use crate::{Access, Const, Scalar, Type};

type Function<'a> = Box<dyn FnMut(&[Arg<'_>], &mut [Const]) -> Result<(), Fault> + 'a>;
type Handler<'a> = Box<dyn FnMut(&mut [Const]) -> Result<(), Fault> + 'a>;
type Words<'a> = Box<dyn OnWords + 'a>;

/// A closure in its general form, or a typed one.
enum Closure<F> {
    General(F),
    /// Its place in [`Registry::typed`], and its parameters and results.
    Typed(Link, &'static [Scalar], &'static [Scalar]),
}

struct Extern<'a> {
    name: String,
    params: Vec<Type>,
    results: Vec<Scalar>,
    run: Closure<Function<'a>>,
}

/// A [`Host`] made of named closures. Of two with one name that fit, the later is linked.
///
/// It panics on a [`Link`] that it did not give.
#[derive(Default)]
pub struct Registry<'a> {
    externs: Vec<Extern<'a>>,
    handlers: Vec<(String, Closure<Handler<'a>>)>,
    /// By a handler's link: the handler, and if it is typed, the bindings that it was linked for.
    uses: Vec<(usize, Vec<(Access, Scalar)>)>,
    /// By a shortcut's link.
    typed: Vec<Words<'a>>,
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
        self.externs.push(Extern { name, params, results, run: Closure::General(Box::new(run)) });
        self
    }

    /// Supplies the extern `name`, for a module that declares it with the types of `run`. This is the quickest
    /// kind of extern: machine code hands `run` its words as they are.
    #[must_use]
    pub fn typed_function<P: 'a, F: Typed<P> + 'a>(mut self, name: &str, run: F) -> Self {
        let (params, run) = (F::PARAMS.iter().map(|&ty| ty.into()).collect(), self.add_typed(run));
        self.externs.push(Extern { name: name.into(), params, results: F::RESULTS.into(), run });
        self
    }

    /// Supplies the handler of every Extension called `name`. See [`Host::handle`].
    #[must_use]
    pub fn handler(mut self, name: &str, run: impl FnMut(&mut [Const]) -> Result<(), Fault> + 'a) -> Self {
        self.handlers.push((name.into(), Closure::General(Box::new(run))));
        self
    }

    /// Supplies the handler of each Extension called `name` whose bindings fit `run`: it takes those that are read,
    /// and returns those that are written, each in order.
    #[must_use]
    pub fn typed_handler<P: 'a, F: Typed<P> + 'a>(mut self, name: &str, run: F) -> Self {
        let run = self.add_typed(run);
        self.handlers.push((name.into(), run));
        self
    }

    fn add_typed<P: 'a, F: Typed<P> + 'a, G>(&mut self, run: F) -> Closure<G> {
        self.typed.push(Box::new(Wrapped(run, PhantomData)));
        Closure::Typed(self.typed.len() - 1, F::PARAMS, F::RESULTS)
    }
}

impl<F> Closure<F> {
    fn shortcut(&self) -> Option<Link> {
        if let Self::Typed(link, ..) = self { Some(*link) } else { None }
    }
}

impl Host for Registry<'_> {
    fn link_extern(&mut self, name: &str, params: &[Type], results: &[Scalar]) -> Option<Link> {
        self.externs.iter().rposition(|it| it.name == name && it.params == params && it.results == results)
    }

    fn link_handler(&mut self, name: &str, bindings: &[(Access, Scalar)]) -> Option<Link> {
        let types = |has: fn(Access) -> bool| bindings.iter().filter(move |it| has(it.0)).map(|it| &it.1);
        let fits = |run: &Closure<_>| match *run {
            Closure::General(_) => true,
            Closure::Typed(_, params, results) => {
                types(Access::reads).eq(params) && types(Access::writes).eq(results)
            }
        };
        let handler = self.handlers.iter().rposition(|(known, run)| known == name && fits(run))?;
        let bindings = if self.handlers[handler].1.shortcut().is_some() { bindings } else { &[] };
        self.uses.iter().position(|it| it.0 == handler && it.1 == bindings).or_else(|| {
            self.uses.push((handler, bindings.into()));
            Some(self.uses.len() - 1)
        })
    }

    #[inline]
    fn call(&mut self, link: Link, args: &[Arg<'_>], results: &mut [Const]) -> Result<(), Fault> {
        let words = match &mut self.externs[link].run {
            Closure::General(run) => return run(args, results),
            &mut Closure::Typed(link, ..) => {
                call_typed(&mut self.typed[link], args.iter().filter_map(|arg| arg.scalar()))?
            }
        };
        results.iter_mut().zip(words).for_each(|(result, word)| *result = Const::new(result.ty(), word));
        Ok(())
    }

    #[inline]
    fn handle(&mut self, link: Link, values: &mut [Const]) -> Result<(), Fault> {
        let (handler, bindings) = &self.uses[link];
        let typed = match &mut self.handlers[*handler].1 {
            Closure::General(run) => return run(values),
            &mut Closure::Typed(typed, ..) => &mut self.typed[typed],
        };
        let read = bindings.iter().zip(&*values).filter(|((access, _), _)| access.reads());
        let words = call_typed(typed, read.map(|(_, &value)| value))?;
        let written = bindings.iter().zip(values).filter(|((access, _), _)| access.writes());
        written.zip(words).for_each(|((&(_, ty), value), word)| *value = Const::new(ty, word));
        Ok(())
    }

    fn shortcut(&mut self, linked: Linked) -> Option<Link> {
        match linked {
            Linked::Extern(link) => self.externs[link].run.shortcut(),
            Linked::Handler(link) => self.handlers[self.uses[link].0].1.shortcut(),
        }
    }

    #[inline]
    fn call_words(&mut self, link: Link, words: &mut [u64]) -> Result<(), Fault> {
        self.typed[link].call(words)
    }

    #[inline]
    fn direct(&mut self, link: Link) -> Option<Direct<'_>> {
        Some(Direct(&mut **self.typed.get_mut(link)?))
    }
}

/// Runs a typed closure for an engine that takes no shortcut.
fn call_typed(run: &mut Words<'_>, args: impl Iterator<Item = Const>) -> Result<[u64; MOST_WORDS], Fault> {
    let mut words = [0; MOST_WORDS];
    words.iter_mut().zip(args).for_each(|(word, arg)| *word = arg.bits());
    run.call(&mut words).map(|()| words)
}

impl fmt::Debug for Registry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.externs.iter().map(|it| &it.name).chain(self.handlers.iter().map(|(name, _)| name));
        f.debug_list().entries(names).finish()
    }
}
