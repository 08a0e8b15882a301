//! The symbolic machine's state, and its operands.

use std::ops::Range;

use iced_x86::{Instruction, OpKind, Register};
use x64_alloc::{Frame, Loc};
use x64_image::{Relocation, Symbol};
use x64_target::abi::CALLEE_SAVED;
use x64_target::{Cond, Reg, Regs};

use crate::term::{Op, Sym, Terms, low};
use crate::{Result, require};

const NO_FRAME: &str = "it uses its frame before it has built it";

/// Something that a site does besides writing registers and stack words.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Event {
    Load {
        size: u32,
        addr: Sym,
    },
    Store {
        size: u32,
        addr: Sym,
        value: Sym,
    },
    Branch {
        question: (Cond, Sym),
        to: u32,
    },
    /// A division can fault, even if nothing reads its result.
    Divide {
        quotient: Sym,
    },
}

/// A direct jump, at `at`.
#[derive(Clone, Copy)]
pub(crate) struct Jump {
    pub(crate) at: u32,
    pub(crate) cond: Option<Cond>,
    pub(crate) to: u32,
}

/// A place that an operand names.
enum Place {
    Reg(Reg),
    /// A spill slot, a waiting register, or a word that is passed: what is on the stack but the locals.
    Cell(u32),
    Memory(Sym),
    /// Bytes of the routine.
    Code(u32),
}

pub(crate) struct Machine<'a> {
    pub(crate) terms: Terms,
    pub(crate) events: Vec<Event>,
    /// None until they are written.
    pub(crate) flags: Option<Sym>,
    /// Until the frame is built, no site may use the stack pointer or give a saved register a word.
    pub(crate) has_frame: bool,
    /// The routine's direct jumps so far, and what RCX held at the latest conditional one.
    pub(crate) jumps: Vec<Jump>,
    pub(crate) rcx_at_branch: Sym,
    /// The symbol that the site may refer to, until it has.
    pub(crate) symbol: Option<Symbol>,
    /// The routine's references so far. Their bytes are not read: the check of the whole image does that.
    pub(crate) references: Vec<Relocation>,
    regs: [Sym; 32],
    written: Regs,
    /// The cells below the locals, then those that the caller passes. None until they are written.
    cells: Vec<Option<Sym>>,
    written_cells: Vec<u32>,
    frame: Frame,
    locals: Range<u32>,
    bytes: &'a [u8],
    constants: Range<u32>,
}

/// The register that `reg` is a low part of.
#[inline]
pub(crate) fn register(reg: Register) -> Result<Reg> {
    let number = if reg.is_xmm() {
        16 + reg.number()
    } else {
        require(
            reg.is_gpr() && !(Register::AH..=Register::BH).contains(&reg),
            "a register is of no known kind",
        )?;
        reg.full_register().number()
    };
    Reg::ALL.get(number).copied().ok_or("a register is of no known kind")
}

/// The bytes that operand `at` of `inst` reads or writes.
#[inline]
pub(crate) fn size(inst: &Instruction, at: u32) -> u32 {
    (if inst.op_kind(at) == OpKind::Register {
        inst.op_register(at).size()
    } else {
        inst.memory_size().size()
    }) as u32
}

impl<'a> Machine<'a> {
    /// `locals` and `incoming` are sizes in bytes.
    pub(crate) fn new(
        frame: Frame,
        locals: u32,
        incoming: u32,
        bytes: &'a [u8],
        constants: Range<u32>,
    ) -> Self {
        Self {
            terms: Terms::default(),
            events: Vec::new(),
            flags: None,
            has_frame: true,
            jumps: Vec::new(),
            rcx_at_branch: Sym::Reg(Reg::Rcx),
            symbol: None,
            references: Vec::new(),
            regs: [Sym::Imm(0); 32],
            written: Regs::default(),
            cells: vec![None; (frame.locals + incoming) as usize / 8],
            written_cells: Vec::new(),
            frame,
            locals: frame.locals..frame.locals + locals,
            bytes,
            constants,
        }
    }

