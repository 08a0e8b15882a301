//! From XIR to the model, with a predicate for everything that might be known.

use smallvec::SmallVec;
use xir_core::entity::{EntityRef, EntitySet, SecondaryMap};
use xir_core::{Block, Call, Edge, Function, Op, Scalar, Term, UnOp, Value};

use super::fields::Fields;
use super::results::Results;
use super::tested::retested;
use super::{
    Choice, Coro, CoroData, Def, End, Link, Model, Pred, PredData, Routines, Rule, Seg, SegData, Src,
};
use crate::Segment;

/// The model of what the root can run. Without `track` it has no predicates.
pub(super) fn lower(routines: &Routines, track: bool) -> Model {
    let mut model = Model { calls_are_static: routines.dynamic.is_none(), ..Model::default() };
    let blocks = routines.all.iter().map(|routine| routine.blocks.len()).sum();
    model.segs.reserve(blocks);
    model.links.reserve(2 * blocks);
    for (index, routine) in routines.all.iter().enumerate() {
        let mut pass = |ty: Option<Scalar>| {
            let ty = ty.filter(|ty| track && index > 0 && !ty.is_float())?;
            Some(model.preds.push(PredData { is_bool: ty == Scalar::Bool, passed: true }))
        };
        let inputs = routine.func.param_types().map(|ty| pass(ty.scalar())).collect();
        let outputs = routine.func.results.iter().map(|&ty| pass(Some(ty))).collect();
        model.coros.push(CoroData { entry: Seg::new(0), sites: Vec::new(), inputs, outputs });
    }
    let mut results = Results::default();
    for (index, routine) in routines.all.iter().enumerate() {
        let (func, blocks) =
            (&*routine.func, if track { routine.short_arms_first() } else { routine.blocks[..].into() });
        let mut body = Body {
            model: &mut model,
            routines,
            results: &mut results,
            coro: Coro::new(index),
            func,
            track,
            fields: if track {
                Fields::of(func, &blocks, &routines.module.shapes, || routines.summaries())
            } else {
                Fields::default()
            },
            field_preds: Vec::new(),
            zero_fills: SecondaryMap::new(),
            sources: SecondaryMap::with_capacity(func.values.len()),
            param_of: SecondaryMap::with_capacity(func.values.len()),
            starts: SecondaryMap::with_default(Seg::new(0)),
            maybe_constant: EntitySet::new(),
            retested: if track { retested(func, &blocks) } else { EntitySet::new() },
            identities: SecondaryMap::new(),
        };
        body.declare(&blocks);
        blocks.iter().for_each(|&block| body.block(block));
    }
    model
}

/// Lowers one function.
struct Body<'a> {
    model: &'a mut Model,
    routines: &'a Routines<'a>,
    results: &'a mut Results,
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
    maybe_constant: EntitySet<Value>,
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
            next += 1 + data.insts.iter().filter(|inst| self.routines.callee(&inst.op).is_some()).count();
            if !self.track {
                continue;
            }
            for &param in &data.params {
                self.param_of[param] = Some(block);
                self.name(param);
            }
            // No edge enters the entry block, so a start of 0 is one that is not numbered yet.
            for edge in data.term.edges().iter().filter(|edge| self.starts[edge.to].index() > 0) {
                self.maybe_constant.extend(self.func.blocks[edge.to].params.iter().copied());
            }
        }
        let field = |ty| self.model.preds.push(PredData { is_bool: ty == Scalar::Bool, passed: false });
        self.field_preds = self.fields.types().map(field).collect();
    }

    fn src(&self, value: Value) -> Src {
        Src::literal(self.func, value).unwrap_or(self.sources[value])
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
        let routine = &self.routines.all[self.coro.index()];
        let mut segment = Segment { func: routine.id, block, start: 0, end: 0, stub: routine.is_stub() };
        let (mut first, track) = (self.mark(), self.track);
        if block == Block::ENTRY {
            for (at, &param) in self.func.params.iter().enumerate() {
                self.receive(Some(param), self.model.coros[self.coro].inputs[at]);
            }
        }
        for &param in data.params.iter().filter(|_| track) {
            if !self.maybe_constant.contains(param) && self.func.values.scalar(param) != Some(Scalar::Bool) {
                self.sources[param] = Src::Unknown;
                self.forget(param);
            }
        }
        for (inst, at) in data.insts.iter().zip(0..) {
            if let Some((callee, call)) = self.routines.callee(&inst.op) {
                self.send(call.args, callee, |coro| &coro.inputs);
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
        let end = match self.end(&data.term) {
            End::Branch(_) if segment.stub => End::Branch(Choice::Any),
            end => end,
        };
        self.close(Segment { end: data.insts.len() as u32, ..segment }, first, end, data.term.edges().len());
        data.term.edges().iter().for_each(|edge| self.link(edge, &data.term));
    }

    /// Adds the segment whose definitions start at `first`. Its `links` must be added next.
    fn close(&mut self, segment: Segment, first: u32, end: End, links: usize) -> Seg {
        let resume = self.func.blocks[segment.block].resume.filter(|_| segment.start == 0);
        let links = self.model.links.len() as u32..(self.model.links.len() + links) as u32;
        let nowhere = Segment { block: Block::ENTRY, start: 0, end: 0, ..segment };
        self.model.segs.push(SegData {
            segment: if segment.stub { nowhere } else { segment },
            coro: self.coro,
            resume,
            defs: first..self.mark(),
            end,
            links,
        })
    }

    /// Lowers `op`, in the segment whose definitions start at `first`.
    fn inst(&mut self, op: &Op, first: u32) {
        match *op {
            Op::Unary { op: UnOp::Copy, dst, a } => {
                (self.sources[dst], self.param_of[dst]) = (self.src(a), self.param_of[a]);
                self.identities[dst] = self.identities[a];
            }
            Op::Call(ref call) => self.plain_call(call),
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
            ref op => self.compute(op),
        }
    }

    fn compute(&mut self, op: &Op) {
        let is_literal = |value| matches!(self.src(value), Src::Literal(_));
        let is_test = matches!(*op, Op::Compare { a, b, .. } if is_literal(a) || is_literal(b));
        let rule =
            Rule::of(self.func, op, |value| if is_test { self.tested(value) } else { self.src(value) });
        for &dst in op.defs() {
            match rule {
                Some(rule) if rule.folded() != Rule::FORGET => self.define(dst, rule),
                _ => self.forget(dst),
            }
        }
    }

    /// Defines the results of a call of a `fn` or extern, by its summary if it has one.
    fn plain_call(&mut self, call: &Call) {
        let summary = call.results.first().and_then(|_| self.results.of(self.routines.module, call.callee));
        let results = summary.map_or_else(Vec::new, |summary| {
            summary.apply(call.args.iter().map(|&arg| self.src(arg)).collect(), |rule, is_bool| {
                let dst = self.model.preds.push(PredData { is_bool, passed: false });
                self.push(Some(dst), rule);
                Src::Pred(dst)
            })
        });
        for (at, &dst) in call.results.iter().enumerate() {
            match results.get(at) {
                Some(&src) if src != Src::Unknown => self.define(dst, Rule::Copy(src)),
                _ => self.forget(dst),
            }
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
            Term::Yield(yielding) => End::Suspend(yielding.token),
            // No call of a `coro` has a `try`, so a throw ends the instance.
            Term::Trap(..) | Term::Throw(_) => End::Trap,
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
            self.maybe_constant.extend((src != Src::Unknown).then_some(param));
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
