//! An instance, linked to earlier ones.
//!
//! Each instance has a buffer of its own, so an imported memory or global is a copy. It is fetched from its
//! owner whenever the importer starts or goes on running, and given back whenever it stops or calls out.
//! Imports lead only to earlier instances, so none is entered twice.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use xir_wasm::{Function, Global, Item, Manifest, PAGE_BYTES};
use xirc::xir::host::{Buf, Buffer, Fault, Link};
use xirc::xir::{Const, Trap};

use super::engine::Code;
use super::imports::Imports;
use super::tags::{Exception, Tags};

/// Why an action has no results.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Stop {
    #[error("{0}")]
    Trap(Trap),
    #[error("an exception")]
    Thrown(Exception),
    #[error("unlinkable: {0}")]
    Unlinkable(String),
    #[error("{0}")]
    Skip(String),
    #[error("{0}")]
    Error(String),
}

impl Stop {
    pub(super) fn error(why: impl ToString) -> Self {
        Self::Error(why.to_string())
    }
}

impl From<Trap> for Stop {
    fn from(trap: Trap) -> Self {
        Self::Trap(trap)
    }
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Trap(trap) => Self::Trap(trap),
            Fault::Host(error) => error.downcast().map_or_else(Self::error, |stop| *stop),
            other => Self::error(other),
        }
    }
}

/// What an instance imports.
#[derive(Default)]
pub(super) struct Links {
    /// Each extern, with the instance and the export behind it.
    functions: Vec<(String, Rc<Instance>, String)>,
    memory: Option<Rc<Instance>>,
    /// Each mutable global, with its owner and the owner's global.
    globals: Vec<(Global, Rc<Instance>, Global)>,
    tags: Tags,
    /// Whether an exception can leave the instance.
    pub(super) throws: bool,
}

impl Links {
    /// Binds `import` to the export `name` of `from`. The translator has already matched limits and types.
    pub(super) fn bind(&mut self, import: &Item, from: &Rc<Instance>, name: &str) -> Result<(), Stop> {
        match (import, from.export(name).map(|(_, item)| item)) {
            (Item::Function(own), Some(Item::Function(it)))
                if (&own.params, &own.results) == (&it.params, &it.results) =>
            {
                self.functions.push((own.symbol.clone(), from.clone(), name.into()));
            }
            (&Item::Global(own), Some(&Item::Global(it))) if own.is_mutable() == it.is_mutable() => {
                let passed_on = from.links.globals.iter().find(|link| link.0 == it);
                let (owner, global) = passed_on.map_or((from, it), |(_, owner, global)| (owner, *global));
                self.globals.extend(own.is_mutable().then(|| (own, owner.clone(), global)));
            }
            (Item::Memory(_), Some(Item::Memory(_))) => {
                self.memory = Some(from.links.memory.as_ref().unwrap_or(from).clone());
            }
            (Item::Tag(own), Some(Item::Tag(it))) if own.params() == it.params() => {
                self.tags.add(own, from.tags().identity(it));
            }
            (Item::Table(_), Some(Item::Table(_))) => {}
            (Item::Omitted, _) | (_, Some(Item::Omitted)) => return Err(omitted(name)),
            _ => return Err(Stop::Unlinkable(format!("`{name}` is missing or has another type"))),
        }
        Ok(())
    }
}

pub(super) struct Instance {
    pub(super) manifest: Manifest,
    code: Code,
    links: Links,
    buffer: RefCell<Buffer>,
    /// Why its state is no longer what the script expects.
    lost: OnceCell<String>,
}

impl Instance {
    /// Sets an instance up, and runs its start function.
    pub(super) fn new(manifest: Manifest, code: Code, mut links: Links) -> Result<Self, Stop> {
        for export in manifest.exports() {
            if let Item::Tag(tag) = &export.item {
                links.tags.add(tag, links.tags.identity(tag));
            }
        }
        let buffer = RefCell::new(manifest.instance(u64::MAX).map_err(Stop::error)?);
        let instance = Self { manifest, code, links, buffer, lost: OnceCell::new() };
        instance.run(-1, &mut []).map(|()| instance)
    }

    fn export(&self, name: &str) -> Option<(usize, &Item)> {
        self.manifest
            .exports()
            .iter()
            .enumerate()
            .find(|(_, it)| it.name == name)
            .map(|(at, it)| (at, &it.item))
    }