    fn cell(&self, offset: u32) -> Result<usize> {
        require(self.has_frame, NO_FRAME)?;
        let above = offset.checked_sub(self.frame.depth()).map(|above| self.frame.locals + above);
        let bytes = if offset < self.frame.locals { Some(offset) } else { above };
        let cell = bytes.filter(|bytes| bytes.is_multiple_of(8)).map(|bytes| bytes as usize / 8);
        cell.filter(|&cell| cell < self.cells.len()).ok_or("it reaches outside the words of its frame")
    }

    #[inline]
    pub(crate) fn reg(&self, reg: Reg) -> Sym {
        if self.written.contains(reg) { self.regs[reg as usize] } else { Sym::Reg(reg) }
    }

    #[inline]
    pub(crate) fn set_reg(&mut self, reg: Reg, value: Sym) {
        self.written.insert(reg);
        self.regs[reg as usize] = value;
    }

    #[inline]
    pub(crate) fn get(&self, loc: Loc) -> Result<Sym> {
        match loc {
            Loc::Reg(reg) => Ok(self.reg(reg)),
            Loc::Stack(offset) => Ok(self.cells[self.cell(offset)?].unwrap_or(Sym::Stack(offset))),
            Loc::Imm(_) | Loc::Unused => Err("a word has no place"),
        }
    }

    pub(crate) fn set(&mut self, loc: Loc, value: Sym) -> Result {
        match loc {
            Loc::Reg(reg) => self.set_reg(reg, value),
            Loc::Stack(offset) => {
                let cell = self.cell(offset)?;
                if self.cells[cell].replace(value).is_none() {
                    self.written_cells.push(offset);
                }
            }
            Loc::Imm(_) | Loc::Unused => return Err("a word has no place"),
        }
        Ok(())
    }

    /// What a callee may do.
    pub(crate) fn lose(&mut self, regs: Regs) {
        for reg in regs.iter() {
            let unknown = self.terms.unknown();
            self.set_reg(reg, unknown);
        }
        self.lose_flags();
        for &offset in self.written_cells.iter().filter(|&&offset| offset < self.frame.spills) {
            self.cells[offset as usize / 8] = Some(self.terms.unknown());
        }
    }

    #[inline]
    pub(crate) fn lose_flags(&mut self) {
        self.flags = Some(self.terms.unknown());
    }

    /// As [`Self::account`], for a result of which the plan defines only `size` bytes: see [`Terms::partly`].
    pub(crate) fn account_part(&mut self, loc: Loc, size: u32, value: Sym) -> Result {
        self.set(loc, self.terms.defined_part(size, self.get(loc)?))?;
        self.account(loc, value)
    }

    /// Requires `value` in `loc`, and no longer counts `loc` as written.
    #[inline]
    pub(crate) fn account(&mut self, loc: Loc, value: Sym) -> Result {
        require(self.get(loc)? == value, "it does not compute what the plan asks for")?;
        match loc {
            Loc::Reg(reg) => {
                require(self.has_frame || !CALLEE_SAVED.contains(reg), NO_FRAME)?;
                self.written = self.written.without(Regs::of(&[reg]));
            }
            Loc::Stack(offset) => {
                let cell = self.cell(offset)?;
                self.cells[cell] = None;
            }
            Loc::Imm(_) | Loc::Unused => {}
        }
        Ok(())
    }

    /// The registers that have been written and not accounted for.
    pub(crate) fn written(&self) -> Regs {
        self.written
    }

    /// Ends a site, which may have clobbered only these. `is_free` tells by its offset whether a cell is.
    #[inline]
    pub(crate) fn finish(&mut self, regs: Regs, flags: bool, is_free: impl Fn(u32) -> bool) -> Result {
        let mut clean = self.written.without(regs).is_empty() && (flags || self.flags.is_none());
        while let Some(offset) = self.written_cells.pop() {
            let cell = self.cell(offset)?;
            clean &= self.cells[cell].take().is_none() || is_free(offset);
        }
        require(self.events.is_empty(), "it touches memory or branches where it should not")?;
        (self.written, self.flags, self.symbol) = (Regs::default(), None, None);
        self.rcx_at_branch = Sym::Reg(Reg::Rcx);
        self.terms.clear();
        require(clean, "it writes more than its result and its row of the catalog")
    }

