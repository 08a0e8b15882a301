//! One method for each instruction. Operands come in the order of the text.

use std::fmt::Display;

use super::{Error, FunctionBuilder, Operand, Result, Val};
use crate::Scalar::{Bool, I8, I64};
use crate::{BinOp, CastOp, CmpOp, Op, Scalar, Shape, ShapeData, Table, Type, UnOp, Value};

/// Arithmetic.
impl FunctionBuilder<'_> {
    /// `op a`.
    pub fn unary(&mut self, op: UnOp, a: impl Into<Operand>) -> Result<Val> {
        let (a, ty) = self.operand_with(a, "a scalar", Type::scalar)?;
        self.defined_on(op, ty, op.accepts(ty))?;
        self.compute(ty, |dst| Op::Unary { op, dst, a })
    }

    /// `op a, b`.
    pub fn binary(&mut self, op: BinOp, a: impl Into<Operand>, b: impl Into<Operand>) -> Result<Val> {
        let (ty, a, b) = self.pair(a.into(), b.into())?;
        self.defined_on(op, ty, op.accepts(ty))?;
        self.compute(ty, |dst| Op::Binary { op, dst, a, b })
    }

    /// `op a, b`, a `bool`.
    pub fn compare(&mut self, op: CmpOp, a: impl Into<Operand>, b: impl Into<Operand>) -> Result<Val> {
        let (ty, a, b) = self.pair(a.into(), b.into())?;
        self.defined_on(op, ty, op.accepts(ty))?;
        self.compute(Bool, |dst| Op::Compare { op, dst, a, b })
    }

    /// `a` if `cond` is true, else `b`.
    pub fn select(
        &mut self,
        cond: impl Into<Operand>,
        a: impl Into<Operand>,
        b: impl Into<Operand>,
    ) -> Result<Val> {
        let cond = self.operand(cond, Bool)?;
        let (ty, a, b) = self.pair(a.into(), b.into())?;
        self.compute(ty, |dst| Op::Select { dst, cond, a, b })
    }

    /// `op a to ty`.
    pub fn cast(&mut self, op: CastOp, a: impl Into<Operand>, to: Scalar) -> Result<Val> {
        let (a, from) = self.operand_with(a, "a scalar", Type::scalar)?;
        self.defined_on(format_args!("{op} to {to}"), from, op.accepts(from, to))?;
        self.compute(to, |dst| Op::Cast { op, dst, a })
    }

    #[inline]
    fn defined_on(&self, op: impl Display, ty: Scalar, accepted: bool) -> Result {
        if accepted { Ok(()) } else { Err(self.mismatch(format_args!("a type that `{op}` takes"), ty)) }
    }

    fn pair(&mut self, a: Operand, b: Operand) -> Result<(Scalar, Value, Value)> {
        let ty = self.scalar_of(if a.is_untyped() && !b.is_untyped() { b } else { a })?;
        Ok((ty, self.operand(a, ty)?, self.operand(b, ty)?))
    }
}

