//! Items and points in the words of the source.

use xir_core::Block;

use crate::program::Program;
use crate::routine::{Item, PointId, RoutineId};

impl Program {
    /// `%name`, with the bytes of the `alloca` if it is only a part of one.
    pub(crate) fn show_item(&self, id: RoutineId, item: u32) -> String {
        let routine = &self.routines[id];
        match routine.item(item) {
            Item::Value(value) if routine.bounds[value] != 0 => {
                format!("index of {}", routine.func.show(value))
            }
            Item::Value(value) => routine.func.show(value).to_string(),
            Item::Atom(atom) => {
                let piece = &routine.pieces[atom.piece];
                let (name, bytes) = (routine.func.show(piece.root), &atom.range);
                let whole = bytes.len() as u32 == self.module.shapes.size(piece.shape);
                if whole { name.to_string() } else { format!("{name}[{bytes:?}]") }
            }
        }
    }

    /// The token, or the call.
    pub(crate) fn show_point(&self, id: RoutineId, point: PointId) -> String {
        let (routine, block) = (&self.routines[id], self.routines[id].points[point]);
        match (routine.suspend(point), routine.site(block)) {
            (Some(suspend), _) => self.module.tokens[suspend.token].clone(),
            (None, site) => {
                let callee = site.map_or("", |(_, call)| &self.module.funcs[call.callee].name);
                format!("call {} of @{callee} in {}", routine.site_number(point), self.show_block(id, block))
            }
        }
    }

    /// `@function:label`.
    pub(crate) fn show_block(&self, id: RoutineId, block: Block) -> String {
        let routine = &self.routines[id];
        let Some(segment) = routine.info[block].segment else { return format!("@{}", routine.func.name) };
        let func = &self.module.funcs[segment.func];
        format!("@{}:{}", func.name, func.show_block(segment.block))
    }
}
