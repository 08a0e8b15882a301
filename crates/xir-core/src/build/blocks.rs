//! Plain blocks and their terminators.

use smallvec::SmallVec;

use super::throwing::Exit;
use super::{Error, FunctionBuilder, Label, Operand, Result, Val};
use crate::{Block, Edge, Scalar, Switch, Term, TrapKind, Type};

/// Where a branch goes: a bare [`Label`], or [`Label::with`] arguments.
#[derive(Clone, Debug)]
pub struct Target {
    label: Label,
    args: Vec<Operand>,
}

impl Label {
    /// A branch to this block that passes `args`.
    pub fn with(self, args: impl IntoIterator<Item: Into<Operand>>) -> Target {
        Target { label: self, args: args.into_iter().map(Into::into).collect() }
    }
}

impl From<Label> for Target {
    fn from(label: Label) -> Self {
        Self { label, args: Vec::new() }
    }
}

/// Blocks and terminators.
impl FunctionBuilder<'_> {
    /// A new, empty block. The current block stays as it is.
    pub fn block(&mut self) -> Label {
        Label(self.owner, self.func.add_block())
    }

    /// A new block with parameters, and their values.
    pub fn block_with(&mut self, params: &[Scalar]) -> (Label, Vec<Val>) {
        let label = self.block();
        self.func.blocks[label.1].params = params.iter().map(|&ty| self.func.values.var(ty)).collect();
        (label, self.func.blocks[label.1].params.iter().map(|&param| self.val(param)).collect())
    }

    /// Names a block in the printed module.
    pub fn name_block(&mut self, label: Label, name: &str) -> Result {
        self.func.labels.set(self.block_of(label)?, name);
        Ok(())
    }

    /// Continues at the end of `label`, which has no terminator yet. A block that is left may be taken up again.
    pub fn switch_to(&mut self, label: Label) -> Result {
        let block = self.block_of(label)?;
        if self.ended.contains(block) {
            return Err(Error::BlockEnded);
        }
        self.current = Some(block);
        Ok(())
    }

    /// The current block, unless a terminator has just ended it.
    pub fn current(&self) -> Option<Label> {
        self.current.map(|block| Label(self.owner, block))
    }

    /// Ends the block with a jump.
    pub fn jump(&mut self, to: impl Into<Target>) -> Result {
        let edge = self.edge(to.into())?;
        self.end(Term::Jump(edge))
    }

    /// Ends the block with a branch to `yes` if `cond` is true, else to `no`.
    pub fn br(&mut self, cond: impl Into<Operand>, yes: impl Into<Target>, no: impl Into<Target>) -> Result {
        let term =
            Term::Br(self.operand(cond, Scalar::Bool)?, [self.edge(yes.into())?, self.edge(no.into())?]);
        self.end(term)
    }

    /// Ends the block with a choice by an integer. Each case must fit its type, as signed or unsigned.
    pub fn switch(
        &mut self,
        value: impl Into<Operand>,
        default: impl Into<Target>,
        cases: impl IntoIterator<Item = (i64, impl Into<Target>)>,
    ) -> Result {
        let (value, ty) =
            self.operand_with(value, "an integer", |ty| ty.scalar().filter(|ty| ty.is_int()))?;
        let default = self.edge(default.into())?;
        let cases = cases.into_iter().map(|(case, to)| {
            let literal = Operand::from(case).literal(ty).ok_or_else(|| self.mismatch(ty, case))?;
            Ok((literal.bits(), self.edge(to.into())?))
        });
        let cases = cases.collect::<Result<Vec<_>>>()?;
        self.end(Term::Switch(Switch::new(value, default, cases)))
    }

    /// Ends the block by returning `values`.
    pub fn ret(&mut self, values: impl IntoIterator<Item: Into<Operand>>) -> Result {
        let values: SmallVec<[Operand; 2]> = values.into_iter().map(Into::into).collect();
        let values = self.scalars("results", &values, &SmallVec::<[_; 8]>::from_slice(&self.func.results))?;
        self.leave(Exit::Return, values)
    }

    /// Ends the block by returning from a function that has no results.
    pub fn ret_void(&mut self) -> Result {
        self.ret([] as [Operand; 0])
    }

    /// Ends the block with a trap. A `code` of 0 is none.
    pub fn trap(&mut self, kind: TrapKind, code: u32) -> Result {
        self.end(Term::Trap(kind, code))
    }

    pub(super) fn block_of(&self, label: Label) -> Result<Block> {
        self.own(label.0, label.1, "block")
    }

    pub(super) fn edge(&mut self, Target { label, args }: Target) -> Result<Edge> {
        let to = self.block_of(label)?;
        if to == Block::ENTRY {
            return Err(Error::BranchToEntry);
        }
        let types: SmallVec<[Type; 4]> =
            self.func.blocks[to].params.iter().map(|&param| self.func.values.ty(param)).collect();
        let mut edge = Edge::from(to);
        edge.args = self.operands("block arguments", &args, &types)?;
        Ok(edge)
    }

    pub(super) fn end(&mut self, term: Term) -> Result {
        let block = self.current_block();
        self.func.blocks[block].term = term;
        self.func.blocks[block].term_pos = self.pos;
        self.ended.insert(block);
        self.current = None;
        Ok(())
    }
}
