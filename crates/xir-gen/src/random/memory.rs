//! Random work on slots, buffers and tables.

use xir_core::Scalar::{Bool, I8, I64};
use xir_core::{Op, Scalar, Shape, ShapeData, Type, Value};

use super::{Body, LENGTH, pick};

impl Body<'_> {
    pub(super) fn slot(&mut self, shape: Shape) -> Value {
        let slot = self.w.alloca(shape);
        self.bindable.push(slot);
        self.keep(slot)
    }

    /// A `ref` to a `shape`, usually one that there is already.
    pub(super) fn place(&mut self, shape: Shape) -> Value {
        let found = if self.one_in(8) { None } else { self.find(|ty| ty == Type::Ref(shape)) };
        found.unwrap_or_else(|| self.slot(shape))
    }

    /// A `ref` to a scalar within `base`.
    fn descend(&mut self, mut base: Value, mut shape: Shape) -> (Value, Scalar) {
        loop {
            let (index, part) = match self.w.module.shapes.data(shape).clone() {
                ShapeData::Scalar(ty) => return (base, ty),
                ShapeData::Array(len, element) => (self.index(len.into()), element),
                fields => {
                    let field = self.cx.rng.usize(..fields.parts().len());
                    (self.w.literal(field as i64), fields.parts()[field])
                }
            };
            let ptr = self.w.define(Type::Ref(part), |dst| Op::Gep { dst, base, index });
            let literal =
                self.w.func.values.constant(index).and_then(|at| self.w.module.shapes.part(shape, at.bits()));
            self.bindable.extend(Some(ptr).filter(|_| literal.is_some() && self.bindable.contains(&base)));
            (base, shape) = (self.keep(ptr), part);
        }
    }

    pub(super) fn memory(&mut self) {
        let any = self.find(|ty| ty.pointee().is_some()).and_then(|ptr| self.w.ty(ptr).pointee());
        let shape =
            any.filter(|_| !self.one_in(4)).unwrap_or_else(|| pick(&mut self.cx.rng, &self.cx.shapes));
        let base = self.place(shape);
        let (ptr, ty) = match self.cx.rng.u8(..20) {
            0 => {
                let src = self.place(shape);
                return self.w.push(Op::Assign { ptr: base, src });
            }
            1 => {
                let byte = self.operand(I8);
                return self.w.push(Op::Splat { ptr: base, byte });
            }
            2 => {
                let (size, align) = (self.w.module.shapes.size(shape), self.w.module.shapes.align(shape));
                let ty = Some(self.cx.scalar()).filter(|ty| ty.size() <= align).unwrap_or(I8);
                let offset = self.cx.rng.u32(..size / ty.size()) * ty.size();
                (self.w.define(Type::Ref(ty.into()), |dst| Op::View { offset, dst, base }), ty)
            }
            3 => {
                let (base, from) = self.descend(base, shape);
                let alike: Vec<_> =
                    Scalar::ALL.iter().copied().filter(|to| to.size() == from.size()).collect();
                let ty = pick(&mut self.cx.rng, &alike);
                let ptr = self.w.define(Type::Ref(ty.into()), |dst| Op::RefCast { dst, base });
                (self.keep(ptr), ty)
            }
            _ => self.descend(base, shape),
        };
        if self.one_in(2) {
            let value = self.w.load(ptr);
            self.keep(value);
        } else {
            let value = self.operand(ty);
            self.w.store(ptr, value);
        }
    }

    pub(super) fn buffer(&mut self) {
        let Some(buf) = self.find(|ty| ty.element().is_some()) else { return };
        let ty = self.w.ty(buf).element().unwrap_or(I64);
        let tables = &self.w.module.tables;
        let table =
            tables.keys().find(|&table| tables[table].element == ty).expect("each buffer has a table");
        // Two such indices add up to less than the length, and leave room for eight bytes.
        let at = self.index(LENGTH / 2);
        let mut defined = None;
        let mut dst = |body: &mut Self, ty| *defined.insert(body.w.func.values.var(ty));
        let op = match self.cx.rng.u8(..14) {
            0 => Op::Len { dst: dst(self, I64), buf },
            1 => Op::Lookup { table, dst: dst(self, ty), index: at },
            2 => Op::Init { table, buf, at, from: self.index(LENGTH / 2), count: self.index(LENGTH / 2) },
            3 => Op::Fill { buf, at, value: self.operand(ty), count: self.index(3) },
            4 => {
                let src = self.find(|other| other == Type::Buf(ty)).unwrap_or(buf);
                Op::Blit { buf, at, src, from: self.index(LENGTH / 2), count: self.index(LENGTH / 2) }
            }
            5..11 if ty == I8 => {
                let ty = Some(self.cx.scalar()).filter(|&ty| ty != Bool).unwrap_or(I8);
                let limit = if self.reckless() { 6 } else { pick(&mut self.cx.rng, &[LENGTH, u64::MAX]) };
                let limit = self.w.literal((I64, limit));
                match self.one_in(2) {
                    true => Op::Peek { dst: dst(self, ty), buf, at, limit },
                    false => Op::Poke { buf, at, value: self.operand(ty), limit },
                }
            }
            _ if self.one_in(3) => Op::Set { buf, index: at, value: self.operand(ty) },
            _ => Op::Get { dst: dst(self, ty), buf, index: at },
        };
        self.w.push(op);
        self.pool.extend(defined);
    }
}
