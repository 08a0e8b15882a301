//! A rough count of the registers that a loop holds throughout: its parameters and the invariants it uses.

use xir_core::entity::SecondaryMap;
use xir_core::{Op, Scalar, Type, Value, Values};

use crate::cost;

/// The integer and float registers that may be held, leaving a few for temporaries. Fewer survive a call.
const REGISTERS: [u32; 2] = [9, 10];
const ACROSS_CALLS: [u32; 2] = [5, 0];
/// From this cost on, reloading a spilled result beats computing it again.
const COSTLY: u32 = 2;

#[derive(Default)]
pub(super) struct Pressure {
    /// How often the current loop uses each invariant.
    uses: SecondaryMap<Value, u32>,
    used: Vec<Value>,
    held: [u32; 2],
    limits: [u32; 2],
}

/// The class of registers that `value` takes, and how many.
fn demand(values: &Values, value: Value) -> (usize, u32) {
    match values.ty(value) {
        _ if values.constant(value).is_some() => (0, 0),
        Type::Scalar(scalar) => (usize::from(scalar.is_float()), 1),
        Type::Buf(_) => (0, 2),
        _ => (0, 1),
    }
}

impl Pressure {
    /// Starts on a loop whose header has `params`.
    pub(super) fn begin(&mut self, values: &Values, params: &[Value]) {
        self.used.drain(..).for_each(|value| self.uses[value] = 0);
        self.held = [0; 2];
        params.iter().for_each(|&param| self.note_use(values, param));
    }

    pub(super) fn note_use(&mut self, values: &Values, value: Value) {
        self.uses[value] += 1;
        if self.uses[value] == 1 {
            let (class, count) = demand(values, value);
            self.held[class] += count;
            self.used.push(value);
        }
    }

    /// Ends the count. Inner loops hold `inner`, about half of it values that are already counted.
    pub(super) fn settle(&mut self, inner: [u32; 2], calls: bool) {
        self.held = [0, 1].map(|class| inner[class].max(self.held[class] + inner[class] / 2));
        self.limits = if calls { ACROSS_CALLS } else { REGISTERS };
    }

    pub(super) fn registers(&self) -> [u32; 2] {
        self.held
    }

    pub(super) fn has_room(&self, ty: Scalar) -> bool {
        let class = usize::from(ty.is_float());
        self.held[class] < self.limits[class]
    }

    /// Whether the invariant `op` is worth moving out, and if so counts it as moved. `always` says that it runs
    /// in every iteration.
    pub(super) fn admit(&mut self, values: &Values, op: &Op, always: bool) -> bool {
        let (&[dst], cost) = (op.defs(), cost::of(op, values)) else { return false };
        let (class, _) = demand(values, dst);
        let mut freed = [0; 2];
        op.each_use(|value| {
            let (class, count) = demand(values, value);
            freed[class] += if self.uses[value] == 1 { count } else { 0 };
        });
        // A comparison fuses with its branch for nothing, but its result would need a register and a test.
        let has_room = self.held[class] < self.limits[class] && !matches!(op, Op::Compare { .. });
        if !(cost == 0 || freed[class] > 0 || has_room || (always && cost >= COSTLY)) {
            return false;
        }
        op.each_use(|value| self.uses[value] = self.uses[value].saturating_sub(1));
        self.held = [0, 1].map(|class| self.held[class].saturating_sub(freed[class]));
        if cost > 0 {
            self.note_use(values, dst);
        }
        true
    }
}
