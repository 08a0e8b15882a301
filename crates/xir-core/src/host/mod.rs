//! What a program sees of its host, whichever engine runs it: buffers, externs and Extension handlers.
//!
//! Implement [`Host`], or collect closures in a [`Registry`]. `()` is the host that supplies nothing.
//!
//! ```
//! use xir_core::host::{Buf, Registry};
//! use xir_core::{Const, Scalar};
//!
//! let mut pixels = [0.0_f32; 12];
//! let image = Buf::new(&mut pixels);
//! image.set(3, Const::from(0.5_f32))?;
//!
//! let host = Registry::new()
//!     .typed_function("scale", |count: i64, by: f32| (count as f32 * by) as i64)
//!     .function("log", &[Scalar::I64.into()], &[], |args, _results| {
//!         println!("{:?}", args[0].scalar());
//!         Ok(())
//!     });
//! # Ok::<(), xir_core::Trap>(())
//! ```

mod buffer;
mod direct;
mod memory;
mod primitive;
mod registry;
mod typed;

pub use buffer::{Buf, Buffer, OutOfMemory};
pub use direct::Direct;
#[doc(hidden)]
pub use direct::Stop;
pub use memory::Memory;
pub use primitive::{Number, Primitive};
pub use registry::Registry;
pub use typed::{Results, Typed};

use crate::{Access, Const, Scalar, Trap, TrapKind, Type};

/// Why a call or a step ended early.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// The program trapped, or the host made it trap.
    #[error(transparent)]
    Trap(#[from] Trap),
    /// A throw left the instance's first function.
    #[error("throw {0}")]
    Throw(i64),
    /// An extern or a handler failed.
    #[error(transparent)]
    Host(Box<dyn std::error::Error + Send + Sync>),
    /// The program called the extern of this name, which the host did not link.
    #[error("the host supplies no extern `@{0}` with that signature")]
    NoExtern(Box<str>),
    /// The program reached an Extension that the host did not link.
    #[error("the host supplies no handler for the Extension `{0}`")]
    NoHandler(Box<str>),
    /// The host passed arguments, buffers or a frame that do not fit the program. Nothing ran.
    #[error("{0}")]
    Mismatch(Box<str>),
}

impl Fault {
    /// The failure of an extern or a handler.
    pub fn host(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Host(error.into())
    }

    /// The trap, if it is one.
    pub fn trap(&self) -> Option<Trap> {
        if let Self::Trap(trap) = self { Some(*trap) } else { None }
    }
}

impl From<TrapKind> for Fault {
    fn from(kind: TrapKind) -> Self {
        Self::Trap(kind.into())
    }
}

/// An argument of a function. Any two may be the same memory.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Arg<'a> {
    /// A scalar.
    Scalar(Const),
    /// A `buf<S>`.
    Buf(Buf<'a>),
    /// A `ref<T>`: the bytes of the `T`, laid out as in C.
    Ref(Memory<'a>),
}

impl<'a> Arg<'a> {
    /// The scalar, if it is one.
    #[inline]
    pub fn scalar(self) -> Option<Const> {
        if let Self::Scalar(value) = self { Some(value) } else { None }
    }

    /// The buffer, if it is one.
    #[inline]
    pub fn buf(self) -> Option<Buf<'a>> {
        if let Self::Buf(buf) = self { Some(buf) } else { None }
    }

    /// The bytes of a buffer or behind a `ref`.
    #[inline]
    pub fn memory(self) -> Option<Memory<'a>> {
        match self {
            Self::Scalar(_) => None,
            Self::Buf(buf) => Some(buf.memory()),
            Self::Ref(memory) => Some(memory),
        }
    }
}

impl<T: Into<Const>> From<T> for Arg<'_> {
    fn from(value: T) -> Self {
        Self::Scalar(value.into())
    }
}

impl<'a> From<Buf<'a>> for Arg<'a> {
    fn from(buf: Buf<'a>) -> Self {
        Self::Buf(buf)
    }
}

