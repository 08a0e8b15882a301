//! From XIR to the model, with a predicate for everything that might be known.

use smallvec::SmallVec;
use xir_core::cfg::{Cfg, Dominators, Lists, sccs};
use xir_core::entity::{EntityRef, EntitySet, SecondaryMap};
use xir_core::{Block, Call, Edge, Func, FuncKind, Function, Module, Op, Scalar, Term, UnOp, Value};

use super::places::Fields;
use super::tested::retested;
use super::{
    Choice, Coro, CoroData, Def, End, Link, Model, Operator, Pred, PredData, Rule, Seg, SegData, Src,
};
use crate::Segment;

/// From so many blocks on, their order is worth choosing.
const LARGE: usize = 256;

/// The model of what `root` can run. Without `track` it has no predicates.
pub(super) fn lower(module: &Module, root: Func, track: bool) -> Model {
    let mut model = Model::default();
    let funcs = callers_first(module, root);
    let mut coros = SecondaryMap::new();
    for &(func, _) in &funcs {
        let mut pass = |ty: Option<Scalar>| {
            let ty = ty.filter(|ty| track && func != root && !ty.is_float())?;
            Some(model.preds.push(PredData { is_bool: ty == Scalar::Bool, passed: true }))
        };
        let inputs = module.funcs[func].param_types().map(|ty| pass(ty.scalar())).collect();
        let outputs = module.funcs[func].results.iter().map(|&ty| pass(Some(ty))).collect();
        let entry = Seg::new(0);
        coros[func] = Some(model.coros.push(CoroData { func, entry, sites: Vec::new(), inputs, outputs }));
    }
    for (index, (id, blocks)) in funcs.iter().enumerate() {
        let func = &module.funcs[*id];
        let fields = if track { Fields::of(func, blocks, &module.shapes) } else { Fields::default() };
        let mut body = Body {
            model: &mut model,
            coros: &coros,
            coro: Coro::new(index),
            func,
            track,
            fields,
            field_preds: Vec::new(),
            zero_fills: SecondaryMap::new(),
            sources: SecondaryMap::new(),
            param_of: SecondaryMap::new(),
            starts: SecondaryMap::with_default(Seg::new(0)),
            hopeful: EntitySet::new(),
            retested: if track { retested(func, blocks) } else { EntitySet::new() },
            identities: SecondaryMap::new(),
        };
        body.declare(blocks);
        blocks.iter().for_each(|&block| body.block(block));
    }
    model
}

/// `op` if it calls a `coro`.
fn coro_call<'a>(module: &Module, op: &'a Op) -> Option<&'a Call> {
    if let Op::Call(call) = op {
        (module.funcs[call.callee].kind == FuncKind::Coro).then_some(call)
    } else {
        None
    }
}

/// The root and the coros that it reaches, callers first, each with its blocks in reverse postorder.
fn callers_first(module: &Module, root: Func) -> Vec<(Func, Vec<Block>)> {
    let (mut found, mut callees) = (vec![(root, Vec::new())], Lists::default());
    let mut numbers = SecondaryMap::<Func, Option<Coro>>::new();
    while let Some(&(id, _)) = found.get(callees.len()) {
        let func = &module.funcs[id];
        let blocks = block_order(func);
        let insts = blocks.iter().flat_map(|&block| &func.blocks[block].insts);
        callees.push(insts.filter_map(|inst| coro_call(module, &inst.op)).map(|call| {
            *numbers[call.callee].get_or_insert_with(|| {
                found.push((call.callee, Vec::new()));
                Coro::new(found.len() - 1)
            })
        }));
        found[callees.len() - 1].1 = blocks;
    }
    let take = |coro: &Coro| (found[coro.index()].0, std::mem::take(&mut found[coro.index()].1));
    sccs(&callees).items().iter().rev().map(take).collect()
}

