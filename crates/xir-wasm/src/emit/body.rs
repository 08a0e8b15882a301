//! One function: its operand stack, and the loop over its instructions.
//!
//! The body has been validated, so the stacks hold what each instruction takes.

use std::num::NonZeroU16;

use wasmparser::Operator;
use xir_core::build::{FunctionBuilder, Operand, Val, Var};
use xir_core::{CastOp, CmpOp, Const, Pos, Scalar, TrapKind};

use super::calls::Position::{Inner, Tail};
use super::control::Frame;
use super::exceptions::Try;
use super::locals::Locals;
use super::{Context, access};
use crate::constant::literal;
use crate::error::{Error, Result};
use crate::graph::Node;
use crate::scan::Facts;
use crate::tails::Member;

/// An entry of the operand stack. An `exnref` takes one for each of its words.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Slot {
    Value(Val),
    Literal(Const),
    /// An `i32` that is 0 or 1, as a `bool`. Most go straight to a branch.
    Flag(Val),
    /// What a local holds now. Most are used at once, and so need no copy: see [`Body::settle`].
    Local(Var),
}

pub(super) struct Body<'a> {
    pub(super) cx: &'a Context<'a>,
    pub(super) b: FunctionBuilder<'a>,
    pub(super) function: u32,
    facts: &'a Facts,
    pub(super) stack: Vec<Slot>,
    pub(super) frames: Vec<Frame<'a>>,
    /// In code that cannot run, how many constructs it has opened.
    pub(super) dead: Option<u32>,
    pub(super) tries: Vec<Try>,
    pub(super) locals: Locals<'a>,
    /// The latest entries that were extended to addresses since the last join, each with its result. Code often reads
    /// several fields through one pointer. A call empties this too, lest both forms be live across a suspension.
    pub(super) extended: Vec<(Slot, Val)>,
    /// Its place on a cycle of tail calls, if this is a step of one.
    pub(super) member: Option<Member>,
    pub(super) instance: Option<Val>,
    /// A copy of the limit, if this function needs it and memory can grow.
    pub(super) limit: Option<Var>,
    source: Option<NonZeroU16>,
    offset: u64,
}

