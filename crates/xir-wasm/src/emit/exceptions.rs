//! `try_table`, `throw` and `throw_ref`. [`crate::exception`] has the layout of an exception.

use wasmparser::{Catch, TryTable};
use xir_core::Scalar::{I32, I64};
use xir_core::build::{Label, Operand, Val};
use xir_core::{BinOp, CastOp, CmpOp, Const, Scalar, TrapKind};

use super::body::{Body, Slot};
use crate::error::Result;
use crate::exception::{NOT_NULL, TAG_SHIFT, split};
use crate::trap;

/// An open `try_table` that has clauses.
pub(super) struct Try {
    /// How many constructs are open inside it and outside, itself included.
    depth: usize,
    clauses: Vec<Catch>,
    /// Where throws land, with the thrown value. It exists only once something can throw.
    landing: Option<(Label, Val)>,
}

impl<'a> Body<'a> {
    pub(super) fn try_table(&mut self, table: &TryTable) -> Result {
        self.block(table.ty)?;
        if !table.catches.is_empty() {
            self.tries.push(Try { depth: self.frames.len(), clauses: table.catches.clone(), landing: None });
        }
        Ok(())
    }

    /// Where a throw goes from here, unless it leaves the function.
    pub(super) fn handler(&mut self) -> Option<Label> {
        let landing = self.tries.last_mut()?.landing.get_or_insert_with(|| {
            let (label, params) = self.b.block_with(&[I64]);
            (label, params[0])
        });
        Some(landing.0)
    }

    /// If the innermost construct is a `try_table`, which now ends, builds the choice among its clauses.
    pub(super) fn end_try(&mut self) -> Result {
        let ended = self.tries.pop_if(|it| it.depth == self.frames.len());
        let Some(Try { clauses, landing: Some((landing, thrown)), .. }) = ended else { return Ok(()) };
        let interrupted = self.b.current();
        self.b.switch_to(landing)?;
        self.reload_limit()?;
        let number = self.b.binary(BinOp::Lshr, thrown, TAG_SHIFT)?;
        for clause in clauses {
            let (tag, keeps, label) = match clause {
                Catch::One { tag, label } => (Some(tag), false, label),
                Catch::OneRef { tag, label } => (Some(tag), true, label),
                Catch::All { label } => (None, false, label),
                Catch::AllRef { label } => (None, true, label),
            };
            let (height, next) = (self.stack.len(), tag.map(|tag| self.match_tag(number, tag)).transpose()?);
            tag.map_or(Ok(()), |tag| self.push_payload(tag, thrown))?;
            if keeps {
                let first = self.b.binary(BinOp::Xor, thrown, NOT_NULL)?;
                self.push(first);
                self.push_transferred(&self.cx.wasm.types.exnref[1..])?;
            }
            // A clause's label is counted from outside its `try_table`.
            let target = self.target(label + 1)?;
            self.b.jump(target)?;
            self.stack.truncate(height);
            let Some(next) = next else { break };
            self.b.switch_to(next)?;
        }
        if self.b.current().is_some() {
            self.raise(thrown.into())?;
        }
        Ok(interrupted.map_or(Ok(()), |label| self.b.switch_to(label))?)
    }

    /// Goes on where `number` is that of `tag`, and gives the block where it is not.
    fn match_tag(&mut self, number: Val, tag: u32) -> Result<Label> {
        let (yes, no) = (self.b.block(), self.b.block());
        let matches = self.b.compare(CmpOp::Eq, number, self.cx.wasm.tags[tag as usize].number)?;
        self.b.br(matches, yes, no)?;
        self.b.switch_to(yes)?;
        Ok(no)
    }

    fn payload(&self, tag: u32) -> (Option<Scalar>, &'a [Scalar]) {
        split(&self.cx.wasm.types[self.cx.wasm.tags[tag as usize].ty].params)
    }

    fn push_payload(&mut self, tag: u32, thrown: Val) -> Result {
        let (first, further) = self.payload(tag);
        if let Some(ty) = first {
            let bits = self.b.cast(CastOp::Trunc, thrown, I32)?;
            let value = if ty == I32 { bits } else { self.b.cast(CastOp::Bitcast, bits, ty)? };
            self.push(value);
        }
        self.push_transferred(further)
    }

    pub(super) fn throw(&mut self, tag: u32) -> Result {
        let (first, further) = self.payload(tag);
        self.transfer(further)?;
        let mut thrown =
            Const::new(I64, u64::from(self.cx.wasm.tags[tag as usize].number) << TAG_SHIFT).into();
        if let Some(ty) = first {
            let value = self.pop()?;
            let bits = if ty == I32 { value } else { self.b.cast(CastOp::Bitcast, value, I32)?.into() };
            let low = self.b.cast(CastOp::Zext, bits, I64)?;
            thrown = self.b.binary(BinOp::Or, low, thrown)?.into();
        }
        self.dead = Some(0);
        self.raise(thrown)
    }

    pub(super) fn throw_ref(&mut self) -> Result {
        self.transfer(&self.cx.wasm.types.exnref[1..])?;
        let first = self.pop()?;
        let is_exception = self.b.compare(CmpOp::Ne, first, 0)?;
        self.require(is_exception, |b| b.trap(TrapKind::User, trap::NULL_EXCEPTION))?;
        let thrown = self.b.binary(BinOp::Xor, first, NOT_NULL)?;
        self.dead = Some(0);
        self.raise(thrown.into())
    }

    fn raise(&mut self, thrown: Operand) -> Result {
        match self.handler() {
            Some(handler) => Ok(self.b.jump(handler.with([thrown]))?),
            None => self.located(|b| b.throw(thrown)),
        }
    }

    pub(super) fn ref_null(&mut self) {
        self.stack.extend(self.cx.wasm.types.exnref.iter().map(|&ty| Slot::Literal(Const::new(ty, 0))));
    }

    pub(super) fn ref_is_null(&mut self) -> Result {
        let words = self.take(self.cx.wasm.types.exnref.len())?;
        self.stack.push(Slot::Flag(self.b.compare(CmpOp::Eq, words[0], 0)?));
        Ok(())
    }
}
