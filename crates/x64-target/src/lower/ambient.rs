//! Finds the parameters that are always the entry's first buffer. Those are not passed: the entry leaves the buffer
//! in the environment, so a call sets two registers fewer, and a caller keeps nothing alive only to pass it on.
//!
//! It is optimistic constant propagation over the call graph. Every buffer parameter is taken to be ambient until
//! some call passes it another, and the routines of a table must agree.

use cranelift_entity::EntityRef;
use hashbrown::HashMap;
use xir_core::cfg::Lists;
use xir_core::{Function, Module, Value};

use super::Links;
use crate::{Callee, TrapId};

xir_core::id! {
    /// A parameter of a routine, or of all the routines of a table.
    Node, "param"
}

#[derive(Default)]
pub(super) struct Ambient {
    /// The first node of each routine, and then of each table.
    firsts: Vec<usize>,
    routines: usize,
    is_ambient: Vec<bool>,
    /// Whether any routine but an entry relies on it.
    pub(super) is_used: bool,
}

fn is_buffer(func: &Function, value: Value) -> bool {
    func.values.ty(value).element().is_some()
}

impl Ambient {
    pub(super) fn find(module: &Module, links: &Links, entries: usize) -> Self {
        let mut this = Self { routines: links.bodies.len(), ..Self::default() };
        let tables = links.call_tables.values().map(|routines| links.bodies[routines[0].index()]);
        for func in links.bodies.iter().copied().chain(tables).map(|id| &module.funcs[id]) {
            this.firsts.push(this.is_ambient.len());
            this.is_ambient.extend(func.params.iter().map(|&param| is_buffer(func, param)));
        }
        let (mut flows, mut work) = (Vec::new(), Vec::new());
        for (at, func) in links.bodies.iter().map(|&id| &module.funcs[id]).enumerate() {
            let buffers =
                func.params.iter().zip(this.firsts[at]..).filter(|&(&param, _)| is_buffer(func, param));
            let nodes: HashMap<Value, usize> = buffers.clone().map(|(&param, node)| (param, node)).collect();
            if at < entries {
                work.extend(buffers.skip(1).map(|(_, node)| Node::new(node)));
            }
            for call in func.ops().take_while(|_| !nodes.is_empty()).filter_map(|op| op.as_call()) {
                let Some(first) =
                    links.callee(call.callee, TrapId::new(0)).and_then(|callee| this.first(callee))
                else {
                    continue;
                };
                let passed = call.args.iter().zip(first..).filter(|&(&arg, _)| is_buffer(func, arg));
                flows.extend(passed.map(|(arg, param)| (nodes[arg], Node::new(param))));
            }
        }
        for (table, routines) in links.call_tables.values().enumerate() {
            let count = module.funcs[links.bodies[routines[0].index()]].params.len();
            for (routine, at) in routines.iter().flat_map(|routine| (0..count).map(move |at| (routine, at))) {
                let (shared, own) =
                    (this.firsts[this.routines + table] + at, this.firsts[routine.index()] + at);
                flows.extend([(shared, Node::new(own)), (own, Node::new(shared))]);
            }
        }
        let flows = Lists::from_pairs(this.is_ambient.len(), flows.iter().copied());
        while let Some(node) = work.pop() {
            if std::mem::take(&mut this.is_ambient[node.index()]) {
                work.extend(&flows[node.index()]);
            }
        }
        this.is_used =
            this.firsts.get(entries).is_some_and(|&first| this.is_ambient[first..].contains(&true));
        this
    }

    fn first(&self, callee: Callee) -> Option<usize> {
        match callee {
            Callee::Routine(id) => Some(self.firsts[id.index()]),
            Callee::Table(id, _) => Some(self.firsts[self.routines + id.index()]),
            Callee::Hook(_) => None,
        }
    }

    /// Whether the parameter at `position` of `callee` is the ambient buffer.
    pub(super) fn has(&self, callee: Callee, position: usize) -> bool {
        self.first(callee).is_some_and(|first| self.is_ambient[first + position])
    }
}
