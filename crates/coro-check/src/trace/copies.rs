//! The source's instructions: those that the emitted code has copies of, and those that it leaves out.

use smallvec::SmallVec;
use xir_core::{Op, Value};

use super::{Position, Result, Tracer};
use crate::demands::Event;
use crate::items::Touch;
use crate::places::{self, Place, Root};
use crate::witness::{Bits, Effect};

impl Tracer<'_> {
    /// Runs `op`, which is said to be a copy of the instruction with `index`.
    pub(super) fn copy(&mut self, op: &Op, index: usize) -> Result {
        if matches!(op, Op::Call(call) if self.items.witness.code_index(call.callee).is_some()) {
            return self.glue(op);
        }
        self.leave_out(index)?;
        let Some(source) = self.items.func.blocks[self.run.block].insts.get(index).map(|inst| &inst.op)
        else {
            return self.differs("a copy");
        };
        self.run.position = Position::Before(index + 1);
        if !self.is_same(op, source) {
            return self.differs(&format!("the copy of a `{}`", source.name()));
        }
        source.each_use(|value| self.use_value(value));
        if !self.items.slices.is_empty() || !self.items.routine.in_place.is_empty() {
            let touches = self.items.touches(source);
            touches.iter().filter(|touch| touch.effect.reads).for_each(|touch| self.read(touch));
            self.write_in_place(source, |effect| effect.writes);
            self.write(source, &touches, |effect| effect.writes, |effect| effect.kills);
        }
        for &def in source.defs() {
            self.emit(Event::Change(self.items.of(def)));
            self.assign(self.items.of(def));
        }
        Ok(())
    }

    /// Whether the emitted `op` is the `source`'s, on its variables and references.
    pub(super) fn is_same(&self, op: &Op, source: &Op) -> bool {
        let mut operands = SmallVec::<[Value; 8]>::new();
        source.each_use(|value| operands.push(value));
        let (mut renamed, mut operands, mut same) = (op.clone(), operands.iter(), true);
        renamed.map_uses(|value| {
            let operand = *operands.next().unwrap_or(&value);
            same = same && self.stands_for(value, operand);
            operand
        });
        for def in renamed.defs_mut() {
            let variable = self.code().origins.values[*def];
            same &= variable.is_some();
            *def = variable.unwrap_or(*def);
        }
        same && renamed == *source
    }

    /// Whether the emitted `value` is the variable of `source`, the same literal, or a reference to the same place.
    #[inline]
    pub(super) fn stands_for(&self, value: Value, source: Value) -> bool {
        let (items, code) = (self.items, self.code());
        let ty = code.func.values.ty(value);
        if ty != items.func.values.ty(source) {
            return false;
        }
        match items.func.values.constant(source) {
            Some(literal) => code.func.values.constant(value) == Some(literal),
            None if ty.pointee().is_some() => self.place(value) == Some(self.emitted_place(source)),
            None => code.origins.values[value] == Some(source),
        }
    }

    /// Where the source's reference `source` points in the emitted code.
    fn emitted_place(&self, source: Value) -> Place {
        let place = self.items.place(source);
        match place.root {
            Root::Source(slot) if let Some(first) = self.items.in_place[slot] => {
                Place { root: Root::Frame, offset: first + place.offset, ..place }
            }
            _ => place,
        }
    }

    pub(super) fn use_value(&mut self, source: Value) {
        self.items.each_need(source, |item| self.emit(Event::Use(item)));
    }

    /// Passes over the instructions of the source up to `index`. What they would have made is missing from then on.
    pub(super) fn leave_out(&mut self, index: usize) -> Result {
        let (items, Position::Before(next)) = (self.items, self.run.position) else {
            return self.differs("the order of the code");
        };
        let Some(insts) = items.func.blocks[self.run.block].insts.get(next..index) else {
            return self.differs("the order of the code");
        };
        self.run.position = Position::Before(index);
        for op in insts.iter().map(|inst| &inst.op) {
            let is_mark = matches!(*op, Op::Splat { byte, .. } if Some(byte) == items.routine.dead_mark);
            let mut writes_slot = false;
            if matches!(op, Op::Store { .. } | Op::Splat { .. } | Op::Assign { .. }) {
                items.each_slot_effect(op, |_, _, effect, _| writes_slot |= effect.writes);
            }
            // A `gep` is made again where its result is used.
            if !(is_mark
                || writes_slot
                || places::base(op).is_some()
                || crate::liveness::is_silent(items, op))
            {
                return self.differs(&format!("a missing `{}`", op.name()));
            }
            for touch in items.touches(op).iter().filter(|touch| touch.effect.writes) {
                let (item, zero) = (touch.slice.item, touch.slice.zero);
                if !is_mark {
                    self.lose(item);
                    self.note_zeros(op, touch);
                } else if touch.covers {
                    [Event::Assign(item), Event::AssignHome(item), Event::AssignHome(zero)]
                        .into_iter()
                        .for_each(|it| self.emit(it));
                }
            }
            op.defs().iter().for_each(|&def| self.lose(items.of(def)));
        }
        Ok(())
    }

    /// `item` has a new value, which is neither in its variable nor in its home.
    pub(super) fn lose(&mut self, item: u32) {
        self.emit(Event::Change(item));
        self.emit(Event::Miss(item));
    }

    pub(super) fn read(&mut self, touch: &Touch) {
        self.emit(if touch.slice.in_place { Event::UseHome } else { Event::Use }(touch.slice.item));
    }

    /// Notes the effects of `op` that `writes` picks. Those that `kills` picks leave nothing of the old content.
    pub(super) fn write(
        &mut self,
        op: &Op,
        touches: &[Touch],
        writes: fn(&Effect) -> bool,
        kills: fn(&Effect) -> bool,
    ) {
        for touch in touches.iter().filter(|touch| writes(&touch.effect)) {
            let item = touch.slice.item;
            self.clock.assign(item);
            self.note_zeros(op, touch);
            match (touch.slice.in_place, touch.covers && kills(&touch.effect)) {
                (true, true) => self.emit(Event::AssignHome(item)),
                (true, false) => {}
                (false, is_whole) => {
                    self.emit(Event::Change(item));
                    if is_whole {
                        self.assign(item);
                    }
                }
            }
        }
    }

    /// Notes the effects of `op` that `writes` picks on slots in the frame, and gives their bits.
    pub(super) fn write_in_place(&mut self, op: &Op, writes: fn(&Effect) -> bool) -> SmallVec<[Bits; 2]> {
        let (items, mut written) = (self.items, SmallVec::new());
        if !items.routine.in_place.is_empty() {
            items.each_slot_effect(op, |slot, bytes, effect, _| {
                if let Some(first) = items.in_place[slot].filter(|_| writes(effect)) {
                    let bits = places::bits(first + bytes.start..first + bytes.end);
                    self.emit(Event::Write(bits.clone(), Some(slot)));
                    written.push(bits);
                }
            });
        }
        written
    }

    fn note_zeros(&mut self, op: &Op, touch: &Touch) {
        let is_zero = |byte| self.items.func.values.constant(byte).is_some_and(|byte| byte.bits() == 0);
        match *op {
            Op::Splat { byte, .. } if is_zero(byte) && touch.covers => {
                self.emit(Event::AssignHome(touch.slice.zero))
            }
            _ => self.emit(Event::Change(touch.slice.zero)),
        }
    }
}
