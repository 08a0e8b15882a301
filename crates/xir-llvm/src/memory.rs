//! Slots, buffers and tables, with the bounds checks that XIR asks for.

use xir_core::{Op, Scalar, Shape, ShapeData, Table, TrapKind, Value};

use crate::body::{Body, temp};
use crate::syntax::{Operand, Ty};
use crate::unit::{BUFFER, BUFFER_LIST, SLOT};
use crate::{Error, Result};

/// Where a scalar is.
struct Address {
    ptr: Operand,
    aligned: bool,
    tag: &'static str,
}

/// A buffer or a table.
struct Array {
    data: Operand,
    length: Operand,
    element: Ty,
}

impl Body<'_, '_> {
    pub(crate) fn memory(&mut self, op: &Op) -> Result {
        match *op {
            Op::Alloca { dst } => {
                let (size, align) = (self.size(dst), self.unit.module.shapes.align(self.shape(dst)));
                match self.shape(dst).scalar().map(|ty| Ty(ty).stored()) {
                    Some(ty) => put!(self.slots, "  %{dst} = alloca {ty}, align {align}"),
                    None => put!(self.slots, "  %{dst} = alloca [{size} x i8], align {align}"),
                }
                self.lifetime("start", Operand::Value(dst));
                match self.shape(dst).scalar() {
                    Some(ty) => self.store(&self.slot(dst), Ty(ty), Operand::Literal((ty, 0).into())),
                    None => self.set_bytes(Operand::Value(dst), Operand::word(0), size),
                }
            }
            Op::Gep { dst, base, index } => {
                let (shapes, shape, index) = (&self.unit.module.shapes, self.shape(base), self.value(index));
                let known =
                    if let Operand::Literal(at) = index { shapes.part(shape, at.bits()) } else { None };
                match (known, shapes.data(shape)) {
                    (Some((offset, _)), _) => self.offset(dst, base, offset),
                    (None, &ShapeData::Array(length, _)) => {
                        self.check_index(index, Operand::word(length.into()));
                        let size = self.size(dst);
                        put!(
                            self.text,
                            "  %{dst} = getelementptr inbounds [{size} x i8], ptr %{base}, i64 {index}"
                        );
                    }
                    _ => return Err(Error::Unsupported(op.name())),
                }
            }
            Op::RefCast { dst, base } => self.offset(dst, base, 0),
            Op::View { offset, dst, base } => self.offset(dst, base, offset),
            Op::Load { dst, ptr } => self.load(&self.slot(ptr), dst),
            Op::Store { ptr, value } => self.store(&self.slot(ptr), self.ty(value), self.value(value)),
            Op::Assign { ptr, src } => self.move_bytes(self.value(ptr), self.value(src), self.size(ptr)),
            Op::Splat { ptr, byte } => self.set_bytes(self.value(ptr), self.value(byte), self.size(ptr)),
            _ => return self.array_op(op),
        }
        Ok(())
    }

    fn array_op(&mut self, op: &Op) -> Result {
        match *op {
            Op::Len { dst, buf } => {
                let length = self.length(buf);
                put!(self.text, "  %{dst} = bitcast i64 {length} to i64");
            }
            Op::Get { dst, buf, index } => {
                let array = self.buffer(buf);
                let address = self.element(&array, index);
                self.load(&address, dst);
            }
            Op::Lookup { table, dst, index } => {
                let array = self.table(table);
                let address = self.element(&array, index);
                self.load(&address, dst);
            }
            Op::Set { buf, index, value } => {
                let array = self.buffer(buf);
                let address = self.element(&array, index);
                self.store(&address, array.element, self.value(value));
            }
            Op::Peek { dst, buf, at, limit } => {
                let address = self.bytes(buf, at, limit, self.ty(dst));
                self.load(&address, dst);
            }
            Op::Poke { buf, at, value, limit } => {
                let address = self.bytes(buf, at, limit, self.ty(value));
                self.store(&address, self.ty(value), self.value(value));
            }
            Op::Blit { buf, at, src, from, count } => {
                let source = self.buffer(src);
                self.blit(buf, at, &source, from, count);
            }
            Op::Init { table, buf, at, from, count } => {
                let source = self.table(table);
                self.blit(buf, at, &source, from, count);
            }
            Op::Fill { buf, at, value, count } => self.fill(buf, at, value, count),
            _ => return Err(Error::Unsupported(op.name())),
        }
        Ok(())
    }

