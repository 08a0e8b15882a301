//! Instructions on numbers. Nearly every one is a single XIR instruction.

use wasmparser::Operator;
use xir_core::Scalar::{F32, F64, I8, I16, I32, I64};
use xir_core::build::Operand;
use xir_core::{BinOp, CastOp, CmpOp, Scalar, TrapKind, UnOp};

use super::body::{Body, Slot};
use crate::error::{Error, Result};
use crate::trap;

enum Numeric {
    Unary(UnOp),
    Binary(BinOp),
    Compare(CmpOp),
    IsZero,
    Cast(CastOp, Scalar),
    /// Sign-extends the low bits of the first type to the second.
    Extend(Scalar, Scalar),
    /// A conversion to an integer that traps where XIR's saturates.
    Checked(CastOp, Scalar),
}

fn classify(op: &Operator<'_>) -> Option<Numeric> {
    use Numeric::*;
    use Operator::*;
    Some(match op {
        I32Clz | I64Clz => Unary(UnOp::Clz),
        I32Ctz | I64Ctz => Unary(UnOp::Ctz),
        I32Popcnt | I64Popcnt => Unary(UnOp::Popcnt),
        F32Abs | F64Abs => Unary(UnOp::Abs),
        F32Neg | F64Neg => Unary(UnOp::Neg),
        F32Ceil | F64Ceil => Unary(UnOp::Ceil),
        F32Floor | F64Floor => Unary(UnOp::Floor),
        F32Trunc | F64Trunc => Unary(UnOp::Ftrunc),
        F32Nearest | F64Nearest => Unary(UnOp::Nearest),
        F32Sqrt | F64Sqrt => Unary(UnOp::Sqrt),

        I32Add | I64Add | F32Add | F64Add => Binary(BinOp::Add),
        I32Sub | I64Sub | F32Sub | F64Sub => Binary(BinOp::Sub),
        I32Mul | I64Mul | F32Mul | F64Mul => Binary(BinOp::Mul),
        I32DivS | I64DivS => Binary(BinOp::Sdiv),
        I32DivU | I64DivU => Binary(BinOp::Udiv),
        I32RemS | I64RemS => Binary(BinOp::Srem),
        I32RemU | I64RemU => Binary(BinOp::Urem),
        I32And | I64And => Binary(BinOp::And),
        I32Or | I64Or => Binary(BinOp::Or),
        I32Xor | I64Xor => Binary(BinOp::Xor),
        I32Shl | I64Shl => Binary(BinOp::Shl),
        I32ShrS | I64ShrS => Binary(BinOp::Ashr),
        I32ShrU | I64ShrU => Binary(BinOp::Lshr),
        I32Rotl | I64Rotl => Binary(BinOp::Rotl),
        I32Rotr | I64Rotr => Binary(BinOp::Rotr),
        F32Div | F64Div => Binary(BinOp::Div),
        F32Min | F64Min => Binary(BinOp::Min),
        F32Max | F64Max => Binary(BinOp::Max),
        F32Copysign | F64Copysign => Binary(BinOp::Copysign),

        I32Eqz | I64Eqz => IsZero,
        I32Eq | I64Eq | F32Eq | F64Eq => Compare(CmpOp::Eq),
        I32Ne | I64Ne | F32Ne | F64Ne => Compare(CmpOp::Ne),
        I32LtS | I64LtS => Compare(CmpOp::Slt),
        I32LtU | I64LtU => Compare(CmpOp::Ult),
        I32GtS | I64GtS => Compare(CmpOp::Sgt),
        I32GtU | I64GtU => Compare(CmpOp::Ugt),
        I32LeS | I64LeS => Compare(CmpOp::Sle),
        I32LeU | I64LeU => Compare(CmpOp::Ule),
        I32GeS | I64GeS => Compare(CmpOp::Sge),
        I32GeU | I64GeU => Compare(CmpOp::Uge),
        F32Lt | F64Lt => Compare(CmpOp::Lt),
        F32Gt | F64Gt => Compare(CmpOp::Gt),
        F32Le | F64Le => Compare(CmpOp::Le),
        F32Ge | F64Ge => Compare(CmpOp::Ge),

        I32WrapI64 => Cast(CastOp::Trunc, I32),
        I64ExtendI32S => Cast(CastOp::Sext, I64),
        I64ExtendI32U => Cast(CastOp::Zext, I64),
        F32ConvertI32S | F32ConvertI64S => Cast(CastOp::Sitof, F32),
        F32ConvertI32U | F32ConvertI64U => Cast(CastOp::Uitof, F32),
        F64ConvertI32S | F64ConvertI64S => Cast(CastOp::Sitof, F64),
        F64ConvertI32U | F64ConvertI64U => Cast(CastOp::Uitof, F64),
        F32DemoteF64 => Cast(CastOp::Fconv, F32),
        F64PromoteF32 => Cast(CastOp::Fconv, F64),
        I32ReinterpretF32 => Cast(CastOp::Bitcast, I32),
        I64ReinterpretF64 => Cast(CastOp::Bitcast, I64),
        F32ReinterpretI32 => Cast(CastOp::Bitcast, F32),
        F64ReinterpretI64 => Cast(CastOp::Bitcast, F64),
        I32TruncSatF32S | I32TruncSatF64S => Cast(CastOp::Ftosi, I32),
        I32TruncSatF32U | I32TruncSatF64U => Cast(CastOp::Ftoui, I32),
        I64TruncSatF32S | I64TruncSatF64S => Cast(CastOp::Ftosi, I64),
        I64TruncSatF32U | I64TruncSatF64U => Cast(CastOp::Ftoui, I64),
        I32TruncF32S | I32TruncF64S => Checked(CastOp::Ftosi, I32),
        I32TruncF32U | I32TruncF64U => Checked(CastOp::Ftoui, I32),
        I64TruncF32S | I64TruncF64S => Checked(CastOp::Ftosi, I64),
        I64TruncF32U | I64TruncF64U => Checked(CastOp::Ftoui, I64),
        I32Extend8S => Extend(I8, I32),
        I32Extend16S => Extend(I16, I32),
        I64Extend8S => Extend(I8, I64),
        I64Extend16S => Extend(I16, I64),
        I64Extend32S => Extend(I32, I64),
        _ => return None,
    })
}