/// The reachable blocks in reverse postorder. In a large function the shorter arm of a branch comes first, or
/// each predicate that an early exit reads would hold its variables to the end.
fn block_order(func: &Function) -> Vec<Block> {
    let cfg = Cfg::of(func);
    if func.blocks.len() < LARGE || func.kind != FuncKind::Coro {
        return cfg.rpo().to_vec();
    }
    let (dominators, mut dominated) = (Dominators::new(&cfg), SecondaryMap::with_default(1u32));
    for &block in cfg.rpo().iter().rev() {
        if let Some(parent) = dominators.idom(block) {
            dominated[parent] += dominated[block];
        }
    }
    let shorter_first = |block| {
        let mut succs = SmallVec::<[Block; 4]>::from_slice(cfg.succs(block));
        succs.sort_by_key(|&to| dominated[to]);
        succs
    };
    Cfg::new(func.blocks.keys().map(shorter_first).collect()).rpo().to_vec()
}

/// Lowers one function.
struct Body<'a> {
    model: &'a mut Model,
    coros: &'a SecondaryMap<Func, Option<Coro>>,
    coro: Coro,
    func: &'a Function,
    track: bool,
    fields: Fields,
    field_preds: Vec<Pred>,
    /// For a field, the definition by which its `alloca` zeroed it, until something loads it.
    zero_fills: SecondaryMap<Field, Option<u32>>,
    sources: SecondaryMap<Value, Src>,
    /// For a block parameter or a copy of one, its block.
    param_of: SecondaryMap<Value, Option<Block>>,
    starts: SecondaryMap<Block, Seg>,
    /// The block parameters that an edge lowered so far, or a backward one, may give a constant.
    hopeful: EntitySet<Value>,
    retested: EntitySet<Value>,
    /// For an unknown integer that is `retested`, a predicate that only its tests read. If copies did too, it
    /// would join their classes into one.
    identities: SecondaryMap<Value, Option<Pred>>,
}

xir_core::id! {
    /// An index into [`Fields`].
    Field, "field"
}

