//! Summarises the results of a small plain `fn` as expressions of its parameters, by if-conversion.
//!
//! Each block gets the condition under which it is reached, and a block parameter or result selects by those. Back
//! edges are left out and a loop header's parameters are unknown, which describes the last iteration of every loop.

use std::rc::Rc;

use hashbrown::HashMap;
use xir_core::cfg::{Cfg, Dominators};
use xir_core::entity::{EntityRef, SecondaryMap};
use xir_core::{BinOp, Block, CmpOp, Func, FuncKind, Function, Module, Op, Scalar, Term, UnOp, Value};

use super::{Operator, Pred, Rule, Src};

/// The most instructions and edges of a function that is summarised, and the most definitions of its summary.
const SOURCE: usize = 256;
const DEFINITIONS: usize = 48;
/// How deep a summary looks into calls.
const DEPTH: usize = 8;

const TRUE: Src = Src::Literal(1);
const FALSE: Src = Src::Literal(0);

/// Straight-line definitions. Its predicates are numbered from 0: the parameters, then the definitions.
pub(super) struct Summary {
    /// Each with whether it is a `bool`.
    defs: Vec<(Rule, bool)>,
    results: Vec<Src>,
}

impl Summary {
    /// Its results for `args`. `define` makes each definition, given whether it is a `bool`.
    pub(super) fn apply(&self, mut args: Vec<Src>, mut define: impl FnMut(Rule, bool) -> Src) -> Vec<Src> {
        let within = |known: &[Src], src: Src| src.pred().map_or(src, |pred| known[pred.index()]);
        for &(rule, is_bool) in &self.defs {
            args.push(match rule.map(|src| within(&args, src)).folded() {
                Rule::Copy(src) if src != Src::Unknown || !is_bool => src,
                rule => define(rule, is_bool),
            });
        }
        self.results.iter().map(|&src| within(&args, src)).collect()
    }
}

/// The summaries that were asked for so far.
#[derive(Default)]
pub(super) struct Results {
    known: HashMap<Func, Option<Rc<Summary>>>,
    depth: usize,
}

impl Results {
    /// The summary of `id`, unless nothing is known of its results.
    pub(super) fn of(&mut self, module: &Module, id: Func) -> Option<Rc<Summary>> {
        let func = &module.funcs[id];
        if func.kind != FuncKind::Fn || func.results.iter().all(|ty| ty.is_float()) {
            return None;
        }
        if !self.known.contains_key(&id) && self.depth < DEPTH {
            // A recursive call finds nothing known.
            self.known.insert(id, None);
            self.depth += 1;
            let summary = self.summarise(module, func).map(Rc::new);
            self.depth -= 1;
            self.known.insert(id, summary);
        }
        self.known.get(&id)?.clone()
    }

    fn summarise(&mut self, module: &Module, func: &Function) -> Option<Summary> {
        let mut sizes = func.blocks.values().map(|block| block.inst_count() + block.term.edges().len());
        sizes.try_fold(SOURCE, usize::checked_sub)?;
        let cfg = Cfg::of(func);
        let dominators = Dominators::new(&cfg);
        let mut walk = Walk { func, defs: Vec::new(), sources: SecondaryMap::new() };
        for (at, &param) in func.params.iter().enumerate() {
            walk.sources[param] = Src::Pred(Pred::new(at));
        }
        // The ways into each block, and out of the function: a condition and the values passed.
        let (mut ways, mut returns) = (SecondaryMap::<Block, Vec<(Src, &[Value])>>::new(), Vec::new());
        let mut done = SecondaryMap::<Block, bool>::new();
        for &block in cfg.rpo() {
            let (data, ways_in) = (&func.blocks[block], std::mem::take(&mut ways[block]));
            let is_header = cfg.preds(block).iter().any(|&from| !done[from]);
            if cfg.preds(block).iter().any(|&from| !done[from] && !dominators.dominates(block, from)) {
                return None;
            }
            done[block] = true;
            let conditions = ways_in.iter().map(|way| way.0);
            let reached = conditions.reduce(|a, b| walk.select(a, TRUE, b, true)).unwrap_or(TRUE);
            for (at, &param) in data.params.iter().enumerate() {
                walk.sources[param] = match is_header {
                    true => walk.define(Rule::FORGET, walk.is_bool(param)),
                    false => walk.merge(&ways_in, at, walk.is_bool(param)),
                };
            }
            for inst in &data.insts {
                walk.inst(&inst.op, |callee| self.of(module, callee));
            }
            if let Term::Ret(values) = &data.term {
                returns.push((reached, &values[..]));
            }
            for (edge, taken) in data.term.edges().iter().zip(walk.arms(&data.term)) {
                ways[edge.to].push((walk.select(reached, taken, FALSE, true), &edge.args));
            }
        }
        let results = func.results.iter().enumerate();
        let results = results.map(|(at, &ty)| walk.merge(&returns, at, ty == Scalar::Bool)).collect();
        walk.sliced(results)
    }
}

