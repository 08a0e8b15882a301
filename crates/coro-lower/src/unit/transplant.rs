//! Moves a child's coros into a module of their own, and what the splitter makes of them back.
//!
//! The small module keeps the work for each child in proportion to that child. Plain functions are externs in it.

use hashbrown::HashMap;
use xir_core::cfg::CalleeSet;
use xir_core::{
    Callee, Func, FuncKind, Function, Module, Op, Shape, ShapeData, ShapeError, Shapes, Table, Token, Type,
};

use crate::program::Program;

/// One child's coros, as a program whose root is that child.
pub(crate) struct Unit {
    pub(crate) program: Program,
    /// The externs that can throw.
    pub(crate) throwers: CalleeSet,
    /// What each extern and constant table stands for in the whole program.
    outer_funcs: HashMap<String, Func>,
    outer_tables: HashMap<String, Table>,
}

impl Unit {
    /// Copies `root` and the coros that it calls. `frames` has the type of each slot's child.
    pub(crate) fn extract(
        outer: &Program,
        root: Func,
        frames: &HashMap<Func, Shape>,
        throwers: &CalleeSet,
    ) -> Result<Self, ShapeError> {
        let source = &outer.module;
        let mut order = outer.coros_from([root]);
        let mut module = Module::default();
        module.sources = vec![String::new(); source.sources.len()];
        let mut ids: HashMap<Func, Func> = order.iter().copied().zip((0..).map(Func::from_u32)).collect();
        let (mut tables, mut tokens) = (HashMap::new(), HashMap::<Token, Token>::new());
        let mut shapes = ShapeMap { frames, known: HashMap::new() };
        let (mut outer_funcs, mut inner_throwers) = (HashMap::new(), CalleeSet::default());
        while let Some(&id) = order.get(module.funcs.len()) {
            let original = &source.funcs[id];
            let mut func = if original.kind == FuncKind::Coro {
                original.clone()
            } else {
                outer_funcs.insert(original.name.clone(), id);
                if throwers.contains(id) {
                    inner_throwers.insert(module.funcs.next_key());
                }
                Function::new(
                    &*original.name,
                    FuncKind::Extern,
                    &outer.operand_types(id.into()),
                    &original.results,
                )
            };
            shapes.retype(&mut func, &source.shapes, &mut module.shapes)?;
            let callee = |callee| {
                *ids.entry(callee).or_insert_with(|| {
                    order.push(callee);
                    Func::from_u32(order.len() as u32 - 1)
                })
            };
            let table = |table| {
                *tables.entry(table).or_insert_with(|| module.tables.push(source.tables[table].clone()))
            };
            relink(&mut func, callee, table);
            for block in func.blocks.values_mut() {
                for token in block.resume.iter_mut().chain(block.term.token_mut()) {
                    *token = *tokens
                        .entry(*token)
                        .or_insert_with(|| module.tokens.push(source.tokens[*token].clone()));
                }
            }
            module.funcs.push(func);
        }
        let outer_tables =
            tables.into_keys().map(|table| (source.tables[table].name.clone(), table)).collect();
        Ok(Self {
            program: Program::new(module, Func::from_u32(0)),
            throwers: inner_throwers,
            outer_funcs,
            outer_tables,
        })
    }

    /// Adds the functions of `split` to `outer`, with `prefix` before their names, and gives their ids there.
    pub(crate) fn import(
        &self,
        outer: &mut Program,
        mut split: Module,
        prefix: &str,
    ) -> Result<Vec<Func>, ShapeError> {
        let mut next = outer.module.funcs.len() as u32..;
        let known = |func: &Function| {
            self.outer_funcs.get(&func.name).copied().filter(|_| func.kind == FuncKind::Extern)
        };
        let ids: Vec<Func> = split
            .funcs
            .values()
            .filter_map(|func| known(func).or_else(|| next.next().map(Func::from_u32)))
            .collect();
        let mut tables = Vec::new();
        for table in split.tables.values() {
            tables.push(self.outer_tables.get(&table.name).copied().unwrap_or_else(|| {
                let mut table = table.clone();
                table.name = outer.fresh_name(&format!("{prefix}.{}", table.name));
                outer.module.tables.push(table)
            }));
        }
        let mut shapes = ShapeMap { frames: &HashMap::new(), known: HashMap::new() };
        for (_, mut func) in
            std::mem::take(&mut split.funcs).into_iter().filter(|(_, func)| known(func).is_none())
        {
            func.name = outer.fresh_name(&format!("{prefix}.{}", func.name));
            shapes.retype(&mut func, &split.shapes, &mut outer.module.shapes)?;
            relink(
                &mut func,
                |callee| ids[callee.as_u32() as usize],
                |table| tables[table.as_u32() as usize],
            );
            outer.module.funcs.push(func);
        }
        Ok(ids)
    }
}

/// Renumbers the direct callees and the constant tables of `func`.
fn relink(func: &mut Function, mut callee: impl FnMut(Func) -> Func, mut table: impl FnMut(Table) -> Table) {
    for inst in func.blocks.values_mut().flat_map(|block| &mut block.insts) {
        match &mut inst.op {
            Op::Call(call) => call.callee = callee(call.callee),
            Op::Invoke(invoke) => {
                if let Callee::Func(id) = &mut invoke.callee {
                    *id = callee(*id);
                }
            }
            Op::Lookup { table: id, .. } | Op::Init { table: id, .. } => *id = table(*id),
            _ => {}
        }
    }
}

/// Copies shapes from one module to another, with each frame as its bytes.
struct ShapeMap<'a> {
    frames: &'a HashMap<Func, Shape>,
    known: HashMap<Shape, Shape>,
}

impl ShapeMap<'_> {
    fn retype(&mut self, func: &mut Function, from: &Shapes, to: &mut Shapes) -> Result<(), ShapeError> {
        for value in func.values.keys() {
            if let Type::Ref(shape) = func.values.ty(value) {
                func.values.set_type(value, Type::Ref(self.copy(shape, from, to)?));
            }
        }
        Ok(())
    }

    // The nesting limit bounds this recursion.
    fn copy(&mut self, shape: Shape, from: &Shapes, to: &mut Shapes) -> Result<Shape, ShapeError> {
        if let Some(&copy) = self.known.get(&shape) {
            return Ok(copy);
        }
        let copy = match from.data(shape) {
            ShapeData::Frame(child) => {
                self.copy(*self.frames.get(child).ok_or(ShapeError::Foreign)?, from, to)?
            }
            ShapeData::Array(len, element) => {
                let element = self.copy(*element, from, to)?;
                to.array((*len).into(), element)?
            }
            ShapeData::Struct(fields) => {
                let fields =
                    fields.iter().map(|&field| self.copy(field, from, to)).collect::<Result<Vec<_>, _>>()?;
                to.record(fields)?
            }
            _ => shape,
        };
        self.known.insert(shape, copy);
        Ok(copy)
    }
}