impl Body<'_> {
    /// Numbers what can be named before it is defined: segments, fields and block parameters.
    fn declare(&mut self, blocks: &[Block]) {
        let mut next = self.model.segs.len();
        self.model.coros[self.coro].entry = Seg::new(next);
        for &block in blocks {
            let data = &self.func.blocks[block];
            self.starts[block] = Seg::new(next);
            next += 1 + data.insts.iter().filter(|inst| self.callee(&inst.op).is_some()).count();
            for &param in &data.params {
                self.param_of[param] = Some(block);
                self.name(param);
            }
            // No edge enters the entry block, so a start of 0 is one that is not numbered yet.
            for edge in data.term.edges().iter().filter(|edge| self.starts[edge.to].index() > 0) {
                self.hopeful.extend(self.func.blocks[edge.to].params.iter().copied());
            }
        }
        let field = |ty| self.model.preds.push(PredData { is_bool: ty == Scalar::Bool, passed: false });
        self.field_preds = self.fields.types().map(field).collect();
    }

    fn callee<'o>(&self, op: &'o Op) -> Option<(Coro, &'o Call)> {
        let Op::Call(call) = op else { return None };
        // A plain `fn` at the root may call itself.
        self.coros[call.callee].filter(|coro| coro.index() > 0).map(|coro| (coro, &**call))
    }

    fn src(&self, value: Value) -> Src {
        match self.func.values.constant(value) {
            Some(literal) if literal.ty().is_float() => Src::Unknown,
            Some(literal) => Src::Literal(literal.bits()),
            None => self.sources[value],
        }
    }

    /// `value` as a `switch` or a comparison with a literal sees it.
    fn tested(&self, value: Value) -> Src {
        self.identities[value].map_or(self.src(value), Src::Pred)
    }

    /// Gives `value` a predicate, if its type can have one.
    fn name(&mut self, value: Value) -> Option<Pred> {
        let ty = self.func.values.scalar(value).filter(|ty| self.track && !ty.is_float())?;
        let pred = self.model.preds.push(PredData { is_bool: ty == Scalar::Bool, passed: false });
        self.sources[value] = Src::Pred(pred);
        Some(pred)
    }

    fn push(&mut self, dst: Option<Pred>, rule: Rule) {
        self.model.defs.extend(dst.map(|dst| Def { dst, rule }));
    }

    fn define(&mut self, value: Value, rule: Rule) {
        let dst = self.name(value);
        self.push(dst, rule);
    }

    /// An unknown `bool` still has an identity, which branches refine. An unknown integer seldom needs one.
    fn forget(&mut self, value: Value) {
        match self.func.values.scalar(value) {
            Some(Scalar::Bool) => self.define(value, Rule::FORGET),
            Some(ty) if ty.is_int() && self.retested.contains(value) => {
                self.identities[value] =
                    Some(self.model.preds.push(PredData { is_bool: false, passed: false }));
                self.push(self.identities[value], Rule::FORGET);
            }
            _ => {}
        }
    }

    /// Defines `value`, if there is one, from what a call or `ret` has passed.
    fn receive(&mut self, value: Option<Value>, passed: Option<Pred>) {
        match (value, passed) {
            (Some(value), Some(passed)) => self.define(value, Rule::Copy(Src::Pred(passed))),
            (Some(value), None) => self.forget(value),
            (None, _) => {}
        }
        self.push(passed, Rule::Release);
    }

    fn send(&mut self, values: &[Value], coro: Coro, passed: fn(&CoroData) -> &[Option<Pred>]) {
        for (at, &value) in values.iter().enumerate() {
            self.push(passed(&self.model.coros[coro])[at], Rule::Copy(self.src(value)));
        }
    }

    fn mark(&self) -> u32 {
        self.model.defs.len() as u32
    }

    fn block(&mut self, block: Block) {
        let data = &self.func.blocks[block];
        let mut segment = Segment { func: self.model.coros[self.coro].func, block, start: 0, end: 0 };
        let mut first = self.mark();
        if block == Block::ENTRY {
            for (at, &param) in self.func.params.iter().enumerate() {
                self.receive(Some(param), self.model.coros[self.coro].inputs[at]);
            }
        }
        for &param in &data.params {
            if !self.hopeful.contains(param) && self.func.values.scalar(param) != Some(Scalar::Bool) {
                self.sources[param] = Src::Unknown;
                self.forget(param);
            }
        }
        for (inst, at) in data.insts.iter().zip(0..) {
            if let Some((callee, call)) = self.callee(&inst.op) {
                self.send(&call.args, callee, |coro| &coro.inputs);
                let site = self.close(Segment { end: at, ..segment }, first, End::Call(callee), 1);
                (segment.start, first) = (at + 1, self.mark());
                self.model.links.push(Link { to: Seg::new(site.index() + 1), defs: first..first });
                self.model.coros[callee].sites.push(site);
                for at in 0..self.model.coros[callee].outputs.len() {
                    self.receive(call.results.get(at).copied(), self.model.coros[callee].outputs[at]);
                }
            } else if self.track {
                self.inst(&inst.op, first);
            }
        }
        let end = self.end(&data.term);
        self.close(Segment { end: data.insts.len() as u32, ..segment }, first, end, data.term.edges().len());
        data.term.edges().iter().for_each(|edge| self.link(edge, &data.term));
    }

    /// Adds the segment whose definitions start at `first`. Its `links` must be added next.
    fn close(&mut self, segment: Segment, first: u32, end: End, links: usize) -> Seg {
        let resume = self.func.blocks[segment.block].resume.filter(|_| segment.start == 0);
        let links = self.model.links.len() as u32..(self.model.links.len() + links) as u32;
        self.model.segs.push(SegData {
            segment,
            coro: self.coro,
            resume,
            defs: first..self.mark(),
            end,
            links,
        })
    }

    /// Lowers `op`, in the segment whose definitions start at `first`.
    fn inst(&mut self, op: &Op, first: u32) {
        let ty = |value| self.func.values.scalar(value).unwrap_or(Scalar::F64);
        match *op {
            Op::Unary { op: UnOp::Copy, dst, a } => {
                (self.sources[dst], self.param_of[dst]) = (self.src(a), self.param_of[a]);
                self.identities[dst] = self.identities[a];
            }
            Op::Unary { op, dst, a } => self.apply(dst, Operator::Unary(op, ty(a)), a, None),
            Op::Binary { op, dst, a, b } => self.apply(dst, Operator::Binary(op, ty(a)), a, Some(b)),
            Op::Compare { op, dst, a, b } => self.apply(dst, Operator::Compare(op, ty(a)), a, Some(b)),
            Op::Cast { op, dst, a } => self.apply(dst, Operator::Cast(op, ty(a), ty(dst)), a, None),
            Op::Select { dst, cond, a, b } => match [cond, a, b].map(|value| self.src(value)) {
                [_, Src::Unknown, Src::Unknown] => self.forget(dst),
                operands => self.define(dst, Rule::Select(operands)),
            },
            Op::Alloca { dst } => {
                for field in self.fields.within(dst) {
                    self.zero_fills[Field::new(field)] = Some(self.mark());
                    self.push(Some(self.field_preds[field]), Rule::Copy(Src::Literal(0)));
                }
            }
            Op::Load { dst, ptr } => match self.fields.at(ptr) {
                Some(field) => {
                    self.zero_fills[Field::new(field)] = None;
                    self.define(dst, Rule::Copy(Src::Pred(self.field_preds[field])));
                }
                None => self.forget(dst),
            },
            Op::Store { ptr, value } => {
                let Some(field) = self.fields.at(ptr) else { return };
                // A zero that nothing can see must not count among the field's constants.
                if let Some(fill) = self.zero_fills[Field::new(field)].take().filter(|&fill| fill >= first) {
                    self.model.defs[fill as usize].rule = Rule::Release;
                }
                self.push(Some(self.field_preds[field]), Rule::Copy(self.src(value)));
            }
            ref op => op.defs().iter().for_each(|&dst| self.forget(dst)),
        }
    }

    fn apply(&mut self, dst: Value, operator: Operator, a: Value, b: Option<Value>) {
        let operands = match (operator, [self.src(a), b.map_or(Src::Literal(0), |b| self.src(b))], b) {
            (Operator::Compare(..), [_, literal @ Src::Literal(_)], _) => [self.tested(a), literal],
            (Operator::Compare(..), [literal @ Src::Literal(_), _], Some(b)) => [literal, self.tested(b)],
            (_, operands, _) => operands,
        };
        match operands {
            [Src::Unknown, _] | [_, Src::Unknown] => self.forget(dst),
            operands => self.define(dst, Rule::Apply(operator, operands)),
        }
    }

    fn end(&mut self, term: &Term) -> End {
        let choose = |selector, arm: &dyn Fn(u64) -> usize| match self.tested(selector) {
            Src::Unknown => Choice::Any,
            Src::Literal(bits) => Choice::Only(arm(bits) as u32),
            Src::Pred(pred) => Choice::By(pred),
        };
        match term {
            Term::Br(cond, _) => End::Branch(choose(*cond, &|bits| usize::from(bits == 0))),
            Term::Switch(switch) => End::Branch(choose(switch.value, &|bits| switch.arm(bits))),
            Term::Suspend(suspend) => End::Suspend(suspend.token),
            Term::Trap(..) => End::Trap,
            Term::Ret(values) => {
                self.send(&self.func.params, self.coro, |coro| &coro.inputs);
                self.send(values, self.coro, |coro| &coro.outputs);
                End::Ret
            }
            _ => End::Branch(Choice::Any),
        }
    }

    fn link(&mut self, edge: &Edge, term: &Term) {
        let first = self.mark();
        if let Term::Suspend(suspend) = term {
            let bindings = suspend.extensions.iter().flat_map(|ext| &ext.bindings);
            for bound in bindings.filter(|bound| bound.access.writes()) {
                self.push(self.fields.at(bound.value).map(|field| self.field_preds[field]), Rule::FORGET);
            }
        }
        // Parameters are assigned all at once: those that others read are saved first.
        let mut copies = SmallVec::<[Def; 8]>::new();
        for (&param, &arg) in self.func.blocks[edge.to].params.iter().zip(&edge.args) {
            let (Src::Pred(dst), mut src) = (self.sources[param], self.src(arg)) else { continue };
            self.hopeful.extend((src != Src::Unknown).then_some(param));
            if self.param_of[arg] == Some(edge.to) && src != Src::Pred(dst) {
                let saved = self.model.preds.push(self.model.preds[dst]);
                self.push(Some(saved), Rule::Copy(src));
                src = Src::Pred(saved);
            }
            copies.push(Def { dst, rule: Rule::Copy(src) });
        }
        self.model.defs.extend(copies);
        self.model.links.push(Link { to: self.starts[edge.to], defs: first..self.mark() });
    }
}
