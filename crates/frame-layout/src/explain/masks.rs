//! What each transition stores and loads in code that is not fused.

use coro_analysis::{Owner, Transition};
use hashbrown::HashMap;
use xir_core::entity::SecondaryMap;

use super::Masks;
use crate::Layout;
use crate::plan::{Entry, Mode};
use crate::routine::{PointId, RoutineId};
use crate::set::Set;

/// What the units do at one point.
#[derive(Clone, Default)]
struct Traffic {
    /// The unit that continues from it.
    unit: usize,
    loads: Set,
    /// What any unit stores.
    stores: Set,
}

/// `suspensions` are by token number, each with its `items` in the order that they are shown.
pub(super) fn transitions(
    layout: &Layout,
    suspensions: &[(RoutineId, PointId)],
    items: &[Vec<u32>],
) -> Vec<Masks> {
    let (program, frame) = (&layout.program, &layout.frame);
    let mode = Mode::new(program, frame, SecondaryMap::new());
    let mut traffic = SecondaryMap::<RoutineId, SecondaryMap<PointId, Traffic>>::new();
    let (mut by_unit, mut settled) = (HashMap::new(), Set::default());
    for (id, units) in mode.units().into_iter() {
        for (at, unit) in units.into_iter().enumerate() {
            unit.settled.values().for_each(|values| _ = settled.unite(values));
            for (vertex, data) in unit.flow.iter() {
                if let Some(point) = data.block.and_then(|block| mode.exit(id, block)) {
                    traffic[id][point].stores.unite(&unit.stores[vertex]);
                    by_unit.insert((id, at, point), unit.stores[vertex].clone());
                }
            }
            for gate in unit.gates {
                if let Entry::At(point) = gate.entry {
                    (traffic[id][point].unit, traffic[id][point].loads) = (at, gate.late.loads);
                }
            }
        }
    }
    let bits = |id: RoutineId, items: &Set| {
        let homes = &frame.homes[id];
        items.iter().filter_map(|item| homes.slot(item)).map(|slot| homes.slots[slot].bits).sum::<u64>()
    };
    let mut callers = SecondaryMap::<RoutineId, u64>::new();
    for (id, routine) in program.routines.iter() {
        let selector = frame.homes[id].selector.map_or(0, |slot| frame.homes[id].slots[slot].bits);
        for (point, callee) in routine.sites() {
            callers[callee] =
                callers[callee].max(callers[id] + selector + bits(id, &traffic[id][point].stores));
        }
    }

    let place = |token| program.numbers.token(token) as usize - 1;
    let masks = |way: &Transition| {
        let (from, to) = (way.from.name(&program.module).to_owned(), program.module.tokens[way.to].clone());
        let (live, stored, loaded) = Default::default();
        let mut masks = Masks { from, to, transfer: !way.suspends, live, stored, loaded, stored_bytes: 0 };
        if way.suspends {
            let (id, point) = suspensions[place(way.to)];
            let unit = match way.from {
                Owner::Entry => Some((RoutineId::ROOT, 0)),
                Owner::Token(token) => {
                    suspensions.get(place(token)).map(|&(id, at)| (id, traffic[id][at].unit))
                }
            };
            let own = unit.filter(|unit| unit.0 == id).and_then(|unit| by_unit.get(&(id, unit.1, point)));
            let stores = &mut own.unwrap_or(&traffic[id][point].stores).clone();
            if way.from == Owner::Entry && id == RoutineId::ROOT {
                stores.unite(&settled);
                stores.intersect(&program.waits[id].points[point].stored);
            }
            let mask = |set: &Set| {
                (0..).zip(&items[place(way.to)]).filter(|at| set.contains(*at.1)).map(|at| at.0).collect()
            };
            masks.live = mask(&program.waits[id].points[point].stored);
            (masks.stored, masks.loaded) = (mask(stores), mask(&traffic[id][point].loads));
            masks.stored_bytes = (bits(id, stores) + callers[id]).div_ceil(8) as u32;
        }
        masks
    };
    layout.certificate.transitions().iter().map(masks).collect()
}
