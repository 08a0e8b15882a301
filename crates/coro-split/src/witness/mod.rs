//! Tells `coro-check` where the layout keeps everything, and what the emitted code is a copy of.

#[cfg(test)]
mod tests;

use coro_check::{Bits, Code, Effect, Point, Routine, Slice, Vertex, Witness};
use coro_prepare::CoroId;
use frame_layout::{CoroLayout, Slot};
use xir_analysis::items::Item;
use xir_analysis::memory;
use xir_core::entity::EntityRef;
use xir_core::{Func, Shapes};

use crate::abi::Abi;
use crate::emit::Emitted;

/// The witness for `emitted`: the functions of the plan in order, and then the two entries.
pub(crate) fn witness<'a>(abi: &Abi<'a>, shapes: &'a Shapes, emitted: &'a [Emitted]) -> Witness<'a> {
    let (source, first) = (abi.layout.prepared().module(), abi.layout.prepared().module().funcs.len());
    let mut routines: Vec<_> = abi.layout.coros().map(|coro| routine(abi, coro)).collect();
    if let Some(root) = routines.first_mut() {
        let start = first + emitted.len() - 2;
        (root.entry, root.resume) = (Func::new(start), Some(Func::new(start + 1)));
    }
    let summary = |id| Some(abi.layout.prepared().summaries().of(id)?.iter().map(effect).collect());
    let code = emitted.iter().map(|Emitted { func, roles, coro, origins, .. }| Code {
        func,
        routine: coro.index(),
        tile: roles.tile,
        lane: roles.lane,
        token: roles.token,
        has_status: roles.status,
        origins,
    });
    Witness {
        source,
        summaries: source.funcs.keys().map(|id| (id, summary(id))).collect(),
        routines,
        code: code.collect(),
        first_code: Func::new(first),
        shapes,
        interface: abi.interface,
    }
}

fn routine(abi: &Abi<'_>, coro: CoroLayout<'_>) -> Routine {
    let (func, items) = (coro.body.func, coro.body.items);
    let (mut homes, mut slices) = (Vec::new(), Vec::new());
    for item in 0..items.count() as u32 {
        let home = coro.slot(item).map(bits);
        match items.get(item) {
            Item::Value(value) => homes.extend(home.map(|home| (value, home))),
            Item::Slice(slice) => {
                slices.push(Slice { slot: items.locals[slice.local].root, bytes: slice.range.clone(), home })
            }
        }
    }
    let exits = coro.points.iter().filter(|(_, point)| abi.fusion.exit(coro.coro, point.block).is_some());
    let points = exits.map(|(id, point)| Point {
        block: point.block,
        number: coro.suspend(id).map_or(point.site_number, |suspend| abi.fusion.number(suspend.token)),
        next: point.next.as_u32(),
    });
    let paths = coro.paths.values().map(|vertex| Vertex {
        block: vertex.block,
        decides: vertex.decides,
        links: vertex.links.iter().map(|link| (link.to.as_u32(), link.arm)).collect(),
    });
    let in_place =
        items.locals.iter().filter_map(|(id, local)| Some((local.root, coro.in_place(id)?.offset())));
    Routine {
        func: coro.func_id,
        entry: abi.callee(coro.id, 0).func,
        resume: (coro.id != CoroId::ROOT && abi.fusion.suspends(coro.id)).then(|| abi.resumer(coro.id).func),
        passed_again: func.params.iter().copied().filter(|&param| coro.is_passed_again(param)).collect(),
        homes,
        widths: func.values.keys().map(|value| coro.width(value) as u8).collect(),
        slices,
        in_place: in_place.collect(),
        dead_mark: items.dead_mark,
        points: points.collect(),
        selector: coro.selector().map(bits),
        cases: coro.contexts().map(<[_]>::to_vec).collect(),
        case_of: coro.points.iter().map(|(id, point)| (point.block, coro.context_of(id))).collect(),
        paths: paths.collect(),
    }
}

/// A frame's limit keeps its bits within 32 bits.
fn bits(slot: &Slot) -> Bits {
    slot.start() as u32..slot.start() as u32 + slot.width()
}

fn effect(&(param, effect): &(usize, memory::Effect)) -> Effect {
    let memory::Effect { scalar, reads, writes, kills, reads_late, writes_early, kills_late, .. } = effect;
    Effect {
        param,
        bytes: effect.range(),
        scalar,
        reads,
        writes,
        kills,
        reads_late,
        writes_early,
        kills_late,
    }
}
