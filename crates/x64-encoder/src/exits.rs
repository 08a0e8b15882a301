//! Entering and leaving a routine: its frame, its returns, and the stubs that raise its traps.

use cranelift_entity::{EntityRef, SecondaryMap};
use x64_image::SiteKind;
use x64_target::Reg::{Rax, Rsp};
use x64_target::Width::{W32, W64};
use x64_target::{Cond, Framed, Label, Reg, Routine, Size, Term, TrapId, abi};

use crate::asm::{Rm, op};
use crate::buffer::Mark;
use crate::int::{CMP, arithmetic, movzx};
use crate::routine::Encoder;

/// So many short stubs reach their group's tail by a short jump from before it, and from after it.
const STUBS_BEFORE: usize = 32;
const STUBS_AFTER: usize = 27;

/// With fewer traps, a tail takes more bytes than short stubs save.
const MIN_GROUPED: usize = 4;

/// A return that runs in less than this share of the routine's runs jumps to the common epilogue.
const RARE: u32 = 2;

const RET: u8 = 0xc3;

pub(crate) struct Exits {
    /// The return whose epilogue is also the routine's common one: the heaviest.
    main_return: Option<Label>,
    unwind: Option<Mark>,
    overflow: Option<Mark>,
    traps: SecondaryMap<TrapId, Option<Mark>>,
    /// The traps of the blocks that have no frame.
    early_traps: SecondaryMap<TrapId, Option<Mark>>,
}

impl Exits {
    pub(crate) fn new(routine: &Routine, framed: Option<&Framed>) -> Self {
        let returns = routine.blocks.iter().filter(|(_, block)| matches!(block.term, Term::Return(_)));
        let returns = returns.filter(|&(label, _)| framed.is_none_or(|framed| framed.contains(label)));
        let main_return = returns.max_by_key(|(_, block)| block.weight).map(|(label, _)| label);
        Self {
            main_return,
            unwind: None,
            overflow: None,
            traps: SecondaryMap::new(),
            early_traps: SecondaryMap::new(),
        }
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
        if !self.has_frame {
            return self.asm.put([RET]);
        }
        let unwind = self.unwind();
        self.asm.jump(None, unwind);
    }

    /// The stub that raises `trap`.
    pub(crate) fn trap(&mut self, trap: TrapId) -> Mark {
        let stubs = if self.has_frame { &mut self.exits.traps } else { &mut self.exits.early_traps };
        *stubs[trap].get_or_insert_with(|| self.asm.mark())
    }

    /// Writes the exits that the blocks jump to.
    pub(crate) fn place_exits(&mut self) {
        let routine = self.routine;
        let overflow = self.exits.overflow.map(|mark| (SiteKind::Overflow, Routine::OVERFLOW, mark));
        let early = std::mem::take(&mut self.exits.early_traps);
        let early = early
            .iter()
            .filter_map(|(trap, &mark)| Some((SiteKind::EarlyTrap { trap: trap.as_u32() }, trap, mark?)));
        for (kind, trap, mark) in overflow.into_iter().chain(early) {
            self.asm.bind(mark);
            self.asm.site(kind);
            self.load_imm(Rax, routine.status(trap).into());
            self.asm.put([RET]);
        }
        let mut stubs: Vec<_> =
            self.exits.traps.iter().filter_map(|(trap, &mark)| Some((trap, mark?))).collect();
        stubs.sort_by_key(|&(trap, _)| routine.traps[trap].kind as u8);
        let mut rest = &stubs[..];
        while let [(first, _), ..] = *rest {
            let is_near = |&&(trap, _): &&(TrapId, Mark)| {
                routine.traps[trap].kind == routine.traps[first].kind && trap.index() - first.index() < 256
            };
            let group;
            (group, rest) =
                rest.split_at(rest.iter().take(STUBS_BEFORE + STUBS_AFTER).take_while(is_near).count());
            if group.len() >= MIN_GROUPED {
                self.group(first, group);
                continue;
            }
            for &(trap, mark) in group {
                self.asm.bind(mark);
                self.asm.site(SiteKind::Trap { trap: trap.as_u32() });
                self.fail(routine.status(trap));
            }
        }
        if self.exits.main_return.is_none() && self.exits.unwind.is_some() {
            self.place_unwind();
        }
    }

    /// Stubs of four bytes, which put their distance from `first` in AL, round a tail that makes a status of it.
    fn group(&mut self, first: TrapId, stubs: &[(TrapId, Mark)]) {
        let (tail, last_before) = (self.asm.mark(), stubs.len().min(STUBS_BEFORE) - 1);
        for (at, &(trap, mark)) in stubs.iter().enumerate() {
            self.asm.bind(mark);
            self.asm.site(SiteKind::ShortTrap { trap: trap.as_u32() });
            self.asm.put([0xb0, (trap.index() - first.index()) as u8]);
            if at != last_before {
                self.asm.jump(None, tail);
                continue;
            }
            self.asm.bind(tail);
            self.asm.site(SiteKind::TrapGroup { first: first.as_u32() });
            self.asm.emit(movzx(Size::B1), Rax, Rm::Reg(Rax));
            // `shl eax, 8`, then `add eax, imm32`.
            self.asm.put([0xc1, 0xe0, 8, 0x05]);
            self.asm.put(self.routine.status(first).to_le_bytes());
            let unwind = self.unwind();
            self.asm.jump(None, unwind);
        }
    }
}
