//! What entries, edges and exits should do. The stack pointer moves only where it is matched here:
//! in any other site, writing it is a clobber like any other.

use iced_x86::{Code, Instruction, Mnemonic, OpKind, Register};
use x64_alloc::Loc;
use x64_target::Reg::{Rax, Rcx, Rsp, Xmm0, Xmm1};
use x64_target::{Cond, Edge, Label, Reg, Regs, Routine, Row, Size, Term, Test, TestOp, UnaryOp, abi};

use crate::execute::Exit;
use crate::machine::{Event, register};
use crate::routine::Checker;
use crate::term::{Op, Sym};
use crate::{Result, require};

/// What a parallel copy may clobber: the scratch registers, and the temporaries for stack words.
const COPY_CLOBBERS: Regs = Regs::of(&[Rax, Rcx, Xmm0, Xmm1]);

const FRAME: &str = "it does not build or undo its frame as the allocation asks";
pub(crate) const ASTRAY: &str = "it goes on at the wrong place";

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

    /// `code` returns `status` by way of the routine's common exit.
    pub(crate) fn fail(&mut self, status: u32, code: &[Instruction]) -> Result {
        let exit = self.machine.run(code)?;
        require(self.arrives(exit, self.map.unwind()?), ASTRAY)?;
        self.returns(status)
    }

    /// Where the table of distances at `table` leads at `index`, and the load that finds it.
    pub(crate) fn look_up(&mut self, table: u32, index: Sym) -> (Sym, Event) {
        let (terms, table) = (&mut self.machine.terms, Sym::Image(table));
        let addr = terms.sum(8, table, (index, 4), 0);
        let entry = terms.one(Op::Load, 4, addr);
        let distance = terms.unary(UnaryOp::Sext(Size::B4), 8, entry);
        (terms.sum(8, table, (distance, 1), 0), Event::Load { size: 4, addr })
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
                let exit = self.machine.run(code)?;
                let (target, load) = self.look_up(self.map.jump_table(label)?, self.value(*index)?);
                require(exit == Exit::Jump(target), ASTRAY)?;
                self.machine.happened(&[load])?;
            }
            Term::Catch(_) => {
                let exit = self.machine.run(code)?;
                self.status_branch(Sym::Reg(Rax), 0, self.map.catch(label)?)?;
                require(self.arrives(exit, start(self, 0)?), ASTRAY)?;
                return self.machine.finish(Regs::default(), true, |_| false);
            }
            Term::Return(words) => {
                self.machine.run_through(self.epilogue(code)?)?;
                for (word, place) in routine.passed(words) {
                    self.machine.account(frame.incoming(place), self.value(word)?)?;
                }
                return self.returns(0);
            }
            Term::Trap(trap) => return self.fail(routine.status(*trap), code),
            Term::Throw => return self.fail(abi::THROWN, code),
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
