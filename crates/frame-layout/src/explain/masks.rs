//! What each transition must store and load, found by following each owner alone along the certified paths.

use coro_analysis::{Owner, Transition};
use coro_prepare::{CoroId, PointId};
use hashbrown::HashMap;
use xir_analysis::Set;
use xir_analysis::liveness::{Flow, Link, Vertex, VertexData};
use xir_core::Block;
use xir_core::entity::{EntityRef, PrimaryMap, SecondaryMap};

use super::report::Masks;
use crate::clean::{Clean, Entry};
use crate::coro::CoroLayout;
use crate::layout::Layout;

/// Owners are followed together once following each alone would visit the paths more often than this.
const MAX_VISITS: usize = 16;

/// The stores and loads of one coro.
#[derive(Default)]
struct Traffic {
    /// What is stored at a point on the way from one entry, which is a point or else the call.
    stores_from: HashMap<(Option<PointId>, PointId), Set>,
    /// What is stored at each point on the way from any entry.
    stores: SecondaryMap<PointId, Set>,
    loads: SecondaryMap<PointId, Set>,
}

impl Traffic {
    fn new(coro: CoroLayout<'_>) -> Self {
        let (mut traffic, clean) = (Self::default(), Clean::new(coro));
        let entries: Vec<_> =
            [Entry::Call].into_iter().chain(coro.points.keys().map(Entry::Resume)).collect();
        let mut budget = MAX_VISITS * coro.paths.len();
        for (at, entry) in entries.iter().enumerate().filter(|_| !coro.points.is_empty()) {
            let group = if budget > 0 { std::slice::from_ref(entry) } else { &entries[at..] };
            budget = budget.saturating_sub(traffic.add(coro, &clean, group));
            if group.len() > 1 {
                break;
            }
        }
        traffic
    }

    /// Follows `entries` as far as the next suspensions, and gives the number of vertices on the way.
    fn add(&mut self, coro: CoroLayout<'_>, clean: &Clean<'_>, entries: &[Entry]) -> usize {
        let (mut flow, starts) = scope(coro, entries);
        let clean_at = clean.solve(&flow, &starts);
        for vertex in flow.keys() {
            let Some(point) = flow[vertex].block.and_then(|block| coro.blocks[block].point) else { continue };
            let needs = clean.dirty(point, &flow[vertex], &clean_at[vertex]);
            let stores = needs.without(coro.in_place_items());
            self.stores[point].unite(&stores);
            if let &[entry] = entries {
                let from = if let Entry::Resume(from) = entry { Some(from) } else { None };
                self.stores_from.entry((from, point)).or_default().unite(&stores);
            }
            let to = flow.push(VertexData { needs, ..VertexData::default() });
            flow[vertex].links.push(Link { to, arm: None });
        }
        let live = coro.liveness(&flow);
        for (entry, start) in starts {
            if let Entry::Resume(point) = entry {
                let wanted = live[start].common(&coro.at(point).live).without(coro.residents());
                self.loads[point] = coro.restore(point, &wanted, &mut Set::default()).loads;
            }
        }
        flow.len()
    }
}

/// A copy of the certified paths from `entries` to the next suspensions, and where each entry starts in it.
fn scope(coro: CoroLayout<'_>, entries: &[Entry]) -> (Flow, Vec<(Entry, Vertex)>) {
    let (mut flow, mut copies, mut starts) = (Flow::new(), HashMap::new(), Vec::new());
    let mut copy = |flow: &mut Flow, vertex: Vertex| {
        *copies
            .entry(vertex)
            .or_insert_with(|| flow.push(VertexData { needs: Set::default(), ..coro.paths[vertex].clone() }))
    };
    for &entry in entries {
        let first = coro.paths.iter().take_while(|(_, vertex)| vertex.block == Some(Block::ENTRY));
        match entry {
            Entry::Call => starts.extend(first.map(|(vertex, _)| (entry, copy(&mut flow, vertex)))),
            Entry::Resume(point) => starts.push((entry, copy(&mut flow, coro.points[point].next))),
        }
    }
    let mut next = 0;
    while next < flow.len() {
        let vertex = Vertex::new(next);
        let suspends = flow[vertex].block.and_then(|block| coro.suspend(coro.blocks[block].point?)).is_some();
        let links = std::mem::take(&mut flow[vertex].links).into_iter().filter(|_| !suspends);
        flow[vertex].links = links.map(|link| Link { to: copy(&mut flow, link.to), ..link }).collect();
        next += 1;
    }
    (flow, starts)
}

/// The masks of `transitions`. `suspensions` are by token number, each with its `items` in the order shown.
pub(super) fn of(
    layout: &Layout,
    transitions: &[Transition],
    suspensions: &[(CoroId, PointId)],
    items: &[Vec<u32>],
) -> Vec<Masks> {
    let traffic: PrimaryMap<CoroId, _> = layout.coros().map(Traffic::new).collect();
    let bits = |id, items: &Set| {
        items.iter().filter_map(|item| layout.coro(id).slot(item)).map(|it| it.bits).sum::<u64>()
    };
    // The most bits that the callers of each coro store.
    let mut callers = SecondaryMap::<CoroId, u64>::new();
    for coro in layout.coros() {
        for (point, callee, _) in coro.sites() {
            let own =
                coro.selector().map_or(0, |slot| slot.bits) + bits(coro.id, &traffic[coro.id].stores[point]);
            callers[callee] = callers[callee].max(callers[coro.id] + own);
        }
    }

    let (source, index) =
        (layout.certificate.module(), |token| layout.prepared().numbers().token(token) as usize - 1);
    let masks = |way: &Transition| {
        let (from, to) = (way.from.name(source).to_owned(), source.tokens[way.to].clone());
        let (live, stored, loaded) = Default::default();
        let mut masks = Masks { from, to, transfer: !way.suspends, live, stored, loaded, stored_bytes: 0 };
        if way.suspends {
            let (id, point) = suspensions[index(way.to)];
            let entry = match way.from {
                Owner::Entry => Some((CoroId::ROOT, None)),
                Owner::Token(token) => suspensions.get(index(token)).map(|&(id, from)| (id, Some(from))),
            };
            let own = entry
                .filter(|entry| entry.0 == id)
                .and_then(|entry| traffic[id].stores_from.get(&(entry.1, point)));
            let stores = own.unwrap_or(&traffic[id].stores[point]);
            let mask = |set: &Set| {
                (0..).zip(&items[index(way.to)]).filter(|it| set.contains(*it.1)).map(|it| it.0).collect()
            };
            masks.live = mask(&layout.coro(id).at(point).stored);
            (masks.stored, masks.loaded) = (mask(stores), mask(&traffic[id].loads[point]));
            masks.stored_bytes = (bits(id, stores) + callers[id]).div_ceil(8) as u32;
        }
        masks
    };
    transitions.iter().map(masks).collect()
}
