//! The coros that the root reaches, in the order of the call graph.
//!
//! A table with a `coro` in it is a node of its own, so the graph has sites plus entries edges and not their product.
//! It is analysed as a *stub*: a function that calls any one entry and returns its results. A root that can be
//! called gets a stub in front of it too, so that the first routine's return always ends the instance.

use std::borrow::Cow;
use std::cell::OnceCell;

use hashbrown::HashMap;
use smallvec::SmallVec;
use xir_analysis::Code;
use xir_analysis::memory::Summaries;
use xir_core::cfg::{CallGraph, CalleeSet, Cfg, Dominators};
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{
    Block, CallSite, Callee, Edge, Func, FuncKind, FuncTable, Function, Module, Op, Switch, Term,
};

use super::Coro;
use crate::Error;

/// From so many blocks on, their order is worth choosing.
const LARGE: usize = 256;

/// The root, a `coro` or a stub.
pub(super) struct Routine<'a> {
    /// For a stub, a function that it calls.
    pub(super) id: Func,
    /// A stub's is owned.
    pub(super) func: Cow<'a, Function>,
    /// The reachable blocks, in reverse postorder.
    pub(super) blocks: Vec<Block>,
}

impl Routine<'_> {
    pub(super) fn is_stub(&self) -> bool {
        matches!(self.func, Cow::Owned(_))
    }

    /// The blocks in a reverse postorder that keeps live ranges short. In a large function the shorter arm of a
    /// branch comes first, or each predicate that an early exit reads would hold its variables to the end.
    pub(super) fn short_arms_first(&self) -> Cow<'_, [Block]> {
        if self.blocks.len() < LARGE {
            return Cow::Borrowed(&self.blocks);
        }
        let cfg = Cfg::of(&self.func);
        let (dominators, mut dominated) = (Dominators::new(&cfg), SecondaryMap::with_default(1u32));
        for &block in self.blocks.iter().rev() {
            if let Some(parent) = dominators.idom(block) {
                dominated[parent] += dominated[block];
            }
        }
        let shorter_first = |block| {
            let mut succs = SmallVec::<[Block; 4]>::from_slice(cfg.succs(block));
            succs.sort_by_key(|&to| dominated[to]);
            succs
        };
        Cfg::new(self.func.blocks.keys().map(shorter_first).collect()).rpo().to_vec().into()
    }
}

pub(crate) struct Routines<'a> {
    pub(crate) module: &'a Module,
    /// Indexed by [`Coro`]: each before those that it calls, but for those on a cycle with it.
    pub(super) all: Vec<Routine<'a>>,
    targets: Targets<'a>,
    coros: HashMap<Callee, Coro>,
    /// The instructions of the coros on a cycle, in a table, or called from either. `None` if there are no such coros.
    pub(crate) dynamic: Option<usize>,
    summaries: OnceCell<Summaries>,
}

impl<'a> Routines<'a> {
    pub(crate) fn new(module: &'a Module, root: Func) -> Result<Self, Error> {
        module.funcs.get(root).filter(|func| func.kind != FuncKind::Extern).ok_or(Error::Root)?;
        let (targets, mut found, mut refusal) = (Targets::new(module), HashMap::new(), None);
        let (graph, reached) = CallGraph::explore((module.funcs.len(), &module.func_tables), [root], |id| {
            // A table may have plain entries too, which are no routines.
            if id != root && module.funcs[id].kind != FuncKind::Coro {
                return Vec::new();
            }
            let (routine, mut callees) = (routine(module, id.into()), Vec::new());
            for &block in &routine.blocks {
                for (callee, call) in
                    routine.func.blocks[block].insts.iter().filter_map(|inst| targets.of(&inst.op))
                {
                    refusal = refusal.take().or(call.caught.map(|_| Error::NotLowered { func: id, block }));
                    callees.push(callee);
                }
            }
            found.insert(Callee::Func(id), routine);
            callees
        });
        refusal.map_or(Ok(()), Err)?;

        let (mut routines, mut coros, mut dynamic) = (Vec::new(), HashMap::new(), None);
        let mut is_dynamic = CalleeSet::default();
        for members in graph.components().iter().rev().filter(|members| reached.contains(members[0])) {
            let is_cycle = graph.is_cycle(members);
            if routines.is_empty() && is_cycle {
                routines.push(stub(module, &[root]));
            }
            for &callee in members {
                let table = matches!(callee, Callee::Table(_)).then(|| routine(module, callee));
                let Some(routine) = table.or_else(|| found.remove(&callee)) else { continue };
                if is_cycle || routine.is_stub() || is_dynamic.contains(callee) {
                    for next in graph.successors(callee) {
                        is_dynamic.insert(next);
                    }
                    *dynamic.get_or_insert(0) += routine.func.inst_count();
                }
                coros.insert(callee, Coro::new(routines.len()));
                routines.push(routine);
            }
        }
        Ok(Self { module, all: routines, targets, coros, dynamic, summaries: OnceCell::new() })
    }

