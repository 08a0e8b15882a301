//! The sections of a module, validated, as plain lists.

use std::collections::HashMap;

use wasmparser::{
    ConstExpr, DataKind, ElementItems, ElementKind, ExternalKind, FuncToValidate, FuncType, FunctionBody,
    KnownCustom, Name, NameSectionReader, Operator, Parser, Payload, TypeRef, ValType, ValidPayload,
    Validator, ValidatorResources,
};
use xir_core::{Const, Scalar};

use crate::error::{Error, Result};
use crate::features::ACCEPTED;
use crate::{Limits, Options, Supply};

/// The scalar for `ty`, unless it is a reference.
pub(crate) fn scalar(ty: ValType) -> Option<Scalar> {
    match ty {
        ValType::I32 => Some(Scalar::I32),
        ValType::I64 => Some(Scalar::I64),
        ValType::F32 => Some(Scalar::F32),
        ValType::F64 => Some(Scalar::F64),
        ValType::V128 | ValType::Ref(_) => None,
    }
}

/// A function type.
#[derive(Debug)]
pub(crate) struct Signature {
    pub(crate) params: Vec<Scalar>,
    pub(crate) results: Vec<Scalar>,
    /// Whether it has references, which the lists above lack.
    pub(crate) references: bool,
    /// The first type that equals it.
    pub(crate) canonical: u32,
}

/// A constant expression.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Init {
    Value(Const),
    /// The value of an imported global.
    Global(u32),
    Function(u32),
    Null,
}

impl Init {
    fn read(expr: &ConstExpr<'_>) -> wasmparser::Result<Self> {
        Ok(match expr.get_operators_reader().read()? {
            Operator::GlobalGet { global_index } => Self::Global(global_index),
            Operator::RefFunc { function_index } => Self::Function(function_index),
            other => literal(&other).map_or(Self::Null, Self::Value),
        })
    }
}

/// The value of a `const` instruction.
#[inline]
pub(crate) fn literal(op: &Operator<'_>) -> Option<Const> {
    match *op {
        Operator::I32Const { value } => Some(value.into()),
        Operator::I64Const { value } => Some(value.into()),
        Operator::F32Const { value } => Some(Const::new(Scalar::F32, value.bits().into())),
        Operator::F64Const { value } => Some(Const::new(Scalar::F64, value.bits())),
        _ => None,
    }
}

#[derive(Debug)]
pub(crate) struct Global {
    /// None for a reference.
    pub(crate) ty: Option<Scalar>,
    pub(crate) mutable: bool,
    /// An import that nothing supplies is its own value.
    pub(crate) init: Init,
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

/// A module. Functions, tables and globals are listed with the imported ones first.
#[derive(Debug, Default)]
pub(crate) struct Wasm<'a> {
    pub(crate) types: Vec<Signature>,
    pub(crate) imports: Vec<Import<'a>>,
    /// The type of each function.
    pub(crate) functions: Vec<u32>,
    /// The place in `imports` of each imported function.
    pub(crate) imported_functions: Vec<usize>,
    pub(crate) bodies: Vec<FunctionBody<'a>>,
    pub(crate) tables: Vec<Limits>,
    pub(crate) memory: Option<Limits>,
    pub(crate) globals: Vec<Global>,
    pub(crate) exports: Vec<wasmparser::Export<'a>>,
    pub(crate) start: Option<u32>,
    pub(crate) elements: Vec<Elements>,
    pub(crate) data: Vec<Data<'a>>,
    pub(crate) function_names: HashMap<u32, &'a str>,
    pub(crate) local_names: HashMap<(u32, u32), &'a str>,
    /// The first table of something other than functions.
    foreign_table: Option<usize>,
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
        for export in wasm.exports.iter().filter(|export| export.kind == ExternalKind::Func) {
            wasm.function_names.entry(export.index).or_insert(export.name);
        }
        Ok((wasm, validators))
    }

    fn section(&mut self, payload: Payload<'a>) -> wasmparser::Result<()> {
        match payload {
            Payload::TypeSection(types) => {
                let mut first = HashMap::<FuncType, u32>::new();
                for (ty, index) in types.into_iter_err_on_gc_types().zip(0..) {
                    let ty = ty?;
                    let scalars = |types: &[ValType]| types.iter().copied().filter_map(scalar).collect();
                    self.types.push(Signature {
                        params: scalars(ty.params()),
                        results: scalars(ty.results()),
                        references: ty.params().iter().chain(ty.results()).any(ValType::is_reference_type),
                        canonical: *first.entry(ty).or_insert(index),
                    });
                }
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
                self.exports = exports.into_iter().collect::<wasmparser::Result<_>>()?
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
                self.global(ty, Init::Global(self.globals.len() as u32));
                self.globals.len()
            }
            TypeRef::Memory(ty) => {
                self.memory = Some(Limits::of_memory(ty));
                1
            }
            TypeRef::Tag(_) => return,
        };
        self.imports.push(Import { module, name, ty, index: count as u32 - 1 });
    }

    fn table(&mut self, ty: wasmparser::TableType) {
        if !ty.element_type.is_func_ref() {
            self.foreign_table.get_or_insert(self.tables.len());
        }
        self.tables.push(Limits::of_table(ty));
    }

    fn global(&mut self, ty: wasmparser::GlobalType, init: Init) {
        self.globals.push(Global { ty: scalar(ty.content_type), mutable: ty.mutable, init });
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

    /// Binds the imports that `options` supply, and refuses references outside functions.
    pub(crate) fn link(mut self, options: &Options) -> Result<Self> {
        if let Some(table) = self.foreign_table {
            return Err(Error::references(format_args!("table {table} does not hold functions")));
        }
        let held = self.globals.iter().position(|global| global.ty.is_none());
        if let Some(global) = held.filter(|_| !options.omit_references) {
            return Err(Error::references(format_args!("global {global} holds a reference")));
        }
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
        Ok(self)
    }

    /// The value of `init`, if it is a number that is known now.
    pub(crate) fn evaluate(&self, init: Init) -> Option<Const> {
        let direct = if let Init::Global(global) = init { self.globals[global as usize].init } else { init };
        if let Init::Value(value) = direct { Some(value) } else { None }
    }

    pub(crate) fn signature(&self, function: u32) -> &Signature {
        &self.types[self.functions[function as usize] as usize]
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
            (None, Some(name)) => name.escape_debug().to_string(),
            (None, None) => format!("func{function}"),
        }
    }
}
