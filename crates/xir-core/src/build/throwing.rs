//! Throwing: handlers, `try`/`catch` and `try`/`finally`.
//!
//! A `finally` exists once, however many ways lead through it, so it may suspend. Each way in records its number
//! in a variable, and a `switch` after the cleanup goes on with it.

use smallvec::SmallVec;

use super::structured::Construct;
use super::{Error, FunctionBuilder, Label, Loop, Operand, Result, Val, Var};
use crate::Scalar::{Bool, I32, I64};
use crate::{Edge, Op, Outcome, Scalar, Term, Value};

/// A way out of a construct other than falling off its end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Exit {
    /// To the head or the exit of a loop.
    Loop(Loop, Label),
    Return,
}

/// An open `try`/`finally`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Finally {
    cleanup: Label,
    /// Why the cleanup runs: [`FELL_THROUGH`], [`THREW`], or a place in `exits` after those.
    reason: Var,
    thrown: Var,
    /// What a return on its way through will give.
    results: Vec<Var>,
    exits: Vec<Exit>,
}

const FELL_THROUGH: i64 = 0;
const THREW: i64 = 1;
const FIRST_EXIT: i64 = 2;

/// Throwing.
impl FunctionBuilder<'_> {
    /// Sends the throws of the code that follows to `handler`, a block with one `i64` parameter, or with `None` out
    /// of the function. Calls, steps and suspensions then get a `try`. Gives the handler until now.
    pub fn set_handler(&mut self, handler: Option<Label>) -> Result<Option<Label>> {
        if let Some(label) = handler {
            self.edge(label.with([0_i64]))?;
        }
        Ok(std::mem::replace(&mut self.handler, handler))
    }

    /// Ends the block by throwing `value`.
    pub fn throw(&mut self, value: impl Into<Operand>) -> Result {
        let value = self.operand(value, I64)?;
        self.end(self.handler.map_or(Term::Throw(value), |to| Term::Jump(Edge::new(to.1, [value]))))
    }

    /// Begins code whose throws go to the matching [`Self::begin_catch`].
    pub fn begin_try(&mut self) {
        let (handler, thrown) = self.block_with(&[I64]);
        let outer = self.handler.replace(handler);
        self.open.push(Construct::Try { outer, handler, thrown: thrown[0] });
    }

    /// Ends the body of the innermost `try`, and begins its handler. Gives the thrown value.
    pub fn begin_catch(&mut self) -> Result<Val> {
        let Some(&Construct::Try { outer, handler, thrown }) = self.open.last() else {
            return Err(Error::Nesting("`begin_catch` does not match a `begin_try`"));
        };
        let join = self.block();
        self.close(join, handler)?;
        self.handler = outer;
        self.open.push(Construct::Catch { join });
        Ok(thrown)
    }

    /// Begins code after which the matching [`Self::begin_finally`] always runs: at its end, and on a throw, a
    /// return, a break or a continue. A plain branch out of it runs no cleanup.
    pub fn begin_guarded(&mut self) {
        let (cleanup, reason, thrown) = (self.block(), self.var(I32), self.var(I64));
        let results = self.func.results.clone().into_iter().map(|ty| self.var(ty)).collect();
        self.guards.push(self.open.len());
        self.open.push(Construct::Guarded(Finally { cleanup, reason, thrown, results, exits: Vec::new() }));
        self.begin_try();
    }

    /// Ends the innermost guarded code, and begins its cleanup.
    pub fn begin_finally(&mut self) -> Result {
        let [.., Construct::Guarded(finally), Construct::Try { .. }] = &self.open[..] else {
            return Err(Error::Nesting("`begin_finally` does not match a `begin_guarded`"));
        };
        let finally = finally.clone();
        self.write(finally.reason, FELL_THROUGH)?;
        let thrown = self.begin_catch()?;
        self.write(finally.thrown, thrown)?;
        self.write(finally.reason, THREW)?;
        self.end_try()?;
        self.close(finally.cleanup, finally.cleanup)?;
        self.guards.pop();
        self.open.push(Construct::Cleanup(finally));
        Ok(())
    }

    /// Ends the innermost handler or cleanup.
    pub fn end_try(&mut self) -> Result {
        match self.open.last().cloned() {
            Some(Construct::Catch { join }) => self.close(join, join),
            Some(Construct::Cleanup(finally)) => self.end_cleanup(&finally),
            _ => Err(Error::Nesting("`end_try` does not match a `begin_catch` or a `begin_finally`")),
        }
    }

    /// `try { body } catch (thrown) { handler }`.
    pub fn try_catch(
        &mut self,
        body: impl FnOnce(&mut Self) -> Result,
        handler: impl FnOnce(&mut Self, Val) -> Result,
    ) -> Result {
        self.begin_try();
        body(self)?;
        let thrown = self.begin_catch()?;
        handler(self, thrown)?;
        self.end_try()
    }

    /// `try { body } finally { cleanup }`: see [`Self::begin_guarded`].
    pub fn try_finally(
        &mut self,
        body: impl FnOnce(&mut Self) -> Result,
        cleanup: impl FnOnce(&mut Self) -> Result,
    ) -> Result {
        self.begin_guarded();
        body(self)?;
        self.begin_finally()?;
        cleanup(self)?;
        self.end_try()
    }

    fn end_cleanup(&mut self, finally: &Finally) -> Result {
        self.open.pop();
        let (after, rethrow) = (self.block(), self.block());
        let exits: Vec<Label> = finally.exits.iter().map(|_| self.block()).collect();
        self.switch(finally.reason, after, (THREW..).zip([rethrow].iter().chain(&exits).copied()))?;
        self.switch_to(rethrow)?;
        self.throw(finally.thrown)?;
        for (&exit, label) in finally.exits.iter().zip(exits) {
            self.switch_to(label)?;
            self.leave(exit, finally.results.iter().map(|var| var.1).collect())?;
        }
        self.switch_to(after)
    }

    /// The place among the open constructs of the innermost cleanup that `exit` must run.
    pub(super) fn guard_of(&self, exit: Exit) -> Option<usize> {
        let outermost = if let Exit::Loop(target, _) = exit { target.depth } else { 0 };
        self.guards.last().copied().filter(|&at| at >= outermost)
    }

    /// Ends the block by taking `exit`, through the cleanups on its way. A return gives `results`.
    pub(super) fn leave(&mut self, exit: Exit, results: SmallVec<[Value; 4]>) -> Result {
        let guard = self.guard_of(exit).map(|at| &mut self.open[at]);
        let Some(Construct::Guarded(finally)) = guard else {
            return match exit {
                Exit::Loop(_, to) => self.jump(to),
                Exit::Return => self.end(Term::Ret(results)),
            };
        };
        let at = finally.exits.iter().position(|&known| known == exit).unwrap_or_else(|| {
            finally.exits.push(exit);
            finally.exits.len() - 1
        });
        let (reason, cleanup, kept) = (finally.reason, finally.cleanup, finally.results.clone());
        if exit == Exit::Return {
            kept.into_iter().zip(results).try_for_each(|(var, value)| self.write(var, self.val(value)))?;
        }
        self.write(reason, FIRST_EXIT + at as i64)?;
        self.jump(cleanup)
    }

    /// Adds the instruction that `op` makes, which may throw, and gives its own results.
    pub(super) fn throwing(&mut self, types: &[Scalar], op: impl FnOnce(Outcome) -> Op) -> Result<Vec<Val>> {
        let results: Vec<Val> = types.iter().map(|&ty| Val(self.owner, self.func.values.var(ty))).collect();
        let caught = self.handler.map(|_| [Bool, I64].map(|ty| self.func.values.var(ty)));
        self.push(op(Outcome::new(caught, results.iter().map(|result| result.1))))?;
        if let (Some(handler), Some([threw, thrown])) = (self.handler, caught) {
            let next = self.block();
            self.end(Term::Br(threw, [Edge::new(handler.1, [thrown]), next.1.into()]))?;
            self.switch_to(next)?;
        }
        Ok(results)
    }
}
