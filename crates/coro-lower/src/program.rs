//! The module being lowered, and the names of what the passes add to it.

use hashbrown::HashMap;
use xir_core::cfg::{CallGraph, CalleeSet};
use xir_core::entity::{EntityRef, EntitySet};
use xir_core::{
    Callee, Func, FuncKind, FuncTable, FuncTableData, Function, Module, Op, Scalar, Table, TableData, Type,
    Value,
};

use crate::children::slots;
use crate::code::Code;

/// A module under change. Ids are never reused or renumbered, so those of the source keep their meaning.
pub(crate) struct Program {
    pub(crate) module: Module,
    pub(crate) root: Func,
    /// Each name in use, with the last suffix that was tried on it.
    names: HashMap<String, u32>,
}

impl Program {
    pub(crate) fn new(module: Module, root: Func) -> Self {
        let funcs = module.funcs.values().map(|func| &func.name);
        let tables = module.tables.values().map(|table| &table.name);
        let func_tables = module.func_tables.values().map(|table| &table.name);
        let names = funcs.chain(tables).chain(func_tables).chain(module.tokens.values());
        Self { names: names.map(|name| (name.clone(), 1)).collect(), module, root }
    }

    /// `wish`, or that with a number if it is taken.
    pub(crate) fn fresh_name(&mut self, wish: &str) -> String {
        let mut name = wish.to_owned();
        while self.names.contains_key(&name) {
            let suffix = self.names.entry_ref(wish).or_insert(1);
            *suffix += 1;
            name = format!("{wish}.{suffix}");
        }
        self.names.insert(name.clone(), 1);
        name
    }

    /// Adds a function, and starts its body.
    pub(crate) fn add(
        &mut self,
        name: &str,
        kind: FuncKind,
        params: &[Type],
        results: &[Scalar],
    ) -> Code<'_> {
        let func = Function::new(self.fresh_name(name), kind, params, results);
        let id = self.module.funcs.push(func);
        self.redefine(id)
    }

    /// Adds a function that takes `params`, and yields and returns what `like` does. It is a coro if `like` can be.
    pub(crate) fn add_like(&mut self, like: Callee, suffix: &str, params: &[Type]) -> Code<'_> {
        let module = &self.module;
        let coros =
            module.callees(like).map(|id| &module.funcs[id]).filter(|func| func.kind == FuncKind::Coro);
        let model = coros.max_by_key(|func| func.yields.len());
        let (kind, protocol) =
            model.map_or((FuncKind::Fn, module.signature(like).protocol()), |it| (it.kind, it.protocol()));
        let mut code =
            self.add(&format!("{}.{suffix}", module.name_of(like)), kind, params, &protocol.results);
        (code.func_mut().yields, code.func_mut().takes) = (protocol.yields, protocol.takes);
        code
    }

    /// Discards the body of `id`, and starts a new one.
    pub(crate) fn redefine(&mut self, id: Func) -> Code<'_> {
        let func = &mut self.module.funcs[id];
        func.blocks.clear();
        func.labels = Default::default();
        let entry = func.add_block();
        Code::new(self, id, entry)
    }

    pub(crate) fn add_func_table(&mut self, name: &str, entries: Vec<Func>) -> FuncTable {
        let name = self.fresh_name(name);
        self.module.func_tables.push(FuncTableData::new(name, entries))
    }

    /// Adds a constant table of `i32`s.
    pub(crate) fn add_table(&mut self, name: &str, items: impl Iterator<Item = u32>) -> Table {
        let bytes: Vec<u8> = items.flat_map(u32::to_le_bytes).collect();
        let name = self.fresh_name(name);
        self.module.tables.push(TableData::new(name, Scalar::I32, bytes))
    }

    /// The types of the operands of an instruction that names `callee`: an index if it is a table, then the arguments.
    pub(crate) fn operand_types(&self, callee: Callee) -> Vec<Type> {
        let index = matches!(callee, Callee::Table(_)).then_some(Scalar::I64.into());
        index.into_iter().chain(self.module.signature(callee).param_types()).collect()
    }

    /// The coros that `roots` are or call.
    pub(crate) fn coros_from(&self, roots: impl IntoIterator<Item = Func>) -> Vec<Func> {
        let is_coro = |func: &Func| self.module.funcs[*func].kind == FuncKind::Coro;
        let mut seen = hashbrown::HashSet::new();
        let mut coros: Vec<Func> =
            roots.into_iter().filter(is_coro).filter(|&root| seen.insert(Callee::Func(root))).collect();
        let mut done = 0;
        while let Some(&coro) = coros.get(done) {
            for call in self.module.funcs[coro].ops().filter_map(Op::as_call) {
                if matches!(call.callee, Callee::Func(_)) || seen.insert(call.callee) {
                    coros.extend(
                        self.module.callees(call.callee).filter(is_coro).filter(|&it| seen.insert(it.into())),
                    );
                }
            }
            done += 1;
        }
        coros
    }

    /// The graph in which a function leads to all that it calls, makes or starts.
    pub(crate) fn uses(&self) -> CallGraph {
        CallGraph::new(&self.module, |func, op| match op {
            Op::Start(start) => self.module.child_in(func, start.slot).map(Callee::Func),
            Op::New(new) => Some(new.callee),
            _ => Some(op.as_call()?.callee),
        })
    }

    /// Reduces each function that the root does not use to a name, so that no later pass meets its body.
    pub(crate) fn prune(&mut self) -> CalleeSet {
        self.prune_except([])
    }

    /// As [`Self::prune`], but `kept` count as used.
    pub(crate) fn prune_except(&mut self, kept: impl IntoIterator<Item = Func>) -> CalleeSet {
        let used = self.uses().reached_from(kept.into_iter().chain([self.root]));
        let in_slots =
            set_of(used.funcs().flat_map(|id| slots::children_of(&self.module, &self.module.funcs[id])));
        for (id, func) in self.module.funcs.iter_mut().filter(|(id, _)| !used.contains(*id)) {
            if in_slots.contains(id) {
                // A slot that is never started still needs a coro of its protocol.
                (func.params, func.values, func.blocks, func.labels) = Default::default();
                func.add_block();
            } else {
                *func = Function::new(std::mem::take(&mut func.name), FuncKind::Extern, &[], &[]);
            }
        }
        for (id, table) in &mut self.module.func_tables {
            if !used.contains(id) {
                table.entries.truncate(1);
            }
        }
        used
    }

    /// The ids of the functions that exist now.
    pub(crate) fn funcs(&self) -> impl Iterator<Item = Func> + use<> {
        (0..self.module.funcs.len()).map(Func::new)
    }
}

/// The operands of a call, an index first.
pub(crate) fn operands(op: &Op) -> Vec<Value> {
    let mut operands = Vec::new();
    op.each_use(|value| operands.push(value));
    operands
}

pub(crate) fn set_of<K: EntityRef>(ids: impl IntoIterator<Item = K>) -> EntitySet<K> {
    let mut set = EntitySet::new();
    set.extend(ids);
    set
}
