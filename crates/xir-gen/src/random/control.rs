//! Random control flow: any graph, block arguments, suspensions and transfers.

use xir_core::Scalar::{Bool, I8, I32, I64};
use xir_core::cfg::{Cfg, Dominators};
use xir_core::entity::EntityRef;
use xir_core::{
    Access, BinOp, Binding, Block, CmpOp, Edge, Export, Extension, FuncKind, Lifetime, Op, Scalar, Switch,
    Term, TrapKind, Type, Value,
};

use super::{Body, pick};

/// A recursion is less deep than this.
pub(super) const DEPTH: usize = 4;
/// How many backward edges one call takes at most.
const ROUNDS: usize = 6;

/// How a drawn block ends. Drawn blocks are numbered as the function's first blocks.
#[derive(Clone)]
enum Plan {
    /// To one of these.
    Branch(Vec<usize>),
    /// To the next block. A token that exports takes no transfers.
    Suspend {
        exports: bool,
    },
    Ret,
}

impl Body<'_> {
    /// Writes the function, and says how often a call can run each block.
    pub(super) fn write(&mut self, recursive: bool) -> usize {
        let plans = self.plan();
        self.declare_blocks(&plans);
        // Any block may fall back on the next, once the backward edges are spent.
        let succs = plans.iter().enumerate().map(|(at, plan)| {
            let drawn = if let Plan::Branch(targets) = plan { &targets[..] } else { &[] };
            drawn.iter().copied().chain((at + 1 < plans.len()).then_some(at + 1)).map(Block::new)
        });
        let dominators = Dominators::new(&Cfg::new(succs.collect()));
        let fuel = self.prologue(recursive);
        let mut pools = vec![Vec::new(); plans.len()];
        for &block in dominators.preorder() {
            if let Some(parent) = dominators.idom(block) {
                self.pool.clone_from(&pools[parent.index()]);
                self.pool.extend(self.w.enter(block));
            }
            self.fill();
            pools[block.index()].clone_from(&self.pool);
            self.end(block.index(), &plans[block.index()], fuel);
        }
        ROUNDS / 2 * if recursive { DEPTH } else { 1 }
    }

    fn plan(&mut self) -> Vec<Plan> {
        let most = self.cx.features.blocks.max(2);
        let count = self.cx.rng.usize(if self.w.func.name == "main" { most.div_ceil(2) } else { 1 }..=most);
        let suspends = self.w.func.kind == FuncKind::Coro;
        let mut plans: Vec<_> = (1..count)
            .map(|_| match suspends && self.one_in(3) {
                true => Plan::Suspend { exports: self.one_in(2) },
                false => Plan::Branch(Vec::new()),
            })
            .chain([Plan::Ret])
            .collect();
        for at in 0..count - 1 {
            let Plan::Branch(_) = plans[at] else { continue };
            let mut targets = vec![at + 1];
            for _ in 0..pick(&mut self.cx.rng, &[0, 1, 1, 1, 1, if self.cx.boolean { 1 } else { 5 }]) {
                let end = if self.one_in(8) { count } else { count.min(at + 4) };
                let to = self.cx.rng.usize(1..end);
                let open =
                    (1..=to).rev().find(|&to| !matches!(plans[to - 1], Plan::Suspend { exports: true }));
                targets.push(open.unwrap_or(at + 1));
            }
            self.cx.rng.shuffle(&mut targets);
            plans[at] = Plan::Branch(targets);
        }
        plans
    }

    /// Adds the drawn blocks. Many have the same parameters, so that edges can permute them.
    fn declare_blocks(&mut self, plans: &[Plan]) {
        let shared: Vec<Scalar> = (0..self.cx.count(3, 24)).map(|_| self.cx.scalar()).collect();
        for before in &plans[..plans.len() - 1] {
            let own: Vec<Scalar> = (0..self.cx.count(1, 4)).map(|_| self.cx.scalar()).collect();
            let params: &[Scalar] = match before {
                Plan::Suspend { .. } => &[],
                _ if self.one_in(2) => &own,
                _ => &shared,
            };
            self.w.block(params);
        }
    }

    /// Makes the flags, and the counter of backward edges.
    fn prologue(&mut self, recursive: bool) -> Option<Value> {
        for _ in 0..self.cx.rng.usize(1..5) {
            let ty = if self.cx.boolean { Bool } else { pick(&mut self.cx.rng, &[Bool, Bool, I8, I32]) };
            let flag = if self.cx.boolean || !self.one_in(4) {
                self.w.alloca(ty)
            } else {
                let shape = self.w.module.shapes.record([I64.into(), ty.into()]).expect("a small record");
                let (base, index) = (self.w.alloca(shape), self.w.literal(1i64));
                self.w.define(Type::Ref(ty.into()), |dst| Op::Gep { dst, base, index })
            };
            self.flags.push(flag);
        }
        if recursive {
            self.recurse();
        }
        (!self.cx.boolean).then(|| self.w.alloca(I32))
    }

    fn recurse(&mut self) {
        let (this, params) = (self.w.module.funcs.next_key(), self.w.func.params.clone());
        let mut args: Vec<_> =
            params.iter().map(|&param| self.argument(self.w.ty(param)).unwrap_or(param)).collect();
        args[1] = self.w.binary_by(BinOp::Sub, params[1], 1);
        let deeper = self.w.compare_to(CmpOp::Sgt, params[1], 0);
        let types = self.w.func.results.clone();
        let defaults: Vec<_> = types.iter().map(|&ty| self.operand(ty)).collect();
        let (call, join) = (self.w.block(&[]), self.w.block(&types));
        self.w.br(deeper, call, Edge::new(join, defaults));
        self.w.enter(call);
        let results = self.w.call(this, args);
        if self.one_in(4) {
            self.w.ret(&results)
        } else {
            self.w.jump(join, &results)
        }
        self.pool.extend(self.w.enter(join));
    }

    fn fill(&mut self) {
        let before = self.pool.len();
        for _ in 0..if self.cx.boolean { self.cx.count(3, 0) } else { self.cx.count(8, 40) } {
            self.inst();
        }
        // Values that are used only now were all live until now.
        for _ in
            0..if self.cx.boolean { 0 } else { 1 + (self.pool.len() - before) / 2 + self.cx.count(1, 12) }
        {
            if let Some(value) = self.find(|ty| ty.scalar().is_some()) {
                self.observe(value);
            }
        }
    }

    fn end(&mut self, at: usize, plan: &Plan, fuel: Option<Value>) {
        let term = match plan {
            Plan::Ret if self.cx.features.traps && self.one_in(25) => {
                Term::Trap(TrapKind::User, self.cx.rng.u32(..3))
            }
            Plan::Ret => {
                Term::Ret(self.w.func.results.clone().into_iter().map(|ty| self.operand(ty)).collect())
            }
            Plan::Suspend { exports } => self.suspension(Block::new(at + 1), *exports),
            Plan::Branch(targets) => {
                let edges: Vec<_> = targets.iter().map(|&to| self.guarded_edge(at, to, fuel)).collect();
                self.branch(edges)
            }
        };
        self.w.end(term);
    }

    fn branch(&mut self, mut edges: Vec<Edge>) -> Term {
        let first = edges.remove(0);
        if edges.is_empty() {
            return Term::Jump(first);
        }
        if edges.len() == 1 && (self.cx.boolean || !self.one_in(5)) {
            return Term::Br(self.condition(), [first, edges.remove(0)]);
        }
        let mut selector = self.load_flag();
        if self.w.scalar(selector) == Bool {
            let ty = pick(&mut self.cx.rng, &[I8, Scalar::I16, I32, I64]);
            let any = self.operand(ty);
            selector = if self.one_in(4) { any } else { self.w.binary_by(BinOp::And, any, 7) };
        }
        let (start, step) = pick(&mut self.cx.rng, &[(0, 1), (0, 1), (1, 1), (-2, 1), (0, 37)]);
        let mask = self.w.scalar(selector).mask();
        Term::Switch(Switch::new(
            selector,
            first,
            (0..).map(|case: i64| (start + case * step) as u64 & mask).zip(edges),
        ))
    }

    /// An edge from the drawn block `at`. If it goes backward, it does so only while there is fuel.
    fn guarded_edge(&mut self, at: usize, to: usize, fuel: Option<Value>) -> Edge {
        let edge = self.edge(at, to);
        let Some(fuel) = fuel.filter(|_| to <= at) else { return edge };
        let (from, guard, onward) = (self.w.at, self.w.block(&[]), self.edge(at, at + 1));
        self.w.enter(guard);
        let spent = self.w.load(fuel);
        let spent = self.w.binary_by(BinOp::Add, spent, 1);
        self.w.store(fuel, spent);
        let more = self.w.compare_to(CmpOp::Sle, spent, ROUNDS as u64);
        self.w.br(more, edge, onward);
        self.w.enter(from);
        guard.into()
    }

    /// Often the arguments are the parameters of `at`, in another order.
    fn edge(&mut self, at: usize, to: usize) -> Edge {
        let mut own = self.w.func.blocks[Block::new(at)].params.clone();
        self.cx.rng.shuffle(&mut own);
        let params = self.w.func.blocks[Block::new(to)].params.clone();
        let argument = |param| {
            let ty = self.w.scalar(param);
            match own.iter().position(|&value| self.w.scalar(value) == ty) {
                Some(found) if self.cx.rng.u8(..4) > 0 => own.swap_remove(found),
                _ => self.operand(ty),
            }
        };

        Edge::new(Block::new(to), params.into_iter().map(argument))
    }

    fn suspension(&mut self, resume: Block, exports: bool) -> Term {
        let mut suspend = self.w.token(None, resume);
        for index in 0..if exports { self.cx.rng.usize(1..4) } else { 0 } {
            let ty = self.cx.scalar();
            suspend.exports.push(Export::new(format!("e{index}"), self.operand(ty)));
        }
        while self.cx.features.extensions && self.one_in(4) {
            let bindings = (0..self.cx.rng.usize(..4)).map(|_| self.binding()).collect();
            let lifetime = pick(&mut self.cx.rng, Lifetime::ALL);
            suspend.extensions.push(Extension::new(format!("x{}", self.cx.handlers), lifetime, bindings));
            self.cx.handlers += 1;
        }
        Term::Suspend(suspend)
    }

    fn binding(&mut self) -> Binding {
        let (access, ty) = (pick(&mut self.cx.rng, Access::ALL), self.cx.scalar());
        if !access.writes() {
            return Binding::new(access, self.operand(ty));
        }
        let scalar = |ptr: &Value| self.w.ty(*ptr).pointee().is_some_and(|shape| shape.scalar().is_some());
        let places = self.pool.iter().copied().filter(|ptr| self.bindable.contains(ptr)).filter(scalar);
        let places: Vec<_> = places.chain(self.flags.iter().copied()).collect();
        Binding::new(access, pick(&mut self.cx.rng, &places))
    }
}
