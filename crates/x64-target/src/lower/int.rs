//! Integer and Boolean operations. Narrow types are computed in 32 bits and cut back.

use xir_core::{BinOp, CastOp, CmpOp, Op, Scalar, TrapKind, UnOp, Value};

use super::emit::cmp;
use super::function::{Form, Lowering, Result, Unsupported, size, width};
use crate::Width::{W32, W64};
use crate::{Addr, AluOp, Bank, Base, Cond, Inst, Size, Test, TestOp, UnaryOp, WideOp, Width, Word};

impl Lowering<'_> {
    /// `word`, computed at `from`, cut to `ty` and zero-extended.
    pub(super) fn cut(&mut self, word: Word, from: Width, ty: Scalar) -> Word {
        if size(ty) == from.size() { word } else { self.out.unary(UnaryOp::Zext(size(ty)), W32, word) }
    }

    /// `value`, sign-extended to `to`.
    pub(super) fn signed(&mut self, value: Value, to: Width) -> Result<Word> {
        let ty = self.scalar(value)?;
        if let Some(bits) = self.literal(value) {
            return Ok(self.out.imm(ty.signed(bits) as u64 & mask(to)));
        }
        let word = self.word(value)?;
        Ok(if size(ty) == to.size() { word } else { self.out.unary(UnaryOp::Sext(size(ty)), to, word) })
    }

    pub(super) fn int_unary(&mut self, op: UnOp, value: Value) -> Result<Form> {
        let (ty, a) = (self.scalar(value)?, self.word(value)?);
        if let (UnOp::Not, Some(test)) = (op, self.near_test(value)) {
            return Ok(self.tested(Test { cond: test.cond.negated(), ..test }));
        }
        let (w, bits) = (width(ty), u64::from(ty.bits()));
        let mut scan = |op, if_zero| {
            let (index, zero) = (self.out.unary(op, w, a), self.out.cmp_imm(Cond::E, w, a, 0));
            self.out.select_imm(zero, if_zero, index)
        };
        Ok(Form::Word(match op {
            UnOp::Ctz => scan(UnaryOp::Bsf, bits),
            UnOp::Clz => {
                let highest = scan(UnaryOp::Bsr, 2 * bits - 1);
                self.out.alu_imm(AluOp::Xor, W32, highest, bits - 1)
            }
            UnOp::Popcnt => self.out.unary(UnaryOp::Popcnt, w, a),
            UnOp::Not => self.out.alu_imm(AluOp::Xor, w, a, ty.mask()),
            UnOp::Neg => {
                let negated = self.out.unary(UnaryOp::Neg, w, a);
                self.cut(negated, w, ty)
            }
            _ => return Err(Unsupported),
        }))
    }

    pub(super) fn int_binary(&mut self, op: BinOp, x: Value, y: Value) -> Result<Word> {
        let (x, y) = if op.commutes() && self.literal(x).is_some() { (y, x) } else { (x, y) };
        let ty = self.scalar(x)?;
        let w = width(ty);
        if let (BinOp::Sub, Some(bits)) = (op, self.literal(y)) {
            // A sum need not overwrite its operand.
            let a = self.word(x)?;
            let sum = self.out.alu_imm(AluOp::Add, w, a, bits.wrapping_neg() & mask(w));
            return Ok(self.cut(sum, w, ty));
        }
        if let (BinOp::And, Some(mask @ (0xff | 0xffff | 0xffff_ffff))) = (op, self.literal(y)) {
            // Nor need an extension.
            let (a, low) = (self.word(x)?, Size::of(mask.count_ones() / 8).ok_or(Unsupported)?);
            return Ok(self.out.unary(UnaryOp::Zext(low), W32, a));
        }
        let alu = match op {
            BinOp::Add => AluOp::Add,
            BinOp::Sub => AluOp::Sub,
            BinOp::Mul => AluOp::Mul,
            BinOp::And => AluOp::And,
            BinOp::Or => AluOp::Or,
            BinOp::Xor => AluOp::Xor,
            BinOp::Shl | BinOp::Lshr | BinOp::Ashr | BinOp::Rotl | BinOp::Rotr => {
                return self.shift(op, x, y);
            }
            BinOp::Sdiv | BinOp::Udiv | BinOp::Srem | BinOp::Urem => return self.divide(op, x, y),
            BinOp::Smulh | BinOp::Umulh => return self.multiply_high(op == BinOp::Smulh, x, y),
            BinOp::Smin => return self.pick(CmpOp::Slt, x, y),
            BinOp::Smax => return self.pick(CmpOp::Sgt, x, y),
            BinOp::Umin => return self.pick(CmpOp::Ult, x, y),
            BinOp::Umax => return self.pick(CmpOp::Ugt, x, y),
            _ => return Err(Unsupported),
        };
        let word = match self.as_address(op, x, y)? {
            Some(addr) => self.out.define(Bank::Int, |dst| Inst::Lea { width: w, dst, addr }),
            None => {
                let (a, b) = (self.word(x)?, self.word(y)?);
                self.out.alu(alu, w, a, b)
            }
        };
        Ok(if matches!(op, BinOp::And | BinOp::Or | BinOp::Xor) { word } else { self.cut(word, w, ty) })
    }

    /// `x op y` as one `lea`, where that saves an instruction or a multiplication.
    fn as_address(&mut self, op: BinOp, x: Value, y: Value) -> Result<Option<Addr>> {
        let scaled = |value| match self.sole_def(value) {
            Some(&Op::Binary { op: BinOp::Shl, a, b, .. }) => {
                Some((a, Size::of(1 << self.literal(b).filter(|count| (1..=3).contains(count))?)?))
            }
            _ => None,
        };
        let (base, (index, scale)) = match (op, self.literal(y)) {
            (BinOp::Mul, Some(factor @ (3 | 5 | 9))) => {
                (x, (x, Size::of(factor as u32 - 1).ok_or(Unsupported)?))
            }
            (BinOp::Add, None) => match (scaled(x), scaled(y)) {
                (_, Some(index)) => (x, index),
                (Some(index), None) => (y, index),
                (None, None) => return Ok(None),
            },
            _ => return Ok(None),
        };
        Ok(Some(Addr {
            base: Base::Word(self.word(base)?),
            index: Some((self.word(index)?, scale)),
            disp: 0,
        }))
    }

    fn pick(&mut self, op: CmpOp, x: Value, y: Value) -> Result<Word> {
        let (test, a, b) = (self.int_test(op, x, y)?, self.word(x)?, self.word(y)?);
        Ok(self.out.select(test, a, b))
    }

    fn shift(&mut self, op: BinOp, x: Value, y: Value) -> Result<Word> {
        let ty = self.scalar(x)?;
        let (w, bits, narrow) = (width(ty), u64::from(ty.bits()), ty.bits() < 32);
        let a = if op == BinOp::Ashr { self.signed(x, w)? } else { self.word(x)? };
        let count = match (self.literal(y), self.word(y)?) {
            (Some(count), _) => self.out.imm(count % bits),
            (None, count) if narrow => self.out.alu_imm(AluOp::And, W32, count, bits - 1),
            (None, count) => count,
        };
        let word = match op {
            BinOp::Lshr => return Ok(self.out.alu(AluOp::Shr, w, a, count)),
            // A sum need not overwrite its operand.
            BinOp::Shl if self.out.routine.imm(count) == Some(1) => self.out.alu(AluOp::Add, w, a, a),
            BinOp::Shl => self.out.alu(AluOp::Shl, w, a, count),
            BinOp::Ashr => self.out.alu(AluOp::Sar, w, a, count),
            _ => {
                // Rotating copies that fill 32 bits rotates each copy.
                let a = if narrow { self.out.alu_imm(AluOp::Mul, W32, a, mask(W32) / ty.mask()) } else { a };
                self.out.alu(if op == BinOp::Rotl { AluOp::Rol } else { AluOp::Ror }, w, a, count)
            }
        };
        Ok(self.cut(word, w, ty))
    }

    fn divide(&mut self, op: BinOp, x: Value, y: Value) -> Result<Word> {
        let (ty, known) = (self.scalar(x)?, self.literal(y));
        let w = width(ty);
        let (a, mut b) = match op {
            BinOp::Sdiv | BinOp::Srem => (self.signed(x, w)?, self.signed(y, w)?),
            _ => (self.word(x)?, self.word(y)?),
        };
        if known.is_none_or(|divisor| divisor == 0) {
            let zero = self.out.cmp_imm(Cond::E, w, b, 0);
            self.out.guard(zero, TrapKind::DivZero);
        }
        let may_overflow = known.is_none_or(|divisor| divisor == ty.mask());
        let op = match op {
            BinOp::Sdiv if may_overflow => {
                let not_least = self.out.alu_imm(AluOp::Xor, w, a, !(ty.mask() >> 1) & mask(w));
                let not_minus_one = self.out.alu_imm(AluOp::Add, w, b, 1);
                let either = self.out.alu(AluOp::Or, w, not_least, not_minus_one);
                let neither = self.out.cmp_imm(Cond::E, w, either, 0);
                self.out.guard(neither, TrapKind::Overflow);
                WideOp::Sdiv
            }
            BinOp::Srem if may_overflow => {
                // 1 leaves the same remainder as -1, and cannot fault.
                let minus_one = self.out.cmp_imm(Cond::E, w, b, mask(w));
                b = self.out.select_imm(minus_one, 1, b);
                WideOp::Srem
            }
            BinOp::Sdiv => WideOp::Sdiv,
            BinOp::Srem => WideOp::Srem,
            BinOp::Udiv => WideOp::Udiv,
            _ => WideOp::Urem,
        };
        let word = self.out.define(Bank::Int, |dst| Inst::Wide { op, width: w, dst, a, b });
        Ok(self.cut(word, w, ty))
    }

    fn multiply_high(&mut self, signed: bool, x: Value, y: Value) -> Result<Word> {
        let ty = self.scalar(x)?;
        let (a, b) = if signed {
            (self.signed(x, W64)?, self.signed(y, W64)?)
        } else {
            (self.word(x)?, self.word(y)?)
        };
        if ty == Scalar::I64 {
            let op = if signed { WideOp::Smulh } else { WideOp::Umulh };
            return Ok(self.out.define(Bank::Int, |dst| Inst::Wide { op, width: W64, dst, a, b }));
        }
        let product = self.out.alu(AluOp::Mul, W64, a, b);
        let high = self.out.alu_imm(AluOp::Shr, W64, product, ty.bits().into());
        Ok(self.cut(high, W32, ty))
    }

    pub(super) fn int_compare(&mut self, op: CmpOp, x: Value, y: Value) -> Result<Form> {
        let test = self.int_test(op, x, y)?;
        Ok(self.tested(test))
    }

    fn int_test(&mut self, op: CmpOp, x: Value, y: Value) -> Result<Test> {
        let (op, x, y) = if self.literal(x).is_some() { (op.swapped(), y, x) } else { (op, x, y) };
        let w = width(self.scalar(x)?);
        let cond = match op {
            CmpOp::Eq => Cond::E,
            CmpOp::Ne => Cond::Ne,
            CmpOp::Ult => Cond::B,
            CmpOp::Ule => Cond::Be,
            CmpOp::Ugt => Cond::A,
            CmpOp::Uge => Cond::Ae,
            CmpOp::Slt => Cond::L,
            CmpOp::Sle => Cond::Le,
            CmpOp::Sgt => Cond::G,
            CmpOp::Sge => Cond::Ge,
            _ => return Err(Unsupported),
        };
        Ok(match (cond, self.sole_def(x), self.literal(y)) {
            (Cond::E | Cond::Ne, Some(&Op::Binary { op: BinOp::And, a, b, .. }), Some(0)) => {
                Test { op: TestOp::And, width: w, cond, a: self.word(a)?, b: self.word(b)? }
            }
            (Cond::L | Cond::Le | Cond::G | Cond::Ge, ..) => {
                cmp(cond, w, self.signed(x, w)?, self.signed(y, w)?)
            }
            _ => cmp(cond, w, self.word(x)?, self.word(y)?),
        })
    }

    pub(super) fn int_cast(&mut self, op: CastOp, dst: Value, value: Value) -> Result<Word> {
        let to = self.scalar(dst)?;
        let (word, from) = match op {
            CastOp::Zext => return self.word(value),
            CastOp::Sext => (self.signed(value, width(to))?, width(to)),
            CastOp::Trunc if self.upper_bound(value) <= to.mask() => return self.word(value),
            CastOp::Trunc => (self.word(value)?, W64),
            _ => return Err(Unsupported),
        };
        Ok(self.cut(word, from, to))
    }
}

fn mask(width: Width) -> u64 {
    if width == W32 { u32::MAX.into() } else { u64::MAX }
}
