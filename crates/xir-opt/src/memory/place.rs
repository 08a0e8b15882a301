//! Where an access goes, and whether two may overlap.
//!
//! A `ref` is never stored, so each leads back to one slot, one parameter or the arena, and a callee reaches only
//! the arena and what it is passed. A slot overlaps nothing else. Any two parameters may overlap, whether they are
//! buffers or `ref`s, and a `ref` parameter may lie in the arena.

use hashbrown::HashMap;
use xir_analysis::{effects, places};
use xir_core::entity::{SecondaryMap, packed_option::ReservedValue};
use xir_core::{Block, Function, Op, Value, Values};

use crate::pipeline::Context;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Space {
    Slot,
    /// A `ref` parameter that is known to lie in no buffer.
    Param,
    /// Any other `ref` parameter.
    AliasedParam,
    Arena,
    Buffer,
    Anywhere,
}

/// An address or index: an optional value, plus a wrapping literal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Position {
    pub(crate) base: Option<Value>,
    pub(crate) offset: u64,
}

impl Position {
    /// `value`, with nothing known about how it was computed.
    pub(crate) fn of(values: &Values, value: Value) -> Self {
        match values.constant(value) {
            Some(literal) => Self { base: None, offset: literal.bits() },
            None => Self { base: Some(value), offset: 0 },
        }
    }
}

/// A stretch of memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Place {
    space: Space,
    /// The slot or parameter.
    pub(crate) root: Value,
    /// The bytes of the root that a `ref` stays within, whatever its indices are.
    pub(crate) bounds: (u32, u32),
    /// For a `ref`, bytes past the root or past the last `gep` by a variable. For a buffer, the index.
    pub(crate) at: Position,
    /// In the units of `at`, or 0 if it is not known.
    pub(crate) size: u32,
}

impl Place {
    fn vague(space: Space, root: Value) -> Self {
        Self { space, root, bounds: (0, u32::MAX), at: Position { base: None, offset: 0 }, size: 0 }
    }

    pub(crate) fn is_slot(&self) -> bool {
        self.space == Space::Slot
    }

    /// Whether a `ref` is at a literal offset from its root.
    pub(crate) fn is_fixed(&self) -> bool {
        self.at.base == Some(self.root)
    }

    /// The answer holds while neither position's base is computed again.
    pub(crate) fn may_overlap(&self, other: &Self) -> bool {
        use Space::*;
        match (self.space, other.space) {
            (Anywhere, _) | (_, Anywhere) => true,
            (Arena, Param | AliasedParam) | (Param | AliasedParam, Arena) => true,
            (Buffer, AliasedParam) | (AliasedParam, Buffer) => true,
            (a, b) if a != b => false,
            (space, _) if self.root != other.root => space != Slot,
            _ => self.bounds.0 < other.bounds.1 && other.bounds.0 < self.bounds.1 && !self.is_beside(other),
        }
    }

    fn is_beside(&self, other: &Self) -> bool {
        let gap = other.at.offset.wrapping_sub(self.at.offset);
        self.at.base == other.at.base
            && self.size.min(other.size) > 0
            && gap >= self.size.into()
            && gap.wrapping_neg() >= other.size.into()
    }
}

/// The places of a function's accesses: those of its `ref`s, from the shared analysis, and those in buffers.
pub(crate) struct Places<'a> {
    cx: Context<'a>,
    refs: places::Places,
    /// The block that defines each `ref` that is no literal step from another.
    homes: SecondaryMap<Value, Block>,
    /// The offset of each `arena` reference that has a literal one.
    arena_offsets: HashMap<Value, u64>,
}

impl<'a> Places<'a> {
    /// The places of the parameters. The others must be noted, each before its uses.
    pub(crate) fn of_params(func: &Function, cx: Context<'a>) -> Self {
        let (refs, homes) =
            (places::Places::of_params(func, cx.shapes), SecondaryMap::with_default(Block::ENTRY));
        Self { cx, refs, homes, arena_offsets: HashMap::new() }
    }

    /// The places of every `ref`.
    pub(crate) fn of(func: &Function, cx: Context<'a>) -> Self {
        let mut places = Self::of_params(func, cx);
        for (id, block) in &func.blocks {
            block.insts.iter().for_each(|inst| places.note(&func.values, &inst.op, id));
        }
        places
    }

