//! Operations on words and masks that are not the same instruction in both sets.

use std::ops::Range;

use xir_core::CmpOp;

use super::{Builder, ONES, ZERO, word};
use crate::table::Op;
use crate::{Address, Class, Isa, Operand};

/// The instructions of one float type.
#[derive(Clone, Copy)]
pub(crate) struct Float {
    pub(crate) add: Op,
    pub(crate) sub: Op,
    pub(crate) mul: Op,
    pub(crate) div: Op,
    pub(crate) min: Op,
    pub(crate) max: Op,
    pub(crate) sqrt: Op,
    pub(crate) compare: Op,
    /// Under AVX2, and under AVX-512.
    round: [Op; 2],
}

impl Float {
    #[rustfmt::skip]
    pub(crate) const F32: Self = Self {
        add: Op::AddF32, sub: Op::SubF32, mul: Op::MulF32, div: Op::DivF32, min: Op::MinF32, max: Op::MaxF32,
        sqrt: Op::SqrtF32, compare: Op::CompareF32, round: [Op::RoundF32, Op::ScaleF32],
    };
    #[rustfmt::skip]
    pub(crate) const F64: Self = Self {
        add: Op::AddF64, sub: Op::SubF64, mul: Op::MulF64, div: Op::DivF64, min: Op::MinF64, max: Op::MaxF64,
        sqrt: Op::SqrtF64, compare: Op::CompareF64, round: [Op::RoundF64, Op::ScaleF64],
    };
}

/// The immediates of `vcmpps` and `vcmppd`.
#[derive(Clone, Copy)]
pub(crate) enum Predicate {
    Equal = 0x00,
    Unordered = 0x03,
    NotEqual = 0x04,
    Less = 0x11,
    LessOrEqual = 0x12,
    GreaterOrEqual = 0x1d,
    Greater = 0x1e,
}

const SIGN: Operand = word(1 << 31);

