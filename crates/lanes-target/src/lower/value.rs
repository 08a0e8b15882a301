//! How vectors hold a value of each type.
//!
//! | Type | In vectors |
//! |---|---|
//! | `bool` | a mask |
//! | `i8`, `i16`, `i32`, `f32` | a word for each lane, zero-extended |
//! | `i64` | a vector of low words and one of high words |
//! | `f64` | those, and two vectors of *pairs*, which `vunpcklps` and `vunpckhps` make of them |

use xir_core::{CmpOp, Const, Scalar, Value};

use super::Lowering;
use crate::build::{ONES, ZERO, word};
use crate::{Class, Operand, Reg};

/// The low and the high words of a value, or its two vectors of pairs.
pub(super) type Halves = [Operand; 2];

/// A value in each form that it has. Forms that nothing uses are pruned.
#[derive(Clone, Copy, Debug)]
pub(super) struct Val {
    /// For a `bool`, the first is its mask. For all but 64-bit types, the second is zero.
    pub(super) words: Halves,
    /// For an `f64`, its pairs; for other types, its words again. Variables hold this form.
    pub(super) parts: Halves,
    /// For an integer that is the same in all lanes, its zero-extended bits.
    pub(super) scalar: Option<Operand>,
    /// Whether it may well rise by one from lane to lane, as the instance's number does.
    pub(super) may_ascend: bool,
}

impl Val {
    pub(super) fn of(words: Halves) -> Self {
        Self { words, parts: words, scalar: None, may_ascend: false }
    }

    pub(super) fn word(low: Operand) -> Self {
        Self::of([low, ZERO])
    }

    pub(super) fn low(self) -> Operand {
        self.words[0]
    }
}

/// How many of a value's [`Val::parts`] its type has, and their class.
pub(super) fn parts_of(ty: Scalar) -> (usize, Class) {
    (if ty.size() == 8 { 2 } else { 1 }, if ty == Scalar::Bool { Class::Mask } else { Class::Vector })
}

impl Lowering<'_, '_> {
    pub(super) fn ty(&self, value: Value) -> Scalar {
        self.func.values.scalar(value).expect("the verifier saw a scalar here")
    }

    pub(super) fn literal(&self, value: Const) -> Val {
        let (ty, bits) = (value.ty(), value.bits());
        match ty {
            Scalar::Bool => Val::word(if bits == 0 { ZERO } else { ONES }),
            _ => Val {
                scalar: ty.is_int().then_some(Operand::Imm(bits)),
                ..self.of_words(ty, [word(bits as u32), word((bits >> 32) as u32)])
            },
        }
    }

    pub(super) fn of_words(&self, ty: Scalar, words: Halves) -> Val {
        Val { parts: if ty == Scalar::F64 { self.pairs(words) } else { words }, ..Val::of(words) }
    }

    pub(super) fn of_parts(&self, ty: Scalar, parts: Halves) -> Val {
        match ty {
            Scalar::F64 => Val { parts, ..Val::of(self.unpair(parts)) },
            Scalar::I64 => Val::of(parts),
            _ => Val::word(parts[0]),
        }
    }

    /// `value` as the current block sees it.
    pub(super) fn get(&self, value: Value) -> Val {
        match self.func.values.constant(value) {
            Some(literal) => self.literal(literal),
            None if self.shape.sees(self.block, value) => self.vals[value].expect("a definition comes first"),
            None => self.of_parts(self.ty(value), self.captures[&value].map(Operand::Reg)),
        }
    }

    pub(super) fn define(&mut self, value: Value, val: Val) {
        self.vals[value] = Some(val);
        if let Some(&variables) = self.captures.get(&value) {
            let lanes = if self.shape.set_whole.contains(value) { ONES } else { self.mask };
            self.merge(self.ty(value), variables, lanes, val);
        }
    }

    /// The mask of each of a value's parts, given that of its lanes.
    pub(super) fn part_masks(&self, ty: Scalar, mask: Operand) -> Halves {
        match ty {
            Scalar::F64 => self.pairs([self.b.words_of(mask); 2]).map(|words| self.b.mask_of(words)),
            _ => [mask; 2],
        }
    }

    /// Sets `variables` to `val` in the lanes of `mask`.
    pub(super) fn merge(&self, ty: Scalar, variables: [Reg; 2], mask: Operand, val: Val) {
        let ((count, class), masks) = (parts_of(ty), self.part_masks(ty, mask));
        for at in 0..count {
            self.b.update(variables[at], |old| self.b.select(class, masks[at], val.parts[at], old));
        }
    }

    /// The words with which memory holds `val`.
    pub(super) fn stored(&self, ty: Scalar, val: Val) -> Halves {
        if ty == Scalar::Bool { [self.b.choose(val.low(), word(1), ZERO), ZERO] } else { val.words }
    }

    /// The value whose bytes are the lowest of `words`.
    pub(super) fn loaded(&self, ty: Scalar, words: Halves) -> Val {
        match ty {
            Scalar::Bool => Val::word(self.b.compare(CmpOp::Sgt, self.wrap(Scalar::I8, words[0]), ZERO)),
            Scalar::I64 | Scalar::F64 => self.of_words(ty, words),
            _ => Val::word(self.wrap(ty, words[0])),
        }
    }
}
