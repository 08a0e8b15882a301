//! What the entries reach, numbered as the plan numbers it.

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use xir_core::{Callee, Func, FuncKind, FuncTable, Function, Module, Op, Table, Term};

use super::ambient::Ambient;
use crate::{CallTableId, RoutineId, TableId, TrapId};

#[derive(Default)]
pub(super) struct Links {
    /// The function of each routine. An entry that is also called has two, as the host passes words differently.
    /// An extern stands for its [`thunk`].
    pub(super) bodies: Vec<Func>,
    pub(super) externs: Vec<Func>,
    pub(super) tables: Vec<Table>,
    pub(super) call_tables: PrimaryMap<CallTableId, Vec<RoutineId>>,
    pub(super) routine_ids: SecondaryMap<Func, Option<RoutineId>>,
    pub(super) extern_numbers: SecondaryMap<Func, Option<u32>>,
    pub(super) table_ids: SecondaryMap<Table, Option<TableId>>,
    pub(super) call_table_ids: SecondaryMap<FuncTable, Option<CallTableId>>,
    pub(super) uses_arena: bool,
    pub(super) ambient: Ambient,
}

impl Links {
    pub(super) fn find(module: &Module, roots: &[Func]) -> Self {
        let mut links = Self { bodies: roots.to_vec(), ..Self::default() };
        let mut next = 0;
        while let Some(&id) = links.bodies.get(next) {
            next += 1;
            if module.funcs[id].kind == FuncKind::Extern {
                links.add_extern(id);
            }
            for op in module.funcs[id].ops() {
                match *op {
                    Op::Lookup { table, .. } | Op::Init { table, .. } if links.table_ids[table].is_none() => {
                        links.table_ids[table] = Some(TableId::new(links.tables.len()));
                        links.tables.push(table);
                    }
                    Op::Arena { .. } => links.uses_arena = true,
                    _ => op.as_call().into_iter().for_each(|call| links.add_callee(module, call.callee)),
                }
            }
        }
        links.ambient = Ambient::find(module, &links, roots.len());
        links
    }

    /// The plan's name for `callee`, if it has one. A call through a table raises `trap` for an index out of range.
    pub(super) fn callee(&self, callee: Callee, trap: TrapId) -> Option<crate::Callee> {
        match callee {
            Callee::Func(id) => self.routine_ids[id].map(crate::Callee::Routine),
            Callee::Table(table) => self.call_table_ids[table].map(|id| crate::Callee::Table(id, trap)),
        }
    }

    fn add_callee(&mut self, module: &Module, callee: Callee) {
        match callee {
            Callee::Func(id) if module.funcs[id].kind == FuncKind::Extern => self.add_extern(id),
            Callee::Func(id) => {
                self.routine(id);
            }
            Callee::Table(table) if self.call_table_ids[table].is_none() => {
                let entries = module.callees(callee).map(|entry| self.routine(entry)).collect();
                self.call_table_ids[table] = Some(self.call_tables.push(entries));
            }
            Callee::Table(_) => {}
        }
    }

    fn add_extern(&mut self, id: Func) {
        if self.extern_numbers[id].is_none() {
            self.extern_numbers[id] = Some(self.externs.len() as u32);
            self.externs.push(id);
        }
    }

    fn routine(&mut self, id: Func) -> RoutineId {
        *self.routine_ids[id].get_or_insert_with(|| {
            self.bodies.push(id);
            RoutineId::new(self.bodies.len() - 1)
        })
    }
}

/// If `id` is an extern, a function that only calls it, so that a table can hold it.
pub(super) fn thunk(module: &Module, id: Func) -> Option<Function> {
    let callee = Some(&module.funcs[id]).filter(|func| func.kind == FuncKind::Extern)?;
    let params: Vec<_> = callee.param_types().collect();
    let mut func = Function::new(format!("{}.thunk", callee.name), FuncKind::Fn, &params, &callee.results);
    let results: Vec<_> = callee.results.iter().map(|&ty| func.values.var(ty)).collect();
    let block = func.add_block();
    func.blocks[block].insts.push(Op::call(id, func.params.clone(), results.iter().copied()).into());
    func.blocks[block].term = Term::Ret(results.into());
    Some(func)
}
