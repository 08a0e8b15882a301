//! Static estimates of how often each block runs, from branch heuristics in the manner of Ball and Larus.

use std::cell::OnceCell;

use cranelift_entity::EntityRef;
use xir_core::cfg::{Cfg, Dominators, Loops};

use crate::{AluOp, Block, Cond, Edge, Inst, Label, Routine, Term, Test, TestOp, Word};

/// The weight of a routine's first block.
pub(super) const ONCE: u32 = 1 << 10;

/// The weight that lowering gives a block which it knows to be cold. The others have none yet.
pub(super) const KNOWN_COLD: u32 = 1;

/// Deeper loops weigh no more.
const HEAVIEST: f32 = (1u32 << 30) as f32;

/// How often a loop is taken to repeat.
const REPEATS: f32 = 8.0;

/// The same for a cycle with several entries. Where a coroutine resumes, one loop looks like many nested ones.
const IRREDUCIBLE_REPEATS: f32 = 2.0;

/// The least share of the enclosing loop's iterations that a loop, and any other block, is taken to run in. A long
/// run of branches would otherwise leave nothing to tell hot code from cold.
const RAREST_LOOP: f32 = 1.0 / 16.0;
const RAREST_BLOCK: f32 = 1.0 / 256.0;

/// The odds of an edge, against the others that leave its block.
const USUAL: u32 = 14;
const IF_EQUAL: u32 = 8;
const TO_CALL: u32 = 6;
const LOOP_EXIT: u32 = 2;
const WRAP: u32 = 2;

pub(super) struct Estimate<'a> {
    routine: &'a Routine,
    cfg: &'a Cfg<Label>,
    loops: Loops<Label>,
    /// The headers of the loops that hold another.
    is_outer: Vec<bool>,
    /// The blocks that only a throw or a resumption leads to, or that lead only to a trap or a throw.
    is_cold: Vec<bool>,
    /// The blocks that call, and that one edge enters.
    is_call_arm: Vec<bool>,
    /// The blocks that start a counter over.
    is_wrap: Vec<bool>,
}

/// Where a branch goes if two integers are equal, which they seldom are.
fn if_equal(term: &Term) -> Option<Label> {
    match term {
        Term::Branch(Test { op: TestOp::Cmp, cond: Cond::E, .. }, [edge, _])
        | Term::Branch(Test { op: TestOp::Cmp, cond: Cond::Ne, .. }, [_, edge]) => Some(edge.to),
        _ => None,
    }
}

/// If `block` steps a counter and tests it, the arm that starts the counter over, as in `if ++i == n { i = 0 }`.
fn wrap_arm(routine: &Routine, block: &Block) -> Option<Label> {
    let Term::Branch(Test { op: TestOp::Cmp, a: counter, .. }, [yes, no]) = &block.term else { return None };
    let is_step = |inst: &Inst, word: Word| matches!(*inst, Inst::Alu { op: AluOp::Add, dst, b, .. } if dst == word && routine.imm(b).is_some());
    let wraps = |[straight, aside]: [&Edge; 2]| {
        let arm = &routine.blocks[aside.to];
        let (Term::Jump(onward), [reset]) = (&arm.term, &arm.insts[..]) else { return None };
        let at = straight.args.iter().position(|arg| arg == counter).filter(|_| onward.to == straight.to)?;
        let mut is_literal = true;
        reset.each_use(|word| is_literal &= routine.imm(word).is_some());
        (is_step(reset, onward.args[at]) || is_literal && reset.defs() == [onward.args[at]])
            .then_some(aside.to)
    };
    wraps([yes, no])
        .or_else(|| wraps([no, yes]))
        .filter(|_| block.insts.iter().any(|inst| is_step(inst, *counter)))
}

fn cold_blocks(routine: &Routine, cfg: &Cfg<Label>) -> Vec<bool> {
    let mut doomed = vec![false; routine.blocks.len()];
    for &label in cfg.rpo().iter().rev() {
        let returns = matches!(routine.blocks[label].term, Term::Return(_));
        doomed[label.index()] = !returns && cfg.succs(label).iter().all(|to| doomed[to.index()]);
    }
    let mut cold = vec![false; routine.blocks.len()];
    for &label in &cfg.rpo()[1..] {
        let enters_cold = |&from: &Label| {
            cold[from.index()]
                || matches!(&routine.blocks[from].term, Term::Catch([_, handler]) if handler.to == label)
        };
        // In a routine that never returns, doom tells no block from another.
        let mut earlier = cfg.preds(label).iter().filter(|&&from| cfg.rank(from) < cfg.rank(label));
        let is_known = routine.blocks[label].weight == KNOWN_COLD;
        cold[label.index()] = is_known || (doomed[label.index()] && !doomed[0]) || earlier.all(enters_cold);
    }
    cold
}

