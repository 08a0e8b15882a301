//! Which calls are inlined.
//!
//! A function with one call site is *merged* into its caller before either is optimised. That runs from the
//! top down, so each instruction of a long chain is copied once. A small function with several is optimised
//! first and then *copied*, as far as each caller's share of a module-wide allowance goes. So is a large one
//! that two small roots share, as `start` and `step` do the body of a coroutine.

mod recursion;
mod splice;

use std::cmp::Reverse;

use rayon::prelude::*;
use xir_core::cfg::{Cfg, Loops};
use xir_core::entity::{EntitySet, PrimaryMap, SecondaryMap};
use xir_core::{CallSite, Callee, Func, Function, Module, Op, Shapes, Value, limits};

pub(crate) use self::recursion::shorten_recursion;
use crate::calls::CallGraph;
use crate::cost;
use crate::edit::is_cold_exit;

/// The most instructions in a function that is merged, and in the function that results.
const MERGED_CALLEE: usize = 4_000;
const MERGED_CALLER: usize = 16_000;
/// The most instructions, before it is optimised, in a function that callers wait for in order to copy it.
const CANDIDATE: usize = 1_000;
/// The size up to which any call is worth a copy, and one in a loop or with a `ref` argument.
const SMALL: usize = 40;
const REWARDING: usize = 160;
/// The most instructions in all the copies of a callee that is not small.
const COPIES: usize = 1_500;
/// Copies may add this many instructions to a module, and an eighth of its size.
const GROWTH: usize = 20_000;
/// The slot bytes and instructions that inlining may add to a stack frame. A recursive function's frame is
/// paid for at each level.
const FRAME: Size = Size { insts: usize::MAX, hot: 0, slots: 64 << 10 };
const RECURSIVE_FRAME: Size = Size { insts: 400, hot: 0, slots: 64 };

#[derive(Clone, Copy, Default)]
struct Size {
    insts: usize,
    /// The code by [`cost::size`], of which that in blocks that trap or throw counts for half.
    hot: usize,
    slots: usize,
}

impl Size {
    fn of(func: &Function, shapes: &Shapes) -> Self {
        let mut size = Self::default();
        for block in func.blocks.values() {
            let sizes = block.insts.iter().map(|inst| cost::size(&inst.op, &func.values));
            let code = 1 + sizes.clone().sum::<usize>();
            size.insts += 1 + sizes.filter(|&size| size > 0).count();
            size.hot += if is_cold_exit(block) { code.div_ceil(2) } else { code };
        }
        for op in func.ops() {
            if let Op::Alloca { dst } = *op {
                size.slots += func.values.ty(dst).pointee().map_or(0, |shape| shapes.size(shape) as usize);
            }
        }
        size
    }

    /// Takes `part` out of `self`, if it fits.
    fn spend(&mut self, part: Self) -> bool {
        let fits = part.insts <= self.insts && part.slots <= self.slots;
        if fits {
            (self.insts, self.slots) = (self.insts - part.insts, self.slots - part.slots);
        }
        fits
    }
}

#[derive(Clone, Copy, Default)]
struct Node {
    /// Its size with all that is merged into it.
    size: Size,
    /// What more it may take in.
    budget: Size,
    /// The length of the longest chain of candidates below it.
    level: usize,
    is_candidate: bool,
    /// The size of a candidate, once it is optimised.
    finished: Option<Size>,
}

pub(crate) struct Plan<'a> {
    graph: &'a CallGraph,
    nodes: SecondaryMap<Func, Node>,
    merged: EntitySet<Func>,
    /// The instructions that copies may add, for every 1024 of a caller's weight.
    growth: usize,
}

impl<'a> Plan<'a> {
    pub(crate) fn new(module: &Module, graph: &'a CallGraph, enabled: bool) -> Self {
        let sizes: Vec<_> =
            graph.bottom_up.par_iter().map(|&func| Size::of(&module.funcs[func], &module.shapes)).collect();
        let total: usize = sizes.iter().map(|size| weight(size.insts)).sum();
        let growth = (GROWTH + total / 8) * 1024 / total.max(1);
        let mut plan = Self { graph, nodes: SecondaryMap::new(), merged: EntitySet::new(), growth };
        for (&func, size) in graph.bottom_up.iter().zip(sizes) {
            plan.nodes[func] = if enabled { plan.node(func, size) } else { Node { size, ..Node::default() } };
        }
        plan
    }

