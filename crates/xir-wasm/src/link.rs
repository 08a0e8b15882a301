//! Binds a module's imports to what the host supplies.

use wasmparser::TypeRef;

use crate::constant::Init;
use crate::error::{Error, Result};
use crate::read::Wasm;
use crate::types::{is_refused, scalar};
use crate::{Limits, Options, Supply};

impl Wasm<'_> {
    /// Binds the imports that `options` supply, folds constant expressions, and refuses references outside
    /// functions.
    pub(crate) fn link(mut self, options: &Options) -> Result<Self> {
        if let Some(table) = self.foreign_table {
            return Err(Error::references(format_args!("table {table} does not hold functions")));
        }
        let held = self.globals.iter().position(|global| is_refused(global.ty));
        if let Some(global) = held.filter(|_| !options.omit_references) {
            return Err(Error::references(format_args!("global {global} holds a reference")));
        }
        self.bind(options)?;
        let known: Vec<_> = self.globals.iter().map(|global| global.init.value()).collect();
        let globals = self.globals.iter_mut().map(|global| &mut global.init);
        let elements = self.elements.iter_mut().map(|segment| &mut segment.offset);
        let data = self.data.iter_mut().filter_map(|segment| segment.offset.as_mut());
        globals.chain(elements).chain(data).for_each(|init| init.fold(&known));
        Ok(self)
    }

    fn bind(&mut self, options: &Options) -> Result {
        for import in &self.imports {
            let index = import.index as usize;
            if matches!(import.ty, TypeRef::Global(ty) if ty.content_type.is_reference_type()) {
                return Err(Error::references(format_args!("the import `{}` is one", import.path())));
            }
            match (import.ty, options.supplies.get(&(import.module.into(), import.name.into()))) {
                (_, None) => {}
                (TypeRef::Global(ty), Some(&Supply::Global(value)))
                    if scalar(ty.content_type) == Some(value.ty()) =>
                {
                    self.globals[index].init = Init::Value(value);
                }
                (TypeRef::Table(ty), Some(&Supply::Table(it))) if it.within(Limits::of_table(ty)) => {
                    self.tables[index] = it;
                }
                (TypeRef::Memory(ty), Some(&Supply::Memory(it)))
                    if it.within(Limits::of_memory(ty)) && it.fits_memory() =>
                {
                    self.memory = Some(it);
                }
                _ => return Err(Error::Mismatch(import.path())),
            }
        }
        Ok(())
    }
}
