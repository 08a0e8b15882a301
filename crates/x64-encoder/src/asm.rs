//! The shape of x86-64 instructions: prefixes, ModRM and immediates.

use x64_target::{Reg, Size, Width};

use crate::buffer::{Asm, Target};

/// A register or memory operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rm {
    Reg(Reg),
    Mem {
        base: Reg,
        index: Option<(Reg, Size)>,
        disp: i32,
    },
    /// A stack word whose displacement takes 32 bits, however small it is.
    Far(u32),
    /// Never followed by an immediate, so the distance counts from its own end.
    Rip(Target),
}

impl Rm {
    pub(crate) fn at(base: Reg, disp: i32) -> Self {
        Self::Mem { base, index: None, disp }
    }
}

/// Everything of an instruction that comes before its ModRM byte.
#[derive(Clone, Copy)]
pub(crate) struct Opcode {
    prefix: u8,
    wide: bool,
    /// SIL and its like need a REX prefix even when it says nothing.
    bytewise: bool,
    code: u32,
}

/// The opcode of one to three bytes, first byte highest.
pub(crate) const fn op(code: u32) -> Opcode {
    Opcode { prefix: 0, wide: false, bytewise: false, code }
}

impl Opcode {
    pub(crate) const fn prefixed(self, prefix: u8) -> Self {
        Self { prefix, ..self }
    }

    pub(crate) const fn sized(self, width: Width) -> Self {
        Self { wide: matches!(width, Width::W64), ..self }
    }

    pub(crate) const fn wide(self) -> Self {
        self.sized(Width::W64)
    }

    pub(crate) const fn bytewise(self) -> Self {
        Self { bytewise: true, ..self }
    }

    /// The scalar SSE form for floats of `width`.
    pub(crate) const fn scalar(self, width: Width) -> Self {
        self.prefixed(if matches!(width, Width::W32) { 0xf3 } else { 0xf2 })
    }
}

impl Asm {
    /// An instruction on `reg` and `rm`.
    #[inline]
    pub(crate) fn emit(&mut self, opcode: Opcode, reg: Reg, rm: Rm) {
        self.emit_digit(opcode, reg.number(), rm);
    }

    /// An instruction on `rm`, with `digit` in the place of a register.
    pub(crate) fn emit_digit(&mut self, opcode: Opcode, digit: u8, rm: Rm) {
        let (base, index) = match rm {
            Rm::Reg(reg) => (reg.number(), 0),
            Rm::Mem { base, index, .. } => (base.number(), index.map_or(0, |(index, _)| index.number())),
            Rm::Far(_) | Rm::Rip(_) => (0, 0),
        };
        if opcode.prefix != 0 {
            self.put([opcode.prefix]);
        }
        let rex = u8::from(opcode.wide) << 3 | digit >> 3 << 2 | index >> 3 << 1 | base >> 3;
        if rex != 0 || opcode.bytewise {
            self.put([0x40 | rex]);
        }
        match opcode.code.to_be_bytes() {
            [_, 0, 0, last] => self.put([last]),
            [_, 0, first, last] => self.put([first, last]),
            [_, first, second, last] => self.put([first, second, last]),
        }
        let (digit, base) = ((digit & 7) << 3, base & 7);
        match rm {
            Rm::Reg(_) => self.put([0xc0 | digit | base]),
            Rm::Rip(target) => {
                self.put([digit | 5]);
                self.distance(target, None);
            }
            Rm::Far(offset) => {
                self.put([0x84 | digit, 0x24]);
                self.put(offset.to_le_bytes());
            }
            Rm::Mem { index, disp, .. } => {
                // RBP and R13 have no form without a displacement, RSP and R12 none without a SIB byte.
                let short = i8::try_from(disp).ok();
                let mode = if disp == 0 && base != 5 { 0 } else { short.map_or(0x80, |_| 0x40) };
                match index {
                    Some((index, scale)) => {
                        self.put([mode | digit | 4, (scale as u8) << 6 | (index.number() & 7) << 3 | base])
                    }
                    None if base == 4 => self.put([mode | digit | 4, 0x24]),
                    None => self.put([mode | digit | base]),
                }
                match short {
                    _ if mode == 0 => {}
                    Some(short) => self.put(short.to_le_bytes()),
                    None => self.put(disp.to_le_bytes()),
                }
            }
        }
    }

    /// An instruction whose opcode `long` takes a 32-bit immediate, and `long + 2` an 8-bit one.
    pub(crate) fn emit_imm(&mut self, long: u32, width: Width, digit: u8, rm: Rm, imm: i32) {
        if let Ok(short) = i8::try_from(imm) {
            self.emit_digit(op(long + 2).sized(width), digit, rm);
            self.put(short.to_le_bytes());
        } else {
            self.emit_digit(op(long).sized(width), digit, rm);
            self.put(imm.to_le_bytes());
        }
    }

    /// An instruction that holds `reg` in its one opcode byte.
    pub(crate) fn emit_short(&mut self, code: u8, width: Width, reg: Reg) {
        let rex = u8::from(width == Width::W64) << 3 | reg.number() >> 3;
        if rex != 0 {
            self.put([0x40 | rex]);
        }
        self.put([code | reg.number() & 7]);
    }
}