    /// Decides what is merged into `func`, whose callees are decided.
    fn node(&mut self, func: Func, size: Size) -> Node {
        let (recursive, shared) = (self.graph.recursive.contains(func), self.graph.uses[func] > 1);
        let mut node =
            Node { size, budget: if recursive { RECURSIVE_FRAME } else { FRAME }, ..Node::default() };
        node.budget.slots = node.budget.slots.min(limits::LOCAL_BYTES as usize - size.slots);
        // A small function with many callers must not grow too large to copy by swallowing its slow path.
        let is_helper = shared && size.insts <= SMALL && !self.graph.is_root(func);
        let max = if is_helper { 2 * SMALL } else { MERGED_CALLER };
        for callee in self.graph.callees(func) {
            let below = self.nodes[callee];
            if self.graph.uses[callee] == 1
                && !self.graph.recursive.contains(callee)
                && (1..=MERGED_CALLEE).contains(&below.size.insts)
                && node.size.insts + below.size.insts <= max
                && node.budget.spend(below.size)
            {
                self.merged.insert(callee);
                node.size.insts += below.size.insts;
                node.size.slots += below.size.slots;
                node.level = node.level.max(below.level);
            } else if below.is_candidate {
                node.level = node.level.max(below.level + 1);
            }
        }
        node.is_candidate = !recursive
            && node.size.insts <= if self.graph.uses[func] == 2 { MERGED_CALLEE } else { CANDIDATE };
        node
    }

    /// The functions to optimise. Each batch needs only those before it, and starts with its largest.
    pub(crate) fn batches(&self) -> Vec<Vec<Func>> {
        let batch =
            |func: Func| if self.nodes[func].is_candidate { self.nodes[func].level } else { usize::MAX };
        let mut funcs: Vec<_> =
            self.graph.bottom_up.iter().copied().filter(|&func| !self.merged.contains(func)).collect();
        funcs.sort_by_key(|&func| (batch(func), Reverse(self.nodes[func].size.insts)));
        funcs.chunk_by(|&a, &b| batch(a) == batch(b)).map(<[Func]>::to_vec).collect()
    }

    /// Notes that `func` is optimised, so that later batches may copy it.
    pub(crate) fn finished(&mut self, id: Func, func: &Function, shapes: &Shapes) {
        self.nodes[id].finished = self.nodes[id].is_candidate.then(|| Size::of(func, shapes));
    }

    pub(crate) fn inline_into(&self, id: Func, func: &mut Function, funcs: &PrimaryMap<Func, Function>) {
        let effects = &self.graph.effects;
        if self.graph.callees(id).any(|callee| self.merged.contains(callee)) {
            splice::expand(func, effects, true, |callee| {
                self.merged.contains(callee).then(|| &funcs[callee])
            });
        }
        if self.nodes[id].level > 0 {
            let mut chosen = self.choose_copies(id, func).into_iter();
            splice::expand(func, effects, false, |callee| chosen.next()?.then(|| &funcs[callee]));
        }
    }

    /// For each direct call in `func`, whether to copy its callee. The deepest loops and smallest callees go first.
    fn choose_copies(&self, id: Func, func: &Function) -> Vec<bool> {
        let loops = (func.blocks.len() > 1).then(|| Loops::with_irreducible(&Cfg::of(func)));
        // What the host calls is called often. If it does little but pass the call on, it had better be the callee.
        let is_wrapper = self.graph.is_root(id) && self.nodes[id].size.insts <= REWARDING;
        let (mut chosen, mut sites) = (Vec::new(), Vec::new());
        for (block, data) in &func.blocks {
            for inst in &data.insts {
                let Some(call @ CallSite { callee: Callee::Func(callee), .. }) = inst.op.as_call() else {
                    continue;
                };
                let depth = loops.as_ref().map_or(0, |loops| loops.depth(block));
                if let Some(size) = self.nodes[callee].finished
                    && size.hot <= self.worth(callee, call.args, func, depth, is_wrapper)
                    && (size.insts <= 3 + call.args.len() || !is_cold_exit(data))
                {
                    // The call itself goes away, so the tiniest callees cost nothing.
                    let insts = size.insts.saturating_sub(3 + call.args.len());
                    sites.push((Reverse(depth), insts, size.slots, chosen.len()));
                }
                chosen.push(false);
            }
        }
        sites.sort_unstable();
        let Node { size, mut budget, .. } = self.nodes[id];
        budget.insts =
            budget.insts.min(weight(size.insts) * self.growth / 1024).min(4 * size.insts + CANDIDATE);
        if is_wrapper {
            budget.insts = budget.insts.max(GROWTH / 2 / self.graph.root_count);
        }
        sites
            .into_iter()
            .for_each(|(_, insts, slots, site)| chosen[site] = budget.spend(Size { insts, hot: 0, slots }));
        chosen
    }

    /// The largest [`Size::hot`] with which `callee` is worth copying at a call with `args`.
    fn worth(
        &self,
        callee: Func,
        args: &[Value],
        caller: &Function,
        loop_depth: u32,
        is_wrapper: bool,
    ) -> usize {
        let uses = self.graph.uses[callee] as usize;
        if is_wrapper && uses == 2 {
            return MERGED_CALLEE;
        }
        let passes_ref = args.iter().any(|&arg| caller.values.ty(arg).pointee().is_some());
        let literals = args.iter().filter(|&&arg| caller.values.constant(arg).is_some()).count();
        let reasons = usize::from(passes_ref) + usize::from(loop_depth > 0);
        SMALL.max((SMALL.max(reasons * REWARDING) + 10 * literals).min(COPIES / uses))
    }
}

/// A function's claim on the allowance. A short one needs more than its size to take in anything.
fn weight(insts: usize) -> usize {
    insts + 16
}
