//! Slots, buffers and tables, with the bounds checks that XIR asks for.

use rspirv::spirv::{GlslStd450Op as Glsl, Op as Spv};
use xir_analysis::effects;
use xir_core::{Func, Op, Scalar, Shape, Table, TrapKind, Value};

use super::Lower;
use crate::asm::{Place, Val};
use crate::{Error, Result};

/// The most accesses of one `alloca`, `assign` or `splat` that are written out, not looped over.
const UNROLLED: u64 = 32;

#[derive(Clone, Copy)]
enum Array {
    Buffer(Value),
    Table(Table),
}

impl Lower<'_, '_> {
    pub(super) fn memory(&mut self, op: &Op) -> Result {
        match *op {
            Op::Alloca { dst } => {
                let (slot, bytes) =
                    (self.unit.slot(self.unit.regions.home(self.own_id(), dst)), self.size(dst));
                // A home is padded to whole words.
                self.unit.asm.splat(slot, 0, bytes.next_multiple_of(4), UNROLLED);
                self.define(dst, slot.at);
            }
            Op::Gep { dst, base, index } => {
                let shapes = &self.unit.module.shapes;
                if let Some(length) = effects::checked_length(op, &self.func.values, shapes) {
                    self.check_index(index, length.into());
                    let (base, index, size) = (self.place(base), self.value(index), self.size(dst));
                    let element = self.unit.asm.element(base, index, size);
                    self.define(dst, element.at);
                } else {
                    let part = self
                        .func
                        .values
                        .constant(index)
                        .and_then(|it| shapes.part(self.shape(base), it.bits()));
                    self.view(dst, base, part.ok_or(Error::Unsupported(op.name()))?.0);
                }
            }
            Op::RefCast { dst, base } => self.view(dst, base, 0),
            Op::View { dst, base, offset } => self.view(dst, base, offset),
            Op::Load { dst, ptr } => {
                let place = self.place(ptr);
                self.load(dst, place);
            }
            Op::Store { ptr, value } => {
                let place = self.place(ptr);
                self.store(place, value);
            }
            Op::Assign { ptr, src } => {
                let (to, from, bytes) = (self.place(ptr), self.place(src), self.size(ptr));
                self.unit.asm.copy(to, from, bytes, UNROLLED);
            }
            Op::Splat { ptr, byte } => {
                let (to, byte, bytes) = (self.place(ptr), self.value(byte), self.size(ptr));
                let byte = self.unit.asm.resize(byte, Scalar::I32);
                self.unit.asm.splat(to, byte, bytes, UNROLLED);
            }
            _ => return self.array_op(op),
        }
        Ok(())
    }

    fn array_op(&mut self, op: &Op) -> Result {
        match *op {
            Op::Len { dst, buf } => self.define(dst, self.lengths[&buf]),
            Op::Get { dst, buf, index } => {
                let place = self.checked_element(Array::Buffer(buf), index);
                self.load(dst, place);
            }
            Op::Lookup { dst, table, index } => {
                let place = self.checked_element(Array::Table(table), index);
                self.load(dst, place);
            }
            Op::Set { buf, index, value } => {
                let place = self.checked_element(Array::Buffer(buf), index);
                self.store(place, value);
            }
            Op::Peek { dst, buf, at, limit } => {
                let place = self.checked_bytes(buf, at, limit, dst);
                self.load(dst, place);
            }
            Op::Poke { buf, at, value, limit } => {
                let place = self.checked_bytes(buf, at, limit, value);
                self.store(place, value);
            }
            Op::Blit { buf, at, src, from, count } => {
                self.blit((Array::Buffer(buf), at), (Array::Buffer(src), from), count)
            }
            Op::Init { buf, at, table, from, count } => {
                self.blit((Array::Buffer(buf), at), (Array::Table(table), from), count)
            }
            Op::Fill { buf, at, value, count } => {
                self.check_range(Array::Buffer(buf), at, count);
                let (to, value, count) =
                    (self.element(Array::Buffer(buf), at), self.value(value), self.value(count));
                self.unit.asm.fill(to, value, count);
            }
            _ => return Err(Error::Unsupported(op.name())),
        }
        Ok(())
    }

    fn own_id(&self) -> Func {
        self.id.expect("the library has no refs")
    }

