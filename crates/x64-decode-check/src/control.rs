//! What entries, calls, edges and exits should do. The stack pointer moves only where it is matched here:
//! in any other site, writing it is a clobber like any other.

use cranelift_entity::EntityRef;
use iced_x86::{Code, Instruction, Mnemonic, OpKind, Register};
use x64_alloc::Loc;
use x64_target::Reg::{Rax, Rcx, Rsp, Xmm0, Xmm1};
use x64_target::abi::{self, CALLEE_SAVED};
use x64_target::{
    Call, Callee, Cond, Edge, Label, Reg, Regs, Routine, Row, Size, Term, Test, TestOp, TrapId, UnaryOp,
};

use crate::execute::Exit;
use crate::machine::{Event, register};
use crate::routine::Checker;
use crate::term::{Op, Sym};
use crate::{Result, require};

/// What a parallel copy may clobber: the scratch registers, and the temporaries for stack words.
const COPY_CLOBBERS: Regs = Regs::of(&[Rax, Rcx, Xmm0, Xmm1]);

/// What a callee may clobber.
const VOLATILE: Regs = Regs::of(&Reg::ALL).without(CALLEE_SAVED).without(Regs::of(&[Rsp]));

const FRAME: &str = "it does not build or undo its frame as the allocation asks";
const ASTRAY: &str = "it goes on at the wrong place";

fn is_on(inst: &Instruction, code: Code, reg: Reg) -> bool {
    inst.code() == code && register(inst.op0_register()) == Ok(reg)
}

fn moves_stack(inst: &Instruction, mnemonic: Mnemonic, bytes: u32) -> bool {
    let on_stack = inst.op0_kind() == OpKind::Register && inst.op0_register() == Register::RSP;
    inst.mnemonic() == mnemonic && on_stack && inst.try_immediate(1).is_ok_and(|imm| imm == u64::from(bytes))
}

