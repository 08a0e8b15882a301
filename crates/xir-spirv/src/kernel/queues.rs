//! The kernels that make the wavefront's queues, by a counting sort of the slots on token and key, and those that
//! compact its pool. All queues together take one entry for each slot, however many tokens there are.

use rspirv::spirv::{GlslStd450Op as Glsl, Op as Spv};
use xir_core::Scalar;

use crate::abi::{self, Bucket, Slot};
use crate::asm::{Place, Val};
use crate::unit::Unit;

/// The most accesses with which one column of a frame is moved, before a loop does it.
const UNROLLED: u64 = 8;

pub(super) fn write(unit: &mut Unit<'_>) {
    unit.kernel(abi::COUNT, Unit::extent, |unit, slot| unless_held(unit, slot, count));
    let queues = unit.interface.tokens().len() as u64 + 1;
    unit.kernel(abi::PLAN, |unit| unit.asm.constant(Scalar::I32, queues), plan);
    unit.kernel(abi::SCATTER, Unit::extent, |unit, slot| unless_held(unit, slot, scatter));
    unit.kernel(abi::HOLES, |unit| unit.control(at!(Control.live)), holes);
    unit.kernel(abi::COMPACT, Unit::extent, compact);
}

impl Unit<'_> {
    pub(super) fn entry(&mut self, position: Val) -> Place {
        self.item(at!(Launch.entries), position, 4)
    }

    fn bucket(&mut self, index: Val) -> Place {
        self.item(at!(Launch.buckets), index, size_of::<Bucket>())
    }
}

/// Runs `body` with the slot, its record and its queue, unless its instance waits for the host.
fn unless_held(unit: &mut Unit<'_>, slot: Val, body: fn(&mut Unit<'_>, Val, Place, Place)) {
    let (record, turn) = (unit.slot_record(slot), unit.asm.launch(at!(Launch.turn), Scalar::I32));
    let (held, token) = (unit.read(record, at!(Slot.held)), unit.read(record, at!(Slot.token)));
    let (is_free, queue) = (unit.asm.compare(Spv::INotEqual, held, turn), unit.queue(token));
    unit.when(is_free, |unit| body(unit, slot, record, queue));
}

fn count(unit: &mut Unit<'_>, slot: Val, record: Place, queue: Place) {
    let [first, offset, stride, shift, mask] = [
        at!(Queue.first_bucket),
        at!(Queue.key_offset),
        at!(Queue.key_stride),
        at!(Queue.key_shift),
        at!(Queue.key_mask),
    ]
    .map(|field| unit.read(queue, field));
    let (bucket, is_sorted) = (unit.asm.local(Scalar::I32), unit.asm.compare(Spv::INotEqual, mask, 0));
    unit.asm.set(bucket, first);
    unit.when(is_sorted, |unit| {
        let (tile, lane) = unit.tile(slot);
        let asm = &mut unit.asm;
        let along = asm.mul(stride, lane);
        let at = asm.add(offset, along);
        let place = asm.element(tile, at, 1);
        let byte = asm.load(place, Scalar::I8);
        let byte = asm.resize(byte, Scalar::I32);
        let bits = asm.lshr(byte, shift);
        let key = asm.and(bits, mask);
        let index = asm.add(first, key);
        asm.set(bucket, index);
    });
    let (index, one) = (unit.asm.get(bucket), unit.asm.constant(Scalar::I32, 1));
    let bucket = unit.bucket(index);
    let count = unit.asm.offset(bucket, at!(Bucket.count) as u64);
    let rank = unit.asm.atomic(Spv::AtomicIAdd, count.at, Some(one));
    unit.write(record, at!(Slot.bucket), index);
    unit.write(record, at!(Slot.rank), rank);
}

