//! What calls should do, and the tests of their statuses.

use iced_x86::{Instruction, Mnemonic};
use x64_alloc::Loc;
use x64_target::Reg::{Rax, Rsp};
use x64_target::abi::{self, CALLEE_SAVED};
use x64_target::{Call, Callee, Cond, Label, Reg, Regs, Term, TestOp};

use crate::control::ASTRAY;
use crate::machine::Event;
use crate::routine::Checker;
use crate::term::{Op, Sym};
use crate::{Result, require};

/// What a callee may clobber.
const VOLATILE: Regs = Regs::of(&Reg::ALL).without(CALLEE_SAVED).without(Regs::of(&[Rsp]));

impl Checker<'_> {
    /// If the block's terminator `catches`, the status must be left in RAX for it.
    pub(crate) fn call(&mut self, call: &Call, kept: Regs, catches: bool, code: &[Instruction]) -> Result {
        let (routine, frame) = (self.routine, self.homes.frame);
        let at = code.iter().position(|inst| inst.mnemonic() == Mnemonic::Call).ok_or("it does not call")?;
        self.machine.run_through(&code[..at])?;
        for (word, place) in routine.passed(&call.args) {
            require(self.machine.get(place.into())? == self.value(word)?, "it passes the wrong word")?;
        }
        require(
            self.machine.written().without(VOLATILE).is_empty(),
            "it writes a saved register before a call",
        )?;
        let destination = self.machine.destination(&code[at])?;
        require(destination == self.callee(call)?, "it calls the wrong routine")?;

        self.machine.lose(VOLATILE);
        self.machine.set_reg(Rax, Sym::Status);
        let results = || routine.passed(&call.results).zip((0..).map(Sym::Result));
        results().try_for_each(|((_, place), result)| self.machine.set(place.into(), result))?;
        if catches {
            self.machine.run_through(&code[at + 1..])?;
            self.machine.account(Loc::Reg(Rax), Sym::Status)?;
        } else {
            // The status must be tested at once, since it is what the exit returns.
            let (check, after) = code[at + 1..].split_at_checked(2).ok_or("it does not test the status")?;
            self.machine.run_through(check)?;
            self.unwinds_unless(Sym::Status, 0)?;
            require(self.machine.reg(Rax) == Sym::Status, "it loses the status")?;
            self.machine.run_through(after)?;
        }
        for ((word, _), result) in results().filter(|&((word, _), _)| self.homes.words[word] != Loc::Unused) {
            self.machine.account(self.homes.words[word], result)?;
        }
        kept.iter().try_for_each(|reg| self.machine.account(Loc::Reg(reg), Sym::Reg(reg)))?;
        self.machine.finish(VOLATILE, true, |offset| {
            offset < frame.spills || (frame.temps..frame.locals).contains(&offset)
        })
    }

    /// Where `call` must go. Requires that the site has done just what it takes to find that.
    fn callee(&mut self, call: &Call) -> Result<Sym> {
        match call.callee {
            Callee::Routine(_) => self.machine.happened(&[]).map(|()| Sym::Linked),
            Callee::Hook(hook) => {
                let env = self.value(call.args[0])?;
                let addr = self.machine.terms.sum(8, env, (Sym::Imm(0), 1), abi::env_hook(hook) as u64);
                self.machine.happened(&[Event::Load { size: 8, addr }])?;
                Ok(self.machine.terms.one(Op::Load, 8, addr))
            }
            Callee::Table(table, trap) => {
                let index = self.value(*call.args.last().ok_or("a call has no index")?)?;
                let len = Sym::Imm(self.plan.call_tables[table].len() as u64);
                let question = (Cond::Ae, self.machine.terms.flags(TestOp::Cmp, 8, index, len));
                let (target, load) = self.look_up(Sym::Linked, index);
                let outside = self.raise(question, trap)?;
                self.machine.happened(&[outside, load])?;
                Ok(target)
            }
            _ => Err("the plan's callee is of no known kind"),
        }
    }

    /// The question whether `status` differs from `expected`.
    pub(crate) fn differs(&mut self, status: Sym, expected: u32) -> (Cond, Sym) {
        (Cond::Ne, self.machine.terms.flags(TestOp::Cmp, 4, status, Sym::Imm(expected.into())))
    }

    /// Requires that all that has happened is a jump to the common exit unless `status` is `expected`.
    fn unwinds_unless(&mut self, status: Sym, expected: u32) -> Result {
        let question = self.differs(status, expected);
        let exit = self.cold_branch(question, self.map.unwind()?)?;
        self.machine.happened(&[exit])
    }

    /// `code` enters the handler of the block `label` after a throw, and returns any other status.
    pub(crate) fn catch(&mut self, label: Label, code: &[Instruction]) -> Result {
        let Term::Catch([_, handler]) = &self.routine.blocks[label].term else {
            return Err("its block catches nothing");
        };
        let exit = self.machine.run(code)?;
        self.unwinds_unless(Sym::Reg(Rax), abi::THROWN)?;
        require(self.arrives(exit, self.map.label(handler.to)?), ASTRAY)?;
        self.machine.finish(Regs::default(), true, |_| false)
    }
}
