//! Structured control flow as plain blocks. Values that a branch carries are block parameters.

use wasmparser::{BlockType, BrTable, Operator};
use xir_core::Scalar;
use xir_core::build::{Label, Target, Val};

use super::body::{Body, Slot};
use super::trampolines::DONE;
use crate::error::{Error, Result};

/// An open `block`, `loop`, `if` or `try_table`, or the function itself.
pub(super) struct Frame<'a> {
    /// The height of the stack below its parameters.
    height: usize,
    /// The types that a branch to it carries.
    carried: &'a [Scalar],
    /// Where such a branch goes. An end gets a block only once something branches there.
    target: Option<(Label, Vec<Val>)>,
    is_loop: bool,
    /// For an `if` before its `else`: that arm's block, and the parameters that it starts with.
    otherwise: Option<(Label, Vec<Slot>)>,
}

impl<'a> Frame<'a> {
    pub(super) fn function(results: &'a [Scalar]) -> Self {
        Self { height: 0, carried: results, target: None, is_loop: false, otherwise: None }
    }
}

impl<'a> Body<'a> {
    /// Whether `op` cannot run, and does not end the code that cannot.
    pub(super) fn skips(&mut self, op: &Operator<'_>) -> bool {
        let Some(depth) = &mut self.dead else { return false };
        match op {
            Operator::Else | Operator::End if *depth == 0 => return false,
            Operator::Block { .. }
            | Operator::Loop { .. }
            | Operator::If { .. }
            | Operator::TryTable { .. } => *depth += 1,
            Operator::End => *depth -= 1,
            _ => {}
        }
        true
    }

    /// The parameters and the results of `ty`.
    fn block_type(&self, ty: BlockType) -> (&'a [Scalar], &'a [Scalar]) {
        match ty {
            BlockType::Empty => (&[], &[]),
            BlockType::Type(ty) => (&[], self.cx.wasm.types.scalars(ty)),
            BlockType::FuncType(ty) => {
                let signature = &self.cx.wasm.types[ty];
                (&signature.params, &signature.results)
            }
        }
    }

    fn frame(&mut self, ty: BlockType) -> Result<Frame<'a>> {
        self.settle()?;
        let (params, results) = self.block_type(ty);
        Ok(Frame { height: self.stack.len() - params.len(), ..Frame::function(results) })
    }

    pub(super) fn block(&mut self, ty: BlockType) -> Result {
        self.frame(ty).map(|frame| self.frames.push(frame))
    }

    pub(super) fn repeat(&mut self, ty: BlockType) -> Result {
        let (frame, (carried, _)) = (self.frame(ty)?, self.block_type(ty));
        let (head, params) = self.b.block_with(carried);
        let args = self.take(carried.len())?;
        self.b.jump(head.with(args))?;
        self.enter(head, params)?;
        self.frames.push(Frame { carried, target: Some((head, Vec::new())), is_loop: true, ..frame });
        Ok(())
    }

    pub(super) fn when(&mut self, ty: BlockType) -> Result {
        let (cond, yes, no) = (self.pop_flag()?, self.b.block(), self.b.block());
        let frame = self.frame(ty)?;
        self.b.br(cond, yes, no)?;
        self.frames.push(Frame { otherwise: Some((no, self.stack[frame.height..].to_vec())), ..frame });
        Ok(self.b.switch_to(yes)?)
    }

    /// Passes to the second arm of the innermost construct, if it is an `if` in its first.
    pub(super) fn otherwise(&mut self) -> Result {
        let Some(Frame { height, otherwise, .. }) = self.frames.last_mut() else { return Ok(()) };
        let (height, Some((label, params))) = (*height, otherwise.take()) else { return Ok(()) };
        if self.dead.is_none() {
            self.br(0)?;
        }
        self.stack.truncate(height);
        self.stack.extend(params);
        self.enter(label, Vec::new())
    }

    pub(super) fn end(&mut self) -> Result {
        self.end_try()?;
        self.otherwise()?;
        let joins = |frame: &Frame<'_>| frame.target.is_some() && !frame.is_loop;
        if self.dead.is_none() && (self.frames.len() == 1 || self.frames.last().is_some_and(joins)) {
            self.br(0)?;
        }
        let Some(Frame { height, target: Some((label, results)), .. }) = self.frames.pop().filter(joins)
        else {
            return Ok(());
        };
        self.stack.truncate(height);
        self.enter(label, results)?;
        if self.frames.is_empty() { self.ret(self.stack.len()) } else { Ok(()) }
    }

    /// Goes on at `label`, which the code just before need not dominate.
    fn enter(&mut self, label: Label, params: Vec<Val>) -> Result {
        self.extended.clear();
        self.stack.extend(params.into_iter().map(Slot::Value));
        self.dead = None;
        Ok(self.b.switch_to(label)?)
    }

    fn ret(&mut self, results: usize) -> Result {
        let results = self.take(results)?;
        Ok(self.b.ret(self.member.map(|_| DONE.into()).into_iter().chain(results))?)
    }

    /// Returns from the function.
    pub(super) fn leave(&mut self) -> Result {
        self.br(self.frames.len() as u32 - 1)
    }

    /// A branch out of `depth` constructs, with the operands that it carries.
    pub(super) fn target(&mut self, depth: u32) -> Result<Target> {
        let at = self.frames.len() - 1 - depth as usize;
        let Frame { carried, target, .. } = &mut self.frames[at];
        let (count, label) = (carried.len(), target.get_or_insert_with(|| self.b.block_with(carried)).0);
        Ok(label.with(self.peek(count)?))
    }

    pub(super) fn br(&mut self, depth: u32) -> Result {
        self.dead = Some(0);
        if depth as usize == self.frames.len() - 1 {
            return self.ret(self.frames[0].carried.len());
        }
        let target = self.target(depth)?;
        Ok(self.b.jump(target)?)
    }

    pub(super) fn br_if(&mut self, depth: u32) -> Result {
        let (cond, target, next) = (self.pop_flag()?, self.target(depth)?, self.b.block());
        self.b.br(cond, target, next)?;
        Ok(self.b.switch_to(next)?)
    }

    pub(super) fn br_table(&mut self, table: &BrTable<'_>) -> Result {
        let (index, default) = (self.pop()?, self.target(table.default())?);
        let mut cases = Vec::new();
        for (depth, case) in table.targets().zip(0..) {
            let depth = depth.map_err(Error::invalid)?;
            if depth != table.default() {
                cases.push((case, self.target(depth)?));
            }
        }
        self.dead = Some(0);
        Ok(self.b.switch(index, default, cases)?)
    }
}