    fn shape(&self, ptr: Value) -> Shape {
        self.func.values.ty(ptr).pointee().unwrap_or(Scalar::I8.into())
    }

    fn size(&self, ptr: Value) -> Operand {
        Operand::word(self.unit.module.shapes.size(self.shape(ptr)).into())
    }

    fn offset(&mut self, dst: Value, base: Value, offset: u32) {
        put!(self.text, "  %{dst} = getelementptr inbounds i8, ptr %{base}, i64 {offset}");
    }

    fn slot(&self, ptr: Value) -> Address {
        Address { ptr: Operand::Value(ptr), aligned: self.unit.aligned, tag: SLOT }
    }

    /// Marks the `start` or `end` of a slot's life.
    pub(crate) fn lifetime(&mut self, edge: &str, slot: Operand) {
        let call = self.intrinsic("void", &format!("lifetime.{edge}.p0"), &[(&"ptr", &slot)]);
        put!(self.text, "  {call}");
    }

    /// The instruction that gives the `ty` at `address`.
    fn loaded(&mut self, address: &Address, ty: Ty) -> String {
        let Address { ptr, aligned, tag } = *address;
        let load = format!(
            "load {}, ptr {ptr}, align {}, {tag}",
            ty.stored(),
            if aligned { ty.0.size() } else { 1 }
        );
        if ty.0 == Scalar::Bool { format!("icmp ne i8 {}, 0", temp!(self, "{load}")) } else { load }
    }

    fn load(&mut self, address: &Address, dst: Value) {
        let value = self.loaded(address, self.ty(dst));
        put!(self.text, "  %{dst} = {value}");
    }

    fn store(&mut self, &Address { ptr, aligned, tag }: &Address, ty: Ty, value: Operand) {
        let value = if ty.0 == Scalar::Bool { temp!(self, "zext i1 {value} to i8") } else { value };
        put!(
            self.text,
            "  store {} {value}, ptr {ptr}, align {}, {tag}",
            ty.stored(),
            if aligned { ty.0.size() } else { 1 }
        );
    }

    /// The scalar behind the `ref` `ptr`.
    pub(crate) fn read_slot(&mut self, ptr: Value, ty: Ty) -> Operand {
        let value = self.loaded(&self.slot(ptr), ty);
        temp!(self, "{value}")
    }

    pub(crate) fn write_slot(&mut self, ptr: Value, ty: Ty, value: Operand) {
        self.store(&self.slot(ptr), ty, value);
    }

    fn set_bytes(&mut self, ptr: Operand, byte: Operand, size: Operand) {
        let call = self.intrinsic(
            "void",
            "memset.p0.i64",
            &[(&"ptr", &ptr), (&"i8", &byte), (&"i64", &size), (&"i1", &false)],
        );
        put!(self.text, "  {call}");
    }

    fn move_bytes(&mut self, to: Operand, from: Operand, size: Operand) {
        let call = self.intrinsic(
            "void",
            "memmove.p0.p0.i64",
            &[(&"ptr", &to), (&"ptr", &from), (&"i64", &size), (&"i1", &false)],
        );
        put!(self.text, "  {call}");
    }

    /// In a coroutine, a buffer's pointer or length is read anew from the host's list, so no frame holds it.
    fn listed(&mut self, buf: Value, ty: &str, field: usize) -> Option<Operand> {
        let offset = 16 * self.coroutine?.buffers.binary_search(&buf).ok()? + 8 * field;
        let list = self.unit.symbol("buffers");
        Some(temp!(
            self,
            "load {ty}, ptr getelementptr inbounds (i8, ptr {list}, i64 {offset}), align 8, {BUFFER_LIST}"
        ))
    }

    pub(crate) fn data(&mut self, buf: Value) -> Operand {
        self.listed(buf, "ptr", 0).unwrap_or(Operand::Value(buf))
    }

    pub(crate) fn length(&mut self, buf: Value) -> Operand {
        self.listed(buf, "i64", 1).unwrap_or(Operand::Length(buf))
    }

    fn buffer(&mut self, buf: Value) -> Array {
        Array { data: self.data(buf), length: self.length(buf), element: self.ty(buf) }
    }

    fn table(&mut self, table: Table) -> Array {
        let data = &self.unit.module.tables[table];
        Array { data: self.unit.table(table), length: Operand::word(data.count()), element: Ty(data.element) }
    }

    fn check_index(&mut self, index: Operand, length: Operand) {
        let outside = temp!(self, "icmp uge i64 {index}, {length}");
        self.trap_if(outside, TrapKind::Bounds);
    }

