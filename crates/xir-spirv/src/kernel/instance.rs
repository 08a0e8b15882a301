//! What either scheduler does to one instance within a dispatch: start or resume it, step it, and settle it.

use std::ops::Range;

use rspirv::spirv::Op as Spv;
use xir_core::{Func, Scalar, TrapKind, Type};

use super::{FRAME_ACCESSES, copies_frame};
use crate::abi;
use crate::asm::{Place, Val, Var};
use crate::unit::Unit;

/// The most words of `%out` whose copies are written out.
const UNROLLED: u64 = 64;

/// The instance in one slot.
#[derive(Clone, Copy)]
pub(super) struct Instance {
    slot: Val,
    record: Place,
    /// Its tile on the device, and the one that the entries get.
    home: Place,
    tile: Place,
    lane: Val,
    out: Place,
    /// The token that it waits at, or 0 once it has ended.
    token: Var,
    is_watched: Var,
    suspensions: Var,
}

impl Instance {
    pub(super) fn new(unit: &mut Unit<'_>, slot: Val) -> Self {
        let scratch = unit.item(at!(Launch.scratch), slot, unit.regions.scratch_bytes as usize);
        unit.asm.set(unit.state.scratch, scratch.at);
        let (start, (home, lane)) = (unit.admitted.start, unit.tile(slot));
        let params = &unit.module.funcs[start].params;
        let out = unit.slot(unit.regions.home(start, params[2]));
        let tile = if copies_frame(unit.interface, unit.options) {
            unit.slot(unit.regions.home(start, params[0]))
        } else {
            home
        };
        let [token, is_watched, suspensions] =
            [Scalar::I32, Scalar::Bool, Scalar::I64].map(|ty| unit.asm.local(ty));
        [token, is_watched, suspensions].into_iter().for_each(|var| unit.asm.set(var, 0));
        let this = Self {
            slot,
            record: unit.slot_record(slot),
            home,
            tile,
            lane,
            out,
            token,
            is_watched,
            suspensions,
        };
        this.clear(unit, 0..unit.interface.out_words());
        this
    }

    /// The token that the slot had when the dispatch began.
    pub(super) fn stored_token(self, unit: &mut Unit<'_>) -> Val {
        unit.read(self.record, at!(Slot.token))
    }

    /// Runs the first step of the instance `number`.
    pub(super) fn start(self, unit: &mut Unit<'_>, number: Val) {
        unit.asm.set(unit.state.instance, number);
        let scalars = unit.interface.params().iter().filter_map(|param| param.ty().scalar()).count();
        let rows = unit.control(at!(Control.rows));
        let row = unit.asm.binary(Spv::UMod, number, rows);
        let row = unit.item(at!(Launch.arguments), row, 8 * scalars);
        self.enter(unit, unit.admitted.start, Some(row));
    }

    /// Takes up the instance that waits in the slot, with what the host has replied, or else drops it.
    pub(super) fn resume(self, unit: &mut Unit<'_>) {
        let number = unit.read(self.record, at!(Slot.instance));
        unit.asm.set(unit.state.instance, number);
        let suspensions = unit.read_as(self.record, at!(Slot.suspensions), Scalar::I64);
        unit.asm.set(self.suspensions, suspensions);
        let (stop, token) = (unit.shared(Spv::AtomicLoad, at!(Control.stop), None), self.stored_token(unit));
        let is_dropped = unit.asm.compare(Spv::UGreaterThanEqual, number, stop);
        let ok = unit.asm.constant(Scalar::I32, abi::OK.into());
        let (token, status) =
            (unit.asm.select(is_dropped, 0, token), unit.asm.select(is_dropped, u64::from(abi::DROPPED), ok));
        unit.asm.set(self.token, token);
        unit.asm.set(unit.state.status, status);
        self.copy_frame(unit, self.tile, self.home);

        let port = abi::port(unit.interface);
        if !port.is_empty() {
            let held = unit.read(self.record, at!(Slot.held));
            let was_held = unit.asm.compare(Spv::INotEqual, held, 0);
            unit.when(was_held, |unit| {
                let reply = unit.item(at!(Launch.replies), self.slot, 8 * port.len());
                let to = unit.asm.offset(self.out, 8 * port.start as u64);
                unit.asm.copy(to, reply, 8 * port.len() as u64, UNROLLED);
            });
        }
    }

    pub(super) fn step(self, unit: &mut Unit<'_>) {
        self.enter(unit, unit.admitted.step, None);
    }

    /// Whether it waits, and not for the host.
    pub(super) fn is_ready(self, unit: &mut Unit<'_>) -> Val {
        let (token, is_watched) = (unit.asm.get(self.token), unit.asm.get(self.is_watched));
        let (waits, is_free) = (unit.asm.compare(Spv::INotEqual, token, 0), unit.asm.not(is_watched));
        unit.asm.and(waits, is_free)
    }

