//! Builds the XIR module: declares everything in a fixed order, then defines the bodies in parallel.

mod body;
mod calls;
mod control;
mod exceptions;
mod locals;
mod manifest;
mod memory;
mod numeric;
mod roots;
mod setup;
mod trampolines;

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use rayon::prelude::*;
use xir_core::build::ModuleBuilder;
use xir_core::entity::SecondaryMap;
use xir_core::{Func, FuncKind, FuncTable, Scalar, Seal, Table, Type, Verified};

pub(crate) use memory::access;

use crate::error::Result;
use crate::graph::{Callee, Effects, Graph, Node};
use crate::layout::Layout;
use crate::names::Names;
use crate::read::Wasm;
use crate::scan::Facts;
use crate::tables::{Tables, Targets};
use crate::{ANY_EXPORT, Global, Item, Limits, Manifest, PAGE_BYTES};
use trampolines::Trampoline;

/// The type of an instance.
const INSTANCE: Type = Type::Buf(Scalar::I8);

/// A function, declared.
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
    /// For each of [`Tables::targets`] that is reached and leaves a choice.
    choices: BTreeMap<usize, FuncTable>,
    /// For each cycle of tail calls that is reached.
    trampolines: BTreeMap<u32, Trampoline>,
    stack_pointer: Option<Global>,
    data: Vec<Table>,
}

pub(crate) fn module(
    wasm: &Wasm<'_>,
    facts: &[Facts],
    tables: &Tables,
    graph: &Graph,
    origin: Seal,
) -> Result<(Verified, Manifest)> {
    let on_cycles = graph.tails.cycles.iter().flatten().filter_map(|&node| match graph.callee(node) {
        Callee::Function(function) => Some(wasm.signature(function).params.len()),
        Callee::Targets(_) => None,
    });
    let mut cx = Context {
        wasm,
        facts,
        tables,
        graph,
        layout: Layout::new(wasm, on_cycles.fold(wasm.types.exnref.len() - 1, usize::max)),
        module: ModuleBuilder::new(),
        nodes: SecondaryMap::new(),
        sources: SecondaryMap::new(),
        entries: BTreeMap::new(),
        choices: BTreeMap::new(),
        trampolines: BTreeMap::new(),
        stack_pointer: None,
        data: Vec::new(),
    };
    cx.stack_pointer = cx.find_stack_pointer();
    // Whoever asks first gets a name as it is spelt, so those that a host uses come first.
    let mut names = Names::default();
    for reserved in [ANY_EXPORT, setup::NAME, crate::manifest::TABLE] {
        names.claim(reserved);
    }
    let manifest = cx.manifest(origin, &mut names);
    cx.declare_nodes(&manifest, &mut names)?;
    cx.declare_tables(&mut names)?;
    for (nodes, cycle) in graph.tails.cycles.iter().zip(0..) {
        if cx.nodes[nodes[0]].is_some() {
            cx.trampolines.insert(cycle, cx.define_trampoline(cycle, &mut names)?);
        }
    }
    cx.module.table(crate::manifest::TABLE, Scalar::I8, manifest.to_bytes());

    let setup = cx.define_setup(&mut names)?;
    cx.define_roots(&manifest, setup)?;
    graph.reached.par_iter().try_for_each(|&node| cx.define(node))?;
    Ok((cx.module.finish()?, manifest))
}

fn kind(effects: Effects) -> FuncKind {
    if effects.suspends { FuncKind::Coro } else { FuncKind::Fn }
}

impl Context<'_> {
    fn declare_nodes(&mut self, manifest: &Manifest, names: &mut Names) -> Result {
        let wasm = self.wasm;
        // For the functions that are left when positions can name no more sources.
        let unnamed = self.module.source("wasm")?;
        for &node in &self.graph.reached {
            let Callee::Function(function) = self.graph.callee(node) else { continue };
            let (effects, import) =
                (self.graph.effects[node], wasm.imported_functions.get(function as usize));
            let (name, kind) = match import.map(|&at| &manifest.imports()[at].item) {
                Some(Item::Function(it)) if effects.suspends => (it.symbol.clone(), FuncKind::Coro),
                Some(Item::Function(it)) => (it.symbol.clone(), FuncKind::Extern),
                _ => {
                    let name = wasm.describe(function);
                    self.sources[node] = Some(self.module.source(&name).unwrap_or(unnamed));
                    (names.claim(&format!("{name}.{function}")), kind(effects))
                }
            };
            let (signature, takes_instance) = (wasm.signature(function), effects.instance);
            let scalars = signature.params.iter().copied().map(Type::from);
            let params: Vec<_> = takes_instance.then_some(INSTANCE).into_iter().chain(scalars).collect();
            let func = self.module.declare(&name, kind, &params, &signature.results)?;
            self.nodes[node] = Some(Declared { func, name, takes_instance });
        }
        Ok(())
    }

    fn declare_tables(&mut self, names: &mut Names) -> Result {
        for (&index, table) in &self.tables.called {
            let bytes: Vec<u8> = table.entries.iter().flat_map(|entry| entry.to_le_bytes()).collect();
            let name = names.claim(&format!("wasm.table{index}"));
            self.entries.insert(index, self.module.table(&name, Scalar::I32, bytes));
        }
        for &node in &self.graph.reached {
            let Callee::Targets(at) = self.graph.callee(node) else { continue };
            if let Targets { call: (table, ty), functions, .. } = &self.tables.targets[at]
                && functions.len() > 1
            {
                let entries: Vec<_> =
                    functions.iter().map(|&it| self.declared(Node::from_u32(it)).func).collect();
                let name = names.claim(&format!("wasm.table{table}.type{ty}"));
                self.choices.insert(at, self.module.func_table(&name, &entries)?);
            }
        }
        for (index, data) in self.wasm.data.iter().enumerate() {
            self.data.push(self.module.table(
                &names.claim(&format!("wasm.data{index}")),
                Scalar::I8,
                data.bytes,
            ));
        }
        Ok(())
    }

    fn define(&self, node: Node) -> Result {
        match self.graph.callee(node) {
            Callee::Targets(_) => Ok(()),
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

    fn memory(&self) -> Limits {
        self.wasm.memory.unwrap_or(Limits::new(0, Some(0)))
    }

    /// Where a memory of `pages` ends in the instance.
    fn end_of(&self, pages: u64) -> u64 {
        self.layout.header + pages * PAGE_BYTES
    }
}