impl Builder<'_> {
    fn pick(&self, avx2: Op, avx512: Op) -> Op {
        if self.isa == Isa::Avx2 { avx2 } else { avx512 }
    }

    /// De Morgan's laws move a complement outward, here and below, until an instruction can take it for free.
    pub(crate) fn both(&self, a: Operand, b: Operand) -> Operand {
        let and_not = self.pick(Op::AndNot, Op::MaskAndNot);
        match (self.complement(a), self.complement(b)) {
            (None, None) => self.op(self.pick(Op::And, Op::MaskAnd), [a, b]),
            (Some(not_a), None) => self.op(and_not, [not_a, b]),
            (None, Some(not_b)) => self.op(and_not, [not_b, a]),
            (Some(not_a), Some(not_b)) => self.not(self.either(not_a, not_b)),
        }
    }

    pub(crate) fn either(&self, a: Operand, b: Operand) -> Operand {
        match (self.complement(a), self.complement(b)) {
            (Some(not_a), Some(not_b)) => self.not(self.both(not_a, not_b)),
            _ => self.op(self.pick(Op::Or, Op::MaskOr), [a, b]),
        }
    }

    pub(crate) fn differ(&self, a: Operand, b: Operand) -> Operand {
        match self.complement(a) {
            Some(not_a) if b == ONES => not_a,
            _ => self.op(self.pick(Op::Xor, Op::MaskXor), [a, b]),
        }
    }

    /// The lanes of `a` that are not in `b`.
    pub(crate) fn without(&self, a: Operand, b: Operand) -> Operand {
        self.both(a, self.not(b))
    }

    pub(crate) fn not(&self, mask: Operand) -> Operand {
        self.differ(mask, ONES)
    }

    /// A word of all ones in each lane of `mask`, and 0 in the others.
    pub(crate) fn words_of(&self, mask: Operand) -> Operand {
        if self.isa == Isa::Avx2 { mask } else { self.op(Op::MaskToWords, [mask]) }
    }

    /// The inverse of [`Self::words_of`].
    pub(crate) fn mask_of(&self, words: Operand) -> Operand {
        if self.isa == Isa::Avx2 { words } else { self.op(Op::WordsToMask, [words]) }
    }

    /// Both words of each `f64` for which `vcmppd` gave true are all ones.
    pub(crate) fn pairs_of(&self, compared: Operand) -> Operand {
        if self.isa == Isa::Avx2 { compared } else { self.op(Op::MaskToPairs, [compared]) }
    }

    /// A scalar with one bit for each lane of `mask`.
    pub(crate) fn bits(&self, mask: Operand) -> Operand {
        self.op(self.pick(Op::VectorBits, Op::MaskBits), [mask])
    }

    /// `a` in the lanes of `mask`, and `b` in the others. Both are of `class`.
    pub(crate) fn select(&self, class: Class, mask: Operand, a: Operand, b: Operand) -> Operand {
        if let Some(others) = self.complement(mask) {
            return self.select(class, others, b, a);
        }
        match (mask, a, b, self.isa) {
            (ONES, ..) => a,
            (ZERO, ..) => b,
            _ if a == b => a,
            (_, _, ZERO, _) if self.isa.bank(Class::Mask) == self.isa.bank(class) => self.both(mask, a),
            (_, ZERO, ..) if self.isa.bank(Class::Mask) == self.isa.bank(class) => self.without(b, mask),
            (_, ONES, ..) if self.isa.bank(Class::Mask) == self.isa.bank(class) => self.either(mask, b),
            (.., Isa::Avx2) => self.op(Op::BlendVector, [b, a, mask]),
            _ if class == Class::Mask => self.either(self.both(mask, a), self.without(b, mask)),
            _ => self.op(Op::BlendMask, [b, a, mask]),
        }
    }

    /// [`Self::select`] on words.
    pub(crate) fn choose(&self, mask: Operand, a: Operand, b: Operand) -> Operand {
        self.select(Class::Vector, mask, a, b)
    }

    /// The words of `option(number)` in each lane, by a tree of blends on the bits of `number`. The `numbers` start
    /// at a multiple of a power of two that is no less than their count.
    pub(crate) fn choose_among(
        &self,
        number: Operand,
        numbers: Range<u32>,
        option: &impl Fn(u32) -> Operand,
    ) -> Operand {
        let Some(bit) = (numbers.len() - 1).checked_ilog2() else { return option(numbers.start) };
        let middle = numbers.start + (1 << bit);
        let [clear, set] =
            [numbers.start..middle, middle..numbers.end].map(|half| self.choose_among(number, half, option));
        // Both instructions read only the sign of a word.
        let signs = self.mask_of(self.op(Op::Shl, [number, word(31 - bit)]));
        self.op(self.pick(Op::BlendVector, Op::BlendMask), [clear, set, signs])
    }

    /// The mask of an integer comparison of words.
    pub(crate) fn compare(&self, op: CmpOp, a: Operand, b: Operand) -> Operand {
        use CmpOp::*;
        match (op, a, b) {
            (_, Operand::Imm(x), Operand::Imm(y)) => {
                return if op.eval(xir_core::Scalar::I32, x, y) { ONES } else { ZERO };
            }
            (Ult, _, ZERO) | (Ugt, ZERO, _) => return ZERO,
            (Uge, _, ZERO) | (Ule, ZERO, _) => return ONES,
            (Uge, _, Operand::Imm(limit)) if u64::from(self.most(a)) < limit => return ZERO,
            _ => {}
        }
        // AVX2 has only `==` and a signed `>`.
        let signs_clear = (self.most(a) | self.most(b)) as i32 >= 0;
        match (op, self.isa) {
            (Eq, _) => self.op(Op::Equal, [a, b]),
            (Sgt, Isa::Avx2) => self.op(Op::Greater, [a, b]),
            (Ugt, Isa::Avx2) if signs_clear => self.op(Op::Greater, [a, b]),
            (Slt | Ult, Isa::Avx2) => self.compare(op.swapped(), b, a),
            (Sle, Isa::Avx2) => self.not(self.compare(Sgt, a, b)),
            (Sge, Isa::Avx2) => self.not(self.compare(Sgt, b, a)),
            (Ule, Isa::Avx2) if signs_clear => self.compare(Sle, a, b),
            (Uge, Isa::Avx2) if signs_clear => self.compare(Sge, a, b),
            (Ne, Isa::Avx2) => self.not(self.op(Op::Equal, [a, b])),
            (Ugt, Isa::Avx2) => self.op(Op::Greater, [a, b].map(|it| self.op(Op::Xor, [it, SIGN]))),
            (_, Isa::Avx2) => {
                let bound = if op == Ule { Op::Umin } else { Op::Umax };
                self.op(Op::Equal, [self.op(bound, [a, b]), a])
            }
            _ if !matches!(a, Operand::Reg(_)) && matches!(b, Operand::Reg(_)) => {
                self.compare(op.swapped(), b, a)
            }
            _ => {
                let predicate = match op {
                    Slt | Ult => 1,
                    Sle | Ule => 2,
                    Sge | Uge => 5,
                    Sgt | Ugt => 6,
                    _ => 4,
                };
                let is_unsigned = matches!(op, Ult | Ule | Ugt | Uge);
                self.op_with(if is_unsigned { Op::Unsigned } else { Op::Signed }, [a, b], predicate)
            }
        }
    }

    /// Rounds to an integer: to nearest for `mode` 0, down for 1, up for 2, and toward zero for 3.
    pub(crate) fn round(&self, float: Float, mode: u8, a: Operand) -> Operand {
        const QUIET: u8 = 8;
        self.op_with(self.pick(float.round[0], float.round[1]), [a], QUIET | mode)
    }

    /// `a * factor`, wrapping.
    pub(crate) fn times(&self, a: Operand, factor: Operand) -> Operand {
        match (a, factor) {
            (Operand::Imm(x), Operand::Imm(y)) => word((x as u32).wrapping_mul(y as u32)),
            (other, Operand::Imm(bits)) | (Operand::Imm(bits), other) if bits.is_power_of_two() => {
                self.op(Op::Shl, [other, word(bits.ilog2())])
            }
            _ => self.op(Op::Mul, [a, factor]),
        }
    }

    /// The words at `from` in the lanes of `mask`. The other lanes read nothing.
    pub(crate) fn load_masked(&self, mask: Operand, from: Address) -> Operand {
        match self.isa {
            Isa::Avx2 => self.op(Op::LoadVector, [mask, Operand::Mem(from)]),
            Isa::Avx512 => self.op(Op::LoadMask, [Operand::Mem(from), mask]),
        }
    }

    pub(crate) fn store_masked(&self, mask: Operand, to: Address, value: Operand) {
        match self.isa {
            Isa::Avx2 => self.effect(Op::StoreVector, [Operand::Mem(to), mask, value]),
            Isa::Avx512 => self.effect(Op::StoreMask, [Operand::Mem(to), value, mask]),
        }
    }

    /// The word at `base + index * scale` in each lane of `mask`. The other lanes read nothing, and get any bits.
    pub(crate) fn gather(&self, mask: Operand, base: Address, index: Operand, scale: u32) -> Operand {
        // An index must be in a register, and so gets one of its own for this instruction alone.
        let index = self.reg(Class::Vector, self.copy(Class::Vector, index));
        let from = Address { index: Some((index, scale as u8)), ..base };
        self.op(self.pick(Op::GatherVector, Op::GatherMask), [Operand::Mem(from), mask])
    }

    /// The indices with which `vpermd` moves the lanes of `mask`, whose [`Self::bits`] are given, to the front.
    pub(crate) fn compression(&self, mask: Operand, bits: Operand) -> Operand {
        if self.isa == Isa::Avx512 {
            return self.op(Op::Compress, [self.lanes(|lane| lane), mask]);
        }
        // A word for each mask, with an index in each four bits. `vpermd` reads only the lowest three.
        let indices =
            |bits: u32| (0..8u32).filter(|lane| bits >> lane & 1 == 1).rfold(0, |all, lane| all << 4 | lane);
        let table = self.constant(&(0..256).flat_map(|bits| indices(bits).to_le_bytes()).collect::<Vec<_>>());
        let packed = self.op(Op::Broadcast, [Operand::Mem(self.indexed(table, bits, 4))]);
        self.op(Op::Lshr, [packed, self.lanes(|lane| 4 * lane)])
    }
}
