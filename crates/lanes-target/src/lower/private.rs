//! What each instance owns: its frame, `%out` and its slots, all stored as rows.
//!
//! A word at a literal offset is one row, and uniform indices choose a row. With a lane's own indices, a few rows are
//! each tried, and many are gathered from or stored to lane by lane. What is not aligned has no vector form.

use xir_core::{CmpOp, Const, Op as Xir, Scalar, ShapeData, Value};

use super::{Halves, Lowering, Val, parts_of};
use crate::build::{ONES, ZERO, word};
use crate::memory::Rows;
use crate::table::Op;
use crate::{Address, Class, Operand};

/// The most rows that a load tries, for each lane of a vector. It takes under two instructions for a row, and a gather
/// about five operations for a lane. A store takes as many for a row as for a lane, so it tries half as many.
const TRIED: u32 = 2;

/// Where a reference points.
pub(super) struct Location {
    pub(super) rows: Rows,
    /// In bytes.
    pub(super) offset: u32,
    /// Each index, with the size and the number of its elements.
    pub(super) indices: Vec<(Val, u32, u32)>,
}

impl Location {
    pub(super) fn is_aligned(&self, to: u32) -> bool {
        self.offset.is_multiple_of(to) && self.indices.iter().all(|index| index.1.is_multiple_of(to))
    }
}

/// The rows that a scalar may start in, and its place there.
struct Access {
    first: Address,
    /// How many rows there are, and the bytes from one to the next.
    count: u32,
    step: u32,
    /// For each lane, the number of its row, and of its byte in that word.
    number: Operand,
    byte: Operand,
}

impl Access {
    fn row(&self, number: u32) -> Address {
        self.first.plus(number * self.step)
    }
}

impl Lowering<'_, '_> {
    pub(super) fn locate(&self, ptr: Value) -> Location {
        let place = |value| self.places.get(value).expect("it is a reference");
        let (mut offset, mut indices) = (place(ptr).offset, Vec::new());
        for step in self.places.path(ptr) {
            let array = place(step.array);
            let len = self.array_len(step.array).expect("only an array has a run-time index");
            offset += array.offset;
            indices.push((self.get(step.index), array.size / len, len));
        }
        Location { rows: self.roots[&place(ptr).root], offset, indices }
    }

    /// The size of what `ptr` points to.
    pub(super) fn size(&self, ptr: Value) -> u32 {
        self.places.get(ptr).map_or(0, |place| place.size)
    }

    fn array_len(&self, array: Value) -> Option<u32> {
        let shape = self.func.values.ty(array).pointee()?;
        if let ShapeData::Array(len, _) = *self.cx.module.shapes.data(shape) { Some(len) } else { None }
    }

    fn access(&self, ty: Scalar, at: &Location) -> Option<Access> {
        if !at.is_aligned(ty.size().min(4)) {
            return None;
        }
        // Offsets are counted in the largest unit that divides each element's size, or else in bytes.
        let (b, stride, by_words) = (self.b, self.stride(at.rows), at.indices.iter().all(|it| it.1 % 4 == 0));
        let unit = if by_words { at.indices.iter().map(|it| it.1).reduce(gcd).unwrap_or(4) } else { 1 };
        let (first, start) =
            (self.row(at.rows, at.offset / 4), word(if by_words { 0 } else { at.offset % 4 }));
        let (step, fixed_byte) = (unit.div_ceil(4) * stride, word(at.offset % 4));

        // An index that is out of range has trapped all lanes, but they still touch the row that it chooses.
        let within = |&(index, size, len): &(Val, u32, u32)| Some((b.below(index.scalar?, len), size / unit));
        if let Some(scalars) = at.indices.iter().map(within).collect::<Option<Vec<_>>>() {
            let add = |sum, (index, units)| b.scalar_add(b.op(Op::ScalarMul, [index, word(units)]), sum);
            let units = scalars.into_iter().fold(start, add);
            let (number, byte) = match by_words {
                true => (units, fixed_byte),
                false => (b.op(Op::ScalarLshr, [units, word(2)]), b.op(Op::And, [b.splat(units), word(3)])),
            };
            let first = match number {
                ZERO => first,
                _ => b.indexed(first, b.op(Op::ScalarMul, [number, word(step)]), 1),
            };
            return Some(Access { first, count: 1, step, number: ZERO, byte });
        }
        let add = |sum, it: &(Val, u32, u32)| b.op(Op::Add, [b.times(it.0.low(), word(it.1 / unit)), sum]);
        let units = at.indices.iter().fold(start, add);
        let last: u32 = at.indices.iter().map(|&(_, size, len)| (len - 1) * (size / unit)).sum();
        Some(match by_words {
            true => Access { first, count: last + 1, step, number: units, byte: fixed_byte },
            false => {
                let (number, byte) = (b.op(Op::Lshr, [units, word(2)]), b.op(Op::And, [units, word(3)]));
                Access { first, count: (at.offset % 4 + last) / 4 + 1, step, number, byte }
            }
        })
    }

    /// For each lane, the bytes from the first row of `access` to its own word in the row `number`.
    fn offsets(&self, access: &Access, number: Operand) -> Operand {
        self.b.op(Op::Add, [self.b.times(number, word(access.step)), self.b.lanes(|lane| 4 * lane)])
    }

