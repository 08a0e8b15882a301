//! Prefixes, ModRM and SIB.

use lanes_alloc::MEMORY;
use lanes_target::table::{Encoding, Field, Op, Prefix};
use lanes_target::{Class, Isa};

/// A machine operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Register(u8),
    Memory { base: u8, index: Option<(u8, u8)>, offset: i32 },
}

impl Place {
    pub(crate) fn fixed(offset: u32) -> Self {
        Self::Memory { base: MEMORY, index: None, offset: offset as i32 }
    }

    /// The register's number, or that of the base.
    fn number(self) -> u8 {
        let (Self::Register(number) | Self::Memory { base: number, .. }) = self;
        number
    }

    fn index(self) -> Option<u8> {
        if let Self::Memory { index: Some((index, _)), .. } = self { Some(index) } else { None }
    }
}

pub(crate) struct Assembler {
    pub(crate) isa: Isa,
    pub(crate) bytes: Vec<u8>,
}

impl Assembler {
    /// `op` on one operand for each of its slots.
    pub(crate) fn inst(&mut self, op: Op, operands: &[Place], imm: u8) {
        let row = op.row();
        let (mut reg, mut vvvv, mut rm, mut opmask) = (row.encoding.digit, 0, Place::Register(0), 0);
        let mut last = row.has_imm.then_some(imm);
        for (slot, &operand) in row.slots.iter().zip(operands) {
            match slot.field {
                Field::Reg => reg = operand.number(),
                Field::Vvvv => vvvv = operand.number(),
                Field::Rm | Field::RmReg | Field::Mem => rm = operand,
                Field::Is4 => last = Some(operand.number() << 4),
                Field::Merging => opmask = operand.number(),
                Field::Zeroing => opmask = 0x80 | operand.number(),
            }
        }
        let is_evex = self.prefix(row.encoding, reg, vvvv, rm, opmask);
        self.modrm(reg, rm, is_evex);
        self.bytes.extend(last);
    }

    /// Writes all up to the ModRM byte, and says whether the prefix is EVEX.
    fn prefix(&mut self, encoding: Encoding, reg: u8, vvvv: u8, rm: Place, opmask: u8) -> bool {
        let Encoding { prefix, mandatory, opcode, w, .. } = encoding;
        let (w, bit) = (u8::from(w), |number: u8, at: u8| number >> at & 1);
        let rxb = bit(reg, 3) << 2 | bit(rm.index().unwrap_or(0), 3) << 1 | bit(rm.number(), 3);
        if prefix == Prefix::Legacy {
            self.bytes.extend((mandatory != 0).then_some(mandatory));
            self.bytes.push(0x40 | w << 3 | rxb);
            self.bytes.extend(opcode.to_be_bytes().into_iter().skip_while(|&byte| byte == 0));
            return false;
        }
        let map = match opcode >> 8 {
            0x0f => 1,
            0x0f_38 => 2,
            _ => 3,
        };
        let pp = [0, 0x66, 0xf3, 0xf2].iter().position(|&byte| byte == mandatory).unwrap_or(0) as u8;
        let (source, is_long) =
            ((!vvvv & 15) << 3 | pp, u8::from(matches!(prefix, Prefix::Wide | Prefix::VexL1)));
        let is_evex = self.isa == Isa::Avx512 && matches!(prefix, Prefix::Wide | Prefix::Narrow);
        if is_evex {
            // X extends a register in ModRM.rm, and V' the index of a gather.
            let high_rm = if let Place::Register(number) = rm { bit(number, 4) << 1 } else { 0 };
            let high_v = bit(vvvv | rm.index().unwrap_or(0), 4);
            let first = !((rxb | high_rm) << 1 | bit(reg, 4)) << 4 | map;
            self.bytes.extend([0x62, first, w << 7 | source | 4, opmask | is_long << 6 | (high_v ^ 1) << 3]);
        } else if map == 1 && rxb & 3 == 0 {
            // No instruction of this map in the table depends on VEX.W.
            self.bytes.extend([0xc5, !rxb << 5 & 0x80 | source | is_long << 2]);
        } else {
            self.bytes.extend([0xc4, !rxb << 5 | map, w << 7 | source | is_long << 2]);
        }
        self.bytes.push(opcode as u8);
        is_evex
    }

    fn modrm(&mut self, reg: u8, rm: Place, is_evex: bool) {
        let reg = (reg & 7) << 3;
        let Place::Memory { base, index, offset } = rm else {
            return self.bytes.push(0xc0 | reg | rm.number() & 7);
        };
        // EVEX scales a short displacement by the operand's size, so only 0 is the same for all.
        let short = i8::try_from(offset).ok().filter(|&short| !is_evex || short == 0);
        let mode = if short.is_some() { 0x40 } else { 0x80 };
        match index {
            None if base & 7 != 4 => self.bytes.push(mode | reg | base & 7),
            _ => {
                let (index, scale) = index.unwrap_or((4, 1));
                self.bytes.extend([mode | reg | 4, (scale.ilog2() as u8) << 6 | (index & 7) << 3 | base & 7]);
            }
        }
        match short {
            Some(short) => self.bytes.push(short as u8),
            None => self.bytes.extend(offset.to_le_bytes()),
        }
    }

    /// Copies a whole register of `bank`. At most one side is memory.
    pub(crate) fn copy(&mut self, bank: Class, to: Place, from: Place) {
        let [load, store] = match bank {
            Class::Vector => [Op::VectorIn, Op::VectorOut],
            Class::Mask => [Op::MaskIn, Op::MaskOut],
            Class::Scalar => [Op::In8, Op::Out8],
        };
        if to != from {
            self.inst(if matches!(to, Place::Register(_)) { load } else { store }, &[to, from], 0);
        }
    }

    /// Sets a general register.
    pub(crate) fn literal(&mut self, reg: u8, bits: u64) {
        let is_long = u32::try_from(bits).is_err();
        self.bytes.extend([0x40 | u8::from(is_long) << 3 | reg >> 3, 0xb8 | reg & 7]);
        self.bytes.extend(&bits.to_le_bytes()[..if is_long { 8 } else { 4 }]);
    }

    /// `push` or `pop`.
    pub(crate) fn stack(&mut self, opcode: u8, reg: u8) {
        self.bytes.extend([0x40 | reg >> 3, opcode | reg & 7]);
    }

    /// An indirect call through memory whose base is one of the first eight registers.
    pub(crate) fn call_through(&mut self, place: Place) {
        self.bytes.push(0xff);
        self.modrm(2, place, false);
    }

    /// A jump or call with a 32-bit distance to `target`.
    pub(crate) fn jump(&mut self, opcode: &[u8], target: usize) {
        self.bytes.extend(opcode);
        self.bytes.extend((target.wrapping_sub(self.bytes.len() + 4) as u32).to_le_bytes());
    }

    /// Makes the jump that ends at `end` lead here.
    pub(crate) fn land(&mut self, end: usize) {
        let distance = (self.bytes.len() - end) as u32;
        self.bytes[end - 4..end].copy_from_slice(&distance.to_le_bytes());
    }
}
