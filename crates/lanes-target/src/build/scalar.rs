//! Scalar registers: addresses, loops, and the way from a scalar to all lanes.

use super::{Builder, ZERO, word};
use crate::table::Op;
use crate::{Address, Class, Condition, Inst, Operand, Test};

impl Builder<'_> {
    /// `base`, which has no index yet, plus the scalar `index` times `scale`.
    pub(crate) fn indexed(&self, base: Address, index: Operand, scale: u32) -> Address {
        match index {
            Operand::Imm(bits) if let Ok(small) = u16::try_from(bits) => base.plus(u32::from(small) * scale),
            _ => Address { index: Some((self.reg(Class::Scalar, index), scale as u8)), ..base },
        }
    }

    /// The scalar `index` if it is below `len`, and otherwise any that is.
    pub(crate) fn below(&self, index: Operand, len: u32) -> Operand {
        if len.is_power_of_two() {
            return self.op(Op::ScalarAnd, [index, word(len - 1)]);
        }
        let within = self.variable_of(Class::Scalar, index);
        self.when(Condition::NotBelow, index, word(len), || self.assign(within, ZERO));
        Operand::Reg(within)
    }

    /// The address that the scalar `pointer` holds.
    pub(crate) fn at(&self, pointer: Operand) -> Address {
        Address { base: Some(self.reg(Class::Scalar, pointer)), index: None, offset: 0 }
    }

    pub(crate) fn scalar_add(&self, a: Operand, b: Operand) -> Operand {
        match (a, b) {
            (Operand::Reg(base), Operand::Imm(bits @ 1..)) if i32::try_from(bits as i64).is_ok() => self
                .op(Op::Lea, [Operand::Mem(Address { base: Some(base), index: None, offset: bits as i32 })]),
            _ => self.op(Op::ScalarAdd, [a, b]),
        }
    }

    /// The `size` bytes at `from`, zero-extended.
    pub(crate) fn scalar_load(&self, size: u32, from: Address) -> Operand {
        self.op([Op::In1, Op::In2, Op::In4, Op::In8][size.ilog2() as usize], [Operand::Mem(from)])
    }

    /// Stores the low `size` bytes of `value`, at most four.
    pub(crate) fn scalar_store(&self, size: u32, to: Address, value: Operand) {
        self.effect([Op::Out1, Op::Out2, Op::Out4][size.ilog2() as usize], [Operand::Mem(to), value]);
    }

    /// The low word of `scalar` in every lane.
    pub(crate) fn splat(&self, scalar: Operand) -> Operand {
        match scalar {
            Operand::Imm(bits) => word(bits as u32),
            Operand::Mem(_) => self.op(Op::Broadcast, [scalar]),
            Operand::Reg(_) => self.op(Op::Broadcast, [self.op(Op::Insert, [scalar])]),
        }
    }

    /// Runs `body` for the scalars `0, step, …` below `end`, which is not 0.
    pub(crate) fn count(&self, end: Operand, step: u32, body: impl FnOnce(Operand)) {
        let counter = self.variable_of(Class::Scalar, ZERO);
        self.push(Inst::Loop);
        body(Operand::Reg(counter));
        self.update(counter, |old| self.op(Op::ScalarAdd, [old, word(step)]));
        self.push(Inst::EndLoop(Test { condition: Condition::Below, args: [Operand::Reg(counter), end] }));
    }

    /// Runs `body` for the number of each lane of `mask`, in ascending order.
    pub(crate) fn each_lane(&self, mask: Operand, body: impl FnOnce(Operand)) {
        let left = self.variable_of(Class::Scalar, self.bits(mask));
        let more = Test { condition: Condition::NotEqual, args: [Operand::Reg(left), ZERO] };
        self.push(Inst::If(more));
        self.push(Inst::Loop);
        body(self.op(Op::Ctz, [Operand::Reg(left)]));
        self.update(left, |old| self.op(Op::ScalarAnd, [old, self.scalar_add(old, Operand::Imm(u64::MAX))]));
        self.push(Inst::EndLoop(more));
        self.push(Inst::EndIf);
    }
}