    pub(super) fn load(&self, ty: Scalar, ptr: Value) -> Option<Val> {
        self.load_at(ty, &self.locate(ptr))
    }

    pub(super) fn load_at(&self, ty: Scalar, at: &Location) -> Option<Val> {
        let (b, access, stride) = (self.b, self.access(ty, at)?, self.stride(at.rows));
        let half = |half: u32| {
            let row = |number| access.row(number).plus(half * stride);
            let words = match access.count {
                _ if half as usize >= parts_of(ty).0 => return ZERO,
                1 => b.copy(Class::Vector, Operand::Mem(row(0))),
                count if count <= TRIED * b.isa.lanes() => {
                    b.choose_among(access.number, 0..count, &|number| Operand::Mem(row(number)))
                }
                _ => b.gather(self.active(), row(0), self.offsets(&access, access.number), 1),
            };
            b.op(Op::Lshr, [words, b.times(access.byte, word(8))])
        };
        Some(Val { may_ascend: at.indices.is_empty(), ..self.loaded(ty, [0, 1].map(half)) })
    }

    pub(super) fn store(&self, ty: Scalar, at: &Location, words: Halves) -> bool {
        let (b, stride, count) = (self.b, self.stride(at.rows), parts_of(ty).0);
        let Some(access) = self.access(ty, at) else { return false };
        if access.count > TRIED / 2 * b.isa.lanes() {
            self.store_each(ty, &access, stride, words);
            return true;
        }
        let shift = b.times(access.byte, word(8));
        for number in 0..access.count {
            let lanes = match access.count {
                1 => self.mask,
                _ => b.compare(CmpOp::Eq, b.choose(self.mask, access.number, ONES), word(number)),
            };
            for (half, mut new) in (0..).zip(words).take(count) {
                let row = access.row(number).plus(half * stride);
                if ty.size() < 4 {
                    let own = b.op(Op::Shl, [word((1 << (8 * ty.size())) - 1), shift]);
                    new = b.op(
                        Op::Or,
                        [b.op(Op::AndNot, [own, Operand::Mem(row)]), b.op(Op::Shl, [new, shift])],
                    );
                }
                self.write_row(row, lanes, new);
            }
        }
        true
    }

    /// Stores `words` lane by lane, with a high word `apart` bytes further on. A lane that is not active stores again
    /// what it has in the first row, since a loop over the others would end on a branch that cannot be predicted.
    fn store_each(&self, ty: Scalar, access: &Access, apart: u32, words: Halves) {
        let (b, active) = (self.b, self.active());
        let [number, byte] = [access.number, access.byte].map(|it| b.choose(active, it, ZERO));
        let kept = |half: u32| Operand::Mem(access.first.plus(half * apart));
        let words = [0, 1].map(|half| b.choose(active, words[half as usize], kept(half)));
        let offsets = b.op(Op::Add, [self.offsets(access, number), byte]);
        let store = self.lane_store(ty, access.first, offsets, 1, apart, words);
        (0..b.isa.lanes()).for_each(|lane| store(word(lane)));
    }

    /// Puts `index` and `words` where scalars can read them. The result stores one lane's words at
    /// `base + index * scale`, with a high word `apart` bytes further on.
    pub(super) fn lane_store(
        &self,
        ty: Scalar,
        base: Address,
        index: Operand,
        scale: u32,
        apart: u32,
        words: Halves,
    ) -> impl Fn(Operand) {
        let (b, count) = (self.b, parts_of(ty).0);
        let rows = [0, 1, 2].map(|at| self.row(self.scratch, at));
        rows.iter()
            .zip([index, words[0], words[1]])
            .take(1 + count)
            .for_each(|(&row, it)| b.store(Class::Vector, row, it));
        move |lane| {
            let of_lane = |row| b.scalar_load(4, b.indexed(row, lane, 4));
            let to = b.indexed(base, of_lane(rows[0]), scale);
            for half in 0..count {
                b.scalar_store(ty.size().min(4), to.plus(half as u32 * apart), of_lane(rows[1 + half]));
            }
        }
    }

    /// Lowers `op` if it makes a reference or writes through one, and says whether it did.
    pub(super) fn private_effect(&mut self, op: &Xir) -> bool {
        match *op {
            Xir::View { .. } | Xir::RefCast { .. } => true,
            Xir::Gep { base, index, .. } => {
                let most = self.func.values.constant(index).map(Const::bits).or(self.shape.bounds[index]);
                if let Some(len) = self.array_len(base).filter(|&len| most.is_none_or(|it| it >= len.into()))
                {
                    self.check_index(self.get(index), word(len));
                }
                true
            }
            Xir::Alloca { dst } => {
                self.roots.insert(dst, self.b.rows(self.size(dst).div_ceil(4)));
                self.clear(dst)
            }
            Xir::Store { ptr, .. } if self.cx.scheme.omits_store(self.func, self.places, ptr) => true,
            Xir::Store { ptr, value } => {
                let ty = self.ty(value);
                self.store(ty, &self.locate(ptr), self.stored(ty, self.get(value)))
            }
            Xir::Splat { ptr, byte } => self.splat(ptr, self.get(byte).low()),
            Xir::Assign { ptr, src } => self.copy(ptr, src),
            _ => false,
        }
    }
}

fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}
