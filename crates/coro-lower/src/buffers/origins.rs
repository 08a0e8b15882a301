//! Which of the root's buffers each parameter can be, by interprocedural constant propagation.

use petgraph::unionfind::UnionFind;
use xir_core::cfg::Lists;
use xir_core::entity::EntityRef;
use xir_core::{Callee, Func, FuncKind, Function, Module, Op, Value};

/// The lattice of constant propagation.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Origin {
    #[default]
    Unreached,
    Root(usize),
    Several,
}

/// The callee that `op` passes arguments to, and those arguments.
pub(super) fn passed<'a>(module: &Module, func: &Function, op: &'a Op) -> Option<(Callee, &'a [Value])> {
    match op {
        Op::New(new) => Some((new.callee, new.callee.split(&new.operands).1)),
        Op::Start(start) => Some((module.child_in(func, start.slot)?.into(), &start.args)),
        _ => op.as_call().map(|call| (call.callee, call.args)),
    }
}

/// Functions and tables that must keep one signature. An extern is a class of its own, since a table can hold a
/// wrapper in its place.
pub(super) struct Classes {
    of: Vec<usize>,
    funcs: usize,
}

impl Classes {
    pub(super) fn new(module: &Module) -> Self {
        let funcs = module.funcs.len();
        let mut sets = UnionFind::new(funcs + module.func_tables.len());
        for (id, table) in &module.func_tables {
            for entry in table.entries.iter().filter(|&&entry| module.funcs[entry].kind != FuncKind::Extern) {
                sets.union(funcs + id.index(), entry.index());
            }
        }
        Self { of: sets.into_labeling(), funcs }
    }

    pub(super) fn count(&self) -> usize {
        self.of.len()
    }

    pub(super) fn of(&self, callee: impl Into<Callee>) -> usize {
        match callee.into() {
            Callee::Func(func) => self.of[func.index()],
            Callee::Table(table) => self.of[self.funcs + table.index()],
        }
    }
}

/// The origin of each parameter of each class, and the classes that pass arguments to each.
pub(super) fn propagate(module: &Module, root: Func, classes: &Classes) -> (Vec<Vec<Origin>>, Lists<usize>) {
    let count = classes.count();
    let mut origins = vec![Vec::new(); count];
    // For each class: which of its parameters goes to which parameter of which class.
    let mut flows = vec![Vec::new(); count];
    let mut calls = Vec::new();
    for (id, func) in &module.funcs {
        origins[classes.of(id)].resize(func.params.len(), Origin::Unreached);
        let places: hashbrown::HashMap<Value, usize> = func.params.iter().copied().zip(0..).collect();
        for (callee, args) in func.ops().filter_map(|op| passed(module, func, op)) {
            origins[classes.of(callee)].resize(args.len(), Origin::Unreached);
            calls.push((classes.of(callee), classes.of(id)));
            let buffers =
                args.iter().enumerate().filter(|&(_, &arg)| func.values.ty(arg).element().is_some());
            flows[classes.of(id)].extend(buffers.map(|(to, arg)| (places[arg], classes.of(callee), to)));
        }
    }
    for (at, ty) in module.funcs[root].param_types().enumerate() {
        if ty.element().is_some() {
            origins[classes.of(root)][at] = Origin::Root(at);
        }
    }
    let (mut work, mut queued) = (vec![classes.of(root)], vec![false; count]);
    while let Some(class) = work.pop() {
        queued[class] = false;
        for &(from, callee, to) in &flows[class] {
            let joined = match (origins[callee][to], origins[class][from]) {
                (Origin::Unreached, other) | (other, Origin::Unreached) => other,
                (old, new) if old == new => old,
                _ => Origin::Several,
            };
            if std::mem::replace(&mut origins[callee][to], joined) != joined
                && !std::mem::replace(&mut queued[callee], true)
            {
                work.push(callee);
            }
        }
    }
    (origins, Lists::from_pairs(count, calls.iter().copied()))
}
