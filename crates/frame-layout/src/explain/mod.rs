//! An account of a frame in the words of the source.

mod masks;
mod show;
mod uses;

use xir_core::entity::EntityRef;
use xir_core::{Term, Type};

use crate::Layout;
use crate::frame::{Slot, bits_at};
use crate::routine::{Item, PointId, RoutineId};
use uses::Uses;

/// Why a frame is as large as it is. It prints as a report, and as a graph through [`Self::dot`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The root's name.
    pub root: String,
    /// See [`Layout::frame_bytes`].
    pub frame_bytes: u32,
    /// See [`Layout::lower_bound`].
    pub lower_bound: u32,
    /// Where the token's number is.
    pub token: Home,
    /// What waits at each token, in the function that suspends and those spliced with it.
    pub tokens: Vec<Waiting>,
    /// What else waits during each call of a `coro` that has several call sites.
    pub calls: Vec<Waiting>,
    /// What each transition moves.
    pub transitions: Vec<Masks>,
}

/// What waits at one token or during one call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Waiting {
    /// The token or call.
    pub name: String,
    /// The bytes that its values take, without padding.
    pub bytes: u32,
    /// The values, by offset, then those that take no room.
    pub values: Vec<Kept>,
}

/// A value that is live while the coroutine waits.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Kept {
    /// Its name in the source.
    pub name: String,
    /// Its type.
    pub ty: String,
    /// Where it waits.
    pub home: Home,
    /// A later use that keeps it alive.
    pub reason: String,
    /// The source position of that use, if it has one.
    pub position: Option<String>,
}

/// Where a value waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Home {
    /// In the frame.
    #[non_exhaustive]
    Frame {
        /// The byte where it starts.
        offset: u32,
        /// Its lowest bit within that byte.
        shift: u32,
        /// How many bits it takes.
        bits: u32,
        /// Whether the code uses it there, so that it is never loaded or stored whole.
        in_place: bool,
    },
    /// Nowhere: it is computed again from other values.
    Recomputed,
    /// In the caller, which passes it again.
    Caller,
}

/// What one transition moves, as positions in the [`Waiting::values`] of its target.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Masks {
    /// The owner.
    pub from: String,
    /// The token.
    pub to: String,
    /// Whether it is only ever a transfer. That is a jump, and moves nothing.
    pub transfer: bool,
    /// What is in the frame at the target.
    pub live: Vec<usize>,
    /// What the owner stores. The rest passes through, or is used in place.
    pub stored: Vec<usize>,
    /// What the target loads.
    pub loaded: Vec<usize>,
    /// The bytes stored, with the most that callers then add, and without the token.
    pub stored_bytes: u32,
}

/// Explains `layout`.
pub fn explain(layout: &Layout) -> Explanation {
    let program = &layout.program;
    let mut uses = Uses::new(program);
    let bits: Vec<_> = layout.frame.homes.iter().map(|(id, homes)| bits_at(program, homes, id)).collect();
    let mut waiting = |id: RoutineId, point| waiting(layout, &mut uses, id, point, bits[id.index()][point]);
    let suspensions = program.suspensions();
    let (tokens, items): (Vec<_>, Vec<_>) = suspensions.iter().map(|&(id, point)| waiting(id, point)).unzip();
    let sites =
        program.routines.iter().flat_map(|(id, routine)| routine.sites().map(move |site| (id, site.0)));
    Explanation {
        root: program.module.funcs[program.root].name.clone(),
        frame_bytes: layout.frame_bytes(),
        lower_bound: layout.lower_bound(),
        token: home(&layout.frame.token),
        tokens,
        calls: sites.map(|(id, point)| waiting(id, point).0).collect(),
        transitions: masks::transitions(layout, &suspensions, &items),
    }
}

fn home(slot: &Slot) -> Home {
    Home::Frame { offset: slot.offset(), shift: slot.shift(), bits: slot.bits as u32, in_place: false }
}

/// What waits at `point`, in so many `bits`, and the item behind each of its values that has one.
fn waiting(
    layout: &Layout,
    uses: &mut Uses<'_>,
    id: RoutineId,
    point: PointId,
    bits: u64,
) -> (Waiting, Vec<u32>) {
    let (program, homes) = (&layout.program, &layout.frame.homes[id]);
    let (routine, waits) = (&program.routines[id], &program.waits[id]);
    let wait = &waits.points[point];
    let kept = |item| {
        let slot = homes.slot(item).filter(|_| wait.stored.contains(item)).map(|slot| &homes.slots[slot]);
        let mut home =
            slot.map_or(if waits.given.contains(item) { Home::Caller } else { Home::Recomputed }, home);
        let ty = match routine.item(item) {
            Item::Value(value) => routine.func.values.ty(value),
            Item::Atom(atom) => {
                if let Some(slot) = slot.filter(|_| homes.in_place[atom.piece].is_some()) {
                    let (offset, bits) = (slot.offset() + atom.range.start, atom.range.len() as u32 * 8);
                    home = Home::Frame { offset, shift: 0, bits, in_place: true };
                }
                atom.scalar.map_or(Type::Ref(routine.pieces[atom.piece].shape), Type::Scalar)
            }
        };
        let shapes = &program.module.shapes;
        let ty = ty
            .pointee()
            .map_or_else(|| shapes.show(ty).to_string(), |shape| shapes.show_shape(shape).to_string());
        let (reason, pos) = uses.reason(id, point, item);
        let position = pos.map(|pos| program.module.show_pos(pos).to_string());
        (Kept { name: program.show_item(id, item), ty, home, reason, position }, item)
    };
    let mut values: Vec<_> = wait.live.iter().map(kept).collect();
    values.sort_by_key(|(kept, _)| kept.home);
    let (mut values, items): (Vec<_>, Vec<_>) = values.into_iter().unzip();
    let is_call = !matches!(routine.func.blocks[routine.points[point]].term, Term::Suspend(_));
    if let Some(selector) = homes.selector.filter(|_| is_call) {
        let (name, reason) = ("selector".to_owned(), "says at which call the function waits".to_owned());
        let kept =
            Kept { name, ty: String::new(), home: home(&homes.slots[selector]), reason, position: None };
        values.insert(values.partition_point(|other| other.home < kept.home), kept);
    }
    let bytes = bits.div_ceil(8) as u32;
    (Waiting { name: program.show_point(id, point), bytes, values }, items)
}