    /// What the functions that the routines call do to the memory that they are passed.
    pub(super) fn summaries(&self) -> &Summaries {
        self.summaries.get_or_init(|| {
            let (module, funcs): (_, Vec<_>) = (self.module, self.module.funcs.values().collect());
            let code = Code { funcs: &funcs, tables: &module.func_tables, shapes: &module.shapes };
            Summaries::new(code, self.all.iter().map(|routine| routine.id))
        })
    }

    pub(crate) fn root(&self) -> Func {
        self.all[0].id
    }

    /// The routine that `op` calls, if it is a call that can suspend.
    pub(super) fn callee<'o>(&self, op: &'o Op) -> Option<(Coro, CallSite<'o>)> {
        self.targets.of(op).map(|(callee, call)| (self.coros[&callee], call))
    }
}

/// Tells the calls that can suspend from the others.
struct Targets<'a> {
    module: &'a Module,
    has_coro: SecondaryMap<FuncTable, bool>,
}

impl<'a> Targets<'a> {
    fn new(module: &'a Module) -> Self {
        let mut has_coro = SecondaryMap::new();
        for (id, table) in &module.func_tables {
            has_coro[id] = table.entries.iter().any(|&entry| module.funcs[entry].kind == FuncKind::Coro);
        }
        Self { module, has_coro }
    }

    fn of<'o>(&self, op: &'o Op) -> Option<(Callee, CallSite<'o>)> {
        let call = op.as_call()?;
        let suspends = match call.callee {
            Callee::Func(func) => self.module.funcs[func].kind == FuncKind::Coro,
            Callee::Table(table) => self.has_coro[table],
        };
        suspends.then_some((call.callee, call))
    }
}

fn routine(module: &Module, callee: Callee) -> Routine<'_> {
    match callee {
        Callee::Func(id) => {
            let func = &module.funcs[id];
            Routine { id, func: Cow::Borrowed(func), blocks: Cfg::of(func).rpo().to_vec() }
        }
        Callee::Table(table) => {
            let mut entries = module.func_tables[table].entries.clone();
            entries.sort_unstable();
            entries.dedup();
            stub(module, &entries)
        }
    }
}

/// A function that calls any one of `entries`. Its `switch` only lists them: lowering takes every arm.
fn stub<'a>(module: &Module, entries: &[Func]) -> Routine<'a> {
    let like = &module.funcs[entries[0]];
    let mut func = Function::new("", FuncKind::Coro, &like.param_types().collect::<Vec<_>>(), &like.results);
    let start = func.add_block();
    let mut arms = Vec::new();
    for &entry in entries {
        let results: SmallVec<_> = like.results.iter().map(|&ty| func.values.var(ty)).collect();
        let block = func.add_block();
        func.blocks[block].insts.push(Op::call(entry, func.params.clone(), results.clone()).into());
        func.blocks[block].term = Term::Ret(results);
        arms.push(Edge::from(block));
    }
    let default = arms.remove(0);
    func.blocks[start].term = Term::Switch(Switch::new(func.values.literal(0i64), default, (1..).zip(arms)));
    Routine { id: entries[0], blocks: func.blocks.keys().collect(), func: Cow::Owned(func) }
}
