//! The tables and the walker with which a C host reads the trace of a waiting instance.

use coro_abi::trace::{CHAIN_OFFSET, Place};
use coro_abi::{Storage, c};

use super::fill;
use crate::symbols::Root;

/// What the roots that have a trace share.
pub(super) const SHARED: &str = "
/* One function of a waiting instance, with the position of its suspension or call. `source` is null if it has none.
 * `depth` counts the slots that it lies within: a child's levels follow the level that has its slot. */
typedef struct {
    const char *function, *source;
    uint32_t line, column;
    unsigned depth;
} $_level;

typedef void $_tracer(void *user, const $_level *level);
";

/// The part for `root`, if it has tables and one instance to a frame. `sources` are the names that positions count.
pub(super) fn write(root: &Root<'_>, sources: &[String]) -> Option<String> {
    let tables = root.interface.trace_tables().filter(|_| root.interface.storage() == Storage::Aos)?;
    let place = |place: &Place| {
        let pos = place.pos.filter(|pos| usize::from(pos.source().get()) <= sources.len());
        let [source, line, column] =
            pos.map_or([0; 3], |pos| [pos.source().get().into(), pos.line(), pos.column().into()]);
        [place.name, source, line, column, place.slots.start, place.slots.end]
    };
    let holes = [
        ("R", root.suffix.clone()),
        ("SELECTORS", rows(&tables.selectors, |it| [it.bit, it.width, it.stops.start, it.stops.end])),
        ("STOPS", rows(&tables.stops, |it| [it.coro, it.places.start, it.places.end])),
        ("PLACES", rows(&tables.places, place)),
        ("SLOTS", rows(&tables.slots, |it| [it.child, it.offset, it.stride, it.count])),
        ("RECORDS", rows(&tables.records, |it| [it.place, it.precedes_callee.into()])),
        ("FUNCTIONS", tables.names.iter().map(|name| format!("\"{}\", ", c::text(name))).collect()),
        ("SOURCES", sources.iter().map(|name| format!(", \"{}\"", c::text(name))).collect()),
        ("CHAIN", CHAIN_OFFSET.to_string()),
        ("ROOT_TOKEN", tables.root.to_string()),
    ];
    Some(fill(include_str!("trace.h"), &holes))
}

/// An initialiser for each of `items`, each followed by a comma.
fn rows<T, const N: usize>(items: &[T], fields: impl Fn(&T) -> [u32; N]) -> String {
    items
        .iter()
        .map(|item| format!("{{{}}}, ", fields(item).map(|field| field.to_string()).join(", ")))
        .collect()
}
