//! Resident items, which live in the frame all the time, as a spilled value lives on the stack.
//!
//! Saving and restoring each live item at each suspension point can take code in proportion to points times items.
//! A resident item is instead stored at the end of each block that assigns it, and loaded at the start of each block
//! that uses it. That takes code in proportion to its mentions, but its slot is then in use between points too.

use coro_prepare::Coro;
use xir_analysis::Set;
use xir_analysis::liveness::Live;
use xir_core::entity::SecondaryMap;
use xir_core::{Block, Op};

use crate::delta;

/// An item that is stored at no more points than this is never resident.
const MIN_POINTS: u64 = 16;

/// Nothing is resident while the stores at all points together are at most twice the instructions, and this many.
const FREE_STORES: usize = 256;

#[derive(Debug, Default)]
pub(crate) struct Residents {
    pub(crate) items: Set,
    /// For each block, those that are assigned on the way in, and so not loaded.
    pub(crate) incoming: SecondaryMap<Block, Set>,
    /// For each block, those to store at its end, before any call of a `coro`.
    pub(crate) stores: SecondaryMap<Block, Set>,
}

/// The items that are stored at more points than they have mentions, if the points store too much in all. `stored`
/// gives what each point stores, in linear order. With `all`, every stored item is chosen.
pub(crate) fn choose<'a>(coro: Coro<'_>, stored: impl Iterator<Item = &'a Set> + Clone, all: bool) -> Set {
    if !all && stored.clone().map(Set::len).sum::<usize>() <= 2 * coro.func.inst_count() + FREE_STORES {
        return Set::default();
    }
    let mut mentions = vec![0; coro.items.count()];
    for block in coro.func.blocks.values() {
        block.each_use(|value| coro.each_need(value, |item| mentions[item as usize] += 1));
        let slices = block.insts.iter().flat_map(|inst| coro.slices(&inst.op, |_, _| true));
        slices.for_each(|item| mentions[item as usize] += 1);
    }
    let points =
        delta::live_ranges(coro.items.count(), 0, stored).into_iter().map(|it| it.count_below(u64::MAX));
    let is_costly =
        |&(item, points): &(u32, u64)| points > if all { 0 } else { MIN_POINTS.max(mentions[item as usize]) };
    (0..).zip(points).filter(is_costly).map(|(item, _)| item).collect()
}

impl Residents {
    /// Places the stores of `items`. `stored_at` gives what is stored at the suspension point that ends a block.
    pub(crate) fn new<'a>(
        coro: Coro<'_>,
        items: Set,
        live: &Live,
        stored_at: impl Fn(Block) -> Option<&'a Set>,
    ) -> Self {
        let (mut incoming, mut stores) =
            (SecondaryMap::<Block, Set>::new(), SecondaryMap::<Block, Set>::new());
        let assigned_by = |op: &Op| {
            let defs = op.defs().iter().map(|&def| coro.items.of(def));
            defs.chain(coro.slices(op, |effect, _| effect.writes))
                .filter(|&item| items.contains(item))
                .collect::<Vec<_>>()
        };
        for (block, data) in coro.func.blocks.iter() {
            let params = if block == Block::ENTRY { &coro.func.params } else { &data.params };
            incoming[block]
                .extend(params.iter().map(|&it| coro.items.of(it)).filter(|&item| items.contains(item)));
            if let Some((call, after)) = coro.call_op(block).zip(data.term.edges().first()) {
                incoming[after.to].extend(assigned_by(call));
            }
        }
        let mut assigned = incoming.clone();
        for (block, data) in coro.func.blocks.iter() {
            let insts = &data.insts[..data.insts.len() - usize::from(coro.call_op(block).is_some())];
            assigned[block].extend(insts.iter().flat_map(|inst| assigned_by(&inst.op)));
        }
        for (vertex, block) in coro.paths.values().filter_map(|vertex| Some((vertex, vertex.block?))) {
            if !assigned[block].is_empty() {
                let needed = stored_at(block).cloned().unwrap_or_else(|| coro.live_out(vertex, live));
                stores[block].unite(&assigned[block].common(&needed));
            }
        }
        Self { items, incoming, stores }
    }
}
