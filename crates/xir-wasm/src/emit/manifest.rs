//! Describes the module to its host.

use wasmparser::{ExternalKind, TypeRef, ValType};
use xir_core::{Const, Seal};

use super::Context;
use crate::graph::Node;
use crate::manifest::Contents;
use crate::names::Names;
use crate::types::{Signature, scalar};
use crate::{Export, Function, Global, Import, Item, Manifest, Tag};

impl Context<'_> {
    pub(super) fn manifest(&self, origin: Seal, names: &mut Names) -> Manifest {
        let mut item = |kind, index: u32, name: &str| match kind {
            ExternalKind::Table => Item::Table(self.wasm.tables[index as usize]),
            ExternalKind::Memory => Item::Memory(self.memory()),
            ExternalKind::Global => self.global(index).map_or(Item::Omitted, Item::Global),
            ExternalKind::Tag => self.tag(index).map_or(Item::Omitted, Item::Tag),
            ExternalKind::Func if self.graph.effects[Node::from_u32(index)].translatable() => {
                let Signature { params, results, .. } = self.wasm.signature(index);
                let (params, results) = (params.clone(), results.clone());
                Item::Function(Function { symbol: names.claim(name), params, results })
            }
            _ => Item::Omitted,
        };
        let exports = self.wasm.exports.iter();
        let exports = exports
            .map(|it| Export { name: it.name.into(), item: item(it.kind, it.index, it.name) })
            .collect();
        let imports = self.wasm.imports.iter().map(|it| {
            let kind = match it.ty {
                TypeRef::Func(_) | TypeRef::FuncExact(_) => ExternalKind::Func,
                TypeRef::Table(_) => ExternalKind::Table,
                TypeRef::Memory(_) => ExternalKind::Memory,
                TypeRef::Global(_) => ExternalKind::Global,
                TypeRef::Tag(_) => ExternalKind::Tag,
            };
            Import { module: it.module.into(), name: it.name.into(), item: item(kind, it.index, &it.path()) }
        });
        Manifest(Contents {
            origin,
            header: self.layout.header as u32,
            memory: self.memory(),
            growable: self.graph.growable,
            imports: imports.collect(),
            exports,
            stack_pointer: self.stack_pointer,
        })
    }

    /// The global `index`, if it is a number.
    pub(super) fn global(&self, index: u32) -> Option<Global> {
        let global = &self.wasm.globals[index as usize];
        let value = global.init.value().unwrap_or(Const::new(scalar(global.ty)?, 0));
        Some(Global { value, slot: self.layout.globals[index as usize], mutable: global.mutable })
    }

    fn tag(&self, index: u32) -> Option<Tag> {
        let tag = &self.wasm.tags[index as usize];
        let params = self.wasm.types[tag.ty].payload()?.into();
        Some(Tag { number: tag.number, params, transfer: self.layout.transfer as u32 })
    }

    /// C's stack pointer: the global of that name, or else one that a prologue takes a frame from.
    pub(super) fn find_stack_pointer(&self) -> Option<Global> {
        let index = self.wasm.stack_pointer.or_else(|| self.facts.iter().find_map(|it| it.stack_pointer))?;
        self.wasm.globals.get(index as usize).filter(|it| it.mutable && it.ty == ValType::I32)?;
        self.global(index)
    }
}
