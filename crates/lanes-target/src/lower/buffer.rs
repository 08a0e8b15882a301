//! Buffers and tables. Only active lanes touch them.
//!
//! | Indices | Load | Store |
//! |---|---|---|
//! | uniform | one scalar load, broadcast | lane by lane |
//! | consecutive, as a test finds at run time | a masked load | a masked store |
//! | others | a permutation of a small table, or a gather | lane by lane |

use xir_core::{CmpOp, Op as Xir, Scalar, Table, TrapKind, Value};

use super::{Halves, Lowering, Val, parts_of};
use crate::build::{ZERO, word};
use crate::table::Op;
use crate::{Address, Class, Condition, Operand};

/// An array that all lanes share.
#[derive(Clone, Copy)]
pub(super) struct Elements {
    first: Address,
    /// A scalar below 2^31.
    pub(super) len: Operand,
    /// The size of an element.
    size: u32,
}

/// The most vectors in a table that is read by permutations.
const PERMUTED: u64 = 4;

impl Lowering<'_, '_> {
    pub(super) fn elements(&self, buf: Value) -> Elements {
        let is_buffer = |param: &&Value| self.func.values.ty(**param).element().is_some();
        let number = self.func.params.iter().filter(is_buffer).position(|&param| param == buf);
        let words = Address::fixed(self.b.memory().buffer(number.expect("a buffer is a parameter") as u32));
        let size = self.func.values.ty(buf).element().map_or(1, Scalar::size);
        Elements { first: self.b.at(Operand::Mem(words)), len: Operand::Mem(words.plus(8)), size }
    }

    /// Traps unless the `ty` at byte `at` ends within both the buffer and `limit`.
    fn check_bytes(&mut self, ty: Scalar, bytes: Elements, at: Val, limit: Val) {
        let b = self.b;
        // Where the start is within the buffer, the end has no high word.
        let (len, end) = (b.splat(bytes.len), b.op(Op::Add, [at.low(), word(ty.size())]));
        let is_beyond = b.compare(CmpOp::Ugt, b.op(Op::Umax, [at.low(), end]), len);
        let is_past =
            b.both(b.compare(CmpOp::Eq, limit.words[1], ZERO), b.compare(CmpOp::Ugt, end, limit.low()));
        let is_large = b.compare(CmpOp::Ne, at.words[1], ZERO);
        self.trap_if(b.either(b.either(is_beyond, is_past), is_large), TrapKind::Bounds);
    }

    /// Lowers a `get`, a `peek` or a `lookup`.
    pub(super) fn read(&mut self, op: &Xir) -> Val {
        let ty = self.ty(op.defs()[0]);
        let (from, index) = match *op {
            Xir::Peek { buf, at, limit, .. } => {
                let (bytes, at) = (self.elements(buf), self.get(at));
                self.check_bytes(ty, bytes, at, self.get(limit));
                return self.loaded(ty, self.gather(ty, bytes, at.low()));
            }
            Xir::Lookup { table, index, .. } => {
                let (data, index) = (&self.cx.module.tables[table], self.get(index));
                // A table past this length makes the memory too large, and the plan is refused.
                let len = word(data.count().min(i32::MAX as u64) as u32);
                self.check_index(index, len);
                if index.scalar.is_none() && data.count() <= PERMUTED * u64::from(self.b.isa.lanes()) {
                    return self.permute(ty, table, index.low());
                }
                let first = self.b.constant(&data.bytes);
                (Elements { first, len, size: ty.size() }, index)
            }
            Xir::Get { buf, index, .. } => {
                let (from, index) = (self.elements(buf), self.get(index));
                self.check_index(index, from.len);
                (from, index)
            }
            _ => unreachable!("only these read shared memory"),
        };
        match index.scalar {
            Some(index) => self.broadcast(ty, from, index),
            None if index.may_ascend && ty.size() >= 4 => {
                let (b, words) = (self.b, [(); 2].map(|()| self.b.undefined(Class::Vector)));
                let set = |new: Halves| (0..parts_of(ty).0).for_each(|at| b.assign(words[at], new[at]));
                let run = |lanes, start| set(self.load_run(ty, lanes, start));
                self.if_consecutive(from, index.low(), run, || set(self.gather(ty, from, index.low())));
                self.loaded(ty, words.map(Operand::Reg))
            }
            None => self.loaded(ty, self.gather(ty, from, index.low())),
        }
    }

