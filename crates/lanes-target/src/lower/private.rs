//! What each instance owns: its frame, `%out` and its slots, all stored as rows.
//!
//! A word at a literal offset is one row. A uniform index chooses a row; any other makes a gather, or a store lane by
//! lane, unless there are so few elements that each row can be tried. What is not aligned has no vector form.

use xir_core::{CmpOp, Const, Op as Xir, Scalar, ShapeData, Trap, TrapKind, Value};

use super::{Halves, Lowering, Val, parts_of};
use crate::build::{ONES, ZERO, word};
use crate::memory::Rows;
use crate::table::Op;
use crate::{Address, Class, Condition, Operand, Test};

/// The most elements whose rows are each tried, for a load and for a store. A row costs two or four instructions.
const TRIED: [u32; 2] = [8, 16];
/// The most rows that are filled or copied without a loop.
const UNROLLED: u32 = 16;

/// Where a reference points.
struct Location {
    rows: Rows,
    /// In bytes.
    offset: u32,
    /// Each index, with the size and the number of its elements.
    indices: Vec<(Val, u32, u32)>,
    /// The end of the bytes that it stays within.
    end: u32,
}

impl Location {
    fn is_aligned(&self, to: u32) -> bool {
        self.offset.is_multiple_of(to) && self.indices.iter().all(|index| index.1.is_multiple_of(to))
    }
}

/// What a location is filled with.
enum Fill {
    /// One word, whose bytes are all the same.
    Word(Operand),
    /// The words of another location.
    Copy(Location),
}

/// A way to reach a scalar. `shift` is the position of a narrow one in its word, in bits.
enum Access {
    /// Rows, each for the lanes of a mask.
    Rows { tried: Vec<(Operand, Address)>, shift: Operand },
    /// A row that may be touched only if the scalar `word` is below `words`. It is, unless all lanes have trapped.
    Guarded { row: Address, word: Operand, words: Operand, shift: Operand },
    /// Each lane's own byte offset from the first row, without its place in the word, and that place.
    Scattered { first: Address, offsets: Operand, byte: Operand },
}

impl Lowering<'_, '_> {
    fn locate(&self, ptr: Value) -> Location {
        let place = |value| self.places.get(value).expect("it is a reference");
        let (mut offset, mut indices) = (place(ptr).offset, Vec::new());
        for step in self.places.path(ptr) {
            let array = place(step.array);
            let len = self.array_len(step.array).expect("only an array has a run-time index");
            offset += array.offset;
            indices.push((self.get(step.index), array.size / len, len));
        }
        Location { rows: self.roots[&place(ptr).root], offset, indices, end: place(ptr).extent().end }
    }

    fn array_len(&self, array: Value) -> Option<u32> {
        let shape = self.func.values.ty(array).pointee()?;
        if let ShapeData::Array(len, _) = *self.cx.module.shapes.data(shape) { Some(len) } else { None }
    }