/// A host's own number for an extern or handler that it has linked.
pub type Link = usize;

/// Something that a host has linked. Externs and handlers are numbered apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Linked {
    /// What [`Host::link_extern`] gave.
    Extern(Link),
    /// What [`Host::link_handler`] gave.
    Handler(Link),
}

/// The supplier of externs and Extension handlers.
///
/// An engine links each by name once, before anything runs, and from then on passes only the [`Link`]. What
/// is not linked is a [`Fault`] when the program reaches it, and no sooner. The engine reads the values that a
/// host gives back as bits of the declared type.
#[allow(unused_variables, reason = "the defaults supply nothing")]
pub trait Host {
    /// Links the extern `name`, if the host has one with this signature.
    ///
    /// An aggregate's [`crate::Shape`] is an id in the module that runs. Splitting and optimising keep those ids,
    /// but a capture, and so a saved instance, renumbers them.
    fn link_extern(&mut self, name: &str, params: &[Type], results: &[Scalar]) -> Option<Link> {
        None
    }

    /// Links one use of the Extension `name`, if the host has a handler for these bindings.
    fn link_handler(&mut self, name: &str, bindings: &[(Access, Scalar)]) -> Option<Link> {
        None
    }

    /// Runs an extern. `results` holds a zero of each result type.
    fn call(&mut self, link: Link, args: &[Arg<'_>], results: &mut [Const]) -> Result<(), Fault> {
        Err(Fault::host("the host linked an extern that it does not implement"))
    }

    /// Runs a handler on one value for each binding: zero for `write`, else the binding's value.
    /// Afterwards the writable bindings are set from `values`, in order.
    fn handle(&mut self, link: Link, values: &mut [Const]) -> Result<(), Fault> {
        Err(Fault::host("the host linked a handler that it does not implement"))
    }

    /// Offers a quicker way to run a handler, or an extern of scalars alone: a link for [`Self::call_words`].
    /// An engine asks when it links, and need not ask at all, so both ways must do the same.
    fn shortcut(&mut self, linked: Linked) -> Option<Link> {
        None
    }

    /// Runs a [shortcut](Self::shortcut). `words` start with the bits of the arguments, zero-extended, and have
    /// room for the results, which replace them. A handler's arguments are the bindings that it reads, and its
    /// results those that it writes.
    fn call_words(&mut self, link: Link, words: &mut [u64]) -> Result<(), Fault> {
        Err(Fault::host("the host offered a shortcut that it does not implement"))
    }

    /// The typed closure behind a [shortcut](Self::shortcut), if there is one. Machine code then reaches it without
    /// the call of [`Self::call_words`]. A host that wraps a [`Registry`] can pass this on. A panic here aborts.
    fn direct(&mut self, link: Link) -> Option<Direct<'_>> {
        None
    }
}

impl Host for () {}

impl<H: Host + ?Sized> Host for &mut H {
    fn link_extern(&mut self, name: &str, params: &[Type], results: &[Scalar]) -> Option<Link> {
        H::link_extern(self, name, params, results)
    }

    fn link_handler(&mut self, name: &str, bindings: &[(Access, Scalar)]) -> Option<Link> {
        H::link_handler(self, name, bindings)
    }

    #[inline]
    fn call(&mut self, link: Link, args: &[Arg<'_>], results: &mut [Const]) -> Result<(), Fault> {
        H::call(self, link, args, results)
    }

    #[inline]
    fn handle(&mut self, link: Link, values: &mut [Const]) -> Result<(), Fault> {
        H::handle(self, link, values)
    }

    fn shortcut(&mut self, linked: Linked) -> Option<Link> {
        H::shortcut(self, linked)
    }

    #[inline]
    fn call_words(&mut self, link: Link, words: &mut [u64]) -> Result<(), Fault> {
        H::call_words(self, link, words)
    }

    #[inline]
    fn direct(&mut self, link: Link) -> Option<Direct<'_>> {
        H::direct(self, link)
    }
}