    /// Lowers `op` if it is a `set` or a `poke`, and says whether it is.
    pub(super) fn write(&mut self, op: &Xir) -> bool {
        let (Xir::Set { buf, index: at, value } | Xir::Poke { buf, at, value, .. }) = *op else {
            return false;
        };
        let (ty, to, index) = (self.ty(value), self.elements(buf), self.get(at));
        match *op {
            Xir::Poke { limit, .. } => self.check_bytes(ty, to, index, self.get(limit)),
            _ => self.check_index(index, to.len),
        }
        let words = self.stored(ty, self.get(value));
        let scatter =
            || self.b.each_lane(self.active(), self.lane_store(ty, to.first, index.low(), to.size, 4, words));
        if index.may_ascend && to.size >= 4 {
            self.if_consecutive(
                to,
                index.low(),
                |lanes, start| self.store_run(ty, lanes, start, words),
                scatter,
            );
        } else {
            scatter();
        }
        true
    }

    /// The element at the scalar `index`. If that is out of range, all lanes have trapped and nothing is read.
    fn broadcast(&self, ty: Scalar, from: Elements, index: Operand) -> Val {
        let (b, element) = (self.b, self.b.indexed(from.first, index, from.size));
        let (scalar, words) = (b.undefined(Class::Scalar), [(); 2].map(|()| b.undefined(Class::Vector)));
        b.when(Condition::Below, index, from.len, || {
            b.assign(scalar, b.scalar_load(from.size, element));
            for (half, variable) in (0..).zip(words).take(parts_of(ty).0) {
                let source =
                    if from.size < 4 { Operand::Reg(scalar) } else { Operand::Mem(element.plus(4 * half)) };
                b.assign(variable, b.splat(source));
            }
        });
        Val {
            scalar: ty.is_int().then_some(Operand::Reg(scalar)),
            ..self.loaded(ty, words.map(Operand::Reg))
        }
    }

    /// Looks `index` up in constant vectors. `vpermd` reads only the bits of an index that number a lane.
    fn permute(&self, ty: Scalar, table: Table, index: Operand) -> Val {
        let (b, data, lanes) = (self.b, &self.cx.module.tables[table], self.b.isa.lanes());
        let half = |half: u32| {
            let element =
                |at: u32| data.get(at.into()).map_or(0, |value| (value.bits() >> (32 * half)) as u32);
            let part = |first: u32| b.op(Op::Permute, [index, b.lanes(|lane| element(first + lane))]);
            let later = (lanes..data.count() as u32).step_by(lanes as usize);
            later.fold(part(0), |rest, first| {
                b.choose(b.compare(CmpOp::Sgt, index, word(first - 1)), part(first), rest)
            })
        };
        self.loaded(ty, [0, 1].map(half))
    }

