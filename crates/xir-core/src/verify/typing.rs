//! The types of each instruction's operands and results.

use std::fmt::Display;

use super::error::{Fault, refuse};
use super::function::Checker;
use crate::Scalar::{Bool, I8, I64};
use crate::{Callee, Op, Scalar, Shape, ShapeData, Type, Value};

impl Checker<'_> {
    pub(super) fn ty(&self, value: Value) -> impl Display {
        self.module.shapes.show(self.func.values.ty(value))
    }

    #[cold]
    pub(super) fn mismatch(&self, value: Value, wanted: impl Display) -> Fault {
        let name = self.func.show(value);
        Fault::new(&name, format!("{name} has type {}, but {wanted} is needed here", self.ty(value)))
    }

    #[inline]
    pub(super) fn want(&self, values: &[Value], ty: impl Into<Type>) -> Result<(), Fault> {
        let ty = ty.into();
        let wrong = values.iter().find(|&&value| self.func.values.ty(value) != ty);
        wrong.map_or(Ok(()), |&value| Err(self.mismatch(value, self.module.shapes.show(ty))))
    }

    #[inline]
    pub(super) fn scalar(&self, value: Value) -> Result<Scalar, Fault> {
        self.func.values.scalar(value).ok_or_else(|| self.mismatch(value, "a scalar"))
    }

    pub(super) fn pointee(&self, value: Value) -> Result<Shape, Fault> {
        self.func.values.ty(value).pointee().ok_or_else(|| self.mismatch(value, "a ref"))
    }

    /// What `value` points to, if that is plain bytes: a frame is reached only by its own instructions.
    fn bytes(&self, value: Value) -> Result<Shape, Fault> {
        let shape = self.pointee(value)?;
        match self.module.shapes.frame_of(shape) {
            Some(_) => Err(self.mismatch(value, "a ref to something other than a frame")),
            None => Ok(shape),
        }
    }

    pub(super) fn scalar_pointee(&self, value: Value) -> Result<Scalar, Fault> {
        self.pointee(value)?.scalar().ok_or_else(|| self.mismatch(value, "a ref to a scalar"))
    }

    fn element(&self, value: Value) -> Result<Scalar, Fault> {
        self.func.values.ty(value).element().ok_or_else(|| self.mismatch(value, "a buf"))
    }

    /// Checks `values` against `types`, one for one. `taker` says whose types they are.
    #[inline]
    pub(super) fn want_each(
        &self,
        values: &[Value],
        types: impl ExactSizeIterator<Item = Type>,
        (taker, what): (&dyn Display, &str),
    ) -> Result<(), Fault> {
        if values.len() != types.len() {
            refuse!(taker, "{taker} has {} {what}(s), but {} stand here", types.len(), values.len());
        }
        for (&value, ty) in values.iter().zip(types) {
            self.want(&[value], ty)?;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn typed(&self, op: &Op) -> Result<(), Fault> {
        let defined = |ty: Scalar, accepted: bool| {
            if !accepted {
                refuse!(op.name(), "`{}` is not defined on {ty}", op.name());
            }
            Ok(ty)
        };
        match *op {
            Op::Unary { op, dst, a } => {
                self.scalar(dst).and_then(|ty| self.want(&[a], defined(ty, op.accepts(ty))?))
            }
            Op::Binary { op, dst, a, b } => {
                self.scalar(dst).and_then(|ty| self.want(&[a, b], defined(ty, op.accepts(ty))?))
            }
            Op::Compare { op, dst, a, b } => {
                let ty = self.scalar(a)?;
                self.want(&[b], defined(ty, op.accepts(ty))?).and(self.want(&[dst], Bool))
            }
            Op::Select { dst, cond, a, b } => {
                self.want(&[cond], Bool).and(self.want(&[a, b], self.scalar(dst)?))
            }
            Op::Cast { op, dst, a } => {
                let (from, to) = (self.scalar(a)?, self.scalar(dst)?);
                if !op.accepts(from, to) {
                    refuse!(op, "`{op}` cannot convert {from} to {to}");
                }
                Ok(())
            }
            Op::Alloca { dst } => self.pointee(dst).map(drop),
            Op::Gep { dst, base, index } => self.want(&[dst], Type::Ref(self.part(base, index)?)),
            Op::RefCast { dst, base } => {
                let (from, to) = (self.scalar_pointee(base)?, self.scalar_pointee(dst)?);
                if from.size() != to.size() {
                    refuse!("refcast", "`refcast` needs scalars of equal size, not {from} and {to}");
                }
                Ok(())
            }
            Op::View { offset, dst, base } => {
                let size = |place| self.bytes(place).map(|shape| u64::from(self.module.shapes.size(shape)));
                if u64::from(offset) + size(dst)? > size(base)? {
                    refuse!(offset, "a {} at offset {offset} is outside a {}", self.ty(dst), self.ty(base));
                }
                Ok(())
            }
            Op::Load { dst: value, ptr } | Op::Store { ptr, value } => {
                self.want(&[ptr], Type::Ref(self.scalar(value)?.into()))
            }
            Op::Assign { ptr, src } => self.want(&[src], Type::Ref(self.bytes(ptr)?)),
            Op::Splat { ptr, byte } => self.bytes(ptr).and(self.want(&[byte], I8)),
            Op::Len { dst, buf } => self.element(buf).and(self.want(&[dst], I64)),
            Op::Get { dst: value, buf, index } | Op::Set { buf, index, value } => {
                self.want(&[buf], Type::Buf(self.scalar(value)?)).and(self.want(&[index], I64))
            }
            Op::Peek { dst: value, buf, at, limit } | Op::Poke { buf, at, value, limit } => {
                let ty = self.scalar(value)?;
                defined(ty, ty != Bool)
                    .and(self.want(&[buf], Type::Buf(I8)))
                    .and(self.want(&[at, limit], I64))
            }
            Op::Blit { buf, at, src, from, count } => {
                self.want(&[src], Type::Buf(self.element(buf)?)).and(self.want(&[at, from, count], I64))
            }
            Op::Fill { buf, at, value, count } => {
                self.want(&[buf], Type::Buf(self.scalar(value)?)).and(self.want(&[at, count], I64))
            }
            Op::Lookup { table, dst, index } => {
                self.want(&[dst], self.module.tables[table].element).and(self.want(&[index], I64))
            }
            Op::Init { table, buf, at, from, count } => {
                let element = self.module.tables[table].element;
                self.want(&[buf], Type::Buf(element)).and(self.want(&[at, from, count], I64))
            }
            Op::Arena { dst, offset } => self.bytes(dst).and(self.want(&[offset], I64)),
            Op::Free { handle } => self.want(&[handle], I64),
            Op::Invoke(ref invoke) if matches!(invoke.callee, Callee::Func(_)) && op.caught().is_none() => {
                refuse!("call", "a direct call without `try` must be an `Op::Call`");
            }
            Op::Call(_) | Op::Invoke(_) => op.as_call().map_or(Ok(()), |call| self.call(call)),
            Op::New(ref new) => self.new_child(new),
            Op::Start(ref start) => self.start(start),
            Op::Step(ref step) => self.step(step),
            // The first of a block is checked with its suspension.
            Op::Receive(_) => Ok(()),
        }
    }

    fn part(&self, base: Value, index: Value) -> Result<Shape, Fault> {
        self.want(&[index], I64)?;
        let (whole, shown) = (self.pointee(base)?, self.func.show(index));
        let fields = match self.module.shapes.data(whole) {
            ShapeData::Scalar(_) | ShapeData::Frame(_) => {
                return Err(self.mismatch(base, "a ref to an array or struct"));
            }
            ShapeData::Array(_, element) => return Ok(*element),
            ShapeData::Struct(fields) => fields,
        };
        let Some(number) = self.func.values.constant(index) else {
            refuse!(shown, "a struct takes a literal field number, not {shown}");
        };
        match usize::try_from(number.bits()).ok().and_then(|number| fields.get(number)) {
            Some(&field) => Ok(field),
            None => refuse!(shown, "{} has no field {shown}", self.module.shapes.show_shape(whole)),
        }
    }
}