    fn access(&self, ty: Scalar, at: &Location, tried: u32) -> Option<Access> {
        if !at.is_aligned(ty.size().min(4)) {
            return None;
        }
        let (b, stride) = (self.b, self.stride(at.rows));
        let (row, fixed_shift) = (|offset: u32| self.row(at.rows, offset / 4), word(at.offset % 4 * 8));
        let by_words = at.indices.iter().all(|index| index.1.is_multiple_of(4));
        let scalars: Option<Vec<_>> =
            at.indices.iter().map(|index| Some((index.0.scalar?, index.1))).collect();
        Some(match (&at.indices[..], scalars) {
            ([], _) => Access::Rows { tried: vec![(ONES, row(at.offset))], shift: fixed_shift },
            (_, Some(scalars)) => {
                let add = |sum, (index, size)| b.scalar_add(b.op(Op::ScalarMul, [index, word(size)]), sum);
                let byte = scalars.into_iter().fold(word(at.offset), add);
                let number = b.op(Op::ScalarLshr, [byte, word(2)]);
                let shift = b.times(b.op(Op::And, [b.splat(byte), word(3)]), word(8));
                Access::Guarded {
                    row: b.indexed(row(0), b.op(Op::ScalarMul, [number, word(stride)]), 1),
                    word: number,
                    words: word((at.end - ty.size()) / 4 + 1),
                    shift: if by_words { fixed_shift } else { shift },
                }
            }
            (&[(index, size, len)], _) if by_words && len <= tried => {
                let element = |k| (b.compare(CmpOp::Eq, index.low(), word(k)), row(at.offset + k * size));
                Access::Rows { tried: (0..len).map(element).collect(), shift: fixed_shift }
            }
            (indices, _) => {
                let sum = |start, unit: u32, factor: u32| {
                    let term = |&(index, size, _): &(Val, u32, u32)| {
                        b.times(index.low(), word(size / unit * factor))
                    };
                    indices.iter().map(term).fold(start, |sum, term| b.op(Op::Add, [term, sum]))
                };
                let lanes = b.lanes(|lane| 4 * lane);
                if by_words {
                    Access::Scattered {
                        first: row(at.offset),
                        offsets: sum(lanes, 4, stride),
                        byte: word(at.offset % 4),
                    }
                } else {
                    let byte = sum(word(at.offset), 1, 1);
                    let offsets =
                        b.op(Op::Add, [b.times(b.op(Op::Lshr, [byte, word(2)]), word(stride)), lanes]);
                    Access::Scattered { first: row(0), offsets, byte: b.op(Op::And, [byte, word(3)]) }
                }
            }
        })
    }

    pub(super) fn load(&self, ty: Scalar, ptr: Value) -> Option<Val> {
        self.load_at(ty, &self.locate(ptr))
    }

    fn load_at(&self, ty: Scalar, at: &Location) -> Option<Val> {
        let (b, access, stride) = (self.b, self.access(ty, at, TRIED[0])?, self.stride(at.rows));
        let half = |half: u32| {
            let memory = |row: Address| Operand::Mem(row.plus(half * stride));
            let (words, shift) = match access {
                _ if half as usize >= parts_of(ty).0 => return ZERO,
                Access::Rows { ref tried, shift } => {
                    let first = b.copy(Class::Vector, memory(tried[0].1));
                    (
                        tried[1..]
                            .iter()
                            .fold(first, |rest, &(lanes, row)| b.choose(lanes, memory(row), rest)),
                        shift,
                    )
                }
                Access::Guarded { row, word, words, shift } => {
                    let result = b.undefined(Class::Vector);
                    b.when(Condition::Below, word, words, || b.assign(result, memory(row)));
                    (Operand::Reg(result), shift)
                }
                Access::Scattered { first, offsets, byte } => {
                    (b.gather(self.active(), first.plus(half * stride), offsets, 1), b.times(byte, word(8)))
                }
            };
            b.op(Op::Lshr, [words, shift])
        };
        Some(Val { may_ascend: at.indices.is_empty(), ..self.loaded(ty, [0, 1].map(half)) })
    }

    fn store(&self, ty: Scalar, at: &Location, words: Halves) -> bool {
        let (b, stride, count) = (self.b, self.stride(at.rows), parts_of(ty).0);
        let Some(access) = self.access(ty, at, TRIED[1]) else { return false };
        let write = |lanes, row: Address, shift| {
            for (half, mut new) in (0..).zip(words).take(count) {
                let row = row.plus(half * stride);
                if ty.size() < 4 {
                    let kept =
                        b.op(Op::Xor, [b.op(Op::Shl, [word((1 << (8 * ty.size())) - 1), shift]), ONES]);
                    new =
                        b.op(Op::Or, [b.op(Op::And, [Operand::Mem(row), kept]), b.op(Op::Shl, [new, shift])]);
                }
                self.write_row(row, b.both(self.mask, lanes), new);
            }
        };
        match access {
            Access::Rows { tried, shift } => {
                tried.into_iter().for_each(|(lanes, row)| write(lanes, row, shift))
            }
            Access::Guarded { row, word, words, shift } => {
                b.when(Condition::Below, word, words, || write(ONES, row, shift));
            }
            Access::Scattered { first, offsets, byte } => {
                self.scatter(ty, first, b.op(Op::Add, [offsets, byte]), 1, stride, words);
            }
        }
        true
    }

