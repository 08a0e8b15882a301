//! SPIR-V's own operations on scalars and variables, with their undefined cases left to the caller.

use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{Decoration, GlslStd450Op, Op, StorageClass, Word};
use xir_core::Scalar;

use super::{Asm, Val, Var, ids};

/// An operand whose type the context gives: a value, or the bits of a constant.
pub(crate) trait Typed: Copy {
    fn as_a(self, ty: Scalar, asm: &mut Asm) -> Val;
}

impl Typed for Val {
    fn as_a(self, ty: Scalar, _: &mut Asm) -> Val {
        debug_assert_eq!(self.ty, ty);
        self
    }
}

impl Typed for u64 {
    fn as_a(self, ty: Scalar, asm: &mut Asm) -> Val {
        asm.constant(ty, self)
    }
}

/// The integer type that has the size of `ty`.
fn integer(ty: Scalar) -> Scalar {
    super::memory::of_size(ty.size())
}

macro_rules! binary {
    ($($name:ident = $int:ident $(| $bool:ident)?;)*) => {$(
        pub(crate) fn $name(&mut self, a: Val, b: impl Typed) -> Val {
            $(if a.ty == Scalar::Bool { return self.binary(Op::$bool, a, b); })?
            self.binary(Op::$int, a, b)
        }
    )*};
}

impl Asm {
    binary! {
        add = IAdd;
        sub = ISub;
        mul = IMul;
        shl = ShiftLeftLogical;
        lshr = ShiftRightLogical;
        and = BitwiseAnd | LogicalAnd;
        or = BitwiseOr | LogicalOr;
        xor = BitwiseXor | LogicalNotEqual;
    }

    pub(crate) fn not(&mut self, a: Val) -> Val {
        self.unary(if a.ty == Scalar::Bool { Op::LogicalNot } else { Op::Not }, a.ty, a)
    }

    pub(crate) fn unary(&mut self, op: Op, ty: Scalar, a: Val) -> Val {
        self.emit(op, ty, ids([a.id]))
    }

    /// On floats, the result is never fused with another operation.
    pub(crate) fn binary(&mut self, op: Op, a: Val, b: impl Typed) -> Val {
        let b = b.as_a(a.ty, self);
        let result = self.emit(op, a.ty, ids([a.id, b.id]));
        if a.ty.is_float() {
            self.decorate(result.id, Decoration::NoContraction, None);
        }
        result
    }

    pub(crate) fn compare(&mut self, op: Op, a: Val, b: impl Typed) -> Val {
        let b = b.as_a(a.ty, self);
        self.emit(op, Scalar::Bool, ids([a.id, b.id]))
    }

    /// `a` if `cond` holds, else `b`.
    pub(crate) fn select(&mut self, cond: Val, a: impl Typed, b: Val) -> Val {
        let a = a.as_a(b.ty, self);
        self.emit(Op::Select, b.ty, ids([cond.id, a.id, b.id]))
    }

    /// An instruction of `GLSL.std.450` whose result has the type of its first operand.
    pub(crate) fn glsl(&mut self, op: GlslStd450Op, args: &[Val]) -> Val {
        let head = [Operand::IdRef(self.glsl), Operand::LiteralExtInstInteger(op as u32)];
        self.emit(
            Op::ExtInst,
            args[0].ty,
            head.into_iter().chain(ids(args.iter().map(|arg| arg.id))).collect(),
        )
    }

    /// The bits of `a`, as an integer of its size.
    pub(crate) fn bits(&mut self, a: Val) -> Val {
        self.resize(a, integer(a.ty))
    }

    /// The bits of `a`, zero-extended or truncated, as a `ty`. A `bool` is true unless they are all zero.
    pub(crate) fn resize(&mut self, a: Val, ty: Scalar) -> Val {
        if a.ty == ty {
            return a;
        }
        let mut bits = match a.ty {
            Scalar::Bool => {
                let zero = self.constant(integer(ty), 0);
                self.select(a, 1, zero)
            }
            float if float.is_float() => self.unary(Op::Bitcast, integer(float), a),
            _ => a,
        };
        if ty == Scalar::Bool {
            return self.compare(Op::INotEqual, bits, 0);
        }
        if bits.ty != integer(ty) {
            bits = self.unary(Op::UConvert, integer(ty), bits);
        }
        if ty.is_float() { self.unary(Op::Bitcast, ty, bits) } else { bits }
    }

    pub(crate) fn get(&mut self, var: Var) -> Val {
        self.emit(Op::Load, var.ty, ids([var.id]))
    }

    pub(crate) fn set(&mut self, var: Var, value: impl Typed) {
        let value = value.as_a(var.ty, self);
        self.push(Instruction::new(Op::Store, None, None, ids([var.id, value.id])));
    }

    /// Puts `values` in their [registers](Self::registers).
    pub(crate) fn give(&mut self, values: &[Val]) {
        let registers = self.registers(values.iter().map(|value| value.ty));
        registers.into_iter().zip(values).for_each(|(register, &value)| self.set(register, value));
    }

    /// Reads values of these `types` from their registers.
    pub(crate) fn take(&mut self, types: impl IntoIterator<Item = Scalar>) -> Vec<Val> {
        self.registers(types).into_iter().map(|register| self.get(register)).collect()
    }

    /// A pointer to the `ty` at `path` in `variable`.
    pub(super) fn chain(&mut self, class: StorageClass, ty: Scalar, variable: Word, path: &[Word]) -> Word {
        let (pointer, id) = (self.pointer(class, ty), self.id());
        let operands = ids([variable].into_iter().chain(path.iter().copied()));
        self.push(Instruction::new(Op::AccessChain, Some(pointer), Some(id), operands));
        id
    }

    pub(super) fn emit(&mut self, op: Op, ty: Scalar, operands: Vec<Operand>) -> Val {
        let (type_id, id) = (self.scalar(ty), self.id());
        self.push(Instruction::new(op, Some(type_id), Some(id), operands));
        Val { id, ty }
    }
}