    fn shape(&self, ptr: Value) -> Shape {
        self.func.values.ty(ptr).pointee().expect("it is a ref")
    }

    fn size(&self, ptr: Value) -> u64 {
        self.unit.module.shapes.size(self.shape(ptr)).into()
    }

    fn place(&mut self, ptr: Value) -> Place {
        let id = self.own_id();
        Place {
            space: self.unit.regions.space(id, ptr),
            align: self.unit.alignments.of(id, ptr),
            at: self.value(ptr),
        }
    }

    fn view(&mut self, dst: Value, base: Value, offset: u32) {
        let base = self.place(base);
        let part = self.unit.asm.offset(base, offset.into());
        self.define(dst, part.at);
    }

    fn load(&mut self, dst: Value, place: Place) {
        let mut value = self.unit.asm.load(place, self.func.values.scalar(dst).expect("a scalar is loaded"));
        if self.token_load == Some(dst) {
            value = self.with_known_token(value);
        }
        self.define(dst, value);
    }

    fn store(&mut self, place: Place, value: Value) {
        let value = self.value(value);
        self.unit.asm.store(place, value);
    }

    fn length(&mut self, array: Array) -> Val {
        match array {
            Array::Buffer(buf) => self.lengths[&buf],
            Array::Table(table) => {
                self.unit.asm.constant(Scalar::I64, self.unit.module.tables[table].count())
            }
        }
    }

    fn element_size(&self, array: Array) -> u32 {
        match array {
            Array::Buffer(buf) => self.func.values.ty(buf).element().expect("it is a buffer").size(),
            Array::Table(table) => self.unit.module.tables[table].element.size(),
        }
    }

    /// An element whose index has been checked.
    fn element(&mut self, array: Array, index: Value) -> Place {
        let (size, index) = (self.element_size(array), self.value(index));
        let first = match array {
            Array::Buffer(buf) => Place::device(self.value(buf), size),
            Array::Table(table) => self.unit.table(table),
        };
        self.unit.asm.element(first, index, size.into())
    }

    pub(super) fn check_index(&mut self, index: Value, length: u64) {
        let index = self.value(index);
        let outside = self.unit.asm.compare(Spv::UGreaterThanEqual, index, length);
        self.trap_if(outside, TrapKind::Bounds);
    }

    fn checked_element(&mut self, array: Array, index: Value) -> Place {
        let (at, length) = (self.value(index), self.length(array));
        let outside = self.unit.asm.compare(Spv::UGreaterThanEqual, at, length);
        self.trap_if(outside, TrapKind::Bounds);
        self.element(array, index)
    }

    /// Traps unless `count` from `at` end within `length`.
    fn check_span(&mut self, at: Value, count: Val, length: Val) {
        let at = self.value(at);
        let asm = &mut self.unit.asm;
        let (late, room) = (asm.compare(Spv::UGreaterThan, at, length), asm.sub(length, at));
        let long = asm.compare(Spv::UGreaterThan, count, room);
        let outside = asm.or(late, long);
        self.trap_if(outside, TrapKind::Bounds);
    }

    fn check_range(&mut self, array: Array, at: Value, count: Value) {
        let (count, length) = (self.value(count), self.length(array));
        self.check_span(at, count, length);
    }

    /// The bytes of `buf` from `at` that hold a scalar like `like`.
    fn checked_bytes(&mut self, buf: Value, at: Value, limit: Value, like: Value) -> Place {
        let (limit, size) = (self.value(limit), self.func.values.scalar(like).expect("a scalar").size());
        let length = self.unit.asm.glsl(Glsl::UMin, &[self.lengths[&buf], limit]);
        let count = self.unit.asm.constant(Scalar::I64, size.into());
        self.check_span(at, count, length);
        self.element(Array::Buffer(buf), at)
    }

    fn blit(&mut self, to: (Array, Value), from: (Array, Value), count: Value) {
        self.check_range(to.0, to.1, count);
        self.check_range(from.0, from.1, count);
        let (size, count) = (self.element_size(to.0), self.value(count));
        let [to, from] = [to, from].map(|(array, at)| self.element(array, at));
        self.unit.asm.copy_elements(to, from, count, size);
    }
}