    pub(super) fn invoke(&self, name: &str, args: &[Option<Const>]) -> Result<Vec<Const>, Stop> {
        let (number, Function { params, results, .. }) = match self.export(name) {
            Some((number, Item::Function(function))) => (number, function),
            Some((_, Item::Omitted)) => return Err(omitted(name)),
            _ => return Err(Stop::Error(format!("there is no function `{name}`"))),
        };
        if !args.iter().map(|arg| arg.map(Const::ty)).eq(params.iter().copied().map(Some)) {
            return Err(Stop::Error(format!("the arguments do not fit `{name}`")));
        }
        let mut words: Vec<_> = args.iter().flatten().map(|arg| arg.bits() as i64).collect();
        words.resize(params.len().max(results.len()), 0);
        self.run(number as i32, &mut words)?;
        Ok(results.iter().zip(words).map(|(&ty, word)| Const::new(ty, word as u64)).collect())
    }

    pub(super) fn get(&self, name: &str) -> Result<Const, Stop> {
        match self.export(name) {
            Some((_, Item::Global(global))) => self.with(|own| Ok(global.get(own)?)),
            Some((_, Item::Omitted)) => Err(omitted(name)),
            _ => Err(Stop::Error(format!("there is no global `{name}`"))),
        }
    }

    pub(super) fn pages(&self) -> Result<u64, Stop> {
        self.with(|own| Ok(self.manifest.memory(own).len() / PAGE_BYTES))
    }

    /// Gives up on its state, and on all that it can change.
    pub(super) fn lose(&self, why: &str) {
        if self.lost.set(why.into()).is_ok() {
            let Links { functions, memory, globals, .. } = &self.links;
            let reached =
                functions.iter().map(|it| &it.1).chain(memory).chain(globals.iter().map(|it| &it.1));
            reached.for_each(|instance| instance.lose(why));
        }
    }

    fn run(&self, export: i32, words: &mut [i64]) -> Result<(), Stop> {
        self.with(|own| match self.code.call(export, [Buf::new(words), own], Imports::new(self, own)) {
            Err(Fault::Throw(thrown)) => Err(Stop::Thrown(self.tags().read(own, thrown))),
            other => Ok(other?),
        })
    }

    pub(super) fn tags(&self) -> &Tags {
        &self.links.tags
    }

    pub(super) fn throws(&self) -> bool {
        self.links.throws
    }

    /// The imported function whose name in XIR is `symbol`.
    pub(super) fn link(&self, symbol: &str) -> Option<Link> {
        self.links.functions.iter().position(|(known, ..)| known == symbol)
    }

    /// Calls an imported function for the code that runs on `own`.
    pub(super) fn call_import(
        &self,
        link: Link,
        own: Buf<'_>,
        args: &[Option<Const>],
    ) -> Result<Vec<Const>, Stop> {
        let (_, callee, name) = &self.links.functions[link];
        self.give_back(own)?;
        let outcome = callee.invoke(name, args);
        self.fetch(own).and(outcome)
    }

    /// Lends its buffer, with what it imports up to date.
    fn with<T>(&self, work: impl FnOnce(Buf<'_>) -> Result<T, Stop>) -> Result<T, Stop> {
        self.lost.get().map_or(Ok(()), |why| Err(Stop::Skip(why.clone())))?;
        let mut buffer = self.buffer.borrow_mut();
        let own = buffer.share();
        self.fetch(own)?;
        let outcome = work(own);
        self.give_back(own).and(outcome)
    }

    fn fetch(&self, own: Buf<'_>) -> Result<(), Stop> {
        for (global, owner, theirs) in &self.links.globals {
            global.set(own, owner.with(|buffer| Ok(theirs.get(buffer)?))?)?;
        }
        let Some(owner) = &self.links.memory else { return Ok(()) };
        owner.with(|theirs| copy_memory((&owner.manifest, theirs), (&self.manifest, own)))
    }

    fn give_back(&self, own: Buf<'_>) -> Result<(), Stop> {
        for (global, owner, theirs) in &self.links.globals {
            owner.with(|buffer| Ok(theirs.set(buffer, global.get(own)?)?))?;
        }
        let Some(owner) = &self.links.memory else { return Ok(()) };
        owner.with(|theirs| copy_memory((&self.manifest, own), (&owner.manifest, theirs)))
    }
}

fn omitted(name: &str) -> Stop {
    Stop::Skip(format!("unsupported WebAssembly feature: reference values (in `{name}`)"))
}

fn copy_memory(from: (&Manifest, Buf<'_>), (manifest, to): (&Manifest, Buf<'_>)) -> Result<(), Stop> {
    let bytes = from.0.memory(from.1);
    let missing = bytes.len().saturating_sub(manifest.memory(to).len()) / PAGE_BYTES;
    if missing > 0 {
        manifest.grow(to, missing).ok_or_else(|| Stop::error("a shared memory cannot grow"))?;
    }
    Ok(manifest.memory(to).copy(0, bytes)?)
}
