//! Integer instructions, and the tests that set the flags.

use x64_alloc::Loc;
use x64_target::Reg::{Rax, Rcx, Rdx, Xmm0, Xmm1};
use x64_target::Width::W64;
use x64_target::{AluOp, Cond, Reg, Size, Test, TestOp, UnaryOp, WideOp, Width, Word};

use crate::asm::{Opcode, Rm, op};
use crate::routine::{Encoder, Result, Unsupported};

/// The digit of `cmp` among the arithmetic opcodes.
pub(crate) const CMP: u8 = 7;

/// The arithmetic instruction of `digit`, from memory or a register into a register.
pub(crate) fn arithmetic(digit: u8, width: Width) -> Opcode {
    op(u32::from(digit) << 3 | 3).sized(width)
}

/// A zero-extending load.
pub(crate) fn movzx(size: Size) -> Opcode {
    match size {
        Size::B1 => op(0x0fb6),
        Size::B2 => op(0x0fb7),
        Size::B4 => op(0x8b),
        Size::B8 => op(0x8b).wide(),
    }
}

impl Encoder<'_> {
    /// For an instruction that overwrites its first operand: the register that now holds it, and the second.
    pub(crate) fn overwrite(
        &mut self,
        dst: Word,
        a: Word,
        b: Word,
        commutes: bool,
        scratch: Reg,
    ) -> (Reg, Word) {
        let is_home = |word| self.home(word) == self.home(dst);
        let (a, b) = if commutes && (is_home(b) || self.routine.imm(a).is_some()) { (b, a) } else { (a, b) };
        let reg = if is_home(b) && !is_home(a) { scratch } else { self.target(dst, scratch) };
        self.copy_to(reg, a);
        (reg, b)
    }

    pub(crate) fn alu(&mut self, alu: AluOp, width: Width, dst: Word, a: Word, b: Word) -> Result {
        let digit = match alu {
            AluOp::Add | AluOp::Rol => 0,
            AluOp::Or | AluOp::Ror => 1,
            AluOp::And | AluOp::Shl => 4,
            AluOp::Sub | AluOp::Shr => 5,
            AluOp::Xor | AluOp::Mul => 6,
            AluOp::Sar => 7,
            _ => return Err(Unsupported),
        };
        let (reg, imm) = (self.target(dst, Rax), self.small(b, width));
        let reg = match (alu, self.home(a), self.home(b), imm) {
            (AluOp::Xor, ..) if a == b => {
                self.clear(reg);
                reg
            }
            (AluOp::Shl | AluOp::Shr | AluOp::Sar | AluOp::Rol | AluOp::Ror, ..) => {
                if imm.is_none() {
                    self.copy_to(Rcx, b);
                }
                self.copy_to(reg, a);
                let (code, count) = match imm {
                    None => (0xd3, None),
                    Some(1) => (0xd1, None),
                    Some(count) => (0xc1, Some(count as u8)),
                };
                self.asm.emit_digit(op(code).sized(width), digit, Rm::Reg(reg));
                self.asm.bytes.extend(count);
                reg
            }
            (AluOp::Mul, .., Some(imm)) => {
                let a = self.in_rm(a, Rax);
                self.asm.emit_imm(0x69, width, reg.number(), a, imm);
                reg
            }
            (AluOp::Add, Loc::Reg(base), _, Some(disp)) if base != reg => {
                self.asm.emit(op(0x8d).sized(width), reg, Rm::at(base, disp));
                reg
            }
            (AluOp::Add, Loc::Reg(base), Loc::Reg(index), _) if base != reg && index != reg => {
                self.asm.emit(
                    op(0x8d).sized(width),
                    reg,
                    Rm::Mem { base, index: Some((index, Size::B1)), disp: 0 },
                );
                reg
            }
            _ => {
                let (reg, b) = self.overwrite(dst, a, b, alu.commutes(), Rax);
                if let (AluOp::Add, Some(step @ (1 | -1))) = (alu, self.small(b, width)) {
                    // `inc` or `dec`.
                    self.asm.emit_digit(op(0xff).sized(width), u8::from(step < 0), Rm::Reg(reg));
                } else if let Some(imm) = self.small(b, width).filter(|_| alu != AluOp::Mul) {
                    self.asm.emit_imm(0x81, width, digit, Rm::Reg(reg), imm);
                } else {
                    let b = self.in_rm(b, Rcx);
                    self.asm.emit(
                        if alu == AluOp::Mul { op(0x0faf).sized(width) } else { arithmetic(digit, width) },
                        reg,
                        b,
                    );
                }
                reg
            }
        };
        self.settle(dst, reg);
        Ok(())
    }

    pub(crate) fn unary(&mut self, unary: UnaryOp, width: Width, dst: Word, a: Word) -> Result {
        let reg = self.target(dst, Rax);
        let opcode = match unary {
            UnaryOp::Neg => None,
            UnaryOp::Popcnt => Some(op(0x0fb8).prefixed(0xf3).sized(width)),
            UnaryOp::Bsf => Some(op(0x0fbc).sized(width)),
            UnaryOp::Bsr => Some(op(0x0fbd).sized(width)),
            UnaryOp::Zext(Size::B1) => Some(movzx(Size::B1).bytewise()),
            UnaryOp::Zext(size) => Some(movzx(size)),
            UnaryOp::Sext(Size::B1) => Some(op(0x0fbe).bytewise().sized(width)),
            UnaryOp::Sext(Size::B2) => Some(op(0x0fbf).sized(width)),
            UnaryOp::Sext(Size::B4) => Some(op(0x63).wide()),
            _ => return Err(Unsupported),
        };
        if let Some(opcode) = opcode {
            let a = self.in_rm(a, Rax);
            self.asm.emit(opcode, reg, a);
        } else {
            self.copy_to(reg, a);
            self.asm.emit_digit(op(0xf7).sized(width), 3, Rm::Reg(reg));
        }
        self.settle(dst, reg);
        Ok(())
    }

    pub(crate) fn wide(&mut self, wide: WideOp, width: Width, dst: Word, a: Word, b: Word) -> Result {
        let (digit, result) = match wide {
            WideOp::Umulh => (4, Rdx),
            WideOp::Smulh => (5, Rdx),
            WideOp::Udiv => (6, Rax),
            WideOp::Urem => (6, Rdx),
            WideOp::Sdiv => (7, Rax),
            WideOp::Srem => (7, Rdx),
            _ => return Err(Unsupported),
        };
        self.copy_to(Rax, a);
        let b = self.in_rm(b, Rcx);
        match wide {
            WideOp::Udiv | WideOp::Urem => self.clear(Rdx),
            WideOp::Sdiv | WideOp::Srem => self.asm.emit_short(0x99, width, Rax),
            _ => {}
        }
        self.asm.emit_digit(op(0xf7).sized(width), digit, b);
        self.settle(dst, result);
        Ok(())
    }

    /// Zeroes `reg`, and clobbers the flags.
    pub(crate) fn clear(&mut self, reg: Reg) {
        self.asm.emit(op(0x31), reg, Rm::Reg(reg));
    }

    /// Sets the flags, and gives the condition that means yes.
    pub(crate) fn test(&mut self, Test { op: test, width, cond, a, b }: Test) -> Result<Cond> {
        const TEST: Opcode = op(0x85);
        match (test, self.home(a), self.small(b, width)) {
            (TestOp::Float, ..) => {
                let (a, b) = (self.in_reg(a, Xmm0), self.in_rm(b, Xmm1));
                self.asm.emit(op(0x0f2e).prefixed(if width == W64 { 0x66 } else { 0 }), a, b);
            }
            (TestOp::Cmp, Loc::Reg(reg), Some(0)) => self.asm.emit(TEST.sized(width), reg, Rm::Reg(reg)),
            (TestOp::Cmp, _, Some(imm)) => {
                let a = self.in_rm(a, Rax);
                self.asm.emit_imm(0x81, width, CMP, a, imm);
            }
            (TestOp::Cmp, Loc::Stack(_), None) if let Loc::Reg(b) = self.home(b) => {
                let a = self.in_rm(a, Rax);
                self.asm.emit(op(0x39).sized(width), b, a);
            }
            (TestOp::Cmp, _, None) => {
                let (a, b) = (self.in_reg(a, Rax), self.in_rm(b, Rcx));
                self.asm.emit(arithmetic(CMP, width), a, b);
            }
            (TestOp::And, ..) if a == b => {
                let reg = self.in_reg(a, Rax);
                self.asm.emit(TEST.sized(width), reg, Rm::Reg(reg));
            }
            (TestOp::And, _, Some(imm @ 0..0x80)) => {
                let a = self.in_rm(a, Rax);
                self.asm.emit_digit(op(0xf6).bytewise(), 0, a);
                self.asm.put([imm as u8]);
            }
            (TestOp::And, _, Some(imm)) => {
                let a = self.in_rm(a, Rax);
                self.asm.emit_digit(op(0xf7).sized(width), 0, a);
                self.asm.put(imm.to_le_bytes());
            }
            (TestOp::And, _, None) => {
                let (a, b) = (self.in_reg(a, Rax), self.in_rm(b, Rcx));
                self.asm.emit(TEST.sized(width), a, b);
            }
            _ => return Err(Unsupported),
        }
        Ok(cond)
    }

    pub(crate) fn set(&mut self, dst: Word, test: Test) -> Result {
        let (cond, reg) = (self.test(test)?, self.target(dst, Rax));
        self.asm.emit_digit(op(0x0f90 | cond as u32), 0, Rm::Reg(Rax));
        self.asm.emit(movzx(Size::B1), reg, Rm::Reg(Rax));
        self.settle(dst, reg);
        Ok(())
    }

    pub(crate) fn select(&mut self, dst: Word, test: Test, a: Word, b: Word) -> Result {
        let (cond, reg) = (self.test(test)?, self.target(dst, Rax));
        // What is moved first must not be overwritten, and only that can be an immediate.
        let a_first =
            self.home(a) == Loc::Reg(reg) || self.routine.imm(a).is_some() && self.home(b) != Loc::Reg(reg);
        let (cond, first, second) = if a_first { (cond.negated(), a, b) } else { (cond, b, a) };
        self.copy_to(reg, first);
        let second = self.in_rm(second, Rcx);
        self.asm.emit(op(0x0f40 | cond as u32).wide(), reg, second);
        self.settle(dst, reg);
        Ok(())
    }
}
