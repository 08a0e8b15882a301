//! Buffers and tables, with the bounds checks that XIR asks for.

use xir_core::{Op, Scalar, Table, TrapKind, Value};

use crate::body::{Body, inst, temp};
use crate::memory::Address;
use crate::syntax::{Operand, Ty};
use crate::unit::{BUFFER, BUFFER_LIST};
use crate::{Error, Result};

/// A buffer or a table.
struct Array {
    data: Operand,
    length: Operand,
    element: Ty,
}

impl Body<'_, '_> {
    pub(crate) fn array_op(&mut self, op: &Op) -> Result {
        match *op {
            Op::Len { dst, buf } => {
                let length = self.length(buf);
                inst!(self, "%{dst} = bitcast i64 {length} to i64");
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
        let (data, address) = (&self.unit.module.tables[table], self.unit.table(table));
        Array {
            data: temp!(self, "{address}"),
            length: Operand::word(data.count()),
            element: Ty(data.element),
        }
    }

    pub(crate) fn check_index(&mut self, index: Operand, length: Operand) {
        let outside = temp!(self, "icmp uge i64 {index}, {length}");
        self.trap_if(outside, TrapKind::Bounds);
    }

    fn address(&mut self, array: &Array, index: Operand) -> Address {
        let ptr =
            temp!(self, "getelementptr inbounds {}, ptr {}, i64 {index}", array.element.stored(), array.data);
        Address { ptr, align: array.element.0.size(), tag: BUFFER }
    }

    fn element(&mut self, array: &Array, index: Value) -> Address {
        self.check_index(self.value(index), array.length);
        self.address(array, self.value(index))
    }

    /// The address of `count` elements from `at`, which are checked to fit.
    fn range(&mut self, array: &Array, at: Value, count: Operand) -> Address {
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
        self.range(&array, at, Operand::word(ty.0.size().into()))
    }

    fn blit(&mut self, buf: Value, at: Value, source: &Array, from: Value, count: Value) {
        let (target, count) = (self.buffer(buf), self.value(count));
        let (to, from) = (self.range(&target, at, count), self.range(source, from, count));
        let size = temp!(self, "mul i64 {count}, {}", target.element.0.size());
        self.move_bytes(&to, &from, size);
    }

    fn fill(&mut self, buf: Value, at: Value, value: Value, count: Value) {
        let (array, mut value, count) = (self.buffer(buf), self.value(value), self.value(count));
        let (start, ty) = (self.range(&array, at, count), array.element.stored());
        if array.element.0 == Scalar::Bool {
            value = temp!(self, "zext i1 {value} to i8");
        }
        if ty.0 == Scalar::I8 {
            return self.set_bytes(&start, value, count);
        }
        self.unit.support.insert(format!(
            "define internal void @.fill.{ty}(ptr %start, {ty} %value, i64 %count) #0 {{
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
        inst!(self, "call void @.fill.{ty}(ptr {}, {ty} {value}, i64 {count})", start.ptr);
    }
}
