//! Items, points and blocks in the words of the source.

use coro_prepare::{Coro, PointId};
use xir_analysis::items::Item;
use xir_core::{Block, Module};

/// `%name`, with the bytes of the `alloca` if it is only a part of one.
pub(crate) fn item(coro: Coro<'_>, item: u32) -> String {
    match coro.items.get(item) {
        Item::Value(value) if coro.items.bounds[value] != 0 => format!("index of {}", coro.func.show(value)),
        Item::Value(value) => coro.func.show(value).to_string(),
        Item::Slice(slice) => {
            let (local, bytes) = (&coro.items.locals[slice.local], &slice.range);
            let name = coro.func.show(local.root);
            if bytes.len() as u32 == coro.shapes.size(local.shape) {
                name.to_string()
            } else {
                format!("{name}[{bytes:?}]")
            }
        }
    }
}

/// The token, or the call.
pub(crate) fn point(source: &Module, coro: Coro<'_>, point: PointId) -> String {
    if let Some(suspend) = coro.suspend(point) {
        return source.tokens[suspend.token].clone();
    }
    let point = coro.points[point];
    let callee = coro.site(point.block).map_or("", |(_, call)| &source.funcs[call.callee].name);
    format!("call {} of @{callee} in {}", point.site_number, block(source, coro, point.block))
}

/// `@function:label`.
pub(crate) fn block(source: &Module, coro: Coro<'_>, block: Block) -> String {
    let next = coro.func.blocks[block].term.edges().first().and_then(|edge| coro.blocks[edge.to].segment);
    let Some(segment) = coro.blocks[block].segment.or(next) else { return format!("@{}", coro.func.name) };
    let func = &source.funcs[segment.func];
    format!("@{}:{}", func.name, func.show_block(segment.block))
}
