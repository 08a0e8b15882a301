//! Conversions. Those between integers and `f64` use the *magic number* 2^52, whose last place is 1: adding it to
//! an integer leaves the integer in the low bits of the sum.

use xir_core::{CastOp, CmpOp, Scalar};

use super::{Halves, Lowering, Val};
use crate::build::{Float, ONES, Predicate, ZERO, word};
use crate::table::Op;
use crate::{Isa, Operand};

const TWO_32: f64 = (1u64 << 32) as f64;
const MAGIC: f64 = (1u64 << 52) as f64;

impl Lowering<'_, '_> {
    fn with(&self, op: Op, pairs: Halves, literal: f64) -> Halves {
        pairs.map(|part| self.b.op(op, [part, self.float(literal)]))
    }

    /// A word as the pairs of an `f64`.
    pub(super) fn word_to_f64(&self, a: Operand, is_signed: bool) -> Halves {
        let bias = if is_signed { 1 << 31 } else { 0 };
        let sum = self.pairs([self.b.op(Op::Xor, [a, word(bias)]), word((MAGIC.to_bits() >> 32) as u32)]);
        self.with(Op::SubF64, sum, MAGIC + f64::from(bias))
    }

    /// The integer part of each `f64`.
    pub(super) fn whole(&self, pairs: Halves) -> Halves {
        pairs.map(|part| self.b.round(Float::F64, 3, part))
    }

    /// The low word of an integer below 2^51 in magnitude, which is given as the pairs of an `f64`.
    pub(super) fn integer_word(&self, pairs: Halves) -> Operand {
        self.unpair(self.with(Op::AddF64, pairs, 1.5 * MAGIC))[0]
    }

    /// Both words of an integer below 2^64 in magnitude, which is given as the pairs of an `f64`.
    pub(super) fn integer_words(&self, pairs: Halves) -> Halves {
        let high = self.with(Op::MulF64, pairs, 1.0 / TWO_32).map(|part| self.b.round(Float::F64, 1, part));
        let low = self.each(Op::SubF64, pairs, self.with(Op::MulF64, high, TWO_32));
        [low, high].map(|pairs| self.integer_word(pairs))
    }

    /// An `i64` as the pairs of an `f64`.
    pub(super) fn wide_to_f64(&self, [low, high]: Halves, is_signed: bool) -> Halves {
        let (b, is_signed) = (self.b, is_signed && self.sign(high) != ZERO);
        if b.isa == Isa::Avx512 {
            let convert = if is_signed { Op::LongToF64 } else { Op::UlongToF64 };
            return self.pairs([low, high]).map(|part| b.op(convert, [part]));
        }
        if high == ZERO {
            return self.word_to_f64(low, false);
        }
        // The high word has a magic number 2^32 times as large, and takes off both. Only the last sum is rounded.
        let bias = if is_signed { 1 << 31 } else { 0 };
        let plus = |a, magic: f64| self.pairs([a, word((magic.to_bits() >> 32) as u32)]);
        let high = plus(b.op(Op::Xor, [high, word(bias)]), MAGIC * TWO_32);
        let high = self.with(Op::SubF64, high, (MAGIC + f64::from(bias)) * TWO_32 + MAGIC);
        self.each(Op::AddF64, high, plus(low, MAGIC))
    }

    fn widen(&self, a: Operand) -> Val {
        let half = |first: u32| {
            let order = self.b.lanes(|at| (at / 2 * 4 + at % 2 + first) % self.b.isa.lanes());
            self.b.op(Op::F32ToF64, [self.b.op(Op::Permute, [order, a])])
        };
        self.of_parts(Scalar::F64, [0, 2].map(half))
    }

    fn narrow(&self, pairs: Halves) -> Val {
        let (b, order) = (self.b, self.b.lanes(|at| at / 4 * 2 + at % 2));
        let spread = pairs.map(|part| b.op(Op::Permute, [order, b.op(Op::F64ToF32, [part])]));
        Val::word(b.op_with(Op::Shuffle, spread, 0b01_00_01_00))
    }