pub(super) fn define(cx: &Context<'_>, function: u32, index: usize) -> Result {
    let node = Node::from_u32(function);
    let (code, facts, signature) = (&cx.wasm.bodies[index], &cx.facts[index], cx.wasm.signature(function));
    let member = cx.graph.tails.members[node];
    let (mut b, instance, params) = match member {
        Some(member) => {
            let b = cx.module.define(cx.trampoline(member).steps[member.place as usize])?;
            let instance = b.param(0)?;
            (b, Some(instance), Vec::new())
        }
        None => cx.begin(node)?,
    };
    let limit = (cx.graph.growable && facts.memory).then(|| b.var(Scalar::I64));
    let mut body = Body {
        cx,
        b,
        function,
        facts,
        stack: Vec::new(),
        frames: vec![Frame::function(&signature.results)],
        dead: None,
        tries: Vec::new(),
        locals: Locals::new(cx.wasm, function, code).map_err(Error::invalid)?,
        extended: Vec::new(),
        member,
        instance,
        limit,
        source: cx.sources[node],
        offset: 0,
    };
    body.reload_limit()?;
    match member {
        Some(_) => body.push_transferred(&signature.params)?,
        None => body.stack.extend(params.into_iter().map(Slot::Value)),
    }
    (0..signature.declared.params().len() as u32).rev().try_for_each(|local| body.local_set(local))?;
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
            Unreachable => self.unreachable()?,
            Block { blockty } => self.block(blockty)?,
            Loop { blockty } => self.repeat(blockty)?,
            If { blockty } => self.when(blockty)?,
            Else => self.otherwise()?,
            End => self.end()?,
            Br { relative_depth } => self.br(relative_depth)?,
            BrIf { relative_depth } => self.br_if(relative_depth)?,
            BrTable { ref targets } => self.br_table(targets)?,
            Return => self.leave()?,
            Call { function_index } => self.call(function_index, Inner)?,
            CallIndirect { type_index, table_index } => self.call_indirect(table_index, type_index, Inner)?,
            ReturnCall { function_index } => self.call(function_index, Tail)?,
            ReturnCallIndirect { type_index, table_index } => {
                self.call_indirect(table_index, type_index, Tail)?
            }
            TryTable { ref try_table } => self.try_table(try_table)?,
            Throw { tag_index } => self.throw(tag_index)?,
            ThrowRef => self.throw_ref()?,
            RefNull { .. } => self.ref_null(),
            RefIsNull => self.ref_is_null()?,
            Drop if self.facts.dropped_exceptions.binary_search(&self.offset).is_ok() => {
                self.discard(self.cx.wasm.types.exnref.len());
            }
            Drop => self.discard(1),
            Select => self.select(1)?,
            TypedSelect { ty } => self.select(self.cx.wasm.types.scalars(ty).len())?,
            LocalGet { local_index } => self.local_get(local_index)?,
            LocalSet { local_index } => self.local_set(local_index)?,
            LocalTee { local_index } => _ = self.local_tee(local_index)?,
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

    pub(super) fn unreachable(&mut self) -> Result {
        self.dead = Some(0);
        self.located(|b| b.trap(TrapKind::User, 0))
    }

    /// Chooses between two values that take `count` entries each.
    fn select(&mut self, count: usize) -> Result {
        let (cond, no, yes) = (self.pop_flag()?, self.take(count)?, self.take(count)?);
        yes.into_iter()
            .zip(no)
            .try_for_each(|(yes, no)| Ok(self.b.select(cond, yes, no).map(|it| self.push(it))?))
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
            Slot::Local(var) => self.b.compare(CmpOp::Ne, var, 0)?.into(),
        })
    }

    /// Pops an unsigned `i32`, and gives it plus `offset` as an `i64`.
    pub(super) fn pop_wide(&mut self, offset: u64) -> Result<Operand> {
        let wide = match self.pop_slot() {
            Slot::Literal(value) => return Ok(Const::new(Scalar::I64, value.bits() + offset).into()),
            slot @ (Slot::Value(value) | Slot::Flag(value)) => self.extend(slot, value.into())?,
            slot @ Slot::Local(var) => self.extend(slot, var.into())?,
        };
        Ok(if offset == 0 { wide } else { self.b.binary(xir_core::BinOp::Add, wide, offset)? }.into())
    }

    /// `value`, which `slot` stands for, as an `i64`.
    fn extend(&mut self, slot: Slot, value: Operand) -> Result<Val> {
        const REMEMBERED: usize = 8;
        if let Some(&(_, wide)) = self.extended.iter().find(|known| known.0 == slot) {
            return Ok(wide);
        }
        let wide = self.b.cast(CastOp::Zext, value, Scalar::I64)?;
        if self.extended.len() == REMEMBERED {
            self.extended.remove(0);
        }
        self.extended.push((slot, wide));
        Ok(wide)
    }

    /// The top `count` operands, which stay on the stack.
    pub(super) fn peek(&mut self, count: usize) -> Result<Vec<Operand>> {
        (self.stack.len() - count..self.stack.len()).map(|at| self.operand(self.stack[at])).collect()
    }

    pub(super) fn take(&mut self, count: usize) -> Result<Vec<Operand>> {
        let operands = self.peek(count)?;
        self.discard(count);
        Ok(operands)
    }

    pub(super) fn discard(&mut self, count: usize) {
        self.stack.truncate(self.stack.len() - count);
    }

    pub(super) fn operand(&mut self, slot: Slot) -> Result<Operand> {
        Ok(match slot {
            Slot::Value(value) => value.into(),
            Slot::Literal(value) => value.into(),
            Slot::Local(var) => var.into(),
            Slot::Flag(flag) => self.b.cast(CastOp::Zext, flag, Scalar::I32)?.into(),
        })
    }
}
