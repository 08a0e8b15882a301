//! What a host must know of a translated module.

use serde::{Deserialize, Serialize};
use xir_core::{Const, Envelope, Module, Scalar, Seal};

use crate::layout::MAX_PAGES;
use crate::{Error, Tag};

/// The constant table that holds the manifest. No code reads it.
pub(crate) const TABLE: &str = "wasm.manifest";

/// Version 2 adds tags, and the last field of [`Contents`].
const FORMAT: Envelope = Envelope::new(*b"\x89XIRWASM", 2);

/// The size of a memory in pages, or of a table in entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Limits {
    /// The size at the start.
    pub min: u64,
    /// The greatest size, if one is declared.
    pub max: Option<u64>,
}

impl Limits {
    /// From `min` up to `max`.
    pub fn new(min: u64, max: Option<u64>) -> Self {
        Self { min, max }
    }

    pub(crate) fn of_memory(ty: wasmparser::MemoryType) -> Self {
        Self::new(ty.initial, ty.maximum)
    }

    pub(crate) fn of_table(ty: wasmparser::TableType) -> Self {
        Self::new(ty.initial, ty.maximum)
    }

    /// Whether something of these limits may be imported as `declared`.
    pub(crate) fn within(self, declared: Self) -> bool {
        self.min >= declared.min && declared.max.is_none_or(|most| self.max.is_some_and(|max| max <= most))
    }

    pub(crate) fn max_pages(self) -> u64 {
        self.max.unwrap_or(MAX_PAGES)
    }

    pub(crate) fn fits_memory(self) -> bool {
        (self.min..=MAX_PAGES).contains(&self.max_pages())
    }
}

/// An imported or exported function.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Function {
    /// Its name in XIR: an export's root; an import's extern, or its token and Extension.
    pub symbol: String,
    /// Its parameters, without the instance. An `exnref` is one or more `i64`s.
    pub params: Vec<Scalar>,
    /// Its results.
    pub results: Vec<Scalar>,
}

/// An imported or exported global.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Global {
    /// Its type, and its value unless it has a slot.
    pub(crate) value: Const,
    pub(crate) slot: Option<u64>,
    pub(crate) mutable: bool,
}

impl Global {
    /// Its type.
    pub fn ty(self) -> Scalar {
        self.value.ty()
    }

    /// Whether it can be set.
    pub fn is_mutable(self) -> bool {
        self.mutable
    }
}

/// What is imported or exported.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Item {
    /// A function.
    Function(Function),
    /// A global.
    Global(Global),
    /// The memory.
    Memory(Limits),
    /// A table, which the host cannot reach.
    Table(Limits),
    /// Something that [`crate::Options::omit_references`] left out, or a global that holds an `exnref`.
    Omitted,
    /// A tag.
    Tag(Tag),
}

/// An import.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Import {
    /// The module that it comes from.
    pub module: String,
    /// Its name there.
    pub name: String,
    /// What it is.
    pub item: Item,
}

/// An export.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Export {
    /// Its name.
    pub name: String,
    /// What it is.
    pub item: Item,
}

/// A translated module's imports and exports, and the way to make and read its instances.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Manifest(pub(crate) Contents);

/// Apart from [`Manifest`], so that nobody can deserialise one without its checks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Contents {
    pub(crate) origin: Seal,
    pub(crate) header: u32,
    /// No pages if there is no memory.
    pub(crate) memory: Limits,
    pub(crate) growable: bool,
    pub(crate) imports: Vec<Import>,
    pub(crate) exports: Vec<Export>,
    pub(crate) stack_pointer: Option<Global>,
}

impl Manifest {
    /// The manifest inside `module`, if that was translated from WebAssembly.
    pub fn of(module: &Module) -> Result<Option<Self>, Error> {
        let table = module.tables.values().find(|table| table.name == TABLE);
        table.map(|table| Self::from_bytes(&table.bytes).map_err(Error::Manifest)).transpose()
    }

    /// The seal of the bytes and options that were translated. Name the source of a saved instance by this: unlike
    /// the translation's own seal, it is the same in every release.
    pub fn origin(&self) -> Seal {
        self.0.origin
    }

    /// Its imports, in order.
    pub fn imports(&self) -> &[Import] {
        &self.0.imports
    }

    /// Its exports, in order.
    pub fn exports(&self) -> &[Export] {
        &self.0.exports
    }

    /// The global that points into C's stack, if the module has one. That stack is in linear memory.
    ///
    /// Calls that wait together in one instance share the stack. So they must be resumed last in, first out, or the
    /// host must give each a stack of its own, and set this before each step. Any other order traps with
    /// [`crate::trap::SHARED_STACK`].
    pub fn stack_pointer(&self) -> Option<Global> {
        self.0.stack_pointer
    }

    /// The exported function `name`.
    pub fn function(&self, name: &str) -> Option<&Function> {
        match &self.exports().iter().find(|export| export.name == name)?.item {
            Item::Function(function) => Some(function),
            _ => None,
        }
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        FORMAT.wrap(&postcard::to_stdvec(&self.0).expect("plain data can be written to memory"))
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, String> {
        let (version, payload) = FORMAT.open(bytes).map_err(|error| error.to_string())?;
        // A byte of 0 is `None`.
        let payload = [payload, if version == 1 { &[0] } else { &[] }].concat();
        match postcard::take_from_bytes::<Contents>(&payload) {
            Ok((contents, [])) if contents.memory.fits_memory() => Ok(Self(contents)),
            _ => Err("it is malformed".into()),
        }
    }
}
