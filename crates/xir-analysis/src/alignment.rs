//! The alignment that each `ref` is proved to have, across calls.
//!
//! A `view` can put any type at any offset, so a ref's type promises nothing. This is a forward data-flow problem
//! on the graph of all refs: a ref is as aligned as its base and its offset both are, and a parameter as its least
//! aligned argument. Each ref falls at most three times, from 8 to 1.

use xir_core::cfg::Lists;
use xir_core::entity::EntityRef;
use xir_core::{Func, Function, Module, Op, ShapeData, Value};

/// No scalar needs more.
const MOST: u8 = 8;

/// The alignment in bytes of every `ref` of a module.
#[derive(Clone, Debug)]
pub struct Alignments {
    /// Where each function's values begin in `known`.
    first: Vec<usize>,
    known: Vec<u8>,
}

impl Alignments {
    /// Analyses `module`. `given` has the alignment of each parameter that the host passes. A back end must place
    /// each `alloca` as [`Self::of`] says, and the arena at a multiple of 8.
    pub fn new(module: &Module, given: impl IntoIterator<Item = (Func, Value, u32)>) -> Self {
        let mut first = vec![0];
        module.funcs.values().for_each(|func| first.push(first[first.len() - 1] + func.values.len()));
        let node = |func: Func, value: Value| first[func.index()] + value.index();
        let mut known = vec![MOST; first[module.funcs.len()]];
        let mut flows = Vec::new();
        for (func, value, align) in given {
            known[node(func, value)] = of_offset(align.into());
        }
        for (id, func) in module.funcs.iter() {
            for op in func.ops() {
                if let Some((dst, base, align)) = derived(module, func, op) {
                    known[node(id, dst)] = align;
                    flows.extend(base.map(|base| (node(id, base), node(id, dst))));
                } else if let Some(call) = op.as_call() {
                    // A table's first entry stands for it, and passes on to the others what it learns.
                    let callee = module.callees(call.callee).next().expect("a table has an entry");
                    let pairs = call.args.iter().zip(&module.funcs[callee].params);
                    let refs = pairs.filter(|&(&arg, _)| func.values.ty(arg).pointee().is_some());
                    flows.extend(refs.map(|(&arg, &param)| (node(id, arg), node(callee, param))));
                }
            }
        }
        for (&head, rest) in module.func_tables.values().filter_map(|table| table.entries.split_first()) {
            for &entry in rest {
                let pairs = module.funcs[head].params.iter().zip(&module.funcs[entry].params);
                flows.extend(pairs.map(|(&from, &to)| (node(head, from), node(entry, to))));
            }
        }

        let flows = Lists::from_pairs(known.len(), flows.into_iter());
        let mut fallen: Vec<usize> = (0..known.len()).filter(|&at| known[at] < MOST).collect();
        while let Some(from) = fallen.pop() {
            for &to in &flows[from] {
                if known[from] < known[to] {
                    known[to] = known[from];
                    fallen.push(to);
                }
            }
        }
        Self { first, known }
    }

    /// The alignment of the `ref` `value` of `func`: 1, 2, 4 or 8.
    ///
    /// # Panics
    /// If either belongs to another module.
    pub fn of(&self, func: Func, value: Value) -> u32 {
        self.known[self.first[func.index()] + value.index()].into()
    }
}

/// The ref that `op` defines, the ref that it starts from, and the alignment of the distance between them.
fn derived(module: &Module, func: &Function, op: &Op) -> Option<(Value, Option<Value>, u8)> {
    let shape = |value| func.values.ty(value).pointee();
    Some(match *op {
        Op::Alloca { dst } => (dst, None, 1 << module.shapes.size(shape(dst)?).min(MOST.into()).ilog2()),
        Op::Arena { dst, offset } => {
            (dst, None, func.values.constant(offset).map_or(1, |it| of_offset(it.bits())))
        }
        Op::RefCast { dst, base } => (dst, Some(base), MOST),
        Op::View { dst, base, offset } => (dst, Some(base), of_offset(offset.into())),
        Op::Gep { dst, base, index } => {
            let whole = shape(base)?;
            let part = func.values.constant(index).and_then(|index| module.shapes.part(whole, index.bits()));
            let step = match (part, module.shapes.data(whole)) {
                (Some((offset, _)), _) => offset,
                (None, &ShapeData::Array(_, element)) => module.shapes.size(element),
                (None, _) => 1,
            };
            (dst, Some(base), of_offset(step.into()))
        }
        _ => return None,
    })
}

/// The greatest alignment that `offset` keeps.
fn of_offset(offset: u64) -> u8 {
    1 << (offset | u64::from(MOST)).trailing_zeros()
}
