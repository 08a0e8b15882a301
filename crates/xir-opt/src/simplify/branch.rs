//! Decides branches, and learns from the one that leads to a block.

use xir_core::entity::EntityRef;
use xir_core::{BinOp, CmpOp, Scalar, Term, UnOp, Value};

use super::{Expr, Simplifier};
use crate::edit::{Arm, take_term};
use crate::invoke::outcome_of;

/// How a block is entered by the edges that can run, of those seen so far.
#[derive(Clone, Copy)]
pub(super) enum Entry {
    Never,
    Once(Arm),
    Often,
}

impl Simplifier<'_> {
    /// Takes in what the way into the current block tells. Says whether the block can run.
    pub(super) fn enter(&mut self) -> bool {
        let block = self.block;
        let Some(idom) = self.dominators.idom(block) else {
            self.entries[block.index()] = Entry::Often;
            return true;
        };
        // An edge back from outside the block's own subtree is a second way into an irreducible cycle.
        let rank = |block| self.cfg.rank(block);
        let mut later =
            self.cfg.preds(block).iter().rev().take_while(|&&pred| rank(pred) >= rank(block)).peekable();
        let is_reentered = later.peek().is_some();
        if matches!(self.entries[idom.index()], Entry::Never) {
            self.entries[block.index()] = Entry::Never;
        } else if later.any(|&pred| !self.dominators.dominates(block, pred)) {
            self.entries[block.index()] = Entry::Often;
        }
        let only = match self.entries[block.index()] {
            Entry::Never => return false,
            Entry::Once(arm) => Some(arm),
            _ => None,
        };
        for at in 0..self.func.blocks[block].params.len() {
            let param = self.func.blocks[block].params[at];
            // What a parameter was known to equal may have been renamed since.
            let passed = |arm: Arm| {
                let arg = arm.edge(self.func).args[at];
                (!is_reentered && !outcome_of(&self.func.blocks[arm.from]).contains(&arg)).then_some(arg)
            };
            let equal = only.and_then(passed).unwrap_or(self.renames.get(param));
            if equal != param {
                self.renames.set(param, self.renames.get(equal));
            }
        }
        if is_reentered {
            self.bound_parameters();
        }
        only.into_iter().for_each(|arm| self.learn(arm));
        true
    }

    fn learn(&mut self, arm: Arm) {
        match self.func.blocks[arm.from].term {
            Term::Br(cond, _) => self.assume(cond, arm.index == 0, 2),
            Term::Switch(ref switch) if arm.index > 0 => {
                self.decide(switch.value, switch.cases()[arm.index as usize - 1]);
            }
            _ => {}
        }
    }

    /// Notes that `cond` is `truth`, and what follows from that up to `depth` operators down.
    fn assume(&mut self, cond: Value, truth: bool, depth: u32) {
        self.decide(cond, truth.into());
        match (self.expr(cond), truth) {
            (Expr::Binary(BinOp::And, a, b), true) | (Expr::Binary(BinOp::Or, a, b), false) if depth > 0 => {
                [a, b].into_iter().for_each(|part| self.assume(part, truth, depth - 1));
            }
            (Expr::Compare(CmpOp::Eq, a, b), true) | (Expr::Compare(CmpOp::Ne, a, b), false) => {
                // Equal floats may differ in their bits.
                if let (Some(bits), true) = (self.constant(b), self.ty(a).is_int()) {
                    self.decide(a, bits);
                }
            }
            _ => {}
        }
    }

    fn decide(&mut self, value: Value, bits: u64) {
        if self.decided(value).is_none() && self.constant(value).is_none() {
            self.infos[value.index()].decided = Some((self.block, self.literal(self.ty(value), bits)));
        }
    }

    /// Rebuilds the terminator of the current block.
    pub(super) fn leave(&mut self) {
        let mut term = take_term(&mut self.func.blocks[self.block]);
        // A number stays a variable even where its value is known, since it is already in a register. A flag
        // that is a literal lets the jump be threaded.
        term.map_uses(|value| match self.ty(value) {
            Scalar::Bool => self.operand(value),
            _ => self.resolve(value),
        });
        let known = |value| self.constant(self.decided(value).unwrap_or(value));
        let taken = match &mut term {
            Term::Br(cond, edges) => {
                if let Expr::Unary(UnOp::Not, opposite) = self.expr(*cond) {
                    *cond = opposite;
                    edges.swap(0, 1);
                }
                known(*cond).map(|truth| usize::from(truth == 0))
            }
            Term::Switch(switch) => known(switch.value).map(|bits| switch.arm(bits)),
            _ => None,
        };
        if let Some(arm) = taken {
            term = Term::Jump(term.edges()[arm].clone());
            self.outcome.cut_edges = true;
        }
        for (edge, index) in term.edges().iter().zip(0..) {
            let is_first = matches!(self.entries[edge.to.index()], Entry::Never);
            for (param, &arg) in self.func.blocks[edge.to].params.iter().zip(&edge.args) {
                let earlier = if is_first { 0 } else { self.infos[param.index()].bits };
                self.infos[param.index()].bits = earlier | self.bits(arg);
            }
            let entry = &mut self.entries[edge.to.index()];
            *entry = if is_first { Entry::Once(Arm { from: self.block, index }) } else { Entry::Often };
        }
        self.func.blocks[self.block].term = term;
    }
}
