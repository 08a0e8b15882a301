//! Interference between suspension points.
//!
//! Most items need their slots only at points. Memory in place and resident items are in the frame in between too.
//! So each instruction that touches such memory, and each block that stores a resident item, is a further position,
//! at which what it touches interferes with all of those that are live.

use coro_prepare::Coro;
use xir_analysis::{Set, liveness};

use crate::delta::{self, Filter};
use crate::homes::Homes;
use crate::saves::Saves;

/// Adds the positions between points to the live ranges of `homes`.
pub(crate) fn add_between_points(coro: Coro<'_>, saves: &Saves, homes: &mut Homes) {
    let (residents, has_memory) = (&saves.residents, !homes.in_place_items.is_empty());
    if residents.items.is_empty() && homes.locals_in_place().nth(1).is_none() {
        return;
    }
    let (mut in_frame, mut sets) = (residents.items.clone(), Vec::<Set>::new());
    in_frame.unite(&homes.in_place_items);
    for vertex in liveness::order(coro.paths).0.into_iter().rev().map(|vertex| &coro.paths[vertex]) {
        let Some(block) = vertex.block else { continue };
        let mut live = coro.live_out(vertex, &saves.live);
        if !residents.stores[block].is_empty() && coro.blocks[block].point.is_none() {
            let mut set = live.clone();
            set.unite(&residents.stores[block]);
            sets.push(set);
        }
        for inst in coro.func.blocks[block].insts.iter().rev().take_while(|_| has_memory) {
            let mut set = None;
            coro.each_effect(&inst.op, |local, _| {
                // Any of its slices stands for the whole.
                if homes.in_place[local].is_some() {
                    set.get_or_insert_with(|| live.clone()).insert(coro.items.locals[local].items.start);
                }
            });
            sets.extend(set);
            coro.step_back(&inst.op, &mut live);
        }
    }
    let mut filter = Filter::new(|item| in_frame.contains(item));
    sets.sort_by_key(delta::size_class);
    sets.iter_mut().for_each(|set| *set = filter.apply(set));
    sets.dedup();
    let ranges = delta::live_ranges(coro.items.count(), homes.positions as u64, sets.iter());
    homes.positions += sets.len();
    let slot_of = |item| {
        coro.items.slice(item).and_then(|it| homes.in_place[it.local].expand()).or(homes.slot_id(item))
    };
    let mut slots: Vec<_> = in_frame.iter().filter_map(|item| Some((slot_of(item)?, item))).collect();
    slots.sort_unstable();
    for same in slots.chunk_by(|a, b| a.0 == b.0) {
        let live = &mut homes.slots[same[0].0].live;
        *live = same
            .iter()
            .flat_map(|&(_, item)| ranges[item as usize].ranges())
            .chain(live.ranges())
            .cloned()
            .collect();
    }
}
