//! Checked machine code for use outside this process: an ELF [`object()`] with a C header, or a [`listing()`].
//!
//! The code is copied as it was checked. This crate knows nothing of how it was made, and adds no
//! instruction: what the code needs from its host is C in the header.
//!
//! ```
//! let source = xir_core::Module::parse("xir 1\ncoro @main() {\ns:\nsuspend Once\nt:\nresume Once\nret\n}")?;
//! let certificate = coro_analysis::analyze(&source, source.func("main").unwrap(), &Default::default())?;
//! let layout = frame_layout::layout(&source, &certificate, &Default::default())?;
//! let (split, interface) = coro_split::split(&source, &certificate, &layout, &Default::default())?.into_parts();
//! let plan = x64_target::lower(&split, &[interface.start(), interface.step()])?;
//! let allocation = x64_alloc::allocate(&plan, &x64_alloc::plan(&plan)?)?;
//! let code = x64_decode_check::check(&plan, &allocation, x64_encoder::encode(&plan, &allocation)?)?;
//!
//! let object = x64_object::object(&code, &interface, "once")?;
//! assert!(object.elf().starts_with(b"\x7fELF"));
//! assert!(object.header().contains("int once_step(once_frame *frame, once_context *context)"));
//! assert!(x64_object::listing(&plan, &code).to_string().contains("ret"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod debug;
mod elf;
mod header;
mod listing;
mod section;
mod symbols;
mod unwind;

use std::borrow::Cow;
use std::collections::HashSet;

use coro_abi::Interface;
use x64_decode_check::Checked;
use x64_target::Plan;
use xir_core::Module;

pub use debug::Lines;
pub use listing::listing;
use symbols::Symbols;

/// Why there is no object.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The code and the interface do not belong together.
    #[error("the code has no entry `@{0}` with the signature that its interface describes")]
    Entry(String),
    /// A function has a parameter that this release cannot spell in C.
    #[error("`@{0}` has a parameter that the C header cannot pass")]
    Parameter(String),
    /// A routine moves the stack pointer in a way that this release cannot describe.
    #[error("no unwind table can be derived for `@{0}`")]
    Unwind(String),
    /// An extern that is to be called as a C function has a name that no C function has.
    #[error("`@{0}` cannot be called as a C function: its name is no C identifier")]
    NotC(String),
    /// The file format cannot hold the code.
    #[error("the object cannot be written: {0}")]
    Format(String),
}

/// A relocatable file for x86-64 System V, and its header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    elf: Vec<u8>,
    header: String,
    prefix: String,
}

impl Object {
    /// The ELF file. It needs no symbol from outside.
    pub fn elf(&self) -> &[u8] {
        &self.elf
    }

    /// The header, for C11 and C++11.
    pub fn header(&self) -> &str {
        &self.header
    }

    /// The identifier that every C name starts with.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }
}

/// The object for the `code` of a split module. Every C name starts with `name`, made into an identifier.
pub fn object(code: &Checked, interface: &Interface, name: &str) -> Result<Object, Error> {
    Writer::new(code, interface).write(name)
}

/// Writes an object with more in it than [`object()`] does.
#[derive(Clone, Debug)]
pub struct Writer<'a> {
    code: &'a Checked,
    roots: &'a [Interface],
    names_roots: bool,
    source: Option<&'a Module>,
    lines: Option<Cow<'a, [Lines]>>,
    c_externs: HashSet<&'a str>,
}

impl<'a> Writer<'a> {
    /// For the `code` of one root.
    pub fn new(code: &'a Checked, interface: &'a Interface) -> Self {
        Self { names_roots: false, ..Self::of_roots(code, std::slice::from_ref(interface)) }
    }

    /// For `code` that has the entries of all these `roots`. They share the context, the externs and the handlers,
    /// and each other C name has its root's in it.
    pub fn of_roots(code: &'a Checked, roots: &'a [Interface]) -> Self {
        Self { code, roots, names_roots: true, source: None, lines: None, c_externs: HashSet::new() }
    }

    /// Takes the names of source files and functions from the module that was compiled.
    #[must_use]
    pub fn with_source(self, source: &'a Module) -> Self {
        Self { source: Some(source), ..self }
    }

    /// Adds DWARF lines and function names, from the `plan` of the code. It needs [`Self::with_source`].
    #[must_use]
    pub fn with_debug_info(self, plan: &'a Plan) -> Self {
        let routines = plan.routines.values().zip(&self.code.image().routines);
        Self {
            lines: Some(routines.map(|(routine, code)| Lines::of(routine, &code.sites)).collect()),
            ..self
        }
    }

    /// As [`Self::with_debug_info`], from the `lines` of each routine in order.
    #[must_use]
    pub fn with_lines(self, lines: &'a [Lines]) -> Self {
        Self { lines: Some(lines.into()), ..self }
    }

    /// Has the header call each of these externs as the C function of its name, which takes no context.
    #[must_use]
    pub fn with_c_externs(mut self, names: impl IntoIterator<Item = &'a str>) -> Self {
        self.c_externs.extend(names);
        self
    }

    /// The object. Every C name starts with `name`, made into an identifier.
    pub fn write(&self, name: &str) -> Result<Object, Error> {
        let _span = tracing::info_span!("object").entered();
        if let Some(name) = self.c_externs.iter().filter(|name| !is_c_name(name)).min() {
            return Err(Error::NotC((*name).into()));
        }
        let symbols = Symbols::new(self, name)?;
        let (elf, header) = (elf::write(self, &symbols)?, header::write(self, &symbols)?);
        Ok(Object { elf, header, prefix: symbols.prefix })
    }

    fn sources(&self) -> &'a [String] {
        self.source.map_or(&[], |source| &source.sources)
    }
}

fn is_c_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
