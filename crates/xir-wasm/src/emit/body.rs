//! One function: its operand stack, its locals, and the loop over its instructions.
//!
//! The body has been validated, so the stacks hold what each instruction takes.

use std::num::NonZeroU16;

use wasmparser::{FunctionBody, Operator};
use xir_core::build::{FunctionBuilder, Operand, Val, Var};
use xir_core::{CastOp, CmpOp, Const, Pos, Scalar, TrapKind};

use super::control::Frame;
use super::{Context, access};
use crate::error::{Error, Result};
use crate::graph::Node;
use crate::names::spell;
use crate::read::{literal, scalar};

/// An entry of the operand stack.
#[derive(Clone, Copy, Debug)]
pub(super) enum Slot {
    Value(Val),
    Literal(Const),
    /// An `i32` that is 0 or 1, as a `bool`. Most go straight to a branch.
    Flag(Val),
}

pub(super) struct Body<'a> {
    pub(super) cx: &'a Context<'a>,
    pub(super) b: FunctionBuilder<'a>,
    function: u32,
    pub(super) stack: Vec<Slot>,
    pub(super) frames: Vec<Frame<'a>>,
    /// In code that cannot run, how many constructs it has opened.
    pub(super) dead: Option<u32>,
    /// The types of the locals, each with the index after its run. A variable is made when it is first used.
    runs: Vec<(u32, Scalar)>,
    locals: Vec<Option<Var>>,
    pub(super) instance: Option<Val>,
    /// A copy of the limit, if this function needs it and memory can grow.
    pub(super) limit: Option<Var>,
    source: Option<NonZeroU16>,
    offset: u64,
}

pub(super) fn define(cx: &Context<'_>, function: u32, index: usize) -> Result {
    let node = Node::from_u32(function);
    let (mut b, instance, params) = cx.begin(node)?;
    let limit = (cx.graph.growable && cx.facts[index].memory).then(|| b.var(Scalar::I64));
    let mut body = Body {
        cx,
        b,
        function,
        stack: Vec::new(),
        frames: vec![Frame::function(&cx.wasm.signature(function).results)],
        dead: None,
        runs: Vec::new(),
        locals: Vec::new(),
        instance,
        limit,
        source: cx.sources[node],
        offset: 0,
    };
    let code = &cx.wasm.bodies[index];
    body.declare_locals(code).map_err(Error::invalid)?;
    for (param, local) in params.into_iter().zip(0..) {
        let var = body.local(local)?;
        body.name_local(param, local)?;
        body.b.write(var, param)?;
    }
    body.reload_limit()?;
    let mut ops = code.get_operators_reader().map_err(Error::invalid)?;
    while !ops.eof() {
        let op;
        (op, body.offset) = ops.read_with_offset().map_err(Error::invalid)?;
        body.instruction(&op)?;
    }
    Ok(body.b.finish()?)
}