/// Slots and references.
impl FunctionBuilder<'_> {
    /// A slot of this function, zero-filled each time the instruction runs.
    pub fn alloca(&mut self, shape: impl Into<Shape>) -> Result<Val> {
        let shape = shape.into();
        self.module.check_shape(shape)?;
        self.compute(Type::Ref(shape), |dst| Op::Alloca { dst })
    }

    /// An element of an array, or a field of a struct, whose `index` must be a literal.
    pub fn gep(&mut self, base: Val, index: impl Into<Operand>) -> Result<Val> {
        let (base, shape) = self.operand_with(base, "a ref", Type::pointee)?;
        let index = self.operand(index, I64)?;
        let field = self.func.values.constant(index).map(|field| field.bits());
        let parts = self.module.read();
        let shapes = &parts.module.shapes;
        let part = match (shapes.data(shape), field) {
            (&ShapeData::Array(_, element), _) => Some(element),
            _ => field.and_then(|field| Some(shapes.part(shape, field)?.1)),
        };
        let is_struct = matches!(shapes.data(shape), ShapeData::Struct(_));
        drop(parts);
        let part = part.ok_or_else(|| match field {
            _ if !is_struct => self.mismatch("a ref to an aggregate", self.show(Type::Ref(shape))),
            Some(index) => Error::Index { what: "field", index, at: self.here() },
            None => self.mismatch("a literal field number", "a value"),
        })?;
        self.compute(Type::Ref(part), |dst| Op::Gep { dst, base, index })
    }

    /// The scalar at `base`, seen as another of equal size.
    pub fn refcast(&mut self, base: Val, to: Scalar) -> Result<Val> {
        let (base, from) = self.scalar_ref(base)?;
        self.defined_on(format_args!("refcast to ref<{to}>"), from, from.size() == to.size())?;
        self.compute(Type::Ref(to.into()), |dst| Op::RefCast { dst, base })
    }

    /// The bytes of `base` from `offset` on, seen as a `shape`.
    pub fn view(&mut self, base: Val, offset: u32, shape: impl Into<Shape>) -> Result<Val> {
        let (base, _) = self.operand_with(base, "a ref", Type::pointee)?;
        let shape = shape.into();
        self.module.check_shape(shape)?;
        self.compute(Type::Ref(shape), |dst| Op::View { offset, dst, base })
    }

    /// The bytes of the instance's arena from `offset` on, seen as a `shape`. Split code reaches the arena this way.
    pub fn arena(&mut self, offset: impl Into<Operand>, shape: impl Into<Shape>) -> Result<Val> {
        let (offset, shape) = (self.operand(offset, I64)?, shape.into());
        self.module.check_shape(shape)?;
        self.compute(Type::Ref(shape), |dst| Op::Arena { dst, offset })
    }

    /// The scalar at `ptr`.
    pub fn load(&mut self, ptr: Val) -> Result<Val> {
        let (ptr, ty) = self.scalar_ref(ptr)?;
        self.compute(ty, |dst| Op::Load { dst, ptr })
    }

    /// Writes `value` at `ptr`.
    pub fn store(&mut self, ptr: Val, value: impl Into<Operand>) -> Result {
        let (ptr, ty) = self.scalar_ref(ptr)?;
        let value = self.operand(value, ty)?;
        self.push(Op::Store { ptr, value })
    }

    /// Copies all the bytes at `src` to `ptr`, which has the same type.
    pub fn assign(&mut self, ptr: Val, src: Val) -> Result {
        let (ptr, shape) = self.operand_with(ptr, "a ref", Type::pointee)?;
        let src = self.operand(src, Type::Ref(shape))?;
        self.push(Op::Assign { ptr, src })
    }

    /// Sets every byte at `ptr` to `byte`.
    pub fn splat(&mut self, ptr: Val, byte: impl Into<Operand>) -> Result {
        let (ptr, _) = self.operand_with(ptr, "a ref", Type::pointee)?;
        let byte = self.operand(byte, I8)?;
        self.push(Op::Splat { ptr, byte })
    }

    pub(super) fn scalar_ref(&mut self, ptr: impl Into<Operand>) -> Result<(Value, Scalar)> {
        self.operand_with(ptr, "a ref to a scalar", |ty| ty.pointee()?.scalar())
    }
}

