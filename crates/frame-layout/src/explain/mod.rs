//! An account of a frame in the words of the source.

mod masks;
mod report;
mod show;
mod uses;

use coro_prepare::{CoroId, PointId};
use xir_analysis::items::Item;
use xir_core::entity::PrimaryMap;

pub use report::{Explanation, Kept, Masks, Waiting};
use uses::Uses;

use crate::layout::Layout;
use crate::source_map::Home;
use crate::{frame, names};

/// A relation can be quadratic in the size of the program, so a larger one is not listed.
const MAX_TRANSITIONS: usize = 1 << 18;

/// Explains `layout`.
pub fn explain(layout: &Layout) -> Explanation {
    let source = layout.certificate.module();
    let of_coro = |it| (Uses::new(layout, it), frame::stored_bits(it.coro, it.saves, it.homes));
    let mut coros: PrimaryMap<CoroId, _> = layout.coros().map(of_coro).collect();
    let mut describe = |id: CoroId, point| {
        let (uses, bits) = &mut coros[id];
        let (values, items) = values(layout, uses, id, point);
        let name = names::point(source, layout.prepared().coro(id), point);
        (Waiting { name, bytes: bits[point].div_ceil(8) as u32, values }, items)
    };
    let suspensions: Vec<_> = layout.prepared().suspensions().iter().map(|it| (it.0.id, it.1)).collect();
    let (tokens, items): (Vec<_>, Vec<_>) =
        suspensions.iter().map(|&(id, point)| describe(id, point)).unzip();
    let sites = layout.coros().flat_map(|coro| coro.sites().map(move |site| (coro.id, site.0)));
    let transitions = layout.certificate.transitions_within(MAX_TRANSITIONS);
    Explanation {
        root: source.funcs[layout.certificate.root()].name.clone(),
        frame_bytes: layout.frame_bytes(),
        lower_bound: layout.lower_bound(),
        token: Home::of_slot(layout.token_slot()),
        tokens,
        calls: sites.map(|(id, point)| describe(id, point).0).collect(),
        transitions: masks::of(layout, transitions.unwrap_or_default(), &suspensions, &items),
        omits_transitions: transitions.is_none(),
    }
}

/// What is live at `point`, and the item behind each of those values but the selector.
fn values(layout: &Layout, uses: &mut Uses<'_>, id: CoroId, point: PointId) -> (Vec<Kept>, Vec<u32>) {
    let coro = layout.coro(id);
    let kept = |item| {
        let home = Home::of_item(coro, point, item);
        let ty = match coro.items.get(item) {
            Item::Value(value) => coro.shapes.show(coro.func.values.ty(value)).to_string(),
            Item::Slice(slice) => coro
                .shapes
                .show_shape(slice.scalar.map_or(coro.items.locals[slice.local].shape, Into::into))
                .to_string(),
        };
        let (reason, pos) = uses.reason(point, item);
        let position = pos.map(|pos| layout.certificate.module().show_pos(pos).to_string());
        (Kept { name: names::item(coro.coro, item), ty, home, reason, position }, item)
    };
    let mut values: Vec<_> = coro.at(point).live.iter().map(kept).collect();
    values.sort_by_key(|(kept, _)| kept.home);
    let (mut values, items): (Vec<_>, Vec<_>) = values.into_iter().unzip();
    if let Some(selector) = coro.selector().filter(|_| coro.suspend(point).is_none()) {
        let (name, reason) = ("selector".to_owned(), "says at which call the function waits".to_owned());
        let kept = Kept { name, ty: String::new(), home: Home::of_slot(selector), reason, position: None };
        values.insert(values.partition_point(|other| other.home < kept.home), kept);
    }
    (values, items)
}
