//! Slots and the arena, and loads and stores anywhere.

use xir_core::{Op, Scalar, Shape, ShapeData, TrapKind, Value, limits};

use crate::body::{Body, inst, temp};
use crate::syntax::{Operand, Ty};
use crate::target::Gpu;
use crate::unit::SLOT;
use crate::{Error, Result};

/// Where a scalar is.
pub(crate) struct Address {
    pub(crate) ptr: Operand,
    /// What is proved of `ptr`, which may be more than the scalar needs.
    pub(crate) align: u32,
    pub(crate) tag: &'static str,
}

impl Address {
    /// It as an argument of an intrinsic, after the type.
    fn argument(&self) -> String {
        format!("align {} {}", self.align, self.ptr)
    }
}

impl Body<'_, '_> {
    pub(crate) fn memory(&mut self, op: &Op) -> Result {
        match *op {
            Op::Alloca { dst } => {
                let (size, scalar) = (self.size(dst), self.shape(dst).scalar());
                let ty = scalar.map_or_else(|| format!("[{size} x i8]"), |ty| Ty(ty).stored().to_string());
                let align = self.align(dst).max(self.unit.module.shapes.align(self.shape(dst)));
                self.slots += &self.unit.alloca(Operand::Value(dst), ty, align);
                self.lifetime("start", Operand::Value(dst));
                match scalar {
                    Some(ty) => self.store(&self.slot(dst), Ty(ty), Operand::Literal((ty, 0).into())),
                    None => self.set_bytes(&self.slot(dst), Operand::word(0), size),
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
                        inst!(
                            self,
                            "%{dst} = getelementptr inbounds [{size} x i8], ptr %{base}, i64 {index}"
                        );
                    }
                    _ => return Err(Error::Unsupported(op.name())),
                }
            }
            Op::RefCast { dst, base } => self.offset(dst, base, 0),
            Op::View { offset, dst, base } => self.offset(dst, base, offset),
            Op::Load { dst, ptr } => self.load(&self.slot(ptr), dst),
            Op::Store { ptr, value } => self.store(&self.slot(ptr), self.ty(value), self.value(value)),
            Op::Assign { ptr, src } => self.move_bytes(&self.slot(ptr), &self.slot(src), self.size(ptr)),
            Op::Splat { ptr, byte } => self.set_bytes(&self.slot(ptr), self.value(byte), self.size(ptr)),
            Op::Arena { dst, offset } => self.arena(dst, offset),
            _ => return self.array_op(op),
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
        inst!(self, "%{dst} = getelementptr inbounds i8, ptr %{base}, i64 {offset}");
    }

    fn slot(&self, ptr: Value) -> Address {
        Address { ptr: Operand::Value(ptr), align: self.align(ptr), tag: SLOT }
    }

    fn arena(&mut self, dst: Value, offset: Value) {
        let (size, offset) = (self.unit.module.shapes.size(self.shape(dst)), self.value(offset));
        let is_certain = |at: u64| at.saturating_add(size.into()) <= limits::ARENA_MIN_BYTES.into();
        if !matches!(offset, Operand::Literal(at) if is_certain(at.bits())) {
            let end = self.uniform("uadd.sat", Ty(Scalar::I64), &[offset, Operand::word(size.into())]);
            let (end, bytes) = (temp!(self, "{end}"), self.environment("i64", 8));
            let outside = temp!(self, "icmp ugt i64 {end}, {bytes}");
            self.trap_if(outside, TrapKind::Stack);
        }
        let base = self.environment("ptr", 0);
        inst!(self, "%{dst} = getelementptr inbounds i8, ptr {base}, i64 {offset}");
    }

    /// Marks the `start` or `end` of a slot's life.
    pub(crate) fn lifetime(&mut self, edge: &str, slot: Operand) {
        // On an AMD GPU the operand is a cast of the `alloca`, which these intrinsics do not take.
        if self.unit.gpu() == Some(Gpu::Amd) {
            return;
        }
        let call = self.intrinsic("void", &format!("lifetime.{edge}.p0"), &[(&"ptr", &slot)]);
        inst!(self, "{call}");
    }

    /// The instruction that gives the `ty` at `address`.
    fn loaded(&mut self, address: &Address, ty: Ty) -> String {
        let Address { ptr, align, tag } = *address;
        let load = format!("load {}, ptr {ptr}, align {}, {tag}", ty.stored(), align.min(ty.0.size()));
        if ty.0 == Scalar::Bool { format!("icmp ne i8 {}, 0", temp!(self, "{load}")) } else { load }
    }

    pub(crate) fn load(&mut self, address: &Address, dst: Value) {
        let value = self.loaded(address, self.ty(dst));
        inst!(self, "%{dst} = {value}");
    }

    pub(crate) fn store(&mut self, &Address { ptr, align, tag }: &Address, ty: Ty, value: Operand) {
        let value = if ty.0 == Scalar::Bool { temp!(self, "zext i1 {value} to i8") } else { value };
        inst!(self, "store {} {value}, ptr {ptr}, align {}, {tag}", ty.stored(), align.min(ty.0.size()));
    }

    /// The scalar behind the `ref` `ptr`.
    pub(crate) fn read_slot(&mut self, ptr: Value, ty: Ty) -> Operand {
        let value = self.loaded(&self.slot(ptr), ty);
        temp!(self, "{value}")
    }

    pub(crate) fn write_slot(&mut self, ptr: Value, ty: Ty, value: Operand) {
        self.store(&self.slot(ptr), ty, value);
    }

    pub(crate) fn set_bytes(&mut self, to: &Address, byte: Operand, size: Operand) {
        let ptr = to.argument();
        let call = self.intrinsic(
            "void",
            "memset.p0.i64",
            &[(&"ptr", &ptr), (&"i8", &byte), (&"i64", &size), (&"i1", &false)],
        );
        inst!(self, "{call}");
    }

    pub(crate) fn move_bytes(&mut self, to: &Address, from: &Address, size: Operand) {
        let (to, from) = (to.argument(), from.argument());
        let call = self.intrinsic(
            "void",
            "memmove.p0.p0.i64",
            &[(&"ptr", &to), (&"ptr", &from), (&"i64", &size), (&"i1", &false)],
        );
        inst!(self, "{call}");
    }

    /// Room for `count` words, which live until their [`Self::lifetime`] ends.
    pub(crate) fn words(&mut self, count: usize) -> Operand {
        let words = self.fresh();
        self.slots += &self.unit.alloca(words, format_args!("[{count} x i64]"), 8);
        self.lifetime("start", words);
        words
    }

    /// Writes the zero-extended bits of `value` to word `at` of `words`.
    pub(crate) fn store_word(&mut self, words: impl std::fmt::Display, at: usize, ty: Ty, value: Operand) {
        let bits = ty.0.bits();
        let value = if ty.0.is_float() { temp!(self, "bitcast {ty} {value} to i{bits}") } else { value };
        let word = if bits < 64 { temp!(self, "zext i{bits} {value} to i64") } else { value };
        let ptr = temp!(self, "getelementptr inbounds i64, ptr {words}, i64 {at}");
        inst!(self, "store i64 {word}, ptr {ptr}, align 8, {SLOT}");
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
