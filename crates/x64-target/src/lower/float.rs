//! Float operations and conversions. All are free of branches.

use xir_core::{BinOp, CastOp, CmpOp, Op, Scalar, UnOp, Value};

use super::function::{Form, Lowering, Result, Unsupported, width};
use crate::Width::{W32, W64};
use crate::{AluOp, Cond, ConvertOp, FloatOp, Test, TestOp, UnaryOp, Width, Word};

const TWO_TO_63: f64 = (1u64 << 63) as f64;

fn test(cond: Cond, width: Width, a: Word, b: Word) -> Test {
    Test { op: TestOp::Float, width, cond, a, b }
}

impl Lowering<'_> {
    /// `a op mask`, where the mask is the sign bit of `ty`, or every other bit.
    fn masked(&mut self, op: FloatOp, ty: Scalar, a: Word, sign: bool) -> Word {
        let rest = ty.mask() >> 1;
        let mask = self.out.float_bits(if sign { rest + 1 } else { rest });
        self.out.float(op, width(ty), a, mask)
    }

    /// `a` where `mask` is all ones, else `b`.
    fn blend(&mut self, w: Width, mask: Word, a: Word, b: Word) -> Word {
        match (self.out.routine.imm(a), self.out.routine.imm(b)) {
            (_, Some(0)) => self.out.float(FloatOp::And, w, mask, a),
            (Some(0), _) => self.out.float(FloatOp::AndNot, w, mask, b),
            _ => {
                let (yes, no) =
                    (self.out.float(FloatOp::And, w, a, mask), self.out.float(FloatOp::AndNot, w, mask, b));
                self.out.float(FloatOp::Or, w, no, yes)
            }
        }
    }

    pub(super) fn float_unary(&mut self, op: UnOp, value: Value) -> Result<Word> {
        let (ty, a) = (self.scalar(value)?, self.word(value)?);
        let op = match op {
            UnOp::Neg => return Ok(self.masked(FloatOp::Xor, ty, a, true)),
            UnOp::Abs => return Ok(self.masked(FloatOp::And, ty, a, false)),
            UnOp::Sqrt => ConvertOp::Sqrt,
            UnOp::Floor => ConvertOp::Floor,
            UnOp::Ceil => ConvertOp::Ceil,
            UnOp::Ftrunc => ConvertOp::Trunc,
            UnOp::Nearest => ConvertOp::Nearest,
            _ => return Err(Unsupported),
        };
        Ok(self.out.convert(op, width(ty), a))
    }

    pub(super) fn float_binary(&mut self, op: BinOp, x: Value, y: Value) -> Result<Word> {
        let (x, y) = if op.commutes() && self.literal(x).is_some() { (y, x) } else { (x, y) };
        let (ty, a, b) = (self.scalar(x)?, self.word(x)?, self.word(y)?);
        let w = width(ty);
        let op = match op {
            BinOp::Add => FloatOp::Add,
            BinOp::Sub => FloatOp::Sub,
            BinOp::Mul => FloatOp::Mul,
            BinOp::Div => FloatOp::Div,
            BinOp::Min => return Ok(self.extreme(FloatOp::Min, FloatOp::Or, w, a, b)),
            BinOp::Max => return Ok(self.extreme(FloatOp::Max, FloatOp::And, w, a, b)),
            BinOp::Copysign => {
                let (magnitude, sign) =
                    (self.masked(FloatOp::And, ty, a, false), self.masked(FloatOp::And, ty, b, true));
                return Ok(self.out.float(FloatOp::Or, w, magnitude, sign));
            }
            _ => return Err(Unsupported),
        };
        Ok(self.out.float(op, w, a, b))
    }

    /// The hardware gives its second operand for two zeros, so both orders are asked and `merge` picks the sign.
    fn extreme(&mut self, op: FloatOp, merge: FloatOp, w: Width, a: Word, b: Word) -> Word {
        let (one, other) = (self.out.float(op, w, a, b), self.out.float(op, w, b, a));
        let ordered = self.out.float(merge, w, one, other);
        let (unordered, nan) =
            (self.out.float(FloatOp::MaskNan, w, a, b), self.out.float(FloatOp::Add, w, a, b));
        self.blend(w, unordered, nan, ordered)
    }

    pub(super) fn float_compare(&mut self, op: CmpOp, x: Value, y: Value) -> Result<Form> {
        let (w, a, b) = (width(self.scalar(x)?), self.word(x)?, self.word(y)?);
        // "Above" is the only order that NaN makes false.
        let test = match op {
            CmpOp::Gt => test(Cond::A, w, a, b),
            CmpOp::Ge => test(Cond::Ae, w, a, b),
            CmpOp::Lt => test(Cond::A, w, b, a),
            CmpOp::Le => test(Cond::Ae, w, b, a),
            CmpOp::Eq | CmpOp::Ne if x == y => {
                test(if op == CmpOp::Eq { Cond::Np } else { Cond::P }, w, a, a)
            }
            CmpOp::Eq | CmpOp::Ne => {
                let mask = self.out.float(FloatOp::MaskEq, w, a, b);
                let bits = self.out.convert(ConvertOp::ToBits, W32, mask);
                self.out.cmp_imm(if op == CmpOp::Eq { Cond::Ne } else { Cond::E }, W32, bits, 0)
            }
            _ => return Err(Unsupported),
        };
        Ok(self.tested(test))
    }

    pub(super) fn float_select(&mut self, cond: Value, x: Value, y: Value) -> Result<Word> {
        let ty = self.scalar(x)?;
        let (w, a, b) = (width(ty), self.word(x)?, self.word(y)?);
        let same = |p, q| p == q || self.literal(p).is_some() && self.literal(p) == self.literal(q);
        if let Some(&Op::Compare { op, a: p, b: q, .. }) = self.def(cond)
            && self.scalar(p)? == ty
            && self.near_test(cond).is_some()
        {
            let (op, p, q) =
                if matches!(op, CmpOp::Gt | CmpOp::Ge) { (op.swapped(), q, p) } else { (op, p, q) };
            let (mask, a, b) = match op {
                CmpOp::Lt if same(p, x) && same(q, y) => return Ok(self.out.float(FloatOp::Min, w, a, b)),
                CmpOp::Lt if same(q, x) && same(p, y) => return Ok(self.out.float(FloatOp::Max, w, a, b)),
                CmpOp::Lt => (FloatOp::MaskLt, a, b),
                CmpOp::Le => (FloatOp::MaskLe, a, b),
                CmpOp::Eq => (FloatOp::MaskEq, a, b),
                CmpOp::Ne => (FloatOp::MaskEq, b, a),
                _ => return Err(Unsupported),
            };
            let (p, q) = (self.word(p)?, self.word(q)?);
            let mask = self.out.float(mask, w, p, q);
            return Ok(self.blend(w, mask, a, b));
        }
        let bit = self.word(cond)?;
        let ones = self.out.unary(UnaryOp::Neg, w, bit);
        let mask = self.out.convert(ConvertOp::FromBits, w, ones);
        Ok(self.blend(w, mask, a, b))
    }

    pub(super) fn float_cast(&mut self, op: CastOp, dst: Value, value: Value) -> Result<Word> {
        let (from, to, a) = (self.scalar(value)?, self.scalar(dst)?, self.word(value)?);
        Ok(match op {
            CastOp::Bitcast if to.is_float() => self.out.convert(ConvertOp::FromBits, width(to), a),
            CastOp::Bitcast => self.out.convert(ConvertOp::ToBits, width(from), a),
            CastOp::Fconv => self.out.convert(ConvertOp::Resize, width(from), a),
            CastOp::Sitof => {
                let signed = self.signed(value, width(from))?;
                self.out.convert(ConvertOp::FromInt(width(from)), width(to), signed)
            }
            CastOp::Uitof if from == Scalar::I64 => self.unsigned_to_float(width(to), a),
            CastOp::Uitof => self.out.convert(ConvertOp::FromInt(W64), width(to), a),
            CastOp::Ftosi => self.float_to_signed(width(from), a, to),
            CastOp::Ftoui => self.float_to_unsigned(width(from), a, to),
            _ => return Err(Unsupported),
        })
    }

    /// Halves a number with its top bit set, keeping the low bit for the rounding, and doubles the result.
    fn unsigned_to_float(&mut self, w: Width, a: Word) -> Word {
        let (half, low) = (self.out.alu_imm(AluOp::Shr, W64, a, 1), self.out.alu_imm(AluOp::And, W32, a, 1));
        let (halved, large) = (self.out.alu(AluOp::Or, W64, half, low), self.out.cmp_imm(Cond::L, W64, a, 0));
        let fitting = self.out.select(large, halved, a);
        let float = self.out.convert(ConvertOp::FromInt(W64), w, fitting);
        let ones = self.out.alu_imm(AluOp::Sar, W64, a, 63);
        let mask = self.out.convert(ConvertOp::FromBits, w, ones);
        let again = self.out.float(FloatOp::And, w, mask, float);
        self.out.float(FloatOp::Add, w, float, again)
    }

    /// `word`, or the immediate `bits` if the float `a` is at least `bound`.
    fn saturate(&mut self, w: Width, a: Word, bound: f64, bits: u64, word: Word) -> Word {
        let bound = self.out.float_imm(w, bound);
        self.out.select_imm(test(Cond::Ae, w, a, bound), bits, word)
    }

    /// The larger of `a` and `least`; `least` for NaN.
    fn at_least(&mut self, w: Width, a: Word, least: f64) -> Word {
        let least = self.out.float_imm(w, least);
        self.out.float(FloatOp::Max, w, a, least)
    }

    fn float_to_signed(&mut self, w: Width, a: Word, to: Scalar) -> Word {
        let max = to.mask() >> 1;
        let bound = (max + 1) as f64;
        let raised = if to == Scalar::I64 { a } else { self.at_least(w, a, -bound) };
        let int = self.out.convert(ConvertOp::ToInt, w, raised);
        let clamped = self.saturate(w, a, bound, max, int);
        let word = self.out.select_imm(test(Cond::P, w, a, a), 0, clamped);
        self.cut(word, W64, to)
    }

    fn float_to_unsigned(&mut self, w: Width, a: Word, to: Scalar) -> Word {
        let raised = self.at_least(w, a, 0.0);
        let mut int = self.out.convert(ConvertOp::ToInt, w, raised);
        if to == Scalar::I64 {
            let top = self.out.float_imm(w, TWO_TO_63);
            let rest = self.out.float(FloatOp::Sub, w, raised, top);
            let rest = self.out.convert(ConvertOp::ToInt, w, rest);
            let large = self.out.alu_imm(AluOp::Xor, W64, rest, 1 << 63);
            int = self.out.select(test(Cond::Ae, w, raised, top), large, int);
        }
        self.saturate(w, raised, 2.0 * (1u64 << (to.bits() - 1)) as f64, to.mask(), int)
    }
}
