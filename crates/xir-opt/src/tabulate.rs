//! Turns a `switch` that only chooses literals into look-ups in tables, which cannot be mispredicted.
//!
//! It runs last, over the whole module: until then a `switch` may still be threaded, and tables are shared state.

use hashbrown::HashSet;
use rayon::prelude::*;
use xir_core::{
    BinOp, Block, CastOp, CmpOp, Const, Edge, Function, Module, Op, Scalar, Switch, TableData, Term, Value,
};

use crate::control::simplify_cfg;
use crate::edit::same;

/// The fewest cases that are worth a table, and the most entries that each may account for.
const MIN_CASES: usize = 3;
const SLACK: u64 = 32;

pub(crate) fn run(module: &mut Module) {
    let funcs = module.funcs.values_mut().into_slice();
    let find = |func: &Function| func.blocks.keys().filter_map(|id| Choice::of(func, id)).collect();
    let choices: Vec<Vec<Choice>> = funcs.par_iter().map(find).collect();
    if choices.iter().all(Vec::is_empty) {
        return;
    }
    let names = funcs.iter().map(|func| &func.name).chain(module.tables.values().map(|table| &table.name));
    let taken: HashSet<String> = names.filter(|name| name.starts_with("switch.")).cloned().collect();
    let mut names = (0u64..).map(|number| format!("switch.{number}")).filter(|name| !taken.contains(name));
    for (func, choices) in funcs.iter_mut().zip(choices).filter(|(_, choices)| !choices.is_empty()) {
        for choice in choices {
            choice.apply(func, |ty, bytes| {
                module.tables.push(TableData::new(names.next().unwrap_or_default(), ty, bytes))
            });
        }
        simplify_cfg(func);
    }
}

/// Where an edge leads, or `None` if it only returns; and the values that it passes or returns.
fn outcome<'a>(func: &'a Function, edge: &'a Edge) -> (Option<Block>, &'a [Value]) {
    let block = &func.blocks[edge.to];
    match &block.term {
        Term::Ret(values) if block.insts.is_empty() && block.params.is_empty() => (None, values),
        _ => (Some(edge.to), &edge.args),
    }
}

enum Column {
    Same(Value),
    /// The type and the bytes of a table.
    Table(Scalar, Vec<u8>),
}

/// A `switch` whose cases all lead to one place.
struct Choice {
    block: Block,
    selector: Value,
    /// The least case, and how many values there are from it to the greatest.
    first: Const,
    span: u64,
    to: Option<Block>,
    columns: Vec<Column>,
    /// The default, unless it leads to the same place and so is the tables' last entry.
    default: Option<Edge>,
}

impl Choice {
    fn of(func: &Function, block: Block) -> Option<Self> {
        let Term::Switch(switch) = &func.blocks[block].term else { return None };
        let (cases, edges) = (switch.cases(), switch.edges());
        let (first, last) = (*cases.iter().min()?, *cases.iter().max()?);
        let (to, _) = outcome(func, &edges[1]);
        if cases.len() < MIN_CASES
            || last - first >= SLACK * cases.len() as u64
            || edges[2..].iter().any(|edge| outcome(func, edge).0 != to)
        {
            return None;
        }
        let (span, default) = (last - first + 1, &edges[0]);
        let with_default = || columns(func, switch, first, span + 1);
        let (columns, default) = match (outcome(func, default).0 == to).then(with_default).flatten() {
            Some(columns) => (columns, None),
            None if span == cases.len() as u64 => {
                (columns(func, switch, first, span)?, Some(default.clone()))
            }
            None => return None,
        };
        let first = Const::new(func.values.scalar(switch.value)?, first);
        Some(Self { block, selector: switch.value, first, span, to, columns, default })
    }

    fn apply(self, func: &mut Function, mut add_table: impl FnMut(Scalar, Vec<u8>) -> xir_core::Table) {
        let mut block = self.block;
        let mut index = self.selector;
        if self.first.bits() != 0 {
            let b = func.values.literal(self.first);
            index =
                compute(func, block, self.first.ty(), |dst| Op::Binary { op: BinOp::Sub, dst, a: index, b });
        }
        if self.first.ty() != Scalar::I64 {
            index = compute(func, block, Scalar::I64, |dst| Op::Cast { op: CastOp::Zext, dst, a: index });
        }
        let b = func.values.literal(self.span as i64);
        if let Some(default) = self.default {
            let inside =
                compute(func, block, Scalar::Bool, |dst| Op::Compare { op: CmpOp::Ult, dst, a: index, b });
            block = func.add_block();
            func.blocks[self.block].term = Term::Br(inside, [block.into(), default]);
        } else {
            index = compute(func, block, Scalar::I64, |dst| Op::Binary { op: BinOp::Umin, dst, a: index, b });
        }
        let values = self.columns.into_iter().map(|column| match column {
            Column::Same(value) => value,
            Column::Table(ty, bytes) => {
                compute(func, block, ty, |dst| Op::Lookup { table: add_table(ty, bytes), dst, index })
            }
        });
        let term = match self.to {
            Some(to) => Term::Jump(Edge::new(to, values)),
            None => Term::Ret(values.collect()),
        };
        func.blocks[block].term = term;
    }
}

/// What `switch` passes for each of `count` selectors from `first`, if all that differs is literal.
fn columns(func: &Function, switch: &Switch, first: u64, count: u64) -> Option<Vec<Column>> {
    let mut rows = vec![outcome(func, &switch.edges()[0]).1; count as usize];
    for (&case, edge) in switch.cases().iter().zip(&switch.edges()[1..]) {
        rows[(case - first) as usize] = outcome(func, edge).1;
    }
    let column = |(at, &value): (usize, &Value)| {
        if rows.iter().all(|row| same(&func.values, row[at], value)) {
            return Some(Column::Same(value));
        }
        let (ty, mut bytes) = (func.values.scalar(value)?, Vec::new());
        for row in &rows {
            bytes.extend(&func.values.constant(row[at])?.bits().to_le_bytes()[..ty.size() as usize]);
        }
        Some(Column::Table(ty, bytes))
    };
    rows[0].iter().enumerate().map(column).collect()
}

fn compute(func: &mut Function, block: Block, ty: Scalar, op: impl FnOnce(Value) -> Op) -> Value {
    let dst = func.values.var(ty);
    func.blocks[block].insts.push(op(dst).into());
    dst
}
