//! Builds the XIR module: declares everything in a fixed order, then defines the bodies in parallel.

mod body;
mod calls;
mod control;
mod memory;
mod numeric;
mod roots;
mod setup;

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use rayon::prelude::*;
use wasmparser::{ExternalKind, TypeRef};
use xir_core::build::ModuleBuilder;
use xir_core::entity::SecondaryMap;
use xir_core::{Const, Func, FuncKind, Scalar, Seal, Table, Type, Verified};

pub(crate) use memory::access;

use crate::error::Result;
use crate::graph::{Callee, Effects, Graph, Node};
use crate::layout::Layout;
use crate::manifest::{self, Contents};
use crate::names::Names;
use crate::read::{Signature, Wasm};
use crate::scan::Facts;
use crate::tables::Tables;
use crate::{ANY_EXPORT, Export, Function, Global, Import, Item, Limits, Manifest, PAGE_BYTES};

/// The type of an instance.
const INSTANCE: Type = Type::Buf(Scalar::I8);

/// A node of the call graph, declared.
#[derive(Clone, Debug)]
struct Declared {
    func: Func,
    name: String,
    /// Whether its first parameter is the instance.
    takes_instance: bool,
}

/// What all the bodies of a module share.
struct Context<'a> {
    wasm: &'a Wasm<'a>,
    facts: &'a [Facts],
    tables: &'a Tables,
    graph: &'a Graph,
    layout: Layout,
    module: ModuleBuilder,
    nodes: SecondaryMap<Node, Option<Declared>>,
    /// Each function is a source, so that a position reads `function:offset`.
    sources: SecondaryMap<Node, Option<NonZeroU16>>,
    entries: BTreeMap<u32, Table>,
    data: Vec<Table>,
}

pub(crate) fn module(
    wasm: &Wasm<'_>,
    facts: &[Facts],
    tables: &Tables,
    graph: &Graph,
    origin: Seal,
) -> Result<(Verified, Manifest)> {
    let mut cx = Context {
        wasm,
        facts,
        tables,
        graph,
        layout: Layout::new(wasm),
        module: ModuleBuilder::new(),
        nodes: SecondaryMap::new(),
        sources: SecondaryMap::new(),
        entries: BTreeMap::new(),
        data: Vec::new(),
    };
    // Whoever asks first gets a name as it is spelt, so those that a host uses come first.
    let mut names = Names::default();
    for reserved in [ANY_EXPORT, setup::NAME, manifest::TABLE] {
        names.claim(reserved);
    }
    let manifest = cx.manifest(origin, &mut names);
    cx.declare_nodes(&manifest, &mut names)?;
    cx.declare_tables(&mut names);
    cx.module.table(manifest::TABLE, Scalar::I8, manifest.to_bytes());

    let setup = cx.define_setup(&mut names)?;
    cx.define_roots(&manifest, setup)?;
    graph.reached.par_iter().try_for_each(|&node| cx.define(node))?;
    Ok((cx.module.finish()?, manifest))
}

fn kind(effects: Effects) -> FuncKind {
    if effects.suspends { FuncKind::Coro } else { FuncKind::Fn }
}

impl Context<'_> {
    fn manifest(&self, origin: Seal, names: &mut Names) -> Manifest {
        let mut item = |kind, index: u32, name: &str| match kind {
            ExternalKind::Table => Item::Table(self.wasm.tables[index as usize]),
            ExternalKind::Memory => Item::Memory(self.memory()),
            ExternalKind::Global => self.global(index).map_or(Item::Omitted, Item::Global),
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
        })
    }

    fn declare_nodes(&mut self, manifest: &Manifest, names: &mut Names) -> Result {
        let wasm = self.wasm;
        // For the functions that are left when positions can name no more sources.
        let unnamed = self.module.source("wasm")?;
        for &node in &self.graph.reached {
            let effects = self.graph.effects[node];
            let (mut kind, mut takes_instance, mut selector) = (kind(effects), effects.instance, None);
            let (name, signature) = match self.graph.callee(node) {
                Callee::Dispatcher(targets) => {
                    let (table, ty) = self.tables.targets[targets].call;
                    selector = Some(Scalar::I32);
                    (names.claim(&format!("wasm.table{table}.type{ty}")), &wasm.types[ty as usize])
                }
                Callee::Function(function) => {
                    let import = wasm.imported_functions.get(function as usize);
                    let name =
                        if let Some(Item::Function(it)) = import.map(|&at| &manifest.imports()[at].item) {
                            takes_instance = !effects.suspends;
                            kind = if effects.suspends { FuncKind::Coro } else { FuncKind::Extern };
                            it.symbol.clone()
                        } else {
                            let name = wasm.describe(function);
                            self.sources[node] = Some(self.module.source(&name).unwrap_or(unnamed));
                            names.claim(&format!("{name}.{function}"))
                        };
                    (name, wasm.signature(function))
                }
            };
            let scalars = signature.params.iter().copied().chain(selector).map(Type::from);
            let params: Vec<_> = takes_instance.then_some(INSTANCE).into_iter().chain(scalars).collect();
            let func = self.module.declare(&name, kind, &params, &signature.results)?;
            self.nodes[node] = Some(Declared { func, name, takes_instance });
        }
        Ok(())
    }

    fn declare_tables(&mut self, names: &mut Names) {
        for (&index, table) in &self.tables.called {
            let bytes: Vec<u8> = table.entries.iter().flat_map(|entry| entry.to_le_bytes()).collect();
            let name = names.claim(&format!("wasm.table{index}"));
            self.entries.insert(index, self.module.table(&name, Scalar::I32, bytes));
        }
        for (index, data) in self.wasm.data.iter().enumerate() {
            self.data.push(self.module.table(
                &names.claim(&format!("wasm.data{index}")),
                Scalar::I8,
                data.bytes,
            ));
        }
    }

    fn define(&self, node: Node) -> Result {
        match self.graph.callee(node) {
            Callee::Dispatcher(targets) => self.define_dispatcher(node, &self.tables.targets[targets]),
            Callee::Function(function) => match self.wasm.body_of(function) {
                Some(body) => body::define(self, function, body),
                None if self.graph.effects[node].suspends => self.define_suspension(function),
                None => Ok(()),
            },
        }
    }

    fn declared(&self, node: Node) -> &Declared {
        self.nodes[node].as_ref().expect("what a reached node calls is reached")
    }

    /// The global `index`, unless it is a reference.
    fn global(&self, index: u32) -> Option<Global> {
        let global = &self.wasm.globals[index as usize];
        let value = self.wasm.evaluate(global.init).unwrap_or(Const::new(global.ty?, 0));
        Some(Global { value, slot: self.layout.globals[index as usize], mutable: global.mutable })
    }

    fn memory(&self) -> Limits {
        self.wasm.memory.unwrap_or(Limits::new(0, Some(0)))
    }

    /// Where a memory of `pages` ends in the instance.
    fn end_of(&self, pages: u64) -> u64 {
        self.layout.header + pages * PAGE_BYTES
    }
}
