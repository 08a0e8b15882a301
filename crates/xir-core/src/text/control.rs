//! Reading the instructions that hand over control: calls, `resume`, and those on children.

use super::body::Body;
use super::cursor::{Cursor, Result};
use super::outline::{Global, protocol};
use crate::Scalar::{Bool, I64};
use crate::{Callee, Func, Op, Outcome, Scalar, ShapeData, StepKind, Type, Value};

/// The names before the `=` of a line, and whether a `try` follows them.
#[derive(Clone, Copy)]
pub(super) struct Named<'a, 'n> {
    pub(super) names: &'n [Cursor<'a>],
    pub(super) catches: bool,
}

impl<'a> Body<'a, '_> {
    pub(super) fn call(&mut self, named: Named<'a, '_>, line: &mut Cursor<'a>) -> Result<Op> {
        let (name, callee, mut operands) = self.callee(line)?;
        let types = self.module.signature(callee).results.clone();
        count(named, types.len(), name)?;
        operands.extend(self.arguments(line, callee, name)?);
        Ok(Op::invoke(callee, operands, self.outcome(named, &types, name)?))
    }

    pub(super) fn new_child(&mut self, result: Cursor<'a>, line: &mut Cursor<'a>) -> Result<Op> {
        let (name, callee, mut operands) = self.callee(line)?;
        operands.extend(self.arguments(line, callee, name)?);
        Ok(Op::new_child(self.define(result, I64)?, callee, operands))
    }

    /// Reads the operands of a `start`. They take their types from the slot's, which must be known by now.
    pub(super) fn start(&mut self, mut line: Cursor<'a>) -> Result<(Op, Cursor<'a>)> {
        let name = line.name('%')?;
        let slot = self.mention(name);
        let ty = self.func.values.ty(slot);
        let Some(&ShapeData::Frame(coro)) = ty.pointee().map(|shape| self.module.shapes.data(shape)) else {
            let has = self.module.shapes.show(ty);
            return Err(
                name.fault(format_args!("{} has type {has}, but a ref to a frame is needed here", name.text))
            );
        };
        Ok((Op::start(slot, self.arguments(&mut line, coro.into(), name)?), line))
    }

    pub(super) fn step(
        &mut self,
        named: Named<'a, '_>,
        (kind, opcode): (StepKind, Cursor<'a>),
        line: &mut Cursor<'a>,
    ) -> Result<Op> {
        let child = if line.text.starts_with('%') { self.variable(line) } else { self.operand(line, I64) }?;
        // The protocol, which follows the operands, gives them their types.
        let mut operands = *line;
        line.expect("(").and_then(|()| line.skip_past(')'))?;
        let protocol = protocol(line)?;
        let given = if kind == StepKind::Send { &protocol.takes[..] } else { &[I64] };
        let args = self.parenthesised(
            &mut operands,
            &given.iter().map(|&ty| ty.into()).collect::<Vec<_>>(),
            opcode,
        )?;
        let outcome = self.outcome(named, &protocol.step_results().collect::<Vec<_>>(), opcode)?;
        Ok(Op::step(kind, child, args, protocol, outcome))
    }

    /// The results of a `resume`. Whether its token is a `yield`'s may not be known yet, so the names decide,
    /// and the verifier holds them against the token.
    pub(super) fn receive(&mut self, named: Named<'a, '_>, opcode: Cursor<'a>) -> Result<Op> {
        let sent = named.names.len() > 2 * usize::from(named.catches);
        let types = if sent { self.func.takes.clone() } else { Vec::new() };
        Ok(Op::Receive(Box::new(self.outcome(named, &types, opcode)?)))
    }

    /// Defines the results of an instruction that gives `types`.
    fn outcome(&mut self, named: Named<'a, '_>, types: &[Scalar], giver: Cursor) -> Result<Outcome> {
        count(named, types.len(), giver)?;
        let (caught, own) = match named.names {
            [threw, thrown, own @ ..] if named.catches => {
                (Some([self.define(*threw, Bool)?, self.define(*thrown, I64)?]), own)
            }
            own => (None, own),
        };
        let results = own.iter().zip(types).map(|(&name, &ty)| self.define(name, ty));
        Ok(Outcome::new(caught, results.collect::<Result<Vec<_>>>()?))
    }

    /// `@f` or `@t[i]`, with the index as the first operand.
    fn callee(&mut self, line: &mut Cursor<'a>) -> Result<(Cursor<'a>, Callee, Vec<Value>)> {
        let name = line.name('@')?;
        if let Some(&Global::FuncTable(table)) = self.globals.get(name.text) {
            let index = line.expect("[").and_then(|()| self.operand(line, I64))?;
            return line.expect("]").map(|()| (name, table.into(), vec![index]));
        }
        let func: Func = self.globals.func(name)?;
        Ok((name, func.into(), Vec::new()))
    }

    fn arguments(&mut self, line: &mut Cursor<'a>, callee: Callee, name: Cursor) -> Result<Vec<Value>> {
        let params: Vec<Type> = self.module.signature(callee).param_types().collect();
        self.parenthesised(line, &params, name)
    }

    pub(super) fn parenthesised(
        &mut self,
        line: &mut Cursor<'a>,
        types: &[Type],
        taker: Cursor,
    ) -> Result<Vec<Value>> {
        line.expect("(")?;
        let values = self.operands(line, types, taker)?;
        line.expect(")").map(|()| values)
    }
}

/// Checks that all the results are named, or none without `try`.
fn count(Named { names, catches }: Named, own: usize, giver: Cursor) -> Result<()> {
    let (gives, named) = (own + 2 * usize::from(catches), names.len());
    if named == gives || named == 0 && !catches {
        return Ok(());
    }
    let under = if catches { "under `try`, " } else { "" };
    Err(giver.fault(format_args!("{under}{} gives {gives} result(s), but {named} are named", giver.text)))
}
