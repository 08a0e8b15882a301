//! Moving words: for an instruction's operands, for parallel copies, and by the frozen templates.

use x64_alloc::{Loc, Move, Step};
use x64_target::Reg::{Rax, Rcx, Rsp, Xmm1};
use x64_target::Width::{W32, W64};
use x64_target::{Bank, Reg, Width, Word};

use crate::asm::{Opcode, Rm, op};
use crate::routine::Encoder;

const LOAD: Opcode = op(0x8b).wide();
const STORE: Opcode = op(0x89).wide();
const LOAD_FLOAT: Opcode = op(0x0f10).scalar(W64);
const STORE_FLOAT: Opcode = op(0x0f11).scalar(W64);
const MOVAPS: Opcode = op(0x0f28);
pub(crate) const XORPS: Opcode = op(0x0f57);
pub(crate) const MOVD_TO_FLOAT: Opcode = op(0x0f6e).prefixed(0x66);

/// A word as an operand.
#[derive(Clone, Copy)]
pub(crate) enum Operand {
    Rm(Rm),
    Imm(u64),
}

/// `bits` as the immediate of an instruction of `width`, if it can be one.
pub(crate) fn imm32(bits: u64, width: Width) -> Option<i32> {
    if width == W32 { Some(bits as i32) } else { i32::try_from(bits as i64).ok() }
}