impl Body<'_> {
    pub(super) fn numeric(&mut self, op: &Operator<'_>) -> Result {
        // Validation leaves no other instruction unaccounted for.
        let numeric = classify(op).ok_or_else(|| Error::references(format_args!("{op:?}")))?;
        if let Some(flag) = self.on_flags(&numeric)? {
            self.stack.push(flag);
            return Ok(());
        }
        let last = self.pop()?;
        let result = match numeric {
            Numeric::Unary(op) => Slot::Value(self.b.unary(op, last)?),
            Numeric::Binary(op) => {
                let first = self.pop()?;
                Slot::Value(match op.divides() {
                    true => self.located(|b| b.binary(op, first, last))?,
                    false => self.b.binary(op, first, last)?,
                })
            }
            Numeric::Compare(op) => {
                let first = self.pop()?;
                Slot::Flag(self.b.compare(op, first, last)?)
            }
            Numeric::IsZero => Slot::Flag(self.b.compare(CmpOp::Eq, last, 0)?),
            Numeric::Cast(op, to) => Slot::Value(self.b.cast(op, last, to)?),
            Numeric::Extend(from, to) => {
                let low = self.b.cast(CastOp::Trunc, last, from)?;
                Slot::Value(self.b.cast(CastOp::Sext, low, to)?)
            }
            Numeric::Checked(op, to) => {
                self.check_conversion(last, op == CastOp::Ftosi, to)?;
                Slot::Value(self.b.cast(op, last, to)?)
            }
        };
        self.stack.push(result);
        Ok(())
    }

    /// Logic on the outcomes of comparisons stays in `bool`s.
    fn on_flags(&mut self, numeric: &Numeric) -> Result<Option<Slot>> {
        let (flag, operands) = match (numeric, &self.stack[..]) {
            (Numeric::IsZero, &[.., Slot::Flag(a)]) => (self.b.unary(UnOp::Not, a)?, 1),
            (
                &Numeric::Binary(op @ (BinOp::And | BinOp::Or | BinOp::Xor)),
                &[.., Slot::Flag(a), Slot::Flag(b)],
            ) => (self.b.binary(op, a, b)?, 2),
            _ => return Ok(None),
        };
        self.stack.truncate(self.stack.len() - operands);
        Ok(Some(Slot::Flag(flag)))
    }

    /// Traps unless the whole part of `float` fits `to`.
    fn check_conversion(&mut self, float: Operand, signed: bool, to: Scalar) -> Result {
        let end = (1_u128 << (to.bits() - u32::from(signed))) as f64;
        // The first integer below the range may have no float of its own. Then no float lies in between.
        let (above, low) = match (signed, self.b.type_of(float)?.scalar(), to) {
            (false, ..) => (CmpOp::Gt, -1.0),
            (true, Some(F64), I32) => (CmpOp::Gt, -end - 1.0),
            (true, ..) => (CmpOp::Ge, -end),
        };
        let above = self.b.compare(above, float, low)?;
        self.require(above, |b| {
            let (nan, small) = (b.block(), b.block());
            let unordered = b.compare(CmpOp::Ne, float, float)?;
            b.br(unordered, nan, small)?;
            b.switch_to(nan).and_then(|()| b.trap(TrapKind::Overflow, trap::NAN_TO_INTEGER))?;
            b.switch_to(small).and_then(|()| b.trap(TrapKind::Overflow, 0))
        })?;
        let below = self.b.compare(CmpOp::Lt, float, end)?;
        self.require(below, |b| b.trap(TrapKind::Overflow, 0))
    }
}
