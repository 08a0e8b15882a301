//! Calls and branches.

use cranelift_entity::EntityRef;
use x64_alloc::CallMoves;
use x64_image::{SiteKind, Symbol};
use x64_target::Reg::{Rax, Rcx, Rsp};
use x64_target::Width::{W32, W64};
use x64_target::{Call, CallTableId, Callee, Cond, Edge, Label, Reg, Size, Term, Test, TrapId, Word, abi};

use crate::asm::{Rm, op};
use crate::buffer::Target;
use crate::int::{CMP, arithmetic};
use crate::routine::{Encoder, Result, Unsupported};

impl Encoder<'_> {
    /// If the block's terminator `catches`, the status is left in EAX for it.
    pub(crate) fn call(&mut self, call: &Call, moves: &CallMoves, catches: bool) -> Result {
        self.steps(&moves.before);
        match call.callee {
            Callee::Routine(routine) => {
                self.asm.put([0xe8]);
                self.asm.distance(Target::Symbol(Symbol::Routine(routine.as_u32())), None);
            }
            Callee::Hook(hook) => self.asm.emit_digit(op(0xff), 2, Rm::at(abi::ENV, abi::env_hook(hook))),
            Callee::Table(table, trap) => self.call_through(call, table, trap)?,
            _ => return Err(Unsupported),
        }
        if !catches {
            let (failed, unwind) = (self.test_status(), self.unwind());
            self.asm.cold_jump(Some(failed), unwind);
        }
        self.steps(&moves.after);
        Ok(())
    }

    fn call_through(&mut self, call: &Call, table: CallTableId, trap: TrapId) -> Result {
        let index = match self.routine.passed(&call.args).last().ok_or(Unsupported)?.1 {
            abi::Passed::Reg(reg) => reg,
            abi::Passed::Stack(offset) => {
                self.asm.emit(op(0x8b).wide(), Rax, Rm::at(Rsp, offset as i32));
                Rax
            }
        };
        let (len, outside) = (self.plan.call_tables[table].len(), self.trap(trap, true));
        self.asm.emit_imm(0x81, W64, CMP, Rm::Reg(index), len as i32);
        self.asm.cold_jump(Some(Cond::Ae), outside);
        self.look_up(Target::Symbol(Symbol::CallTable(table.as_u32())), index);
        self.asm.emit_digit(op(0xff), 2, Rm::Reg(Rax));
        Ok(())
    }

    /// Sets the flags, and gives the condition that means a status other than 0.
    fn test_status(&mut self) -> Cond {
        self.asm.emit(op(0x85), Rax, Rm::Reg(Rax));
        Cond::Ne
    }

    /// Returns the status unless it is a throw's.
    pub(crate) fn pass_on_traps(&mut self) {
        self.asm.emit_imm(0x81, W32, CMP, Rm::Reg(Rax), abi::THROWN as i32);
        let unwind = self.unwind();
        self.asm.cold_jump(Some(Cond::Ne), unwind);
    }

    pub(crate) fn term(&mut self, label: Label, term: &Term) -> Result {
        let next = Label::new(label.index() + 1);
        match term {
            Term::Jump(_) => self.edge(label, 0, Some(next)),
            Term::Branch(test, edges) => self.branch(label, *test, edges, next)?,
            Term::Table(index, _) => self.dispatch(label, *index),
            Term::Return(_) => {
                self.steps(&self.homes.blocks[label].results);
                self.ret(label);
            }
            Term::Trap(trap) => self.fail(self.routine.status(*trap)),
            Term::Catch([_, handler]) => {
                let failed = self.test_status();
                self.asm.jump(Some(failed), self.labels[handler.to]);
                self.edge(label, 0, Some(next));
            }
            Term::Throw => self.fail(abi::THROWN),
            _ => return Err(Unsupported),
        }
        Ok(())
    }

    /// Takes an edge. `next` is the block that the code would fall into.
    pub(crate) fn edge(&mut self, from: Label, arm: u8, next: Option<Label>) {
        let (block, to) = (from.as_u32(), self.routine.blocks[from].term.edges()[usize::from(arm)].to);
        if let Some(moves) = self.homes.blocks[from].edge(arm.into()) {
            if !moves.early.is_empty() {
                self.asm.site(SiteKind::Early { block, arm });
                moves.early.iter().for_each(|&it| self.shortest(it));
            }
            if !moves.steps.is_empty() {
                self.asm.site(SiteKind::Transition { block, arm });
                moves.steps.iter().for_each(|step| self.template(step.as_move()));
                return self.asm.long_jump(self.labels[to]);
            }
        }
        if next != Some(to) {
            self.asm.jump(None, self.labels[to]);
        }
    }

    /// One edge is taken by the conditional jump, and the other follows it in line.
    fn branch(&mut self, from: Label, test: Test, edges: &[Edge; 2], next: Label) -> Result {
        let copies = |arm: u8| self.homes.blocks[from].edge(arm.into()).is_some();
        let merit = |arm: u8| {
            let to = edges[usize::from(arm)].to;
            let (falls, loops) = (to == next, to <= from);
            // A loop should take one jump a turn; after that, falling through is best.
            (copies(arm) && loops, falls, copies(arm), !loops)
        };
        let inline = u8::from(merit(1) >= merit(0));
        let away = 1 - inline;
        let target = if copies(away) {
            let mark = self.asm.mark();
            self.edges.push((from, away, mark));
            mark
        } else {
            self.labels[edges[usize::from(away)].to]
        };
        let yes = self.test(test)?;
        self.asm.jump(Some(if away == 0 { yes } else { yes.negated() }), target);
        self.edge(from, inline, Some(next));
        Ok(())
    }

    fn dispatch(&mut self, from: Label, index: Word) {
        let (index, table) = (self.in_reg(index, Rax), self.asm.mark());
        self.jump_tables.push((from, table));
        self.look_up(Target::Mark(table), index);
        self.asm.emit_digit(op(0xff), 4, Rm::Reg(Rax));
    }

    /// Leaves in RAX the address that a table of distances has at `index`.
    fn look_up(&mut self, table: Target, index: Reg) {
        self.asm.emit(op(0x8d).wide(), Rcx, Rm::Rip(table));
        self.asm.emit(op(0x63).wide(), Rax, Rm::Mem { base: Rcx, index: Some((index, Size::B4)), disp: 0 });
        self.asm.emit(arithmetic(0, W64), Rax, Rm::Reg(Rcx));
    }
}