fn plan(unit: &mut Unit<'_>, token: Val) {
    let queue = unit.queue(token);
    let (first, mask) = (unit.read(queue, at!(Queue.first_bucket)), unit.read(queue, at!(Queue.key_mask)));
    let [zero, one] = [0, 1].map(|bits| unit.asm.constant(Scalar::I32, bits));
    let (first, buckets, total) = (unit.bucket(first), unit.asm.add(mask, 1), unit.asm.local(Scalar::I32));
    unit.asm.set(total, zero);
    unit.asm.repeat(buckets, |asm, key| {
        let bucket = asm.element(first, key, size_of::<Bucket>() as u64);
        let [count, start] =
            [at!(Bucket.count), at!(Bucket.start)].map(|field| asm.offset(bucket, field as u64));
        let (before, own) = (asm.get(total), asm.load(count, Scalar::I32));
        let after = asm.add(before, own);
        asm.store(start, before);
        asm.store(count, zero);
        asm.set(total, after);
    });
    let length = unit.asm.get(total);
    let start = unit.shared(Spv::AtomicIAdd, at!(Control.listed), Some(length));

    // Free slots are refilled with as many instances as may start, and none does after a fault.
    let is_refill = unit.asm.compare(Spv::IEqual, token, 0);
    unit.when(is_refill, |unit| {
        let [first, fresh, taken, stop] =
            [at!(Control.first), at!(Control.fresh), at!(Control.taken), at!(Control.stop)]
                .map(|field| unit.control(field));
        let (next, left) = (unit.asm.add(first, taken), unit.asm.sub(fresh, taken));
        let (is_stopped, fitting) = (
            unit.asm.compare(Spv::UGreaterThanEqual, next, stop),
            unit.asm.glsl(Glsl::UMin, &[length, left]),
        );
        let starting = unit.asm.select(is_stopped, 0, fitting);
        unit.asm.set(total, starting);
        unit.write(queue, at!(Queue.first), next);
        unit.shared(Spv::AtomicIAdd, at!(Control.taken), Some(starting));
    });
    let length = unit.asm.get(total);
    let padded = unit.asm.add(length, u64::from(abi::GROUP - 1));
    let groups = unit.asm.binary(Spv::UDiv, padded, u64::from(abi::GROUP));
    let [x, y, z] = [0, 4, 8].map(|offset| at!(Queue.groups) + offset);
    for (offset, value) in
        [(x, groups), (y, one), (z, one), (at!(Queue.start), start), (at!(Queue.length), length)]
    {
        unit.write(queue, offset, value);
    }
}

fn scatter(unit: &mut Unit<'_>, slot: Val, record: Place, queue: Place) {
    let (bucket, rank) = (unit.read(record, at!(Slot.bucket)), unit.read(record, at!(Slot.rank)));
    let bucket = unit.bucket(bucket);
    let (start, within) = (unit.read(queue, at!(Queue.start)), unit.read(bucket, at!(Bucket.start)));
    let first = unit.asm.add(start, within);
    let position = unit.asm.add(first, rank);
    let entry = unit.entry(position);
    unit.write(entry, 0, slot);
    // The first entry exists unless all are empty, so the next plan always starts from 0.
    let is_first = unit.asm.compare(Spv::IEqual, position, 0);
    unit.when(is_first, |unit| {
        let control = unit.memory(at!(Launch.control));
        unit.write(control, at!(Control.listed), position);
    });
}

fn holes(unit: &mut Unit<'_>, slot: Val) {
    let record = unit.slot_record(slot);
    let token = unit.read(record, at!(Slot.token));
    let is_free = unit.asm.compare(Spv::IEqual, token, 0);
    unit.when(is_free, |unit| {
        let position = unit.draw(at!(Control.holes));
        let entry = unit.entry(position);
        unit.write(entry, 0, slot);
    });
}

fn compact(unit: &mut Unit<'_>, slot: Val) {
    let live = unit.control(at!(Control.live));
    let is_beyond = unit.asm.compare(Spv::UGreaterThanEqual, slot, live);
    unit.when(is_beyond, |unit| {
        let record = unit.slot_record(slot);
        let token = unit.read(record, at!(Slot.token));
        let waits = unit.asm.compare(Spv::INotEqual, token, 0);
        unit.when(waits, |unit| {
            let position = unit.draw(at!(Control.moved));
            let entry = unit.entry(position);
            let hole = unit.read(entry, 0);
            relocate(unit, hole, slot);
        });
    });
}

/// Moves an instance: its frame column by column, its record and the host's reply.
fn relocate(unit: &mut Unit<'_>, to: Val, from: Val) {
    let tiles = [to, from].map(|slot| unit.tile(slot));
    for (_, column) in unit.interface.columns(0) {
        let bytes = column.len() as u64;
        let [to, from] = tiles.map(|(tile, lane)| {
            let first = unit.asm.offset(tile, column.start as u64);
            unit.asm.element(first, lane, bytes)
        });
        unit.asm.copy(to, from, bytes, UNROLLED);
    }
    for (array, bytes) in
        [(at!(Launch.slots), size_of::<Slot>()), (at!(Launch.replies), 8 * abi::port(unit.interface).len())]
    {
        let [to, from] = [to, from].map(|slot| unit.item(array, slot, bytes));
        unit.asm.copy(to, from, bytes as u64, UNROLLED);
    }
}
