//! `throw` and `try`. A throw is a status, so the test that follows every call also finds it.

use cranelift_entity::EntityRef;
use xir_core::{BlockData, CallSite, Pos, Value};

use super::function::{Form, Lowering, Result};
use crate::{Edge, Label, Size, Term, Word, abi};

/// A `try call` that ends a block, with a branch on whether it threw.
#[derive(Clone, Copy)]
pub(super) struct Tried<'a> {
    call: CallSite<'a>,
    pos: Option<Pos>,
    caught: [Value; 2],
    thrown: &'a xir_core::Edge,
    returned: &'a xir_core::Edge,
}

impl<'a> Lowering<'a> {
    pub(super) fn throw(&mut self, value: Value) -> Result<Term> {
        let word = self.word(value)?;
        if self.thrown[self.block] != Some(word) {
            self.out.store(Size::B8, self.out.in_env(abi::ENV_THROWN), word);
        }
        Ok(Term::Throw)
    }

    /// The `try call` that ends `block`, if nothing but the branch on it and that branch's edges use its results.
    pub(super) fn branch_on_throw(&self, block: &'a BlockData) -> Option<Tried<'a>> {
        let xir_core::Term::Br(cond, [thrown, returned]) = &block.term else { return None };
        let inst = block.insts.last()?;
        let call = inst.op.as_call().filter(|call| self.host_function(call.callee).is_none())?;
        let caught = call.caught.filter(|caught| caught[0] == *cond)?;
        let defs = inst.op.defs();
        let mut elsewhere: u32 = defs.iter().map(|def| self.uses[def.index()]).sum();
        block.term.each_use(|value| elsewhere -= u32::from(defs.contains(&value)));
        (elsewhere == 0).then_some(Tried { call, pos: inst.pos, caught, thrown, returned })
    }

    /// Makes the test of the status the branch itself.
    pub(super) fn try_and_branch(&mut self, tried: Tried<'_>) -> Result<()> {
        let Tried { call, caught, .. } = tried;
        self.out.pos = tried.pos;
        let results = self.call_routine(call)?;
        let handler = self.catch();
        self.bind_returned(caught, call.results, &results)?;
        self.jump(tried.returned).map(|onward| self.out.finish(onward))?;
        self.handle(handler, caught, call.results)?;
        self.jump(tried.thrown).map(|onward| self.out.finish(onward))
    }

    /// After a call that gave `words`, joins its two outcomes in a block whose parameters are the `try`'s results.
    pub(super) fn join_outcomes(
        &mut self,
        caught: [Value; 2],
        results: &[Value],
        words: &[Word],
    ) -> Result<()> {
        let values = [&caught, results].concat();
        let join = self.out.block(Vec::new());
        let edge = |this: &mut Self| {
            values
                .iter()
                .map(|&value| this.word(value))
                .collect::<Result<_>>()
                .map(|args| Edge { to: join, args })
        };
        let handler = self.catch();
        self.bind_returned(caught, results, words)?;
        edge(self).map(|edge| self.out.finish(Term::Jump(edge)))?;
        self.handle(handler, caught, results)?;
        edge(self).map(|edge| self.out.finish(Term::Jump(edge)))?;
        self.out.routine.blocks[join].params =
            values.iter().map(|&value| self.fresh(value)).collect::<Result<_>>()?;
        self.out.enter(join);
        self.thrown[self.block] = None;
        Ok(())
    }

    fn bind_returned(&mut self, caught: [Value; 2], results: &[Value], words: &[Word]) -> Result<()> {
        self.bind_words(results, words);
        caught.into_iter().try_for_each(|value| self.bind_bits(value, 0))
    }

    /// Ends the block after its call, and goes on where that has returned. Gives the handler.
    fn catch(&mut self) -> Label {
        let [returned, handler] = [(); 2].map(|()| self.out.block(Vec::new()));
        self.out.finish(Term::Catch([returned.into(), handler.into()]));
        self.out.enter(returned);
        handler
    }

    /// Goes on in `handler`, with the results bound as for a throw.
    fn handle(&mut self, handler: Label, [threw, thrown]: [Value; 2], results: &[Value]) -> Result<()> {
        self.out.enter(handler);
        let word = self.out.load_env(abi::ENV_THROWN);
        self.thrown[self.block] = Some(word);
        self.bind(thrown, Form::Word(word));
        self.bind_bits(threw, 1)?;
        results.iter().try_for_each(|&value| self.bind_bits(value, 0))
    }
}