    /// The words that start with the `ty` at `index` in each active lane.
    fn gather(&self, ty: Scalar, from: Elements, index: Operand) -> Halves {
        let (b, lanes) = (self.b, self.active());
        if ty.size() >= 4 {
            return [0, 4].map(|half| b.gather(lanes, from.first.plus(half), index, from.size));
        }
        // A gather reads whole words, so near the end of the array it starts early. An array of less than a word
        // is read lane by lane.
        let (result, per_word) = (b.undefined(Class::Vector), word(4 / from.size));
        let len = b.copy(Class::Scalar, from.len);
        b.when(Condition::NotBelow, len, per_word, || {
            let start = b.op(Op::Umin, [index, b.op(Op::Sub, [b.splat(from.len), per_word])]);
            let early = b.times(b.op(Op::Sub, [index, start]), word(8 * from.size));
            b.assign(result, b.op(Op::Lshr, [b.gather(lanes, from.first, start, from.size), early]));
        });
        b.when(Condition::Below, len, per_word, || {
            let row = self.row(self.scratch, 0);
            b.store(Class::Vector, row, index);
            b.each_lane(lanes, |lane| {
                let own = b.indexed(row, lane, 4);
                let element = b.indexed(from.first, b.scalar_load(4, own), from.size);
                b.scalar_store(4, own, b.scalar_load(ty.size(), element));
            });
            b.assign(result, Operand::Mem(row));
        });
        [Operand::Reg(result), ZERO]
    }

    /// Runs `run` with the active lanes and the address that lane 0 would have, if their indices rise with their
    /// numbers, and `otherwise` if not.
    fn if_consecutive(
        &self,
        of: Elements,
        index: Operand,
        run: impl FnOnce(Operand, Address),
        otherwise: impl FnOnce(),
    ) {
        let (b, lanes, row) = (self.b, self.active(), self.row(self.scratch, 0));
        let starts = b.op(Op::Sub, [index, b.lanes(|lane| lane)]);
        b.store(Class::Vector, row, starts);
        // With no lanes at all, the last lane's word serves, and the mask keeps it from being used.
        let some = b.op(Op::ScalarOr, [b.bits(lanes), word(1 << (b.isa.lanes() - 1))]);
        let start = Operand::Mem(b.indexed(row, b.op(Op::Ctz, [some]), 4));
        let apart = b.compare(CmpOp::Ne, starts, b.splat(start));
        b.when(Condition::None, lanes, apart, || {
            run(lanes, b.indexed(of.first, b.op(Op::InSigned, [start]), of.size))
        });
        b.when(Condition::Any, lanes, apart, otherwise);
    }

    /// For each vector that 64-bit elements take, the lane of each of its words, and the mask of those words.
    fn spread(&self, lanes: Operand) -> [(Operand, Operand); 2] {
        let b = self.b;
        [0, b.isa.lanes() / 2].map(|first| {
            let order = b.lanes(|at| first + at / 2);
            (order, b.mask_of(b.op(Op::Permute, [order, b.words_of(lanes)])))
        })
    }

    fn constant_mask(&self, holds: impl Fn(u32) -> bool) -> Operand {
        self.b.mask_of(self.b.lanes(|lane| if holds(lane) { u32::MAX } else { 0 }))
    }

    fn load_run(&self, ty: Scalar, lanes: Operand, start: Address) -> Halves {
        let (b, count) = (self.b, self.b.isa.lanes());
        if ty.size() == 4 {
            return [b.load_masked(lanes, start), ZERO];
        }
        let [(_, first), (_, second)] = self.spread(lanes);
        let vectors = [b.load_masked(first, start), b.load_masked(second, start.plus(4 * count))];
        [0, 1].map(|half| {
            let [front, back] =
                vectors.map(|it| b.op(Op::Permute, [b.lanes(|lane| (2 * lane + half) % count), it]));
            b.choose(self.constant_mask(|lane| lane < count / 2), front, back)
        })
    }

    fn store_run(&self, ty: Scalar, lanes: Operand, start: Address, words: Halves) {
        let b = self.b;
        if ty.size() == 4 {
            return b.store_masked(lanes, start, words[0]);
        }
        for ((order, mask), at) in self.spread(lanes).into_iter().zip(0..) {
            let [low, high] = words.map(|half| b.op(Op::Permute, [order, half]));
            let mixed = b.choose(self.constant_mask(|word| word % 2 == 0), low, high);
            b.store_masked(mask, start.plus(at * b.isa.vector_bytes()), mixed);
        }
    }
}
