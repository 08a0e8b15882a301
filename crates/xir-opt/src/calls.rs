//! The call graph.

use rayon::prelude::*;
use xir_core::cfg::{Lists, sccs};
use xir_core::entity::{EntityRef, EntitySet, PrimaryMap, SecondaryMap};
use xir_core::{Func, FuncKind, Function, Module, Op};

/// What the roots reach.
pub(crate) struct CallGraph {
    callees: Lists<Func>,
    roots: EntitySet<Func>,
    pub(crate) root_count: usize,
    /// The functions with bodies, callees before their callers.
    pub(crate) bottom_up: Vec<Func>,
    pub(crate) recursive: EntitySet<Func>,
    /// How many call sites each function has. The host counts as two, so a root is never used just once.
    pub(crate) uses: SecondaryMap<Func, u32>,
    /// The functions that may write to a buffer. An extern may, even to one that it is not passed.
    pub(crate) writers: EntitySet<Func>,
}

impl CallGraph {
    pub(crate) fn new(module: &Module, roots: &[Func]) -> Self {
        let scans: Vec<_> = module.funcs.values().as_slice().par_iter().map(scan).collect();
        let callees: Lists<Func> = scans.iter().map(|scan| scan.callees.iter().copied()).collect();
        let uses = count_uses(&callees, roots);
        let (mut bottom_up, mut recursive, mut writers) = (Vec::new(), EntitySet::new(), EntitySet::new());
        for group in sccs(&callees).iter().filter(|group| uses[group[0]] > 0) {
            let called = || group.iter().flat_map(|func| &callees[func.index()]);
            if group.iter().any(|func| scans[func.index()].writes) || called().any(|&to| writers.contains(to))
            {
                writers.extend(group.iter().copied());
            }
            if called().any(|&to| to == group[0]) {
                recursive.extend(group.iter().copied());
            }
            bottom_up.extend(group.iter().filter(|&&func| module.funcs[func].kind != FuncKind::Extern));
        }
        let mut is_root = EntitySet::new();
        is_root.extend(roots.iter().copied());
        Self { callees, roots: is_root, root_count: roots.len(), bottom_up, recursive, uses, writers }
    }

    pub(crate) fn is_root(&self, func: Func) -> bool {
        self.roots.contains(func)
    }

    /// The callee of each call in `func`.
    pub(crate) fn callees(&self, func: Func) -> &[Func] {
        &self.callees[func.index()]
    }
}

struct Scan {
    callees: Vec<Func>,
    writes: bool,
}

fn scan(func: &Function) -> Scan {
    let mut scan = Scan { callees: Vec::new(), writes: func.kind == FuncKind::Extern };
    for inst in func.blocks.values().flat_map(|block| &block.insts) {
        match &inst.op {
            Op::Call(call) => scan.callees.push(call.callee),
            Op::Alloca { .. } | Op::Store { .. } | Op::Assign { .. } | Op::Splat { .. } => {}
            op => scan.writes |= crate::cost::writes(op),
        }
    }
    scan
}

fn count_uses(callees: &Lists<Func>, roots: &[Func]) -> SecondaryMap<Func, u32> {
    let mut uses = SecondaryMap::with_capacity(callees.len());
    let mut work = roots.repeat(2);
    while let Some(func) = work.pop() {
        uses[func] += 1;
        if uses[func] == 1 {
            work.extend(&callees[func.index()]);
        }
    }
    uses
}

/// Removes the functions that `roots` do not reach. Externs stay, because hosts number them.
pub(crate) fn remove_unreached(module: &mut Module, roots: &[Func]) {
    let scans: Vec<_> = module.funcs.values().as_slice().par_iter().map(|func| scan(func).callees).collect();
    let uses = count_uses(&scans.into_iter().collect(), roots);
    let mut ids = SecondaryMap::with_default(Func::new(0));
    let (before, mut kept) = (module.funcs.len(), PrimaryMap::new());
    for (id, func) in std::mem::take(&mut module.funcs) {
        if uses[id] > 0 || func.kind == FuncKind::Extern {
            ids[id] = kept.push(func);
        }
    }
    if kept.len() < before {
        kept.values_mut().into_slice().par_iter_mut().for_each(|func| {
            for inst in func.blocks.values_mut().flat_map(|block| &mut block.insts) {
                if let Op::Call(call) = &mut inst.op {
                    call.callee = ids[call.callee];
                }
            }
        });
    }
    module.funcs = kept;
}