    /// Works out the place of the `ref` that `op` defines in `block`, if it does.
    #[inline]
    pub(crate) fn note(&mut self, values: &Values, op: &Op, block: Block) {
        match *op {
            Op::RefCast { .. } | Op::View { .. } => {}
            Op::Alloca { dst } | Op::Gep { dst, .. } => self.homes[dst] = block,
            Op::Arena { dst, offset } => {
                self.homes[dst] = block;
                self.arena_offsets.extend(values.constant(offset).map(|offset| (dst, offset.bits())));
            }
            _ => return,
        }
        self.refs.note(op, values, self.cx.shapes);
    }

    /// The place of `ptr`. One that an unknown operation made may be anywhere.
    #[inline]
    pub(crate) fn get(&self, ptr: Value) -> Place {
        let Some(found) = self.refs.get(ptr) else { return Place::vague(Space::Anywhere, ptr) };
        let (at, size) = (Position { base: Some(found.base), offset: found.offset.into() }, found.size);
        let space = match found.space {
            places::Space::Slot => Space::Slot,
            places::Space::Param if self.cx.refs_alias_buffers => Space::AliasedParam,
            places::Space::Param => Space::Param,
            // All that is at a literal offset in the arena has one root, so that it can be told apart.
            places::Space::Arena
                if let Some(start) = self.arena_offsets.get(&found.root).filter(|_| found.is_fixed()) =>
            {
                let at = Position { base: None, offset: start.wrapping_add(at.offset) };
                return Place { at, size, ..Place::vague(Space::Arena, Value::reserved_value()) };
            }
            places::Space::Arena => Space::Arena,
        };
        Place { space, root: found.root, bounds: (found.extent().start, found.extent().end), at, size }
    }

    /// The first block in which `ptr` could be computed by literal steps.
    pub(crate) fn home(&self, ptr: Value) -> Block {
        self.homes[self.refs.get(ptr).map_or(ptr, |place| place.base)]
    }

    /// The one scalar that `op` reads or writes, if that is all it does. `position` explains an index.
    #[inline]
    pub(crate) fn accessed(
        &self,
        values: &Values,
        op: &Op,
        position: impl Fn(Value) -> Position,
    ) -> Option<Place> {
        let element =
            |buf, index, size| Place { at: position(index), size, ..Place::vague(Space::Buffer, buf) };
        match *op {
            Op::Load { ptr, .. } | Op::Store { ptr, .. } => Some(self.get(ptr)),
            Op::Get { buf, index, .. } | Op::Set { buf, index, .. } => Some(element(buf, index, 1)),
            Op::Peek { dst: value, buf, at, .. } | Op::Poke { buf, at, value, .. } => {
                Some(element(buf, at, values.scalar(value)?.size()))
            }
            _ => None,
        }
    }

    /// Visits all that `op` may write.
    #[inline]
    pub(crate) fn each_write(&self, values: &Values, op: &Op, mut visit: impl FnMut(Place)) {
        match *op {
            Op::Alloca { dst: ptr } | Op::Assign { ptr, .. } | Op::Splat { ptr, .. } => visit(self.get(ptr)),
            Op::Blit { buf, .. } | Op::Fill { buf, .. } | Op::Init { buf, .. } => {
                visit(Place::vague(Space::Buffer, buf))
            }
            _ if let Some(call) = op.as_call() => {
                let refs = call.args.iter().filter(|&&arg| values.ty(arg).pointee().is_some());
                refs.for_each(|&arg| visit(self.get(arg)));
                if self.cx.effects.arena_users.contains(call.callee) {
                    visit(Place::vague(Space::Arena, Value::reserved_value()));
                }
                if self.cx.effects.writers.contains(call.callee) {
                    visit(Place::vague(Space::Buffer, Value::reserved_value()));
                }
            }
            _ if effects::writes(op) => {
                let place = self.accessed(values, op, |index| Position::of(values, index));
                visit(place.unwrap_or(Place::vague(Space::Anywhere, Value::reserved_value())));
            }
            _ => {}
        }
    }
}