    /// Stores `words` at `base + index * scale` lane by lane, with a high word `apart` bytes further on.
    pub(super) fn scatter(
        &self,
        ty: Scalar,
        base: Address,
        index: Operand,
        scale: u32,
        apart: u32,
        words: Halves,
    ) {
        let (b, count) = (self.b, parts_of(ty).0);
        let rows = [0, 1, 2].map(|at| self.row(self.scratch, at));
        rows.iter()
            .zip([index, words[0], words[1]])
            .take(1 + count)
            .for_each(|(&row, it)| b.store(Class::Vector, row, it));
        b.each_lane(self.active(), |lane| {
            let of_lane = |row| b.scalar_load(4, b.indexed(row, lane, 4));
            let to = b.indexed(base, of_lane(rows[0]), scale);
            for half in 0..count {
                b.scalar_store(ty.size().min(4), to.plus(half as u32 * apart), of_lane(rows[1 + half]));
            }
        });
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

    /// Traps unless `index` is below `len`, which is a scalar below 2^31.
    pub(super) fn check_index(&mut self, index: Val, len: Operand) {
        let b = self.b;
        match index.scalar {
            Some(index) => {
                let test = Test { condition: Condition::NotBelow, args: [index, len] };
                self.trap_when(test, ONES, Trap::new(TrapKind::Bounds, 0, self.pos));
            }
            None => {
                let is_large = b.compare(CmpOp::Ne, index.words[1], ZERO);
                self.trap_if(
                    b.either(is_large, b.compare(CmpOp::Uge, index.low(), b.splat(len))),
                    TrapKind::Bounds,
                );
            }
        }
    }

    /// Lowers `op` if it makes a reference or writes through one, and says whether it did.
    pub(super) fn private_effect(&mut self, op: &Xir) -> bool {
        let size = |value| self.places.get(value).map_or(0, |place| place.size);
        match *op {
            Xir::View { .. } | Xir::RefCast { .. } => true,
            Xir::Gep { base, index, .. } => {
                let literal = self.func.values.constant(index).map(Const::bits);
                if let Some(len) =
                    self.array_len(base).filter(|&len| literal.is_none_or(|it| it >= len.into()))
                {
                    self.check_index(self.get(index), word(len));
                }
                true
            }
            Xir::Alloca { dst } => {
                let (words, b) = (size(dst).div_ceil(4), self.b);
                self.roots.insert(dst, b.rows(words));
                self.fill(self.locate(dst), 4 * words, Fill::Word(ZERO))
            }
            Xir::Store { ptr, .. } if self.cx.scheme.omits_store(self.func, self.places, ptr) => true,
            Xir::Store { ptr, value } => {
                let ty = self.ty(value);
                self.store(ty, &self.locate(ptr), self.stored(ty, self.get(value)))
            }
            Xir::Splat { ptr, byte } => self.fill(
                self.locate(ptr),
                size(ptr),
                Fill::Word(self.b.times(self.get(byte).low(), word(0x0101_0101))),
            ),
            Xir::Assign { ptr, src } => {
                let overlap = self.places.get(ptr).zip(self.places.get(src)).is_some_and(|(to, from)| {
                    to.root == from.root && to.may_overlap(from) && to.size > 4 * UNROLLED
                });
                !overlap && self.fill(self.locate(ptr), size(ptr), Fill::Copy(self.locate(src)))
            }
            _ => false,
        }
    }
}
