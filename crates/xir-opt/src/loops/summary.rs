//! What a loop does, inner loops included.

use xir_core::{Inst, Op, Scalar, Values};

use crate::memory::{Place, Places};

/// The most distinct writes that are told apart. A loop with more may write anything.
const WRITES: usize = 48;

#[derive(Clone, Copy, PartialEq)]
struct Write {
    place: Place,
    /// The type, if it is a `store` or `set` in one of the loop's own blocks.
    stored: Option<Scalar>,
}

#[derive(Clone, Default)]
pub(super) struct Summary {
    writes: Vec<Write>,
    is_overfull: bool,
    pub(super) calls: bool,
    /// The integer and float registers that it needs.
    pub(super) registers: [u32; 2],
    /// What has left it, and not yet the loop around it.
    pub(super) hoisted: Vec<Inst>,
}

impl Summary {
    pub(super) fn add(&mut self, values: &Values, places: &Places, op: &Op) {
        self.calls |= op.as_call().is_some();
        let stored = match *op {
            Op::Store { value, .. } | Op::Set { value, .. } => values.scalar(value),
            _ => None,
        };
        places.each_write(values, op, |place| self.add_write(Write { place, stored }));
    }

    pub(super) fn add_inner(&mut self, inner: &Self) {
        inner.writes.iter().for_each(|&write| self.add_write(Write { stored: None, ..write }));
        self.is_overfull |= inner.is_overfull;
        self.calls |= inner.calls;
        self.registers = [0, 1].map(|class| self.registers[class].max(inner.registers[class]));
    }

    fn add_write(&mut self, write: Write) {
        if !self.is_overfull && !self.writes.contains(&write) {
            self.writes.push(write);
            self.is_overfull = self.writes.len() > WRITES;
        }
    }

    fn all_overlapping(&self, place: &Place, holds: impl Fn(&Write) -> bool) -> bool {
        !self.is_overfull && self.writes.iter().filter(|write| write.place.may_overlap(place)).all(holds)
    }

    /// Whether it leaves `place` unchanged.
    pub(super) fn preserves(&self, place: &Place) -> bool {
        self.all_overlapping(place, |_| false)
    }

    /// Whether only its own stores of a `ty` at exactly `place` change that.
    pub(super) fn only_stores(&self, place: &Place, ty: Scalar) -> bool {
        self.all_overlapping(place, |write| *write == Write { place: *place, stored: Some(ty) })
    }
}