impl Checker<'_> {
    pub(crate) fn entry(&mut self, mut code: &[Instruction]) -> Result {
        let (routine, frame) = (self.routine, self.homes.frame);
        require(!frame.calls || frame.depth().is_multiple_of(16), "it would call with the stack unaligned")?;
        if frame.calls || frame.depth() > abi::UNCHECKED_STACK {
            let end = code
                .iter()
                .position(Instruction::is_jcc_short_or_near)
                .ok_or("it does not check the stack")?;
            self.stack_check(code.split_off(..=end).ok_or(FRAME)?)?;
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
        let exit = self.machine.run(code)?;
        for (word, place) in
            routine.passed(routine.params()).filter(|&(word, _)| self.homes.words[word] != Loc::Unused)
        {
            self.machine.account(self.homes.words[word], self.initial(frame.incoming(place))?)?;
        }
        require(self.arrives(exit, self.map.label(Routine::ENTRY)?), ASTRAY)?;
        self.machine.finish(COPY_CLOBBERS, true, |_| false)
    }

    fn stack_check(&mut self, code: &[Instruction]) -> Result {
        // There is no frame yet, so nothing may be read or written relative to the stack pointer.
        let early =
            |inst: &Instruction| inst.mnemonic() != Mnemonic::Lea && inst.memory_base() == Register::RSP;
        require(!code.iter().any(early), FRAME)?;
        self.machine.run_through(code)?;
        let (terms, none) = (&mut self.machine.terms, (Sym::Imm(0), 1));
        let lowest = terms.sum(8, Sym::Reg(Rsp), none, u64::from(self.homes.frame.depth()).wrapping_neg());
        let addr = terms.sum(8, Sym::Reg(abi::ENV), none, abi::ENV_STACK_LIMIT as u64);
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

    fn returns(&mut self, status: u32) -> Result {
        self.machine.account(Loc::Reg(Rax), Sym::Imm(status.into()))?;
        self.machine.finish(COPY_CLOBBERS, true, |_| false)
    }

    pub(crate) fn overflow(&mut self, mut code: &[Instruction]) -> Result {
        require(code.split_off_last().is_some_and(|inst| inst.code() == Code::Retnq), FRAME)?;
        require(code.iter().all(|inst| inst.memory_base() != Register::RSP), FRAME)?;
        self.machine.run_through(code)?;
        self.returns(self.routine.status(Routine::OVERFLOW))
    }

    pub(crate) fn raise(&mut self, trap: TrapId, code: &[Instruction]) -> Result {
        let exit = self.machine.run(code)?;
        require(self.arrives(exit, self.map.unwind()?), ASTRAY)?;
        self.returns(self.routine.status(trap))
    }

    pub(crate) fn call(&mut self, call: &Call, kept: Regs, code: &[Instruction]) -> Result {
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
        let (callee, read) = match call.callee {
            Callee::Routine(id) => (Sym::Image(self.image.routines[id.index()].bytes.start), None),
            Callee::Hook(hook) => {
                let env = self.value(routine.params()[0])?;
                let addr = self.machine.terms.sum(8, env, (Sym::Imm(0), 1), abi::env_hook(hook) as u64);
                (self.machine.terms.one(Op::Load, 8, addr), Some(Event::Load { size: 8, addr }))
            }
            _ => return Err("the plan's callee is of no known kind"),
        };
        require(destination == callee, "it calls the wrong routine")?;
        self.machine.happened(read.as_slice())?;

        self.machine.lose(VOLATILE);
        self.machine.set_reg(Rax, Sym::Status);
        let results = || routine.passed(&call.results).zip((0..).map(Sym::Result));
        results().try_for_each(|((_, place), result)| self.machine.set(place.into(), result))?;
        // The status must be tested at once, since it is what the exit returns.
        let (check, after) = code[at + 1..].split_at_checked(2).ok_or("it does not test the status")?;
        self.machine.run_through(check)?;
        let question = (Cond::Ne, self.machine.terms.flags(TestOp::Cmp, 4, Sym::Status, Sym::Imm(0)));
        self.machine.happened(&[Event::Branch { question, to: self.map.unwind()? }])?;
        self.machine.run_through(after)?;
        for ((word, _), result) in results().filter(|&((word, _), _)| self.homes.words[word] != Loc::Unused) {
            self.machine.account(self.homes.words[word], result)?;
        }
        kept.iter().try_for_each(|reg| self.machine.account(Loc::Reg(reg), Sym::Reg(reg)))?;
        self.machine.finish(VOLATILE, true, |offset| {
            offset < frame.spills || (frame.temps..frame.locals).contains(&offset)
        })
    }

    pub(crate) fn term(&mut self, label: Label, term: &Term, code: &[Instruction]) -> Result {
        let (routine, frame) = (self.routine, self.homes.frame);
        let start = |this: &Self, arm: usize| match this.homes.blocks[label].edge(arm) {
            Some(_) => this.map.edge(label, arm),
            None => this.map.label(term.edges()[arm].to),
        };
        match term {
            Term::Jump(_) => {
                let exit = self.machine.run(code)?;
                require(self.arrives(exit, start(self, 0)?), ASTRAY)?;
            }
            Term::Branch(test, _) => {
                let (exit, yes, no) = (self.machine.run(code)?, start(self, 0)?, start(self, 1)?);
                let straight = self.branch(*test, yes)?;
                let is_straight = self.machine.events == [straight];
                let taken = if is_straight {
                    straight
                } else {
                    self.branch(Test { cond: test.cond.negated(), ..*test }, no)?
                };
                self.machine.happened(&[taken])?;
                require(self.arrives(exit, if is_straight { no } else { yes }), ASTRAY)?;
            }
            Term::Table(index, _) => {
                let (exit, table, index) =
                    (self.machine.run(code)?, Sym::Image(self.map.jump_table(label)?), self.value(*index)?);
                let terms = &mut self.machine.terms;
                let addr = terms.sum(8, table, (index, 4), 0);
                let entry = terms.one(Op::Load, 4, addr);
                let distance = terms.unary(UnaryOp::Sext(Size::B4), 8, entry);
                require(exit == Exit::Jump(terms.sum(8, table, (distance, 1), 0)), ASTRAY)?;
                self.machine.happened(&[Event::Load { size: 4, addr }])?;
            }
            Term::Return(words) => {
                self.machine.run_through(self.epilogue(code)?)?;
                for (word, place) in routine.passed(words) {
                    self.machine.account(frame.incoming(place), self.value(word)?)?;
                }
                return self.returns(0);
            }
            Term::Trap(trap) => return self.raise(*trap, code),
            _ => return Err("the plan's terminator is of no known kind"),
        }
        self.finish(term.class())
    }

    /// An edge's early moves, just run, may use no scratch beyond the catalog's rows for moves.
    pub(crate) fn early_moves(&self) -> Result {
        let beyond = COPY_CLOBBERS.without(Row::MoveScalar.clobbers()).without(Row::MoveFloat.clobbers());
        require(
            self.machine.written().and(beyond).is_empty(),
            "a move writes more than its row of the catalog",
        )
    }

    /// What was just run is the parallel copy of `edge`.
    pub(crate) fn copied(&mut self, edge: &Edge, exit: Exit) -> Result {
        let (routine, homes) = (self.routine, self.homes);
        homes.copy(routine, edge).try_for_each(|it| self.machine.account(it.dst, self.initial(it.src)?))?;
        require(self.arrives(exit, self.map.label(edge.to)?), ASTRAY)?;
        self.machine
            .finish(COPY_CLOBBERS, false, |offset| (homes.frame.temps..homes.frame.locals).contains(&offset))
    }
}
