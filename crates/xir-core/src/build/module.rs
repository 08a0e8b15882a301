//! The declarations of a module.

use std::num::NonZeroU16;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use cranelift_entity::{EntityRef, SecondaryMap};

use super::{Error, FunctionBuilder, Result};
use crate::{
    Func, FuncKind, FuncTable, FuncTableData, Function, Module, Protocol, Scalar, Shape, Table, TableData,
    Token, Type, Verified,
};

/// Collects a module's functions, types, tables and sources.
///
/// Every method takes `&self`, so declarations may be added in the middle of a body, and bodies may be built
/// on several threads. The order in which bodies finish does not affect the module.
#[derive(Debug, Default)]
pub struct ModuleBuilder(RwLock<Parts>);

#[derive(Debug, Default)]
pub(super) struct Parts {
    pub(super) module: Module,
    /// Each body numbers its tokens from zero.
    tokens: SecondaryMap<Func, Vec<String>>,
}

impl ModuleBuilder {
    /// An empty module.
    pub fn new() -> Self {
        Self::default()
    }

    /// Declares a function or an extern. It can be called at once, and defined later. A name is one or more ASCII
    /// letters, digits, `_` and `.`.
    pub fn declare(&self, name: &str, kind: FuncKind, params: &[Type], results: &[Scalar]) -> Result<Func> {
        check_name(name)?;
        params.iter().filter_map(|ty| ty.pointee()).try_for_each(|shape| self.check_shape(shape))?;
        Ok(self.write().module.funcs.push(Function::new(name, kind, params, results)))
    }

    /// Declares a `coro` that yields, takes and returns what `protocol` says.
    pub fn declare_generator(&self, name: &str, params: &[Type], protocol: &Protocol) -> Result<Func> {
        let id = self.declare(name, FuncKind::Coro, params, &protocol.results)?;
        let func = &mut self.write().module.funcs[id];
        (func.yields, func.takes) = (protocol.yields.clone(), protocol.takes.clone());
        Ok(id)
    }

    /// The type `frame<@coro>`: a slot for one child.
    pub fn frame(&self, coro: Func) -> Result<Shape> {
        let mut parts = self.write();
        let name = parts.func(coro)?.name.clone();
        Ok(parts.module.shapes.frame(coro, &name))
    }

    /// Adds a table of one or more functions, all with the same parameter and result types.
    pub fn func_table(&self, name: &str, entries: &[Func]) -> Result<FuncTable> {
        check_name(name)?;
        if entries.is_empty() {
            return Err(Error::Count {
                what: "or more entries",
                expected: 1,
                found: 0,
                at: Default::default(),
            });
        }
        Ok(self.write().module.func_tables.push(FuncTableData::new(name, entries.into())))
    }

    /// Starts the body of `func`, in its entry block. It counts once [`FunctionBuilder::finish`] succeeds.
    pub fn define(&self, func: Func) -> Result<FunctionBuilder<'_>> {
        let declared = self.read().bodiless(func)?.clone();
        Ok(FunctionBuilder::new(self, func, declared))
    }

    /// The type `[len x element]`.
    pub fn array(&self, len: u64, element: impl Into<Shape>) -> Result<Shape> {
        let element = element.into();
        Ok(self.write().module.shapes.array(len, element)?)
    }

    /// The type `{fields…}`.
    pub fn record(&self, fields: &[Shape]) -> Result<Shape> {
        Ok(self.write().module.shapes.record(fields.iter().copied())?)
    }

    /// Adds a constant table of `element`s, given as their little-endian `bytes`.
    pub fn table(&self, name: &str, element: Scalar, bytes: impl Into<Arc<[u8]>>) -> Table {
        let table = TableData::new(name, element, bytes);
        self.write().module.tables.push(table)
    }

    /// Adds the name of a source file, and gives its number for [`crate::Pos::new`].
    pub fn source(&self, name: &str) -> Result<NonZeroU16> {
        let sources = &mut self.write().module.sources;
        let number = u16::try_from(sources.len() + 1).ok().and_then(NonZeroU16::new);
        let number = number.ok_or(Error::TooManySources)?;
        sources.push(name.into());
        Ok(number)
    }

    /// Verifies the module. Every function that was declared must have been defined.
    pub fn finish(self) -> Result<Verified> {
        let Parts { mut module, mut tokens } = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        for (id, func) in &mut module.funcs {
            if func.kind != FuncKind::Extern && func.blocks.is_empty() {
                return Err(Error::Undefined(func.name.clone()));
            }
            if !tokens[id].is_empty() {
                shift_tokens(func, module.tokens.len());
                tokens[id].drain(..).for_each(|name| _ = module.tokens.push(name));
            }
        }
        Ok(module.verify()?)
    }

    pub(super) fn install(&self, id: Func, func: Function, tokens: Vec<String>) -> Result {
        let mut parts = self.write();
        parts.bodiless(id)?;
        parts.module.funcs[id] = func;
        parts.tokens[id] = tokens;
        Ok(())
    }

    pub(super) fn check_shape(&self, shape: Shape) -> Result {
        let known = shape.scalar().is_some() || self.read().module.shapes.contains(shape);
        if known { Ok(()) } else { Err(Error::Foreign("type")) }
    }

    // No caller's code runs under the lock, and no update is left half done, so poison means nothing.
    pub(super) fn read(&self) -> RwLockReadGuard<'_, Parts> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Parts> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Parts {
    pub(super) fn func(&self, func: Func) -> Result<&Function> {
        self.module.funcs.get(func).ok_or(Error::Foreign("function"))
    }

    fn bodiless(&self, func: Func) -> Result<&Function> {
        let func = self.func(func)?;
        let open = func.kind != FuncKind::Extern && func.blocks.is_empty();
        if open { Ok(func) } else { Err(Error::Redefined(func.name.clone())) }
    }
}

fn check_name(name: &str) -> Result {
    if crate::text::is_name(name) { Ok(()) } else { Err(Error::Name(name.into())) }
}

fn shift_tokens(func: &mut Function, by: usize) {
    let shift = |token: Token| Token::new(token.index() + by);
    for block in func.blocks.values_mut() {
        block.resume = block.resume.map(shift);
        if let Some(token) = block.term.token_mut() {
            *token = shift(*token);
        }
    }
}