impl<'a> Estimate<'a> {
    pub(super) fn new(routine: &'a Routine, cfg: &'a Cfg<Label>) -> Self {
        let loops = Loops::with_irreducible(cfg);
        let mut is_outer = vec![false; routine.blocks.len()];
        let headers = routine.blocks.keys().filter(|&label| loops.is_header(label));
        headers.filter_map(|header| loops.parent(header)).for_each(|header| is_outer[header.index()] = true);
        let is_call_arm = routine.blocks.iter().map(|(label, block)| {
            cfg.preds(label).len() == 1 && block.insts.iter().any(|inst| matches!(inst, Inst::Call(_)))
        });
        let (is_call_arm, is_cold) = (is_call_arm.collect(), cold_blocks(routine, cfg));
        let mut is_wrap = vec![false; routine.blocks.len()];
        let in_loops = routine.blocks.iter().filter(|&(label, _)| loops.depth(label) > 0);
        for arm in in_loops.filter_map(|(_, block)| wrap_arm(routine, block)) {
            is_wrap[arm.index()] = cfg.preds(arm).len() == 1;
        }
        Self { routine, cfg, loops, is_outer, is_cold, is_call_arm, is_wrap }
    }

    pub(super) fn is_cold(&self, label: Label) -> bool {
        self.is_cold[label.index()]
    }

    /// Whether the block is so rare that the path round it should fall through.
    pub(super) fn is_aside(&self, label: Label) -> bool {
        self.is_wrap[label.index()]
    }

    fn leaves_loop(&self, from: Label, to: Label) -> bool {
        self.loops.depth(to) - u32::from(self.loops.is_header(to) && self.cfg.rank(to) > self.cfg.rank(from))
            < self.loops.depth(from)
    }

    /// An inner loop may well run while two are equal. An outer one that does is a coroutine's, and is mostly left
    /// by a suspension before it repeats.
    fn seldom_repeats(&self, from: Label) -> bool {
        self.loops.innermost(from).is_some_and(|header| self.is_outer[header.index()])
            && if_equal(&self.routine.blocks[from].term).is_some_and(|to| !self.leaves_loop(from, to))
    }

    /// How likely the edge is, against the others that leave `from`.
    pub(super) fn odds(&self, from: Label, to: Label) -> u32 {
        let term = &self.routine.blocks[from].term;
        match () {
            () if self.is_cold(to) && !self.is_cold(from) => 0,
            () if self.leaves_loop(from, to) && !self.seldom_repeats(from) => LOOP_EXIT,
            () if self.is_wrap[to.index()] => WRAP,
            () if self.is_call_arm[to.index()] => TO_CALL,
            () if if_equal(term) == Some(to) => IF_EQUAL,
            () => USUAL,
        }
    }

    /// Each block's weight.
    pub(super) fn weights(&self) -> Vec<u32> {
        let (cfg, dominators) = (self.cfg, OnceCell::new());
        let repeats = |label: Label| {
            let is_natural = |&pred: &Label| {
                cfg.rank(pred) < cfg.rank(label)
                    || dominators.get_or_init(|| Dominators::new(cfg)).dominates(label, pred)
            };
            if cfg.preds(label).iter().all(is_natural) { REPEATS } else { IRREDUCIBLE_REPEATS }
        };
        // A loop is left as often as it is entered. The first round finds by how much its exits must be scaled.
        let mut exit_scales = vec![1.0; cfg.node_count()];
        let mut weights = self.propagate(&repeats, &mut exit_scales);
        if cfg.rpo().iter().any(|&label| self.loops.is_header(label)) {
            weights = self.propagate(&repeats, &mut exit_scales);
        }
        weights.into_iter().map(|weight| (weight as u32).max(1)).collect()
    }

    /// Lets the entry's weight flow along the forward edges, and revises `exit_scales`.
    fn propagate(&self, repeats: &impl Fn(Label) -> f32, exit_scales: &mut [f32]) -> Vec<f32> {
        let (cfg, loops) = (self.cfg, &self.loops);
        let (mut weights, mut leaving) = (vec![0.0f32; cfg.node_count()], vec![0.0f32; cfg.node_count()]);
        weights[0] = ONCE as f32;
        for &label in cfg.rpo() {
            let around = weights[loops.parent(label).unwrap_or(Routine::ENTRY).index()].max(1.0);
            let arriving = weights[label.index()].min(around);
            let weight = match (self.is_cold(label), loops.is_header(label)) {
                (true, false) => arriving.max(1.0),
                (true, true) => (arriving.max(1.0) * repeats(label)).min(HEAVIEST),
                (false, false) => arriving.max(around * RAREST_BLOCK),
                (false, true) => (arriving.max(around * RAREST_LOOP) * repeats(label)).min(HEAVIEST),
            };
            weights[label.index()] = weight;
            let total: u32 = cfg.succs(label).iter().map(|&to| self.odds(label, to)).sum();
            for &to in cfg.succs(label) {
                let mut share = weight * self.odds(label, to) as f32 / total.max(1) as f32;
                if let Some(header) = loops.innermost(label).filter(|_| self.leaves_loop(label, to)) {
                    leaving[header.index()] += share;
                    share *= exit_scales[header.index()];
                }
                if cfg.rank(to) > cfg.rank(label) {
                    weights[to.index()] += share;
                }
            }
        }
        for &header in cfg.rpo().iter().filter(|header| leaving[header.index()] > 0.0) {
            exit_scales[header.index()] = weights[header.index()] / repeats(header) / leaving[header.index()];
        }
        weights
    }
}
