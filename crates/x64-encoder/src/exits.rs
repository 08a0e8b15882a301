//! Entering and leaving a routine: its frame and its returns.

use x64_image::SiteKind;
use x64_target::Reg::{Rax, Rsp};
use x64_target::Width::{W32, W64};
use x64_target::{Cond, Framed, Label, Reg, Routine, Term, abi};

use crate::asm::{Rm, op};
use crate::buffer::Mark;
use crate::int::{CMP, arithmetic};
use crate::routine::Encoder;

/// A return that runs in less than this share of the routine's runs jumps to the common epilogue.
const RARE: u32 = 2;

const RET: u8 = 0xc3;

pub(crate) struct Exits {
    /// The return whose epilogue is also the routine's common one: the heaviest.
    main_return: Option<Label>,
    unwind: Option<Mark>,
    overflow: Option<Mark>,
}

impl Exits {
    pub(crate) fn new(routine: &Routine, framed: Option<&Framed>) -> Self {
        let returns = routine.blocks.iter().filter(|(_, block)| matches!(block.term, Term::Return(_)));
        let returns = returns.filter(|&(label, _)| framed.is_none_or(|framed| framed.contains(label)));
        let main_return = returns.max_by_key(|(_, block)| block.weight).map(|(label, _)| label);
        Self { main_return, unwind: None, overflow: None }
    }
}

impl Encoder<'_> {
    pub(crate) fn prologue(&mut self, env: Reg) {
        let frame = self.homes.frame;
        // The check comes before any write, so that a large frame cannot jump a guard page.
        if frame.calls || frame.depth() > abi::UNCHECKED_STACK {
            let mut lowest = Rsp;
            if frame.depth() > abi::SMALL_FRAME {
                self.asm.emit(op(0x8d).wide(), Rax, Rm::at(Rsp, -(frame.depth() as i32)));
                lowest = Rax;
            }
            self.asm.emit(arithmetic(CMP, W64), lowest, Rm::at(env, abi::ENV_STACK_LIMIT));
            let overflow = *self.exits.overflow.insert(self.asm.mark());
            self.asm.jump(Some(Cond::L), overflow);
        }
        frame.saved.iter().for_each(|reg| self.asm.emit_short(0x50, W32, reg));
        self.move_stack(5);
    }

    /// Adds the frame's size to the stack pointer (digit 0) or subtracts it (5).
    fn move_stack(&mut self, digit: u8) {
        if self.homes.frame.size > 0 {
            self.asm.emit_imm(0x81, W64, digit, Rm::Reg(Rsp), self.homes.frame.size as i32);
        }
    }

    fn epilogue(&mut self) {
        self.move_stack(0);
        let saved = Reg::ALL.into_iter().rev().filter(|&reg| self.homes.frame.saved.contains(reg));
        saved.for_each(|reg| self.asm.emit_short(0x58, W32, reg));
        self.asm.put([RET]);
    }

    /// The common epilogue, which returns the status that is set.
    pub(crate) fn unwind(&mut self) -> Mark {
        *self.exits.unwind.get_or_insert_with(|| self.asm.mark())
    }

    fn place_unwind(&mut self) {
        let unwind = self.unwind();
        self.asm.bind(unwind);
        self.asm.site(SiteKind::Unwind);
        self.epilogue();
    }

    /// Ends the block `label`, whose results are in place.
    pub(crate) fn ret(&mut self, label: Label) {
        let (blocks, frame) = (&self.routine.blocks, self.homes.frame);
        self.clear(Rax);
        if !self.has_frame {
            self.asm.put([RET]);
        } else if self.exits.main_return == Some(label) {
            self.place_unwind();
        } else if frame.saved.len() > 1 && blocks[label].weight < blocks[Routine::ENTRY].weight / RARE {
            let unwind = self.unwind();
            self.asm.jump(None, unwind);
        } else {
            self.epilogue();
        }
    }

    /// Returns `status`.
    pub(crate) fn fail(&mut self, status: u32) {
        self.load_imm(Rax, status.into());
        self.return_status();
    }

    /// Returns the status that is set, which is no success.
    pub(crate) fn return_status(&mut self) {
        let frame = self.homes.frame;
        if !self.has_frame || frame.size == 0 && frame.saved.is_empty() {
            return self.asm.put([RET]);
        }
        let unwind = self.unwind();
        self.asm.cold_jump(None, unwind);
    }

    /// Writes the exits that the blocks jump to.
    pub(crate) fn place_exits(&mut self) {
        if let Some(mark) = self.exits.overflow {
            self.asm.bind(mark);
            self.asm.site(SiteKind::Overflow);
            self.load_imm(Rax, self.routine.status(Routine::OVERFLOW).into());
            self.asm.put([RET]);
        }
        self.place_traps();
        if self.exits.main_return.is_none() && self.exits.unwind.is_some() {
            self.place_unwind();
        }
    }
}
