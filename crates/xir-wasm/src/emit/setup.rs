//! Instantiation, as a function that every root calls first.

use wasmparser::TypeRef;
use xir_core::Scalar::I64;
use xir_core::build::{FunctionBuilder, Operand, Val};
use xir_core::{BinOp, CastOp, CmpOp, Func, FuncKind, TrapKind};

use super::memory::NO_LIMIT;
use super::{Context, INSTANCE, kind};
use crate::constant::{Init, Step};
use crate::error::Result;
use crate::graph::{Effects, Node};
use crate::layout::LIMIT;
use crate::names::Names;
use crate::types::scalar;
use crate::{Global, trap};

pub(super) const NAME: &str = "wasm.setup";

impl Context<'_> {
    /// What setting up can do.
    pub(super) fn setup_effects(&self) -> Effects {
        self.wasm
            .starters()
            .map(|it| self.graph.effects[Node::from_u32(it)])
            .fold(Effects::default(), Effects::join)
    }

    /// The function that sets up a new instance, and does nothing to any other.
    pub(super) fn define_setup(&self, names: &mut Names) -> Result<Func> {
        let func = self.module.declare(NAME, kind(self.setup_effects()), &[INSTANCE], &[])?;
        let mut b = self.module.define(func)?;
        let (instance, end) = (b.param(0)?, self.end_of(self.memory().min));
        b.name(instance, "instance")?;

        let (new, done) = (b.block(), b.block());
        let limit = b.peek(I64, instance, LIMIT, NO_LIMIT)?;
        b.switch(limit, done, [(0, new)])?;
        b.switch_to(new)?;
        let len = b.len(instance)?;
        let sized = b.compare(if self.graph.growable { CmpOp::Uge } else { CmpOp::Eq }, len, end)?;
        require(&mut b, sized, TrapKind::Bounds, trap::INSTANCE_SIZE)?;
        if self.tables.overflow {
            b.trap(TrapKind::Bounds, 0)?;
        }
        self.write_globals(&mut b, instance, names)?;
        self.write_data(&mut b, instance, end)?;
        b.poke(I64, instance, LIMIT, end, NO_LIMIT)?;
        for start in self.wasm.starters() {
            self.call(&mut b, Node::from_u32(start), Some(instance), [] as [Val; 0])?;
        }
        b.jump(done)?;
        b.switch_to(done)?;
        b.ret_void()?;
        b.finish()?;
        Ok(func)
    }

    fn write_globals(&self, b: &mut FunctionBuilder<'_>, instance: Val, names: &mut Names) -> Result {
        let mut imports = self.wasm.imports.iter().filter(|import| matches!(import.ty, TypeRef::Global(_)));
        for (declared, index) in self.wasm.globals.iter().zip(0..) {
            let import = imports.next().filter(|_| declared.init.value().is_none());
            // An `exnref` starts as null, which is zeros.
            let Some((ty, slot)) = scalar(declared.ty).zip(self.layout.globals[index]) else { continue };
            let value = match import {
                Some(import) => {
                    let getter =
                        self.module.declare(&names.claim(&import.path()), FuncKind::Extern, &[], &[ty])?;
                    b.call(getter, &[])?[0].into()
                }
                None => self.initial(b, instance, &declared.init)?,
            };
            b.poke(ty, instance, slot, value, NO_LIMIT)?;
        }
        Ok(())
    }

    fn write_data(&self, b: &mut FunctionBuilder<'_>, instance: Val, end: u64) -> Result {
        for (data, &table) in self.wasm.data.iter().zip(&self.data) {
            let Some(offset) = &data.offset else { continue };
            let count = data.bytes.len() as u64;
            if let Some(at) = offset.value().map(|offset| self.layout.header + offset.bits()) {
                match at + count <= end {
                    true => b.init(instance, at, table, 0, count)?,
                    false => b.trap(TrapKind::Bounds, 0)?,
                }
                continue;
            }
            let offset = self.initial(b, instance, offset)?;
            let offset = b.cast(CastOp::Zext, offset, I64)?;
            let at = b.binary(BinOp::Add, offset, self.layout.header)?;
            let past = b.binary(BinOp::Add, at, count)?;
            let fits = b.compare(CmpOp::Ule, past, end)?;
            require(b, fits, TrapKind::Bounds, 0)?;
            b.init(instance, at, table, 0, count)?;
        }
        Ok(())
    }

    /// The value of a constant expression whose type is a number.
    fn initial(&self, b: &mut FunctionBuilder<'_>, instance: Val, init: &Init) -> Result<Operand> {
        const VALID: &str = "a valid expression has its operands, and they are numbers";
        let mut stack: Vec<Operand> = init.value().map(Operand::from).into_iter().collect();
        for &step in init.steps() {
            let value = match step {
                Step::Value(value) => value.into(),
                Step::Global(index) => match self.global(index).expect(VALID) {
                    Global { value, slot: Some(slot), .. } => {
                        b.peek(value.ty(), instance, slot, NO_LIMIT)?.into()
                    }
                    Global { value, .. } => value.into(),
                },
                Step::Binary(op) => {
                    let (last, first) = stack.pop().zip(stack.pop()).expect(VALID);
                    b.binary(op, first, last)?.into()
                }
            };
            stack.push(value);
        }
        Ok(stack.pop().expect(VALID))
    }
}

/// Goes on only if `holds`, and else traps.
pub(super) fn require(b: &mut FunctionBuilder<'_>, holds: Val, kind: TrapKind, code: u32) -> Result {
    let (good, bad) = (b.block(), b.block());
    b.br(holds, good, bad)?;
    b.switch_to(bad)?;
    b.trap(kind, code)?;
    Ok(b.switch_to(good)?)
}