/// Buffers and tables. Indices, counts and limits are `i64`.
impl FunctionBuilder<'_> {
    /// How many elements `buf` has.
    pub fn len(&mut self, buf: Val) -> Result<Val> {
        let (buf, _) = self.buffer(buf)?;
        self.compute(I64, |dst| Op::Len { dst, buf })
    }

    /// The element of `buf` at `index`.
    pub fn get(&mut self, buf: Val, index: impl Into<Operand>) -> Result<Val> {
        let ((buf, ty), index) = (self.buffer(buf)?, self.operand(index, I64)?);
        self.compute(ty, |dst| Op::Get { dst, buf, index })
    }

    /// Writes the element of `buf` at `index`.
    pub fn set(&mut self, buf: Val, index: impl Into<Operand>, value: impl Into<Operand>) -> Result {
        let (buf, ty) = self.buffer(buf)?;
        let (index, value) = (self.operand(index, I64)?, self.operand(value, ty)?);
        self.push(Op::Set { buf, index, value })
    }

    /// The `ty` at byte `at` of a `buf<i8>`, which must end within `limit` too.
    pub fn peek(
        &mut self,
        ty: Scalar,
        buf: Val,
        at: impl Into<Operand>,
        limit: impl Into<Operand>,
    ) -> Result<Val> {
        self.defined_on("peek", ty, ty != Bool)?;
        let buf = self.operand(buf, Type::Buf(I8))?;
        let (at, limit) = (self.operand(at, I64)?, self.operand(limit, I64)?);
        self.compute(ty, |dst| Op::Peek { dst, buf, at, limit })
    }

    /// Writes the bytes of `value` at byte `at` of a `buf<i8>`; they must end within `limit` too.
    pub fn poke(
        &mut self,
        ty: Scalar,
        buf: Val,
        at: impl Into<Operand>,
        value: impl Into<Operand>,
        limit: impl Into<Operand>,
    ) -> Result {
        self.defined_on("poke", ty, ty != Bool)?;
        let (buf, at) = (self.operand(buf, Type::Buf(I8))?, self.operand(at, I64)?);
        let (value, limit) = (self.operand(value, ty)?, self.operand(limit, I64)?);
        self.push(Op::Poke { buf, at, value, limit })
    }

    /// Copies `count` elements of `src`, starting at `from`, into `buf` at `at`.
    pub fn blit(
        &mut self,
        buf: Val,
        at: impl Into<Operand>,
        src: Val,
        from: impl Into<Operand>,
        count: impl Into<Operand>,
    ) -> Result {
        let (buf, ty) = self.buffer(buf)?;
        let (at, src) = (self.operand(at, I64)?, self.operand(src, Type::Buf(ty))?);
        let (from, count) = (self.operand(from, I64)?, self.operand(count, I64)?);
        self.push(Op::Blit { buf, at, src, from, count })
    }

    /// Sets `count` elements of `buf`, starting at `at`, to `value`.
    pub fn fill(
        &mut self,
        buf: Val,
        at: impl Into<Operand>,
        value: impl Into<Operand>,
        count: impl Into<Operand>,
    ) -> Result {
        let ((buf, ty), at) = (self.buffer(buf)?, self.operand(at, I64)?);
        let (value, count) = (self.operand(value, ty)?, self.operand(count, I64)?);
        self.push(Op::Fill { buf, at, value, count })
    }

    /// The element of `table` at `index`.
    pub fn lookup(&mut self, table: Table, index: impl Into<Operand>) -> Result<Val> {
        let (ty, index) = (self.element_of(table)?, self.operand(index, I64)?);
        self.compute(ty, |dst| Op::Lookup { table, dst, index })
    }

    /// Copies `count` elements of `table`, starting at `from`, into `buf` at `at`.
    pub fn init(
        &mut self,
        buf: Val,
        at: impl Into<Operand>,
        table: Table,
        from: impl Into<Operand>,
        count: impl Into<Operand>,
    ) -> Result {
        let (buf, at) = (self.operand(buf, Type::Buf(self.element_of(table)?))?, self.operand(at, I64)?);
        let (from, count) = (self.operand(from, I64)?, self.operand(count, I64)?);
        self.push(Op::Init { table, buf, at, from, count })
    }

    fn buffer(&mut self, buf: Val) -> Result<(Value, Scalar)> {
        self.operand_with(buf, "a buf", Type::element)
    }

    fn element_of(&self, table: Table) -> Result<Scalar> {
        self.module.read().module.tables.get(table).map(|table| table.element).ok_or(Error::Foreign("table"))
    }
}