    fn address(&mut self, array: &Array, index: Operand) -> Operand {
        temp!(self, "getelementptr inbounds {}, ptr {}, i64 {index}", array.element.stored(), array.data)
    }

    fn element(&mut self, array: &Array, index: Value) -> Address {
        self.check_index(self.value(index), array.length);
        Address { ptr: self.address(array, self.value(index)), aligned: true, tag: BUFFER }
    }

    /// The address of `count` elements from `at`, which are checked to fit.
    fn range(&mut self, array: &Array, at: Value, count: Operand) -> Operand {
        // A length is below 2^63, so a sum that saturates does not fit.
        let end = self.uniform("uadd.sat", Ty(Scalar::I64), &[self.value(at), count]);
        let end = temp!(self, "{end}");
        let outside = temp!(self, "icmp ugt i64 {end}, {}", array.length);
        self.trap_if(outside, TrapKind::Bounds);
        self.address(array, self.value(at))
    }

    fn bytes(&mut self, buf: Value, at: Value, limit: Value, ty: Ty) -> Address {
        let array = self.buffer(buf);
        let length = self.uniform("umin", Ty(Scalar::I64), &[array.length, self.value(limit)]);
        let array = Array { length: temp!(self, "{length}"), ..array };
        Address {
            ptr: self.range(&array, at, Operand::word(ty.0.size().into())),
            aligned: false,
            tag: BUFFER,
        }
    }

    fn blit(&mut self, buf: Value, at: Value, source: &Array, from: Value, count: Value) {
        let (target, count) = (self.buffer(buf), self.value(count));
        let (to, from) = (self.range(&target, at, count), self.range(source, from, count));
        let size = temp!(self, "mul i64 {count}, {}", target.element.0.size());
        self.move_bytes(to, from, size);
    }

    fn fill(&mut self, buf: Value, at: Value, value: Value, count: Value) {
        let (array, mut value, count) = (self.buffer(buf), self.value(value), self.value(count));
        let (start, ty) = (self.range(&array, at, count), array.element.stored());
        if array.element.0 == Scalar::Bool {
            value = temp!(self, "zext i1 {value} to i8");
        }
        if ty.0 == Scalar::I8 {
            return self.set_bytes(start, value, count);
        }
        self.unit.support.insert(format!(
            "define internal void @.fill.{ty}(ptr %start, {ty} %value, i64 %count) nounwind {{
entry:
  br label %test
test:
  %at = phi i64 [ 0, %entry ], [ %next, %write ]
  %more = icmp ult i64 %at, %count
  br i1 %more, label %write, label %done
write:
  %ptr = getelementptr inbounds {ty}, ptr %start, i64 %at
  store {ty} %value, ptr %ptr, {BUFFER}
  %next = add i64 %at, 1
  br label %test
done:
  ret void
}}"
        ));
        put!(self.text, "  call void @.fill.{ty}(ptr {start}, {ty} {value}, i64 {count})");
    }

    /// Room for `count` words, which live until their [`Self::lifetime`] ends.
    pub(crate) fn words(&mut self, count: usize) -> Operand {
        let words = self.fresh();
        put!(self.slots, "  {words} = alloca [{count} x i64], align 8");
        self.lifetime("start", words);
        words
    }

    /// Writes the zero-extended bits of `value` to word `at` of `words`.
    pub(crate) fn store_word(&mut self, words: impl std::fmt::Display, at: usize, ty: Ty, value: Operand) {
        let bits = ty.0.bits();
        let value = if ty.0.is_float() { temp!(self, "bitcast {ty} {value} to i{bits}") } else { value };
        let word = if bits < 64 { temp!(self, "zext i{bits} {value} to i64") } else { value };
        let ptr = temp!(self, "getelementptr inbounds i64, ptr {words}, i64 {at}");
        put!(self.text, "  store i64 {word}, ptr {ptr}, align 8, {SLOT}");
    }

    /// The instruction that gives the `ty` whose bits are in word `at` of `words`.
    pub(crate) fn load_word(&mut self, words: Operand, at: usize, ty: Ty) -> String {
        let (ptr, bits) = (temp!(self, "getelementptr inbounds i64, ptr {words}, i64 {at}"), ty.0.bits());
        let word = temp!(self, "load i64, ptr {ptr}, align 8, {SLOT}");
        format!(
            "bitcast i{bits} {} to {ty}",
            if bits < 64 { temp!(self, "trunc i64 {word} to i{bits}") } else { word }
        )
    }
}