impl Encoder<'_> {
    #[inline]
    fn locate(&self, loc: Loc) -> Operand {
        match loc {
            Loc::Reg(reg) => Operand::Rm(Rm::Reg(reg)),
            Loc::Stack(offset) => Operand::Rm(Rm::at(Rsp, offset as i32)),
            Loc::Imm(_) | Loc::Unused => Operand::Imm(self.bits(loc)),
        }
    }

    fn bits(&self, loc: Loc) -> u64 {
        let bits = if let Loc::Imm(word) = loc { self.routine.imm(word) } else { None };
        bits.expect("a checked allocation reads only places and immediates")
    }

    #[inline]
    pub(crate) fn operand(&self, word: Word) -> Operand {
        self.locate(self.home(word))
    }

    /// `word` as the immediate of an instruction of `width`, if it can be one.
    #[inline]
    pub(crate) fn small(&self, word: Word, width: Width) -> Option<i32> {
        if let Operand::Imm(bits) = self.operand(word) { imm32(bits, width) } else { None }
    }

    /// Leaves the flags alone.
    pub(crate) fn load_imm(&mut self, reg: Reg, bits: u64) {
        if let Ok(low) = u32::try_from(bits) {
            self.asm.emit_short(0xb8, W32, reg);
            self.asm.put(low.to_le_bytes());
        } else if let Some(short) = imm32(bits, W64) {
            self.asm.emit_digit(op(0xc7).wide(), 0, Rm::Reg(reg));
            self.asm.put(short.to_le_bytes());
        } else {
            self.movabs(reg, bits);
        }
    }

    fn movabs(&mut self, reg: Reg, bits: u64) {
        self.asm.emit_short(0xb8, W64, reg);
        self.asm.put(bits.to_le_bytes());
    }

    fn fetch(&mut self, reg: Reg, from: Operand) {
        match (reg.bank(), from) {
            (_, Operand::Rm(rm)) if rm == Rm::Reg(reg) => {}
            (Bank::Int, Operand::Rm(rm)) => self.asm.emit(LOAD, reg, rm),
            (Bank::Int, Operand::Imm(bits)) => self.load_imm(reg, bits),
            (Bank::Float, Operand::Rm(rm @ Rm::Reg(_))) => self.asm.emit(MOVAPS, reg, rm),
            (Bank::Float, Operand::Rm(rm)) => self.asm.emit(LOAD_FLOAT, reg, rm),
            (Bank::Float, Operand::Imm(0)) => self.asm.emit(XORPS, reg, Rm::Reg(reg)),
            (Bank::Float, Operand::Imm(bits)) => {
                let constant = self.constant(bits);
                self.asm.emit(LOAD_FLOAT, reg, constant);
            }
        }
    }

    /// Puts `word` in `reg`.
    #[inline]
    pub(crate) fn copy_to(&mut self, reg: Reg, word: Word) {
        self.fetch(reg, self.operand(word));
    }

    /// `word` in its register, or else in `scratch`.
    #[inline]
    pub(crate) fn in_reg(&mut self, word: Word, scratch: Reg) -> Reg {
        let reg = self.target(word, scratch);
        self.copy_to(reg, word);
        reg
    }

    /// `word` where it is. An integer immediate goes to `scratch`, and a float one among the constants.
    #[inline]
    pub(crate) fn in_rm(&mut self, word: Word, scratch: Reg) -> Rm {
        match self.operand(word) {
            Operand::Rm(rm) => rm,
            Operand::Imm(bits) if scratch.bank() == Bank::Float => self.constant(bits),
            Operand::Imm(_) => Rm::Reg(self.in_reg(word, scratch)),
        }
    }

    fn spill(&mut self, to: Rm, reg: Reg) {
        self.asm.emit(if reg.bank() == Bank::Int { STORE } else { STORE_FLOAT }, reg, to);
    }

    /// Takes a result from `reg` to its home.
    #[inline]
    pub(crate) fn settle(&mut self, dst: Word, reg: Reg) {
        if self.home(dst) != Loc::Reg(reg) {
            self.shortest(Move { bank: reg.bank(), dst: self.home(dst), src: Loc::Reg(reg) });
        }
    }

    /// `dst = a`, which may write only RAX besides.
    pub(crate) fn copy(&mut self, dst: Word, a: Word) {
        match (self.home(dst), self.home(a), self.small(a, W64)) {
            (to, from, _) if to == from => {}
            (Loc::Stack(offset), _, Some(imm)) => {
                self.asm.emit_digit(op(0xc7).wide(), 0, Rm::at(Rsp, offset as i32));
                self.asm.put(imm.to_le_bytes());
            }
            (_, Loc::Reg(reg), _) => self.settle(dst, reg),
            _ => {
                let reg = self.target(dst, Rax);
                self.copy_to(reg, a);
                self.settle(dst, reg);
            }
        }
    }

    /// A move in as few bytes as may be.
    pub(crate) fn shortest(&mut self, Move { dst, src, .. }: Move) {
        match (self.locate(dst), self.locate(src)) {
            (Operand::Rm(Rm::Reg(reg)), from) => self.fetch(reg, from),
            (Operand::Rm(to), Operand::Rm(Rm::Reg(reg))) => self.spill(to, reg),
            (Operand::Rm(to), from) => {
                self.fetch(Rcx, from);
                self.spill(to, Rcx);
            }
            (Operand::Imm(_), _) => unreachable!("a checked allocation writes to no immediate"),
        }
    }

    /// The copies of an entry, a call or a return, which may write the flags.
    pub(crate) fn steps(&mut self, steps: &[Step]) {
        for step in steps {
            match step.as_move() {
                Move { bank: Bank::Int, dst: Loc::Reg(reg), src: src @ Loc::Imm(_) }
                    if self.bits(src) == 0 =>
                {
                    self.clear(reg)
                }
                it => self.shortest(it),
            }
        }
    }

    /// A step of a transition. Its length depends only on the kinds of its operands.
    pub(crate) fn template(&mut self, Move { bank, dst, src }: Move) {
        let float = bank == Bank::Float;
        let target = if let Loc::Reg(reg) = dst { Some(reg) } else { None };
        let holder = match src {
            Loc::Reg(reg) => {
                if let Some(target) = target {
                    self.asm.emit(if float { MOVAPS.prefixed(0x66) } else { LOAD }, target, Rm::Reg(reg));
                }
                reg
            }
            Loc::Stack(offset) => {
                let reg = target.unwrap_or(if float { Xmm1 } else { Rcx });
                self.asm.emit(if float { LOAD_FLOAT } else { LOAD }, reg, Rm::Far(offset));
                reg
            }
            Loc::Imm(_) | Loc::Unused => {
                let reg = target.filter(|_| !float).unwrap_or(Rcx);
                self.movabs(reg, self.bits(src));
                if let Some(xmm) = target.filter(|_| float) {
                    self.asm.emit(MOVD_TO_FLOAT.wide(), xmm, Rm::Reg(reg));
                }
                reg
            }
        };
        if let Loc::Stack(offset) = dst {
            self.spill(Rm::Far(offset), holder);
        }
    }
}
