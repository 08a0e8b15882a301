//! The sections of a module, validated, as plain lists.

use std::collections::HashMap;

use wasmparser::{
    DataKind, ElementItems, ElementKind, ExternalKind, FuncToValidate, FuncType, FunctionBody, KnownCustom,
    Name, NameSectionReader, Parser, Payload, TypeRef, ValType, ValidPayload, Validator, ValidatorResources,
};

use crate::constant::{Init, Step};
use crate::features::ACCEPTED;
use crate::types::{Signature, Types};
use crate::{Limits, demangle};

/// The export of a reactor that runs its constructors.
pub(crate) const INITIALIZE: &str = "_initialize";

/// What linkers call the global that points into C's stack.
const STACK_POINTER: &str = "__stack_pointer";

#[derive(Debug)]
pub(crate) struct Global {
    pub(crate) ty: ValType,
    pub(crate) mutable: bool,
    /// An import that nothing supplies is its own value.
    pub(crate) init: Init,
}

#[derive(Debug)]
pub(crate) struct Tag {
    pub(crate) ty: u32,
    /// What tells it from other tags, from 1. Imports of one name are one tag.
    pub(crate) number: u32,
}

#[derive(Debug)]
pub(crate) struct Import<'a> {
    pub(crate) module: &'a str,
    pub(crate) name: &'a str,
    pub(crate) ty: TypeRef,
    /// Its number among the things of its kind.
    pub(crate) index: u32,
}

impl Import<'_> {
    pub(crate) fn path(&self) -> String {
        format!("{}.{}", self.module, self.name)
    }
}

/// An active element segment.
#[derive(Debug)]
pub(crate) struct Elements {
    pub(crate) table: u32,
    pub(crate) offset: Init,
    pub(crate) items: Vec<Init>,
}

#[derive(Debug)]
pub(crate) struct Data<'a> {
    /// None if it is passive.
    pub(crate) offset: Option<Init>,
    pub(crate) bytes: &'a [u8],
}

/// A module. Functions, tables, tags and globals are listed with the imported ones first.
#[derive(Debug, Default)]
pub(crate) struct Wasm<'a> {
    pub(crate) types: Types,
    pub(crate) imports: Vec<Import<'a>>,
    /// The type of each function.
    pub(crate) functions: Vec<u32>,
    /// The place in `imports` of each imported function.
    pub(crate) imported_functions: Vec<usize>,
    pub(crate) bodies: Vec<FunctionBody<'a>>,
    pub(crate) tables: Vec<Limits>,
    pub(crate) memory: Option<Limits>,
    pub(crate) tags: Vec<Tag>,
    pub(crate) globals: Vec<Global>,
    pub(crate) exports: Vec<wasmparser::Export<'a>>,
    pub(crate) start: Option<u32>,
    pub(crate) elements: Vec<Elements>,
    pub(crate) data: Vec<Data<'a>>,
    pub(crate) function_names: HashMap<u32, &'a str>,
    pub(crate) local_names: HashMap<(u32, u32), &'a str>,
    /// The first table of something other than functions.
    pub(crate) foreign_table: Option<usize>,
    /// The global that is named as C's stack pointer.
    pub(crate) stack_pointer: Option<u32>,
    /// The types, until the tags tell how to lower them.
    declared_types: Vec<FuncType>,
    imported_tags: HashMap<(&'a str, &'a str), u32>,
}

pub(crate) type Validators = Vec<FuncToValidate<ValidatorResources>>;

impl<'a> Wasm<'a> {
    /// Validates all but the bodies, and gives a validator for each of those.
    pub(crate) fn read(binary: &'a [u8]) -> wasmparser::Result<(Self, Validators)> {
        let (mut wasm, mut validators) = (Self::default(), Vec::new());
        let (mut parser, mut validator) = (Parser::new(0), Validator::new_with_features(ACCEPTED));
        parser.set_features(ACCEPTED);
        for payload in parser.parse_all(binary) {
            let payload = payload?;
            if let ValidPayload::Func(validator, body) = validator.payload(&payload)? {
                validators.push(validator);
                wasm.bodies.push(body);
            }
            wasm.section(payload)?;
        }
        wasm.types = Types::new(std::mem::take(&mut wasm.declared_types), wasm.tags.iter().map(|tag| tag.ty));
        Ok((wasm, validators))
    }

