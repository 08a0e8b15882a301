//! What the ids of one split module have become in the linked one.

use std::borrow::Cow;

use hashbrown::HashMap;
use xir_core::entity::SecondaryMap;
use xir_core::{
    BlockData, Callee, Func, FuncTable, Function, Module, Op, Shape, ShapeData, Shapes, Table, Type,
};

use crate::Linker;

/// Ids that are not mapped yet come out as they are. Callees come first, so no result holds one.
pub(crate) struct Ids<'a> {
    pub(crate) from: &'a Module,
    funcs: SecondaryMap<Func, Option<Func>>,
    func_tables: SecondaryMap<FuncTable, Option<FuncTable>>,
    tables: SecondaryMap<Table, Option<Table>>,
    shapes: HashMap<Shape, Shape>,
}

impl<'a> Ids<'a> {
    pub(crate) fn new(from: &'a Module) -> Self {
        let (funcs, func_tables, tables, shapes) = Default::default();
        Self { from, funcs, func_tables, tables, shapes }
    }

    /// Brings over the shapes and constant tables that `func` names.
    pub(crate) fn import(&mut self, func: Func, linker: &mut Linker) -> Option<()> {
        let func = &self.from.funcs[func];
        for shape in func.values.keys().filter_map(|value| func.values.ty(value).pointee()) {
            self.import_shape(shape, &mut linker.module.shapes)?;
        }
        for op in func.ops() {
            if let Op::Lookup { table, .. } | Op::Init { table, .. } = *op {
                self.tables[table].get_or_insert_with(|| linker.table(&self.from.tables[table]));
            }
        }
        Some(())
    }

    // The nesting limit bounds this recursion.
    fn import_shape(&mut self, shape: Shape, into: &mut Shapes) -> Option<Shape> {
        if let Some(&known) = self.shapes.get(&shape) {
            return Some(known);
        }
        let data = self.from.shapes.data(shape);
        let parts =
            data.parts().iter().map(|&part| self.import_shape(part, into)).collect::<Option<Vec<_>>>()?;
        let new = match *data {
            ShapeData::Scalar(_) => shape,
            ShapeData::Array(len, _) => into.array(len.into(), parts[0]).ok()?,
            ShapeData::Struct(_) => into.record(parts).ok()?,
            // A value that nothing mentions any more may still have this type.
            _ => xir_core::Scalar::I64.into(),
        };
        self.shapes.insert(shape, new);
        Some(new)
    }

    /// Lets `to` stand for `from`, if they are of one kind.
    pub(crate) fn assume(&mut self, from: Callee, to: Callee) -> bool {
        match (from, to) {
            (Callee::Func(from), Callee::Func(to)) => self.funcs[from] = Some(to),
            (Callee::Table(from), Callee::Table(to)) => self.func_tables[from] = Some(to),
            _ => return false,
        }
        true
    }

    /// Whether `member` would be copied as `other` of `linked` is, but for names.
    pub(crate) fn equal(&self, member: Callee, other: Callee, linked: &Module) -> bool {
        match (member, other) {
            (Callee::Func(func), Callee::Func(other)) => {
                self.equal_functions(&self.from.funcs[func], &linked.funcs[other])
            }
            (Callee::Table(table), Callee::Table(other)) => {
                self.entries(table).eq(linked.func_tables[other].entries.iter().copied())
            }
            _ => false,
        }
    }

    fn equal_functions(&self, func: &Function, other: &Function) -> bool {
        let (values, others) = (&func.values, &other.values);
        let same_value =
            |it| self.ty(values.ty(it)) == others.ty(it) && values.constant(it) == others.constant(it);
        let same_block = |(block, other): (&BlockData, &BlockData)| {
            let insts = block.insts.iter().map(|inst| (self.op(&inst.op), inst.pos));
            (&block.params, &block.term, block.term_pos) == (&other.params, &other.term, other.term_pos)
                && insts.eq(other.insts.iter().map(|inst| (Cow::Borrowed(&inst.op), inst.pos)))
        };
        (func.kind, &func.params, &func.results) == (other.kind, &other.params, &other.results)
            && (values.len(), func.blocks.len()) == (others.len(), other.blocks.len())
            && func.blocks.values().zip(other.blocks.values()).all(same_block)
            && values.keys().all(same_value)
    }

    /// A copy of `func` for the linked module.
    pub(crate) fn function(&self, func: Func, name: String) -> Function {
        let mut copy = self.from.funcs[func].clone();
        copy.name = name;
        for value in copy.values.keys() {
            if let ty @ Type::Ref(_) = copy.values.ty(value) {
                copy.values.set_type(value, self.ty(ty));
            }
        }
        for inst in copy.blocks.values_mut().flat_map(|block| &mut block.insts) {
            if let Cow::Owned(op) = self.op(&inst.op) {
                inst.op = op;
            }
        }
        copy
    }

    pub(crate) fn entries(&self, table: FuncTable) -> impl Iterator<Item = Func> {
        self.from.func_tables[table].entries.iter().map(|&entry| self.func(entry))
    }

    fn func(&self, func: Func) -> Func {
        self.funcs[func].unwrap_or(func)
    }

    fn ty(&self, ty: Type) -> Type {
        ty.pointee().and_then(|shape| self.shapes.get(&shape)).map_or(ty, |&shape| Type::Ref(shape))
    }

    fn op<'op>(&self, op: &'op Op) -> Cow<'op, Op> {
        if !matches!(op, Op::Call(_) | Op::Invoke(_) | Op::Lookup { .. } | Op::Init { .. }) {
            return Cow::Borrowed(op);
        }
        let mut op = op.clone();
        match &mut op {
            Op::Call(call) => call.callee = self.func(call.callee),
            Op::Invoke(invoke) => match &mut invoke.callee {
                Callee::Func(func) => *func = self.func(*func),
                Callee::Table(table) => *table = self.func_tables[*table].unwrap_or(*table),
            },
            Op::Lookup { table, .. } | Op::Init { table, .. } => {
                *table = self.tables[*table].unwrap_or(*table)
            }
            _ => {}
        }
        Cow::Owned(op)
    }
}