    /// Leaves it in its slot, and reports it unless it is ready.
    pub(super) fn settle(self, unit: &mut Unit<'_>) {
        let (state, asm) = (unit.state, &mut unit.asm);
        let [status, number, token, is_watched, mut suspensions] =
            [state.status, state.instance, self.token, self.is_watched, self.suspensions]
                .map(|var| asm.get(var));
        let (turn, zero) = (asm.launch(at!(Launch.turn), Scalar::I32), asm.constant(Scalar::I32, 0));
        let held = asm.select(is_watched, turn, zero);
        if let Some(counter) = unit.interface.counter() {
            let jumped = unit.read_as(self.out, 8 * counter, Scalar::I64);
            suspensions = unit.asm.add(suspensions, jumped);
        }
        for (offset, value) in [
            (at!(Slot.token), token),
            (at!(Slot.instance), number),
            (at!(Slot.held), held),
            (at!(Slot.suspensions), suspensions),
        ] {
            unit.write(self.record, offset, value);
        }
        let waits = unit.asm.compare(Spv::INotEqual, token, 0);
        unit.when(waits, |unit| self.copy_frame(unit, self.home, self.tile));

        let is_ready = self.is_ready(unit);
        let is_reported = unit.asm.not(is_ready);
        unit.when(is_reported, |unit| {
            let (index, bytes) = (unit.draw(at!(Control.reports)), 8 * unit.interface.out_words());
            let report = unit.item(at!(Launch.reports), index, size_of::<abi::Report>() + bytes);
            let thrown = unit.asm.get(state.thrown);
            for (offset, value) in [
                (at!(Report.instance), number),
                (at!(Report.slot), self.slot),
                (at!(Report.status), status),
                (at!(Report.token), token),
                (at!(Report.suspensions), suspensions),
                (at!(Report.thrown), thrown),
            ] {
                unit.write(report, offset, value);
            }
            let words = unit.asm.offset(report, size_of::<abi::Report>() as u64);
            unit.asm.copy(words, self.out, bytes as u64, UNROLLED);
            let failed = unit.asm.compare(Spv::INotEqual, status, u64::from(abi::OK));
            unit.when(failed, |unit| _ = unit.shared(Spv::AtomicUMin, at!(Control.stop), Some(number)));
        });
    }

    /// Calls `entry`, which takes the root's scalars if their `row` is given.
    fn enter(self, unit: &mut Unit<'_>, entry: Func, row: Option<Place>) {
        let mut args = vec![self.tile.at, unit.asm.resize(self.lane, Scalar::I64), self.out.at];
        let (buffers, mut scalars, mut words) = (unit.memory(at!(Launch.buffers)), 0.., 0..);
        for param in unit.interface.params() {
            match (param.ty(), row) {
                (Type::Scalar(ty), Some(row)) => {
                    let word = scalars.next().map(|at| unit.read_as(row, 8 * at, Scalar::I64));
                    args.extend(word.map(|word| unit.asm.resize(word, ty)));
                }
                (Type::Scalar(_), None) => {}
                _ => args.extend(words.by_ref().take(2).map(|at| unit.read_as(buffers, 8 * at, Scalar::I64))),
            }
        }
        let token = unit.call(entry.into(), &args)[0];

        // The token indexes the queues, so even a module that was not split by us must not give a wrong one.
        let (invalid, asm) = (unit.status(TrapKind::Frame.into()), &mut unit.asm);
        let status = asm.get(unit.state.status);
        let ok = asm.compare(Spv::IEqual, status, u64::from(abi::OK));
        let unknown = asm.compare(Spv::UGreaterThan, token, unit.interface.tokens().len() as u64);
        let is_invalid = asm.and(ok, unknown);
        let status = asm.select(is_invalid, invalid, status);
        let failed = asm.compare(Spv::INotEqual, status, u64::from(abi::OK));
        let token = asm.select(failed, 0, token);
        let (waits, before) = (asm.resize(token, Scalar::Bool), asm.get(self.suspensions));
        let one_more = asm.resize(waits, Scalar::I64);
        let suspensions = asm.add(before, one_more);
        let queue = unit.queue(token);
        let is_watched = unit.read(queue, at!(Queue.is_watched));
        let is_watched = unit.asm.resize(is_watched, Scalar::Bool);
        for (var, value) in [
            (unit.state.status, status),
            (self.token, token),
            (self.suspensions, suspensions),
            (self.is_watched, is_watched),
        ] {
            unit.asm.set(var, value);
        }
        // Where the host does not reply, zeros are sent.
        let port = abi::port(unit.interface);
        if !port.is_empty() {
            let is_ready = self.is_ready(unit);
            unit.when(is_ready, |unit| self.clear(unit, port));
        }
    }

    fn clear(self, unit: &mut Unit<'_>, words: Range<usize>) {
        let first = unit.asm.offset(self.out, 8 * words.start as u64);
        unit.asm.splat(first, 0, 8 * words.len() as u64, UNROLLED);
    }

    fn copy_frame(self, unit: &mut Unit<'_>, to: Place, from: Place) {
        if copies_frame(unit.interface, unit.options) {
            unit.asm.copy(to, from, unit.interface.frame_bytes() as u64, FRAME_ACCESSES as u64);
        }
    }
}
