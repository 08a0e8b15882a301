//! The loop over the pool's windows, and the compaction that follows each.

use xir_core::{CmpOp, Scalar};

use super::{Lowering, Val};
use crate::build::word;
use crate::memory::{self, Rows};
use crate::scheme::live_rows;
use crate::table::Op;
use crate::{Address, Class, Condition, Error, Inst, Operand, Test};

impl Lowering<'_, '_> {
    /// Runs the function on each window that has an instance in `state`.
    pub(super) fn windows(&mut self, state: u32) -> Result<(), Error> {
        let (b, window) = (self.b, Operand::Reg(self.window));
        let fixed = |offset| Operand::Mem(Address::fixed(offset));
        let (area, columns) = (b.memory().area(state), b.memory().columns().clone());
        b.assign(self.window, b.op(Op::Lea, [fixed(area)]));
        let end = b.op(Op::ScalarAdd, [window, fixed(memory::EXTENT)]);
        let [steps, windows] =
            [memory::STEPS, memory::WINDOWS].map(|at| b.variable_of(Class::Scalar, fixed(at)));

        b.push(Inst::Loop);
        let (row, states) = (self.row(Rows::Pool(columns.state), 0), Operand::Reg(self.next));
        b.assign(self.next, if self.cx.scheme.compacts { word(state) } else { Operand::Mem(row) });
        self.entered = match self.cx.scheme.compacts {
            true => self.alive(),
            false => b.both(self.alive(), b.compare(CmpOp::Eq, states, word(state))),
        };
        b.push(Inst::If(Test { condition: Condition::Any, args: [self.entered; 2] }));
        b.update(steps, |old| b.op(Op::ScalarAdd, [old, b.op(Op::Popcnt, [b.bits(self.entered)])]));
        b.update(windows, |old| b.op(Op::ScalarAdd, [old, word(1)]));

        let scalars = self.func.params[3..].iter().filter_map(|&it| Some((it, self.func.values.scalar(it)?)));
        for ((param, ty), at) in scalars.zip(0u32..) {
            let row = |half| self.row(Rows::Pool(columns.args.start), 2 * at + half);
            let words = [0, 1].map(|half| b.copy(Class::Vector, Operand::Mem(row(half))));
            self.vals[param] = Some(Val { may_ascend: true, ..self.loaded(ty, words) });
        }
        self.vals[self.func.params[1]] = Some(self.literal(xir_core::Const::new(Scalar::I64, 0)));
        self.body()?;
        if self.cx.scheme.compacts {
            self.compact(state, states);
        } else {
            b.store(Class::Vector, row, states);
        }
        b.push(Inst::EndIf);
        b.update(self.window, |old| b.op(Op::ScalarAdd, [old, word(b.isa.vector_bytes())]));
        b.push(Inst::EndLoop(Test { condition: Condition::Below, args: [window, end] }));

        b.store(Class::Scalar, Address::fixed(memory::STEPS), Operand::Reg(steps));
        b.store(Class::Scalar, Address::fixed(memory::WINDOWS), Operand::Reg(windows));
        Ok(())
    }

    /// Appends each lane that is still alive to the queue of its next state.
    ///
    /// The routine's own queue comes last. It is refilled from its start, so what is stored there ends within the
    /// window, and each row is read before it is written.
    fn compact(&self, state: u32, states: Operand) {
        let (b, alive) = (self.b, self.alive());
        let (columns, stride) = (b.memory().columns().clone(), b.memory().stride());
        for target in self.cx.scheme.targets(state) {
            let lanes = b.both(alive, b.compare(CmpOp::Eq, states, word(target)));
            let (area, count) = (b.memory().area(target), b.memory().count(target));
            let count = Address::fixed(count);
            b.skip_unless(lanes);
            let (bits, length) = (b.bits(lanes), b.copy(Class::Scalar, Operand::Mem(count)));
            let order = b.compression(lanes, bits);
            let tail = b.at(b.op(Op::Lea, [Operand::Mem(b.indexed(Address::fixed(area), length, 4))]));
            b.store(Class::Scalar, count, b.op(Op::ScalarAdd, [length, b.op(Op::Popcnt, [bits])]));
            for row in live_rows(self.cx.interface, &columns, target) {
                let words = b.op(Op::Permute, [order, Operand::Mem(self.row(Rows::Pool(row), 0))]);
                b.store(Class::Vector, tail.plus(row * stride), words);
            }
            b.push(Inst::EndIf);
        }
    }

    /// The address of the row `count` after the first of `rows`.
    pub(super) fn row(&self, rows: Rows, count: u32) -> Address {
        let (Rows::Pool(row) | Rows::Fixed(row)) = rows.plus(count);
        let base = matches!(rows, Rows::Pool(_)).then_some(self.window);
        Address { base, ..Address::fixed(row.wrapping_mul(self.stride(rows))) }
    }

    /// The bytes from one of `rows` to the next.
    pub(super) fn stride(&self, rows: Rows) -> u32 {
        if matches!(rows, Rows::Pool(_)) { self.b.memory().stride() } else { self.b.isa.vector_bytes() }
    }

    /// Sets the `lanes` of a row. The others are stored again as they were, which is faster than a masked store.
    pub(super) fn write_row(&self, row: Address, lanes: Operand, words: Operand) {
        // A slot holds nothing of the lanes that did not enter, and in a queue those hold no instance.
        let is_whole = lanes == self.entered && (self.cx.scheme.compacts || row.base.is_none());
        let old = Operand::Mem(row);
        self.b.store(Class::Vector, row, if is_whole { words } else { self.b.choose(lanes, words, old) });
    }
}