    /// Requires that exactly `expected` has happened since this was last asked.
    #[inline]
    pub(crate) fn happened(&mut self, expected: &[Event]) -> Result {
        require(self.events == expected, "it does not touch memory or branch as the plan asks")?;
        self.events.clear();
        Ok(())
    }

    /// Takes `inst`, which ends in a 32-bit distance, as the site's reference to its symbol, if it has one to make.
    pub(crate) fn refer(&mut self, inst: &Instruction) -> Option<Sym> {
        self.references.push(Relocation { symbol: self.symbol.take()?, at: inst.next_ip32() - 4 });
        Some(Sym::Linked)
    }

    /// The address of the memory operand, computed in `size` bytes.
    #[inline]
    pub(crate) fn address(&mut self, inst: &Instruction, size: u32) -> Result<Sym> {
        let (base, index, disp) = (inst.memory_base(), inst.memory_index(), inst.memory_displacement64());
        if base == Register::RIP {
            return u32::try_from(disp)
                .ok()
                .filter(|_| size == 8)
                .map(Sym::Code)
                .ok_or("it points outside its routine");
        }
        require(
            base.is_gpr64() && (index.is_gpr64() || index == Register::None),
            "an address is of no known kind",
        )?;
        require(self.has_frame || base != Register::RSP, NO_FRAME)?;
        let index = if index == Register::None { Sym::Imm(0) } else { self.reg(register(index)?) };
        let base = self.reg(register(base)?);
        Ok(self.terms.sum(size, base, (index, inst.memory_index_scale() as u8), disp))
    }

    #[inline]
    fn place(&mut self, inst: &Instruction, at: u32) -> Result<Place> {
        match inst.op_kind(at) {
            OpKind::Register => return register(inst.op_register(at)).map(Place::Reg),
            OpKind::Memory => {
                require(matches!(size(inst, at), 1 | 2 | 4 | 8), "an access is of no known size")?
            }
            _ => return Err("an operand is of no known kind"),
        }
        if (inst.memory_base(), inst.memory_index()) == (Register::RSP, Register::None) {
            let offset = u32::try_from(inst.memory_displacement64())
                .map_err(|_| "it reaches below the stack pointer")?;
            if !self.locals.contains(&offset) {
                return Ok(Place::Cell(offset));
            }
        }
        Ok(match self.address(inst, 8)? {
            Sym::Code(offset) => Place::Code(offset),
            addr => Place::Memory(addr),
        })
    }

    /// Operand `at`, of which only the low [`size`] bytes count.
    #[inline]
    pub(crate) fn read(&mut self, inst: &Instruction, at: u32) -> Result<Sym> {
        if inst.op_kind(at) == OpKind::Register {
            return Ok(self.reg(register(inst.op_register(at))?));
        }
        if let Ok(bits) = inst.try_immediate(at) {
            return Ok(Sym::Imm(bits));
        }
        let size = size(inst, at);
        match self.place(inst, at)? {
            Place::Reg(reg) => Ok(self.reg(reg)),
            Place::Cell(offset) => self.get(Loc::Stack(offset)),
            Place::Memory(addr) => {
                self.events.push(Event::Load { size, addr });
                Ok(self.terms.one(Op::Load, size, addr))
            }
            Place::Code(offset) => {
                let inside = self.constants.contains(&offset) && size <= self.constants.end - offset;
                require(inside, "it reads its routine outside its constants")?;
                let bytes = &self.bytes[offset as usize..][..size as usize];
                Ok(Sym::Imm(bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))))
            }
        }
    }

    /// Gives the first operand `value`: all of a register or cell, or the low `size` bytes in memory.
    #[inline]
    pub(crate) fn write(&mut self, inst: &Instruction, size: u32, value: Sym) -> Result {
        match self.place(inst, 0)? {
            Place::Reg(reg) if size >= 4 => self.set_reg(reg, value),
            Place::Cell(offset) if size == 8 => self.set(Loc::Stack(offset), value)?,
            Place::Memory(addr) => self.events.push(Event::Store { size, addr, value: low(value, size) }),
            _ => return Err("it writes part of a word, or code"),
        }
        Ok(())
    }
}
