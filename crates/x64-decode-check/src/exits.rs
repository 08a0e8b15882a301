//! What a routine's entry and exits should do. The stack pointer moves only where it is matched here: in any other
//! site, writing it is a clobber like any other.

use iced_x86::{Code, Instruction, Mnemonic, OpKind, Register};
use x64_alloc::Loc;
use x64_target::Reg::{Rax, Rcx, Rsp};
use x64_target::{AluOp, Cond, Reg, Regs, Routine, TestOp, TrapId, abi};

use crate::control::{ASTRAY, COPY_CLOBBERS};
use crate::machine::{Event, register};
use crate::routine::Checker;
use crate::term::{Op, Sym};
use crate::{Result, require};

const FRAME: &str = "it does not build or undo its frame as the allocation asks";

fn is_on(inst: &Instruction, code: Code, reg: Reg) -> bool {
    inst.code() == code && register(inst.op0_register()) == Ok(reg)
}

fn moves_stack(inst: &Instruction, mnemonic: Mnemonic, bytes: u32) -> bool {
    let on_stack = inst.op0_kind() == OpKind::Register && inst.op0_register() == Register::RSP;
    inst.mnemonic() == mnemonic && on_stack && inst.try_immediate(1).is_ok_and(|imm| imm == u64::from(bytes))
}

impl Checker<'_> {
    /// Matches the start of `code`, and gives what comes after. `env` is the environment.
    pub(crate) fn prologue<'c>(
        &mut self,
        env: Sym,
        mut code: &'c [Instruction],
    ) -> Result<&'c [Instruction]> {
        let frame = self.homes.frame;
        require(!frame.calls || frame.depth().is_multiple_of(16), "it would call with the stack unaligned")?;
        if frame.calls || frame.depth() > abi::UNCHECKED_STACK {
            let end = code
                .iter()
                .position(Instruction::is_jcc_short_or_near)
                .ok_or("it does not check the stack")?;
            self.stack_check(env, code.split_off(..=end).ok_or(FRAME)?)?;
        }
        for reg in frame.saved.iter() {
            require(code.split_off_first().is_some_and(|inst| is_on(inst, Code::Push_r64, reg)), FRAME)?;
        }
        if frame.size > 0 {
            require(
                code.split_off_first().is_some_and(|inst| moves_stack(inst, Mnemonic::Sub, frame.size)),
                FRAME,
            )?;
        }
        Ok(code)
    }

    pub(crate) fn entry(&mut self, code: &[Instruction]) -> Result {
        let (routine, frame) = (self.routine, self.homes.frame);
        let code = if self.machine.has_frame { self.prologue(Sym::Reg(abi::ENV), code)? } else { code };
        let exit = self.machine.run(code)?;
        for (word, place) in
            routine.passed(routine.params()).filter(|&(word, _)| self.homes.words[word] != Loc::Unused)
        {
            self.machine.account(self.homes.words[word], self.initial(frame.incoming(place))?)?;
        }
        require(self.arrives(exit, self.map.label(Routine::ENTRY)?), ASTRAY)?;
        self.machine.finish(COPY_CLOBBERS, true, |_| false)
    }

    fn stack_check(&mut self, env: Sym, code: &[Instruction]) -> Result {
        // There is no frame yet, so nothing may be read or written relative to the stack pointer.
        let early =
            |inst: &Instruction| inst.mnemonic() != Mnemonic::Lea && inst.memory_base() == Register::RSP;
        require(!code.iter().any(early), FRAME)?;
        self.machine.run_through(code)?;
        let (terms, none) = (&mut self.machine.terms, (Sym::Imm(0), 1));
        let lowest = match self.homes.frame.depth() {
            ..=abi::SMALL_FRAME => Sym::Reg(Rsp),
            depth => terms.sum(8, Sym::Reg(Rsp), none, u64::from(depth).wrapping_neg()),
        };
        let addr = terms.sum(8, env, none, abi::ENV_STACK_LIMIT as u64);
        let limit = terms.one(Op::Load, 8, addr);
        let question = (Cond::L, terms.flags(TestOp::Cmp, 8, lowest, limit));
        self.machine.happened(&[
            Event::Load { size: 8, addr },
            Event::Branch { question, to: self.map.overflow()? },
        ])?;
        self.machine.finish(COPY_CLOBBERS, true, |_| false)
    }

    /// Matches the end of `code`, and gives what comes before.
    pub(crate) fn epilogue<'c>(&self, mut code: &'c [Instruction]) -> Result<&'c [Instruction]> {
        let frame = self.homes.frame;
        require(code.split_off_last().is_some_and(|inst| inst.code() == Code::Retnq), FRAME)?;
        if !self.machine.has_frame {
            return Ok(code);
        }
        for reg in frame.saved.iter() {
            require(code.split_off_last().is_some_and(|inst| is_on(inst, Code::Pop_r64, reg)), FRAME)?;
        }
        if frame.size > 0 {
            require(
                code.split_off_last().is_some_and(|inst| moves_stack(inst, Mnemonic::Add, frame.size)),
                FRAME,
            )?;
        }
        Ok(code)
    }

    pub(crate) fn returns(&mut self, status: u32) -> Result {
        self.machine.account(Loc::Reg(Rax), Sym::Imm(status.into()))?;
        self.machine.finish(COPY_CLOBBERS, true, |_| false)
    }

    /// Runs `code`, which must return: by itself, or by way of the common exit.
    pub(crate) fn leave(&mut self, code: &[Instruction]) -> Result {
        if self.machine.has_frame && code.last().is_none_or(|last| last.code() != Code::Retnq) {
            let exit = self.machine.run(code)?;
            self.cold_exit(exit, self.map.unwind()?)
        } else {
            self.machine.run_through(self.epilogue(code)?)
        }
    }

    /// `code` returns `status`.
    pub(crate) fn fail(&mut self, status: u32, code: &[Instruction]) -> Result {
        self.leave(code).and_then(|()| self.returns(status))
    }

    /// `code` tells a group of traps that `trap` is meant.
    pub(crate) fn short_trap(&mut self, trap: TrapId, code: &[Instruction]) -> Result {
        let exit = self.machine.run(code)?;
        self.raise_in_group(exit, trap)?;
        self.machine.finish(Regs::of(&[Rcx]), true, |_| false)
    }

    /// `code` returns the status of `first`, with CL added to its number.
    pub(crate) fn trap_group(&mut self, first: TrapId, code: &[Instruction]) -> Result {
        self.leave(code)?;
        let terms = &mut self.machine.terms;
        let distance = terms.zext(1, Sym::Reg(Rcx));
        let shifted = terms.alu(AluOp::Shl, 4, distance, Sym::Imm(8));
        let status = terms.alu(AluOp::Add, 4, shifted, Sym::Imm(self.routine.status(first).into()));
        self.machine.account(Loc::Reg(Rax), status)?;
        self.machine.finish(COPY_CLOBBERS, true, |_| false)
    }
}
