//! An emulator of the instructions that vector code uses, written from the instruction set's manual. It shares no
//! table with the compiler. It panics on any access outside the routines' memory and the buffers, and a call of the
//! runtime scrambles every register that the calling convention lets it.

use iced_x86::{Decoder, Instruction, Mnemonic as M, OpKind, Register};
use xirc::xir::host::Memory;

type Words = [u32; 16];

const JUNK: u64 = 0xdead_beef_7fa5_5a5a;

struct Machine<'a> {
    general: [u64; 16],
    vectors: [Words; 32],
    masks: [u16; 8],
    zero: bool,
    below: bool,
    less: bool,
    regions: &'a [Memory<'a>],
}

pub(crate) fn emulate(code: &[u8], entry: usize, regions: &[Memory<'_>], call: &mut dyn FnMut()) {
    let memory = regions[0].cells().as_ptr().addr() as u64;
    let (general, vectors, masks) = ([JUNK; 16], [[JUNK as u32; 16]; 32], [JUNK as u16; 8]);
    let mut m = Machine { general, vectors, masks, zero: false, below: false, less: false, regions };
    m.general[Register::RDI.number()] = memory;
    let (mut decoder, mut stack, mut at) = (Decoder::new(64, code, 0), Vec::new(), entry as u64);
    loop {
        decoder.set_position(at as usize).unwrap();
        decoder.set_ip(at);
        let inst = decoder.decode();
        at = inst.next_ip();
        let mut jump = |taken: bool| at = if taken { inst.near_branch64() } else { at };
        match inst.mnemonic() {
            M::Je | M::Jne => jump(m.zero == (inst.mnemonic() == M::Je)),
            M::Jb | M::Jae => jump(m.below == (inst.mnemonic() == M::Jb)),
            M::Jl | M::Jge => jump(m.less == (inst.mnemonic() == M::Jl)),
            M::Push => stack.push(m.scalar(&inst, 0)),
            M::Pop => m.set_scalar(&inst, stack.pop().unwrap()),
            M::Call if inst.op0_kind() == OpKind::Memory => {
                assert_eq!(stack.len() % 2, 1, "the stack is aligned");
                call();
                (m.vectors, m.masks) = (vectors, masks);
                [1, 2, 6, 7, 8, 9, 10, 11].into_iter().for_each(|reg| m.general[reg] = JUNK);
                m.general[0] = memory;
            }
            M::Call => stack.push(std::mem::replace(&mut at, inst.near_branch64())),
            M::Ret => match stack.pop() {
                Some(back) => at = back,
                None => return,
            },
            M::Vzeroupper => m.vectors[..16].iter_mut().for_each(|words| words[4..].fill(0)),
            _ => m.run(&inst),
        }
    }
}

fn double(words: &Words, at: usize) -> f64 {
    f64::from_bits(u64::from(words[at & !1]) | u64::from(words[at | 1]) << 32)
}

/// The word `at` of a vector of 64-bit elements, where that element is `bits`.
fn half(bits: u64, at: usize) -> u32 {
    (bits >> (32 * (at % 2))) as u32
}

fn round(x: f64, mode: u8) -> f64 {
    assert_eq!(mode >> 2, 2, "no scale, and the mode of the immediate");
    [f64::round_ties_even, f64::floor, f64::ceil, f64::trunc][usize::from(mode & 3)](x)
}

fn holds(predicate: u8, x: f64, y: f64) -> bool {
    match predicate & 15 {
        0 => x == y,
        1 => x < y,
        2 => x <= y,
        3 => x.is_nan() || y.is_nan(),
        4 => x != y,
        13 => x >= y,
        14 => x > y,
        _ => panic!("predicate {predicate}"),
    }
}

fn ordered<T: Ord>(predicate: u8, x: T, y: T) -> bool {
    [x == y, x < y, x <= y, false, x != y, x >= y, x > y, true][usize::from(predicate)]
}

impl Machine<'_> {
    fn bytes(&self, address: u64, len: usize) -> Memory<'_> {
        let within = |region: &Memory<'_>| address.wrapping_sub(region.cells().as_ptr().addr() as u64);
        let found = self.regions.iter().find_map(|region| region.slice(within(region), len as u64).ok());
        found.unwrap_or_else(|| panic!("{len} bytes at {address:#x} are outside the memory and the buffers"))
    }

    fn load(&self, address: u64, len: usize) -> u64 {
        let mut bytes = [0; 8];
        self.bytes(address, len).read(0, &mut bytes[..len]).unwrap();
        u64::from_le_bytes(bytes)
    }

    fn store(&self, address: u64, len: usize, bits: u64) {
        self.bytes(address, len).write(0, &bits.to_le_bytes()[..len]).unwrap();
    }

    fn address(&self, inst: &Instruction, lane: usize) -> u64 {
        let index = match inst.memory_index() {
            Register::None => 0,
            reg if reg.is_vector_register() => self.vectors[reg.number()][lane] as i32 as u64,
            reg => self.general[reg.number()],
        };
        let base = self.general[inst.memory_base().number()].wrapping_add(inst.memory_displacement64());
        base.wrapping_add(index.wrapping_mul(inst.memory_index_scale().into()))
    }

    /// A general or a mask register, memory, or an immediate.
    fn scalar(&self, inst: &Instruction, at: u32) -> u64 {
        let reg = inst.op_register(at);
        match inst.op_kind(at) {
            OpKind::Register if reg.is_k() => self.masks[reg.number()].into(),
            OpKind::Register => {
                self.general[reg.full_register().number()] & u64::MAX >> (64 - 8 * reg.size())
            }
            OpKind::Memory => self.load(self.address(inst, 0), inst.memory_size().size()),
            _ => inst.immediate(at),
        }
    }

    fn set_scalar(&mut self, inst: &Instruction, bits: u64) {
        match inst.op0_register() {
            Register::None => self.store(self.address(inst, 0), inst.memory_size().size(), bits),
            reg if reg.is_k() => self.masks[reg.number()] = bits as u16,
            reg if reg.is_gpr32() => self.general[reg.number()] = bits & 0xffff_ffff,
            reg if reg.is_gpr64() => self.general[reg.number()] = bits,
            reg => panic!("a write to part of {reg:?}"),
        }
    }

    fn vector(&self, inst: &Instruction, at: u32) -> Words {
        if inst.op_kind(at) == OpKind::Register {
            return self.vectors[inst.op_register(at).number()];
        }
        let (mut bytes, len) = ([0; 64], inst.memory_size().size());
        self.bytes(self.address(inst, 0), len).read(0, &mut bytes[..len]).unwrap();
        std::array::from_fn(|lane| u32::from_le_bytes(bytes.as_chunks().0[lane]))
    }

    fn opmask(&self, inst: &Instruction) -> u16 {
        if inst.op_mask() == Register::None { u16::MAX } else { self.masks[inst.op_mask().number()] }
    }

    /// The sign bits of a vector register.
    fn signs(&self, inst: &Instruction, at: u32) -> u16 {
        let (words, count) = (self.vector(inst, at), inst.op_register(at).size() / 4);
        (0..count).fold(0, |all, lane| all | ((words[lane] >> 31) as u16) << lane)
    }

    /// Sets the first operand, under `mask`. A register's words past its size are cleared.
    fn set_vector(&mut self, inst: &Instruction, mask: u16, keeps: bool, word: impl Fn(&Self, usize) -> u32) {
        let (reg, is_on) = (inst.op0_register(), |lane: usize| mask >> lane & 1 == 1);
        if reg == Register::None {
            for lane in (0..inst.memory_size().size() / 4).filter(|&lane| is_on(lane)) {
                self.store(self.address(inst, 0).wrapping_add(4 * lane as u64), 4, word(self, lane).into());
            }
            return;
        }
        self.vectors[reg.number()] = std::array::from_fn(|lane| match lane {
            _ if lane >= reg.size() / 4 => 0,
            _ if is_on(lane) => word(self, lane),
            _ => {
                if keeps {
                    self.vectors[reg.number()][lane]
                } else {
                    0
                }
            }
        });
    }

    fn run(&mut self, inst: &Instruction) {
        let (x, y) = (|| self.scalar(inst, inst.op_count() - 2), || self.scalar(inst, inst.op_count() - 1));
        let result = match inst.mnemonic() {
            M::Mov | M::Movzx | M::Kmovw => y(),
            M::Movsxd => y() as i32 as u64,
            M::Lea => self.address(inst, 0),
            M::Add => x().wrapping_add(y()),
            M::Sub => x().wrapping_sub(y()),
            M::Imul => x().wrapping_mul(y()),
            M::And | M::Kandw => x() & y(),
            M::Kandnw => !x() & y(),
            M::Or | M::Korw => x() | y(),
            M::Xor | M::Kxorw => x() ^ y(),
            M::Shlx => x() << (y() & 63),
            M::Shrx => x() >> (y() & 63),
            M::Sarx => (x() as i64 >> (y() & 63)) as u64,
            M::Tzcnt => y().trailing_zeros().into(),
            M::Popcnt => y().count_ones().into(),
            M::Vmovmskps | M::Vpmovd2m => self.signs(inst, 1).into(),
            M::Cmp => {
                return (self.zero, self.below, self.less) =
                    (x() == y(), x() < y(), (x() as i64) < y() as i64);
            }
            M::Ktestw => return self.zero = x() & y() == 0,
            M::Vtestps => {
                let (a, b) = (self.vector(inst, 0), self.vector(inst, 1));
                return self.zero = (0..8).all(|lane| (a[lane] & b[lane]) >> 31 == 0);
            }
            _ => return self.move_lanes(inst),
        };
        self.set_scalar(inst, result);
    }

    /// The instructions whose masks decide what they read.
    fn move_lanes(&mut self, inst: &Instruction) {
        let (mask, keeps) = (self.opmask(inst), !inst.zeroing_masking());
        let from_memory = |m: &Self, lane| m.load(m.address(inst, 0).wrapping_add(4 * lane as u64), 4) as u32;
        match inst.mnemonic() {
            M::Vmovups if mask != u16::MAX && inst.op1_kind() == OpKind::Memory => {
                self.set_vector(inst, mask, keeps, from_memory)
            }
            M::Vmaskmovps if inst.op2_kind() == OpKind::Memory => {
                self.set_vector(inst, self.signs(inst, 1), false, from_memory)
            }
            M::Vmaskmovps => {
                self.set_vector(inst, self.signs(inst, 1), false, |m, lane| m.vector(inst, 2)[lane])
            }
            M::Vpgatherdd => {
                let (result, index) = (inst.op0_register(), inst.memory_index());
                assert_ne!(result, index, "that is an undefined opcode");
                let mask = if inst.op_count() == 3 { self.signs(inst, 2) } else { mask };
                self.set_vector(inst, mask, true, |m, lane| m.load(m.address(inst, lane), 4) as u32);
                match inst.op_count() {
                    3 => self.vectors[inst.op2_register().number()] = [0; 16],
                    _ => self.masks[inst.op_mask().number()] = 0,
                }
            }
            M::Vpcompressd => {
                let words = self.vector(inst, 1);
                let kept: Vec<_> =
                    (0..16).filter(|lane| mask >> lane & 1 == 1).map(|lane| words[lane]).collect();
                self.set_vector(inst, ((1u32 << kept.len()) - 1) as u16, keeps, |_, lane| kept[lane]);
            }
            M::Vmovd => self.set_vector(inst, 1, false, |m, _| m.scalar(inst, 1) as u32),
            M::Vpmovm2d => self.set_vector(inst, self.scalar(inst, 1) as u16, false, |_, _| u32::MAX),
            M::Vpmovm2q => {
                let bits = self.scalar(inst, 1);
                self.set_vector(
                    inst,
                    mask,
                    false,
                    |_, lane| if bits >> (lane / 2) & 1 == 1 { u32::MAX } else { 0 },
                );
            }
            M::Vblendmps | M::Vblendvps => {
                let (a, b) = (self.vector(inst, 1), self.vector(inst, 2));
                let mask = if inst.op_count() == 4 { self.signs(inst, 3) } else { mask };
                self.set_vector(inst, u16::MAX, false, |_, lane| {
                    if mask >> lane & 1 == 1 { b[lane] } else { a[lane] * u32::from(keeps) }
                });
            }
            _ => self.compute(inst),
        }
    }

    fn compute(&mut self, inst: &Instruction) {
        let has_imm = inst.op_kind(inst.op_count() - 1) == OpKind::Immediate8;
        let (last, imm) = (inst.op_count() - 1 - u32::from(has_imm), inst.immediate8());
        let (a, b) = (self.vector(inst, 1), self.vector(inst, last));
        let lanes = inst.op1_register().size().max(inst.op0_register().size()) / 4;
        let word = |_: &Self, at: usize| {
            let (x, y, group) = (a[at], b[at], at & !3);
            let (p, q, u, v) = (f32::from_bits(x), f32::from_bits(y), double(&a, at), double(&b, at));
            let (wide, truth) = (|z: f64| half(z.to_bits(), at), |is: bool| u32::from(is).wrapping_neg());
            match inst.mnemonic() {
                M::Vmovups => y,
                M::Vpbroadcastd => b[0],
                M::Vpaddd => x.wrapping_add(y),
                M::Vpsubd => x.wrapping_sub(y),
                M::Vpmulld => x.wrapping_mul(y),
                M::Vpmuludq => half(u64::from(a[at & !1]) * u64::from(b[at & !1]), at),
                M::Vandps => x & y,
                M::Vandnps => !x & y,
                M::Vorps => x | y,
                M::Vxorps => x ^ y,
                M::Vpminsd => (x as i32).min(y as i32) as u32,
                M::Vpmaxsd => (x as i32).max(y as i32) as u32,
                M::Vpminud => x.min(y),
                M::Vpmaxud => x.max(y),
                M::Vpsllvd => x.checked_shl(y).unwrap_or(0),
                M::Vpsrlvd => x.checked_shr(y).unwrap_or(0),
                M::Vpsravd => (x as i32 >> y.min(31)) as u32,
                M::Vpslld => x.checked_shl(imm.into()).unwrap_or(0),
                M::Vpsrld => x.checked_shr(imm.into()).unwrap_or(0),
                M::Vpsrad => (x as i32 >> imm.min(31)) as u32,
                M::Vpsrlq => half(u.to_bits().checked_shr(imm.into()).unwrap_or(0), at),
                M::Vpaddq => half(u.to_bits().wrapping_add(v.to_bits()), at),
                M::Vpcmpeqd => truth(x == y),
                M::Vpcmpgtd => truth(x as i32 > y as i32),
                M::Vpcmpd => truth(ordered(imm, x as i32, y as i32)),
                M::Vpcmpud => truth(ordered(imm, x, y)),
                M::Vcmpps => truth(holds(imm, p.into(), q.into())),
                M::Vcmppd => truth(holds(imm, u, v)),
                M::Vaddps => (p + q).to_bits(),
                M::Vsubps => (p - q).to_bits(),
                M::Vmulps => (p * q).to_bits(),
                M::Vdivps => (p / q).to_bits(),
                M::Vsqrtps => q.sqrt().to_bits(),
                M::Vaddpd => wide(u + v),
                M::Vsubpd => wide(u - v),
                M::Vmulpd => wide(u * v),
                M::Vdivpd => wide(u / v),
                M::Vsqrtpd => wide(v.sqrt()),
                M::Vminps => [y, x][usize::from(p < q)],
                M::Vmaxps => [y, x][usize::from(p > q)],
                M::Vminpd => [y, x][usize::from(u < v)],
                M::Vmaxpd => [y, x][usize::from(u > v)],
                M::Vroundps | M::Vrndscaleps => (round(q.into(), imm) as f32).to_bits(),
                M::Vroundpd | M::Vrndscalepd => wide(round(v, imm)),
                M::Vcvtdq2ps => (y as i32 as f32).to_bits(),
                M::Vcvtqq2pd => wide(v.to_bits() as i64 as f64),
                M::Vcvtuqq2pd => wide(v.to_bits() as f64),
                M::Vcvttps2dq => [1 << 31, q as i32 as u32][usize::from(q.abs() < 2_147_483_648.0)],
                M::Vcvtps2pd => wide(f32::from_bits(b[at / 2]).into()),
                M::Vcvtpd2ps => (double(&b, 2 * at) as f32).to_bits(),
                M::Vunpcklps => [a, b][at % 2][group + at % 4 / 2],
                M::Vunpckhps => [a, b][at % 2][group + 2 + at % 4 / 2],
                M::Vshufps => [a, b][at % 4 / 2][group + usize::from(imm >> (2 * (at % 4)) & 3)],
                M::Vpermd => b[x as usize % lanes],
                other => panic!("{other:?} is not emulated"),
            }
        };
        if inst.op0_register().is_k() {
            let step = 1 + usize::from(inst.mnemonic() == M::Vcmppd);
            let bits = (0..16 / step).fold(0, |all, at| all | (word(self, step * at) & 1) << at);
            return self.set_scalar(inst, u64::from(bits as u16 & self.opmask(inst)));
        }
        self.set_vector(inst, self.opmask(inst), !inst.zeroing_masking(), word);
    }
}