struct Walk<'a> {
    func: &'a Function,
    defs: Vec<(Rule, bool)>,
    sources: SecondaryMap<Value, Src>,
}

impl Walk<'_> {
    fn src(&self, value: Value) -> Src {
        Src::literal(self.func, value).unwrap_or(self.sources[value])
    }

    fn is_bool(&self, value: Value) -> bool {
        self.func.values.scalar(value) == Some(Scalar::Bool)
    }

    fn define(&mut self, rule: Rule, is_bool: bool) -> Src {
        match rule.folded() {
            Rule::Copy(src) if src != Src::Unknown || !is_bool => src,
            rule => {
                self.defs.push((rule, is_bool));
                Src::Pred(Pred::new(self.func.params.len() + self.defs.len() - 1))
            }
        }
    }

    fn select(&mut self, cond: Src, a: Src, b: Src, is_bool: bool) -> Src {
        if is_bool && [a, b] == [TRUE, FALSE] {
            cond
        } else {
            self.define(Rule::Select([cond, a, b]), is_bool)
        }
    }

    /// The value at position `at` of whichever of `ways` is taken.
    fn merge(&mut self, ways: &[(Src, &[Value])], at: usize, is_bool: bool) -> Src {
        let Some((last, others)) = ways.split_last() else { return Src::Unknown };
        let last = self.src(last.1[at]);
        others.iter().fold(last, |rest, way| self.select(way.0, self.src(way.1[at]), rest, is_bool))
    }

    fn inst(&mut self, op: &Op, mut summary: impl FnMut(Func) -> Option<Rc<Summary>>) {
        if let Op::Call(call) = op
            && let Some(summary) = summary(call.callee)
        {
            let args = call.args.iter().map(|&arg| self.src(arg)).collect();
            let results = summary.apply(args, |rule, is_bool| self.define(rule, is_bool));
            return call.results.iter().zip(results).for_each(|(&dst, src)| self.sources[dst] = src);
        }
        let rule = Rule::of(self.func, op, |value| self.src(value)).unwrap_or(Rule::FORGET);
        for &dst in op.defs() {
            self.sources[dst] = self.define(rule, self.is_bool(dst));
        }
    }

    /// The condition of each arm of `term`.
    fn arms(&mut self, term: &Term) -> Vec<Src> {
        let not = |this: &mut Self, a| {
            this.define(Rule::Apply(Operator::Unary(UnOp::Not, Scalar::Bool), [a, FALSE]), true)
        };
        match term {
            Term::Br(cond, _) => vec![self.src(*cond), not(self, self.src(*cond))],
            Term::Switch(switch) => {
                let (value, ty) = (self.src(switch.value), self.func.values.scalar(switch.value));
                let equal = Operator::Compare(CmpOp::Eq, ty.unwrap_or(Scalar::I64));
                let case = |&case: &u64| self.define(Rule::Apply(equal, [value, Src::Literal(case)]), true);
                let mut arms: Vec<Src> = switch.cases().iter().map(case).collect();
                let or = Operator::Binary(BinOp::Or, Scalar::Bool);
                let any = arms.iter().fold(FALSE, |any, &arm| self.define(Rule::Apply(or, [any, arm]), true));
                arms.insert(0, not(self, any));
                arms
            }
            _ => vec![TRUE],
        }
    }

    /// The definitions that `results` need, if they are few and say anything.
    fn sliced(self, results: Vec<Src>) -> Option<Summary> {
        let params = self.func.params.len();
        let mut needed = vec![false; params + self.defs.len()];
        results.iter().filter_map(|src| src.pred()).for_each(|pred| needed[pred.index()] = true);
        for (at, (rule, _)) in self.defs.iter().enumerate().rev() {
            if needed[params + at] {
                rule.uses().for_each(|pred| needed[pred.index()] = true);
            }
        }
        let mut renamed: Vec<Src> = (0..params).map(|at| Src::Pred(Pred::new(at))).collect();
        let within = |renamed: &[Src], src: Src| src.pred().map_or(src, |pred| renamed[pred.index()]);
        let mut defs = Vec::new();
        for (&(rule, is_bool), &needed) in self.defs.iter().zip(&needed[params..]) {
            renamed.push(Src::Pred(Pred::new(params + defs.len())));
            if needed {
                defs.push((rule.map(|src| within(&renamed, src)), is_bool));
            }
        }
        let results: Vec<Src> = results.into_iter().map(|src| within(&renamed, src)).collect();
        let says_something = results.iter().any(|&src| src != Src::Unknown);
        (says_something && defs.len() <= DEFINITIONS).then_some(Summary { defs, results })
    }
}
