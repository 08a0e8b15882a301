//! SSE instructions.

use x64_target::Reg::{Rax, Xmm0, Xmm1};
use x64_target::{ConvertOp, FloatOp, Width, Word};

use crate::asm::{Rm, op};
use crate::moves::{MOVD_TO_FLOAT, XORPS};
use crate::routine::{Encoder, Result, Unsupported};

/// Tells a rounding not to report that it was inexact.
const QUIET: u8 = 8;

impl Encoder<'_> {
    pub(crate) fn float(&mut self, float: FloatOp, width: Width, dst: Word, a: Word, b: Word) -> Result {
        let (code, predicate) = match float {
            FloatOp::And => (0x54, None),
            FloatOp::AndNot => (0x55, None),
            FloatOp::Or => (0x56, None),
            FloatOp::Xor => (0x57, None),
            FloatOp::Add => (0x58, None),
            FloatOp::Mul => (0x59, None),
            FloatOp::Sub => (0x5c, None),
            FloatOp::Min => (0x5d, None),
            FloatOp::Div => (0x5e, None),
            FloatOp::Max => (0x5f, None),
            FloatOp::MaskEq => (0xc2, Some(0)),
            FloatOp::MaskLt => (0xc2, Some(1)),
            FloatOp::MaskLe => (0xc2, Some(2)),
            FloatOp::MaskNan => (0xc2, Some(3)),
            _ => return Err(Unsupported),
        };
        let (reg, b) = self.overwrite(dst, a, b, float.commutes(), Xmm0);
        let bitwise = code < 0x58;
        // A bitwise operation would read 16 aligned bytes, and no immediate may follow a constant.
        let b =
            if bitwise || predicate.is_some() { Rm::Reg(self.in_reg(b, Xmm1)) } else { self.in_rm(b, Xmm1) };
        let opcode = op(0x0f00 | code);
        self.asm.emit(if bitwise { opcode } else { opcode.scalar(width) }, reg, b);
        self.asm.bytes.extend(predicate);
        self.settle(dst, reg);
        Ok(())
    }

    pub(crate) fn convert(&mut self, convert: ConvertOp, width: Width, dst: Word, a: Word) -> Result {
        let to_int = matches!(convert, ConvertOp::ToInt | ConvertOp::ToBits);
        let reg = self.target(dst, if to_int { Rax } else { Xmm0 });
        let round = op(if width == Width::W32 { 0x0f3a0a } else { 0x0f3a0b }).prefixed(0x66);
        // These keep the rest of their destination, so working in place avoids waiting for its old value.
        let mut in_place = |opcode, mode: Option<u8>| {
            self.copy_to(reg, a);
            self.asm.emit(opcode, reg, Rm::Reg(reg));
            self.asm.bytes.extend(mode.map(|mode| mode | QUIET));
        };
        match convert {
            ConvertOp::Sqrt => in_place(op(0x0f51).scalar(width), None),
            ConvertOp::Resize => in_place(op(0x0f5a).scalar(width), None),
            ConvertOp::Nearest => in_place(round, Some(0)),
            ConvertOp::Floor => in_place(round, Some(1)),
            ConvertOp::Ceil => in_place(round, Some(2)),
            ConvertOp::Trunc => in_place(round, Some(3)),
            ConvertOp::FromInt(from) => {
                let a = self.in_rm(a, Rax);
                self.asm.emit(XORPS, reg, Rm::Reg(reg));
                self.asm.emit(op(0x0f2a).scalar(width).sized(from), reg, a);
            }
            ConvertOp::FromBits => {
                let a = self.in_rm(a, Rax);
                self.asm.emit(MOVD_TO_FLOAT.sized(width), reg, a);
            }
            ConvertOp::ToInt => {
                let a = self.in_rm(a, Xmm0);
                self.asm.emit(op(0x0f2c).scalar(width).wide(), reg, a);
            }
            ConvertOp::ToBits => {
                let a = self.in_reg(a, Xmm0);
                self.asm.emit(op(0x0f7e).prefixed(0x66).sized(width), a, Rm::Reg(reg));
            }
            _ => return Err(Unsupported),
        }
        self.settle(dst, reg);
        Ok(())
    }
}
