//! Calls of the runtime: traps, and what is done lane by lane.
//!
//! An instance that faults is not taken out of the masks. It stops being *alive*, and so runs on to the end of the
//! routine without effects, and keeps no loop going.

use xir_core::{CmpOp, Trap, TrapKind};

use super::{Lowering, Val, parts_of};
use crate::build::{ONES, ZERO, word};
use crate::helper::{Source, Work};
use crate::memory::{self, Rows};
use crate::table::Op;
use crate::{Address, Class, Condition, Error, Inst, Operand, Test};

impl Lowering<'_, '_> {
    /// The lanes whose instances no fault has ended.
    pub(super) fn alive(&self) -> Operand {
        let key = self.b.memory().columns().key;
        let key = Operand::Mem(self.row(Rows::Pool(key), 0));
        self.b.compare(CmpOp::Sgt, Operand::Mem(Address::fixed(memory::LIMIT)), key)
    }

    /// The lanes of the current block that may have effects.
    pub(super) fn active(&self) -> Operand {
        self.b.both(self.mask, self.alive())
    }

    /// Has the runtime do `site` for those of the `lanes` that are alive.
    fn call(&self, site: u32, lanes: Operand) {
        let b = self.b;
        b.store(Class::Scalar, Address::fixed(memory::LANES), b.bits(lanes));
        b.store(Class::Scalar, Address::fixed(memory::SITE), word(site));
        b.store(Class::Scalar, Address::fixed(memory::WINDOW), Operand::Reg(self.window));
        b.push(Inst::Call);
    }

    /// Traps in the lanes of the current block if `test` holds, or only in those of them that are `among`.
    pub(super) fn trap_when(&mut self, test: Test, among: Operand, trap: Trap) {
        let (b, site) = (self.b, self.helper.trap(trap));
        b.when(test.condition, test.args[0], test.args[1], || self.call(site, b.both(self.mask, among)));
    }

    /// Traps in the lanes of the current block that are in `bad`.
    pub(super) fn trap_if(&mut self, bad: Operand, kind: TrapKind) {
        if bad != ZERO {
            let test = Test { condition: Condition::Any, args: [self.mask, bad] };
            self.trap_when(test, bad, Trap::new(kind, 0, self.pos));
        }
    }

    /// Does `work` for each of `lanes` in scalar code, and gives its results.
    pub(super) fn lane_by_lane(&mut self, work: Work<'_>, lanes: Operand) -> Result<Vec<Val>, Error> {
        let source = Source { func: self.func, places: self.places, roots: &self.roots };
        let case = self.helper.case(&source, work, self.pos)?;
        let rows = self.b.rows(case.words);
        let row = |this: &Self, at: u32, half: usize| this.row(rows, 2 * at + half as u32);
        for (&input, at) in case.inputs.iter().zip(0..) {
            let (ty, words) = (self.ty(input), self.stored(self.ty(input), self.get(input)));
            (0..parts_of(ty).0)
                .for_each(|half| self.b.store(Class::Vector, row(self, at, half), words[half]));
        }
        let site = self.helper.site(case, rows);
        self.call(site, lanes);
        let Work::Op(op) = work else { return Ok(Vec::new()) };
        let result = |(&value, at)| {
            let words = [0, 1].map(|half| self.b.copy(Class::Vector, Operand::Mem(row(self, at, half))));
            self.loaded(self.ty(value), words)
        };
        Ok(op.defs().iter().zip(0..).map(result).collect())
    }

    /// Traps unless `index` is below `len`, which is a scalar below 2^31.
    pub(super) fn check_index(&mut self, index: Val, len: Operand) {
        let (b, [low, high]) = (self.b, index.words);
        if let Some(index) = index.scalar {
            let test = Test { condition: Condition::NotBelow, args: [index, len] };
            return self.trap_when(test, ONES, Trap::new(TrapKind::Bounds, 0, self.pos));
        }
        // A high word that only extends the sign adds nothing to what the low one shows.
        let is_sign = b.is_result_of(high, Op::Ashr, &[low, word(31)]);
        let is_large = if is_sign { ZERO } else { b.compare(CmpOp::Ne, high, ZERO) };
        self.trap_if(b.either(is_large, b.compare(CmpOp::Uge, low, b.splat(len))), TrapKind::Bounds);
    }
}
