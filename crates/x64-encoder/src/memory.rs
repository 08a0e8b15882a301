//! Addresses, loads and stores. A base without a register goes through RAX, an index through RCX, and a
//! stored word through whichever of the two is left.

use x64_alloc::Loc;
use x64_image::Symbol;
use x64_target::Reg::{Rax, Rcx, Rsp};
use x64_target::Width::{W32, W64};
use x64_target::{Addr, Bank, Base, Cond, Size, Test, TestOp, TrapId, Width, Window, Word};

use crate::asm::{Rm, op};
use crate::buffer::Target;
use crate::int::{CMP, arithmetic, movzx};
use crate::moves::Operand;
use crate::routine::{Encoder, Result, Unsupported};

fn width(size: Size) -> Width {
    if size == Size::B8 { W64 } else { W32 }
}

impl Encoder<'_> {
    pub(crate) fn address(&mut self, addr: Addr) -> Result<Rm> {
        let (base, disp) = match addr.base {
            Base::Word(word) => (self.in_reg(word, Rax), addr.disp),
            Base::Locals => (Rsp, addr.disp + self.homes.frame.locals as i32),
            Base::Table(table) => {
                self.asm.emit(op(0x8d).wide(), Rax, Rm::Rip(Target::Symbol(Symbol::Table(table.as_u32()))));
                (Rax, addr.disp)
            }
            _ => return Err(Unsupported),
        };
        Ok(Rm::Mem { base, index: addr.index.map(|(index, scale)| (self.in_reg(index, Rcx), scale)), disp })
    }

    pub(crate) fn lea(&mut self, width: Width, dst: Word, addr: Addr) -> Result {
        let (addr, reg) = (self.address(addr)?, self.target(dst, Rax));
        self.asm.emit(op(0x8d).sized(width), reg, addr);
        self.settle(dst, reg);
        Ok(())
    }

    /// Checks `index` against `len`, and gives the element's address.
    pub(crate) fn element(
        &mut self,
        size: Size,
        base: Word,
        index: Word,
        len: Word,
        trap: TrapId,
    ) -> Result<Rm> {
        let offset = self.small(index, W64).and_then(|index| index.checked_mul(size.bytes() as i32));
        let exit = self.trap(trap, offset.is_some() || matches!(self.home(index), Loc::Reg(_)));
        let (cond, index) = if offset.is_some() {
            (self.test(Test { op: TestOp::Cmp, width: W64, cond: Cond::Be, a: len, b: index })?, None)
        } else {
            let (index, len) = (self.in_reg(index, Rcx), self.in_rm(len, Rax));
            self.asm.emit(arithmetic(CMP, W64), index, len);
            (Cond::Ae, Some((index, size)))
        };
        self.asm.cold_jump(Some(cond), exit);
        Ok(Rm::Mem { base: self.in_reg(base, Rax), index, disp: offset.unwrap_or(0) })
    }

    /// Checks an access of `size` through `at`, and gives its address.
    pub(crate) fn window(&mut self, size: Size, at: Window) -> Rm {
        let (exit, start) = (self.trap(at.trap, true), self.in_reg(at.start, Rax));
        self.asm.emit(op(0x8d).wide(), Rax, Rm::at(start, (at.disp + size.bytes()) as i32));
        let end = match self.operand(at.end) {
            Operand::Rm(end) => end,
            Operand::Imm(bits) => self.constant(bits),
        };
        self.asm.emit(arithmetic(CMP, W64), Rax, end);
        self.asm.cold_jump(Some(Cond::A), exit);
        // Counting back from the sum in RAX spares a long displacement, but makes the access wait for that sum.
        let from_sum = start == Rax || !self.is_hot && i8::try_from(at.disp).is_err();
        let (index, disp) = if from_sum { (Rax, -(size.bytes() as i32)) } else { (start, at.disp as i32) };
        Rm::Mem { base: self.in_reg(at.base, Rcx), index: Some((index, Size::B1)), disp }
    }

    pub(crate) fn load(&mut self, size: Size, dst: Word, from: Rm) {
        let reg = self.target(dst, Rax);
        self.asm.emit(
            if reg.bank() == Bank::Int { movzx(size) } else { op(0x0f10).scalar(width(size)) },
            reg,
            from,
        );
        self.settle(dst, reg);
    }

    pub(crate) fn store(&mut self, size: Size, to: Rm, src: Word) {
        let sized = |byte_form: u32| match size {
            Size::B1 => op(byte_form),
            Size::B2 => op(byte_form + 1).prefixed(0x66),
            Size::B4 | Size::B8 => op(byte_form + 1).sized(width(size)),
        };
        match (self.home(src), self.small(src, width(size))) {
            (_, Some(imm)) => {
                self.asm.emit_digit(sized(0xc6), 0, to);
                self.asm.bytes.extend(imm.to_le_bytes().into_iter().take(size.bytes() as usize));
            }
            (Loc::Reg(reg), _) if reg.bank() == Bank::Float => {
                self.asm.emit(op(0x0f11).scalar(width(size)), reg, to)
            }
            _ => {
                let reads = |reg| matches!(to, Rm::Mem { base, index, .. } if base == reg || index.is_some_and(|it| it.0 == reg));
                let (to, scratch) = match (reads(Rax), reads(Rcx)) {
                    (true, true) if !matches!(self.home(src), Loc::Reg(_)) => {
                        self.asm.emit(op(0x8d).wide(), Rax, to);
                        (Rm::at(Rax, 0), Rcx)
                    }
                    (true, _) => (to, Rcx),
                    (false, _) => (to, Rax),
                };
                let reg = self.in_reg(src, scratch);
                self.asm.emit(if size == Size::B1 { sized(0x88).bytewise() } else { sized(0x88) }, reg, to);
            }
        }
    }
}
