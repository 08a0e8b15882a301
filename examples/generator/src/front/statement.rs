//! Statements.

use xir_core::Scalar::{Bool, I64};
use xir_core::build::{FunctionBuilder, Operand, Var};
use xir_core::{BinOp, CastOp};

use super::{Front, protocol};
use crate::Error;

/// What a loop throws into its generator when it is left early.
const CANCELLED: i64 = -1;

impl<'a> Front<'a, '_> {
    pub(super) fn block(&mut self) -> Result<(), Error> {
        self.words.expect("{")?;
        let outer = self.scope.len();
        while !self.words.eat("}") {
            self.nested(Self::statement)?;
        }
        self.scope.truncate(outer);
        Ok(())
    }

    fn statement(&mut self) -> Result<(), Error> {
        let is_assignment = self.words.peek(1) == "=" || self.words.peek(0) == "mem";
        if !is_assignment
            && !["if", "while", "for", "try", "break", "return", "throw", "let"].contains(&self.words.peek(0))
        {
            self.expression()?;
            return self.words.expect(";");
        }
        let word = self.words.name()?;
        self.mark();
        match word {
            "if" => return self.conditional(),
            "while" => return self.repetition(),
            "for" => return self.iteration(),
            "try" => return self.attempt(),
            "break" => {
                let innermost =
                    self.loops.last().ok_or_else(|| self.words.error("`break` outside a loop"))?;
                self.b.break_loop(*innermost)?;
            }
            "return" => self.expression().and_then(|value| Ok(self.b.ret([value])?))?,
            "throw" => self.expression().and_then(|value| Ok(self.b.throw(value)?))?,
            "let" if self.words.peek(1) == "," => self.continuation()?,
            "let" => {
                let (name, value) = (self.words.name()?, self.assigned()?);
                self.declare(name, value)?;
            }
            "mem" => {
                let (index, value) = (self.index()?, self.assigned()?);
                self.b.set(self.memory, index, value)?;
            }
            name => {
                let (var, value) = (self.variable(name)?, self.assigned()?);
                self.b.write(var, value)?;
            }
        }
        self.words.expect(";")
    }

    fn assigned(&mut self) -> Result<Operand, Error> {
        self.words.expect("=")?;
        self.expression()
    }

    fn conditional(&mut self) -> Result<(), Error> {
        let condition = self.condition()?;
        self.b.begin_if(condition)?;
        self.block()?;
        if self.words.eat("else") {
            self.b.begin_else()?;
            self.block()?;
        }
        Ok(self.b.end_if()?)
    }

    fn repetition(&mut self) -> Result<(), Error> {
        let this = self.b.begin_loop()?;
        let condition = self.condition()?;
        self.b.break_unless(this, condition)?;
        self.loops.push(this);
        self.block()?;
        self.loops.pop();
        Ok(self.b.end_loop()?)
    }

    /// `try … catch name …` or `try … finally …`.
    fn attempt(&mut self) -> Result<(), Error> {
        let outer = self.scope.len();
        if self.words.after_block() == "finally" {
            self.b.begin_guarded();
            self.block()?;
            self.b.begin_finally()?;
            self.words.take();
        } else {
            self.b.begin_try();
            self.block()?;
            let thrown = self.b.begin_catch()?;
            let name = self.words.expect("catch").and_then(|()| self.words.name())?;
            self.declare(name, thrown.into())?;
        }
        self.block()?;
        self.scope.truncate(outer);
        Ok(self.b.end_try()?)
    }

    /// `more, value = send(generator, value)`, or `raise`.
    fn continuation(&mut self) -> Result<(), Error> {
        let (more, value) = (self.words.name()?, self.words.expect(",").and_then(|()| self.words.name())?);
        let how = self.words.expect("=").map(|()| self.words.take())?;
        let stepped = match (how, &self.arguments()?[..]) {
            ("send", &[child, sent]) => self.b.step(child, &protocol(), &[sent])?,
            ("raise", &[child, thrown]) => self.b.raise(child, &protocol(), thrown)?,
            _ => {
                return Err(self
                    .words
                    .error("expected `send(generator, value)` or `raise(generator, value)`"));
            }
        };
        // Whichever does not apply is zero.
        let either = self.b.binary(BinOp::Or, stepped.yielded[0], stepped.results[0])?;
        let flag = self.b.cast(CastOp::Zext, stepped.more, I64)?;
        self.declare(more, flag.into()).and_then(|()| self.declare(value, either.into()))
    }

    /// `for name in …`. A loop owns the generator that it makes itself, and cancels it if it leaves early.
    fn iteration(&mut self) -> Result<(), Error> {
        let name = self.words.name()?;
        self.words.expect("in")?;
        let waiting = self.b.var(Bool);
        let Some(generator) = self.functions.get(self.words.peek(0)).filter(|it| it.is_generator) else {
            let child = self.expression()?;
            return self.consume(name, child, waiting);
        };
        self.words.take();
        let args = self.call_arguments()?;
        let child = if generator.is_bounded {
            let slot = self.b.alloca(self.b.module().frame(generator.id)?)?;
            self.b.start(slot, &args)?;
            slot
        } else {
            self.b.new_child(generator.id, &args)?
        };
        self.b.begin_guarded();
        self.consume(name, child.into(), waiting)?;
        self.b.begin_finally()?;
        let cancel = |b: &mut FunctionBuilder| b.raise(child, &protocol(), CANCELLED).map(drop);
        self.b.if_then(waiting, |b| b.try_catch(cancel, |_, _| Ok(())))?;
        if !generator.is_bounded {
            self.b.free(child)?;
        }
        Ok(self.b.end_try()?)
    }

    /// Runs the block for each value of `child`. Meanwhile `waiting` says whether that has not finished.
    fn consume(&mut self, name: &'a str, child: Operand, waiting: Var) -> Result<(), Error> {
        let this = self.b.begin_loop()?;
        self.b.write(waiting, false)?;
        let stepped = self.b.step(child, &protocol(), &[0.into()])?;
        self.b.write(waiting, stepped.more)?;
        self.b.break_unless(this, stepped.more)?;
        self.declare(name, stepped.yielded[0].into())?;
        self.loops.push(this);
        self.block()?;
        self.loops.pop();
        self.scope.pop();
        Ok(self.b.end_loop()?)
    }
}