    fn int_to_float(&self, from: Scalar, to: Scalar, is_signed: bool, val: Val) -> Val {
        let b = self.b;
        let a = if is_signed { self.signed(from, val.low()) } else { val.low() };
        match (from, to) {
            (Scalar::I64, Scalar::F64) => self.of_parts(to, self.wide_to_f64(val.words, is_signed)),
            (_, Scalar::F64) => self.of_parts(to, self.word_to_f64(a, is_signed)),
            (Scalar::I64, _) if val.words[1] != ZERO => {
                // Past 2^53 the last 11 bits are first rounded to odd, so that the `f64` is exact and rounds as they would.
                let (high, lost, past) = (val.words[1], word(0x7ff), 1 << 21);
                let is_large = match is_signed {
                    true => b.compare(CmpOp::Uge, b.op(Op::Add, [high, word(past)]), word(2 * past)),
                    false => b.compare(CmpOp::Uge, high, word(past)),
                };
                let sticky = b.op(Op::Add, [b.op(Op::And, [a, lost]), lost]);
                let odd = b.op(Op::AndNot, [lost, b.op(Op::Or, [a, sticky])]);
                self.narrow(self.wide_to_f64([b.choose(is_large, odd, a), high], is_signed))
            }
            _ if from.bits() < 32 || is_signed && from == Scalar::I32 => Val::word(b.op(Op::IntToF32, [a])),
            _ => {
                let high = b.op(Op::IntToF32, [b.op(Op::Lshr, [a, word(16)])]);
                let low = b.op(Op::IntToF32, [self.wrap(Scalar::I16, a)]);
                Val::word(b.op(Op::AddF32, [b.op(Op::MulF32, [high, self.float(65536.0_f32)]), low]))
            }
        }
    }

    fn float_to_int(&self, from: Scalar, to: Scalar, is_signed: bool, a: Val) -> Val {
        let b = self.b;
        let most = if is_signed { to.mask() >> 1 } else { to.mask() };
        let least = if is_signed { !most } else { 0 };
        let is_nan = self.predicate(Predicate::Unordered, from, a, a);
        if from == Scalar::F32 && most <= i32::MAX as u64 {
            // Out of range the machine gives the least word, whose complement is the greatest.
            let is_large =
                self.predicate(Predicate::GreaterOrEqual, from, a, self.literal(2_147_483_648_f32.into()));
            let mut result = b.op(Op::Xor, [b.op(Op::F32ToInt, [a.low()]), b.words_of(is_large)]);
            if to != Scalar::I32 {
                result = b.op(Op::Smin, [b.op(Op::Smax, [result, word(least as u32)]), word(most as u32)]);
            }
            return Val::word(b.choose(is_nan, ZERO, self.wrap(to, result)));
        }
        let a = if from == Scalar::F32 { self.widen(a.low()) } else { a };
        let raised = self.with(Op::MaxF64, a.parts, least as i64 as f64);
        if to != Scalar::I64 {
            let result = self.integer_word(self.whole(self.with(Op::MinF64, raised, most as f64)));
            return Val::word(b.choose(is_nan, ZERO, self.wrap(to, result)));
        }
        let [low, high] = self.integer_words(self.whole(raised));
        // The greatest integer rounds up to the first `f64` that is out of range.
        let is_large =
            self.predicate(Predicate::GreaterOrEqual, Scalar::F64, a, self.literal((most as f64).into()));
        let finish = |(words, most)| b.choose(is_nan, ZERO, b.choose(is_large, most, words));
        Val::of([(low, ONES), (high, word((most >> 32) as u32))].map(finish))
    }

    pub(super) fn cast(&self, op: CastOp, from: Scalar, to: Scalar, a: Val) -> Option<Val> {
        let resized = |words| Val { may_ascend: a.may_ascend, ..Val::of(words) };
        Some(match op {
            CastOp::Zext if from == Scalar::Bool => Val::of(self.stored(from, a)),
            CastOp::Zext => resized(a.words),
            CastOp::Trunc => resized([self.wrap(to, a.low()), ZERO]),
            CastOp::Sext => {
                let low = self.signed(from, a.low());
                resized(if to == Scalar::I64 { [low, self.sign(low)] } else { [self.wrap(to, low), ZERO] })
            }
            CastOp::Bitcast => self.of_words(to, a.words),
            CastOp::Fconv if to == Scalar::F64 => self.widen(a.low()),
            CastOp::Fconv => self.narrow(a.parts),
            CastOp::Sitof | CastOp::Uitof => self.int_to_float(from, to, op == CastOp::Sitof, a),
            CastOp::Ftosi | CastOp::Ftoui => self.float_to_int(from, to, op == CastOp::Ftosi, a),
            _ => return None,
        })
    }
}
