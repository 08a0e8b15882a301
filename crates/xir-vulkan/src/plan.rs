//! The sizes and the queues of a pool.

use coro_abi::Interface;
use xir_spirv::abi::{GROUP, Queue};

/// Every device can dispatch 65,535 groups.
pub(crate) const MOST_SLOTS: u32 = 65_535 * GROUP;

/// The sizes of a pool, and what the host wants of its queues.
pub(crate) struct Plan<'p> {
    pub(crate) slots: u32,
    /// The most instances that start in one turn.
    pub(crate) rows: u32,
    pub(crate) log_bytes: u64,
    /// Whether the host sees the suspensions at the token of this number.
    pub(crate) is_watched: &'p dyn Fn(u32) -> bool,
    pub(crate) sort_by: Option<&'p str>,
}

/// The record of each queue, and how many buckets they have.
pub(crate) fn queues(interface: &Interface, plan: &Plan<'_>) -> (Vec<Queue>, u64) {
    let (mut queues, mut buckets) = (vec![Queue::default()], 1);
    for (token, number) in interface.tokens().iter().zip(1..) {
        let mut queue = Queue::default();
        (queue.is_watched, queue.first_bucket) = ((plan.is_watched)(number).into(), buckets);
        if let Some(key) = plan.sort_by.and_then(|name| token.export(name))
            && let (Some(first), Some(second)) = (key.offset(0), key.offset(1))
        {
            // A float's exponent says more than the end of its significand.
            let byte = if key.ty().is_float() { key.bits().div_ceil(8) - 1 } else { 0 };
            (queue.key_offset, queue.key_stride) = (first as u32 + byte, (second - first) as u32);
            (queue.key_shift, queue.key_mask) = (key.shift(), (1 << key.bits().min(8)) - 1);
        }
        buckets += queue.key_mask + 1;
        queues.push(queue);
    }
    (queues, buckets.into())
}
