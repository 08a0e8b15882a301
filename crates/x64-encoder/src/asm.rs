//! The shape of x86-64 instructions: prefixes, ModRM, and jumps to places that are not yet known.

use x64_target::{CallTableId, Cond, Reg, RoutineId, Size, TableId, Width};

/// A place within the routine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mark(u32);

/// What a 32-bit distance leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Mark(Mark),
    Routine(RoutineId),
    Table(TableId),
    CallTable(CallTableId),
}

/// Four bytes at `at` that hold the distance to `target` from `from`.
#[derive(Clone, Copy)]
pub(crate) struct Fixup {
    at: u32,
    from: u32,
    pub(crate) target: Target,
}

impl Fixup {
    pub(crate) fn apply(self, bytes: &mut [u8], address: u32) {
        bytes[self.at as usize..][..4].copy_from_slice(&address.wrapping_sub(self.from).to_le_bytes());
    }
}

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

#[derive(Default)]
pub(crate) struct Asm {
    pub(crate) bytes: Vec<u8>,
    marks: Vec<Option<u32>>,
    fixups: Vec<Fixup>,
}

impl Asm {
    pub(crate) fn here(&self) -> u32 {
        self.bytes.len() as u32
    }

    pub(crate) fn mark(&mut self) -> Mark {
        self.marks.push(None);
        Mark(self.marks.len() as u32 - 1)
    }

    pub(crate) fn bind(&mut self, mark: Mark) {
        self.marks[mark.0 as usize] = Some(self.here());
    }

    #[inline]
    pub(crate) fn put<const N: usize>(&mut self, bytes: [u8; N]) {
        self.bytes.extend_from_slice(&bytes);
    }

    /// Four bytes for the distance to `target` from `from`, or from their own end.
    pub(crate) fn distance(&mut self, target: Target, from: Option<u32>) {
        let at = self.here();
        self.fixups.push(Fixup { at, from: from.unwrap_or(at + 4), target });
        self.put([0; 4]);
    }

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

    /// A jump, conditional or not. It is short if it goes a little way back.
    pub(crate) fn jump(&mut self, cond: Option<Cond>, to: Mark) {
        let back = self.marks[to.0 as usize]
            .and_then(|at| i8::try_from(i64::from(at) - i64::from(self.here()) - 2).ok());
        match (back, cond) {
            (Some(back), _) => self.put([cond.map_or(0xeb, |cond| 0x70 | cond as u8), back as u8]),
            (None, None) => self.long_jump(to),
            (None, Some(cond)) => {
                self.put([0x0f, 0x80 | cond as u8]);
                self.distance(Target::Mark(to), None);
            }
        }
    }

    pub(crate) fn long_jump(&mut self, to: Mark) {
        self.put([0xe9]);
        self.distance(Target::Mark(to), None);
    }

    /// As few no-ops as fill `count` bytes.
    pub(crate) fn nops(&mut self, mut count: usize) {
        const NOPS: [&[u8]; 8] = [
            b"\x90",
            b"\x66\x90",
            b"\x0f\x1f\x00",
            b"\x0f\x1f\x40\x00",
            b"\x0f\x1f\x44\x00\x00",
            b"\x66\x0f\x1f\x44\x00\x00",
            b"\x0f\x1f\x80\x00\x00\x00\x00",
            b"\x0f\x1f\x84\x00\x00\x00\x00\x00",
        ];
        while count > 0 {
            let nop = NOPS[count.min(NOPS.len()) - 1];
            self.bytes.extend_from_slice(nop);
            count -= nop.len();
        }
    }

    /// The bytes, and the fixups that lead out of the routine.
    pub(crate) fn finish(mut self) -> (Vec<u8>, Vec<Fixup>) {
        self.fixups.retain(|fixup| {
            let Target::Mark(mark) = fixup.target else { return true };
            fixup.apply(
                &mut self.bytes,
                self.marks[mark.0 as usize].expect("every mark that is used is bound"),
            );
            false
        });
        (self.bytes, self.fixups)
    }
}