    /// What to call the function whose body has the byte at `offset`, in a module that is valid with any features.
    pub(crate) fn function_at(binary: &'a [u8], offset: u64) -> Option<String> {
        let mut wasm = Self::default();
        for payload in Parser::new(0).parse_all(binary).map_while(Result::ok) {
            match payload {
                Payload::CodeSectionEntry(body) => wasm.bodies.push(body),
                Payload::ImportSection(_) | Payload::ExportSection(_) | Payload::CustomSection(_) => {
                    wasm.section(payload).ok()?;
                }
                _ => {}
            }
        }
        let body = wasm.bodies.iter().position(|body| body.range().contains(&offset))?;
        Some(wasm.describe((wasm.imported_functions.len() + body) as u32))
    }

    fn section(&mut self, payload: Payload<'a>) -> wasmparser::Result<()> {
        match payload {
            Payload::TypeSection(types) => {
                self.declared_types = types.into_iter_err_on_gc_types().collect::<wasmparser::Result<_>>()?;
            }
            Payload::TagSection(tags) => {
                tags.into_iter().try_for_each(|tag| tag.map(|tag| self.tag(tag.func_type_idx, None)))?;
            }
            Payload::ImportSection(imports) => {
                imports.into_imports().try_for_each(|import| import.map(|import| self.import(import)))?;
            }
            Payload::FunctionSection(types) => {
                types.into_iter().try_for_each(|ty| ty.map(|ty| self.functions.push(ty)))?;
            }
            Payload::TableSection(tables) => {
                tables.into_iter().try_for_each(|table| table.map(|table| self.table(table.ty)))?;
            }
            Payload::MemorySection(memories) => {
                self.memory = memories.into_iter().next().transpose()?.map(Limits::of_memory).or(self.memory);
            }
            Payload::GlobalSection(globals) => {
                for global in globals {
                    let global = global?;
                    self.global(global.ty, Init::read(&global.init_expr)?);
                }
            }
            Payload::ExportSection(exports) => {
                exports.into_iter().try_for_each(|export| export.map(|export| self.export(export)))?;
            }
            Payload::StartSection { func, .. } => self.start = Some(func),
            Payload::ElementSection(segments) => {
                segments.into_iter().try_for_each(|segment| self.element_segment(segment?))?;
            }
            Payload::DataSection(segments) => {
                for segment in segments {
                    let segment = segment?;
                    let offset = match &segment.kind {
                        DataKind::Active { offset_expr, .. } => Some(Init::read(offset_expr)?),
                        DataKind::Passive => None,
                    };
                    self.data.push(Data { offset, bytes: segment.data });
                }
            }
            Payload::CustomSection(section) => {
                if let KnownCustom::Name(names) = section.as_known() {
                    self.names(names);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn import(&mut self, wasmparser::Import { module, name, ty }: wasmparser::Import<'a>) {
        let count = match ty {
            TypeRef::Func(ty) | TypeRef::FuncExact(ty) => {
                self.imported_functions.push(self.imports.len());
                self.functions.push(ty);
                self.functions.len()
            }
            TypeRef::Table(ty) => {
                self.table(ty);
                self.tables.len()
            }
            TypeRef::Global(ty) => {
                let index = self.globals.len() as u32;
                self.global(ty, Init::Computed([Step::Global(index)].into()));
                self.name_global(index, name);
                self.globals.len()
            }
            TypeRef::Memory(ty) => {
                self.memory = Some(Limits::of_memory(ty));
                1
            }
            TypeRef::Tag(ty) => {
                self.tag(ty.func_type_idx, Some((module, name)));
                self.tags.len()
            }
        };
        self.imports.push(Import { module, name, ty, index: count as u32 - 1 });
    }

    fn export(&mut self, export: wasmparser::Export<'a>) {
        match export.kind {
            ExternalKind::Func => _ = self.function_names.entry(export.index).or_insert(export.name),
            ExternalKind::Global => self.name_global(export.index, export.name),
            _ => {}
        }
        self.exports.push(export);
    }

    fn tag(&mut self, ty: u32, import: Option<(&'a str, &'a str)>) {
        let next = self.tags.len() as u32 + 1;
        let number = import.map_or(next, |path| *self.imported_tags.entry(path).or_insert(next));
        self.tags.push(Tag { ty, number });
    }

    fn name_global(&mut self, index: u32, name: &str) {
        if name == STACK_POINTER {
            self.stack_pointer = Some(index);
        }
    }

    fn table(&mut self, ty: wasmparser::TableType) {
        if !ty.element_type.is_func_ref() {
            self.foreign_table.get_or_insert(self.tables.len());
        }
        self.tables.push(Limits::of_table(ty));
    }

    fn global(&mut self, ty: wasmparser::GlobalType, init: Init) {
        self.globals.push(Global { ty: ty.content_type, mutable: ty.mutable, init });
    }

    /// Only table instructions can tell that the other kinds of segment exist.
    fn element_segment(&mut self, segment: wasmparser::Element<'a>) -> wasmparser::Result<()> {
        if let ElementKind::Active { table_index, offset_expr } = segment.kind {
            let items: wasmparser::Result<_> = match segment.items {
                ElementItems::Functions(items) => {
                    items.into_iter().map(|it| it.map(Init::Function)).collect()
                }
                ElementItems::Expressions(_, items) => items.into_iter().map(|it| Init::read(&it?)).collect(),
            };
            let (table, offset) = (table_index.unwrap_or(0), Init::read(&offset_expr)?);
            self.elements.push(Elements { table, offset, items: items? });
        }
        Ok(())
    }

    /// A broken custom section does not make a module invalid, so this takes what it can.
    fn names(&mut self, names: NameSectionReader<'a>) {
        for part in names.map_while(Result::ok) {
            match part {
                Name::Function(names) => {
                    self.function_names.extend(names.map_while(Result::ok).map(|it| (it.index, it.name)));
                }
                Name::Global(names) => {
                    names.map_while(Result::ok).for_each(|it| self.name_global(it.index, it.name))
                }
                Name::Local(functions) => {
                    for function in functions.map_while(Result::ok) {
                        let names = function.names.map_while(Result::ok);
                        self.local_names.extend(names.map(|it| ((function.index, it.index), it.name)));
                    }
                }
                _ => {}
            }
        }
    }

    pub(crate) fn signature(&self, function: u32) -> &Signature {
        &self.types[self.functions[function as usize]]
    }

    /// A reactor's function that runs its constructors.
    pub(crate) fn initializer(&self) -> Option<u32> {
        let export = self.exports.iter().find(|it| it.name == INITIALIZE && it.kind == ExternalKind::Func)?;
        let ty = &self.signature(export.index).declared;
        (ty.params().is_empty() && ty.results().is_empty()).then_some(export.index)
    }

    /// The functions that setting an instance up calls, in order.
    pub(crate) fn starters(&self) -> impl Iterator<Item = u32> {
        self.start.into_iter().chain(self.initializer())
    }

    /// The import that `function` is, if it is one.
    pub(crate) fn import_of(&self, function: u32) -> Option<&Import<'a>> {
        self.imported_functions.get(function as usize).map(|&import| &self.imports[import])
    }

    /// The place in `bodies` of `function`, unless it is imported.
    pub(crate) fn body_of(&self, function: u32) -> Option<usize> {
        (function as usize).checked_sub(self.imported_functions.len())
    }

    /// What to call `function` in a message.
    pub(crate) fn describe(&self, function: u32) -> String {
        match (self.import_of(function), self.function_names.get(&function)) {
            (Some(import), _) => import.path(),
            (None, Some(name)) => demangle::short(name).escape_debug().to_string(),
            (None, None) => format!("func{function}"),
        }
    }
}
