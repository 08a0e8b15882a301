//! What terminators and edges should do.

use iced_x86::Instruction;
use x64_alloc::Loc;
use x64_target::Reg::{Rax, Rcx, Xmm0, Xmm1};
use x64_target::{Edge, Label, Regs, Row, Size, Term, Test, UnaryOp, abi};

use crate::execute::Exit;
use crate::machine::Event;
use crate::routine::Checker;
use crate::term::{Op, Sym};
use crate::{Result, require};

/// What a parallel copy may clobber: the scratch registers, and the temporaries for stack words.
pub(crate) const COPY_CLOBBERS: Regs = Regs::of(&[Rax, Rcx, Xmm0, Xmm1]);

pub(crate) const ASTRAY: &str = "it goes on at the wrong place";

impl Checker<'_> {
    /// Where the table of distances at `table` leads at `index`, and the load that finds it.
    pub(crate) fn look_up(&mut self, table: Sym, index: Sym) -> (Sym, Event) {
        let terms = &mut self.machine.terms;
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
                let (target, load) =
                    self.look_up(Sym::Code(self.map.jump_table(label)?), self.value(*index)?);
                require(exit == Exit::Jump(target), ASTRAY)?;
                self.machine.happened(&[load])?;
            }
            Term::Catch(_) => {
                let exit = self.machine.run(code)?;
                let question = self.differs(Sym::Reg(Rax), 0);
                self.machine.happened(&[Event::Branch { question, to: self.map.catch(label)? }])?;
                require(self.arrives(exit, start(self, 0)?), ASTRAY)?;
                return self.machine.finish(Regs::default(), true, |_| false);
            }
            Term::Return(words) => {
                self.leave(code)?;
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
        for (&param, &arg) in routine.blocks[edge.to].params.iter().zip(&edge.args) {
            if homes.words[param] != Loc::Unused {
                self.machine.account(homes.words[param], self.value(arg)?)?;
            }
        }
        require(self.arrives(exit, self.map.label(edge.to)?), ASTRAY)?;
        self.machine
            .finish(COPY_CLOBBERS, false, |offset| (homes.frame.temps..homes.frame.locals).contains(&offset))
    }
}
