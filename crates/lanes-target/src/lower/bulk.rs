//! Filling and copying what an instance owns, word by word. Each method says whether it found a vector form.

use xir_core::{Scalar, Value};

use super::Lowering;
use super::private::Location;
use crate::Operand;
use crate::build::{ZERO, word};
use crate::table::Op;

/// The most rows that are filled or copied without a loop.
const UNROLLED: u32 = 16;

/// What a location is filled with.
enum Fill {
    /// One word, whose bytes are all the same.
    Word(Operand),
    /// The words of another location.
    Copy(Location),
}

impl Lowering<'_, '_> {
    /// Zeroes a slot, which has whole rows.
    pub(super) fn clear(&self, slot: Value) -> bool {
        self.fill(self.locate(slot), self.size(slot).next_multiple_of(4), Fill::Word(ZERO))
    }

    pub(super) fn splat(&self, ptr: Value, byte: Operand) -> bool {
        self.fill(self.locate(ptr), self.size(ptr), Fill::Word(self.b.times(byte, word(0x0101_0101))))
    }

    pub(super) fn copy(&self, ptr: Value, src: Value) -> bool {
        let overlap =
            self.places.get(ptr).zip(self.places.get(src)).is_some_and(|(to, from)| {
                to.root == from.root && to.may_overlap(from) && to.size > 4 * UNROLLED
            });
        !overlap && self.fill(self.locate(ptr), self.size(ptr), Fill::Copy(self.locate(src)))
    }

    /// Sets the first `bytes` of `to`, word by word, if both are aligned.
    fn fill(&self, mut to: Location, bytes: u32, source: Fill) -> bool {
        let (b, count) = (self.b, bytes / 4);
        let is_fixed = |at: &Location| at.indices.is_empty();
        let is_short = count <= UNROLLED;
        let fits = |at: &Location| at.is_aligned(4) && (is_short || is_fixed(at));
        if !fits(&to) || matches!(&source, Fill::Copy(from) if !fits(from) || !bytes.is_multiple_of(4)) {
            return false;
        }
        if !is_short {
            // Locations that may overlap were turned away, so the order does not matter.
            b.count(word(count), 1, |number| {
                let row = |at: &Location| {
                    let offset = b.op(Op::ScalarMul, [number, word(self.stride(at.rows))]);
                    b.indexed(self.row(at.rows, at.offset / 4), offset, 1)
                };
                let new = match source {
                    Fill::Word(words) => words,
                    Fill::Copy(ref from) => Operand::Mem(row(from)),
                };
                self.write_row(row(&to), self.mask, new);
            });
            to.offset += 4 * count;
        } else {
            let words: Vec<_> = match source {
                Fill::Word(words) => vec![words; count as usize],
                Fill::Copy(ref from) => (0..count).map(|at| self.load_word(from, 4 * at)).collect(),
            };
            for words in words {
                self.store(Scalar::I32, &to, [words, ZERO]);
                to.offset += 4;
            }
        }
        if let Fill::Word(words) = source {
            for _ in 0..bytes % 4 {
                self.store(Scalar::I8, &to, [self.wrap(Scalar::I8, words), ZERO]);
                to.offset += 1;
            }
        }
        true
    }

    fn load_word(&self, from: &Location, plus: u32) -> Operand {
        let at = Location { offset: from.offset + plus, indices: from.indices.clone(), ..*from };
        self.load_at(Scalar::I32, &at).expect("it is aligned").low()
    }
}
