//! The kernels that run the wavefront's queues: one that starts instances, and one for each continuation.

use xir_core::Scalar;

use super::instance::Instance;
use crate::asm::{Place, Val};
use crate::unit::Unit;

/// A driver reads the whole module for each kernel, so past this product of tokens and instructions they share one.
const MOST_WORK: usize = 1 << 18;

/// The most bytes of a token's name that its kernel is named by.
const NAME_BYTES: usize = 64;

/// Gives the name of each queue's kernel.
pub(super) fn write(unit: &mut Unit<'_>) -> Vec<String> {
    let mut names = vec!["start".to_owned()];
    unit.kernel("start", length, |unit, index| {
        let (instance, queue) = (listed(unit, index), own_queue(unit));
        let first = unit.read(queue, at!(Queue.first));
        let number = unit.asm.add(first, index);
        instance.start(unit, number);
        instance.settle(unit);
    });

    let (tokens, size, body) = (unit.interface.tokens(), unit.module.inst_count(), unit.asm.id());
    let mut kernel = |name: &str, token| {
        unit.kernel(name, length, |unit, _| {
            unit.asm.set(unit.state.known_token, token);
            unit.asm.call(body);
        });
    };
    if tokens.len().saturating_mul(size) > MOST_WORK {
        kernel("step", 0);
        names.extend(tokens.iter().map(|_| "step".into()));
    } else {
        for (token, number) in tokens.iter().zip(1..) {
            // No token's name starts with a digit.
            let name = Some(token.name()).filter(|name| name.len() <= NAME_BYTES && !name.contains('\0'));
            names.push(format!("step.{}", name.map_or_else(|| number.to_string(), String::from)));
            kernel(&names[number as usize], number);
        }
    }
    if !tokens.is_empty() {
        unit.asm.begin_function(body, "continue");
        let index = unit.asm.invocation();
        let instance = listed(unit, index);
        instance.resume(unit);
        let is_ready = instance.is_ready(unit);
        unit.when(is_ready, |unit| instance.step(unit));
        instance.settle(unit);
        unit.asm.end_function();
    }
    names
}

fn own_queue(unit: &mut Unit<'_>) -> Place {
    let number = unit.asm.launch(at!(Launch.queue), Scalar::I32);
    unit.queue(number)
}

fn length(unit: &mut Unit<'_>) -> Val {
    let queue = own_queue(unit);
    unit.read(queue, at!(Queue.length))
}

/// The instance at `index` in the queue.
fn listed(unit: &mut Unit<'_>, index: Val) -> Instance {
    let queue = own_queue(unit);
    let start = unit.read(queue, at!(Queue.start));
    let position = unit.asm.add(start, index);
    let entry = unit.entry(position);
    let slot = unit.read(entry, 0);
    Instance::new(unit, slot)
}
