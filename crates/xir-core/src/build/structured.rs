//! `if` and loops, as pairs of calls and as closures.
//!
//! The pairs suit a front end that keeps the builder inside its own state or has its own error type.

use super::throwing::{Exit, Finally};
use super::{Error, FunctionBuilder, Label, Operand, Result, Val};

/// A loop, to name in [`FunctionBuilder::break_loop`] and [`FunctionBuilder::continue_loop`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loop {
    head: Label,
    exit: Label,
    /// Its place among the open constructs.
    pub(super) depth: usize,
}

/// A construct that has begun and not ended.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Construct {
    Then { otherwise: Label },
    Else { join: Label },
    Loop(Loop),
    Try { outer: Option<Label>, handler: Label, thrown: Val },
    Catch { join: Label },
    Guarded(Finally),
    Cleanup(Finally),
}

/// Structured control flow.
impl FunctionBuilder<'_> {
    /// Begins code that runs if `cond` is true.
    pub fn begin_if(&mut self, cond: impl Into<Operand>) -> Result {
        let (then, otherwise) = (self.block(), self.block());
        self.br(cond, then, otherwise)?;
        self.open.push(Construct::Then { otherwise });
        self.switch_to(then)
    }

    /// Ends the first arm of the innermost `if`, and begins the second.
    pub fn begin_else(&mut self) -> Result {
        let Some(&Construct::Then { otherwise }) = self.open.last() else {
            return Err(Error::Nesting("`begin_else` does not follow the first arm of an `if`"));
        };
        let join = self.block();
        self.close(join, otherwise)?;
        self.open.push(Construct::Else { join });
        Ok(())
    }

    /// Ends the innermost `if`.
    pub fn end_if(&mut self) -> Result {
        match self.open.last() {
            Some(&(Construct::Then { otherwise: join } | Construct::Else { join })) => self.close(join, join),
            _ => Err(Error::Nesting("`end_if` does not match a `begin_if`")),
        }
    }

    /// Begins a loop, which repeats until something leaves it.
    pub fn begin_loop(&mut self) -> Result<Loop> {
        let new = Loop { head: self.block(), exit: self.block(), depth: self.open.len() };
        self.jump(new.head)?;
        self.open.push(Construct::Loop(new));
        self.switch_to(new.head).map(|()| new)
    }

    /// Ends the innermost loop. What follows runs after a break.
    pub fn end_loop(&mut self) -> Result {
        match self.open.last() {
            Some(&Construct::Loop(Loop { head, exit, .. })) => self.close(head, exit),
            _ => Err(Error::Nesting("`end_loop` does not match a `begin_loop`")),
        }
    }

    /// Leaves `target`, which may be an outer loop.
    pub fn break_loop(&mut self, target: Loop) -> Result {
        self.leave(Exit::Loop(target, self.check_open(target)?.exit), Default::default())
    }

    /// Leaves `target` unless `cond` is true. First in a loop, it makes a `while`.
    pub fn break_unless(&mut self, target: Loop, cond: impl Into<Operand>) -> Result {
        let (exit, stay) = (self.check_open(target)?.exit, self.block());
        if self.guard_of(Exit::Loop(target, exit)).is_some() {
            let leaving = self.block();
            self.br(cond, stay, leaving)?;
            self.switch_to(leaving)?;
            self.break_loop(target)?;
        } else {
            self.br(cond, stay, exit)?;
        }
        self.switch_to(stay)
    }

    /// Starts the next iteration of `target`, which may be an outer loop.
    pub fn continue_loop(&mut self, target: Loop) -> Result {
        self.leave(Exit::Loop(target, self.check_open(target)?.head), Default::default())
    }

    /// `if cond { then }`.
    pub fn if_then(&mut self, cond: impl Into<Operand>, then: impl FnOnce(&mut Self) -> Result) -> Result {
        self.begin_if(cond)?;
        then(self)?;
        self.end_if()
    }

    /// `if cond { then } else { otherwise }`.
    pub fn if_else(
        &mut self,
        cond: impl Into<Operand>,
        then: impl FnOnce(&mut Self) -> Result,
        otherwise: impl FnOnce(&mut Self) -> Result,
    ) -> Result {
        self.if_then(cond, |b| {
            then(b)?;
            b.begin_else()?;
            otherwise(b)
        })
    }

    /// `loop { body }`.
    pub fn repeat(&mut self, body: impl FnOnce(&mut Self, Loop) -> Result) -> Result {
        let this = self.begin_loop()?;
        body(self, this)?;
        self.end_loop()
    }

    /// `while cond { body }`.
    pub fn while_loop(
        &mut self,
        cond: impl FnOnce(&mut Self) -> Result<Val>,
        body: impl FnOnce(&mut Self, Loop) -> Result,
    ) -> Result {
        self.repeat(|b, this| {
            let cond = cond(b)?;
            b.break_unless(this, cond)?;
            body(b, this)
        })
    }

    /// Closes the innermost construct: code that falls off its end goes to `to`, and building goes on at `next`.
    pub(super) fn close(&mut self, to: Label, next: Label) -> Result {
        if self.current.is_some() {
            self.jump(to)?;
        }
        self.open.pop();
        self.switch_to(next)
    }

    fn check_open(&self, target: Loop) -> Result<Loop> {
        self.own(target.head.0, (), "loop")?;
        let open = self.open.get(target.depth) == Some(&Construct::Loop(target));
        if open { Ok(target) } else { Err(Error::Nesting("the loop has already ended")) }
    }
}
