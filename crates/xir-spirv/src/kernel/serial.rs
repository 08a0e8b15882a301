//! The one kernel of the serial scheduler.

use rspirv::spirv::Op as Spv;
use xir_core::{FuncKind, Scalar};

use super::instance::Instance;
use crate::abi;
use crate::asm::Val;
use crate::unit::Unit;

pub(super) fn write(unit: &mut Unit<'_>) {
    unit.kernel(abi::RUN, Unit::extent, |unit, slot| {
        let has_room = log_has_room(unit);
        unit.when(has_room, |unit| run(unit, slot));
    });
}

fn run(unit: &mut Unit<'_>, slot: Val) {
    let instance = Instance::new(unit, slot);
    let (token, is_used) = (instance.stored_token(unit), unit.asm.local(Scalar::Bool));
    let (waits, is_free) =
        (unit.asm.compare(Spv::INotEqual, token, 0), unit.asm.compare(Spv::IEqual, token, 0));
    unit.asm.set(is_used, waits);
    unit.when(waits, |unit| instance.resume(unit));
    unit.when(is_free, |unit| {
        let (offset, fresh) = (unit.draw(at!(Control.taken)), unit.control(at!(Control.fresh)));
        let is_left = unit.asm.compare(Spv::ULessThan, offset, fresh);
        unit.asm.set(is_used, is_left);
        unit.when(is_left, |unit| {
            let first = unit.control(at!(Control.first));
            let number = unit.asm.add(first, offset);
            instance.start(unit, number);
        });
    });

    let is_ready = instance.is_ready(unit);
    unit.when(is_ready, |unit| {
        let steps = unit.asm.local(Scalar::I32);
        unit.asm.set(steps, 0);
        unit.asm.open_loop();
        instance.step(unit);
        let (before, budget) = (unit.asm.get(steps), unit.asm.launch(at!(Launch.steps), Scalar::I32));
        let done = unit.asm.add(before, 1);
        unit.asm.set(steps, done);
        let conditions =
            [unit.asm.compare(Spv::ULessThan, done, budget), instance.is_ready(unit), log_has_room(unit)];
        let again = conditions.into_iter().reduce(|a, b| unit.asm.and(a, b)).expect("there are three");
        unit.asm.close_loop(again);
    });
    let is_used = unit.asm.get(is_used);
    unit.when(is_used, |unit| instance.settle(unit));
}

/// A step cannot pause for the log, so few begin once that is a quarter full.
fn log_has_room(unit: &mut Unit<'_>) -> Val {
    if unit.module.funcs.values().all(|func| func.kind != FuncKind::Extern) {
        return unit.asm.constant(Scalar::Bool, 1);
    }
    let (used, capacity) =
        (unit.shared(Spv::AtomicLoad, at!(Control.log_words), None), unit.control(at!(Control.log_capacity)));
    let quarter = unit.asm.lshr(capacity, 2);
    unit.asm.compare(Spv::ULessThanEqual, used, quarter)
}
