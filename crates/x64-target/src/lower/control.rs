//! Terminators.

use smallvec::SmallVec;
use xir_core::{Op, Value};

use super::frequency::KNOWN_COLD;
use super::function::{Form, Lowering, Result, Unsupported};
use crate::{Edge, Label, Term};

/// A return of more results than this is not repeated.
const MAX_RETURNED: usize = 4;

impl Lowering<'_> {
    pub(super) fn term(&mut self, term: &xir_core::Term) -> Result<()> {
        let term = match term {
            xir_core::Term::Jump(edge) => self.jump(edge)?,
            xir_core::Term::Br(cond, [yes, no]) => {
                let (test, edges) = (self.test(*cond)?, [self.arm(yes)?, self.arm(no)?]);
                if self.is_arena_flag(*cond) && self.has_one_entry(yes.to) {
                    self.out.routine.blocks[edges[0].to].weight = KNOWN_COLD;
                }
                Term::Branch(test, edges)
            }
            xir_core::Term::Switch(switch) => return self.switch(switch),
            xir_core::Term::Ret(values) => {
                Term::Return(values.iter().map(|&value| self.word(value)).collect::<Result<_>>()?)
            }
            xir_core::Term::Trap(kind, code) => Term::Trap(self.out.trap(*kind, *code)),
            xir_core::Term::Throw(value) => self.throw(*value)?,
            _ => return Err(Unsupported),
        };
        self.out.finish(term);
        Ok(())
    }

    /// Whether `cond` is a `bool` at a fixed place in the arena. Those are seldom set: they say that an activation is
    /// being resumed, or that its callee threw.
    fn is_arena_flag(&self, cond: Value) -> bool {
        let Some(&Op::Load { ptr, .. }) = self.def(cond) else { return false };
        matches!(self.def(ptr), Some(&Op::Arena { offset, .. }) if self.literal(offset).is_some())
    }

    /// A jump to a block that only returns is a return, which saves a copy and a jump.
    pub(super) fn jump(&mut self, edge: &xir_core::Edge) -> Result<Term> {
        let target = &self.func.blocks[edge.to];
        match &target.term {
            xir_core::Term::Ret(values)
                if target.insts.is_empty()
                    && values.len() <= MAX_RETURNED
                    && !self.has_one_entry(edge.to) =>
            {
                let passed = |&value| {
                    target.params.iter().position(|&param| param == value).map_or(value, |at| edge.args[at])
                };
                values.iter().map(|value| self.word(passed(value))).collect::<Result<_>>().map(Term::Return)
            }
            _ => self.edge(edge).map(Term::Jump),
        }
    }

    /// A new block that only ends in `term`.
    pub(super) fn landing(&mut self, term: Term) -> Label {
        let landing = self.out.block(Vec::new());
        self.out.routine.blocks[landing].term = term;
        landing
    }

    fn arm(&mut self, edge: &xir_core::Edge) -> Result<Edge> {
        if edge.args.is_empty() {
            return self.edge(edge);
        }
        Ok(match self.jump(edge)? {
            Term::Jump(edge) => edge,
            other => self.landing(other).into(),
        })
    }

    pub(super) fn edge(&mut self, edge: &xir_core::Edge) -> Result<Edge> {
        let to = self.labels[edge.to].ok_or(Unsupported)?;
        if !self.has_one_entry(edge.to) {
            let mut args: SmallVec<_> = edge.args.iter().map(|&arg| self.word(arg)).collect::<Result<_>>()?;
            args.extend(self.passed_ends(edge)?);
            return Ok(Edge { to, args });
        }
        self.thrown[edge.to] = self.thrown[self.block];
        for (&param, &arg) in self.func.blocks[edge.to].params.iter().zip(&edge.args) {
            let word = self.word(arg)?;
            self.bind(param, Form::Word(word));
        }
        self.inherit_ends(edge)?;
        Ok(to.into())
    }
}