impl Body<'_> {
    fn instruction(&mut self, op: &Operator<'_>) -> Result {
        use Operator::*;
        if self.skips(op) {
            return Ok(());
        }
        match *op {
            Nop => {}
            Unreachable => {
                self.located(|b| b.trap(TrapKind::User, 0))?;
                self.dead = Some(0);
            }
            Block { blockty } => self.block(blockty),
            Loop { blockty } => self.repeat(blockty)?,
            If { blockty } => self.when(blockty)?,
            Else => self.otherwise()?,
            End => self.end()?,
            Br { relative_depth } => self.br(relative_depth)?,
            BrIf { relative_depth } => self.br_if(relative_depth)?,
            BrTable { ref targets } => self.br_table(targets)?,
            Return => self.br(self.frames.len() as u32 - 1)?,
            Call { function_index } => self.call(function_index)?,
            CallIndirect { type_index, table_index } => self.call_indirect(table_index, type_index)?,
            Drop => _ = self.pop_slot(),
            Select | TypedSelect { .. } => {
                let (cond, no, yes) = (self.pop_flag()?, self.pop()?, self.pop()?);
                let chosen = self.b.select(cond, yes, no)?;
                self.push(chosen);
            }
            LocalGet { local_index } => {
                let value = self.local(local_index).and_then(|var| Ok(self.b.read(var)?))?;
                self.push(value);
            }
            LocalSet { local_index } => _ = self.set_local(local_index)?,
            LocalTee { local_index } => self.set_local(local_index).map(|slot| self.stack.push(slot))?,
            GlobalGet { global_index } => self.global_get(global_index)?,
            GlobalSet { global_index } => self.global_set(global_index)?,
            MemorySize { .. } => self.pages().map(|pages| self.stack.push(pages))?,
            MemoryGrow { .. } => self.memory_grow()?,
            MemoryCopy { .. } => self.memory_copy()?,
            MemoryFill { .. } => self.memory_fill()?,
            MemoryInit { data_index, .. } => self.memory_init(data_index)?,
            DataDrop { data_index } => self.data_drop(data_index)?,
            _ => match (literal(op), access(op)) {
                (Some(value), _) => self.stack.push(Slot::Literal(value)),
                (_, Some(access)) => self.access(access)?,
                _ => self.numeric(op)?,
            },
        }
        Ok(())
    }

    fn declare_locals(&mut self, code: &FunctionBody<'_>) -> wasmparser::Result<()> {
        self.runs.extend((1..).zip(self.cx.wasm.signature(self.function).params.iter().copied()));
        let mut end = self.runs.len() as u32;
        for run in code.get_locals_reader()? {
            let (count, ty) = run?;
            end += count;
            self.runs.extend(scalar(ty).map(|ty| (end, ty)));
        }
        Ok(())
    }

    fn local(&mut self, index: u32) -> Result<Var> {
        if let Some(&Some(var)) = self.locals.get(index as usize) {
            return Ok(var);
        }
        let var = self.b.var(self.runs[self.runs.partition_point(|&(end, _)| end <= index)].1);
        self.locals.resize(self.locals.len().max(index as usize + 1), None);
        self.locals[index as usize] = Some(var);
        self.name_local(var, index).map(|()| var)
    }

    /// Names matter where they explain a frame.
    fn name_local(&mut self, value: impl Into<Operand>, index: u32) -> Result {
        if self.cx.graph.effects[Node::from_u32(self.function)].suspends {
            let given = self.cx.wasm.local_names.get(&(self.function, index));
            self.b.name(value, &given.map_or_else(|| format!("local{index}"), |name| spell(name)))?;
        }
        Ok(())
    }

    fn set_local(&mut self, index: u32) -> Result<Slot> {
        let (var, slot) = (self.local(index)?, self.pop_slot());
        if let Slot::Value(value) = slot {
            self.name_local(value, index)?;
        }
        let value = self.operand(slot)?;
        self.b.write(var, value)?;
        Ok(slot)
    }

    /// Gives what `build` adds the position of the current instruction.
    pub(super) fn located<T, E>(
        &mut self,
        build: impl FnOnce(&mut FunctionBuilder<'_>) -> Result<T, E>,
    ) -> Result<T>
    where
        Error: From<E>,
    {
        self.b.set_pos(self.source.zip(self.offset.try_into().ok()).map(|(it, line)| Pos::new(it, line, 0)));
        let built = build(&mut self.b);
        self.b.set_pos(None);
        Ok(built?)
    }

    /// Goes on only if `holds`; `otherwise` builds the trap.
    pub(super) fn require(
        &mut self,
        holds: Val,
        otherwise: impl FnOnce(&mut FunctionBuilder<'_>) -> xir_core::build::Result,
    ) -> Result {
        let (good, bad) = (self.b.block(), self.b.block());
        self.b.br(holds, good, bad)?;
        self.b.switch_to(bad)?;
        self.located(otherwise)?;
        Ok(self.b.switch_to(good)?)
    }

    pub(super) fn push(&mut self, value: Val) {
        self.stack.push(Slot::Value(value));
    }

    pub(super) fn pop_slot(&mut self) -> Slot {
        self.stack.pop().expect("a valid body has its operands")
    }

    pub(super) fn pop(&mut self) -> Result<Operand> {
        let slot = self.pop_slot();
        self.operand(slot)
    }

    /// Pops an `i32`, and gives whether it is not 0.
    pub(super) fn pop_flag(&mut self) -> Result<Operand> {
        Ok(match self.pop_slot() {
            Slot::Flag(flag) => flag.into(),
            Slot::Literal(value) => (value.bits() != 0).into(),
            Slot::Value(value) => self.b.compare(CmpOp::Ne, value, 0)?.into(),
        })
    }

    /// Pops an unsigned `i32`, and gives it plus `offset` as an `i64`.
    pub(super) fn pop_wide(&mut self, offset: u64) -> Result<Operand> {
        let wide = match self.pop_slot() {
            Slot::Literal(value) => return Ok(Const::new(Scalar::I64, value.bits() + offset).into()),
            Slot::Value(value) | Slot::Flag(value) => self.b.cast(CastOp::Zext, value, Scalar::I64)?,
        };
        Ok(if offset == 0 { wide } else { self.b.binary(xir_core::BinOp::Add, wide, offset)? }.into())
    }

    /// The top `count` operands, which stay on the stack.
    pub(super) fn peek(&mut self, count: usize) -> Result<Vec<Operand>> {
        (self.stack.len() - count..self.stack.len()).map(|at| self.operand(self.stack[at])).collect()
    }

    pub(super) fn take(&mut self, count: usize) -> Result<Vec<Operand>> {
        let operands = self.peek(count)?;
        self.stack.truncate(self.stack.len() - count);
        Ok(operands)
    }

    pub(super) fn operand(&mut self, slot: Slot) -> Result<Operand> {
        Ok(match slot {
            Slot::Value(value) => value.into(),
            Slot::Literal(value) => value.into(),
            Slot::Flag(flag) => self.b.cast(CastOp::Zext, flag, Scalar::I32)?.into(),
        })
    }
}
